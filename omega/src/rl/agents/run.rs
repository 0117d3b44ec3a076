//! The settings of a run, which are the same for every agent.

use std::path::PathBuf;

use crate::debug::partial_debug;
use crate::optim::Schedule;
use crate::train::Checkpoints;

/// How long an [`Agent`](super::Agent) trains, and what happens around that. Steps are those of the environments.
#[must_use]
pub struct Run {
    pub(super) steps: u64,
    pub(super) seed: u64,
    pub(super) schedule: Option<Box<dyn Fn(usize) -> f64>>,
    pub(super) validation: Option<Validation>,
    pub(super) keeps_best: bool,
    pub(super) goal: Option<f64>,
    pub(super) checkpoints: Option<Checkpoints>,
    pub(super) tensorboard: Option<PathBuf>,
    pub(super) is_quiet: bool,
}

partial_debug!(Run { steps, seed });

#[derive(Clone, Copy, Debug)]
pub(super) struct Validation {
    pub every: u64,
    pub episodes: usize,
}

impl Run {
    /// A run of this many steps in all, rounded up to a step of each environment.
    pub fn new(steps: u64) -> Self {
        Self {
            steps,
            seed: 0,
            schedule: None,
            validation: None,
            keeps_best: false,
            goal: None,
            checkpoints: None,
            tensorboard: None,
            is_quiet: false,
        }
    }

    /// Seeds the episodes, the exploring and the learning. It is 0 unless set.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the learning rate by the step.
    pub fn schedule(self, schedule: impl Schedule + 'static) -> Self {
        Self { schedule: Some(Box::new(move |step| schedule.lr(step))), ..self }
    }

    /// After every so many steps and at the end, plays `episodes` episodes without exploring, and records their
    /// mean return as `val_return`. They are the same each time, and none is a training or a test episode.
    pub fn validate(self, every: u64, episodes: usize) -> Self {
        Self { validation: Some(Validation { every, episodes }), ..self }
    }

    /// Leaves the agent with the weights that [validated](Self::validate) best; the latest, if several did.
    pub fn keep_best(self) -> Self {
        Self { keeps_best: true, ..self }
    }

    /// Stops as soon as a [validation](Self::validate) reaches this mean return.
    pub fn stop_at(self, mean_return: f64) -> Self {
        Self { goal: Some(mean_return), ..self }
    }

    /// Saves checkpoints: at their interval or else after each validation, at the end, and on Ctrl-C.
    ///
    /// A run that resumes from one gives the same bits as one that never stopped. It may ask for more steps.
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Self {
        Self { checkpoints: Some(checkpoints), ..self }
    }

    /// Writes the history for TensorBoard as it grows.
    pub fn tensorboard(self, folder: impl Into<PathBuf>) -> Self {
        Self { tensorboard: Some(folder.into()), ..self }
    }

    /// Shows no progress.
    pub fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }
}
