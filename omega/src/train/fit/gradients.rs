//! The loss and the gradients of one step, which are those of one batch however it is cut.

use super::{Fit, Mean};
use crate::data::Place;
use crate::error::catching;
use crate::tape::Backprop;
use crate::train::blame::blame_refusal;
use crate::train::evaluate::moved;
use crate::train::pool::{Part, Pool, read};
use crate::{Ctx, DynTensor, Gradients, Random, Result};

/// This replica's share of one batch.
pub(super) struct Batch {
    pub tensors: Vec<DynTensor>,
    /// How many steps are done, and which of the next one's batches this is.
    pub step: u64,
    pub index: usize,
    pub place: Place,
    pub examples: usize,
}

/// The gradients of `part` times its weight. A graph may have computed them already.
fn weighted_gradients(part: &Part, replayed: Option<Gradients>) -> Gradients {
    let weight = part.weight() as f32;
    let Some(mut grads) = replayed else { return Backprop::new().run_weighted(&part.loss, weight) };
    grads.scale(weight);
    grads
}

impl Fit<'_, '_> {
    /// The loss is that of all replicas on replica 0, and 0 on the others.
    pub(super) fn gradients(&mut self, batches: &[Batch]) -> Result<(Mean, Gradients)> {
        if let ([batch], None) = (batches, &self.reducer) {
            let (part, replayed) = self.pass(batch, &self.context(batch), self.settings.replays_graphs)?;
            let grads = replayed.map_or_else(|| catching(|| Backprop::new().run(&part.loss)), Ok)?;
            return Ok((Mean::of(read(&part.loss), part.weight()), grads));
        }

        // While each loss is one mean, its gradients times its count can be summed before the others' counts are known.
        let (mut pool, mut weighted_sum, mut last) = (Pool::default(), Some(Gradients::new()), None);
        let own: Vec<_> = batches.iter().filter(|batch| batch.examples > 0).collect();
        for (done, &batch) in own.iter().enumerate() {
            let replays = self.settings.replays_graphs && self.learner.is_one_mean();
            let (mut part, mut replayed) = self.pass(batch, &self.context(batch), replays)?;
            if replayed.is_some() && !self.learner.is_one_mean() {
                (part, replayed) = self.pass(batch, &self.context(batch).replay(), false)?;
            }
            assert!(
                replayed.is_some() || part.loss.is_tracked(),
                "fit: the loss depends on no parameter that trains"
            );
            pool.add(&part);
            // The last batch's backward pass waits for the counts, and so overlaps with the exchange of gradients.
            let is_last = done + 1 == own.len();
            let waits = is_last && replayed.is_none();
            if !waits {
                weighted_sum.take_if(|_| !part.is_one_mean());
                if let Some(sum) = weighted_sum.as_mut().filter(|_| part.weight() > 0.0) {
                    *sum += catching(|| weighted_gradients(&part, replayed))?;
                }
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
                    let (part, _) = self.pass(batch, &self.context(batch).replay(), false)?;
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
        Ok((loss.unwrap_or_default(), grads))
    }

    /// The loss of one batch, and its gradients too if it `replays` a graph.
    fn pass(&mut self, batch: &Batch, cx: &Ctx, replays: bool) -> Result<(Part, Option<Gradients>)> {
        let outcome = catching(|| {
            let tensors = moved(&batch.tensors, self.device);
            let count = self.learner.count(&batch.tensors);
            if replays {
                let (part, grads) = self.learner.replay(&tensors, batch.examples, count, cx);
                return (part, Some(grads));
            }
            (self.learner.measure(&tensors, batch.examples, count, cx).0, None)
        });
        outcome.map_err(|error| blame_refusal(error, self.learner, &self.train, batch.place))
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
