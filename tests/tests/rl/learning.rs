//! Agents learn small tasks.

use omega::prelude::*;
use omega::rl::{
    Agent, CartPole, Cells, Continuous, Dqn, Environment, Maze, Ppo, QLearning, Reinforce, Run, Step,
};
use omega::{Random, Result};

use crate::{Mlp, assert_close};

fn finds_the_shortest_path(mut agent: impl Agent<Environment = Maze>, seed: u64) {
    agent.train(Run::new(20_000).seed(seed).validate(100, 1).stop_at(9.925).quiet()).unwrap();
    let episode = agent.play(0).unwrap();
    assert!(episode.terminated && episode.actions.len() == 8 && episode.observations.len() == 9);
    assert_close(&[episode.rewards.iter().sum(), agent.evaluate(2, 0).unwrap().mean()], &[9.93; 2], 1e-12);
}

#[test]
fn q_learning_finds_the_shortest_path() {
    (0..5).for_each(|seed| finds_the_shortest_path(QLearning::new(Maze::default(), 0.5), seed));
}

#[test]
fn hopeful_first_values_find_the_shortest_path_with_no_random_action() {
    let agent = QLearning::new(Maze::default(), 1.0).initial_value(10.0).exploration(0.0, 0.0, 0);
    assert_eq!(agent.values(&Maze::default().start()), [10.0; 4]);
    finds_the_shortest_path(agent, 0);
}

#[test]
fn q_learning_reaches_the_true_values() {
    let maze: Maze = "S.G".parse().unwrap();
    let mut agent = QLearning::new(maze.clone(), 0.5).discount(0.5).exploration(1.0, 1.0, 0);
    agent.train(Run::new(3_000).quiet()).unwrap();
    let (onward, bump) = (-0.01 + 0.5 * 10.0, -1.0 + 0.5 * 4.99);
    assert_close(agent.values(&maze.start()), &[bump, onward, bump, bump], 1e-9);
}

#[test]
fn dqn_finds_the_shortest_path() {
    network! {
        struct Values: [Batch, Cells] -> [Batch, 4] { fc: LinearOf<Cells, dim![32]>, Relu, out: Linear<_, 4> }
    }
    let network: Values = Init::seed(0).size(Cells, 25).build().unwrap();
    let agent = Dqn::new(Maze::default(), network, Adam::new(1e-2)).batch(32).target_every(50).discount(0.9);
    finds_the_shortest_path(agent, 0);
}

#[test]
fn ppo_and_reinforce_learn_to_balance() {
    fn check(mut agent: impl Agent) {
        assert!(agent.evaluate(5, 0).unwrap().mean() < 60.0);
        agent.train(Run::new(20_000).validate(512, 3).stop_at(150.0).quiet()).unwrap();
        assert!(agent.evaluate(5, 0).unwrap().mean() > 100.0);
    }
    let (actor, critic) = (Mlp::<4, 2>::new, Mlp::<4, 1>::new);
    check(
        Ppo::new(CartPole::new(), actor(), critic(), Adam::new(1e-2)).environments(8).rollout(32).batch(256),
    );
    check(Reinforce::new(CartPole::new(), actor(), Adam::new(1e-2)).baseline(critic()));
}

/// Shows a picture with one of two pixels lit, and pays for saying the picture's pixels, less a half.
#[derive(Clone, Default)]
struct Echo([f32; 2]);

impl Environment for Echo {
    type Observation = [[[f32; 2]; 1]; 1];
    type Action = Continuous<2>;

    fn reset(&mut self, seed: u64) -> Result<Self::Observation> {
        self.0 = [[1.0, 0.0], [0.0, 1.0]][Random::new(seed).below(2)];
        Ok([[self.0]])
    }

    fn step(&mut self, action: Continuous<2>) -> Result<Step<Self::Observation>> {
        assert!(action.values().iter().all(|value| value.abs() <= 1.0));
        let errors =
            action.values().into_iter().zip(self.0).map(|(said, pixel)| (said + 0.5 - pixel).powi(2));
        Ok(Step {
            observation: [[self.0]],
            reward: -f64::from(errors.sum::<f32>()),
            terminated: true,
            truncated: false,
        })
    }
}

#[test]
fn ppo_learns_continuous_actions_from_pictures() {
    network! {
        struct Eye<const OUT: usize>: [Batch, 1, 1, 2] -> [Batch, OUT] { Flatten, out: Linear<_, OUT> }
    }
    let agent = Ppo::new(Echo::default(), Eye::<2>::new(), Eye::<1>::new(), Adam::new(3e-2));
    let mut agent = agent.environments(128).rollout(1).batch(128).epochs(4);
    let history = agent.train(Run::new(4_000).quiet()).unwrap();
    assert_close(&agent.act(&[[[1.0, 0.0]]]).unwrap().values().map(f64::from), &[0.5, -0.5], 0.1);
    assert!(history.last("entropy").unwrap() < history.series("entropy")[0].1 - 1.0);
}
