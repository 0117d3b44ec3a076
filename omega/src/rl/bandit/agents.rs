//! Ways to choose an arm.

use std::ops::RangeInclusive;

use omega::{Error, Random, Result};

use crate::rl::OrPanic;
use crate::rl::spaces::check_choice;
use crate::rl::{any_best, check};

const POSITIVE: std::ops::Range<f64> = 1e-100..1e100;

/// Something that learns which arm pays best.
pub trait BanditAgent {
    /// How many arms it chooses among.
    fn arms(&self) -> usize;

    /// The arm to pull next.
    fn choose(&mut self, random: &mut Random) -> usize;

    /// Learns that `arm` paid `reward`.
    fn update(&mut self, arm: usize, reward: f64) -> Result<()>;
}

/// All that these agents remember: how often each arm was pulled, and what it paid in all.
#[derive(Clone, Debug)]
struct Tally {
    pulls: Vec<f64>,
    sums: Vec<f64>,
    total_pulls: f64,
}

impl Tally {
    #[track_caller]
    fn new(arms: usize) -> Self {
        check("arms", arms, 1..).or_panic("new");
        Self { pulls: vec![0.0; arms], sums: vec![0.0; arms], total_pulls: 0.0 }
    }

    fn add(&mut self, arm: usize, reward: f64) -> Result<()> {
        check_choice("arm", arm, self.pulls.len())?;
        if !reward.is_finite() {
            return Err(Error::Invalid(format!("arm {arm} paid {reward}, but a reward must be finite")));
        }
        self.pulls[arm] += 1.0;
        self.sums[arm] += reward;
        self.total_pulls += 1.0;
        Ok(())
    }

    #[track_caller]
    fn of(&self, arm: usize) -> (f64, f64) {
        check_choice("arm", arm, self.pulls.len()).or_panic("bandit agent");
        (self.pulls[arm], self.sums[arm])
    }

    #[track_caller]
    fn mean(&self, arm: usize) -> Option<f64> {
        let (pulls, sum) = self.of(arm);
        (pulls > 0.0).then(|| sum / pulls)
    }

    fn highest(&self, random: &mut Random, score: impl Fn(usize, &mut Random) -> f64) -> usize {
        let scores: Vec<f64> = (0..self.pulls.len()).map(|arm| score(arm, random)).collect();
        any_best(&scores, random)
    }
}

/// Pulls any arm with the probability `epsilon`, and else the best so far. An arm that is untried counts as best.
#[derive(Clone, Debug)]
pub struct EpsilonGreedy {
    tally: Tally,
    epsilon: f64,
}

impl EpsilonGreedy {
    /// An agent that has pulled nothing. Panics if there are no arms, or `epsilon` is no probability.
    #[track_caller]
    pub fn new(arms: usize, epsilon: f64) -> Self {
        check("epsilon", epsilon, 0.0..=1.0).or_panic("new");
        Self { tally: Tally::new(arms), epsilon }
    }

    /// What the arm has paid on average, if it has been pulled.
    #[track_caller]
    pub fn mean(&self, arm: usize) -> Option<f64> {
        self.tally.mean(arm)
    }
}

impl BanditAgent for EpsilonGreedy {
    fn arms(&self) -> usize {
        self.tally.pulls.len()
    }

    fn choose(&mut self, random: &mut Random) -> usize {
        if random.chance(self.epsilon) {
            return random.below(self.arms());
        }
        self.tally.highest(random, |arm, _| self.mean(arm).unwrap_or(f64::INFINITY))
    }

    fn update(&mut self, arm: usize, reward: f64) -> Result<()> {
        self.tally.add(arm, reward)
    }
}

/// Pulls the arm whose confidence interval reaches highest.
#[derive(Clone, Debug)]
pub struct Ucb {
    tally: Tally,
    noise: f64,
}

impl Ucb {
    /// UCB1, having pulled nothing. Panics if there are no arms.
    #[track_caller]
    pub fn new(arms: usize) -> Self {
        Self { tally: Tally::new(arms), noise: 1.0 }
    }

    /// The standard deviation of a reward, 1 unless set. That of a reward from 0 to 1 is at most 0.5.
    #[must_use]
    #[track_caller]
    pub fn noise(self, noise: f64) -> Self {
        check("noise", noise, POSITIVE).or_panic("noise");
        Self { noise, ..self }
    }

    /// The arm's mean reward ± `noise * sqrt(2 ln(all pulls) / its pulls)`. That of an untried arm is endless.
    #[track_caller]
    pub fn interval(&self, arm: usize) -> RangeInclusive<f64> {
        let Some(mean) = self.tally.mean(arm) else { return f64::NEG_INFINITY..=f64::INFINITY };
        let reach = self.noise * (2.0 * self.tally.total_pulls.ln() / self.tally.pulls[arm]).sqrt();
        mean - reach..=mean + reach
    }
}

impl BanditAgent for Ucb {
    fn arms(&self) -> usize {
        self.tally.pulls.len()
    }

    fn choose(&mut self, random: &mut Random) -> usize {
        self.tally.highest(random, |arm, _| *self.interval(arm).end())
    }

    fn update(&mut self, arm: usize, reward: f64) -> Result<()> {
        self.tally.add(arm, reward)
    }
}

/// A normal distribution, as a belief about an arm's mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normal {
    /// Its centre.
    pub mean: f64,
    /// Its standard deviation.
    pub deviation: f64,
}

/// Thompson sampling for rewards with normal noise: samples a mean from each arm's posterior, and pulls the highest.
#[derive(Clone, Debug)]
pub struct GaussianThompson {
    tally: Tally,
    prior: Normal,
    noise: f64,
}

impl GaussianThompson {
    /// An agent that has pulled nothing. Panics if there are no arms.
    #[track_caller]
    pub fn new(arms: usize) -> Self {
        Self { tally: Tally::new(arms), prior: Normal { mean: 0.0, deviation: 1.0 }, noise: 1.0 }
    }

    /// The belief about each arm before any pull: a mean of 0 and a deviation of 1, unless set.
    #[must_use]
    #[track_caller]
    pub fn prior(self, mean: f64, deviation: f64) -> Self {
        check("mean", mean, -POSITIVE.end..POSITIVE.end)
            .and(check("deviation", deviation, POSITIVE))
            .or_panic("prior");
        Self { prior: Normal { mean, deviation }, ..self }
    }

    /// The standard deviation of a reward, 1 unless set.
    #[must_use]
    #[track_caller]
    pub fn noise(self, noise: f64) -> Self {
        check("noise", noise, POSITIVE).or_panic("noise");
        Self { noise, ..self }
    }

    /// The belief about the arm's mean now.
    #[track_caller]
    pub fn posterior(&self, arm: usize) -> Normal {
        let (pulls, sum) = self.tally.of(arm);
        let (before, each) = (self.prior.deviation.powi(-2), self.noise.powi(-2));
        let precision = before + pulls * each;
        Normal {
            mean: (self.prior.mean * before + sum * each) / precision,
            deviation: precision.sqrt().recip(),
        }
    }
}

impl BanditAgent for GaussianThompson {
    fn arms(&self) -> usize {
        self.tally.pulls.len()
    }

    fn choose(&mut self, random: &mut Random) -> usize {
        self.tally.highest(random, |arm, random| {
            let Normal { mean, deviation } = self.posterior(arm);
            mean + deviation * random.normal()
        })
    }

    fn update(&mut self, arm: usize, reward: f64) -> Result<()> {
        self.tally.add(arm, reward)
    }
}

/// A beta distribution, as a belief about an arm's probability of paying.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beta {
    /// The weight of successes.
    pub alpha: f64,
    /// The weight of failures.
    pub beta: f64,
}

impl Beta {
    /// The probability that it expects.
    pub fn mean(&self) -> f64 {
        self.alpha / (self.alpha + self.beta)
    }
}

/// Thompson sampling for rewards from 0 to 1: samples a probability from each arm's posterior, and pulls the highest.
#[derive(Clone, Debug)]
pub struct BetaThompson {
    tally: Tally,
    prior: Beta,
}

impl BetaThompson {
    /// An agent that has pulled nothing. Panics if there are no arms.
    #[track_caller]
    pub fn new(arms: usize) -> Self {
        Self { tally: Tally::new(arms), prior: Beta { alpha: 1.0, beta: 1.0 } }
    }

    /// The belief about each arm before any pull: 1 and 1, which is uniform, unless set.
    #[must_use]
    #[track_caller]
    pub fn prior(self, alpha: f64, beta: f64) -> Self {
        check("alpha", alpha, POSITIVE).and(check("beta", beta, POSITIVE)).or_panic("prior");
        Self { prior: Beta { alpha, beta }, ..self }
    }

    /// The belief about the arm's probability now.
    #[track_caller]
    pub fn posterior(&self, arm: usize) -> Beta {
        let (pulls, successes) = self.tally.of(arm);
        Beta { alpha: self.prior.alpha + successes, beta: self.prior.beta + (pulls - successes) }
    }
}

impl BanditAgent for BetaThompson {
    fn arms(&self) -> usize {
        self.tally.pulls.len()
    }

    fn choose(&mut self, random: &mut Random) -> usize {
        self.tally.highest(random, |arm, random| {
            let Beta { alpha, beta } = self.posterior(arm);
            random.beta(alpha, beta)
        })
    }

    fn update(&mut self, arm: usize, reward: f64) -> Result<()> {
        if !(0.0..=1.0).contains(&reward) {
            return Err(Error::Invalid(format!(
                "arm {arm} paid {reward}, but `BetaThompson` takes rewards from 0 to 1: use `GaussianThompson`"
            )));
        }
        self.tally.add(arm, reward)
    }
}
