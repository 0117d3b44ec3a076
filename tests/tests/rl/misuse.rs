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
