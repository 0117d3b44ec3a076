//! Multi-armed bandits, agents for them, and a comparison of those agents over many seeds.
//!
//! ```
//! use omega::rl::bandit::{Bandit, BetaThompson, Comparison, EpsilonGreedy};
//!
//! let results = Comparison::new(2_000, 10)
//!     .agent("epsilon 0.1", EpsilonGreedy::new(3, 0.1))
//!     .agent("Thompson", BetaThompson::new(3))
//!     .run(|_random| Bandit::bernoulli([0.2, 0.5, 0.8]))?;
//! assert!(results[1].regret[1_999] < results[0].regret[1_999]);
//! # Ok::<(), omega::Error>(())
//! ```

mod agents;
mod comparison;

pub use agents::{BanditAgent, Beta, BetaThompson, EpsilonGreedy, GaussianThompson, Normal, Ucb};
pub use comparison::{Comparison, Standing};

use omega::{Error, Random, Result};

use super::spaces::check_choice;
use super::{Environment, Step, best, check};

/// Arms that each pay from a distribution of their own.
///
/// As an [`Environment`], it has nothing to observe, its action is an arm's number, and it never ends.
#[derive(Clone, Debug)]
pub struct Bandit {
    means: Vec<f64>,
    /// The deviation of a Gaussian arm.
    noise: Option<f64>,
    random: Random,
}

impl Bandit {
    /// Arms that pay their mean, plus normal noise with this standard deviation.
    pub fn gaussian(means: impl Into<Vec<f64>>, noise: f64) -> Result<Self> {
        check("noise", noise, 0.0..f64::INFINITY)?;
        Self::new(means.into(), Some(noise))
    }

    /// Arms that pay 1 with these probabilities, and else 0.
    pub fn bernoulli(probabilities: impl Into<Vec<f64>>) -> Result<Self> {
        let probabilities = probabilities.into();
        probabilities.iter().try_for_each(|&probability| check("probability", probability, 0.0..=1.0))?;
        Self::new(probabilities, None)
    }

    fn new(means: Vec<f64>, noise: Option<f64>) -> Result<Self> {
        check("arms", means.len(), 1..)?;
        match means.iter().position(|mean| !mean.is_finite()) {
            Some(arm) => Err(Error::Invalid(format!("the mean of arm {arm} is {}", means[arm]))),
            None => Ok(Self { means, noise, random: Random::new(0) }),
        }
    }

    /// What each arm pays on average.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// The arm with the highest mean; the first, if there are several.
    pub fn best_arm(&self) -> usize {
        best(&self.means)
    }
}

impl Environment for Bandit {
    type Observation = ();
    type Action = usize;

    fn reset(&mut self, seed: u64) -> Result<()> {
        self.random = Random::new(seed);
        Ok(())
    }

    fn step(&mut self, arm: usize) -> Result<Step<()>> {
        check_choice("arm", arm, self.means.len())?;
        let reward = match self.noise {
            Some(noise) => self.means[arm] + noise * self.random.normal(),
            None => f64::from(self.random.chance(self.means[arm])),
        };
        Ok(Step { observation: (), reward, terminated: false, truncated: false })
    }
}
