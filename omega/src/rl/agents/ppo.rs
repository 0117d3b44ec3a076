//! Proximal policy optimization.

use std::sync::Arc;

use omega::optim::Optimizer;
use omega::train::Setting;
use omega::{Ctx, DynTensor, Error, Layer, Result};

use super::encoded::EncodedEnvironment;
use super::learner::{LearnContext, at_step};
use super::networks::Network;
use super::policy::{Algorithm, OnPolicy, Policy, standardize};
use super::transitions::Transition;
use crate::debug::partial_debug;
use crate::rl::{Action, Environment, Input, Observation, OutputFor, StateValue, advantages, check};

/// Proximal policy optimization with a clipped objective and GAE, for discrete or continuous actions.
///
/// Formulas and defaults are Stable-Baselines3's. For continuous actions, the actor gives the means of normal
/// distributions, whose deviations start at 1 and are learned beside it.
pub struct Ppo<E: Environment, N> {
    environment: EncodedEnvironment<E>,
    actor: Arc<N>,
    learner: OnPolicy<PpoSettings>,
}

partial_debug!([E: Environment, N] Ppo<E, N> {});

agent!(Ppo<E, N>);

settings_struct! {
    "Ppo",
    struct PpoSettings {
        environments: usize,
        rollout: usize,
        batch: usize,
        epochs: usize,
        discount: f64,
        gae_lambda: f64,
        clip_range: f64,
        value_weight: f64,
        entropy_weight: f64,
        standardize: bool,
        clip_norm: f64,
    }
}

impl<E: Environment, N> Ppo<E, N> {
    /// An agent whose `actor` chooses actions and whose `critic` values observations. `optimizer` trains both.
    #[track_caller]
    pub fn new<C>(environment: E, actor: N, critic: C, optimizer: impl Optimizer + 'static) -> Self
    where
        E: Environment<Observation: Observation, Action: Action> + Clone,
        N: Layer<Input<E>, Out: OutputFor<E::Action>> + 'static,
        C: Layer<Input<E>, Out: StateValue> + 'static,
    {
        let settings = PpoSettings {
            environments: 1,
            rollout: 2048,
            batch: 64,
            epochs: 10,
            discount: 0.99,
            gae_lambda: 0.95,
            clip_range: 0.2,
            value_weight: 0.5,
            entropy_weight: 0.0,
            standardize: true,
            clip_norm: 0.5,
        };
        let (actor, critic) = (Arc::new(actor), Network::new("critic", Arc::new(critic)));
        let main = Network::new("actor", Arc::clone(&actor));
        let policy = Policy::new(E::Action::SPACE, main, Some(critic), Box::new(optimizer));
        Self {
            environment: EncodedEnvironment { inner: environment, write: Observation::write },
            actor,
            learner: OnPolicy { settings, policy },
        }
    }

    settings! {
        /// How many copies of the environment step as one batch; 1 unless set.
        environments: usize,
        /// How many steps each copy takes between updates; 2,048 unless set.
        rollout: usize,
        /// How many of a rollout's steps go into one step of the optimizer; 64 unless set.
        batch: usize,
        /// How often an update goes through its rollout; 10 unless set.
        epochs: usize,
        /// What a reward is worth one step earlier (gamma); 0.99 unless set.
        discount: f64,
        /// The `lambda` of [`advantages`]; 0.95 unless set.
        gae_lambda: f64,
        /// How far from 1 the ratio of an action's new and old probability is rewarded; 0.2 unless set.
        clip_range: f64,
        /// The weight of the critic's squared error in the loss; 0.5 unless set.
        value_weight: f64,
        /// How much entropy is rewarded; 0 unless set.
        entropy_weight: f64,
        /// Whether each batch's advantages are given a mean of 0 and a deviation of 1, as they are unless set.
        standardize: bool,
        /// The limit on the gradients' joint norm; 0.5 unless set. It may be infinite.
        clip_norm: f64,
    }

    /// The actor.
    pub fn network(&self) -> &N {
        &self.actor
    }

    /// The discounted return that the critic expects from here.
    pub fn value(&self, observation: &E::Observation) -> Result<f32> {
        self.environment
            .row(observation)
            .and_then(|row| self.learner.policy.value(&row))
            .map_err(|error| at_step(error, None))
    }
}

/// A step, with what the policy that took it made of it.
#[derive(Clone, Copy)]
struct Sample<'a> {
    transition: &'a Transition,
    log_probability: f64,
    advantage: f64,
    /// What the critic should have given.
    target: f64,
}

impl PpoSettings {
    fn samples<'a>(&self, policy: &Policy, rollout: &'a [Transition]) -> Result<Vec<Sample<'a>>> {
        let actor = &policy.networks.main;
        let outputs = actor.predict(rollout.iter().map(|each| &each.observation))?;
        let outputs =
            DynTensor::from_slice(&outputs, &[rollout.len(), outputs.len() / rollout.len()], actor.device)?;
        let (logs, _) = policy.log_probabilities(
            &outputs,
            rollout.iter().map(|each| &each.action),
            &Ctx::eval().no_grad(),
        )?;
        let (logs, estimates) = (logs.to_vec::<f32>(), policy.estimates(rollout)?);
        let mut samples = Vec::with_capacity(rollout.len());
        for copy in 0..self.environments {
            let places = (copy..rollout.len()).step_by(self.environments);
            let steps: Vec<_> = places.clone().map(|at| estimates[at]).collect();
            samples.extend(places.zip(advantages(&steps, self.discount, self.gae_lambda)).map(
                |(at, advantage)| {
                    let target = advantage + estimates[at].value;
                    Sample { transition: &rollout[at], log_probability: logs[at].into(), advantage, target }
                },
            ));
        }
        Ok(samples)
    }

    /// One step of the optimizer.
    fn update(&self, policy: &mut Policy, batch: &[Sample<'_>], cx: &Ctx) -> Result<UpdateMetrics> {
        let (actor, observations) =
            (&policy.networks.main, batch.iter().map(|each| &each.transition.observation));
        let mut advantages: Vec<f64> = batch.iter().map(|each| each.advantage).collect();
        if self.standardize {
            standardize(&mut advantages);
        }
        let advantages = actor.column(advantages)?;
        let before = policy.networks.begin_update();
        let outputs = actor.forward(observations.clone(), cx)?;
        let (logs, entropy) =
            policy.log_probabilities(&outputs, batch.iter().map(|each| &each.transition.action), cx)?;
        let log_ratios = logs - actor.column(batch.iter().map(|each| each.log_probability))?;
        let ratios = log_ratios.exp();
        let clipped = ratios.clamp(1.0 - self.clip_range, 1.0 + self.clip_range);
        let gain = (ratios * &advantages).minimum(&(clipped * advantages)).mean_all();
        let value_loss = policy.value_loss(observations, batch.iter().map(|each| each.target), cx)?;
        let value_loss = value_loss.expect("PPO has a critic");
        let mut loss = &value_loss * self.value_weight - gain;
        if self.entropy_weight != 0.0 {
            loss -= &entropy * self.entropy_weight;
        }
        policy.networks.update(&mut *policy.optimizer, before, &loss, self.clip_norm)?;
        Ok(UpdateMetrics { loss, value_loss, entropy, log_ratios })
    }
}

/// What one step of the optimizer saw. Only those of an update's last epoch are fetched from the device.
struct UpdateMetrics {
    loss: DynTensor,
    value_loss: DynTensor,
    entropy: DynTensor,
    log_ratios: DynTensor,
}

impl UpdateMetrics {
    const NAMES: [&str; 4] = ["loss", "value_loss", "entropy", "kl"];

    fn read(&self) -> [f32; 4] {
        let logs = self.log_ratios.to_vec::<f32>();
        let kl = logs.iter().map(|log| log.exp_m1() - log).sum::<f32>() / logs.len() as f32;
        [self.loss.item(), self.value_loss.item(), self.entropy.item(), kl]
    }
}

impl Algorithm for PpoSettings {
    fn settings(&self) -> Vec<(&'static str, Setting)> {
        self.named()
    }

    fn check(&self) -> Result<usize> {
        check("environments", self.environments, 1..)?;
        check("rollout", self.rollout, 1..)?;
        check("batch", self.batch, 1..)?;
        check("epochs", self.epochs, 1..)?;
        check("discount", self.discount, 0.0..=1.0)?;
        check("gae_lambda", self.gae_lambda, 0.0..=1.0)?;
        check("clip_range", self.clip_range, 0.0..)?;
        check("value_weight", self.value_weight, 0.0..f64::INFINITY)?;
        check("entropy_weight", self.entropy_weight, 0.0..f64::INFINITY)?;
        check("clip_norm", self.clip_norm, 0.0..)?;
        let Self { batch, environments, rollout, .. } = *self;
        if batch > environments.saturating_mul(rollout) {
            return Err(Error::Invalid(format!(
                "a batch of {batch} is larger than a rollout, which is {rollout} steps in each of {environments} \
                 environments"
            )));
        }
        Ok(environments)
    }

    fn is_complete(&self, rollout: &[Transition]) -> bool {
        rollout.len() / self.environments >= self.rollout
    }

    fn improve(&self, policy: &mut Policy, rollout: &[Transition], context: &mut LearnContext) -> Result<()> {
        let (mut samples, mut means) = (self.samples(policy, rollout)?, [0.0; 4]);
        for epoch in 1..=self.epochs {
            context.random.shuffle(&mut samples);
            for batch in samples.chunks(self.batch) {
                let metrics = self.update(policy, batch, &Ctx::train(context.random.bits()))?;
                if epoch == self.epochs {
                    let share = batch.len() as f64 / samples.len() as f64;
                    means
                        .iter_mut()
                        .zip(metrics.read())
                        .for_each(|(mean, value)| *mean += share * f64::from(value));
                }
            }
        }
        context.metrics.extend(UpdateMetrics::NAMES.into_iter().zip(means));
        Ok(())
    }
}
