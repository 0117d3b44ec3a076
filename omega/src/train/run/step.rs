//! One step of the optimizer. A step that fails changes nothing.

use super::Run;
use super::gradients::Batch;
use crate::data::Place;
use crate::error::catching;
use crate::module::BufferSnapshot;
use crate::optim::Schedule;
use crate::train::blame::not_finite_row;
use crate::train::settings::Rate;
use crate::train::standing::Mean;
use crate::{Error, Result};

impl Run<'_, '_> {
    pub(super) fn step(&mut self) -> Result<()> {
        let step = self.standing.step + 1;
        let in_step = |error: Error| error.during(&format!("training stopped at step {step}"));
        let batches = self.next_batches().map_err(in_step)?;
        let buffers = BufferSnapshot::of(&|visitor| self.learner.visit(visitor));
        let (loss, mut grads) = self.gradients(&batches).map_err(in_step)?;

        // Every replica has the same gradients, but buffers of its own.
        let spoilt = catching(|| buffers.spoilt()).map_err(in_step)?;
        let mut shared = [loss.sum, loss.weight, f64::from(spoilt.is_some())];
        self.settings.replica.sum(&mut shared)?;
        let loss = Mean { sum: shared[0], weight: shared[1] };
        let lr = match (&self.settings.rate, &self.standing.plateau) {
            (Rate::Scheduled(schedule), _) => Some(schedule.lr(self.standing.step as usize)),
            (_, plateau) => plateau.as_ref().map(|plateau| plateau.lr(0)),
        };
        let lr = self.learner.lr(lr);
        let norm = catching(|| self.learner.clip(&mut grads, self.settings.clip)).map_err(in_step)?;
        let clipped = self
            .settings
            .clip
            .norm
            .map_or(norm, |limit| if norm.is_finite() { norm.min(limit) } else { norm });
        let problem = if !loss.sum.is_finite() {
            Some(format!("the loss is {}", loss.sum))
        } else if shared[2] > 0.0 {
            Some(
                spoilt.map_or("a buffer of another replica".into(), |name| format!("the buffer `{name}`"))
                    + " would no longer be finite",
            )
        } else if !((clipped * clipped) as f32).is_finite() || !((clipped * lr) as f32).is_finite() {
            // Optimizers keep squares of gradients, and one that overflows would stop a weight for good.
            Some(self.learner.describe_bad_gradient(&grads, lr))
        } else {
            None
        };
        if let Some(problem) = problem {
            let row = batches.iter().find_map(|batch| not_finite_row(&self.train, batch.place));
            return Err(Error::NotFinite { step, what: problem + &row.unwrap_or_default() });
        }

        catching(|| self.learner.update(&grads)).map_err(in_step)?;
        buffers.keep();
        self.standing.step = step;
        self.latest = loss;
        self.standing.window.add(loss);
        self.standing.epoch.add(loss);
        if self.settings.clip.norm.is_some() && step.is_multiple_of(self.settings.log_interval) {
            self.record("grad_norm", norm)?;
        }
        if self.reducer.is_some() {
            // Only rank 0's buffers are saved, so no replica may train with any others.
            self.learner.broadcast_buffers(&self.settings.replica)?;
        }
        Ok(())
    }

    /// The batches of the next step, which are fewer than usual at an epoch's end.
    fn next_batches(&mut self) -> Result<Vec<Batch>> {
        let (step, count) = (self.standing.step, self.settings.accumulated);
        let (epoch, first) =
            ((step / self.steps_per_epoch) as usize, (step % self.steps_per_epoch) as usize * count);
        if first == 0 {
            self.batches = None;
        }
        let batches = self.batches.get_or_insert_with(|| self.train.epoch(epoch, first));
        let placed = |(batch, tensors): (usize, Result<_>)| {
            Ok(Batch {
                tensors: tensors?,
                place: Place { epoch, batch },
                examples: self.train.positions(batch).len(),
            })
        };
        (first..first + count).zip(batches).map(placed).collect()
    }
}
