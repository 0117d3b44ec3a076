//! Bandit agents side by side.

use std::path::{Path, PathBuf};

use omega::Result;
use omega::report::Plot;
use omega::rl::bandit::{Bandit, BetaThompson, Comparison, EpsilonGreedy, GaussianThompson, Standing, Ucb};
use serde_json::{Value, json};

use crate::lesson::rounded;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rewards {
    /// Each arm pays a mean drawn from N(0, 1), plus noise from N(0, 1)
    Gaussian,
    /// Each arm pays 1 with a chance drawn evenly from 0 to 1
    Bernoulli,
}

#[derive(clap::Args)]
pub struct Args {
    /// What the arms pay
    #[arg(long, default_value = "gaussian")]
    rewards: Rewards,
    /// The number of arms
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    arms: u16,
    /// Pulls in each run
    #[arg(long, default_value_t = 10_000)]
    pulls: usize,
    /// Runs, each with a new bandit
    #[arg(long, default_value_t = 100)]
    runs: usize,
    /// A folder for the plots
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args, seed: u64) -> Result<Value> {
    let arms = usize::from(args.arms);
    let comparison = Comparison::new(args.pulls, args.runs)
        .seed(seed)
        .agent("epsilon_greedy", EpsilonGreedy::new(arms, 0.1));
    let standings = match args.rewards {
        Rewards::Gaussian => comparison
            .agent("ucb", Ucb::new(arms))
            .agent("thompson", GaussianThompson::new(arms))
            .run(|random| Bandit::gaussian(Vec::from_iter((0..arms).map(|_| random.normal())), 1.0))?,
        Rewards::Bernoulli => comparison
            .agent("ucb", Ucb::new(arms).noise(0.5))
            .agent("thompson", BetaThompson::new(arms))
            .run(|random| Bandit::bernoulli(Vec::from_iter((0..arms).map(|_| random.uniform()))))?,
    };
    if let Some(out) = &args.out {
        plot(&standings, args.runs, out)?;
    }
    let (last, half) = (args.pulls - 1, (args.pulls - 1) / 2);
    let figures = |Standing { name, regret, best_share, .. }: &Standing| {
        let figures = json!({
            "regret": rounded(regret[last]),
            "regret_in_second_half": rounded(regret[last] - regret[half]),
            "best_share": rounded(best_share[last]),
        });
        (name.clone(), figures)
    };
    Ok(standings.iter().map(figures).collect())
}

fn plot(standings: &[Standing], runs: usize, out: &Path) -> Result<()> {
    let mut regrets =
        Plot::new(format!("Regret: the mean of {runs} runs, ± 2 standard errors")).y_label("regret so far");
    let mut shares = Plot::new(format!("Pulls of the best arm: the mean of {runs} runs"))
        .y_label("share of the pulls so far");
    for Standing { name, regret, regret_error, best_share, .. } in standings {
        let spread = (1u64..).zip(regret).zip(regret_error);
        regrets = regrets
            .band(name, spread.map(|((pull, mean), error)| (pull, mean - 2.0 * error, mean + 2.0 * error)))
            .line(name, (1u64..).zip(regret.iter().copied()));
        shares = shares.line(name, (1u64..).zip(best_share.iter().copied()));
    }
    regrets.x_label("pulls").save(out.join("regret.svg"))?;
    shares.x_label("pulls").save(out.join("best_share.svg"))
}
