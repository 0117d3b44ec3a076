//! The options of a run.

use std::path::PathBuf;

use super::setting::{NamedSettings, Setting};
use super::{RunState, TrainingRun};
use crate::Result;
use crate::parallel::Replica;
use crate::train::Checkpoints;

/// How long a [`TrainingRun`] lasts, and what it saves, keeps and shows.
#[derive(Clone, Debug)]
#[must_use]
pub struct RunOptions {
    pub(in crate::train) steps: u64,
    pub(super) settings: NamedSettings,
    /// The series that tells which weights are best.
    pub(super) watched: String,
    /// 1 if that should fall, and -1 if it should rise.
    pub(super) direction: f64,
    pub(super) min_improvement: f64,
    pub(super) prefers_latest: bool,
    pub(super) patience: Option<usize>,
    pub(super) goal: Option<f64>,
    pub(super) keeps_best: bool,
    pub(in crate::train) checkpoints: Option<Checkpoints>,
    pub(super) handles_interrupts: bool,
    pub(in crate::train) replica: Replica,
    pub(super) tensorboard: Option<PathBuf>,
    pub(super) is_quiet: bool,
}

impl RunOptions {
    /// A run of this many steps in all. A resumed run may ask for more than before.
    pub fn new(steps: u64) -> Self {
        Self {
            steps,
            settings: NamedSettings::default(),
            watched: "val_loss".into(),
            direction: 1.0,
            min_improvement: 0.0,
            prefers_latest: false,
            patience: None,
            goal: None,
            keeps_best: false,
            checkpoints: None,
            handles_interrupts: true,
            replica: Replica::single(),
            tensorboard: None,
            is_quiet: false,
        }
    }

    /// Names a value that decides the course of the run, such as a seed or the batch size. A checkpoint or a replica
    /// that has another value under this name is refused.
    pub fn setting(mut self, name: &str, value: impl Into<Setting>) -> Self {
        self.settings.set(name, value.into());
        self
    }

    /// Watches this series of the history, in which lower is better. Unless set, it is `val_loss`.
    pub fn minimize(self, series: &str) -> Self {
        Self { watched: series.into(), direction: 1.0, ..self }
    }

    /// Watches this series of the history, in which higher is better.
    pub fn maximize(self, series: &str) -> Self {
        Self { watched: series.into(), direction: -1.0, ..self }
    }

    /// By how much the watched score must beat the best one to count as better. It is 0 unless set.
    pub fn min_improvement(self, min_improvement: f64) -> Self {
        Self { min_improvement, ..self }
    }

    /// Counts a score that equals the best one as better.
    pub fn prefer_latest(self) -> Self {
        Self { prefers_latest: true, ..self }
    }

    /// Stops once the watched score has been no better for this many epochs in a row.
    pub fn early_stopping(self, patience: usize) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Stops once the watched score is at least this good. A run that resumes with a harder goal continues.
    pub fn stop_at(self, score: f64) -> Self {
        Self { goal: Some(score), ..self }
    }

    /// Ends with the weights that had the best watched score.
    pub fn keep_best(self) -> Self {
        Self { keeps_best: true, ..self }
    }

    /// Saves at the interval of `checkpoints` or else after each epoch, at the end, and on Ctrl-C or `SIGTERM`.
    /// The run resumes if they say so.
    pub fn checkpoints(self, mut checkpoints: Checkpoints) -> Self {
        // Options may outlive their run, and only the run holds the lock.
        checkpoints.unlock();
        Self { checkpoints: Some(checkpoints), ..self }
    }

    /// Leaves Ctrl-C and `SIGTERM` alone, for a program that handles them itself.
    pub fn without_signal_handler(self) -> Self {
        Self { handles_interrupts: false, ..self }
    }

    /// Runs as one of several replicas, which resume and stop together. Only rank 0 reports, reads and writes.
    pub fn replica(self, replica: Replica) -> Self {
        Self { replica, ..self }
    }

    /// Also writes the history to an event file in `folder`, as it grows.
    pub fn tensorboard(self, folder: impl Into<PathBuf>) -> Self {
        Self { tensorboard: Some(folder.into()), ..self }
    }

    /// Prints no progress.
    pub fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }

    /// Starts the run. If it resumes, `state` gets the newest checkpoint that fits; if none does, that is an error
    /// and `state` is as it was.
    pub fn start(self, state: &mut dyn RunState) -> Result<TrainingRun> {
        TrainingRun::start(self, state)
    }
}
