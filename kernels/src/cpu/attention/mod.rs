//! Attention, on a block of queries and a block of keys at a time.

mod backward;
mod forward;
mod plain;

use super::Cpu;
use super::gemm::{LINE, Matrix, Target, Tiling};
use super::simd::Simd;
use crate::ops::attention::{Attention, Kernels};
use crate::{Array, Result};
use std::ops::Range;

impl Kernels for Cpu {
    fn attention(&self, out: &mut Array, log_sums: &mut Array, inputs: Attention<'_>) -> Result<()> {
        forward::run(out, log_sums.host_mut(), &Problem::new(inputs))
    }

    fn attention_grad(
        &self,
        grads: &mut [Array; 3],
        dout: &Array,
        out: &Array,
        log_sums: &Array,
        inputs: Attention<'_>,
    ) -> Result<()> {
        backward::run(grads, dout, out, log_sums.host(), &Problem::new(inputs))
    }
}

/// One head of one batch item.
#[derive(Clone, Copy)]
struct Head {
    item: usize,
    index: usize,
}

impl Head {
    fn start(self, array: &Array) -> usize {
        self.item * array.strides()[0] + self.index * array.strides()[1]
    }

    /// Some of this head's positions, as rows.
    fn of(self, array: &Array, positions: Range<usize>) -> Matrix<'_> {
        let pitch = array.strides()[2];
        let values = &array.host()[self.start(array) + positions.start * pitch..];
        Matrix::by_rows(values, [positions.len(), array.dims()[3]], pitch)
    }

    fn row(self, array: &Array, position: usize) -> &[f32] {
        &array.host()[self.start(array) + position * array.strides()[2]..][..array.dims()[3]]
    }

    /// [`of`](Self::of) for a result.
    ///
    /// # Safety
    /// The array must be fresh, and nothing else may use these rows while the result lives.
    unsafe fn claim(self, array: &Array, positions: Range<usize>) -> Target<'_> {
        let (dims, pitch) = (array.dims(), array.strides()[2]);
        assert!(self.item < dims[0] && self.index < dims[1] && positions.end <= dims[2]);
        let start = array.host_ptr::<f32>().wrapping_add(self.start(array) + positions.start * pitch);
        // SAFETY: the rows lie inside the array, and the caller's promise.
        unsafe { Target::from_raw(start, [positions.len(), dims[3]], pitch) }
    }
}

struct Problem<'a> {
    inputs: Attention<'a>,
    batch: usize,
    heads: usize,
    /// How many query heads share a key head.
    group: usize,
    queries: usize,
    keys: usize,
    width: usize,
    /// The mask's values and strides.
    mask: Option<(&'a [u8], &'a [usize])>,
}

impl<'a> Problem<'a> {
    fn new(inputs: Attention<'a>) -> Self {
        let (q, k) = (inputs.queries.dims(), inputs.keys.dims());
        let mask = inputs.mask.map(|mask| (mask.host(), mask.strides()));
        Self {
            inputs,
            batch: q[0],
            heads: q[1],
            group: q[1] / k[1],
            queries: q[2],
            keys: k[2],
            width: q[3],
            mask,
        }
    }

    /// The multiply-adds of one product, with no regard for masks. Few queries still read every key.
    fn work(&self) -> usize {
        self.batch * self.heads * (self.queries + 8) * self.keys * self.width
    }

    /// How many keys to take at a time, so that their packed forms stay in the cache.
    fn key_block(&self) -> usize {
        (Tiling::current().cached / 4 / self.width).clamp(64, 256) / 64 * 64
    }

    /// The distance between rows of scores: an odd number of cache lines, since columns are read too.
    fn score_pitch(&self) -> usize {
        (self.key_block().min(self.keys).div_ceil(LINE) | 1) * LINE
    }

    /// How many of `keys` are not in the future of `query`.
    #[inline(always)]
    fn visible(&self, query: usize, keys: &Range<usize>) -> usize {
        if !self.inputs.causal {
            return keys.len();
        }
        (query + 1 + self.keys).saturating_sub(self.queries + keys.start).min(keys.len())
    }

    /// Scales a query's products with the first of `keys`, in whole vectors, and sets to minus infinity those
    /// that it may not see.
    #[inline(always)]
    fn make_scores<S: Simd>(&self, s: S, row: &mut [f32], head: Head, query: usize, keys: &Range<usize>) {
        let (visible, scale) = (self.visible(query, keys), s.splat(self.inputs.scale));
        let (mut left, hidden) = (s.splat(visible as f32), s.splat(f32::NEG_INFINITY));
        for scores in row.chunks_exact_mut(S::LANES) {
            s.store(scores, s.select(s.lt(s.positions(), left), s.load(scores) * scale, hidden));
            left = left - s.splat(S::LANES as f32);
        }
        if let Some((mask, strides)) = self.mask {
            let start = head.item * strides[0] + head.index * strides[1] + query * strides[2];
            let (mask, row) = (&mask[start + keys.start * strides[3]..], &mut row[..visible]);
            let hide =
                |score: &mut f32, seen: u8| *score = if seen == 0 { f32::NEG_INFINITY } else { *score };
            match strides[3] {
                1 => row.iter_mut().zip(mask).for_each(|(score, &seen)| hide(score, seen)),
                step => row.iter_mut().enumerate().for_each(|(key, score)| hide(score, mask[key * step])),
            }
        }
    }
}

/// `range` in pieces of `size`.
fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
