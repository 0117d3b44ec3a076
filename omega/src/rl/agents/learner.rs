//! What a run asks of an agent.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use omega::train::{Checkpoint, Setting};
use omega::{DynTensor, Error, Random, Result};

use super::networks::Networks;
use super::transitions::Transition;

/// One observation or one action.
pub type Row = Arc<[f32]>;
pub type NamedTensors = BTreeMap<String, DynTensor>;

/// An agent without its types.
pub trait Learner {
    /// The kind of agent and its settings, by name. A run resumes only with the same.
    fn settings(&self) -> Vec<(&'static str, Setting)>;

    /// Checks the settings and forgets the last run's experience. It gives how many environments to step.
    fn begin(&mut self) -> Result<usize>;

    /// The best action for each observation.
    fn act(&self, observations: &[Row]) -> Result<Vec<Row>>;

    /// An action to try in each environment, when `step` steps are done.
    fn explore(&self, observations: &[Row], step: u64, random: &mut Random) -> Result<Vec<Row>>;

    /// Takes in one step of each environment, and learns if it is time to.
    fn learn(&mut self, transitions: Vec<Transition>, context: &mut LearnContext) -> Result<()>;

    fn set_lr(&mut self, lr: f64);

    /// A table has none.
    fn networks(&self) -> Option<&Networks> {
        None
    }

    /// What it has learned.
    fn weights(&self) -> NamedTensors;

    /// Takes earlier [`weights`](Self::weights), which errors will say are from `path`.
    fn set_weights(&mut self, path: &Path, weights: NamedTensors) -> Result<()>;

    /// Adds all that it needs to resume.
    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()>;

    /// Takes what [`save`](Self::save) added.
    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;
}

/// What [`Learner::learn`] is given, and what it reports.
pub struct LearnContext {
    /// How many steps are done, the new ones included.
    pub step: u64,
    pub random: Random,
    /// What goes into the history.
    pub metrics: Vec<(&'static str, f64)>,
}

/// The probability of a random action (epsilon), which moves linearly from `start` to `end`.
#[derive(Clone, Copy)]
pub struct Exploration {
    pub start: f64,
    pub end: f64,
    pub steps: u64,
}

impl From<Exploration> for Setting {
    fn from(Exploration { start, end, steps }: Exploration) -> Self {
        format!("{start} to {end} over {steps} steps").into()
    }
}

impl Exploration {
    pub const DEFAULT: Self = Self { start: 1.0, end: 0.05, steps: 10_000 };

    pub fn check(self) -> Result<()> {
        [self.start, self.end]
            .into_iter()
            .try_for_each(|share| crate::rl::check("exploration", share, 0.0..=1.0))
    }

    pub fn epsilon(self, step: u64) -> f64 {
        if step >= self.steps {
            return self.end;
        }
        self.start + (self.end - self.start) * step as f64 / self.steps as f64
    }
}

/// The action that stands for one choice.
pub fn choice(index: usize) -> Row {
    Arc::new([index as f32])
}

/// Refuses an infinity or a NaN. The caller that knows the step adds it, with [`at_step`].
pub fn check_finite(numbers: &[f32], source: impl FnOnce() -> String) -> Result<()> {
    match numbers.iter().find(|number| !number.is_finite()) {
        Some(number) => Err(Error::not_finite(0, format!("{} {number}", source()))),
        None => Ok(()),
    }
}

/// Gives [`check_finite`]'s error its step of training, if there is one.
pub fn at_step(error: Error, step: Option<u64>) -> Error {
    match (error, step) {
        (Error::NotFinite { what, .. }, Some(step)) => Error::not_finite(step, what),
        (Error::NotFinite { what, .. }, None) => Error::Invalid(what),
        (other, _) => other,
    }
}
