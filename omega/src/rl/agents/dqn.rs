//! Deep Q-learning.

use std::path::Path;
use std::sync::Arc;

use omega::module::Copies;
use omega::optim::{Optimizer, WeightAverage};
use omega::train::{Checkpoint, Setting};
use omega::{Batch, Ctx, DType, Error, Layer, Module, Random, Result, Tensor, loss};

use super::encoded::EncodedEnvironment;
use super::learner::{Exploration, LearnContext, Learner, NamedTensors, Row, at_step, choice};
use super::networks::{Network, Networks};
use super::transitions::{self, Transition, matrix};
use crate::debug::partial_debug;
use crate::rl::estimates::bootstrapped;
use crate::rl::{Action, Environment, Finite, Input, Observation, OutputFor, ReplayBuffer, best, check};

/// The history gets the loss about once in this many steps.
const LOG_EVERY: u64 = 100;

/// Deep Q-learning from a replay buffer, with a target network and the Huber loss, for discrete actions.
pub struct Dqn<E: Environment, N> {
    environment: EncodedEnvironment<E>,
    network: Arc<N>,
    learner: DqnLearner,
}

partial_debug!([E: Environment, N] Dqn<E, N> {});

agent!(Dqn<E, N>);

settings_struct! {
    "Dqn",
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
}

impl<E: Environment, N> Dqn<E, N> {
    /// An agent whose `network` gives the value of each action.
    pub fn new(environment: E, network: N, optimizer: impl Optimizer + 'static) -> Self
    where
        E: Environment<Observation: Observation, Action: Action + Finite> + Clone,
        N: Layer<Input<E>, Out: OutputFor<E::Action>> + 'static,
    {
        let network = Arc::new(network);
        let main = Network::new("network", Arc::clone(&network));
        let learner = DqnLearner::new(E::Action::SPACE.outputs(), main, Box::new(optimizer));
        Self {
            environment: EncodedEnvironment { inner: environment, write: Observation::write },
            network,
            learner,
        }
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
        let values =
            self.environment.row(observation).and_then(|row| self.learner.networks.main.predict([&row]));
        values.map_err(|error| at_step(error, None))
    }
}

struct DqnLearner {
    settings: DqnSettings,
    actions: usize,
    networks: Networks,
    target: WeightAverage<Networks>,
    optimizer: Box<dyn Optimizer>,
    buffer: ReplayBuffer<Transition>,
}

impl DqnLearner {
    fn new(actions: usize, main: Network, optimizer: Box<dyn Optimizer>) -> Self {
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
        let buffer = ReplayBuffer::new(settings.buffer).expect("the default capacity is not 0");
        Self { settings, actions, target: WeightAverage::new(&networks, 0.0), networks, optimizer, buffer }
    }

    fn copy(&self) -> Networks {
        self.networks.duplicate(&mut Copies::default())
    }

    fn set_target(&mut self, target: Networks) {
        self.target = WeightAverage::resume(target, 1.0 - self.settings.tau);
    }

    /// One step of the optimizer, which gives the loss.
    fn update(&mut self, random: &mut Random) -> Result<Tensor<()>> {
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
        let before = self.networks.begin_update();
        let values =
            network.forward(batch.iter().map(|each| &each.observation), &Ctx::train(random.bits()))?;
        let taken: Tensor<(Batch,)> = values.gather(1, &actions).squeeze(1).into_typed()?;
        let loss = loss::huber(&taken, &targets.into_typed()?);
        self.networks.update(&mut *self.optimizer, before, loss.as_dyn(), self.settings.clip_norm)?;
        Ok(loss)
    }
}

impl Learner for DqnLearner {
    fn settings(&self) -> Vec<(&'static str, Setting)> {
        self.settings.named()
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

    fn learn(&mut self, transitions: Vec<Transition>, context: &mut LearnContext) -> Result<()> {
        transitions.into_iter().for_each(|each| self.buffer.push(each));
        let (DqnSettings { warmup, batch, train_every, target_every, .. }, step) =
            (&self.settings, context.step);
        let is_round = step >= *warmup && self.buffer.len() >= *batch && step.is_multiple_of(*train_every);
        let (is_recorded, moves_target) =
            (step % LOG_EVERY < *train_every, step.is_multiple_of(*target_every));
        if is_round {
            let mut sum = 0.0;
            for _ in 0..self.settings.updates {
                let loss = self.update(&mut context.random)?;
                if is_recorded {
                    sum += f64::from(loss.item());
                }
            }
            if is_recorded {
                let epsilon = self.settings.exploration.epsilon(step);
                context.metrics.extend([("loss", sum / self.settings.updates as f64), ("epsilon", epsilon)]);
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
        self.optimizer.set_lr(lr);
    }

    fn networks(&self) -> Option<&Networks> {
        Some(&self.networks)
    }

    fn weights(&self) -> NamedTensors {
        self.networks.weights()
    }

    fn set_weights(&mut self, path: &Path, weights: NamedTensors) -> Result<()> {
        self.networks.set_weights(path, weights)
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.networks.save(&*self.optimizer, checkpoint.put_model("target", self.target.model()));
        transitions::put(checkpoint, self.buffer.iter().collect())
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let mut target = self.copy();
        checkpoint.restore_model("target", &mut target)?;
        self.set_target(target);
        self.buffer = ReplayBuffer::new(self.settings.buffer)?;
        transitions::get(checkpoint)?.into_iter().for_each(|each| self.buffer.push(each));
        self.networks.restore(&mut *self.optimizer, checkpoint)
    }
}
