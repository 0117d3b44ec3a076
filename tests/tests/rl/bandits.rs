//! Bandits and their agents.

use omega::rl::Environment;
use omega::rl::bandit::{
    Bandit, BanditAgent, Beta, BetaThompson, Comparison, EpsilonGreedy, GaussianThompson, Ucb,
};
use omega::{Random, Result};

use crate::{assert_close, assert_refused};

fn taught<A: BanditAgent>(mut agent: A, pulls: &[(usize, f64)]) -> A {
    pulls.iter().for_each(|&(arm, reward)| agent.update(arm, reward).unwrap());
    agent
}

#[test]
fn arms_pay_from_their_distributions() {
    for (bandit, moments) in [
        (Bandit::gaussian([0.0, 3.0, 1.0], 2.0), [3.0, 13.0]),
        (Bandit::bernoulli([0.1, 0.7, 0.3]), [0.7, 0.7]),
    ] {
        let mut bandit = bandit.unwrap();
        assert_eq!(bandit.best_arm(), 1);
        let rewards: Vec<f64> = (0..10_000).map(|_| bandit.step(1).unwrap().reward).collect();
        let moment = |power| rewards.iter().map(|reward| reward.powi(power)).sum::<f64>() / 10_000.0;
        assert_close(&[moment(1), moment(2)], &moments, 0.03);
    }
}

#[test]
fn posteriors_and_intervals_match_hand_calculations() {
    let agent = taught(BetaThompson::new(2).prior(2.0, 3.0), &[(0, 1.0), (0, 0.0), (0, 1.0)]);
    assert_eq!(
        [0, 1].map(|arm| agent.posterior(arm)),
        [Beta { alpha: 4.0, beta: 4.0 }, Beta { alpha: 2.0, beta: 3.0 }]
    );
    assert_eq!(agent.posterior(1).mean(), 0.4);

    // The precision is 1/4 + 2/0.25 = 8.25, and the mean (1/4 + 5/0.25) / 8.25.
    let agent = taught(GaussianThompson::new(2).prior(1.0, 2.0).noise(0.5), &[(1, 2.0), (1, 3.0)]);
    let found = [0, 1].map(|arm| [agent.posterior(arm).mean, agent.posterior(arm).deviation]);
    assert_close(found.as_flattened(), &[1.0, 2.0, 2.454_545_5, 0.348_155_3], 1e-7);

    // 0.5 ± sqrt(2 ln 3 / 2), and 0.2 ± sqrt(2 ln 3).
    let mut agent = taught(Ucb::new(3), &[(0, 1.0), (0, 0.0), (1, 0.2)]);
    let found = [0, 1].map(|arm| <[f64; 2]>::from(agent.interval(arm).into_inner()));
    assert_close(found.as_flattened(), &[-0.548_147_1, 1.548_147_1, -1.282_303_8, 1.682_303_8], 1e-7);
    assert_eq!(agent.choose(&mut Random::new(0)), 2);
    assert_eq!(taught(agent, &[(2, -5.0)]).choose(&mut Random::new(0)), 1);
}

#[test]
fn epsilon_greedy_explores_at_its_rate() {
    let mut agent = taught(EpsilonGreedy::new(3, 0.3), &[(0, 1.0), (1, 4.0), (1, 0.0), (2, -1.0)]);
    assert_eq!(agent.mean(1), Some(2.0));
    let (mut shares, mut random) = ([0.0; 3], Random::new(0));
    (0..10_000).for_each(|_| shares[agent.choose(&mut random)] += 1e-4);
    assert_close(&shares, &[0.1, 0.8, 0.1], 0.015);
}

/// Pulls the arms in turn.
#[derive(Clone)]
struct InTurn(usize);

impl BanditAgent for InTurn {
    fn arms(&self) -> usize {
        2
    }

    fn choose(&mut self, _: &mut Random) -> usize {
        self.0 % 2
    }

    fn update(&mut self, _: usize, _: f64) -> Result<()> {
        self.0 += 1;
        Ok(())
    }
}

#[test]
fn a_comparison_averages_regret_over_its_runs() {
    let mut means = [[0.0, 1.0], [3.0, 0.0]].into_iter();
    let comparison = Comparison::new(3, 2).agent("in turn", InTurn(0));
    let standing = comparison.run(|_| Bandit::gaussian(means.next().unwrap(), 1.0)).unwrap().remove(0);
    // The two runs' regrets are 1, 1, 2 and 0, 3, 3.
    assert_close(&standing.regret, &[0.5, 2.0, 2.5], 1e-12);
    assert_close(&standing.regret_error, &[0.5, 1.0, 0.5], 1e-12);
    assert_close(&standing.best_share, &[0.5, 0.5, 0.5], 1e-12);
}

#[test]
fn the_regret_of_ucb_and_thompson_flattens_and_that_of_a_fixed_epsilon_does_not() {
    let standings = Comparison::new(3_000, 8)
        .agent("epsilon", EpsilonGreedy::new(3, 0.1))
        .agent("ucb", Ucb::new(3).noise(0.5))
        .agent("gaussian", GaussianThompson::new(3).noise(0.5))
        .agent("beta", BetaThompson::new(3))
        .run(|_| Bandit::bernoulli([0.2, 0.8, 0.5]))
        .unwrap();
    let late: Vec<f64> = standings.iter().map(|each| each.regret[2_999] - each.regret[1_499]).collect();
    // A tenth of 1,500 pulls are random, and lose 0.3 on average.
    assert_close(&late[..1], &[45.0], 0.15);
    assert!(late[1..].iter().all(|&regret| regret < 45.0 / 8.0), "{late:?}");
}

#[test]
fn bad_arms_and_rewards_are_refused() {
    assert_refused(Bandit::bernoulli([0.5, 1.5]), "`probability` must lie in 0.0..=1.0, but is 1.5");
    assert_refused(Bandit::gaussian([], 1.0), "`arms`");
    assert_refused(Bandit::gaussian([f64::NAN], 1.0), "the mean of arm 0 is NaN");
    assert_refused(Bandit::bernoulli([0.5]).unwrap().step(1), "arm 1 is out of range: there are 1");
    assert_refused(Ucb::new(2).update(2, 0.0), "arm 2 is out of range");
    assert_refused(Ucb::new(2).update(0, f64::NAN), "arm 0 paid NaN");
    assert_refused(BetaThompson::new(2).update(0, 1.5), "takes rewards from 0 to 1");
    let misfit = Comparison::new(1, 1).agent("ucb", Ucb::new(2)).run(|_| Bandit::bernoulli([0.5; 3]));
    assert_refused(misfit, "the agent `ucb` chooses among 2 arms, but the bandit has 3");
}
