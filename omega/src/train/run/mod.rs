//! The training loop.

mod epoch;
mod gradients;
mod resume;
mod step;

use super::evaluate::brief;
use super::learner::{Learner, Moment};
use super::provenance::Provenance;
use super::settings::{Length, Settings};
use super::standing::{Mean, Standing};
use super::{Event, Interrupt};
use crate::data::{Epoch, Feed};
use crate::parallel::Reducer;
use crate::report::{History, Progress, TensorBoard};
use crate::{Device, Error, Result};

struct Run<'r, 'a> {
    learner: &'r mut (dyn Learner + 'a),
    settings: &'r mut Settings<'a>,
    /// This replica's part of the training data.
    train: Feed,
    /// Known if this replica keeps checkpoints.
    provenance: Option<Provenance>,
    seed: u64,
    device: Device,
    steps_per_epoch: u64,
    total_steps: u64,
    standing: Standing,
    /// What is left of this epoch.
    batches: Option<Epoch>,
    /// The loss of the last step.
    latest: Mean,
    reducer: Option<Reducer>,
    progress: Progress,
    tensorboard: Option<TensorBoard>,
}

#[track_caller]
pub(super) fn fit<'a>(
    learner: &mut (dyn Learner + 'a),
    settings: &mut Settings<'a>,
    train: &Feed,
) -> Result<History> {
    if train.len() == 0 {
        return Err(Error::Invalid(format!("there is no batch to train on: {}", train.why_empty())));
    }
    if let Some(empty) = settings.validation.as_ref().filter(|validation| validation.len() == 0) {
        return Err(Error::Invalid(format!("there is no batch to validate on: {}", empty.why_empty())));
    }
    settings.classes = train.classes.clone();
    settings.validation.iter().try_for_each(|validation| settings.check_classes(validation))?;
    let steps_per_epoch = train.len().div_ceil(settings.accumulated) as u64;
    let seed = settings.seed.or(train.seed).unwrap_or(0);
    let keeps_checkpoints = settings.checkpoints.is_some() && settings.replica.rank() == 0;
    let mut run = Run {
        train: settings.shard(train),
        provenance: keeps_checkpoints.then(|| {
            Provenance::of(train, settings.validation.as_ref(), learner.device(), settings.replica.count())
        }),
        seed,
        device: learner.device(),
        steps_per_epoch,
        total_steps: match settings.length {
            Length::Epochs(epochs) => steps_per_epoch.saturating_mul(epochs as u64),
            Length::Steps(steps) => steps as u64,
        },
        standing: Standing::start(settings, train, seed),
        batches: None,
        latest: Mean::default(),
        reducer: (settings.replica.count() > 1).then(|| learner.reducer(&settings.replica)),
        progress: Progress::hidden(),
        tensorboard: None,
        learner,
        settings,
    };
    run.start()?;
    run.train()?;
    run.finish()
}

impl Run<'_, '_> {
    fn is_first(&self) -> bool {
        self.settings.replica.rank() == 0
    }

    fn is_over(&self) -> bool {
        self.standing.is_stopped || self.standing.step >= self.total_steps
    }

    /// The epoch of the latest step, counted from 1.
    fn epoch(&self) -> u64 {
        self.standing.step.div_ceil(self.steps_per_epoch)
    }

    fn start(&mut self) -> Result<()> {
        self.check_replicas()?;
        self.resume()?;
        if self.reducer.is_some() {
            self.learner.broadcast_params(&self.settings.replica)?;
            self.learner.broadcast_buffers(&self.settings.replica)?;
        }
        if !self.is_first() {
            return Ok(());
        }
        let Standing { step, history, .. } = &self.standing;
        if !self.settings.is_quiet {
            self.progress = Progress::new(self.total_steps).starting_at(*step);
        }
        if *step > 0 && self.is_over() {
            self.progress
                .line(&format!("this run had already ended at step {step}; to train anew, do not resume"));
        } else if *step > 0 {
            self.progress.line(&format!("resuming after step {step} of {}", self.total_steps));
        }
        let create = |folder| TensorBoard::create(folder, history);
        self.tensorboard = self.settings.tensorboard.as_ref().map(create).transpose()?;
        Ok(())
    }

    /// Replicas that cut other batches would train on some examples twice, and on others never.
    fn check_replicas(&self) -> Result<()> {
        if self.reducer.is_none() {
            return Ok(());
        }
        let plans = self.settings.replica.gather(self.standing.plan.to_string().as_bytes())?;
        let Some(rank) = plans.iter().position(|plan| *plan != plans[0]) else { return Ok(()) };
        let [first, other] = [0, rank].map(|rank| String::from_utf8_lossy(&plans[rank]));
        Err(Error::Replica(format!(
            "the replicas' runs differ: replica 0 has {first} where replica {rank} has {other}"
        )))
    }

    fn train(&mut self) -> Result<()> {
        let saves = self.settings.checkpoints.is_some();
        let interrupt = (saves && self.settings.handles_interrupts).then(Interrupt::watch);
        let is_signalled = || interrupt.as_ref().is_some_and(Interrupt::is_set);
        while !self.is_over() {
            self.step()?;
            if self.learner.has_callbacks() {
                self.call_back(Moment::Step, self.latest.value())?;
            }
            let is_interrupted = self.agree(is_signalled())?;
            let step = self.standing.step;
            let interval = self.settings.validation_interval.unwrap_or(self.steps_per_epoch);
            let ends_epoch = step.is_multiple_of(interval) || self.is_over();
            if ends_epoch || step.is_multiple_of(self.settings.log_interval) {
                self.log()?;
            }
            let (latest, window) = (self.latest, self.standing.window);
            self.progress.advance(1, || {
                format!("loss {}", brief(if window.weight > 0.0 { window } else { latest }.value()))
            });
            if ends_epoch {
                self.end_epoch()?;
                self.agree(false)?;
            }
            let is_due = self.settings.checkpoints.as_ref().is_some_and(|checkpoints| {
                checkpoints.is_due(step) || (ends_epoch && checkpoints.interval().is_none())
            });
            // Rank 0 alone may have been given checkpoints, so saving involves no other.
            if is_due || is_interrupted || self.is_over() {
                self.save()?;
            }
            // After the last step, no later one would notice a signal that came during the validation.
            if is_interrupted || self.is_over() && self.agree(is_signalled())? {
                // The first replica to return an error ends the job, so all wait for the checkpoint.
                self.agree(false)?;
                return Err(Error::Interrupted { step });
            }
        }
        Ok(())
    }

    /// Stops every replica if one has stopped, and tells whether one is interrupted.
    fn agree(&mut self, is_interrupted: bool) -> Result<bool> {
        let mut votes = [self.standing.is_stopped, is_interrupted].map(f64::from);
        if self.reducer.is_some() {
            self.settings.replica.sum(&mut votes)?;
        }
        self.standing.is_stopped = votes[0] > 0.0;
        Ok(votes[1] > 0.0)
    }

    fn record(&mut self, name: &str, value: f64) -> Result<()> {
        let Standing { step, history, .. } = &mut self.standing;
        history.record(name, *step, value);
        self.tensorboard.as_mut().map_or(Ok(()), |board| board.scalar(name, *step, value))
    }

    fn log(&mut self) -> Result<()> {
        let (loss, lr) = (std::mem::take(&mut self.standing.window).value(), self.learner.lr(None));
        self.record("loss", loss)?;
        self.record("lr", lr)
    }

    fn call_back(&mut self, moment: Moment, loss: f64) -> Result<()> {
        let (epoch, Standing { step, history, .. }) = (self.epoch(), &self.standing);
        let mut event = Event { step: *step, epoch, loss, history, records: Vec::new(), stops: false };
        self.learner.call_back(moment, &mut event)?;
        let Event { records, stops, .. } = event;
        self.standing.is_stopped |= stops;
        records.iter().try_for_each(|(name, value)| self.record(name, *value))
    }

    fn finish(mut self) -> Result<History> {
        self.check_scores()?;
        let best = &mut self.standing.best;
        if self.settings.keeps_best && !best.weights.is_empty() && best.step != self.standing.step {
            self.learner.set_weights(std::mem::take(&mut best.weights))?;
            self.progress.line(&format!("keeping the weights of step {}, which were the best", best.step));
        }
        Ok(self.standing.history)
    }
}
