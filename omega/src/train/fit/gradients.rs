//! The loss and the gradients of one step, which are those of one batch however it is cut.

use super::{Fit, Mean};
use crate::data::Place;
use crate::error::catching;
use crate::tape::Backprop;
use crate::tensor::Download;
use crate::train::blame::blame_refusal;
use crate::train::evaluate::moved;
use crate::train::pool::{Loss, Part, Pool};
use crate::train::replay::Replays;
use crate::{Ctx, DynTensor, Error, Gradients, Random, Result};

/// This replica's share of one batch.
pub(super) struct Batch {
    pub tensors: Vec<DynTensor>,
    /// How many steps are done, and which of the next one's batches this is.
    pub step: u64,
    pub index: usize,
    pub place: Place,
    pub examples: usize,
}

/// The loss of a step.
pub(super) enum StepLoss {
    /// That of its one batch, which has not been read.
    Queued(Loss),
    /// That of all replicas on replica 0, and 0 on the others.
    Pooled(Mean),
}

/// The gradients of `loss` times its weight. A graph may have computed them already.
fn weighted_gradients(loss: &Loss, replayed: Option<Gradients>) -> Gradients {
    let (value, weight) = (&loss.value, loss.weight());
    let Some(mut grads) = replayed else {
        return Backprop::new().run_from(&[(value, &weight.cast(value.dtype()).reshape(value.dims()))]);
    };
    grads.update(|grad| grad * weight.cast(grad.dtype()).to(grad.device()));
    grads
}

impl Fit<'_, '_> {
    pub(super) fn gradients(&mut self, batches: &[Batch]) -> Result<(StepLoss, Gradients)> {
        match (batches, &self.reducer) {
            ([batch], None) => self.of_one(batch),
            _ => self.pooled(batches),
        }
    }

    fn of_one(&mut self, batch: &Batch) -> Result<(StepLoss, Gradients)> {
        let replays = self.settings.replays_graphs || self.replays.covers(&batch.tensors);
        let before = matches!(self.replays, Replays::Undecided).then(|| self.device.used_bytes());
        let (loss, replayed) = self.pass(batch, &self.context(batch), replays)?;
        let activations = before.map(|before| self.device.used_bytes().saturating_sub(before));
        let grads = replayed.map_or_else(|| catching(|| Backprop::new().run(&loss.value)), Ok)?;
        if let Some(activations) = activations {
            let bytes = activations + grads.iter().map(|(_, grad)| grad.array.bytes()).sum::<usize>();
            self.replays = Replays::after(&batch.tensors, bytes, self.device);
        }
        Ok((StepLoss::Queued(loss.summary()), grads))
    }

    fn pooled(&mut self, batches: &[Batch]) -> Result<(StepLoss, Gradients)> {
        // While each loss is one mean, its gradients times its count can be summed before the others' counts are known.
        let (mut pool, mut weighted_sum, mut last) = (Pool::default(), Some(Gradients::new()), None);
        let own: Vec<_> = batches.iter().filter(|batch| batch.examples > 0).collect();
        for (done, &batch) in own.iter().enumerate() {
            let replays = self.settings.replays_graphs && self.learner.is_one_mean();
            let (mut loss, mut replayed) = self.pass(batch, &self.context(batch), replays)?;
            if replayed.is_some() && !self.learner.is_one_mean() {
                (loss, replayed) = self.pass(batch, &self.context(batch).replay(), false)?;
            }
            assert!(
                replayed.is_some() || loss.value.is_tracked(),
                "fit: the loss depends on no parameter that trains"
            );
            let download = Download::start(&loss.tensors())?;
            // The last batch's backward pass waits for the counts, and so overlaps with the exchange of gradients. On a
            // lone GPU there is none, and the pass keeps the GPU busy while the counts are read.
            let (is_last, adds_up) = (done + 1 == own.len(), weighted_sum.is_some() && loss.is_one_mean());
            let is_lone_gpu = !self.device.is_cpu() && self.reducer.is_none();
            let waits = is_last && replayed.is_none() && !(is_lone_gpu && adds_up);
            weighted_sum.take_if(|_| !waits && !adds_up);
            let grads =
                (!waits && adds_up).then(|| catching(|| weighted_gradients(&loss, replayed))).transpose()?;
            let part = self.read(loss, download, batch)?;
            pool.add(&part);
            if let (Some(sum), Some(grads)) = (&mut weighted_sum, grads.filter(|_| part.weight() > 0.0)) {
                *sum += grads;
            }
            last = is_last.then_some((part, waits));
        }
        let pool = pool.over(self.settings.replica())?;

        let waiting = last.as_ref().filter(|(_, waits)| *waits).map(|(part, _)| part);
        let mut grads = Gradients::new();
        match weighted_sum.filter(|_| pool.is_alike()) {
            Some(sum) => {
                grads = sum;
                grads.scale(pool.weight().recip() as f32);
            }
            // Terms with counts of their own: the earlier batches run again, now that all are known.
            None => {
                for &batch in &own[..own.len() - usize::from(waiting.is_some())] {
                    let (loss, _) = self.pass(batch, &self.context(batch).replay(), false)?;
                    let download = Download::start(&loss.tensors())?;
                    let part = self.read(loss, download, batch)?;
                    grads +=
                        catching(|| pool.share_of(&part).map(|share| share.backward()))?.unwrap_or_default();
                }
            }
        }
        let grads = catching(|| match (&mut self.reducer, waiting.and_then(|part| pool.share_of(part))) {
            (Some(reducer), share) => reducer.backward(share.as_ref(), 1.0, grads),
            (None, share) => Ok(grads + share.map(|share| share.backward()).unwrap_or_default()),
        })??;
        // Replica 0 has a part of every batch.
        let loss = last
            .filter(|_| self.settings.replica().rank() == 0)
            .map(|(part, _)| Mean::of(pool.loss(&part), pool.weight()));
        Ok((StepLoss::Pooled(loss.unwrap_or_default()), grads))
    }

    fn read(&self, loss: Loss, download: Download, batch: &Batch) -> Result<Part> {
        let copies = download.wait().map_err(|error| self.blame(error, batch))?;
        Ok(loss.read_from(&mut copies.into_iter()))
    }

    pub(super) fn blame(&self, error: Error, batch: &Batch) -> Error {
        blame_refusal(error, self.learner, &self.train, batch.place)
    }

    /// The loss of one batch, and its gradients too if it `replays` a graph.
    fn pass(&mut self, batch: &Batch, cx: &Ctx, replays: bool) -> Result<(Loss, Option<Gradients>)> {
        let outcome = catching(|| {
            let tensors = moved(&batch.tensors, self.device);
            let count = self.learner.count(&batch.tensors);
            if replays {
                let (loss, grads) = self.learner.replay(&tensors, batch.examples, count, cx);
                return (loss, Some(grads));
            }
            (self.learner.measure(&tensors, batch.examples, count, cx).0, None)
        });
        outcome.map_err(|error| self.blame(error, batch))
    }

    /// Each batch of a step on each replica has its own random numbers. The first has those of a hand-written loop.
    fn context(&self, batch: &Batch) -> Ctx {
        let replica = self.settings.replica();
        let seed = match batch.index * replica.count() + replica.rank() {
            0 => self.seed,
            other => Random::new(self.seed).fork(other as u64).bits(),
        };
        self.settings.apply(Ctx::train_step(seed, batch.step as usize))
    }
}
