use std::ops::Range;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use omega::parallel::{Reducer, Replica};
use omega::prelude::*;
use omega::tape::CustomOp;

use crate::{assert_close, assert_same_on_all};

network! {
    struct Net: [Batch, 2, 6, 6] -> [Batch, 3] {
        conv: Conv2d<_, 4, 3>, Relu, Flatten, fc1: Linear<_, 80>, Tanh, norm: LayerNorm<_>, fc2: Linear<_, 3>,
    }
}

fn loss(model: &Net, rows: Range<usize>) -> Tensor<()> {
    let images = Tensor::<shape![Batch, 2, 6, 6]>::normal(&[8], 3);
    let labels = Tensor::<shape![Batch], u32>::from_vec(vec![0, 2, 1, 1, 0, 2, 2, 1], &[8]).unwrap();
    let logits = model.forward(images.narrow(Batch, rows.start, rows.len()), &Ctx::train(0));
    cross_entropy(&logits, &labels.narrow(Batch, rows.start, rows.len()))
}

/// The bits of the gradients for the first `examples`, once they are known to be one process's.
fn reduced(replica: &Replica, examples: usize, bucket_bytes: usize) -> omega::Result<Vec<u32>> {
    let (model, start) = (Net::new(), |rank: usize| (examples * rank).div_ceil(replica.count()));
    let rows = start(replica.rank())..start(replica.rank() + 1);
    let own = (!rows.is_empty()).then(|| loss(&model, rows.clone()).into_dyn());
    let mut reducer = Reducer::new(replica, &model).bucket_bytes(bucket_bytes);
    let grads = reducer.backward(own.as_ref(), rows.len() as f32 / examples as f32, Gradients::new())?;

    let (whole, mut bits) = (loss(&model, 0..examples).backward(), Vec::new());
    for (name, param) in model.named_params() {
        let [found, wanted] = [&grads, &whole].map(|grads| grads.get(&param).unwrap());
        assert_eq!(found.dims(), wanted.dims());
        assert_close(&found.to_vec(), &wanted.to_vec(), &name);
        bits.extend(found.to_vec().into_iter().map(f32::to_bits));
    }
    assert_same_on_all(replica, &bits)?;
    Ok(bits)
}

/// With even, uneven and empty shards. Gives the bits for the uneven ones.
pub fn match_one_process(replica: Replica) -> omega::Result<Vec<u32>> {
    reduced(&replica, 6, usize::MAX)?;
    reduced(&replica, 1, 500)?;
    let bits = reduced(&replica, 7, 1)?;
    assert_eq!(bits, reduced(&replica, 7, usize::MAX)?, "the size of the buckets changed the bits");
    Ok(bits)
}

#[test]
fn gradients_are_those_of_one_process_on_the_whole_batch() {
    for count in 1..=3 {
        Replica::threads(count, match_one_process).unwrap();
    }
}

#[model]
struct Scales {
    shared: Param<shape![2]>,
    tied: Param<shape![2]>,
    last_only: Param<shape![2]>,
    unused: Param<shape![2]>,
    earlier_only: Param<shape![2]>,
    #[init(frozen = true)]
    frozen: Param<shape![2]>,
    empty: Param<shape![0]>,
}

/// For two replicas.
pub fn follow_each_parameter(replica: Replica) -> omega::Result<()> {
    let (mut model, cx, is_last) = (Scales::new(), Ctx::train(0), replica.rank() == 1);
    model.tied = model.shared.share();
    let x = Tensor::from([[1.0f32, 2.0], [10.0, 20.0]][replica.rank()]).requires_grad();
    for bucket_bytes in [1, 16, 1000] {
        let mut reducer = Reducer::new(&replica, &model).bucket_bytes(bucket_bytes);
        let mut step = || {
            let mut sum = model.shared.get(&cx) + model.tied.get(&cx) * 2.0 + model.frozen.get(&cx);
            let mut earlier = Gradients::new();
            if is_last {
                sum += model.last_only.get(&cx);
            } else {
                earlier =
                    ((model.earlier_only.get(&cx) + model.shared.get(&cx)) * 100.0).sum_all().backward();
            }
            let loss = ((sum + 1.0) * &x).sum_all() + model.empty.get(&cx).sum_all();
            reducer.backward(Some(loss.as_dyn()), 0.5, earlier)
        };
        let grads = step()?;
        let of = |param: &Param<shape![2]>| grads.get(param).map(|grad| grad.to_array());
        assert_eq!(of(&model.shared), Some([116.5, 133.0]));
        assert_eq!(of(&model.last_only), Some([5.0, 10.0]));
        assert_eq!(of(&model.earlier_only), Some([100.0, 100.0]));
        assert_eq!([of(&model.unused), of(&model.frozen)], [None, None]);
        assert_eq!(grads.get(&x).unwrap().to_array(), [0.5, 0.5], "an input's gradient stays its own");

        model.frozen.unfreeze();
        assert_eq!(step()?.get(&model.frozen).unwrap().to_array(), [5.5, 11.0]);
        model.frozen.freeze();
        assert!(reducer.backward(None, 0.0, Gradients::new())?.is_empty());
    }
    Ok(())
}

#[test]
fn unused_frozen_tied_and_accumulated_parameters_get_their_due() {
    Replica::threads(2, follow_each_parameter).unwrap();
}

/// Holds up the backward pass until it is let through.
struct Gate(Mutex<Receiver<()>>);

impl CustomOp for Gate {
    const NAME: &str = "gate";

    fn forward(&self, inputs: &[DynTensor]) -> DynTensor {
        inputs[0].clone()
    }

    fn backward(&self, _: &[DynTensor], _: &DynTensor, grad: &DynTensor) -> Vec<Option<DynTensor>> {
        self.0.lock().unwrap().recv_timeout(Duration::from_secs(60)).expect("no bucket left during the pass");
        vec![Some(grad.clone())]
    }
}

#[test]
fn buckets_leave_while_backward_runs_and_do_not_wait_for_unused_parameters() {
    type Three = network![Linear<2, 2>, Linear<2, 2>, Linear<2, 2>];
    let (open, gate) = channel();
    let gate = Mutex::new(Some(Gate(gate.into())));
    let seen = Mutex::new(Vec::new());
    let outcome = Replica::threads(2, |replica| {
        let model = Three::new();
        let mut reducer = Reducer::new(&replica, &model).bucket_bytes(24);
        reducer.backward(None, 0.0, Gradients::new())?;
        if replica.rank() == 1 {
            // Being out of step is the one way to see a bucket arrive.
            let refusal = replica.sum(&mut []).unwrap_err();
            seen.lock().unwrap().push(refusal.to_string());
            open.send(()).unwrap();
            return Ok(());
        }
        let (params, cx) = (model.named_params(), Ctx::train(0));
        let early = gate.lock().unwrap().take().unwrap().apply(&[&params[0].1.get(&cx)]);
        let loss = (early * params[2].1.get(&cx)).sum_all();
        let result = reducer.backward(Some(&loss), 1.0, Gradients::new());
        seen.lock().unwrap().push("the pass has ended".into());
        result.map(drop)
    });
    let seen = seen.into_inner().unwrap();
    assert!(outcome.is_err() && seen.len() == 2, "{seen:?}");
    assert!(seen[0].ends_with("replica 0 is in the sum of gradients, bucket 1 of 3 (6 numbers)"), "{seen:?}");
}
