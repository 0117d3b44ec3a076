//! Deep Q-learning.

use std::path::Path;
use std::sync::Arc;

use super::learner::{Exploration, Learner, Lesson, Row, Tensors, choice, dated};
use super::networks::{Descent, Network, Networks};
use super::transitions::{self, Transition, matrix};
use super::world::World;
use crate::debug::partial_debug;
use crate::module::Copies;
use crate::optim::{Optimizer, WeightAverage};
use crate::rl::estimates::bootstrapped;
use crate::rl::{Action, Environment, Finite, Input, Observation, OutputFor, ReplayBuffer, best, check};
use crate::train::Checkpoint;
use crate::{Batch, Ctx, DType, Error, Layer, Module, Random, Result, Tensor, loss};

/// The history gets the loss about once in this many steps.
const FIGURES_EVERY: u64 = 100;

/// Deep Q-learning from a replay buffer, with a target network and the Huber loss, for discrete actions.
pub struct Dqn<E: Environment, N> {
    world: World<E>,
    network: Arc<N>,
    learner: Replaying,
}

partial_debug!([E: Environment, N] Dqn<E, N> {});

agent!(Dqn<E, N>);

#[derive(Debug)]
struct DqnSettings {
    buffer: usize,
    batch: usize,
    warmup: u64,
    train_every: u64,
    updates: usize,
    discount: f64,
    double: bool,
    clip_norm: f64,
    target_every: u64,
    tau: f64,
    exploration: Exploration,
}

impl<E: Environment, N> Dqn<E, N> {
    /// An agent whose `network` gives the value of each action.
    pub fn new(environment: E, network: N, optimizer: impl Optimizer + Send + Sync + 'static) -> Self
    where
        E: Environment<Observation: Observation, Action: Action + Finite> + Clone,
        N: Layer<Input<E>, Out: OutputFor<E::Action>> + 'static,
    {
        let network = Arc::new(network);
        let main = Network::new("network", Arc::clone(&network));
        let learner = Replaying::new(E::Action::SPACE.outputs(), main, Box::new(optimizer));
        Self { world: World { environment, write: Observation::write }, network, learner }
    }

    settings! {
        /// How many of the latest steps the replay buffer keeps; 100,000 unless set.
        buffer: usize,
        /// How many of them go into one step of the optimizer; 64 unless set.
        batch: usize,
        /// How many random steps come before any learning; 1,000 unless set.
        warmup: u64,
        /// How many steps lie between rounds of learning; 4 unless set.
        train_every: u64,
        /// How many steps of the optimizer a round has; 1 unless set.
        updates: usize,
        /// What a reward is worth one step earlier (gamma); 0.99 unless set.
        discount: f64,
        /// Whether the network picks the next action for the target network to value (double Q), as it does unless set.
        double: bool,
        /// The limit on the gradients' joint norm; 10 unless set. It may be infinite.
        clip_norm: f64,
        /// How many steps lie between updates of the target network; 500 unless set.
        target_every: u64,
        /// How far such an update moves it towards the network: 1, a hard update, unless set. Less is a soft one.
        tau: f64,
    }

    /// The share of random actions (epsilon) moves from `start` to `end` over `steps` steps, and stays there.
    /// Unless set, it falls from 1 to 0.05 over 10,000.
    #[must_use]
    pub fn exploration(mut self, start: f64, end: f64, steps: u64) -> Self {
        self.learner.settings.exploration = Exploration { start, end, steps };
        self
    }

    /// The network.
    pub fn network(&self) -> &N {
        &self.network
    }

    /// The discounted return that it expects of each action from here.
    pub fn values(&self, observation: &E::Observation) -> Result<Vec<f32>> {
        let values = self.world.row(observation).and_then(|row| self.learner.networks.main.predict([&row]));
        values.map_err(|error| dated(error, None))
    }
}

struct Replaying {
    settings: DqnSettings,
    actions: usize,
    networks: Networks,
    target: WeightAverage<Networks>,
    optimizer: Box<dyn Descent>,
    buffer: ReplayBuffer<Transition>,
}

impl Replaying {
    fn new(actions: usize, main: Network, optimizer: Box<dyn Descent>) -> Self {
        let settings = DqnSettings {
            buffer: 100_000,
            batch: 64,
            warmup: 1_000,
            train_every: 4,
            updates: 1,
            discount: 0.99,
            double: true,
            clip_norm: 10.0,
            target_every: 500,
            tau: 1.0,
            exploration: Exploration::DEFAULT,
        };
        let networks = Networks::new(main, None, None);
        let buffer = ReplayBuffer::new(settings.buffer).expect("the default has room");
        Self { settings, actions, target: WeightAverage::new(&networks, 0.0), networks, optimizer, buffer }
    }

    fn copy(&self) -> Networks {
        self.networks.duplicate(&mut Copies::default())
    }

    fn set_target(&mut self, target: Networks) {
        self.target = WeightAverage::resume(target, 1.0 - self.settings.tau);
    }

    /// One step of the optimizer, which gives the loss.
    fn descend(&mut self, random: &mut Random) -> Result<Tensor<()>> {
        let (network, batch) = (&self.networks.main, self.buffer.sample(self.settings.batch, random)?);
        let nexts = batch.iter().map(|each| &each.step.observation);
        let next_values = self.target.model().main.predict(nexts.clone())?;
        let ranks = if self.settings.double { &network.predict(nexts)? } else { &next_values };
        let rows = next_values.chunks(self.actions).zip(ranks.chunks(self.actions));
        let targets =
            network.column(batch.iter().zip(rows).map(|(Transition { step, .. }, (values, ranks))| {
                bootstrapped(step.reward, step.terminated, self.settings.discount, values[best(ranks)].into())
            }))?;
        let actions = matrix(batch.iter().map(|each| &each.action), network.device)?.cast(DType::U32);
        let before = self.networks.snapshot();
        let values =
            network.forward(batch.iter().map(|each| &each.observation), &Ctx::train(random.bits()))?;
        let [taken, targets] = [values.gather(1, &actions).squeeze(1), targets].map(Tensor::<(Batch,)>::wrap);
        let loss = loss::huber(&taken, &targets);
        self.optimizer.descend(&mut self.networks, before, loss.as_dyn(), self.settings.clip_norm)?;
        Ok(loss)
    }
}

impl Learner for Replaying {
    fn settings(&self) -> &dyn std::fmt::Debug {
        &self.settings
    }

    fn begin(&mut self) -> Result<usize> {
        let DqnSettings { buffer, batch, .. } = self.settings;
        check("batch", batch, 1..)?;
        if batch > buffer {
            return Err(Error::Invalid(format!(
                "a batch of {batch} is larger than the replay buffer, which has room for {buffer}"
            )));
        }
        check("train_every", self.settings.train_every, 1..)?;
        check("updates", self.settings.updates, 1..)?;
        check("discount", self.settings.discount, 0.0..=1.0)?;
        check("clip_norm", self.settings.clip_norm, 0.0..)?;
        check("target_every", self.settings.target_every, 1..)?;
        check("tau", self.settings.tau, 0.0..=1.0)?;
        self.settings.exploration.check()?;
        self.buffer = ReplayBuffer::new(buffer)?;
        self.set_target(self.copy());
        self.networks.before_update = None;
        Ok(1)
    }

    fn act(&self, observations: &[Row]) -> Result<Vec<Row>> {
        Ok(self
            .networks
            .main
            .predict(observations)?
            .chunks(self.actions)
            .map(|values| choice(best(values)))
            .collect())
    }

    fn explore(&self, observations: &[Row], step: u64, random: &mut Random) -> Result<Vec<Row>> {
        if step < self.settings.warmup || random.chance(self.settings.exploration.epsilon(step)) {
            return Ok(observations.iter().map(|_| choice(random.below(self.actions))).collect());
        }
        self.act(observations)
    }

    fn learn(&mut self, transitions: Vec<Transition>, lesson: &mut Lesson) -> Result<()> {
        transitions.into_iter().for_each(|each| self.buffer.push(each));
        let (DqnSettings { warmup, batch, train_every, target_every, .. }, step) =
            (&self.settings, lesson.step);
        let is_round = step >= *warmup && self.buffer.len() >= *batch && step.is_multiple_of(*train_every);
        let (is_recorded, moves_target) =
            (step % FIGURES_EVERY < *train_every, step.is_multiple_of(*target_every));
        if is_round {
            let mut sum = 0.0;
            for _ in 0..self.settings.updates {
                let loss = self.descend(&mut lesson.random)?;
                if is_recorded {
                    sum += f64::from(loss.item());
                }
            }
            if is_recorded {
                let epsilon = self.settings.exploration.epsilon(step);
                lesson.figures.extend([("loss", sum / self.settings.updates as f64), ("epsilon", epsilon)]);
            }
        }
        if moves_target && self.settings.tau == 1.0 {
            self.set_target(self.copy());
        } else if moves_target {
            self.target.update(&self.networks);
        }
        Ok(())
    }

    fn set_lr(&mut self, lr: f64) {
        self.optimizer.set_rate(lr);
    }

    fn networks(&self) -> Option<&Networks> {
        Some(&self.networks)
    }

    fn weights(&self) -> Tensors {
        self.networks.weights()
    }

    fn set_weights(&mut self, path: &Path, weights: Tensors) -> Result<()> {
        self.networks.set_weights(path, weights)
    }

    fn put(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.optimizer.put(&self.networks, checkpoint.put_model("target", self.target.model()));
        transitions::put(checkpoint, self.buffer.iter().collect())
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let mut target = self.copy();
        checkpoint.restore_model("target", &mut target)?;
        self.set_target(target);
        self.buffer = ReplayBuffer::new(self.settings.buffer)?;
        transitions::get(checkpoint)?.into_iter().for_each(|each| self.buffer.push(each));
        self.optimizer.restore(&mut self.networks, checkpoint)
    }
}
