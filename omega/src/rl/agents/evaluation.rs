//! Playing episodes to see how good an agent is.

use omega::{Error, Result};

use super::encoded::DynEnvironment;
use super::learner::Learner;
use crate::debug::partial_debug;
use crate::rl::{Environment, Stream, check, mean_and_deviation};

/// An episode that is longer than this is taken to be endless.
const LONGEST: usize = 5_000_000;
/// How many episodes are played as one batch.
const TOGETHER: usize = 128;

/// The returns of several episodes, without discount.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// Each episode's sum of rewards.
    pub returns: Vec<f64>,
    /// Each episode's number of steps.
    pub lengths: Vec<usize>,
}

impl Evaluation {
    /// The mean return.
    pub fn mean(&self) -> f64 {
        mean_and_deviation(&self.returns).0
    }

    /// The standard deviation of the returns.
    pub fn deviation(&self) -> f64 {
        mean_and_deviation(&self.returns).1
    }
}

/// One whole episode.
#[non_exhaustive]
pub struct Episode<E: Environment> {
    /// The first observation, and the one after each action.
    pub observations: Vec<E::Observation>,
    /// The actions.
    pub actions: Vec<E::Action>,
    /// What each action paid.
    pub rewards: Vec<f64>,
    /// Whether it reached its end, and was not only cut off.
    pub terminated: bool,
}

partial_debug!([E: Environment] Episode<E> { rewards, terminated });

pub(super) fn check_length(steps: usize) -> Result<()> {
    if steps < LONGEST {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "an episode is not over after {LONGEST} steps: give its environment a `TimeLimit`"
    )))
}

pub(super) fn evaluate(
    environment: &DynEnvironment<'_>,
    learner: &dyn Learner,
    episodes: usize,
    stream: Stream,
    seed: u64,
) -> Result<Evaluation> {
    check("episodes", episodes, 1..)?;
    let (mut returns, mut lengths) = (vec![0.0; episodes], vec![0; episodes]);
    // The first plays alone, so that an endless environment is found at the cost of one episode.
    let batches = (1..episodes).step_by(TOGETHER).map(|first| first..episodes.min(first + TOGETHER));
    for batch in std::iter::once(0..1).chain(batches) {
        let mut playing: Vec<_> = batch.map(|episode| (episode, environment.clone())).collect();
        let starts =
            playing.iter_mut().map(|(episode, copy)| copy.reset(stream.at(seed, *episode as u64).bits()));
        let mut observations = starts.collect::<Result<Vec<_>>>()?;
        while !playing.is_empty() {
            let actions = learner.act(&std::mem::take(&mut observations))?;
            for ((episode, mut copy), action) in std::mem::take(&mut playing).into_iter().zip(actions) {
                check_length(lengths[episode])?;
                let step = copy.step(action)?;
                returns[episode] += step.reward;
                lengths[episode] += 1;
                if !step.is_last() {
                    playing.push((episode, copy));
                    observations.push(step.observation);
                }
            }
        }
    }
    Ok(Evaluation { returns, lengths })
}
