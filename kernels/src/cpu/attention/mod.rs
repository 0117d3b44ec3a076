//! Attention, on a block of queries and a block of keys at a time.

mod backward;
mod bias;
mod forward;
mod plain;

use super::Cpu;
use super::gemm::{LINE, Matrix, Target, Tiling};
use super::random::dropout_factors;
use super::simd::Simd;
use crate::ops::attention::{Attention, Backward, Kernels};
use crate::{Array, DType, Result, Scalar};
use std::ops::Range;

const LONGEST_KEY_BLOCK: usize = 256;

impl Kernels for Cpu {
    fn attention(&self, out: &mut Array, log_sums: &mut Array, inputs: Attention<'_>) -> Result<()> {
        forward::run(out, log_sums.host_mut(), &Problem::new(inputs))
    }

    fn attention_grad(
        &self,
        grads: &mut [Array; 3],
        backward: Backward<'_>,
        inputs: Attention<'_>,
    ) -> Result<()> {
        backward::run(grads, backward, &Problem::new(inputs))
    }

    fn attention_bias_grad(
        &self,
        dims: [usize; 4],
        backward: Backward<'_>,
        inputs: Attention<'_>,
    ) -> Result<Array> {
        let sums = inputs.queries.allocate_beside(&dims, DType::F32)?.filled(Scalar::Int(0))?;
        bias::run(&sums, backward, &Problem::new(inputs))?;
        Ok(sums)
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
    /// See [`Attention::offsets`].
    offsets: [isize; 2],
    mask: Option<Pairs<'a, u8>>,
    bias: Option<Pairs<'a, f32>>,
}

/// The values and the strides of `[batch, heads, queries, keys]`.
#[derive(Clone, Copy)]
struct Pairs<'a, T>(&'a [T], &'a [usize]);

impl<'a, T: Copy> Pairs<'a, T> {
    /// The values from this one on.
    #[inline(always)]
    fn from(self, head: Head, query: usize, key: usize) -> &'a [T] {
        let Self(values, strides) = self;
        &values[head.item * strides[0] + head.index * strides[1] + query * strides[2] + key * strides[3]..]
    }

    /// Changes each score of `row`, which starts at `key`, by its value.
    #[inline(always)]
    fn apply(self, row: &mut [f32], head: Head, query: usize, key: usize, change: impl Fn(f32, T) -> f32) {
        let values = self.from(head, query, key);
        match self.1[3] {
            1 => row.iter_mut().zip(values).for_each(|(score, &value)| *score = change(*score, value)),
            step => {
                row.iter_mut().enumerate().for_each(|(i, score)| *score = change(*score, values[i * step]))
            }
        }
    }
}

impl<'a> Problem<'a> {
    fn new(inputs: Attention<'a>) -> Self {
        let (q, k) = (inputs.queries.dims(), inputs.keys.dims());
        Self {
            inputs,
            batch: q[0],
            heads: q[1],
            group: q[1] / k[1],
            queries: q[2],
            keys: k[2],
            width: q[3],
            offsets: inputs.offsets(),
            mask: inputs.mask.map(|mask| Pairs(mask.host(), mask.strides())),
            bias: inputs.bias.map(|bias| Pairs(bias.host(), bias.strides())),
        }
    }

    /// The multiply-adds of one product, with no regard for masks. Few queries still read every key.
    fn work(&self) -> usize {
        self.batch * self.heads * (self.queries + 8) * self.keys * self.width
    }

    /// How many keys to take at a time, so that their packed forms stay in the cache.
    fn key_block(&self) -> usize {
        (Tiling::current().cached / 4 / self.width).clamp(64, LONGEST_KEY_BLOCK) / 64 * 64
    }

    /// The distance between rows of scores: an odd number of cache lines, since columns are read too.
    fn score_pitch(&self) -> usize {
        (self.key_block().min(self.keys).div_ceil(LINE) | 1) * LINE
    }

    /// Where `query` stands among all heads' queries.
    #[inline(always)]
    fn row_number(&self, head: Head, query: usize) -> usize {
        (head.item * self.heads + head.index) * self.queries + query
    }

    /// How many of `keys` are not too late for `query`.
    #[inline(always)]
    fn visible(&self, query: usize, keys: &Range<usize>) -> usize {
        (query + 1).saturating_add_signed(self.offsets[1] - keys.start as isize).min(keys.len())
    }

    /// How many of `keys` lie before the window of `query`.
    #[inline(always)]
    fn passed(&self, query: usize, keys: &Range<usize>) -> usize {
        query.saturating_add_signed(self.offsets[0] - keys.start as isize).min(keys.len())
    }

    /// [`visible`](Self::visible) for the last of `queries`, or 0 if all `keys` lie before their windows.
    #[inline(always)]
    fn visible_to_any(&self, queries: &Range<usize>, keys: &Range<usize>) -> usize {
        if self.passed(queries.start, keys) == keys.len() { 0 } else { self.visible(queries.end - 1, keys) }
    }

    /// Fills `factors` with dropout's for `query` and the keys from `key` on. Without dropout it gives nothing.
    #[inline(always)]
    fn dropout<'f>(&self, factors: &'f mut [f32], head: Head, query: usize, key: usize) -> Option<&'f [f32]> {
        let (rate, random_key) = self.inputs.dropout?;
        let first = self.row_number(head, query) as u64 * self.keys as u64 + key as u64;
        dropout_factors(factors, first, rate, random_key);
        Some(factors)
    }

    /// Turns a query's products with the first of `keys` into scores, in whole vectors, and sets to minus infinity those
    /// that it may not see.
    #[inline(always)]
    fn make_scores<S: Simd>(&self, s: S, row: &mut [f32], head: Head, query: usize, keys: &Range<usize>) {
        let (visible, scale) = (self.visible(query, keys), s.splat(self.inputs.scale));
        let (mut left, hidden) = (s.splat(visible as f32), s.splat(f32::NEG_INFINITY));
        for scores in row.chunks_exact_mut(S::LANES) {
            s.store(scores, s.select(s.lt(s.positions(), left), s.load(scores) * scale, hidden));
            left = left - s.splat(S::LANES as f32);
        }
        const HIDDEN: f32 = f32::NEG_INFINITY;
        let row = &mut row[..visible];
        if let Some(bias) = self.bias {
            bias.apply(
                row,
                head,
                query,
                keys.start,
                |score, term| if term == HIDDEN { HIDDEN } else { score + term },
            );
        }
        if let Some(mask) = self.mask {
            mask.apply(row, head, query, keys.start, |score, seen| if seen == 0 { HIDDEN } else { score });
        }
        if self.inputs.window.is_some() {
            row[..self.passed(query, keys).min(visible)].fill(HIDDEN);
        }
    }
}

/// `range` in pieces of `size`.
fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
