//! What any source of examples offers.

use std::sync::Arc;

use super::{Fingerprint, Loader, Map, Samples, Subset, Zip};
use crate::{Key, Random, Result, Tensors};

/// Apart from the streams of plain seeds and of the loader, so that one seed can serve them all.
const SPLIT_STREAM: u64 = 1;

/// Numbered examples that can be fetched a batch at a time.
///
/// A batch must depend only on its [`Samples`]. Then it does not matter which thread makes it, and a resumed run
/// sees what an unbroken one would.
pub trait Dataset: Send + Sync + 'static {
    /// Tensors, alone or in a tuple or a struct, each with the examples along its first axis.
    type Batch: Tensors + Send + 'static;

    /// The number of examples.
    fn len(&self) -> usize;

    /// The examples at [`samples.rows()`](Samples::rows).
    fn batch(&self, samples: &Samples) -> Result<Self::Batch>;

    /// Whether there are no examples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many [`map`](Self::map)s lie between this and its source. A wrapper of another data set passes it on.
    fn stages(&self) -> usize {
        0
    }

    /// Adds all that these rows are made from to `into`, so that a run refuses to resume on other data.
    ///
    /// omega's data sets do this. One that does not is known only by a batch of evenly spaced examples.
    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        let _ = (rows, into);
    }

    /// The names of the classes that the labels stand for, by number, if they have names. A trainer refuses to score a
    /// model on data that numbers them otherwise than its training data. A wrapper of another data set passes them on.
    fn class_names(&self) -> Option<&[String]> {
        None
    }

    /// A loader of batches of `size`, in order until it is [`shuffled`](Loader::shuffled).
    #[track_caller]
    fn batches(self, size: usize) -> Loader<Self::Batch>
    where
        Self: Sized,
    {
        Loader::new(self, size)
    }

    /// Only these rows, in this order. Panics if one is out of range.
    #[track_caller]
    fn subset(self, rows: impl IntoIterator<Item = usize>) -> Subset<Self>
    where
        Self: Sized,
    {
        Subset::new(Arc::new(self), rows.into_iter().collect())
    }

    /// Deals the examples at random into parts with these shares, which must add up to 1:
    /// `let [train, valid, test] = data.split([0.8, 0.1, 0.1], seed)`.
    #[track_caller]
    fn split<const N: usize>(self, shares: [f64; N], seed: u64) -> [Subset<Self>; N]
    where
        Self: Sized,
    {
        let (parts, whole) = (split_rows(self.len(), shares, seed), Arc::new(self));
        parts.map(|rows| Subset::new(Arc::clone(&whole), rows))
    }

    /// Pairs each example with the one in the same row of `other`. It is an error unless the two are equally long.
    ///
    /// Both sources get the same random numbers, as do the first [`map`](Self::map) of each, the second and so on. So a
    /// image and its mask can be cropped alike.
    fn zip<Other: Dataset>(self, other: Other) -> Result<Zip<Self, Other>>
    where
        Self: Sized,
    {
        Zip::new(self, other)
    }

    /// Changes each batch as it is made, on the loader's workers.
    fn map<B, F>(self, change: F) -> Map<Self, F>
    where
        Self: Sized,
        B: Tensors + Send + 'static,
        F: Fn(Self::Batch, &Samples) -> B + Send + Sync + 'static,
    {
        Map::new(self, change)
    }
}

impl<D: Dataset + ?Sized> Dataset for Arc<D> {
    type Batch = D::Batch;

    fn len(&self) -> usize {
        D::len(self)
    }

    fn batch(&self, samples: &Samples) -> Result<D::Batch> {
        D::batch(self, samples)
    }

    fn stages(&self) -> usize {
        D::stages(self)
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        D::fingerprint(self, rows, into);
    }

    fn class_names(&self) -> Option<&[String]> {
        D::class_names(self)
    }
}

/// Deals `0..count` at random into parts with these shares, as [`Dataset::split`] does. Each part is sorted.
#[track_caller]
pub fn split_rows<const N: usize>(count: usize, shares: [f64; N], seed: u64) -> [Vec<usize>; N] {
    assert!(
        shares.iter().all(|&share| share >= 0.0) && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-6,
        "split: the shares must not be negative and must add up to 1, but are {shares:?}"
    );
    let mut order: Vec<usize> = (0..count).collect();
    Random::new(Key { seed, stream: SPLIT_STREAM }).shuffle(&mut order);
    let (mut start, mut dealt) = (0, 0.0);
    std::array::from_fn(|part| {
        dealt += shares[part];
        let end = if part == N - 1 { count } else { count.min((dealt * count as f64).round() as usize) };
        let mut rows = order[std::mem::replace(&mut start, end)..end].to_vec();
        rows.sort_unstable();
        rows
    })
}
