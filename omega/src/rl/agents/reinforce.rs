//! The plain policy gradient.

use std::sync::Arc;

use omega::optim::Optimizer;
use omega::train::Setting;
use omega::{Ctx, Layer, Result};

use super::encoded::EncodedEnvironment;
use super::learner::{LearnContext, at_step};
use super::networks::Network;
use super::policy::{Algorithm, OnPolicy, Policy, standardize};
use super::transitions::Transition;
use crate::debug::partial_debug;
use crate::rl::{Action, Environment, Input, Observation, OutputFor, StateValue, check, returns};

/// REINFORCE: after whole episodes, makes each action more probable in proportion to the return that followed it.
///
/// Actions are discrete or continuous, as for [`Ppo`](super::Ppo). What would have followed a time-out is
/// estimated by the [baseline](Self::baseline); without one it counts as 0.
pub struct Reinforce<E: Environment, N> {
    environment: EncodedEnvironment<E>,
    actor: Arc<N>,
    learner: OnPolicy<ReinforceSettings>,
}

partial_debug!([E: Environment, N] Reinforce<E, N> {});

agent!(Reinforce<E, N>);

settings_struct! {
    "Reinforce",
    struct ReinforceSettings {
        episodes: usize,
        discount: f64,
        entropy_weight: f64,
        standardize: bool,
        clip_norm: f64,
    }
}

impl<E: Environment, N> Reinforce<E, N> {
    /// An agent whose `actor` chooses actions, with no baseline.
    #[track_caller]
    pub fn new(environment: E, actor: N, optimizer: impl Optimizer + 'static) -> Self
    where
        E: Environment<Observation: Observation, Action: Action> + Clone,
        N: Layer<Input<E>, Out: OutputFor<E::Action>> + 'static,
    {
        let settings = ReinforceSettings {
            episodes: 1,
            discount: 0.99,
            entropy_weight: 0.0,
            standardize: true,
            clip_norm: f64::INFINITY,
        };
        let actor = Arc::new(actor);
        let main = Network::new("actor", Arc::clone(&actor));
        let policy = Policy::new(E::Action::SPACE, main, None, Box::new(optimizer));
        Self {
            environment: EncodedEnvironment { inner: environment, write: Observation::write },
            actor,
            learner: OnPolicy { settings, policy },
        }
    }

    /// Subtracts `critic`'s value from each return. The optimizer trains it too, on its squared error.
    #[must_use]
    pub fn baseline<C>(mut self, critic: C) -> Self
    where
        E::Observation: Observation,
        C: Layer<Input<E>, Out: StateValue> + 'static,
    {
        self.learner.policy.networks.critic = Some(Network::new("critic", Arc::new(critic)));
        self
    }

    settings! {
        /// How many episodes go into one step of the optimizer; 1 unless set.
        episodes: usize,
        /// What a reward is worth one step earlier (gamma); 0.99 unless set.
        discount: f64,
        /// How much entropy is rewarded; 0 unless set.
        entropy_weight: f64,
        /// Whether each update's advantages are given a mean of 0 and a deviation of 1, as they are unless set.
        standardize: bool,
        /// The limit on the gradients' joint norm; there is none unless set.
        clip_norm: f64,
    }

    /// The actor.
    pub fn network(&self) -> &N {
        &self.actor
    }

    /// The discounted return that the baseline expects from here, or 0 if there is none.
    pub fn value(&self, observation: &E::Observation) -> Result<f32> {
        self.environment
            .row(observation)
            .and_then(|row| self.learner.policy.value(&row))
            .map_err(|error| at_step(error, None))
    }
}

impl Algorithm for ReinforceSettings {
    fn settings(&self) -> Vec<(&'static str, Setting)> {
        self.named()
    }

    fn check(&self) -> Result<usize> {
        check("episodes", self.episodes, 1..)?;
        check("discount", self.discount, 0.0..=1.0)?;
        check("entropy_weight", self.entropy_weight, 0.0..f64::INFINITY)?;
        check("clip_norm", self.clip_norm, 0.0..)?;
        Ok(1)
    }

    fn is_complete(&self, rollout: &[Transition]) -> bool {
        let ends_episode = |each: &Transition| each.step.is_last();
        rollout.last().is_some_and(ends_episode)
            && rollout.iter().filter(|each| ends_episode(each)).count() >= self.episodes
    }

    fn improve(&self, policy: &mut Policy, rollout: &[Transition], context: &mut LearnContext) -> Result<()> {
        let estimates = policy.estimates(rollout)?;
        let returns = returns(&estimates, self.discount);
        let mut advantages: Vec<f64> =
            returns.iter().zip(&estimates).map(|(total, step)| total - step.value).collect();
        if self.standardize {
            standardize(&mut advantages);
        }
        let (actor, cx) = (&policy.networks.main, Ctx::train(context.random.bits()));
        let observations = rollout.iter().map(|each| &each.observation);
        let before = policy.networks.begin_update();
        let outputs = actor.forward(observations.clone(), &cx)?;
        let (logs, entropy) =
            policy.log_probabilities(&outputs, rollout.iter().map(|each| &each.action), &cx)?;
        let mut loss = -(logs * actor.column(advantages)?).mean_all() - &entropy * self.entropy_weight;
        if let Some(value_loss) = policy.value_loss(observations, returns, &cx)? {
            context.metrics.push(("value_loss", value_loss.item::<f32>().into()));
            loss += value_loss;
        }
        policy.networks.update(&mut *policy.optimizer, before, &loss, self.clip_norm)?;
        context
            .metrics
            .extend([("loss", loss.item::<f32>().into()), ("entropy", entropy.item::<f32>().into())]);
        Ok(())
    }
}
