//! The trainer's loop.

mod check;
mod epoch;
mod gradients;
mod state;
mod step;

use self::step::Unchecked;
use super::learner::{Learner, Moment};
use super::provenance::Provenance;
use super::replay::Replays;
use super::run::Platform;
use super::settings::{Length, LrPolicy, Settings};
use super::{Event, TrainingRun};
use crate::data::{Epoch, Feed};
use crate::notes::note;
use crate::optim::{Optimizer, Plateau};
use crate::parallel::Reducer;
use crate::report::History;
use crate::{Device, Error, Result};

/// One call of `Trainer::fit`.
struct Fit<'r, 'a> {
    learner: &'r mut (dyn Learner + 'a),
    optimizer: &'r mut (dyn Optimizer + 'a),
    settings: &'r mut Settings<'a>,
    /// This replica's shard of the training data.
    train: Feed,
    /// Known if this replica keeps checkpoints.
    provenance: Option<Provenance>,
    /// Whether the checkpoint that it resumed from was validated on other data.
    has_new_validation: bool,
    seed: u64,
    device: Device,
    steps_per_epoch: u64,
    total_steps: u64,
    /// What is left of this epoch.
    batches: Option<Epoch>,
    /// The loss of the last step, of those since the history's last `loss`, and of those since its last `train_loss`.
    step_loss: Mean,
    window_loss: Mean,
    epoch_loss: Mean,
    plateau: Option<Plateau>,
    reducer: Option<Reducer>,
    replays: Replays,
    unchecked: Option<Unchecked>,
}

/// A weighted mean.
#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    weight: f64,
}

impl Mean {
    /// A value that is not finite stays so, whatever its weight.
    fn of(value: f64, weight: f64) -> Self {
        Self { sum: value * weight, weight }
    }

    fn add(&mut self, other: Self) {
        *self = Self { sum: self.sum + other.sum, weight: self.weight + other.weight };
    }

    /// It is 0 if nothing counted, as a loss is.
    fn value(self) -> f64 {
        if self.weight == 0.0 { 0.0 } else { self.sum / self.weight }
    }
}

#[track_caller]
pub(super) fn fit<'a>(
    learner: &mut (dyn Learner + 'a),
    optimizer: &mut (dyn Optimizer + 'a),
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
    let total_steps = match settings.length {
        Length::Epochs(epochs) => steps_per_epoch.saturating_mul(epochs as u64),
        Length::Steps(steps) => steps as u64,
    };
    let seed = settings.seed.or(train.seed).unwrap_or(0);
    let (watched, should_rise) = settings.watched_series();
    let mut options = settings.run.clone();
    options.steps = total_steps;
    // These make a step's number mean the same batches and random numbers.
    let options = if should_rise { options.maximize(&watched) } else { options.minimize(&watched) }
        .setting("examples", train.examples)
        .setting("batch size", train.size)
        .setting("shuffling seed", train.seed)
        .setting("drop_last", train.drops_last)
        .setting("accumulate", settings.accumulated)
        .setting("seed", seed);
    let (replica, device) = (settings.replica(), learner.model().device());
    let mut fit = Fit {
        train: settings.shard(train),
        provenance: (options.checkpoints.is_some() && replica.rank() == 0).then(|| {
            Provenance::of(train, settings.validation.as_ref(), Platform::of(device, replica.count()))
        }),
        has_new_validation: false,
        seed,
        device,
        steps_per_epoch,
        total_steps,
        batches: None,
        step_loss: Mean::default(),
        window_loss: Mean::default(),
        epoch_loss: Mean::default(),
        plateau: if let LrPolicy::Plateau(plateau) = &settings.lr { Some(plateau.clone()) } else { None },
        reducer: (replica.count() > 1).then(|| Reducer::new(replica, learner.model())),
        replays: Replays::None,
        unchecked: None,
        learner,
        optimizer,
        settings,
    };
    let mut run = options.start(&mut fit)?;
    fit.prepare(&mut run)?;
    fit.train(&mut run)?;
    fit.check_scores(&run)?;
    run.finish(&mut fit)
}

impl Fit<'_, '_> {
    /// The epoch of the latest step, counted from 1.
    fn epoch(&self, run: &TrainingRun) -> u64 {
        run.step().div_ceil(self.steps_per_epoch)
    }

    /// Gives every replica rank 0's model, and its verdict on the validation data.
    fn prepare(&mut self, run: &mut TrainingRun) -> Result<()> {
        let (replica, mut is_new) = (self.settings.replica(), [f64::from(self.has_new_validation)]);
        if replica.count() > 1 {
            replica.broadcast_params(self.learner.model())?;
            replica.broadcast_buffers(self.learner.model())?;
            replica.sum(&mut is_new)?;
        }
        if self.has_new_validation {
            note(
                "the validation data are not those of the saved run, so the search for the best score starts anew",
            );
        }
        if is_new[0] > 0.0 {
            run.reset_best();
        }
        self.replays = Replays::new(self.learner, self.total_steps.saturating_sub(run.step()));
        Ok(())
    }

    fn train(&mut self, run: &mut TrainingRun) -> Result<()> {
        while !run.is_over() {
            self.step(run)?;
            if self.learner.has_step_callbacks() {
                self.settle(run, ())?;
                self.call_back(run, Moment::Step, self.step_loss.value())?;
            }
            // A callback may have stopped one replica, and then all of them validate.
            run.synchronize()?;
            let interval = self.settings.validation_interval.unwrap_or(self.steps_per_epoch);
            let ends_epoch = run.has_passed(interval) || run.is_over();
            if ends_epoch || run.will_save() {
                self.settle(run, ())?;
            }
            if ends_epoch || run.has_passed(self.settings.log_interval) {
                match &mut self.unchecked {
                    Some(unchecked) => unchecked.logs = true,
                    None => self.log(run, run.step())?,
                }
            }
            if ends_epoch {
                self.end_epoch(run)?;
            }
            run.end_step(self)?;
        }
        Ok(())
    }

    fn call_back(&mut self, run: &mut TrainingRun, moment: Moment, loss: f64) -> Result<()> {
        let (step, epoch, history) = (run.step(), self.epoch(run), run.history());
        let mut event = Event { step, epoch, loss, history, records: Vec::new(), stops: false };
        self.learner.call_back(moment, &mut event)?;
        let Event { records, stops, .. } = event;
        if stops {
            run.stop();
        }
        records.iter().try_for_each(|(name, value)| run.record(name, *value))
    }
}
