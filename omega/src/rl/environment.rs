//! What an agent acts in.

use omega::{Error, Result};

/// A world that runs in episodes, with Gymnasium's meaning.
///
/// The seed and the actions since must decide an episode. That is all that a checkpoint keeps of one: a resumed
/// run plays the episode again up to where it stopped. Agents train and evaluate on clones.
pub trait Environment {
    /// What the agent sees. A network needs an [`Observation`](super::Observation), and a table a
    /// [`Finite`](super::Finite) value.
    type Observation;
    /// What the agent does. An [`Agent`](super::Agent) needs an [`Action`](super::Action).
    type Action;

    /// Starts the episode that `seed` names, and gives its first observation.
    fn reset(&mut self, seed: u64) -> Result<Self::Observation>;

    /// Takes one action. After a step that [is the last](Step::is_last), `reset` comes next.
    fn step(&mut self, action: Self::Action) -> Result<Step<Self::Observation>>;
}

/// What came of one action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step<O> {
    /// What the action led to, on an episode's last step too.
    pub observation: O,
    /// What the action paid.
    pub reward: f64,
    /// The episode reached its end, so nothing more could be earned.
    pub terminated: bool,
    /// The episode was cut off, as by a time limit. Unless it ended too, agents count on what would have followed.
    pub truncated: bool,
}

impl<O> Step<O> {
    /// Whether the episode is over, for either reason.
    pub fn is_last(&self) -> bool {
        self.terminated || self.truncated
    }
}

/// An environment whose episodes are cut off after so many steps.
#[derive(Clone, Debug)]
pub struct TimeLimit<E> {
    environment: E,
    clock: Clock,
}

impl<E: Environment> TimeLimit<E> {
    /// `environment`, with `truncated` set on step number `steps`. Panics if that is 0.
    #[track_caller]
    pub fn new(environment: E, steps: usize) -> Self {
        Self { environment, clock: Clock::new(steps) }
    }
}

impl<E: Environment> Environment for TimeLimit<E> {
    type Observation = E::Observation;
    type Action = E::Action;

    fn reset(&mut self, seed: u64) -> Result<E::Observation> {
        self.clock.start();
        self.environment.reset(seed)
    }

    fn step(&mut self, action: E::Action) -> Result<Step<E::Observation>> {
        self.clock.check()?;
        let Step { observation, reward, terminated, truncated } = self.environment.step(action)?;
        let step = self.clock.tick(observation, reward, terminated);
        if truncated {
            self.clock.left = 0;
        }
        Ok(Step { truncated: truncated || step.truncated, ..step })
    }
}

/// Counts an episode's steps, and refuses one outside an episode.
#[derive(Clone, Debug)]
pub(super) struct Clock {
    limit: usize,
    left: usize,
}

impl Clock {
    #[track_caller]
    pub fn new(limit: usize) -> Self {
        assert!(limit > 0, "an episode's time limit must be at least one step");
        Self { limit, left: 0 }
    }

    pub fn start(&mut self) {
        self.left = self.limit;
    }

    pub fn check(&self) -> Result<()> {
        match self.left {
            0 => Err(Error::Invalid(
                "no episode is running: call `reset` first, and after each last step".into(),
            )),
            _ => Ok(()),
        }
    }

    pub fn tick<O>(&mut self, observation: O, reward: f64, terminated: bool) -> Step<O> {
        let truncated = self.left == 1;
        self.left = if terminated { 0 } else { self.left - 1 };
        Step { observation, reward, terminated, truncated }
    }
}
