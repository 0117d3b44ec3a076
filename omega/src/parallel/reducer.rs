//! A backward pass that sums its gradients over the replicas as it goes.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use rayon::ThreadPool;

use super::Replica;
use super::bucket::{Bucket, Row};
use super::group::Group;
use super::launch::pool;
use crate::module::{DynModule, DynParam};
use crate::tape::{Backprop, LeafId};
use crate::{Device, DynTensor, Gradients, Result};

const DEFAULT_BUCKET_BYTES: usize = 8 << 20;

/// Runs backward passes whose gradients are summed over all replicas.
///
/// The parameters are cut into buckets, last first. A bucket leaves as soon as its gradients are final and those
/// before it have left, while the pass goes on. Every replica ends with bit-identical sums.
pub struct Reducer {
    replica: Replica,
    params: Vec<(String, DynParam)>,
    bucket_bytes: usize,
    plan: Option<Plan>,
}

impl Reducer {
    /// A reducer for `model`'s parameters. They may be frozen, thawed or moved later, on all replicas alike.
    pub fn new(replica: &Replica, model: &dyn DynModule) -> Self {
        let params = if replica.count() > 1 { model.named_params() } else { Vec::new() };
        Self { replica: replica.clone(), params, bucket_bytes: DEFAULT_BUCKET_BYTES, plan: None }
    }

    /// Sets the size of a bucket, 8 MiB by default. Smaller ones leave sooner, and take more messages.
    #[must_use]
    pub fn bucket_bytes(self, bucket_bytes: usize) -> Self {
        Self { bucket_bytes, plan: None, ..self }
    }

    /// The sum over all replicas of `earlier` plus `weight` times the gradients of `loss`. It is a collective.
    ///
    /// For the mean over a batch, `weight` is this replica's share of the examples, and one that has none passes no
    /// `loss`. A parameter that gets no gradient on any replica has none in the result. Gradients of tensors
    /// outside the model are not summed.
    #[track_caller]
    pub fn backward(
        &mut self,
        loss: Option<&DynTensor>,
        weight: f32,
        mut earlier: Gradients,
    ) -> Result<Gradients> {
        if self.replica.count() == 1 {
            earlier += loss.map_or_else(Gradients::new, |loss| Backprop::new().run_weighted(loss, weight));
            return Ok(earlier);
        }
        self.refresh_plan()?;
        let plan = self.plan.as_ref().expect("the plan was just made");
        let mut pass = Pass::new(&self.replica.0, plan, loss, &mut earlier);
        if let Some(loss) = loss {
            let backprop = Backprop::new().on_final(|leaf, grad| pass.take(leaf, grad));
            let mut local = backprop.run_weighted(loss, weight);
            plan.places.keys().for_each(|&leaf| drop(local.remove(leaf)));
            earlier += local;
        }
        pass.finish(&mut earlier)?;
        Ok(earlier)
    }

    fn refresh_plan(&mut self) -> Result<()> {
        let basis: Vec<_> =
            self.params.iter().map(|(_, param)| (param.is_frozen(), param.device())).collect();
        if self.plan.as_ref().is_some_and(|plan| plan.basis == basis) {
            return Ok(());
        }
        let group = &self.replica.0;
        let describe = |(name, param): &(String, DynParam)| {
            format!("`{name}` {:?}{}", param.dims(), if param.is_frozen() { " frozen" } else { "" })
        };
        let described: Vec<_> = self.params.iter().map(describe).collect();
        group.agree_on_model("`Reducer::backward`, for a model that is new or has changed", &described)?;
        let trained = self.params.iter().rev().map(|(_, param)| param).filter(|param| !param.is_frozen());
        let buckets: Vec<_> = Bucket::fill(trained, self.bucket_bytes).into_iter().map(Arc::new).collect();
        let mut places = HashMap::new();
        for (bucket, filled) in buckets.iter().enumerate() {
            places.extend(filled.places.iter().enumerate().map(|(at, place)| (place.leaf, (bucket, at))));
        }
        let progress_thread = pool(1, format!("reducer {}", group.rank))?;
        self.plan = Some(Plan { basis, buckets, places, progress_thread });
        Ok(())
    }
}

impl fmt::Debug for Reducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reducer({:?})", self.replica)
    }
}

/// The buckets, which follow from the model alone and so are the same on every replica.
struct Plan {
    /// Whether each parameter was frozen, and where it was.
    basis: Vec<(bool, Device)>,
    buckets: Vec<Arc<Bucket>>,
    /// Each trained parameter's bucket, and its place there.
    places: HashMap<LeafId, (usize, usize)>,
    /// One thread, which reduces buckets in the order that it gets them.
    progress_thread: ThreadPool,
}

/// The buckets during one backward pass.
struct Pass<'a> {
    group: &'a Arc<Group>,
    plan: &'a Plan,
    /// The gradients so far, by bucket and place.
    grads: Vec<Vec<Option<DynTensor>>>,
    /// How many gradients each bucket still waits for.
    awaited: Vec<usize>,
    /// Where the sums of the buckets that have left will arrive.
    sent: Vec<Receiver<Result<Row>>>,
}

impl<'a> Pass<'a> {
    fn new(group: &'a Arc<Group>, plan: &'a Plan, loss: Option<&DynTensor>, earlier: &mut Gradients) -> Self {
        let so_far =
            |bucket: &Arc<Bucket>| bucket.places.iter().map(|place| earlier.remove(place.leaf)).collect();
        let grads = plan.buckets.iter().map(so_far).collect();
        // A parameter that this replica did not use holds up no bucket.
        let mut awaited = vec![0; plan.buckets.len()];
        for leaf in loss.map(DynTensor::leaves).unwrap_or_default() {
            if let Some(&(bucket, _)) = plan.places.get(&leaf) {
                awaited[bucket] += 1;
            }
        }
        Self { group, plan, grads, awaited, sent: Vec::new() }
    }

    fn take(&mut self, leaf: LeafId, grad: &DynTensor) {
        let Some(&(bucket, at)) = self.plan.places.get(&leaf) else { return };
        assert!(self.awaited[bucket] > 0, "backward reports each leaf under the loss once, and no other");
        let slot = &mut self.grads[bucket][at];
        *slot = Some(slot.take().map_or_else(|| grad.clone(), |earlier| earlier + grad));
        self.awaited[bucket] -= 1;
        // The last bucket has nothing left to overlap with, so it stays on this thread.
        while self.group.can_overlap()
            && self.sent.len() + 1 < self.awaited.len()
            && self.awaited[self.sent.len()] == 0
        {
            let (reduce, (sender, receiver)) = (self.reduction(self.sent.len()), channel());
            self.plan.progress_thread.spawn_fifo(move || _ = sender.send(reduce()));
            self.sent.push(receiver);
        }
    }

    fn reduction(&mut self, bucket: usize) -> impl FnOnce() -> Result<Row> + use<> {
        let (group, grads) = (Arc::clone(self.group), std::mem::take(&mut self.grads[bucket]));
        let bucket = Arc::clone(&self.plan.buckets[bucket]);
        move || {
            let sum = bucket.pack(grads).and_then(|row| group.all_reduce(&bucket.label, row));
            // Or the progress thread's next bucket would be taken for this one.
            sum.map_err(|error| group.fail(format!("replica {} failed: {error}", group.rank)))
        }
    }

    fn finish(mut self, sums: &mut Gradients) -> Result<()> {
        for (at, bucket) in self.plan.buckets.iter().enumerate() {
            let row = match self.sent.get(at) {
                Some(sum) => sum.recv().expect("the progress thread answers"),
                None => self.reduction(at)(),
            };
            bucket.unpack(&row?, sums)?;
        }
        Ok(())
    }
}
