//! The settings of a run, which are the same for every agent.

use std::path::PathBuf;

use omega::optim::Schedule;
use omega::train::{Checkpoints, RunOptions, Setting};
use omega::{Error, Result};

use crate::debug::partial_debug;
use crate::rl::check;

/// How long an [`Agent`](super::Agent) trains, and what happens around that. Steps are those of the environments.
#[must_use]
pub struct Run {
    options: RunOptions,
    pub(super) seed: u64,
    pub(super) schedule: Option<Box<dyn Fn(usize) -> f64>>,
    pub(super) validation: Option<Validation>,
    keeps_best: bool,
    has_goal: bool,
}

partial_debug!(Run { seed, options });

#[derive(Clone, Copy, Debug)]
pub(super) struct Validation {
    pub every: u64,
    pub episodes: usize,
}

impl Run {
    /// A run of this many steps in all, rounded up to a step of each environment.
    pub fn new(steps: u64) -> Self {
        Self {
            options: RunOptions::new(steps).maximize("val_return").prefer_latest(),
            seed: 0,
            schedule: None,
            validation: None,
            keeps_best: false,
            has_goal: false,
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
        Self { options: self.options.keep_best(), keeps_best: true, ..self }
    }

    /// Stops as soon as a [validation](Self::validate) reaches this mean return.
    pub fn stop_at(self, mean_return: f64) -> Self {
        Self { options: self.options.stop_at(mean_return), has_goal: true, ..self }
    }

    /// Saves checkpoints: at their interval or else after each validation, at the end, and on Ctrl-C.
    ///
    /// A run that resumes from one is bit-identical to one that never stopped. It may ask for more steps.
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Self {
        Self { options: self.options.checkpoints(checkpoints), ..self }
    }

    /// Writes the history for TensorBoard as it grows.
    pub fn tensorboard(self, folder: impl Into<PathBuf>) -> Self {
        Self { options: self.options.tensorboard(folder), ..self }
    }

    /// Shows no progress.
    pub fn quiet(self) -> Self {
        Self { options: self.options.quiet(), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.validation {
            Some(Validation { every, episodes }) => {
                check("every", every, 1..).and(check("episodes", episodes, 1..))
            }
            None if self.keeps_best || self.has_goal => Err(Error::Invalid(
                "`keep_best` and `stop_at` go by validations: add `validate` to the run".into(),
            )),
            None => Ok(()),
        }
    }

    /// The options, with the settings that a resumed run must share: those of the `agent`, and then its own.
    pub(super) fn options(&self, agent: Vec<(&str, Setting)>) -> RunOptions {
        let validation = self
            .validation
            .map_or("none".into(), |plan| format!("{} episodes every {}", plan.episodes, plan.every));
        agent
            .into_iter()
            .fold(self.options.clone(), |options, (name, value)| options.setting(name, value))
            .setting("seed", self.seed)
            .setting("validate", validation)
            .setting("keep_best", self.keeps_best)
    }
}
