//! The user's own code inside a run.

use super::Checkpoint;
use crate::optim::WeightAverage;
use crate::report::History;
use crate::{Module, Result};

/// Code that a [`Trainer`](super::Trainer) calls during a run. An error ends the run.
///
/// For code without a state to checkpoint, [`on_step`](super::Trainer::on_step) and
/// [`on_epoch`](super::Trainer::on_epoch) take a closure.
#[expect(unused_variables, reason = "the names document what the defaults ignore")]
pub trait Callback<M> {
    /// Called after each step of the optimizer.
    fn after_step(&mut self, model: &M, event: &mut Event<'_>) -> Result<()> {
        Ok(())
    }

    /// Called after each epoch and its validation.
    fn after_epoch(&mut self, model: &M, event: &mut Event<'_>) -> Result<()> {
        Ok(())
    }

    /// Adds what a resumed run will need.
    fn save(&self, checkpoint: &mut Checkpoint) {}

    /// Takes back what [`save`](Self::save) added.
    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        Ok(())
    }
}

/// The state of a run when a [`Callback`] is called, and what the callback may ask of it.
#[derive(Debug)]
pub struct Event<'a> {
    pub(super) step: u64,
    pub(super) epoch: u64,
    pub(super) loss: f64,
    pub(super) history: &'a History,
    pub(super) records: Vec<(String, f64)>,
    pub(super) stops: bool,
}

impl Event<'_> {
    /// How many steps are done.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The epoch of the latest step, counted from 1.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The training loss of the step, or its mean over the epoch.
    pub fn loss(&self) -> f64 {
        self.loss
    }

    /// All that has been recorded, the epoch's validation included.
    pub fn history(&self) -> &History {
        self.history
    }

    /// Adds a value of your own to the history at this step.
    pub fn record(&mut self, name: &str, value: f64) {
        self.records.push((name.into(), value));
    }

    /// Ends the run here, on every replica, as early stopping does.
    pub fn stop(&mut self) {
        self.stops = true;
    }
}

impl<M, C: Callback<M> + ?Sized> Callback<M> for &mut C {
    fn after_step(&mut self, model: &M, event: &mut Event<'_>) -> Result<()> {
        C::after_step(self, model, event)
    }

    fn after_epoch(&mut self, model: &M, event: &mut Event<'_>) -> Result<()> {
        C::after_epoch(self, model, event)
    }

    fn save(&self, checkpoint: &mut Checkpoint) {
        C::save(self, checkpoint);
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        C::restore(self, checkpoint)
    }
}

/// Updates the average after each step, and keeps it in checkpoints.
impl<M: Module> Callback<M> for WeightAverage<M> {
    fn after_step(&mut self, model: &M, _: &mut Event<'_>) -> Result<()> {
        self.update(model);
        Ok(())
    }

    fn save(&self, checkpoint: &mut Checkpoint) {
        checkpoint.put_model(&format!("average.{}", self.decay()), self.model());
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let mut average = self.model().duplicate(&mut Default::default());
        // A lone average continues under another decay, as the weights do under another schedule.
        let parts = checkpoint.parts().into_iter().filter(|part| part.starts_with("average."));
        let part = match Vec::from_iter(parts)[..] {
            [lone] => lone.to_owned(),
            _ => format!("average.{}", self.decay()),
        };
        checkpoint.restore_model(&part, &mut average)?;
        *self = Self::resume(average, self.decay());
        Ok(())
    }
}

pub(super) struct OnStep<F>(pub F);

impl<M, F: FnMut(&M, &mut Event<'_>) -> Result<()>> Callback<M> for OnStep<F> {
    fn after_step(&mut self, model: &M, event: &mut Event<'_>) -> Result<()> {
        self.0(model, event)
    }
}

pub(super) struct OnEpoch<F>(pub F);

impl<M, F: FnMut(&M, &mut Event<'_>) -> Result<()>> Callback<M> for OnEpoch<F> {
    fn after_epoch(&mut self, model: &M, event: &mut Event<'_>) -> Result<()> {
        self.0(model, event)
    }
}
