//! What REINFORCE and PPO share: a network's outputs as a distribution over actions, and a rollout to learn from.

use std::f64::consts::TAU;
use std::path::Path;

use omega::optim::Optimizer;
use omega::train::{Checkpoint, Setting};
use omega::{Ctx, DType, Dyn, DynTensor, Init, Random, Result};

use super::learner::{LearnContext, Learner, NamedTensors, Row, choice};
use super::networks::{Network, Networks};
use super::transitions::{self, Transition, matrix};
use crate::rl::spaces::Space;
use crate::rl::{Estimate, OrPanic, best, mean_and_deviation};

/// An actor, whose outputs are the logits of discrete actions or the means of normal ones, and perhaps a critic.
pub struct Policy {
    space: Space,
    pub networks: Networks,
    pub optimizer: Box<dyn Optimizer>,
    /// The steps since it last learned, those of the environments taking turns.
    pub rollout: Vec<Transition>,
}

/// How a [`Policy`] learns. The type holds the settings.
pub trait Algorithm {
    /// See [`Learner::settings`].
    fn settings(&self) -> Vec<(&'static str, Setting)>;

    /// Checks the settings, and gives how many environments to step.
    fn check(&self) -> Result<usize>;

    /// Whether it is time to learn from `rollout`.
    fn is_complete(&self, rollout: &[Transition]) -> bool;

    fn improve(&self, policy: &mut Policy, rollout: &[Transition], context: &mut LearnContext) -> Result<()>;
}

/// An agent that learns only from what its present policy did.
pub struct OnPolicy<M> {
    pub settings: M,
    pub policy: Policy,
}

impl Policy {
    #[track_caller]
    pub fn new(space: Space, actor: Network, critic: Option<Network>, optimizer: Box<dyn Optimizer>) -> Self {
        let log_std = match space {
            Space::Discrete(_) => None,
            Space::Continuous(count) => {
                Some(Init::seed(0).device(actor.device).size(Dyn, count).build().or_panic("new"))
            }
        };
        Self { space, networks: Networks::new(actor, critic, log_std), optimizer, rollout: Vec::new() }
    }

    /// The log-probability of each of the actions given the actor's `outputs`, and the mean entropy.
    pub fn log_probabilities<'a>(
        &self,
        outputs: &DynTensor,
        actions: impl IntoIterator<Item = &'a Row>,
        cx: &Ctx,
    ) -> Result<(DynTensor, DynTensor)> {
        let actions = matrix(actions, outputs.device())?;
        let Some(log_std) = &self.networks.log_std else {
            let logs = outputs.log_softmax(1);
            let entropy = (logs.exp() * &logs).sum_all() / -(outputs.size(0) as f64);
            return Ok((logs.gather(1, &actions.cast(DType::U32)).squeeze(1), entropy));
        };
        let log_std = log_std.as_dyn().get(cx);
        let log_scale = &log_std + TAU.ln() / 2.0;
        let distances = (actions - outputs) / log_std.exp();
        Ok(((distances.square() * -0.5 - &log_scale).sum(1), (log_scale + 0.5).sum_all()))
    }

    /// Each step with the critic's values, which are 0 if there is none.
    pub fn estimates(&self, rollout: &[Transition]) -> Result<Vec<Estimate>> {
        let Some(critic) = &self.networks.critic else {
            return Ok(rollout.iter().map(|each| each.estimate(0.0, 0.0)).collect());
        };
        let values = critic.predict(rollout.iter().map(|each| &each.observation))?;
        let next_values = critic.predict(rollout.iter().map(|each| &each.step.observation))?;
        Ok(rollout
            .iter()
            .zip(values)
            .zip(next_values)
            .map(|((each, now), next)| each.estimate(now, next))
            .collect())
    }

    /// The critic's mean squared error, if there is a critic.
    pub fn value_loss<'a>(
        &self,
        observations: impl IntoIterator<Item = &'a Row>,
        targets: impl IntoIterator<Item = f64>,
        cx: &Ctx,
    ) -> Result<Option<DynTensor>> {
        let Some(critic) = &self.networks.critic else { return Ok(None) };
        let targets = critic.column(targets)?;
        Ok(Some((critic.forward(observations, cx)?.reshape(targets.dims()) - targets).square().mean_all()))
    }

    /// The critic's value of one observation, or 0.
    pub fn value(&self, observation: &Row) -> Result<f32> {
        self.networks.critic.as_ref().map_or(Ok(0.0), |critic| Ok(critic.predict([observation])?[0]))
    }

    fn choose(&self, observations: &[Row], rule: &mut dyn FnMut(&[f32]) -> Row) -> Result<Vec<Row>> {
        Ok(self.networks.main.predict(observations)?.chunks(self.space.outputs()).map(rule).collect())
    }
}

/// Shifts and scales to a mean of 0 and a deviation of 1. A single value stays as it is.
pub fn standardize(values: &mut [f64]) {
    if values.len() > 1 {
        let (mean, deviation) = mean_and_deviation(values);
        values.iter_mut().for_each(|value| *value = (*value - mean) / (deviation + 1e-8));
    }
}

fn sample(logits: &[f32], random: &mut Random) -> usize {
    let top = best(logits);
    let weights = logits.iter().map(|logit| f64::from(logit - logits[top]).exp());
    let mut left = random.uniform() * weights.clone().sum::<f64>();
    let is_sampled = |weight| {
        left -= weight;
        left < 0.0
    };
    weights.into_iter().position(is_sampled).unwrap_or(top)
}

impl<M: Algorithm> Learner for OnPolicy<M> {
    fn settings(&self) -> Vec<(&'static str, Setting)> {
        self.settings.settings()
    }

    fn begin(&mut self) -> Result<usize> {
        self.policy.rollout.clear();
        self.policy.networks.before_update = None;
        self.settings.check()
    }

    fn act(&self, observations: &[Row]) -> Result<Vec<Row>> {
        match self.policy.space {
            Space::Discrete(_) => self.policy.choose(observations, &mut |logits| choice(best(logits))),
            Space::Continuous(_) => self.policy.choose(observations, &mut |means| means.into()),
        }
    }

    fn explore(&self, observations: &[Row], _: u64, random: &mut Random) -> Result<Vec<Row>> {
        let Some(log_std) = &self.policy.networks.log_std else {
            return self.policy.choose(observations, &mut |logits| choice(sample(logits, random)));
        };
        let log_std = log_std.value().to_vec();
        // The environment gets these clipped to its limits, but their probability is that of the sample.
        self.policy.choose(observations, &mut |means| {
            means.iter().zip(&log_std).map(|(mean, log)| mean + log.exp() * random.normal() as f32).collect()
        })
    }

    fn learn(&mut self, transitions: Vec<Transition>, context: &mut LearnContext) -> Result<()> {
        self.policy.rollout.extend(transitions);
        if !self.settings.is_complete(&self.policy.rollout) {
            return Ok(());
        }
        let rollout = std::mem::take(&mut self.policy.rollout);
        self.settings.improve(&mut self.policy, &rollout, context)
    }

    fn set_lr(&mut self, lr: f64) {
        self.policy.optimizer.set_lr(lr);
    }

    fn networks(&self) -> Option<&Networks> {
        Some(&self.policy.networks)
    }

    fn weights(&self) -> NamedTensors {
        self.policy.networks.weights()
    }

    fn set_weights(&mut self, path: &Path, weights: NamedTensors) -> Result<()> {
        self.policy.networks.set_weights(path, weights)
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.policy.networks.save(&*self.policy.optimizer, checkpoint);
        transitions::put(checkpoint, self.policy.rollout.iter().collect())
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.policy.rollout = transitions::get(checkpoint)?;
        self.policy.networks.restore(&mut *self.policy.optimizer, checkpoint)
    }
}
