use omega::parallel::{Reducer, Replica};
use omega::prelude::*;
use omega::tape::CustomOp;
use omega::{Error, Result};

/// A job in which replica 1 goes wrong, and what the error must say.
pub type Fault = (fn(Replica) -> Result<()>, &'static str);

pub const FAULTS: [Fault; 9] = [
    (|replica| step(&replica, || Err(Error::Invalid("the disk is gone".into()))), "the disk is gone"),
    (|replica| step(&replica, || panic!("no {} here", "label")), "replica 1 panicked: no label here"),
    (panic_in_backward, "replica 1 panicked: a broken rule"),
    (
        |replica| if replica.rank() == 1 { Ok(()) } else { replica.sum(&mut [1.0]) },
        "replica 1 has returned, but replica 0 waits for it in a `sum` of 1 numbers",
    ),
    (
        |replica| step(&replica, || replica.gather(&[]).map(drop)),
        "replica 0 is in `Reducer::backward`, for a model that is new or has changed, but replica 1 is in `gather`",
    ),
    (
        |replica| replica.sum(&mut vec![0.0; 2 + replica.rank() % 2]),
        "replica 0 is in a `sum` of 2 numbers, but replica 1 is in a `sum` of 3 numbers",
    ),
    (
        |replica| match replica.rank() {
            1 => replica.broadcast_params(&Linear::<2, 4>::new()),
            _ => replica.broadcast_params(&Linear::<2, 3>::new()),
        },
        "the replicas' models differ: replica 0 has `weight` [3, 2] of f32 where replica 1 has `weight` [4, 2] of f32",
    ),
    (frozen_on_one, "replica 0 has `bias` [3] where replica 1 has `bias` [3] frozen"),
    // After the last collective, and so with nobody waiting.
    (|replica| if replica.rank() == 1 { Err(Error::Invalid("too late".into())) } else { Ok(()) }, "too late"),
];

/// A step that replica 1 starts with `fault`.
fn step(replica: &Replica, fault: impl Fn() -> Result<()>) -> Result<()> {
    if replica.rank() == 1 {
        fault()?;
    }
    Reducer::new(replica, &Linear::<2, 3>::new()).backward(None, 0.0, Gradients::new()).map(drop)
}

fn frozen_on_one(replica: Replica) -> Result<()> {
    let model = Linear::<2, 3>::new();
    model.bias.as_ref().unwrap().as_dyn().set_frozen(replica.rank() == 1);
    Reducer::new(&replica, &model).backward(None, 0.0, Gradients::new()).map(drop)
}

struct Rule {
    is_broken: bool,
}

impl CustomOp for Rule {
    const NAME: &str = "rule";

    fn forward(&self, inputs: &[DynTensor]) -> DynTensor {
        inputs[0].clone()
    }

    fn backward(&self, _: &[DynTensor], _: &DynTensor, grad: &DynTensor) -> Vec<Option<DynTensor>> {
        assert!(!self.is_broken, "a broken rule");
        vec![Some(grad.clone())]
    }
}

/// With a bucket on its way.
fn panic_in_backward(replica: Replica) -> Result<()> {
    let (model, cx) = (Linear::<2, 3>::new(), Ctx::train(0));
    let weight = Rule { is_broken: replica.rank() == 1 }.apply(&[&model.weight.as_dyn().get(&cx)]).sum_all();
    let loss = weight + model.bias.as_ref().unwrap().get(&cx).sum_all().into_dyn();
    Reducer::new(&replica, &model).bucket_bytes(1).backward(Some(&loss), 1.0, Gradients::new()).map(drop)
}

#[test]
fn a_replica_that_goes_wrong_ends_the_job_with_the_cause() {
    for (job, cause) in FAULTS {
        for count in [2, 3] {
            let error = Replica::threads(count, job).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[test]
fn the_others_learn_the_cause_and_cannot_ignore_it() {
    let heard = std::sync::Mutex::new(Vec::new());
    let outcome = Replica::threads(3, |replica| {
        if replica.rank() == 2 {
            return Err(Error::Device("out of memory".into()));
        }
        let refusals = [replica.sum(&mut [0.0]), replica.broadcast(&mut Vec::new())];
        heard.lock().unwrap().extend(refusals.map(|refusal| refusal.unwrap_err().to_string()));
        Ok(())
    });
    assert!(matches!(outcome, Err(Error::Device(text)) if text == "out of memory"));
    assert_eq!(heard.into_inner().unwrap(), ["replica 2 failed: out of memory"; 4]);
}

#[test]
fn a_replica_is_of_no_use_after_its_job() {
    let replicas = Replica::threads(2, Ok).unwrap();
    let error = replicas[0].sum(&mut [1.0]).unwrap_err();
    assert_eq!(error.to_string(), "replica 0 was used after its function returned");
}
