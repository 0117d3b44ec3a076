//! Data sets made from others.

use std::sync::Arc;

use super::{Dataset, Fingerprint, Samples};
use crate::{Error, Result, Tensors};

/// Some rows of a data set. See [`Dataset::subset`] and [`Dataset::split`].
#[derive(Debug)]
pub struct Subset<D> {
    whole: Arc<D>,
    rows: Arc<[usize]>,
}

impl<D: Dataset> Subset<D> {
    #[track_caller]
    pub(super) fn new(whole: Arc<D>, rows: Vec<usize>) -> Self {
        if let Some(row) = rows.iter().find(|&&row| row >= whole.len()) {
            panic!("subset: there is no row {row} among {} examples", whole.len());
        }
        Self { whole, rows: rows.into() }
    }

    /// Which rows of the whole data set these are.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// The data set that the rows are from.
    pub fn whole(&self) -> &D {
        &self.whole
    }
}

impl<D> Clone for Subset<D> {
    fn clone(&self) -> Self {
        Self { whole: Arc::clone(&self.whole), rows: Arc::clone(&self.rows) }
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    type Batch = D::Batch;

    fn len(&self) -> usize {
        self.rows.len()
    }

    fn batch(&self, samples: &Samples) -> Result<D::Batch> {
        self.whole.batch(&samples.with_rows(samples.rows().iter().map(|&row| self.rows[row])))
    }

    fn stages(&self) -> usize {
        self.whole.stages()
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        self.whole.fingerprint(&rows.iter().map(|&row| self.rows[row]).collect::<Vec<_>>(), into);
    }

    fn class_names(&self) -> Option<&[String]> {
        self.whole.class_names()
    }
}

/// A data set whose batches pass through a function. See [`Dataset::map`].
#[derive(Clone, Debug)]
pub struct Map<D, F> {
    source: D,
    change: F,
}

impl<D, F> Map<D, F> {
    pub(super) fn new(source: D, change: F) -> Self {
        Self { source, change }
    }
}

impl<D, B, F> Dataset for Map<D, F>
where
    D: Dataset,
    B: Tensors + Send + 'static,
    F: Fn(D::Batch, &Samples) -> B + Send + Sync + 'static,
{
    type Batch = B;

    fn len(&self) -> usize {
        self.source.len()
    }

    fn batch(&self, samples: &Samples) -> Result<B> {
        Ok((self.change)(self.source.batch(&samples.next_stage())?, samples))
    }

    fn stages(&self) -> usize {
        self.source.stages() + 1
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        self.source.fingerprint(rows, into);
    }

    fn class_names(&self) -> Option<&[String]> {
        self.source.class_names()
    }
}

/// Two data sets side by side. See [`Dataset::zip`].
#[derive(Clone, Debug)]
pub struct Zip<A, B>(A, B);

impl<A: Dataset, B: Dataset> Zip<A, B> {
    pub(super) fn new(first: A, second: B) -> Result<Self> {
        match (first.len(), second.len()) {
            (one, other) if one == other => Ok(Self(first, second)),
            (one, other) => Err(Error::Invalid(format!("cannot pair {one} examples with {other}"))),
        }
    }
}

impl<A: Dataset, B: Dataset> Dataset for Zip<A, B> {
    type Batch = (A::Batch, B::Batch);

    fn len(&self) -> usize {
        self.0.len()
    }

    fn batch(&self, samples: &Samples) -> Result<Self::Batch> {
        // The side with fewer stages skips the outer ones, so that the two agree from their sources on.
        let entering = |stages| (stages..self.stages()).fold(samples.clone(), |outer, _| outer.next_stage());
        Ok((self.0.batch(&entering(self.0.stages()))?, self.1.batch(&entering(self.1.stages()))?))
    }

    fn stages(&self) -> usize {
        self.0.stages().max(self.1.stages())
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        self.0.fingerprint(rows, into);
        self.1.fingerprint(rows, into);
    }

    fn class_names(&self) -> Option<&[String]> {
        self.1.class_names().or(self.0.class_names())
    }
}
