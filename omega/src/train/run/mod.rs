//! All that surrounds the steps of a training loop.

mod best;
mod options;
mod resume;
mod setting;
mod state;

pub use options::RunOptions;
pub(super) use resume::Platform;
pub use setting::Setting;
pub use state::{RunState, check_params};

use self::best::Best;
use super::Interrupt;
use crate::debug::partial_debug;
use crate::report::{History, Progress, TensorBoard};
use crate::{Error, Result};

/// A training loop's step count, history, progress, checkpoints, best weights, interruption and resuming.
///
/// [`Trainer`](super::Trainer) and the agents of reinforcement learning are loops around one, and so can yours be.
/// [`RunOptions::start`] makes it. It locks its folder of checkpoints and watches for Ctrl-C until it is dropped.
///
/// ```
/// use omega::prelude::*;
/// use omega::train::{Checkpoints, RunOptions};
///
/// # let folder = std::env::temp_dir().join(format!("omega-manual/run-{}", std::process::id()));
/// let mut state = (Linear::<2, 2>::new(), AdamW::new(0.1));
/// let checkpoints = Checkpoints::new(&folder).every(20).resume(true);
/// let mut run = RunOptions::new(100).setting("batch size", 8).checkpoints(checkpoints).start(&mut state)?;
/// while !run.is_over() {
///     let (model, optimizer) = &mut state;
///     let x = Tensor::<shape![Batch, 2]>::normal(&[8], run.step());
///     let loss = mse(&model.forward(x.clone(), &Ctx::train(run.step())), &x);
///     optimizer.step(model, &loss.backward());
///
///     run.advance(1);
///     run.record("loss", loss.item().into())?;
///     run.end_step(&state)?;
/// }
/// assert!(run.finish(&mut state)?.last("loss") < Some(0.01));
/// # std::fs::remove_dir_all(folder).unwrap();
/// # Ok::<(), omega::Error>(())
/// ```
#[must_use]
pub struct TrainingRun {
    options: RunOptions,
    step: u64,
    /// How many steps the latest `advance` counted.
    advanced: u64,
    history: History,
    best: Best,
    is_stopped: bool,
    is_interrupted: bool,
    /// Whether this step has ended an epoch.
    ends_epoch: bool,
    /// Whether the replicas have compared `is_stopped` and `is_interrupted` since this step or its epoch ended.
    is_synchronized: bool,
    /// `None` for a state with no model.
    platform: Option<Platform>,
    interrupt: Option<Interrupt>,
    progress: Progress,
    tensorboard: Option<TensorBoard>,
}

partial_debug!(TrainingRun { step, options });

impl TrainingRun {
    fn start(mut options: RunOptions, state: &mut dyn RunState) -> Result<Self> {
        options.settings.set("watched score", options.watched.as_str().into());
        let mut run = Self {
            platform: state.model().map(|model| Platform::of(model.device(), options.replica.count())),
            options,
            step: 0,
            advanced: 0,
            history: History::new(),
            best: Best::default(),
            is_stopped: false,
            is_interrupted: false,
            ends_epoch: false,
            is_synchronized: false,
            interrupt: None,
            progress: Progress::hidden(),
            tensorboard: None,
        };
        run.check_replicas()?;
        run.resume(state)?;
        if run.is_first() {
            run.start_reporting()?;
        }
        let options = &run.options;
        run.interrupt = (options.checkpoints.is_some() && options.handles_interrupts).then(Interrupt::watch);
        Ok(run)
    }

    /// Replicas with other settings could train on some examples twice, and on others never.
    fn check_replicas(&self) -> Result<()> {
        if self.options.replica.count() == 1 {
            return Ok(());
        }
        let all = self.options.replica.gather(self.options.settings.to_json().as_bytes())?;
        let Some(rank) = all.iter().position(|settings| *settings != all[0]) else { return Ok(()) };
        let [first, other] = [0, rank].map(|rank| String::from_utf8_lossy(&all[rank]));
        Err(Error::Replica(format!(
            "the replicas' runs differ: replica 0 has {first} where replica {rank} has {other}"
        )))
    }

    fn start_reporting(&mut self) -> Result<()> {
        let (step, steps) = (self.step, self.options.steps);
        if !self.options.is_quiet {
            self.progress = Progress::new(steps).starting_at(step);
        }
        if step > 0 && self.is_over() {
            self.line(&format!("this run had already ended at step {step}; to train anew, do not resume"));
        } else if step > 0 {
            self.line(&format!("resuming after step {step} of {steps}"));
        }
        let create = |folder| TensorBoard::create(folder, &self.history);
        self.tensorboard = self.options.tensorboard.as_ref().map(create).transpose()?;
        Ok(())
    }

    fn is_first(&self) -> bool {
        self.options.replica.rank() == 0
    }

    /// How many steps are done. Derive batches and random numbers from it, and a resumed run is bit-identical.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Whether the run has done its steps, has been stopped, or has reached its goal.
    pub fn is_over(&self) -> bool {
        self.is_stopped || self.step >= self.options.steps || self.has_reached_goal()
    }

    /// Counts steps as done: one, or as many as a batch of environments has taken together.
    pub fn advance(&mut self, steps: u64) {
        (self.step, self.advanced, self.is_synchronized) = (self.step + steps, steps, false);
    }

    /// Whether the latest [`advance`](Self::advance) reached or passed a multiple of `interval`.
    pub fn has_passed(&self, interval: u64) -> bool {
        self.step.checked_rem(interval).is_some_and(|beyond| beyond < self.advanced)
    }

    /// Adds a value at this step to the history, and to TensorBoard's file.
    pub fn record(&mut self, name: &str, value: f64) -> Result<()> {
        self.record_at(name, self.step, value)
    }

    /// [`record`](Self::record) for another step.
    pub fn record_at(&mut self, name: &str, step: u64, value: f64) -> Result<()> {
        self.history.record(name, step, value);
        self.tensorboard.as_mut().map_or(Ok(()), |board| board.scalar(name, step, value))
    }

    /// All that has been recorded, before the run was resumed too.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Prints a line above the progress bar, unless the run is quiet.
    pub fn line(&self, text: &str) {
        self.progress.line(text);
    }

    /// Ends the run after this step, on every replica and for good: resuming does not continue it.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// The last call of each step. It shows the progress, and saves a checkpoint if one is due.
    ///
    /// After Ctrl-C or `SIGTERM` it saves, and gives [`Error::Interrupted`].
    pub fn end_step(&mut self, state: &dyn RunState) -> Result<()> {
        self.progress.advance(self.advanced, || state.status(&self.history));
        if !self.is_synchronized {
            self.synchronize()?;
        }
        let saves = self.will_save();
        self.ends_epoch = false;
        // Rank 0 alone may have been given checkpoints, so saving involves no other replica.
        if saves {
            state.check(self.step)?;
            self.save(state)?;
        }
        if self.is_interrupted { self.check_interrupt() } else { Ok(()) }
    }

    /// Whether [`end_step`](Self::end_step) will check the state and save it, once the run is synchronized.
    pub(super) fn will_save(&self) -> bool {
        let is_due = self.options.checkpoints.as_ref().is_some_and(|checkpoints| {
            checkpoints.interval().map_or(self.ends_epoch, |interval| self.has_passed(interval))
        });
        is_due || self.is_interrupted || self.is_over()
    }

    /// Ends the run, and gives its history. With [`keep_best`](RunOptions::keep_best), `state` gets the best weights.
    ///
    /// If the run chose by a score that was never finite, that is [`Error::NotFinite`].
    pub fn finish(mut self, state: &mut dyn RunState) -> Result<History> {
        self.check_interrupt()?;
        if self.chooses_by_score() {
            self.check_scores(&String::new)?;
        }
        self.restore_best(state)?;
        self.tensorboard.iter_mut().try_for_each(TensorBoard::flush)?;
        Ok(self.history)
    }

    /// Tells every replica whether one has stopped or has been interrupted.
    pub(super) fn synchronize(&mut self) -> Result<()> {
        let mut votes =
            [self.is_stopped, self.interrupt.as_ref().is_some_and(Interrupt::is_set)].map(f64::from);
        if self.options.replica.count() > 1 {
            self.options.replica.sum(&mut votes)?;
        }
        [self.is_stopped, self.is_interrupted] = votes.map(|count| count > 0.0);
        self.is_synchronized = true;
        Ok(())
    }

    /// The first replica to return an error ends the job, so this also waits for rank 0's checkpoint.
    fn check_interrupt(&mut self) -> Result<()> {
        self.synchronize()?;
        if self.is_interrupted { Err(Error::Interrupted { step: self.step }) } else { Ok(()) }
    }
}
