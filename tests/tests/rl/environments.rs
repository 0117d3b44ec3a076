//! The environment trait, batches, and the environments that follow Gymnasium.

use omega::io::load_tensors;
use omega::rl::{
    CartPole, Continuous, Discrete, Environment, Environments, Maze, Pendulum, ReplayBuffer, TimeLimit,
};
use omega::{Device, Random};

use crate::{assert_close, assert_refused, stored};

/// Replays an episode of tests/tools/gymnasium_trajectories.py.
fn follow<E: Environment<Observation = [f32; N]>, const N: usize>(
    name: &str,
    start: impl Fn(&[f64]) -> E,
    action: impl Fn(f32) -> E::Action,
) {
    let file = load_tensors(stored("gymnasium.safetensors")).unwrap();
    let mut environment = start(&file[&format!("{name}.state")].to_vec());
    for row in file[&format!("{name}.steps")].to_vec::<f32>().chunks(4 + N) {
        let step = environment.step(action(row[0])).unwrap();
        let found = [step.reward, step.terminated.into(), step.truncated.into()];
        let found: Vec<f64> = found.into_iter().chain(step.observation.map(f64::from)).collect();
        assert_close(&found, &row[1..].iter().map(|&value| value.into()).collect::<Vec<_>>(), 1e-6);
    }
}

#[test]
fn cart_pole_follows_gymnasium() {
    for episode in ["falls", "falls_left", "leaves_track", "balances"] {
        let start = |state: &[f64]| {
            let mut pole = CartPole::new();
            pole.reset_to(state.try_into().unwrap());
            pole
        };
        follow(&format!("cartpole.{episode}"), start, |push| Discrete::new(push as usize).unwrap());
    }
}

#[test]
fn a_balanced_pole_times_out_after_500_steps() {
    let mut pole = CartPole::new();
    let mut observation = pole.reset(0).unwrap();
    for count in 1..=500 {
        let [position, speed, angle, spin] = observation;
        let pushes_right = 0.1 * position + 0.3 * speed + 6.0 * angle + spin > 0.0;
        let step = pole.step(if pushes_right { CartPole::RIGHT } else { CartPole::LEFT }).unwrap();
        assert_eq!((step.terminated, step.truncated), (false, count == 500));
        observation = step.observation;
    }
    assert_refused(pole.step(CartPole::LEFT), "call `reset`");
}

#[test]
fn pendulum_follows_gymnasium() {
    for episode in ["swings", "reaches_top_speed"] {
        let start = |state: &[f64]| {
            let mut pendulum = Pendulum::new();
            pendulum.reset_to(state.try_into().unwrap());
            pendulum
        };
        follow(&format!("pendulum.{episode}"), start, |torque| Continuous::new([torque]).unwrap());
    }
}

#[test]
fn a_seed_decides_the_start_within_gymnasiums_ranges() {
    let (mut pole, mut pendulum) = (CartPole::new(), Pendulum::new());
    assert_eq!(pole.reset(3).unwrap(), pole.reset(3).unwrap());
    assert_ne!(pole.reset(3).unwrap(), pole.reset(4).unwrap());
    let mut widest = [0.0f64; 3];
    for seed in 0..500 {
        let [cos, sin, spin] = pendulum.reset(seed).unwrap();
        let cart = pole.reset(seed).unwrap().into_iter().fold(0.0, |most, value| value.abs().max(most));
        for (widest, value) in widest.iter_mut().zip([20.0 * cart, sin.atan2(cos), spin]) {
            *widest = widest.max(value.abs().into());
        }
    }
    assert_close(&widest, &[1.0, std::f64::consts::PI, 1.0], 0.02);
}

#[test]
fn a_time_limit_cuts_off_and_does_not_end() {
    let mut maze = TimeLimit::new(Maze::default(), 2);
    assert_refused(maze.step(Maze::UP), "call `reset`");
    for _ in 0..2 {
        maze.reset(0).unwrap();
        assert!(!maze.step(Maze::UP).unwrap().is_last());
        let last = maze.step(Maze::UP).unwrap();
        assert!(last.truncated && !last.terminated);
        assert_refused(maze.step(Maze::UP), "call `reset`");
    }
    let mut inner_is_shorter = TimeLimit::new(Maze::default().time_limit(1), 5);
    inner_is_shorter.reset(0).unwrap();
    assert!(inner_is_shorter.step(Maze::UP).unwrap().truncated);
}

#[test]
fn a_batch_restarts_only_what_is_over_and_keeps_its_last_observation() {
    let maze: Maze = ".SG".parse().unwrap();
    let mut mazes = Environments::new(&maze, 2, 0).unwrap();
    let steps = mazes.step(&[Maze::LEFT, Maze::RIGHT]).unwrap();
    let outcomes: Vec<_> = steps.iter().map(|step| (step.observation.x(), step.terminated)).collect();
    assert_eq!(outcomes, [(0, false), (2, true)]);
    assert_eq!(mazes.input(Device::CPU).unwrap().to_vec(), [1.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    assert_refused(mazes.step(&[Maze::LEFT]), "2 environments need 2 actions, but got 1");

    let starts = |seed| Environments::new(&CartPole::new(), 2, seed).unwrap().observations().to_vec();
    assert_eq!(starts(1), starts(1));
    assert!(starts(1)[0] != starts(1)[1] && starts(1)[1] != starts(2)[0]);
}

#[test]
fn the_replay_buffer_is_a_ring() {
    let (mut buffer, mut random) = (ReplayBuffer::new(3).unwrap(), Random::new(0));
    buffer.push(0);
    assert_refused(
        buffer.sample(2, &mut random),
        "a batch of 2 is larger than the replay buffer, which holds 1",
    );
    (1..5).for_each(|item| buffer.push(item));
    assert_eq!(buffer.iter().copied().collect::<Vec<_>>(), [2, 3, 4]);
    let mut counts = [0.0; 5];
    for _ in 0..1000 {
        buffer.sample(3, &mut random).unwrap().into_iter().for_each(|&item| counts[item] += 1.0);
    }
    assert_close(&counts, &[0.0, 0.0, 1000.0, 1000.0, 1000.0], 0.1);
}
