//! The one loop that trains every agent.

use std::path::Path;

use super::evaluation::evaluate;
use super::learner::{Learner, Lesson, Tensors, check_finite, dated};
use super::run::{Run, Validation};
use super::transitions::{Transition, matrix, rows};
use super::world::{Erased, other_environment};
use crate::notes::note;
use crate::report::{History, Progress, TensorBoard};
use crate::rl::{Environments, Stream, check, mean_and_deviation};
use crate::train::{Checkpoint, Checkpoints, Interrupt};
use crate::{Device, DynTensor, Error, Result, cpu_level, cpu_threads};

/// The progress shows the mean of this many of the latest returns.
const SHOWN_RETURNS: usize = 20;

pub(super) fn train(mut run: Run, world: &Erased<'_>, learner: &mut dyn Learner) -> Result<History> {
    match run.validation {
        Some(Validation { every, episodes }) => {
            check("every", every, 1..).and(check("episodes", episodes, 1..))?
        }
        None if run.keeps_best || run.goal.is_some() => {
            return Err(Error::Invalid(
                "`keep_best` and `stop_at` go by validations: add `validate` to the run".into(),
            ));
        }
        None => {}
    }
    let (mut checkpoints, count) = (run.checkpoints.take(), learner.begin()?);
    let mut training = Training {
        environments: Environments::new(world, count, run.seed).map_err(|error| dated(error, Some(1)))?,
        returns: vec![0.0; count],
        step: 0,
        history: History::new(),
        best: Tensors::new(),
        tensorboard: None,
        run,
        world,
        learner,
    };
    if let Some(checkpoints) = &mut checkpoints {
        checkpoints.restore(|checkpoint| training.restore(checkpoint))?;
    }
    let is_fresh = training.step == 0;
    if let Err(error) = training.complete(checkpoints) {
        if matches!(error, Error::NotFinite { .. }) {
            training.recover()?;
        }
        return Err(dated(error, Some(training.step)));
    }
    if is_fresh && training.learner.networks().is_some_and(|networks| networks.before_update.is_none()) {
        note(format!(
            "the agent learned nothing: {} steps are too few for its first update, which follows DQN's warm-up, PPO's \
             rollout or REINFORCE's episodes",
            training.step
        ));
    }
    Ok(training.history)
}

/// Random numbers come from the seed and the step, so they have no state to keep.
struct Training<'a, 'w> {
    run: Run,
    world: &'a Erased<'w>,
    learner: &'a mut dyn Learner,
    environments: Environments<Erased<'w>>,
    /// What each environment's episode has paid so far.
    returns: Vec<f64>,
    step: u64,
    history: History,
    /// The weights that validated best, if they are wanted.
    best: Tensors,
    tensorboard: Option<TensorBoard>,
}

impl Training<'_, '_> {
    fn complete(&mut self, mut checkpoints: Option<Checkpoints>) -> Result<()> {
        let board = self.run.tensorboard.as_ref().map(|folder| TensorBoard::create(folder, &self.history));
        self.tensorboard = board.transpose()?;
        let (count, steps) = (self.returns.len() as u64, self.run.steps);
        let total = steps.div_ceil(count).saturating_mul(count).max(self.step);
        let mut progress =
            if self.run.is_quiet { Progress::hidden() } else { Progress::new(total).starting_at(self.step) };
        let interrupt = checkpoints.is_some().then(Interrupt::watch);
        while !self.is_over() {
            self.advance()?;
            let is_validated =
                self.run.validation.is_some_and(|validation| self.has_passed(validation.every));
            if is_validated {
                self.validate()?;
            }
            progress.advance(count, || self.status());
            let Some(checkpoints) = &mut checkpoints else { continue };
            let is_interrupted = interrupt.as_ref().is_some_and(Interrupt::is_set);
            let is_due = checkpoints.interval().map_or(is_validated, |interval| self.has_passed(interval));
            if is_due || is_interrupted || self.is_over() {
                self.check_networks()?;
                checkpoints.save(&self.checkpoint()?)?;
            }
            if is_interrupted {
                return Err(Error::Interrupted { step: self.step });
            }
        }
        self.check_networks()?;
        // After the last checkpoint, so that a run which is extended is the run that never stopped.
        if self.history.series("val_return").last().is_none_or(|&(step, _)| step != self.step) {
            self.validate()?;
        }
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        if !self.best.is_empty() {
            self.learner.set_weights(Path::new("the best weights"), std::mem::take(&mut self.best))?;
        }
        self.tensorboard.as_mut().map_or(Ok(()), TensorBoard::flush)
    }

    /// An update with finite gradients may still overflow, which otherwise only the next step would show.
    fn check_networks(&self) -> Result<()> {
        self.learner.networks().map_or(Ok(()), |networks| networks.check(self.environments.observations()))
    }

    /// After a NaN or an infinity, takes back the latest update if that spoiled the networks.
    fn recover(&mut self) -> Result<()> {
        if let Some(networks) = self.learner.networks()
            && let Some(before) = &networks.before_update
            && self.check_networks().is_err()
        {
            networks.roll_back(before);
        }
        self.finish()
    }

    fn is_over(&self) -> bool {
        let is_solved =
            self.history.last("val_return").zip(self.run.goal).is_some_and(|(last, goal)| last >= goal);
        is_solved || self.step >= self.run.steps
    }

    /// Whether the latest steps reached a multiple of `interval`.
    fn has_passed(&self, interval: u64) -> bool {
        self.step % interval < self.returns.len() as u64
    }

    /// One step of each environment.
    fn advance(&mut self) -> Result<()> {
        let (seed, before) = (self.run.seed, self.step);
        self.step += self.returns.len() as u64;
        if let Some(schedule) = &self.run.schedule {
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
                let total = std::mem::take(&mut self.returns[copy]);
                self.record("return", before + 1 + copy as u64, total)?;
            }
        }
        let transition = |((observation, action), step)| Transition { observation, action, step };
        let transitions = observations.into_iter().zip(actions).zip(steps).map(transition).collect();
        let mut lesson =
            Lesson { step: self.step, random: Stream::Learning.at(seed, before), figures: Vec::new() };
        self.learner.learn(transitions, &mut lesson)?;
        lesson.figures.into_iter().try_for_each(|(name, value)| {
            check_finite(&[value as f32], || format!("the {name} is"))?;
            self.record(name, self.step, value)
        })
    }

    fn validate(&mut self) -> Result<()> {
        let Some(Validation { episodes, .. }) = self.run.validation else { return Ok(()) };
        let mean =
            evaluate(self.world, self.learner, episodes, Stream::ValidationEpisodes, self.run.seed)?.mean();
        if self.run.keeps_best
            && self.history.series("val_return").iter().all(|&(_, earlier)| earlier <= mean)
        {
            self.best = self.learner.weights();
        }
        self.record("val_return", self.step, mean)
    }

    fn record(&mut self, name: &str, step: u64, value: f64) -> Result<()> {
        self.history.record(name, step, value);
        self.tensorboard.as_mut().map_or(Ok(()), |board| board.scalar(name, step, value))
    }

    fn status(&self) -> String {
        let latest: Vec<f64> =
            self.history.series("return").iter().rev().take(SHOWN_RETURNS).map(|point| point.1).collect();
        let mean = (!latest.is_empty()).then(|| mean_and_deviation(&latest).0);
        let figures = [("return", mean), ("val_return", self.history.last("val_return"))];
        figures
            .iter()
            .filter_map(|&(name, value)| Some(format!("{name} {:.2}", value?)))
            .collect::<Vec<_>>()
            .join("  ")
    }

    /// What decides the course of the run, as `name: value` with commas between.
    fn settings(&self) -> String {
        let Run { seed, validation, keeps_best, .. } = self.run;
        let validation = validation
            .map_or("none".into(), |plan| format!("{} episodes every {}", plan.episodes, plan.every));
        let agent = format!("{:?}", self.learner.settings()).replace("Settings { ", ", ").replace(" }", "");
        format!("agent: {agent}, seed: {seed}, validate: {validation}, keep_best: {keeps_best}")
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let Environments { copies, observations, started, .. } = &self.environments;
        let mut episodes = Tensors::from([("observations".into(), matrix(observations, Device::CPU)?)]);
        for (at, copy) in copies.iter().enumerate() {
            let actions = DynTensor::from_slice(&copy.actions, &[1, copy.actions.len()], Device::CPU)?;
            episodes.insert(format!("actions.{at}"), actions);
        }
        let mut checkpoint = Checkpoint::new(self.step);
        checkpoint
            .put_text("settings", &self.settings())
            .put("history", self.history.state())
            .put("best", self.best.clone())
            .put("episodes", episodes)
            .put_counts("episode_seeds", &copies.iter().map(|copy| copy.seed).collect::<Vec<_>>())
            .put_counts("episodes_started", &[*started]);
        if let Some(device) = self.device() {
            checkpoint
                .put_text("platform", &platform(device)?)
                .put_text("kernel_choices", &device.kernel_choices());
        }
        self.learner.put(&mut checkpoint)?;
        Ok(checkpoint)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let (saved, settings) = (checkpoint.text("settings")?, self.settings());
        // By name, so that a checkpoint from before a setting existed still fits.
        let mut pairs = saved.split(", ").flat_map(|was| settings.split(", ").map(move |is| (was, is)));
        if let Some((was, is)) =
            pairs.find(|(was, is)| was != is && was.split(':').next() == is.split(':').next())
        {
            return Err(Error::Invalid(format!("is from a run with `{was}`, but this one has `{is}`")));
        }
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
        self.history = History::from_state(checkpoint.get("history"))?;
        (self.step, self.best) = (checkpoint.step(), checkpoint.get("best"));
        self.learner.restore(checkpoint)?;
        if let Some(device) = self.device().filter(|_| checkpoint.has("platform")) {
            device.restore_kernel_choices(&checkpoint.text("kernel_choices")?);
            let (was, is) = (checkpoint.text("platform")?, platform(device)?);
            if was != is {
                note(format!(
                    "the run used {was}, and resumes with {is}, so its results will not be bit-identical"
                ));
            }
        }
        Ok(())
    }

    /// A table has none.
    fn device(&self) -> Option<Device> {
        self.learner.networks().map(|networks| networks.main.device)
    }
}

/// What decides how results are rounded.
fn platform(device: Device) -> Result<String> {
    Ok(match device.is_cpu() {
        true => format!("{} threads at the level {}", cpu_threads(), cpu_level()?),
        false => device.name().into(),
    })
}
