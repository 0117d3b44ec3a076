//! Reinforcement learning, in which a network that does not fit its environment does not compile.
//!
//! ```
//! use omega::prelude::*;
//! use omega::rl::{Agent, CartPole, Ppo, Run};
//!
//! network! {
//!     struct Net<const OUT: usize>: [Batch, 4] -> [Batch, OUT] { fc: Linear<_, 32>, Tanh, out: Linear<_, OUT> }
//! }
//!
//! let mut agent = Ppo::new(CartPole::new(), Net::<2>::seeded(0), Net::<1>::seeded(1), Adam::new(3e-3)).rollout(256);
//! agent.train(Run::new(2_000).quiet())?;
//! assert!(agent.evaluate(10, 0)?.mean() > 50.0);
//! # Ok::<(), omega::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Add an environment | [`Environment`], with [`Observation`] and [`Action`] |
//! | Use a ready one | [`CartPole`], [`Pendulum`], [`Maze`] |
//! | Train an [`Agent`] | [`Dqn`], [`Reinforce`], [`Ppo`] or [`QLearning`], for one [`Run`] |
//! | Write an agent | [`Environments`], [`ReplayBuffer`], [`returns`], [`advantages`] |
//! | Choose among arms | [`bandit`] |

mod agents;
pub mod bandit;
mod batch;
mod environment;
mod environments;
mod estimates;
mod replay;
mod spaces;

use std::fmt::{Debug, Display};
use std::ops::RangeBounds;

pub use agents::{Agent, Dqn, Episode, Evaluation, Ppo, QLearning, Reinforce, Run};
pub use batch::Environments;
pub use environment::{Environment, Step, TimeLimit};
pub use environments::{CartPole, Cell, Cells, Maze, Pendulum};
pub use estimates::{Estimate, advantages, returns};
pub use replay::ReplayBuffer;
pub use spaces::{Action, Continuous, Discrete, Finite, Input, Observation, OutputFor, StateValue};

use omega::{Error, Random, Result};

/// What a seed's random numbers are for. Each purpose has its own, so no test episode is ever trained on.
#[derive(Clone, Copy)]
enum Stream {
    TrainingEpisodes,
    ValidationEpisodes,
    TestEpisodes,
    Exploring,
    Learning,
}

impl Stream {
    /// The random numbers of one episode or step.
    fn at(self, seed: u64, index: u64) -> Random {
        Random::new(seed).fork(self as u64).fork(index)
    }
}

/// Refuses a setting outside `allowed`, or one that is NaN.
fn check<T: PartialOrd + Display>(name: &str, value: T, allowed: impl RangeBounds<T> + Debug) -> Result<()> {
    if allowed.contains(&value) {
        return Ok(());
    }
    Err(Error::Invalid(format!("`{name}` must lie in {allowed:?}, but is {value}")))
}

/// Panics in the name of `op`, for a setting that only the program can get wrong.
trait OrPanic<T> {
    fn or_panic(self, op: &str) -> T;
}

impl<T> OrPanic<T> for Result<T> {
    #[track_caller]
    fn or_panic(self, op: &str) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{op}: {error}"),
        }
    }
}

/// The position of the first of the largest values.
fn best<T: PartialOrd>(values: &[T]) -> usize {
    (1..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best })
}

/// The position of one of the largest values, each as likely as the others.
fn any_best(values: &[f64], random: &mut Random) -> usize {
    let first = best(values);
    let others = (first + 1..values.len()).filter(|&at| values[at] == values[first]);
    match random.below(1 + others.clone().count()) {
        0 => first,
        place => others.clone().nth(place - 1).unwrap_or(first),
    }
}

/// The mean, and the standard deviation of a sample. That of a single value is 0.
fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (mean, (squares / (count - 1.0).max(1.0)).sqrt())
}
