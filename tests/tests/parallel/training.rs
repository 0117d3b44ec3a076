use std::path::Path;

use omega::data::{InMemory, Loader};
use omega::metrics::Accuracy;
use omega::parallel::Replica;
use omega::prelude::*;
use omega::train::{Checkpoints, Trainer};
use omega::{Error, Result};

use crate::{assert_close, assert_same_on_all, bits};

network! {
    struct Plain: [Batch, 5] -> [Batch, 3] { fc1: Linear<_, 8>, Tanh, fc2: Linear<_, 3> }
}

network! {
    struct Noisy: [Batch, 5] -> [Batch, 3] { fc1: Linear<_, 8>, norm: BatchNorm1d<_>, Dropout(p = 0.3), fc2: Linear<_, 3> }
}

type Labelled = (Tensor<shape![Batch, 5]>, Tensor<shape![Batch], u32>);

fn batches(examples: usize, size: usize) -> Loader<Labelled> {
    let inputs = Tensor::<shape![Batch, 5]>::normal(&[examples], 1);
    let labels = inputs.narrow(Last, 0, Const::<3>).argmax(Last);
    InMemory::new((inputs, labels)).unwrap().batches(size)
}

/// The batches are of 5, 5, 5 and 1, so the shards are uneven and then one is empty.
pub fn train_as_one_process(replica: Replica) -> Result<()> {
    for accumulated in [1, 3] {
        let train = |replica: Replica| -> Result<_> {
            // Replica 0's weights are the ones that count.
            let (mut model, data) = (Plain::seeded(replica.rank() as u64), batches(16, 5));
            let trainer =
                Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).epochs(3).accumulate(accumulated);
            let mut trainer =
                trainer.clip_norm(0.5).metric(Accuracy::new()).validate(&data).replica(replica).quiet();
            let history = trainer.fit(&data.clone().shuffled(4))?;
            let series = ["loss", "val_loss", "val_accuracy"].map(|name| history.series(name)).concat();
            Ok((bits(trainer.model()), series.iter().map(|&(_, value)| value as f32).collect::<Vec<_>>()))
        };
        let ((weights, history), (lone_weights, lone_history)) =
            (train(replica.clone())?, train(Replica::single())?);
        assert_same_on_all(&replica, &weights)?;
        let [found, wanted] =
            [weights, lone_weights].map(|bits| bits.into_iter().map(f32::from_bits).collect::<Vec<_>>());
        assert_close(&found, &wanted, "the weights");
        assert_close(&history, &lone_history, "the history");
    }
    Ok(())
}

#[test]
fn replicas_train_as_one_process_does() {
    Replica::threads(2, train_as_one_process).unwrap();
    Replica::threads(3, train_as_one_process).unwrap();
}

/// Trains for 12 steps, from the last checkpoint in `folder`. Replica 1 calls `fault` after each step.
pub fn run(replica: Replica, folder: &Path, fault: impl Fn(u64) -> Result<()>) -> Result<Vec<u32>> {
    let (mut model, is_faulty) = (Noisy::new(), replica.rank() == 1);
    Trainer::new(&mut model, AdamW::new(0.01), cross_entropy)
        .epochs(3)
        .checkpoints(Checkpoints::new(folder).every(3).resume(true))
        .without_signal_handler()
        .on_step(|_, event| if is_faulty { fault(event.step()) } else { Ok(()) })
        .replica(replica.clone())
        .quiet()
        .fit(&batches(26, 7).shuffled(2))?;
    assert_same_on_all(&replica, &bits(&model))?;
    Ok(bits(&model))
}

/// The bits after a run of two replicas that nothing stops.
pub fn unbroken() -> Vec<u32> {
    let folder = tempfile::tempdir().unwrap();
    Replica::threads(2, |replica| run(replica, folder.path(), |_| Ok(()))).unwrap().remove(0)
}

pub fn only_after(checkpoint: u64) -> impl Fn(u64) -> Result<()> {
    move |step| if step > checkpoint { Ok(()) } else { Err(Error::Invalid("the run did not resume".into())) }
}

#[test]
fn two_replicas_resume_to_the_bit() {
    let folder = tempfile::tempdir().unwrap();
    let fault = |step| if step == 8 { Err(Error::Invalid("the power is out".into())) } else { Ok(()) };
    let stopped = Replica::threads(2, |replica| run(replica, folder.path(), fault));
    assert_eq!(stopped.unwrap_err().to_string(), "the power is out");
    let resumed = Replica::threads(2, |replica| run(replica, folder.path(), only_after(6))).unwrap();
    assert_eq!(resumed[0], unbroken());
}
