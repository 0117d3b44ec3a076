//! Cutting a data set into batches, epoch after epoch.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::prefetch::Prefetch;
use super::{Dataset, Fingerprint, Samples};
use crate::debug::partial_debug;
use crate::error::catching;
use crate::{Device, DynTensor, Key, Random, Result, Tensors};

/// Apart from the streams of plain seeds and of splits, so that one seed can serve them all.
const SHUFFLE_STREAM: u64 = 2;

type Fetch = dyn Fn(&Samples) -> Result<Vec<DynTensor>> + Send + Sync;

/// Batches of type `B`, from [`Dataset::batches`].
///
/// A loader holds no position: a batch follows from the seed, the epoch and its number, however many workers
/// there are. Printing one gives a summary.
pub struct Loader<B> {
    pub(crate) feed: Feed,
    batch: PhantomData<fn() -> B>,
}

/// A loader without its type.
#[derive(Clone)]
pub(crate) struct Feed {
    fetch: Arc<Fetch>,
    fingerprint: Arc<dyn Fn(&mut Fingerprint) + Send + Sync>,
    pub examples: usize,
    /// See [`Dataset::class_names`].
    pub classes: Option<Arc<[String]>>,
    pub size: usize,
    pub seed: Option<u64>,
    pub drops_last: bool,
    workers: usize,
    device: Option<Device>,
    /// This replica's number, and how many there are.
    pub shard: (usize, usize),
}

impl<B: Tensors> Loader<B> {
    #[track_caller]
    pub(super) fn new(data: impl Dataset<Batch = B>, size: usize) -> Self {
        assert!(size > 0, "batches: a batch must hold at least one example");
        let examples = data.len();
        let classes = data.class_names().map(Arc::from);
        let (data, rows) = (Arc::new(data), move || Vec::from_iter(0..examples));
        let source = Arc::clone(&data);
        let fetch = Arc::new(move |samples: &Samples| source.batch(samples).map(|batch| batch.to_list()));
        let feed = Feed {
            fetch,
            fingerprint: Arc::new(move |into| data.fingerprint(&rows(), into)),
            examples,
            classes,
            size,
            seed: None,
            drops_last: false,
            workers: 0,
            device: None,
            shard: (0, 1),
        };
        Self { feed, batch: PhantomData }
    }

    /// Makes this a loader for training: each epoch has a new order, and the data set's augmentation is on.
    pub fn shuffled(mut self, seed: u64) -> Self {
        self.feed.seed = Some(seed);
        self
    }

    /// Leaves out an epoch's last batch if it is smaller than the others.
    pub fn drop_last(mut self) -> Self {
        self.feed.drops_last = true;
        self
    }

    /// Makes batches ahead of time on this many threads. With 0, the default, each is made when it is asked for.
    pub fn workers(mut self, count: usize) -> Self {
        self.feed.workers = count;
        self
    }

    /// Moves each batch to `device`. A trainer does that by itself.
    pub fn device(mut self, device: Device) -> Self {
        self.feed.device = Some(device);
        self
    }

    /// Gives only replica `rank`'s part of each batch, of `count` parts. A trainer does that by itself.
    ///
    /// Parts differ by at most one example. One is empty where a batch has fewer examples than there are replicas.
    #[track_caller]
    pub fn shard(mut self, rank: usize, count: usize) -> Self {
        assert!(rank < count, "shard: there is no rank {rank} among {count}");
        self.feed.shard = (rank, count);
        self
    }

    /// The number of batches in an epoch.
    pub fn len(&self) -> usize {
        self.feed.len()
    }

    /// Whether an epoch has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of examples in the data set.
    pub fn examples(&self) -> usize {
        self.feed.examples
    }

    /// The names of the labels' classes, by number, if the data set has them.
    pub fn class_names(&self) -> Option<&[String]> {
        self.feed.classes.as_deref()
    }

    /// The batches of the epoch with this number, from 0. `skip` costs nothing before the first is taken.
    pub fn epoch(&self, epoch: usize) -> Batches<B> {
        Batches { epoch: self.feed.epoch(epoch, 0), batch: PhantomData }
    }

    /// The batches of the first epoch, which for an unshuffled loader are those of every epoch.
    pub fn iter(&self) -> Batches<B> {
        self.epoch(0)
    }
}

impl<X, Y> Loader<(X, Y)> {
    /// The same batches without their targets.
    pub fn inputs(&self) -> Loader<X> {
        // A batch is put together from the first of its tensors.
        Loader { feed: self.feed.clone(), batch: PhantomData }
    }
}

impl<B: Tensors> IntoIterator for &Loader<B> {
    type Item = Result<B>;
    type IntoIter = Batches<B>;

    fn into_iter(self) -> Batches<B> {
        self.iter()
    }
}

impl<B> Clone for Loader<B> {
    fn clone(&self) -> Self {
        Self { feed: self.feed.clone(), batch: PhantomData }
    }
}

impl<B> fmt::Display for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Feed { examples, size, seed, drops_last, .. } = self.feed;
        write!(f, "{examples} examples in {} batches of {size}", self.feed.len())?;
        match (examples % size, drops_last) {
            (0, _) => {}
            (rest, true) => write!(f, " ({rest} left out)")?,
            (rest, false) => write!(f, " (the last of {rest})")?,
        }
        f.write_str(if seed.is_some() { ", shuffled" } else { ", in order" })?;
        if examples == 0 {
            return Ok(());
        }
        match (self.feed.fetch)(&Samples::eval([0])) {
            Ok(first) => {
                let describe = |tensor: &DynTensor| {
                    format!("{:?} of {}", tensor.dims().get(1..).unwrap_or_default(), tensor.dtype())
                };
                write!(
                    f,
                    "; the first holds {}",
                    first
                        .iter()
                        .filter(|tensor| !tensor.is_placeholder())
                        .map(describe)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
            Err(error) => write!(f, "; the first cannot be read: {error}"),
        }
    }
}

impl<B> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loader({} batches of {})", self.feed.len(), self.feed.size)
    }
}

impl Feed {
    pub fn len(&self) -> usize {
        if self.drops_last { self.examples / self.size } else { self.examples.div_ceil(self.size) }
    }

    pub fn why_empty(&self) -> String {
        match self.examples {
            0 => "the data set is empty".into(),
            few => format!("`drop_last` leaves out all {few} examples, since a batch holds {}", self.size),
        }
    }

    /// Where this shard's part of a batch lies in the epoch's order.
    pub fn positions(&self, batch: usize) -> Range<usize> {
        let (start, (rank, count)) = (batch * self.size, self.shard);
        let len = self.size.min(self.examples - start);
        // Rounding up gives rank 0 a part of every batch.
        start + (len * rank).div_ceil(count)..start + (len * (rank + 1)).div_ceil(count)
    }

    /// The order of an epoch's rows, and what is asked of the data set in it.
    fn order(&self, epoch: usize) -> (Vec<usize>, Samples) {
        let mut order: Vec<usize> = (0..self.examples).collect();
        let request = self.seed.map_or(Samples::eval([]), |seed| {
            Random::new(Key { seed, stream: SHUFFLE_STREAM }).fork(epoch as u64).shuffle(&mut order);
            Samples::train([], seed, epoch)
        });
        (order, request)
    }

    /// The rows of this shard's part of a batch.
    pub fn rows(&self, place: Place) -> Vec<usize> {
        self.order(place.epoch).0[self.positions(place.batch)].into()
    }

    /// A batch of one row, with no augmentation.
    pub fn example(&self, row: usize) -> Result<Vec<DynTensor>> {
        catching(|| (self.fetch)(&Samples::eval([row])))?
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let mut all = Fingerprint::default();
        (self.fingerprint)(&mut all);
        all
    }

    /// The batches of an epoch, from the one numbered `first`.
    pub fn epoch(&self, epoch: usize, first: usize) -> Epoch {
        let (order, request) = self.order(epoch);
        let feed = self.clone();
        let make = move |batch| {
            let rows = &order[feed.positions(batch)];
            catching(|| feed.make(&request.with_rows(rows.iter().copied()))).unwrap_or_else(|error| {
                let alone =
                    |&row: &usize| Some(feed.example(row).err()?.during(&format!("row {row} of the data")));
                Err(rows.iter().find_map(alone).unwrap_or(error))
            })
        };
        Epoch { make: Arc::new(make), left: first..self.len(), workers: self.workers, ahead: None }
    }

    /// A batch of evenly spaced examples, with no augmentation.
    pub fn spread_batch(&self) -> Result<Vec<DynTensor>> {
        let count = self.size.min(self.examples);
        catching(|| (self.fetch)(&Samples::eval((0..count).map(|index| index * (self.examples / count)))))?
    }

    fn make(&self, samples: &Samples) -> Result<Vec<DynTensor>> {
        let tensors = if samples.rows().is_empty() {
            // Data sets need not know how to make an empty batch.
            (self.fetch)(&samples.with_rows([0]))?.iter().map(|tensor| tensor.narrow(0, 0, 0)).collect()
        } else {
            (self.fetch)(samples)?
        };
        Ok(match self.device {
            Some(device) => tensors.iter().map(|tensor| tensor.to(device)).collect(),
            None => tensors,
        })
    }
}

/// A batch's epoch, and its number in that.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub epoch: usize,
    pub batch: usize,
}

/// [`Batches`] without their type.
pub(crate) struct Epoch {
    make: Arc<dyn Fn(usize) -> Result<Vec<DynTensor>> + Send + Sync>,
    left: Range<usize>,
    workers: usize,
    ahead: Option<Prefetch<Result<Vec<DynTensor>>>>,
}

impl Iterator for Epoch {
    type Item = Result<Vec<DynTensor>>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.left.next()?;
        if self.workers == 0 {
            return Some((self.make)(batch));
        }
        let start = || Prefetch::start(batch..self.left.end, self.workers, Arc::clone(&self.make));
        self.ahead.get_or_insert_with(start).next()
    }
}

/// The batches of one epoch. See [`Loader::epoch`].
pub struct Batches<B> {
    epoch: Epoch,
    batch: PhantomData<fn() -> B>,
}

partial_debug!([B] Batches<B> {});

impl<B: Tensors> Iterator for Batches<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        Some(self.epoch.next()?.map(|tensors| B::assemble(&mut tensors.into_iter())))
    }

    fn nth(&mut self, skipped: usize) -> Option<Result<B>> {
        if skipped > 0 {
            self.epoch.left.nth(skipped - 1);
            self.epoch.ahead = None;
        }
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.epoch.left.size_hint()
    }
}

impl<B: Tensors> ExactSizeIterator for Batches<B> {}
