//! One step of the optimizer. A step that fails changes nothing.
//!
//! Where it can, a GPU decides by itself whether to skip the update. The host reads that once the next step's passes are
//! queued, so the GPU has work all the while.

use super::Fit;
use super::check::{Check, Outcome};
use super::gradients::{Batch, StepLoss};
use crate::data::Place;
use crate::error::catching;
use crate::module::BufferSnapshot;
use crate::optim::{Schedule, clip_grad_value, grad_norm, scale_to_norm};
use crate::train::TrainingRun;
use crate::train::settings::LrPolicy;
use crate::{Error, Gradients, Result, Tensor};

/// A step whose passes are queued. Dropping it puts the buffers back.
pub(super) struct Step {
    /// It is counted from 1.
    pub number: u64,
    pub batches: Vec<Batch>,
    pub buffers: BufferSnapshot,
    pub lr: f64,
}

impl Step {
    pub fn in_context(number: u64) -> impl Fn(Error) -> Error + Copy {
        move |error| error.during(&format!("training stopped at step {number}"))
    }
}

/// A step whose update is queued too, but whose check has not been read.
pub(super) struct Unchecked {
    step: Step,
    check: Check,
    earlier_lr: f64,
    /// Whether the history's `loss` is due.
    pub logs: bool,
}

impl Fit<'_, '_> {
    pub(super) fn step(&mut self, run: &mut TrainingRun) -> Result<()> {
        let in_step = Step::in_context(run.step() + 1);
        let queued = self.queue_passes(run.step()).map_err(in_step);
        let (step, check, mut grads) = self.settle(run, queued)??;
        let (lr, norm, limit) = (step.lr, check.norm.clone(), self.norm_limit());
        if self.skips_by_itself(&check, &grads, lr) {
            let earlier_lr = self.optimizer.lr();
            catching(|| {
                scale_to_norm(self.learner.model(), &mut grads, &norm, limit);
                self.set_lr(lr);
                self.optimizer.step_unless(self.learner.model_mut(), &grads, &check.skip);
            })
            .map_err(in_step)?;
            self.unchecked = Some(Unchecked { step, check, earlier_lr, logs: false });
            run.advance(1);
            return Ok(());
        }

        let (step, outcome) = self.judge(step, check.wait(), Some(&grads))?;
        catching(|| {
            scale_to_norm(self.learner.model(), &mut grads, &norm, limit);
            self.set_lr(lr);
            self.optimizer.step(self.learner.model_mut(), &grads);
        })
        .map_err(in_step)?;
        run.advance(1);
        self.keep(run, step, outcome)?;
        if self.reducer.is_some() {
            // Only rank 0's buffers are saved, so no replica may train with any others.
            self.settings.replica().broadcast_buffers(self.learner.model())?;
        }
        Ok(())
    }

    fn queue_passes(&mut self, done: u64) -> Result<(Step, Check, Gradients)> {
        let batches = self.next_batches(done)?;
        let buffers = BufferSnapshot::of(self.learner.model());
        let (loss, grads, norm) = self.measure_gradients(&batches)?;
        let lr = match (&self.settings.lr, &self.plateau) {
            (LrPolicy::Scheduled(schedule), _) => schedule.lr(done as usize),
            (_, Some(plateau)) => plateau.lr(0),
            _ => self.optimizer.lr(),
        };
        let step = Step { number: done + 1, batches, buffers, lr };
        let check = catching(|| Check::start(&step, loss, norm, self.norm_limit()))??;
        Ok((step, check, grads))
    }

    /// The loss, the gradients once clipped by value, and their norm.
    pub(super) fn measure_gradients(
        &mut self,
        batches: &[Batch],
    ) -> Result<(StepLoss, Gradients, Tensor<()>)> {
        let (loss, mut grads) = self.gradients(batches)?;
        let norm = catching(|| {
            if let Some(limit) = self.settings.clip_value {
                clip_grad_value(self.learner.model(), &mut grads, limit);
            }
            grad_norm(self.learner.model(), &grads)
        })?;
        Ok((loss, grads, norm))
    }

    pub(super) fn norm_limit(&self) -> f64 {
        self.settings.clip_norm.unwrap_or(f64::INFINITY)
    }

    /// Reads the check of the step that still awaits it, if any. `later` is dropped before a failed step is undone.
    pub(super) fn settle<T>(&mut self, run: &mut TrainingRun, later: T) -> Result<T> {
        let Some(Unchecked { step, check, earlier_lr, logs }) = self.unchecked.take() else {
            return Ok(later);
        };
        match check.wait() {
            Ok(outcome) if !outcome.skips => {
                let number = step.number;
                self.keep(run, step, outcome)?;
                if logs { self.log(run, number).map(|()| later) } else { Ok(later) }
            }
            failed => {
                drop(later);
                // What the later step has found wrong is no news.
                _ = self.device.synchronize();
                self.uncount(earlier_lr);
                Err(self.judge(step, failed, None).err().expect("a step that was skipped has a fault"))
            }
        }
    }

    /// Whether the update can be queued before the check is read. Replicas must agree on the host first.
    fn skips_by_itself(&self, check: &Check, grads: &Gradients, lr: f64) -> bool {
        let device = check.skip.device();
        let is_on_one_gpu = !device.is_cpu() && grads.iter().all(|(_, grad)| grad.device() == device);
        is_on_one_gpu
            && self.reducer.is_none()
            && self.optimizer.can_skip()
            && lr.is_finite()
            && check.sees_all()
    }

    fn set_lr(&mut self, lr: f64) {
        if !matches!(self.settings.lr, LrPolicy::Constant) {
            self.optimizer.set_lr(lr);
        }
    }

    fn uncount(&mut self, earlier_lr: f64) {
        self.optimizer.uncount_step();
        self.set_lr(earlier_lr);
    }

    fn keep(&mut self, run: &mut TrainingRun, step: Step, Outcome { loss, norm, .. }: Outcome) -> Result<()> {
        step.buffers.keep();
        self.step_loss = loss;
        self.window_loss.add(loss);
        self.epoch_loss.add(loss);
        if self.settings.clip_norm.is_some() && step.number.is_multiple_of(self.settings.log_interval) {
            run.record_at("grad_norm", step.number, norm)?;
        }
        Ok(())
    }

    pub(super) fn log(&mut self, run: &mut TrainingRun, step: u64) -> Result<()> {
        run.record_at("loss", step, std::mem::take(&mut self.window_loss).value())?;
        run.record_at("lr", step, self.optimizer.lr())
    }

    /// The batches of the next step, which are fewer than usual at an epoch's end.
    fn next_batches(&mut self, step: u64) -> Result<Vec<Batch>> {
        let count = self.settings.accumulated;
        let (epoch, first) =
            ((step / self.steps_per_epoch) as usize, (step % self.steps_per_epoch) as usize * count);
        if first == 0 {
            self.batches = None;
        }
        let batches = self.batches.get_or_insert_with(|| self.train.epoch(epoch, first));
        let placed = |(batch, tensors): (usize, Result<_>)| {
            Ok(Batch {
                tensors: tensors?,
                step,
                index: batch - first,
                place: Place { epoch, batch },
                examples: self.train.positions(batch).len(),
            })
        };
        (first..first + count).zip(batches).map(placed).collect()
    }
}

/// After a panic or an error from elsewhere, too, the model and the optimizer are those of a whole step.
impl Drop for Fit<'_, '_> {
    fn drop(&mut self) {
        let Some(Unchecked { step, check, earlier_lr, .. }) = self.unchecked.take() else { return };
        if check.wait().is_ok_and(|outcome| !outcome.skips) {
            step.buffers.keep()
        } else {
            self.uncount(earlier_lr)
        }
    }
}
