//! One step of the optimizer. A step that fails changes nothing.

use super::gradients::Batch;
use super::{Fit, Mean};
use crate::data::Place;
use crate::error::catching;
use crate::module::{BufferSnapshot, is_finite};
use crate::optim::{Schedule, clip_grad_value, grad_norm, scale_to_norm};
use crate::train::TrainingRun;
use crate::train::blame::not_finite_row;
use crate::train::pool::read;
use crate::train::settings::LrPolicy;
use crate::{Error, Gradients, Result};

impl Fit<'_, '_> {
    pub(super) fn step(&mut self, run: &mut TrainingRun) -> Result<()> {
        let done = run.step();
        let in_step = |error: Error| error.during(&format!("training stopped at step {}", done + 1));
        let batches = self.next_batches(done).map_err(in_step)?;
        let buffers = BufferSnapshot::of(self.learner.model());
        let (loss, mut grads) = self.gradients(&batches).map_err(in_step)?;

        // Every replica has the same gradients, but buffers of its own.
        let bad_buffer = catching(|| buffers.newly_not_finite()).map_err(in_step)?;
        let mut shared = [loss.sum, loss.weight, f64::from(bad_buffer.is_some())];
        self.settings.replica().sum(&mut shared)?;
        let loss = Mean { sum: shared[0], weight: shared[1] };
        let lr = match (&self.settings.lr, &self.plateau) {
            (LrPolicy::Scheduled(schedule), _) => schedule.lr(done as usize),
            (_, Some(plateau)) => plateau.lr(0),
            _ => self.optimizer.lr(),
        };
        let (norm, clipped) = catching(|| self.clip(&mut grads)).map_err(in_step)?;
        let problem = if !loss.sum.is_finite() {
            Some(format!("the loss is {}", loss.sum))
        } else if shared[2] > 0.0 {
            let buffer = bad_buffer
                .map_or("a buffer of another replica".into(), |name| format!("the buffer `{name}`"));
            Some(buffer + " would no longer be finite")
        } else if !lr.is_finite() {
            Some(format!("the schedule's rate is {lr}"))
        } else if !((clipped * clipped) as f32).is_finite() || !((clipped * lr) as f32).is_finite() {
            // Optimizers keep squares of gradients, and one that overflows would stop a weight for good.
            Some(self.describe_bad_gradient(&grads, lr))
        } else {
            None
        };
        if let Some(problem) = problem {
            let row = batches.iter().find_map(|batch| not_finite_row(&self.train, batch.place));
            return Err(Error::not_finite(done + 1, problem + &row.unwrap_or_default()));
        }

        if !matches!(self.settings.lr, LrPolicy::Constant) {
            self.optimizer.set_lr(lr);
        }
        catching(|| self.optimizer.step(self.learner.model_mut(), &grads)).map_err(in_step)?;
        buffers.keep();
        run.advance(1);
        self.step_loss = loss;
        self.window_loss.add(loss);
        self.epoch_loss.add(loss);
        if self.settings.clip_norm.is_some() && run.has_passed(self.settings.log_interval) {
            run.record("grad_norm", norm)?;
        }
        if self.reducer.is_some() {
            // Only rank 0's buffers are saved, so no replica may train with any others.
            self.settings.replica().broadcast_buffers(self.learner.model())?;
        }
        Ok(())
    }

    /// Clips the gradients, and gives their norm from before and after clipping by norm.
    fn clip(&self, grads: &mut Gradients) -> (f64, f64) {
        let model = self.learner.model();
        if let Some(limit) = self.settings.clip_value {
            clip_grad_value(model, grads, limit);
        }
        let norm = grad_norm(model, grads);
        let value = read(norm.as_dyn());
        // Scaling by a norm that is not finite would turn every gradient into NaN, and hide which one was to blame.
        let Some(limit) = self.settings.clip_norm.filter(|_| value.is_finite()) else {
            return (value, value);
        };
        scale_to_norm(model, grads, &norm, limit);
        (value, value.min(limit))
    }

    /// Says which gradient no step can be taken with.
    fn describe_bad_gradient(&self, grads: &Gradients, lr: f64) -> String {
        let params = self.learner.model().named_params();
        let grads = || params.iter().filter_map(|(name, param)| Some((name, grads.get(param)?)));
        if let Some((name, _)) = grads().find(|(_, grad)| !is_finite(grad)) {
            return format!("the gradient of `{name}` is not finite");
        }
        let sizes = grads()
            .filter(|(_, grad)| !grad.is_empty())
            .map(|(name, grad)| (name, read(&grad.abs().max_all())));
        let (name, size) = sizes.max_by(|a, b| a.1.total_cmp(&b.1)).expect("their norm is not 0");
        format!("the gradient of `{name}` reaches {size:.1e}, and a step at the rate {lr:e} would overflow")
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
