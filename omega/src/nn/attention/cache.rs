//! Keys and values that are kept between the steps of generation.

use crate::DynTensor;
use crate::module::CacheOptions;
use crate::ops::Waves;

/// A cache of about this many positions doubles. A long one grows by a quarter, which wastes less memory.
const SMALL: usize = 256;

/// The keys and values that one attention layer has made so far. A [`Past`](crate::module::Past)
/// keeps one for each such layer of a model.
///
/// Its capacity grows in steps, so with no tape a step writes only the new positions.
#[derive(Clone, Debug, Default)]
pub struct KvCache {
    /// The keys and the values, each `[batch, heads, capacity, width]`.
    stored: Option<[DynTensor; 2]>,
    len: usize,
    /// Those of a decoder's memory.
    pub(in crate::nn) memory: Option<[DynTensor; 2]>,
    /// The memory that they were made from.
    pub(in crate::nn) source: Option<DynTensor>,
    pub(super) waves: Option<Waves>,
    pub(super) options: CacheOptions,
}

impl KvCache {
    /// An empty cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of positions so far, which is also the next one's.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no positions.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Forgets the positions from `len` on.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Keeps these rows of the batch, in this order, as a beam search does. `rows` is a list of `u32`.
    #[track_caller]
    pub fn select_rows(&mut self, rows: &DynTensor) {
        for part in self.stored.iter_mut().chain(&mut self.memory).flatten() {
            *part = part.index_select(0, rows);
        }
    }

    /// Appends keys and values, each `[batch, heads, positions, width]`, and gives all there are.
    #[track_caller]
    pub fn extend(&mut self, new: [DynTensor; 2]) -> [DynTensor; 2] {
        let given = new[0].dtype();
        let new = new.map(|part| self.options.dtype.map(|dtype| part.cast(dtype)).unwrap_or(part));
        let stored = self.stored.get_or_insert_with(|| new.each_ref().map(|part| part.narrow(2, 0, 0)));
        for (stored, new) in stored.iter().zip(&new) {
            let ([batch, heads, _, width], given) = (stored.ranked("KvCache"), new.ranked::<4>("KvCache"));
            assert!(
                [batch, heads, width] == [given[0], given[1], given[3]],
                "KvCache: it holds a batch of {batch} with {heads} heads of width {width}, but is given {given:?}"
            );
        }
        let (start, end) = (self.len, self.len + new[0].size(2));
        let needed = end.max(self.options.sequence_len);
        let capacity = needed.next_power_of_two().min(needed + needed / 4 + SMALL);
        for (stored, new) in stored.iter_mut().zip(&new) {
            if stored.size(2) < end {
                *stored = stored.narrow(2, 0, start).pad(2, 0, capacity - start, 0.0);
            }
            stored.set_slice(2, start, new);
        }
        self.len = end;
        let all = stored.each_ref().map(|part| part.narrow(2, 0, end));
        if self.options.dtype.is_some() { all.map(|part| part.cast(given)) } else { all }
    }
}
