//! Saving a run, and resuming it.

use super::best::Best;
use super::{RunState, TrainingRun};
use crate::notes::note;
use crate::report::History;
use crate::train::{Checkpoint, checkpoint_file};
use crate::{Device, Result};

const SETTINGS: &str = "trainer.plan";
const BEST_SCORE: &str = "trainer.best_score";
const STOPPING: &str = "trainer.stopping";
const KERNELS: &str = "trainer.kernels";
const PLATFORM: &str = "trainer.platform";

/// What decides how a run's results are rounded.
pub(in crate::train) struct Platform {
    device: Device,
    description: String,
}

impl Platform {
    pub fn of(device: Device, replicas: usize) -> Self {
        let (level, threads) = (crate::cpu_level().unwrap_or_default(), crate::cpu_threads());
        let each =
            if device.is_cpu() { format!("{threads} threads at the level {level}") } else { "a GPU".into() };
        let description = if replicas == 1 { each } else { format!("{replicas} replicas, each with {each}") };
        Self { device, description }
    }

    /// The platform that wrote `checkpoint`, if it is known to be another.
    pub fn other_in(&self, checkpoint: &Checkpoint) -> Option<String> {
        checkpoint.text(PLATFORM).ok().filter(|saved| *saved != self.description)
    }

    fn save(&self, checkpoint: &mut Checkpoint) {
        checkpoint.put_text(PLATFORM, &self.description);
        if !self.device.is_cpu() {
            checkpoint.put_text(KERNELS, &self.device.kernel_choices());
        }
    }
}

impl TrainingRun {
    /// Writes a checkpoint, if this replica keeps them.
    pub(super) fn save(&mut self, state: &dyn RunState) -> Result<()> {
        let is_first = self.is_first();
        let Some(checkpoints) = self.options.checkpoints.as_mut().filter(|_| is_first) else { return Ok(()) };
        let (mut checkpoint, best) = (Checkpoint::new(self.step), &self.best);
        checkpoint
            .put_text(SETTINGS, &self.options.settings.to_json())
            .put_numbers(BEST_SCORE, &[best.score])
            .put_counts(STOPPING, &[best.step, best.stalled_for, self.is_stopped.into()])
            .put("history", self.history.state());
        self.platform.iter().for_each(|platform| platform.save(&mut checkpoint));
        state.save(&mut checkpoint)?;
        let (mut weights, base) = (best.weights.clone(), checkpoint.base_of("model"));
        weights.retain(|name, _| !base.contains_key(name));
        checkpoint.put("best", weights);
        // A resumed run recognises its event file by the points in it.
        self.tensorboard.iter_mut().try_for_each(|board| board.flush())?;
        checkpoints.save(&checkpoint).map(drop)
    }

    /// Rank 0 reads the checkpoint and broadcasts it, so the machines need share no files.
    pub(super) fn resume(&mut self, state: &mut dyn RunState) -> Result<()> {
        let (replica, mut bytes) = (self.options.replica.clone(), Vec::new());
        if self.is_first()
            && let Some(mut checkpoints) = self.options.checkpoints.take()
        {
            let found = checkpoints.restore(|checkpoint| {
                let mut checkpoint = checkpoint.clone();
                state.upgrade(&mut checkpoint)?;
                self.restore(state, &checkpoint).map(|()| checkpoint)
            })?;
            self.options.checkpoints = Some(checkpoints);
            if let Some(checkpoint) = found.filter(|_| replica.count() > 1) {
                bytes = checkpoint_file::encode(&checkpoint)?;
            }
        }
        if replica.count() > 1 {
            replica.broadcast(&mut bytes)?;
            if !self.is_first() && !bytes.is_empty() {
                self.restore(state, &checkpoint_file::decode("rank 0's checkpoint".as_ref(), &bytes)?)?;
            }
        }
        Ok(())
    }

    /// On an error the run and `state` are as they were.
    fn restore(&mut self, state: &mut dyn RunState, checkpoint: &Checkpoint) -> Result<()> {
        let difference = self.options.settings.check(&checkpoint.text(SETTINGS)?);
        difference.map_err(|problem| checkpoint.refuse(format!("is from another run: {problem}")))?;
        let [score] = checkpoint.exactly(BEST_SCORE)?;
        let [step, stalled_for, is_stopped] = checkpoint.exactly(STOPPING)?.map(i64::cast_unsigned);
        let history = History::from_state(checkpoint.get("history"))?;

        let mut before = Checkpoint::new(0);
        state.save(&mut before)?;
        state.restore(checkpoint).or_else(|refusal| state.restore(&before).and(Err(refusal)))?;

        (self.step, self.history, self.is_stopped) = (checkpoint.step(), history, is_stopped != 0);
        self.best = Best { score, step, stalled_for, weights: checkpoint.get("best") };
        if let base = checkpoint.base_of("model")
            && !base.is_empty()
            && !self.best.weights.is_empty()
        {
            self.best.weights.extend(state.weights().into_iter().filter(|(name, _)| base.contains_key(name)));
        }
        if self.options.keeps_best && self.best.weights.is_empty() {
            // The earlier best weights were not kept, so the search starts anew.
            self.best.score = f64::INFINITY;
        }
        let Some(platform) = &self.platform else { return Ok(()) };
        checkpoint.text(KERNELS).iter().for_each(|choices| platform.device.restore_kernel_choices(choices));
        if let Some(saved) = platform.other_in(checkpoint).filter(|_| self.is_first()) {
            note(format!(
                "this run was saved on {saved} and resumes on {}, so it will not be bit-identical to an unbroken one",
                platform.description
            ));
        }
        Ok(())
    }
}
