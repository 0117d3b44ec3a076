//! Bandit agents side by side.

use omega::{Error, Random, Result};

use super::{Bandit, BanditAgent};
use crate::debug::partial_debug;
use crate::rl::{Environment, check};

/// Makes an agent as it was before any run.
type Entrant = Box<dyn Fn() -> Box<dyn BanditAgent>>;

/// Runs several agents many times. In each run, all meet the same bandit with the same luck.
#[must_use]
pub struct Comparison {
    pulls: usize,
    runs: usize,
    seed: u64,
    entrants: Vec<(String, Entrant)>,
}

partial_debug!(Comparison { pulls, runs, seed });

/// How one agent did. Each list has a number for each pull.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Standing {
    /// The agent's name.
    pub name: String,
    /// How far the means of the arms pulled so far fall short of the best arm's, in all, averaged over the runs.
    pub regret: Vec<f64>,
    /// The standard error of `regret`.
    pub regret_error: Vec<f64>,
    /// The share of the pulls so far that went to a best arm, averaged over the runs.
    pub best_share: Vec<f64>,
}

impl Comparison {
    /// A comparison of `runs` runs, of `pulls` pulls each.
    pub fn new(pulls: usize, runs: usize) -> Self {
        Self { pulls, runs, seed: 0, entrants: Vec::new() }
    }

    /// Seeds the bandits, their rewards and the agents. It is 0 unless set.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Enters an agent. Each run starts from a clone of it.
    pub fn agent(mut self, name: &str, agent: impl BanditAgent + Clone + 'static) -> Self {
        self.entrants.push((name.into(), Box::new(move || Box::new(agent.clone()))));
        self
    }

    /// Gives each agent's results, in order. `bandit` makes one run's bandit, and may sample its arms at random.
    pub fn run(&self, mut bandit: impl FnMut(&mut Random) -> Result<Bandit>) -> Result<Vec<Standing>> {
        self.results(&mut bandit)
    }

    fn results(&self, bandit: &mut dyn FnMut(&mut Random) -> Result<Bandit>) -> Result<Vec<Standing>> {
        check("pulls", self.pulls, 1..=10_000_000)?;
        check("runs", self.runs, 1..)?;
        let mut sums = vec![vec![Sums::default(); self.pulls]; self.entrants.len()];
        for run in 0..self.runs {
            let random = Random::new(self.seed).fork(run as u64);
            let mut bandit = bandit(&mut random.fork(0))?;
            for ((name, entrant), sums) in self.entrants.iter().zip(&mut sums) {
                let (mut agent, arms) = (entrant(), bandit.means().len());
                if agent.arms() != arms {
                    return Err(Error::Invalid(format!(
                        "the agent `{name}` chooses among {} arms, but the bandit has {arms}",
                        agent.arms()
                    )));
                }
                bandit.reset(random.fork(1).bits())?;
                play(&mut *agent, &mut bandit, random.fork(2), sums)?;
            }
        }
        let runs = self.runs as f64;
        let error = |sums: &Sums| {
            ((sums.squared_regret - sums.regret.powi(2) / runs).max(0.0) / (runs - 1.0).max(1.0) / runs)
                .sqrt()
        };
        let results = |((name, _), sums): (&(String, Entrant), Vec<Sums>)| Standing {
            name: name.clone(),
            regret: sums.iter().map(|sums| sums.regret / runs).collect(),
            regret_error: sums.iter().map(error).collect(),
            best_share: sums.iter().map(|sums| sums.best_share / runs).collect(),
        };
        Ok(self.entrants.iter().zip(sums).map(results).collect())
    }
}

/// One pull's figures, summed over the runs.
#[derive(Clone, Default)]
struct Sums {
    regret: f64,
    squared_regret: f64,
    best_share: f64,
}

fn play(
    agent: &mut dyn BanditAgent,
    bandit: &mut Bandit,
    mut random: Random,
    sums: &mut [Sums],
) -> Result<()> {
    let highest = bandit.means()[bandit.best_arm()];
    let (mut regret, mut best_pulls) = (0.0, 0.0);
    for (pull, sums) in sums.iter_mut().enumerate() {
        let arm = agent.choose(&mut random);
        agent.update(arm, bandit.step(arm)?.reward)?;
        let shortfall = highest - bandit.means()[arm];
        regret += shortfall;
        best_pulls += f64::from(shortfall == 0.0);
        sums.regret += regret;
        sums.squared_regret += regret * regret;
        sums.best_share += best_pulls / (pull + 1) as f64;
    }
    Ok(())
}
