//! An environment as the agents see it, in rows of numbers.

use omega::{Error, Result};

use super::learner::{Row, check_finite};
use crate::rl::spaces::Space;
use crate::rl::{Action, Environment, Step};

/// An environment, and how one agent encodes its observations as numbers.
pub struct EncodedEnvironment<E: Environment> {
    pub(super) inner: E,
    pub(super) write: fn(&E::Observation, &mut Vec<f32>),
}

impl<E: Environment<Action: Action> + Clone> EncodedEnvironment<E> {
    pub(super) fn to_dyn(&self) -> DynEnvironment<'_> {
        DynEnvironment {
            environment: self.duplicate(),
            space: E::Action::SPACE,
            seed: 0,
            actions: Vec::new(),
        }
    }
}

impl<E: Environment> EncodedEnvironment<E> {
    pub(super) fn row(&self, observation: &E::Observation) -> Result<Row> {
        let mut numbers = Vec::new();
        (self.write)(observation, &mut numbers);
        check_finite(&numbers, || "an observation holds".into()).map(|()| numbers.into())
    }
}

trait AnyEnvironment {
    fn reset(&mut self, seed: u64) -> Result<Row>;
    fn step(&mut self, action: &[f32]) -> Result<Step<Row>>;
    fn duplicate<'a>(&self) -> Box<dyn AnyEnvironment + 'a>
    where
        Self: 'a;
}

impl<E: Environment<Action: Action> + Clone> AnyEnvironment for EncodedEnvironment<E> {
    fn reset(&mut self, seed: u64) -> Result<Row> {
        let observation = self.inner.reset(seed)?;
        self.row(&observation)
    }

    fn step(&mut self, action: &[f32]) -> Result<Step<Row>> {
        let Step { observation, reward, terminated, truncated } = self.inner.step(Action::nearest(action))?;
        Ok(Step { observation: self.row(&observation)?, reward, terminated, truncated })
    }

    fn duplicate<'a>(&self) -> Box<dyn AnyEnvironment + 'a>
    where
        Self: 'a,
    {
        Box::new(Self { inner: self.inner.clone(), write: self.write })
    }
}

/// Any environment. It remembers the seed and the actions of its episode, which are all the state that it has.
pub(super) struct DynEnvironment<'a> {
    environment: Box<dyn AnyEnvironment + 'a>,
    space: Space,
    pub seed: u64,
    pub actions: Vec<f32>,
}

impl DynEnvironment<'_> {
    /// Plays an unfinished episode again, and gives its latest observation and its return so far.
    pub fn replay(&mut self, seed: u64, actions: &[f32]) -> Result<(Row, f64)> {
        let (mut observation, mut total) = (self.reset(seed)?, 0.0);
        for action in actions.chunks_exact(self.space.width()) {
            let step = self.step(action.into())?;
            if step.is_last() {
                return Err(other_environment());
            }
            (observation, total) = (step.observation, total + step.reward);
        }
        Ok((observation, total))
    }
}

pub(super) fn other_environment() -> Error {
    Error::Invalid(
        "its episodes do not play out as they did: this is another environment, or one that depends on more than \
         its seed and actions"
            .into(),
    )
}

impl Clone for DynEnvironment<'_> {
    fn clone(&self) -> Self {
        Self { environment: self.environment.duplicate(), actions: self.actions.clone(), ..*self }
    }
}

impl Environment for DynEnvironment<'_> {
    type Observation = Row;
    type Action = Row;

    fn reset(&mut self, seed: u64) -> Result<Row> {
        self.seed = seed;
        self.actions.clear();
        self.environment.reset(seed)
    }

    fn step(&mut self, action: Row) -> Result<Step<Row>> {
        self.actions.extend_from_slice(&action);
        let step = self.environment.step(&action)?;
        check_finite(&[step.reward as f32], || "a reward is".into()).map(|()| step)
    }
}
