//! Rows of token ids.

use std::fmt;
use std::sync::Arc;

use super::{Padded, Stream, Tokenizer};
use crate::data::Fingerprint;

/// The ids of all rows, one row after another, and where each row ends.
pub(super) trait Store: Send + Sync {
    fn ids(&self) -> &[u32];
    fn ends(&self) -> &[u64];
}

#[derive(Default)]
pub(super) struct Owned {
    ids: Vec<u32>,
    ends: Vec<u64>,
}

impl Owned {
    pub fn rows(&self) -> usize {
        self.ends.len()
    }

    pub fn push(&mut self, row: &[u32]) {
        self.ids.extend_from_slice(row);
        self.ends.push(self.ids.len() as u64);
    }
}

impl Store for Owned {
    fn ids(&self) -> &[u32] {
        &self.ids
    }

    fn ends(&self) -> &[u64] {
        &self.ends
    }
}

/// Rows of token ids, in memory or in a mapped file. Clones share them.
///
/// A [`Tokenizer`](super::Tokenizer) makes one from text, and `collect` from rows of ids.
#[derive(Clone)]
pub struct Corpus {
    store: Arc<dyn Store>,
    pad: u32,
    /// The most positions that a batch may have.
    pub(super) context: usize,
    was_cached: bool,
}

impl Corpus {
    pub(super) fn new(store: Arc<dyn Store>, maker: Option<&Tokenizer>, was_cached: bool) -> Self {
        let (pad, context) = (maker.and_then(Tokenizer::pad), maker.map(Tokenizer::context));
        Self { store, pad: pad.unwrap_or(0), context: context.unwrap_or(usize::MAX), was_cached }
    }

    /// Adds every row, for a data set that draws from all of them.
    pub(crate) fn fingerprint(&self, into: &mut Fingerprint) {
        into.ids(self.ids());
        into.bytes(bytemuck::cast_slice(self.store.ends()));
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.store.ends().len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The ids of one row.
    #[track_caller]
    pub fn row(&self, row: usize) -> &[u32] {
        let ends = self.store.ends();
        assert!(row < ends.len(), "row: there is no row {row} among {}", ends.len());
        let start = row.checked_sub(1).map_or(0, |before| ends[before]);
        &self.ids()[start as usize..ends[row] as usize]
    }

    /// The ids of all rows, one row after another.
    pub fn ids(&self) -> &[u32] {
        self.store.ids()
    }

    /// Whether the ids were found in a cache, so that nothing had to be encoded.
    pub fn was_cached(&self) -> bool {
        self.was_cached
    }

    /// The rows as examples, filled up with the tokenizer's pad token, or with 0 if it has none.
    pub fn padded(&self) -> Padded {
        Padded::new(self.clone(), self.pad)
    }

    /// The rows joined into one sequence.
    pub fn stream(&self) -> Stream {
        Stream::new(self.clone())
    }
}

impl<Row: AsRef<[u32]>> FromIterator<Row> for Corpus {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut all = Owned::default();
        rows.into_iter().for_each(|row| all.push(row.as_ref()));
        Self::new(Arc::new(all), None, false)
    }
}

impl fmt::Debug for Corpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Corpus({} ids in {} rows)", self.ids().len(), self.len())
    }
}
