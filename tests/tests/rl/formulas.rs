//! The agents' updates, against hand calculations and plain loops over the steps that they really took.

use std::cell::RefCell;
use std::f64::consts::TAU;
use std::rc::Rc;

use omega::io::load_tensors;
use omega::prelude::*;
use omega::rl::{
    Action, Agent, Continuous, Discrete, Dqn, Environment, Estimate, Ppo, QLearning, Reinforce, Run, Step,
    advantages, returns,
};
use omega::{Random, Result};

use crate::assert_close;

#[test]
fn returns_and_advantages_match_hand_calculations() {
    let step = |reward, value, next_value, terminated, truncated| Estimate {
        reward,
        value,
        next_value,
        terminated,
        truncated,
    };
    let steps = [
        step(1.0, 2.0, 4.0, false, false),
        step(2.0, 4.0, 8.0, true, false),
        step(3.0, 1.0, 6.0, false, false),
        step(4.0, 6.0, 10.0, false, true),
        step(5.0, 1.0, 100.0, true, true),
        step(1.0, 3.0, 2.0, false, false),
    ];
    assert_eq!(returns(&steps, 0.5), [1.0 + 1.0, 2.0, 3.0 + 4.5, 4.0 + 5.0, 5.0, 1.0 + 1.0]);
    assert_eq!(advantages(&steps, 0.5, 0.0), [1.0, -2.0, 5.0, 3.0, 4.0, -1.0]);
    assert_eq!(advantages(&steps, 0.5, 0.5), [1.0 - 0.5, -2.0, 5.0 + 0.75, 3.0, 4.0, -1.0]);
    assert_eq!(
        advantages(&steps, 0.5, 1.0),
        [2.0 - 2.0, 2.0 - 4.0, 7.5 - 1.0, 9.0 - 6.0, 5.0 - 1.0, 2.0 - 3.0]
    );
}

/// One state, in which each step pays 1 and is the last.
#[derive(Clone)]
struct OneStep {
    terminated: bool,
    truncated: bool,
}

impl Environment for OneStep {
    type Observation = Discrete<1>;
    type Action = Discrete<1>;

    fn reset(&mut self, _: u64) -> Result<Discrete<1>> {
        Discrete::new(0)
    }

    fn step(&mut self, observation: Discrete<1>) -> Result<Step<Discrete<1>>> {
        Ok(Step { observation, reward: 1.0, terminated: self.terminated, truncated: self.truncated })
    }
}

#[test]
fn every_agent_bootstraps_a_time_out_and_not_an_ending() -> Result<()> {
    // At a discount of a half, going on for ever is worth 2.
    for (terminated, truncated, value) in [(true, false, 1.0), (false, true, 2.0), (true, true, 1.0)] {
        let (world, state) = (OneStep { terminated, truncated }, Discrete::new(0)?);
        let (net, sgd, run) = (Linear::<1, 1>::new, || Sgd::new(0.25), || Run::new(60).quiet());
        let mut table = QLearning::new(world.clone(), 0.5).discount(0.5);
        let mut dqn = Dqn::new(world.clone(), net(), sgd())
            .discount(0.5)
            .warmup(0)
            .batch(1)
            .train_every(1)
            .target_every(1);
        let mut reinforce = Reinforce::new(world.clone(), net(), sgd()).baseline(net()).discount(0.5);
        let mut ppo = Ppo::new(world, net(), net(), sgd()).discount(0.5).rollout(1).batch(1).epochs(1);
        table.train(run())?;
        dqn.train(run())?;
        reinforce.train(run())?;
        ppo.train(run())?;
        let networks = [dqn.values(&state)?[0], reinforce.value(&state)?, ppo.value(&state)?].map(f64::from);
        assert_close(&[table.values(&state), &networks].concat(), &[value; 4], 1e-4);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Taken {
    before: f64,
    action: f64,
    reward: f64,
    after: f64,
    terminated: bool,
    is_last: bool,
}

/// Shows a random number, ends or times out at random, and logs the steps of all its clones.
#[derive(Clone)]
struct Logged<A> {
    log: Rc<RefCell<Vec<Taken>>>,
    number: fn(A) -> f64,
    random: Random,
    state: f32,
}

impl<A> Logged<A> {
    fn new(number: fn(A) -> f64) -> Self {
        Self { log: Rc::default(), number, random: Random::new(0), state: 0.0 }
    }
}

impl<A> Environment for Logged<A> {
    type Observation = [f32; 1];
    type Action = A;

    fn reset(&mut self, seed: u64) -> Result<[f32; 1]> {
        self.random = Random::new(seed);
        self.state = self.random.normal() as f32;
        Ok([self.state])
    }

    fn step(&mut self, action: A) -> Result<Step<[f32; 1]>> {
        let (before, action) = (f64::from(self.state), (self.number)(action));
        self.state = self.random.normal() as f32;
        let (reward, terminated, truncated) =
            (1.0 + before * action, self.random.chance(0.15), self.random.chance(0.15));
        let (after, is_last) = (self.state.into(), terminated || truncated);
        self.log.borrow_mut().push(Taken { before, action, reward, after, terminated, is_last });
        Ok(Step { observation: [self.state], reward, terminated, truncated })
    }
}

fn discrete() -> Logged<Discrete<2>> {
    Logged::new(|action| action.index() as f64)
}

fn continuous() -> Logged<Continuous<1, 100>> {
    Logged::new(|action| action.values()[0].into())
}

/// The saved numbers in the order of their names: a linear layer's biases, and then its weights.
fn weights(agent: &impl Agent) -> Vec<f64> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("agent.safetensors");
    agent.save(&path).unwrap();
    load_tensors(path).unwrap().values().flat_map(DynTensor::to_vec::<f32>).map(f64::from).collect()
}

/// A step of SGD, by finite differences.
fn descend(weights: &[f64], lr: f64, clip_norm: f64, loss: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let moved = |at: usize, by: f64| {
        let mut moved = weights.to_vec();
        moved[at] += by;
        loss(&moved)
    };
    let slopes: Vec<f64> = (0..weights.len()).map(|at| (moved(at, 1e-6) - moved(at, -1e-6)) / 2e-6).collect();
    let scale = (clip_norm / slopes.iter().map(|slope| slope * slope).sum::<f64>().sqrt()).min(1.0);
    weights.iter().zip(slopes).map(|(weight, slope)| weight - lr * scale * slope).collect()
}

fn two_outputs(weights: &[f64], x: f64) -> [f64; 2] {
    [weights[0] + weights[2] * x, weights[1] + weights[3] * x]
}

#[test]
fn dqn_follows_a_plain_loop() {
    for (double, target_every, tau) in [(true, 7, 1.0), (false, 7, 1.0), (true, 2, 0.1)] {
        let world = discrete();
        // With room for one step, the batch is always the latest.
        let agent =
            Dqn::new(world.clone(), Linear::<1, 2>::new(), Sgd::new(0.3)).buffer(1).batch(1).warmup(3);
        let mut agent = agent
            .train_every(1)
            .discount(0.9)
            .clip_norm(1.5)
            .double(double)
            .target_every(target_every)
            .tau(tau);
        let (mut online, mut target) = (weights(&agent), weights(&agent));
        agent.train(Run::new(40).quiet()).unwrap();
        for (taken, step) in world.log.borrow().iter().zip(1..) {
            let ranks = two_outputs(if double { &online } else { &target }, taken.after);
            let next = two_outputs(&target, taken.after)[usize::from(ranks[1] > ranks[0])];
            let goal = taken.reward + if taken.terminated { 0.0 } else { 0.9 * next };
            if step >= 3 {
                online = descend(&online, 0.3, 1.5, |weights| {
                    let error = (two_outputs(weights, taken.before)[taken.action as usize] - goal).abs();
                    if error < 1.0 { error * error / 2.0 } else { error - 0.5 }
                });
            }
            if step % target_every == 0 {
                target.iter_mut().zip(&online).for_each(|(old, new)| *old += tau * (new - *old));
            }
        }
        assert_close(&weights(&agent), &online, 1e-4);
    }
}

/// The log-probability of a step's action, and the entropy.
type Distribution = fn(&[f64], &Taken) -> [f64; 2];

fn categorical(weights: &[f64], taken: &Taken) -> [f64; 2] {
    let odds = two_outputs(weights, taken.before).map(f64::exp);
    let chances = odds.map(|each| each / (odds[0] + odds[1]));
    [chances[taken.action as usize].ln(), chances.iter().map(|chance| -chance * chance.ln()).sum()]
}

fn normal(weights: &[f64], taken: &Taken) -> [f64; 2] {
    let (mean, variance) = (weights[0] + weights[1] * taken.before, (2.0 * weights[weights.len() - 1]).exp());
    let density = (-(taken.action - mean).powi(2) / (2.0 * variance)).exp() / (TAU * variance).sqrt();
    [density.ln(), (TAU * 1f64.exp() * variance).ln() / 2.0]
}

/// GAE as a forward sum, for a log in which `copies` environments take turns.
fn gae(log: &[Taken], copies: usize, lambda: f64, value: impl Fn(f64) -> f64) -> Vec<f64> {
    let from = |first: usize| {
        let (mut sum, mut weight) = (0.0, 1.0);
        for taken in log[first..].iter().step_by(copies) {
            let next = if taken.terminated { 0.0 } else { value(taken.after) };
            sum += weight * (taken.reward + 0.9 * next - value(taken.before));
            weight *= if taken.is_last { 0.0 } else { 0.9 * lambda };
        }
        sum
    };
    (0..log.len()).map(from).collect()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn standardized(values: &[f64]) -> Vec<f64> {
    let centre = mean(values.iter().copied());
    let variance =
        values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64;
    values.iter().map(|value| (value - centre) / variance.sqrt()).collect()
}

fn check_ppo<A: Action>(
    agent: Ppo<Logged<A>, impl Sized>,
    world: &Logged<A>,
    critic: usize,
    policy: Distribution,
) {
    let agent = agent.environments(2).rollout(12).batch(24).epochs(4).discount(0.9).gae_lambda(0.8);
    let mut agent = agent.clip_range(0.1).entropy_weight(0.1).value_weight(0.7).clip_norm(2.0);
    let mut expected = weights(&agent);
    agent.train(Run::new(48).quiet()).unwrap();
    let (value, mut clipped) = (|weights: &[f64], x: f64| weights[critic] + weights[critic + 1] * x, 0);
    for rollout in world.log.borrow().chunks(24) {
        let old = expected.clone();
        let raw = gae(rollout, 2, 0.8, |x| value(&old, x));
        let scaled = standardized(&raw);
        let ratio = |weights: &[f64], taken| (policy(weights, taken)[0] - policy(&old, taken)[0]).exp();
        for _ in 0..4 {
            clipped += rollout.iter().filter(|taken| (ratio(&expected, taken) - 1.0).abs() > 0.1).count();
            expected = descend(&expected, 0.3, 2.0, |weights| {
                mean(rollout.iter().enumerate().map(|(at, taken)| {
                    let ratio = ratio(weights, taken);
                    let gain = (ratio * scaled[at]).min(ratio.clamp(0.9, 1.1) * scaled[at]);
                    let error = value(weights, taken.before) - (raw[at] + value(&old, taken.before));
                    0.7 * error * error - gain - 0.1 * policy(weights, taken)[1]
                }))
            });
        }
    }
    assert!(clipped > 5, "the clipping must come into play, but does {clipped} times");
    assert_close(&weights(&agent), &expected, 1e-4);
}

#[test]
fn ppo_follows_a_plain_loop() {
    let (world, critic) = (discrete(), || Linear::<1, 1>::seeded(1));
    check_ppo(
        Ppo::new(world.clone(), Linear::<1, 2>::new(), critic(), Sgd::new(0.3)),
        &world,
        4,
        categorical,
    );
    let world = continuous();
    check_ppo(Ppo::new(world.clone(), Linear::<1, 1>::new(), critic(), Sgd::new(0.3)), &world, 2, normal);
}

fn check_reinforce<A: Action>(
    agent: Reinforce<Logged<A>, impl Sized>,
    world: &Logged<A>,
    critic: Option<usize>,
    policy: Distribution,
) {
    let mut agent = agent.episodes(2).discount(0.9).entropy_weight(0.1).standardize(critic.is_some());
    let mut expected = weights(&agent);
    agent.train(Run::new(40).quiet()).unwrap();
    let value = |weights: &[f64], x: f64| critic.map_or(0.0, |at| weights[at] + weights[at + 1] * x);
    let log = world.log.borrow();
    let episodes: Vec<_> =
        log.split_inclusive(|taken| taken.is_last).filter(|steps| steps[steps.len() - 1].is_last).collect();
    assert!(episodes.len() >= 4);
    for rollout in episodes.chunks_exact(2).map(<[_]>::concat) {
        let old = expected.clone();
        let raw = gae(&rollout, 1, 1.0, |x| value(&old, x));
        let scaled = if critic.is_some() { standardized(&raw) } else { raw.clone() };
        expected = descend(&old, 0.05, f64::INFINITY, |weights| {
            mean(rollout.iter().enumerate().map(|(at, taken)| {
                let [log, entropy] = policy(weights, taken);
                let error = value(weights, taken.before) - (raw[at] + value(&old, taken.before));
                error * error - log * scaled[at] - 0.1 * entropy
            }))
        });
    }
    assert_close(&weights(&agent), &expected, 1e-4);
}

#[test]
fn reinforce_follows_a_plain_loop() {
    let world = discrete();
    let agent = Reinforce::new(world.clone(), Linear::<1, 2>::new(), Sgd::new(0.05));
    check_reinforce(agent.baseline(Linear::<1, 1>::seeded(1)), &world, Some(4), categorical);
    let world = continuous();
    check_reinforce(
        Reinforce::new(world.clone(), Linear::<1, 1>::new(), Sgd::new(0.05)),
        &world,
        None,
        normal,
    );
}

#[test]
fn agents_explore_as_their_policies_say() {
    let constant = |biases: [f32; 2]| {
        let layer = Linear::<1, 2>::new();
        layer.weight.set(&Tensor::zeros(&[])).unwrap();
        layer.bias.as_ref().unwrap().set(&Tensor::from(biases)).unwrap();
        layer
    };
    let share_of_ones = |log: &[Taken]| mean(log.iter().map(|taken| taken.action));

    let world = discrete();
    let agent = Ppo::new(world.clone(), constant([0.0, 3f32.ln()]), Linear::<1, 1>::new(), Sgd::new(0.0));
    agent.environments(50).train(Run::new(4_000).quiet()).unwrap();
    assert_close(&[share_of_ones(&world.log.borrow())], &[0.75], 0.025);

    // Half of the random actions are the worse one: a quarter of all while epsilon falls, and then a twentieth.
    let world = discrete();
    let agent = Dqn::new(world.clone(), constant([1.0, 0.0]), Sgd::new(0.0)).warmup(0).train_every(u64::MAX);
    agent.exploration(0.9, 0.1, 2_000).train(Run::new(4_000).quiet()).unwrap();
    assert_close(
        &world.log.borrow().chunks(2_000).map(share_of_ones).collect::<Vec<_>>(),
        &[0.25, 0.05],
        0.025,
    );
}
