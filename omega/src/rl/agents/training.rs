//! The loop that trains every agent.

use std::path::Path;

use omega::module::DynModule;
use omega::report::History;
use omega::train::{Checkpoint, RunState, TrainingRun};
use omega::{Device, DynTensor, Error, Result, note};

use super::encoded::{DynEnvironment, other_environment};
use super::evaluation::evaluate;
use super::learner::{LearnContext, Learner, NamedTensors, at_step, check_finite};
use super::run::{Run, Validation};
use super::transitions::{Transition, matrix, rows};
use super::upgrade::upgrade;
use crate::rl::{Environments, Stream, check, mean_and_deviation};

/// The progress shows the mean of this many of the latest returns.
const SHOWN_RETURNS: usize = 20;

pub(super) fn train(
    plan: Run,
    environment: &DynEnvironment<'_>,
    learner: &mut dyn Learner,
) -> Result<History> {
    plan.check()?;
    let count = learner.begin()?;
    let options = plan.options(learner.settings());
    let mut training = Training {
        environments: Environments::new(environment, count, plan.seed)
            .map_err(|error| at_step(error, Some(1)))?,
        returns: vec![0.0; count],
        plan,
        environment,
        learner,
    };
    let mut run = options.start(&mut training)?;
    let is_fresh = run.step() == 0;
    if let Err(error) = training.complete(&mut run) {
        if matches!(error, Error::NotFinite { .. }) {
            training.undo_bad_update();
            run.restore_best(&mut training)?;
        }
        return Err(at_step(error, Some(run.step())));
    }
    if is_fresh && training.learner.networks().is_some_and(|networks| networks.before_update.is_none()) {
        note(format!(
            "the agent learned nothing: {} steps are too few for its first update, which follows DQN's warm-up, PPO's \
             rollout or REINFORCE's episodes",
            run.step()
        ));
    }
    run.finish(&mut training)
}

/// Random numbers come from the seed and the step, so they have no state to save.
struct Training<'a, 'e> {
    plan: Run,
    environment: &'a DynEnvironment<'e>,
    learner: &'a mut dyn Learner,
    environments: Environments<DynEnvironment<'e>>,
    /// The return so far of each environment's episode.
    returns: Vec<f64>,
}

impl Training<'_, '_> {
    fn complete(&mut self, run: &mut TrainingRun) -> Result<()> {
        while !run.is_over() {
            self.step(run)?;
            if self.plan.validation.is_some_and(|validation| run.has_passed(validation.every)) {
                self.validate(run)?;
            }
            run.end_step(self)?;
        }
        // After the last checkpoint, so that a run which is extended is the run that never stopped.
        if run.history().series("val_return").last().is_none_or(|&(step, _)| step != run.step()) {
            self.validate(run)?;
        }
        Ok(())
    }

    /// After a NaN or an infinity, takes back the latest update if that is what broke the networks.
    fn undo_bad_update(&self) {
        if let Some(networks) = self.learner.networks()
            && let Some(before) = &networks.before_update
            && self.check(0).is_err()
        {
            networks.roll_back(before);
        }
    }

    /// One step of each environment.
    fn step(&mut self, run: &mut TrainingRun) -> Result<()> {
        let (seed, before) = (self.plan.seed, run.step());
        run.advance(self.returns.len() as u64);
        if let Some(schedule) = &self.plan.schedule {
            let lr = schedule(before as usize);
            check_finite(&[lr as f32], || "the schedule's rate is".into())?;
            check("lr", lr, 0.0..)?;
            self.learner.set_lr(lr);
        }
        let observations = self.environments.observations().to_vec();
        let actions = self.learner.explore(&observations, before, &mut Stream::Exploring.at(seed, before))?;
        let steps = self.environments.step(&actions)?;
        // Each environment has a step number of its own, so that episodes which end together all show.
        for (copy, step) in steps.iter().enumerate() {
            self.returns[copy] += step.reward;
            if step.is_last() {
                run.record_at("return", before + 1 + copy as u64, std::mem::take(&mut self.returns[copy]))?;
            }
        }
        let transition = |((observation, action), step)| Transition { observation, action, step };
        let transitions = observations.into_iter().zip(actions).zip(steps).map(transition).collect();
        let mut context =
            LearnContext { step: run.step(), random: Stream::Learning.at(seed, before), metrics: Vec::new() };
        self.learner.learn(transitions, &mut context)?;
        context.metrics.into_iter().try_for_each(|(name, value)| {
            check_finite(&[value as f32], || format!("the {name} is"))?;
            run.record(name, value)
        })
    }

    fn validate(&self, run: &mut TrainingRun) -> Result<()> {
        let Some(Validation { episodes, .. }) = self.plan.validation else { return Ok(()) };
        let returns =
            evaluate(self.environment, self.learner, episodes, Stream::ValidationEpisodes, self.plan.seed)?;
        run.record("val_return", returns.mean())?;
        run.end_epoch(self);
        Ok(())
    }
}

impl RunState for Training<'_, '_> {
    fn model(&self) -> Option<&dyn DynModule> {
        self.learner.networks().map(|networks| networks as _)
    }

    /// An unfinished episode is saved as its seed and its actions.
    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let Environments { copies, observations, started, .. } = &self.environments;
        let mut episodes = NamedTensors::from([("observations".into(), matrix(observations, Device::CPU)?)]);
        for (at, copy) in copies.iter().enumerate() {
            let actions = DynTensor::from_slice(&copy.actions, &[1, copy.actions.len()], Device::CPU)?;
            episodes.insert(format!("actions.{at}"), actions);
        }
        checkpoint
            .put("episodes", episodes)
            .put_counts("episode_seeds", &copies.iter().map(|copy| copy.seed).collect::<Vec<_>>())
            .put_counts("episodes_started", &[*started]);
        self.learner.save(checkpoint)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let (episodes, seeds) = (checkpoint.get("episodes"), checkpoint.counts("episode_seeds")?);
        let Environments { copies, observations, started, .. } = &mut self.environments;
        for (at, (copy, &seed)) in copies.iter_mut().zip(&seeds).enumerate() {
            let actions = rows(&episodes, &format!("actions.{at}"))?.concat();
            (observations[at], self.returns[at]) = copy.replay(seed, &actions)?;
        }
        if *observations != rows(&episodes, "observations")? {
            return Err(other_environment());
        }
        *started = checkpoint.counts("episodes_started")?.iter().sum();
        self.learner.restore(checkpoint)
    }

    fn upgrade(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        upgrade(checkpoint)
    }

    fn check(&self, step: u64) -> Result<()> {
        self.learner
            .networks()
            .map_or(Ok(()), |networks| networks.check(self.environments.observations(), step))
    }

    fn weights(&self) -> NamedTensors {
        self.learner.weights()
    }

    fn set_weights(&mut self, weights: NamedTensors) -> Result<()> {
        self.learner.set_weights(Path::new("the best weights"), weights)
    }

    fn status(&self, history: &History) -> String {
        let latest: Vec<f64> =
            history.series("return").iter().rev().take(SHOWN_RETURNS).map(|point| point.1).collect();
        let mean = (!latest.is_empty()).then(|| mean_and_deviation(&latest).0);
        [("return", mean), ("val_return", history.last("val_return"))]
            .iter()
            .filter_map(|&(name, value)| Some(format!("{name} {:.2}", value?)))
            .collect::<Vec<_>>()
            .join("  ")
    }
}
