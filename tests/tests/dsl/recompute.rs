//! `recompute` must change nothing but the memory and the time of a pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use omega::module::Past;
use omega::nn::{Routing, load_balance};
use omega::prelude::*;
use omega::recompute;
use omega::tape::Backprop;

use crate::{names, sample};

type Rows = Tensor<shape![Batch, 6]>;

/// Declares a network whose groups are plain braces, or else blocks of the given kind.
macro_rules! twins {
    ($name:ident $($block:ident)?) => {
        network! {
            #[model(tie(last.weight = first.weight))]
            struct $name: [Batch, 6] -> [Batch, 6] {
                $($block)? { first: Linear<_, 6>, norm: BatchNorm1d<_>, Relu, Dropout(p = 0.3) },
                residual { $($block)? { Linear<_, 6>, Tanh } },
                stack: repeat 2 {
                    $($block)? {
                        residual { LayerNorm<_>, $($block)? { Linear<_, 9>, Gelu, Dropout }, Linear<_, 6> },
                        BatchNorm1d<_>,
                    },
                    Relu,
                },
                Dropout(p = 0.2),
                $($block)? { last: Linear<_, 6> },
            }
        }
    };
}
twins!(Plain);
twins!(Recomputed recompute);

fn gradients(model: &impl Module, grads: &Gradients) -> Vec<Option<Vec<f32>>> {
    model.named_params().iter().map(|(_, param)| Some(grads.get(param)?.to_vec())).collect()
}

fn buffers(model: &impl Module) -> Vec<Vec<f32>> {
    model.named_buffers().iter().map(|(_, buffer)| buffer.value().to_vec()).collect()
}

/// Asserts that `$outcome` is the same for both twins.
macro_rules! assert_twins_agree {
    (|$model:pat_param| $outcome:expr) => {{
        let expected = {
            let $model = Plain::new();
            $outcome
        };
        let $model = Recomputed::new();
        assert_eq!($outcome, expected);
    }};
}

fn loss(model: &impl Layer<Rows, Out = Rows>, x: &Rows, cx: &Ctx) -> Tensor<()> {
    model.forward(x.clone(), cx).sin().sum_all()
}

#[test]
fn names_predictions_gradients_and_statistics_are_the_same_to_the_bit() {
    assert_twins_agree!(|model| (names(&model), model.predict(sample(&[5], 1)).to_vec()));
    for x in [sample(&[5], 1), sample(&[5], 1).requires_grad()] {
        for cx in [|| Ctx::train(3), Ctx::eval] {
            assert_twins_agree!(|model| {
                let cx = cx();
                let grads = loss(&model, &x, &cx).backward();
                let for_input = grads.get(&x).map(|grad| grad.to_vec());
                (gradients(&model, &grads), grads.len(), for_input, buffers(&model), cx.next_key())
            });
        }
    }
}

#[test]
fn frozen_parameters_stay_without_a_gradient() {
    assert_twins_agree!(|model| {
        model.first.freeze();
        model.norm.freeze();
        gradients(&model, &loss(&model, &sample(&[5], 1), &Ctx::train(0)).backward())
    });
}

#[test]
fn each_parameter_is_reported_once_when_its_gradient_is_final() {
    let (model, mut reported) = (Recomputed::new(), Vec::new());
    let loss = loss(&model, &sample(&[5], 1), &Ctx::train(0));
    let grads =
        Backprop::new().on_final(|leaf, grad| reported.push((leaf, grad.to_vec::<f32>()))).run(loss.as_dyn());
    reported.sort_by_key(|(leaf, _)| *leaf);
    assert_eq!(reported.len(), model.named_params().len());
    assert_eq!(reported, grads.iter().map(|(leaf, grad)| (leaf, grad.to_vec())).collect::<Vec<_>>());
}

#[test]
fn second_derivatives_and_second_passes_are_the_same() {
    assert_twins_agree!(|model| {
        let x = sample(&[5], 1).requires_grad();
        let first = loss(&model, &x, &Ctx::train(0)).derivative(&x);
        (first.to_vec(), gradients(&model, &(&first * &first).sum_all().backward()), buffers(&model))
    });
    assert_twins_agree!(|model| {
        let loss = loss(&model, &sample(&[5], 1), &Ctx::train(0));
        let first = Backprop::new().keep_graph().run(loss.as_dyn());
        [gradients(&model, &first), gradients(&model, &loss.backward())]
    });
}

#[test]
fn a_step_between_the_passes_does_not_reach_the_second_run() {
    assert_twins_agree!(|mut model| {
        let [first, second] = [0, 1].map(|seed| loss(&model, &sample(&[5], seed), &Ctx::train(seed)));
        Sgd::new(0.5).step(&mut model, &first.backward());
        gradients(&model, &second.backward())
    });
}

network! {
    struct Wrapped<Inner, const D: usize> {
        Linear<D, D>, recompute { inner: Inner, Relu },
    }
}

network! {
    struct Outer<const D: usize>: [Batch, D] -> [Batch, D] {
        part: recompute { Wrapped<Linear<D, D>, D> },
    }
}

#[test]
fn generic_networks_recompute_with_and_without_a_signature() {
    let (model, x) = (Outer::<6>::new(), sample::<shape![Batch, 6]>(&[5], 0));
    let (wrapped, cx) = (&model.part._0, Ctx::train(0));
    let by_hand = wrapped.inner.forward(wrapped._0.forward(x.clone(), &cx), &cx).relu().sin().sum_all();
    let expected = gradients(&model, &by_hand.backward());
    assert_eq!(gradients(&model, &loss(&model, &x, &cx).backward()), expected);
    assert_eq!(gradients(&model, &loss(wrapped, &x, &cx).backward()), expected);
}

/// Scales by a buffer that it has just changed, as a spectral norm does.
#[model]
struct Pair {
    fc: Linear<6, 6>,
    drop: Dropout,
    scale: Buffer<shape![]>,
}

type PairInput = (Rows, Rows, Tensor<shape![Batch], u32>);

impl Pair {
    fn both(&self, (x, memory, labels): PairInput, cx: &Ctx) -> (Rows, Tensor<()>) {
        self.scale.update(cx, |scale| scale + 2.0);
        let y = self.drop.forward(self.fc.forward(x, cx), cx) * memory * self.scale.value();
        (y.tanh(), cross_entropy(&y, &labels))
    }
}

#[test]
fn the_function_takes_several_inputs_and_outputs_and_captured_tensors() {
    let (x, memory): (Rows, Rows) = (sample(&[4], 0).requires_grad(), sample(&[4], 1));
    let (captured, labels) = (sample::<shape![6]>(&[], 2).requires_grad(), Tensor::arange(&[4]));
    let [found, expected] = [true, false].map(|recomputes| {
        let (model, cx, gain) = (Pair::new(), Ctx::train(0), captured.exp());
        let block = move |model: &Pair, input: PairInput, cx: &Ctx| {
            let (y, loss) = model.both(input, cx);
            (y * &gain, loss)
        };
        let input = (x.clone(), memory.clone(), labels.clone());
        let (y, loss) =
            if recomputes { recompute(&model, input, &cx, block) } else { block(&model, input, &cx) };
        let grads = (y.sum_all() + loss).backward();
        let others = [grads.get(&x).unwrap().to_vec(), grads.get(&captured).unwrap().to_vec()];
        (gradients(&model, &grads), others, model.scale.value().item())
    });
    assert_eq!(found, expected);
    assert_eq!(found.2, 2.0);
}

#[test]
fn a_loss_that_a_layer_reports_keeps_its_gradients() {
    let model = MixtureOfExperts::<6, Linear<6, 6>, 3, 2>::new();
    let [found, expected] = [true, false].map(|recomputes| {
        let (x, cx): (Rows, _) = (sample(&[7], 0), Ctx::train(0).collecting());
        let y = if recomputes { recompute(&model, x, &cx, Layer::forward) } else { model.forward(x, &cx) };
        let grads = (y.sin().sum_all() + load_balance(&cx.take_reports())).backward();
        assert!(cx.take_reports::<Routing>().is_empty());
        gradients(&model, &grads)
    });
    assert_eq!(found, expected);
}

#[test]
fn a_pass_that_continues_a_past_keeps_its_gradients() {
    let model = Lstm::<6, 4>::new();
    let [found, expected] = [true, false].map(|recomputes| {
        let (mut past, cx) = (Past::new(), Ctx::train(0));
        let [_, second] = [0, 1].map(|seed| {
            let x = sample::<shape![Batch, Seq, 6]>(&[2, 3], seed);
            past.advance(3, &cx, |cx| {
                if recomputes { recompute(&model, x, cx, Layer::forward) } else { model.forward(x, cx) }
            })
        });
        gradients(&model, &second.sum_all().backward())
    });
    assert_eq!(found, expected);
}

#[test]
fn a_block_runs_again_only_in_a_backward_pass_and_only_once() {
    let (layer, runs) = (Linear::<6, 6>::new(), Arc::new(AtomicUsize::new(0)));
    let forward = |cx: &Ctx| {
        let runs = Arc::clone(&runs);
        recompute(&layer, sample::<shape![Batch, 6]>(&[2], 0).requires_grad(), cx, move |layer, x, cx| {
            runs.fetch_add(1, Relaxed);
            layer.forward(x.sin(), cx).tanh()
        })
    };
    assert!(!forward(&Ctx::eval().no_grad()).is_tracked());
    let y = forward(&Ctx::train(0));
    assert_eq!(runs.load(Relaxed), 2);
    y.sum_all().backward();
    assert_eq!((runs.load(Relaxed), Arc::strong_count(&runs)), (3, 1));
}

#[test]
#[should_panic(expected = "ran other ops the second time")]
fn a_block_that_changes_is_refused() {
    let (x, runs) = (sample::<shape![6]>(&[], 0).requires_grad(), AtomicUsize::new(0));
    let fickle = move |_: &Relu, x: Tensor<shape![6]>, _: &Ctx| {
        if runs.fetch_add(1, Relaxed) == 0 { x.sin() } else { x.exp() }
    };
    recompute(&Relu::new(), x, &Ctx::train(0), fickle).sum_all().backward();
}

#[test]
fn a_long_chain_of_blocks_is_dropped_on_a_small_stack() {
    let chain = || {
        let (layer, cx) = (Tanh::new(), Ctx::train(0));
        let x = Tensor::from([0.5f32]).requires_grad();
        (0..5000).fold(x, |x, _| recompute(&layer, x, &cx, Layer::forward)).is_tracked()
    };
    assert!(std::thread::Builder::new().stack_size(1 << 17).spawn(chain).unwrap().join().unwrap());
}

#[test]
#[should_panic(expected = "gave other values the second time")]
fn a_block_with_random_numbers_of_its_own_is_refused() {
    let (x, runs) = (sample::<shape![6]>(&[], 0).requires_grad(), AtomicUsize::new(0));
    let fickle =
        move |_: &Relu, x: Tensor<shape![6]>, _: &Ctx| &x * x.normal_like(runs.fetch_add(1, Relaxed) as u64);
    recompute(&Relu::new(), x, &Ctx::train(0), fickle).sum_all().backward();
}
