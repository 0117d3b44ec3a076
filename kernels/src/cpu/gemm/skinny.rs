//! Products with very few rows or columns. These are bound by reading the large side once,
//! so a packed copy of it would double their time.

#![allow(clippy::needless_range_loop, reason = "the loops index several arrays of registers")]

use super::right::by_form;
use super::{Matrix, Right, Target, Tiling, prefetch, trips};
use crate::cpu::simd::{Simd, Stored, for_lanes, with_simd};

/// How many lines of the large side are read side by side.
const STREAMS: usize = 4;

/// How many values ahead of a stream to prefetch.
const AHEAD: usize = 512;

/// How many lines of the small side they meet at a time.
pub(super) const FEW: usize = 3;

/// Whether [`multiply_by_dots`] can multiply these, and is the faster way.
pub(crate) fn suits_dots(left: Matrix<'_>, right: Right<'_>) -> bool {
    let ([rows, depth], [_, columns]) = (left.dims(), right.dims());
    (rows <= 2 * FEW || columns <= FEW)
        && depth >= 4 * Tiling::current().lanes
        && left.has_packed_rows()
        && right.steps()[0] == 1
}

/// Overwrites `target`. The rows of `left` and the columns of `right` must be packed.
pub(crate) fn multiply_by_dots(target: &mut Target<'_>, left: Matrix<'_>, right: Right<'_>) {
    let [rows, columns] = target.dims();
    assert!(left.dims()[0] == rows && right.dims() == [left.dims()[1], columns]);
    match right {
        Right::F32(right) if columns < rows => any_dots(target, right.transposed(), left, true),
        _ => by_form!(right, |right| any_dots(target, left, right.transposed(), false)),
    }
}

fn any_dots<T: Stored>(target: &mut Target<'_>, few: Matrix<'_>, many: Matrix<'_, T>, swapped: bool) {
    if few.dims()[0] == 1 {
        with_simd!(|s| dots::<_, T, 1>(s, target, few, many, swapped));
    } else {
        with_simd!(|s| dots::<_, T, FEW>(s, target, few, many, swapped));
    }
}

/// The numbers and the starts of rows that lie `step` apart. Past the last row, that is repeated.
#[inline(always)]
fn rows_from<T, const N: usize>(
    matrix: &Matrix<'_, T>,
    first: usize,
    step: usize,
) -> ([usize; N], [*const T; N]) {
    let rows = std::array::from_fn(|i| (first + i * step).min(matrix.dims()[0] - 1));
    (rows, rows.map(|row| matrix.address(row, 0)))
}

#[inline(always)]
fn dots<S: Simd, T: Stored, const ROWS: usize>(
    s: S,
    target: &mut Target<'_>,
    few: Matrix<'_>,
    many: Matrix<'_, T>,
    swapped: bool,
) {
    let ([few_rows, depth], [many_rows, len]) = (few.dims(), many.dims());
    assert!(few.has_packed_rows() && many.has_packed_rows() && depth == len);
    // Each stream runs through its own quarter, which gives the hardware prefetcher long runs of memory.
    // Prefetching in software as well pays only for loads as small as AVX2's of 16-bit values.
    let prefetches = S::LANES == 8 && size_of::<T>() == 2;
    let quarter = many_rows.div_ceil(STREAMS);
    for step in 0..quarter {
        let (js, lines) = rows_from::<T, STREAMS>(&many, step, quarter);
        for first in (0..few_rows).step_by(ROWS) {
            let (is, rows) = rows_from::<f32, ROWS>(&few, first, 1);
            let mut sums = [[s.zero(); STREAMS]; ROWS];
            for_lanes!(s, len, |at, n| {
                let mut factors = [s.zero(); ROWS];
                for i in 0..ROWS {
                    // SAFETY: a row has as many values as a line.
                    factors[i] = unsafe { s.read_some(rows[i].add(at), n) };
                }
                for j in 0..trips::<S>(STREAMS) {
                    if prefetches {
                        prefetch(lines[j].wrapping_add(at + AHEAD).cast());
                    }
                    // SAFETY: these are `n` of the line's values.
                    let line = unsafe { T::read(s, lines[j].add(at), n) };
                    for i in 0..ROWS {
                        sums[i][j] = s.mul_add(factors[i], line, sums[i][j]);
                    }
                }
            });
            for i in 0..ROWS {
                for j in 0..trips::<S>(STREAMS) {
                    let (row, column) = if swapped { (js[j], is[i]) } else { (is[i], js[j]) };
                    target.row(row)[column] = s.sum(sums[i][j]);
                }
            }
        }
    }
}

/// Adds to `target` weighted sums of the rows of `right`, which must be packed.
pub(crate) fn multiply_by_rows(target: &mut Target<'_>, left: Matrix<'_>, right: Matrix<'_>) {
    let ([rows, columns], [_, depth]) = (target.dims(), left.dims());
    assert!(left.has_packed_rows() && left.dims()[0] == rows && right.dims() == [depth, columns]);
    let quarter = depth.div_ceil(STREAMS);
    with_simd!(|s| for step in 0..quarter {
        let terms: [usize; STREAMS] = std::array::from_fn(|j| step + j * quarter);
        for row in 0..rows {
            let (sums, factors) = (&mut target.row(row)[..columns], left.row(row));
            if terms[STREAMS - 1] < depth {
                add_lines(s, sums, terms.map(|term| (factors[term], right.row(term))));
            } else {
                for &term in terms.iter().filter(|&&term| term < depth) {
                    add_lines(s, sums, [(factors[term], right.row(term))]);
                }
            }
        }
    });
}

#[inline(always)]
fn add_lines<S: Simd, const N: usize>(s: S, sums: &mut [f32], lines: [(f32, &[f32]); N]) {
    let lines = lines.map(|(factor, line)| (factor, &line[..sums.len()]));
    for_lanes!(s, sums.len(), |at, n| {
        let mut sum = s.get(sums, at, n);
        for (factor, line) in lines {
            sum = s.mul_add(s.splat(factor), s.get(line, at, n), sum);
        }
        s.set(sums, at, n, sum);
    });
}
