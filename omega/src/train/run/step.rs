//! One step of the optimizer, over accumulated batches and replicas.

use super::Run;
use crate::optim::Schedule;
use crate::tape::Backprop;
use crate::train::evaluate::{moved, read};
use crate::train::learner::rows;
use crate::train::settings::Rate;
use crate::train::standing::Mean;
use crate::{Ctx, DynTensor, Error, Gradients, Random, Result};

/// The losses of one step, each with its weight.
pub(super) struct Unread {
    step: u64,
    losses: Vec<(DynTensor, f64)>,
}

impl Run<'_, '_> {
    pub(super) fn step(&mut self) -> Result<()> {
        let batches = self.next_batches()?;
        let is_whole = self.reducer.is_none() && batches.len() == 1;
        // A lone batch's weight only shapes the history's means, which is not worth a wait for its device.
        let weigh = |batch: &Vec<_>| {
            if is_whole || rows(batch) == 0.0 { rows(batch) } else { self.learner.weight(batch) }
        };
        let weights: Vec<f64> = batches.iter().map(weigh).collect();
        let mut total = [weights.iter().sum()];
        if self.reducer.is_some() {
            self.settings.replica.sum(&mut total)?;
        }

        let (mut grads, mut losses) = (Gradients::new(), Vec::new());
        for (part, (batch, &weight)) in batches.into_iter().zip(&weights).enumerate() {
            let share = if weight == 0.0 { 0.0 } else { (weight / total[0]) as f32 };
            let mut pending = None;
            if weight > 0.0 {
                let (batch, cx) = (moved(&batch, self.device), self.context(part));
                let loss = if self.settings.replays_graphs {
                    let (loss, mut more) = self.learner.replay(&batch, &cx);
                    if share != 1.0 {
                        more.scale(share);
                    }
                    grads += more;
                    loss
                } else {
                    pending.insert(self.learner.pass(&batch, &cx).swap_remove(0)).detach()
                };
                losses.push((loss, weight));
            }
            match (&mut self.reducer, pending) {
                (Some(reducer), loss) if part + 1 == weights.len() => {
                    grads = reducer.backward(loss.as_ref(), share, grads)?
                }
                (_, Some(loss)) if is_whole => grads = Backprop::new().run(&loss),
                (_, Some(loss)) => grads += (loss * share).backward(),
                (_, None) => {}
            }
        }

        self.unread.push(Unread { step: self.standing.step + 1, losses });
        // A lone GPU is left to run ahead until the next entry in the history.
        if self.device.is_cpu() || self.reducer.is_some() || self.learner.has_callbacks() {
            self.read_losses()?;
        }
        let lr = match (&self.settings.rate, &self.standing.plateau) {
            (Rate::Scheduled(schedule), _) => Some(schedule.lr(self.standing.step as usize)),
            (_, plateau) => plateau.as_ref().map(|plateau| plateau.lr(0)),
        };
        self.learner.lr(lr);
        let norm = self.learner.update(grads, self.settings.clip);
        self.standing.step += 1;
        if let Some(norm) = norm.filter(|_| self.standing.step.is_multiple_of(self.settings.log_interval)) {
            self.record("grad_norm", read(&norm))?;
        }
        if self.reducer.is_some() {
            // Only rank 0's buffers are saved, so no replica may train with any others.
            self.learner.broadcast_buffers(&self.settings.replica)?;
        }
        Ok(())
    }

    /// The batches of the next step, which are fewer than usual at an epoch's end.
    fn next_batches(&mut self) -> Result<Vec<Vec<DynTensor>>> {
        let (step, count) = (self.standing.step, self.settings.accumulated);
        let (epoch, within) =
            ((step / self.steps_per_epoch) as usize, (step % self.steps_per_epoch) as usize);
        if within == 0 {
            self.batches = None;
        }
        self.batches.get_or_insert_with(|| self.train.epoch(epoch, within * count)).take(count).collect()
    }

    /// Each batch of a step on each replica draws its own random numbers. The first draws a hand-written loop's.
    fn context(&self, part: usize) -> Ctx {
        let replica = &self.settings.replica;
        let seed = match part * replica.count() + replica.rank() {
            0 => self.seed,
            other => Random::new(self.seed).fork(other as u64).bits(),
        };
        self.settings.apply(Ctx::train_step(seed, self.standing.step as usize))
    }

    /// Adds the unread losses to the means, or stops at the first that is not finite.
    pub(super) fn read_losses(&mut self) -> Result<()> {
        for Unread { step, losses } in self.unread.drain(..) {
            let add = |[sum, total]: [f64; 2], (loss, weight): &(_, f64)| {
                [sum + read(loss) * weight, total + weight]
            };
            let mut totals = losses.iter().fold([0.0; 2], add);
            if self.reducer.is_some() {
                self.settings.replica.sum(&mut totals)?;
            }
            let [sum, weight] = totals;
            if !sum.is_finite() {
                return Err(Error::NotFinite { step, what: format!("the loss is {sum}") });
            }
            self.latest = Mean { sum, weight };
            self.standing.window.add(self.latest);
            self.standing.epoch.add(self.latest);
        }
        Ok(())
    }
}
