//! Sums of `f32` whose error does not grow with their length: short runs are added in `f32` vectors,
//! and the runs' totals in `f64`.

use super::Buffer;
use super::simd::{Simd, for_lanes};
use super::threads::{self, Shared};
use crate::Result;
use std::ops::Range;

/// How many values one `f32` lane adds up.
pub(super) const RUN_LEN: usize = 64;

/// The `K` sums of `terms(at, n)` over the vectors of `len` elements; lanes past `n` are left out. Cheap terms
/// need several `CHAINS` of additions to keep the processor busy.
#[inline(always)]
pub(super) fn row_sums<S: Simd, const CHAINS: usize, const K: usize>(
    s: S,
    len: usize,
    mut terms: impl FnMut(usize, usize) -> [S::V; K],
) -> [f64; K] {
    let (mut totals, mut start) = ([0.0; K], 0);
    while start < len {
        let end = len.min(start + RUN_LEN * CHAINS * S::LANES);
        let mut sums = [s.zero(); K];
        if CHAINS > 1 && end - start >= CHAINS * S::LANES {
            let mut chains = [[s.zero(); K]; CHAINS];
            while end - start >= CHAINS * S::LANES {
                for chain in &mut chains {
                    add_terms(s, chain, terms(start, S::LANES), S::LANES);
                    start += S::LANES;
                }
            }
            for chain in chains {
                add_terms(s, &mut sums, chain, S::LANES);
            }
        }
        for_lanes!(s, end - start, |at, n| add_terms(s, &mut sums, terms(start + at, n), n));
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total += f64::from(s.sum(sum));
        }
        start = end;
    }
    totals
}

#[inline(always)]
fn add_terms<S: Simd, const K: usize>(s: S, sums: &mut [S::V; K], terms: [S::V; K], n: usize) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = *sum + s.first(n, term, s.zero());
    }
}

#[inline(always)]
pub(super) fn row_sum<S: Simd>(s: S, row: &[f32]) -> f64 {
    row_sums::<S, 4, 1>(
        s,
        row.len(),
        #[inline(always)]
        |at, n| [s.get(row, at, n)],
    )[0]
}

/// Adds `n` lanes to the values from `at`.
#[inline(always)]
pub(super) fn add_to<S: Simd>(s: S, sums: &mut [f32], at: usize, n: usize, term: S::V) {
    s.set(sums, at, n, s.get(sums, at, n) + term);
}

/// How many short rows to treat as one, so that it fills whole vectors and enough of them to hide the delay of
/// adding in memory. They hold at most 1,024 values.
pub(super) fn rows_to_join(rows: usize, columns: usize) -> usize {
    let whole_vectors = 16 >> columns.trailing_zeros().min(4);
    let joined = 64usize.div_ceil(columns).next_multiple_of(whole_vectors);
    if joined * columns <= 1024 && rows >= 8 * joined { joined } else { 1 }
}

/// Two sums for each column, as one task has them so far.
pub(super) struct ColumnSums<'a> {
    /// Zero at the start of a run, and added to the totals after it.
    pub run: [&'a mut [f32]; 2],
    pub totals: [&'a mut [f64]; 2],
}

/// Two sums down each of the columns of `len` elements in rows of `width`, of which the last may be short.
/// `add` gets runs of whole rows, and the same elements of `output` unless that is empty.
/// The result starts with `[2, width]` of `f64`.
pub(super) fn column_sums(
    output: &mut [f32],
    len: usize,
    width: usize,
    cost: usize,
    add: impl Fn(Range<usize>, &mut [f32], &mut ColumnSums<'_>) + Sync,
) -> Result<Buffer> {
    let rows = len.div_ceil(width);
    let tasks = threads::task_count(rows.div_ceil(4), 4 * width * cost);
    let stride = (2 * width).next_multiple_of(threads::LINE);
    let (mut runs, mut totals) = (Buffer::of::<f32>(tasks * stride)?, Buffer::of::<f64>(tasks * stride)?);
    let (all_runs, all_totals) = (Shared::new(runs.as_mut_slice()), Shared::new(totals.as_mut_slice()));
    let (output_len, output) = (output.len(), Shared::new(output));
    threads::run(tasks, |task| {
        let (own, rows) = (task * stride..task * stride + 2 * width, threads::part(rows, tasks, task));
        // SAFETY: each task has its own range.
        let (run, totals) = unsafe { (all_runs.slice(own.clone()), all_totals.slice(own)) };
        totals.fill(0.0);
        for first in rows.clone().step_by(RUN_LEN) {
            let range = first * width..len.min(rows.end.min(first + RUN_LEN) * width);
            // SAFETY: no two tasks have a row in common.
            let output = unsafe { output.slice(range.start.min(output_len)..range.end.min(output_len)) };
            run.fill(0.0);
            let mut sums =
                ColumnSums { run: run.split_at_mut(width).into(), totals: totals.split_at_mut(width).into() };
            add(range, output, &mut sums);
            totals.iter_mut().zip(&*run).for_each(|(total, &sum)| *total += f64::from(sum));
        }
    });
    let (first, others) = totals.as_mut_slice::<f64>().split_at_mut(stride);
    for other in others.chunks_exact(stride) {
        first.iter_mut().zip(&other[..2 * width]).for_each(|(total, sum)| *total += sum);
    }
    Ok(totals)
}
