//! Bad actions, settings and environments get clear errors.

use omega::Result;
use omega::prelude::*;
use omega::rl::{
    Agent, CartPole, Continuous, Discrete, Dqn, Environment, Maze, Observation, Ppo, QLearning, Reinforce,
    Run, Step,
};

use crate::{Mlp, assert_refused};

fn run() -> Run {
    Run::new(100).quiet()
}

#[test]
fn an_action_out_of_range_cannot_be_made() {
    assert_refused(Discrete::<2>::new(2), "choice 2 is out of range: there are 2, counted from 0");
    assert_refused(
        Continuous::<1, 2>::new([-2.5]),
        "the action [-2.5] is out of range: each value must be from -2 to 2",
    );
    assert_refused(Continuous::<2>::new([0.0, f32::NAN]), "out of range");
}

#[test]
fn settings_out_of_range_are_refused_before_any_step() {
    let dqn = || Dqn::new(CartPole::new(), Mlp::<4, 2>::new(), Sgd::new(0.1));
    assert_refused(
        dqn().buffer(32).train(run()),
        "a batch of 64 is larger than the replay buffer, which has room for 32",
    );
    assert_refused(dqn().discount(1.5).train(run()), "`discount` must lie in 0.0..=1.0, but is 1.5");
    assert_refused(dqn().tau(f64::NAN).train(run()), "`tau`");
    assert_refused(dqn().train_every(0).train(run()), "`train_every`");
    assert_refused(dqn().exploration(2.0, 0.0, 1).train(run()), "`exploration`");
    assert_refused(dqn().train(run().keep_best()), "add `validate`");
    assert_refused(dqn().train(run().validate(0, 1)), "`every`");
    assert_refused(dqn().evaluate(0, 0), "`episodes`");
    let ppo = || Ppo::new(CartPole::new(), Mlp::<4, 2>::new(), Mlp::<4, 1>::new(), Sgd::new(0.1));
    assert_refused(
        ppo().environments(2).rollout(8).train(run()),
        "a batch of 64 is larger than a rollout, which is 8 steps",
    );
    assert_refused(ppo().environments(0).train(run()), "`environments`");
    assert_refused(QLearning::new(Maze::default(), 2.0).train(run()), "`lr`");
}

#[derive(Clone)]
struct Numbers(Vec<f32>);

impl Observation for Numbers {
    type Shape = shape![Batch, 2];

    fn write(&self, numbers: &mut Vec<f32>) {
        numbers.extend(&self.0);
    }
}

/// Starts well, and then gives this observation and reward.
#[derive(Clone)]
struct Faulty(Numbers, f64);

impl Environment for Faulty {
    type Observation = Numbers;
    type Action = Discrete<2>;

    fn reset(&mut self, _: u64) -> Result<Numbers> {
        Ok(Numbers(vec![0.0; 2]))
    }

    fn step(&mut self, _: Discrete<2>) -> Result<Step<Numbers>> {
        Ok(Step { observation: self.0.clone(), reward: self.1, terminated: false, truncated: false })
    }
}

#[test]
fn a_faulty_environment_or_network_is_named() {
    let agent =
        |numbers, reward| Reinforce::new(Faulty(Numbers(numbers), reward), Mlp::<2, 2>::new(), Sgd::new(0.1));
    assert_refused(agent(vec![0.0; 2], f64::NAN).train(run()), "a reward is NaN");
    assert_refused(agent(vec![0.0, f32::INFINITY], 0.0).train(run()), "an observation holds inf");
    assert_refused(
        agent(vec![0.0; 3], 0.0).train(run()),
        "an observation wrote 3 numbers, but its shape has room for 2",
    );

    let mut broken = agent(vec![0.0; 2], 0.0);
    broken.network().out.weight.set(&Tensor::full(&[], f32::NAN)).unwrap();
    assert!(matches!(broken.train(run()), Err(omega::Error::NotFinite { step: 1, .. })));
    assert_refused(broken.act(&Numbers(vec![0.0; 2])), "the actor gives NaN");
}

/// Episodes of four steps that pay 1, but for step number `bad_step`, which pays `bad_reward`.
#[derive(Clone)]
struct Jackpot {
    steps: usize,
    bad_step: usize,
    bad_reward: f64,
}

impl Environment for Jackpot {
    type Observation = [f32; 1];
    type Action = Discrete<2>;

    fn reset(&mut self, _: u64) -> Result<[f32; 1]> {
        Ok([10.0])
    }

    fn step(&mut self, _: Discrete<2>) -> Result<Step<[f32; 1]>> {
        self.steps += 1;
        let reward = if self.steps == self.bad_step { self.bad_reward } else { 1.0 };
        let observation = [10.0 + (self.steps % 4) as f32];
        Ok(Step { observation, reward, terminated: self.steps.is_multiple_of(4), truncated: false })
    }
}

network! {
    struct Normed<const OUT: usize>: [Batch, 1] -> [Batch, OUT] { BatchNorm1d<1>, Linear<1, OUT> }
}

fn saved(agent: &impl Agent) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    agent.save(folder.path().join("agent")).unwrap();
    std::fs::read(folder.path().join("agent")).unwrap()
}

/// `run` must fail at step 12, and leave what a run of 8 steps does.
fn fails_at_its_third_update<A: Agent>(agent: impl Fn() -> A, run: Run, cause: &str) {
    let (mut failed, mut sound) = (agent(), agent());
    let error = failed.train(run.quiet()).unwrap_err().to_string();
    assert!(error.contains("step 12") && error.contains(cause), "{error}");
    sound.train(Run::new(8).quiet()).unwrap();
    assert!(saved(&failed) == saved(&sound), "{error}");
}

#[test]
fn an_update_that_meets_an_infinity_changes_no_weight_or_buffer() {
    let world = |bad_reward| Jackpot { steps: 0, bad_step: 10, bad_reward };
    let (actor, critic, adam) = (Normed::<2>::new, Normed::<1>::new, || Adam::new(0.01));
    for (reward, cause) in [(1e30, "the loss is inf"), (-3e38, "the loss is")] {
        let reinforce = || Reinforce::new(world(reward), actor(), adam()).baseline(critic());
        fails_at_its_third_update(reinforce, run(), cause);
        fails_at_its_third_update(
            || Ppo::new(world(reward), actor(), critic(), adam()).rollout(4).batch(4),
            run(),
            cause,
        );
    }
}

#[test]
fn a_last_update_that_overflows_is_reported_and_taken_back() {
    let world = || Jackpot { steps: 0, bad_step: 10, bad_reward: 50.0 };
    let run = || Run::new(12).schedule(|step| if step < 8 { 0.001 } else { 3e38 });
    let (actor, sgd) = (Linear::<1, 2>::new, || Sgd::new(0.001));
    let dqn = || Dqn::new(world(), actor(), sgd()).warmup(0).buffer(4).batch(4);
    fails_at_its_third_update(dqn, run(), "inf");
    fails_at_its_third_update(|| Reinforce::new(world(), actor(), sgd()).standardize(false), run(), "inf");
    let not_a_rate = Run::new(12).schedule(|step| if step < 11 { 0.001 } else { f64::NAN });
    fails_at_its_third_update(dqn, not_a_rate, "the schedule's rate is NaN");
}
