//! Products with very few rows or columns. These are bound by reading the large side once,
//! so a packed copy of it would double their time.

#![allow(clippy::needless_range_loop, reason = "the loops index several arrays of registers")]

use super::{Matrix, Target, Tiling, trips};
use crate::cpu::simd::{Simd, for_lanes, with_simd};

/// How many lines of the large side are read side by side.
const STREAMS: usize = 4;

/// How many lines of the small side they meet at a time.
pub(super) const FEW: usize = 3;

/// Whether [`multiply_by_dots`] can multiply these, and is the faster way.
pub(crate) fn suits_dots(left: Matrix<'_>, right: Matrix<'_>) -> bool {
    let ([rows, depth], [_, columns]) = (left.dims(), right.dims());
    (rows <= 2 * FEW || columns <= FEW)
        && depth >= 4 * Tiling::current().lanes
        && left.has_packed_rows()
        && right.transposed().has_packed_rows()
}

/// Overwrites `target`. The rows of `left` and the columns of `right` must be packed.
pub(crate) fn multiply_by_dots(target: &mut Target<'_>, left: Matrix<'_>, right: Matrix<'_>) {
    let [rows, columns] = target.dims();
    let swapped = columns < rows;
    let (few, many) = if swapped { (right.transposed(), left) } else { (left, right.transposed()) };
    assert!(left.dims()[0] == rows && right.dims() == [left.dims()[1], columns]);
    if few.dims()[0] == 1 {
        with_simd!(|s| dots::<_, 1, false>(s, target, few, many, swapped));
    } else {
        with_simd!(|s| dots::<_, FEW, false>(s, target, few, many, swapped));
    }
}

/// [`multiply_by_dots`] for columns that each hold the upper halves of two vectors in one, with the same result.
pub(super) fn dots_with_halves(target: &mut Target<'_>, left: Matrix<'_>, halves: Matrix<'_>) {
    assert!(target.dims() == [left.dims()[0], halves.dims()[0]] && left.dims()[1] == 2 * halves.dims()[1]);
    if left.dims()[0] == 1 {
        with_simd!(|s| dots::<_, 1, true>(s, target, left, halves, false));
    } else {
        with_simd!(|s| dots::<_, FEW, true>(s, target, left, halves, false));
    }
}

/// The numbers and the starts of rows that lie `step` apart. Past the last row, that is repeated.
#[inline(always)]
fn rows_from<const N: usize>(matrix: Matrix<'_>, first: usize, step: usize) -> ([usize; N], [*const f32; N]) {
    let rows = std::array::from_fn(|i| (first + i * step).min(matrix.dims()[0] - 1));
    (rows, rows.map(|row| matrix.address(row, 0)))
}

#[inline(always)]
fn dots<S: Simd, const ROWS: usize, const HALVES: bool>(
    s: S,
    target: &mut Target<'_>,
    few: Matrix<'_>,
    many: Matrix<'_>,
    swapped: bool,
) {
    let ([few_rows, depth], [many_rows, len]) = (few.dims(), many.dims());
    assert!(few.has_packed_rows() && many.has_packed_rows() && depth == len << u8::from(HALVES));
    assert!(!HALVES || len.is_multiple_of(S::LANES));
    // Each stream runs through its own quarter, which gives the prefetcher long runs of memory. Asking
    // for lines as well only slows it down.
    let quarter = many_rows.div_ceil(STREAMS);
    for step in 0..quarter {
        let (js, lines) = rows_from::<STREAMS>(many, step, quarter);
        for first in (0..few_rows).step_by(ROWS) {
            let (is, rows) = rows_from::<ROWS>(few, first, 1);
            let mut sums = [[s.zero(); STREAMS]; ROWS];
            macro_rules! add_terms {
                ($at:expr, $n:expr, $half:expr) => {{
                    let (at, n, half): (usize, usize, usize) = ($at, $n, $half);
                    let mut factors = [s.zero(); ROWS];
                    for i in 0..ROWS {
                        // SAFETY: a row has as many values as a line, or with halves twice as many.
                        factors[i] = unsafe {
                            s.read_some(rows[i].add(if HALVES { 2 * at + half * n } else { at }), n)
                        };
                    }
                    for j in 0..trips::<S>(STREAMS) {
                        // SAFETY: these are `n` of the line's values.
                        let line = unsafe { s.read_some(lines[j].add(at), n) };
                        let line = match (HALVES, half) {
                            (false, _) => line,
                            (true, 0) => s.shift_into_upper_half(line),
                            (true, _) => s.and_bits(line, s.splat(f32::from_bits(u32::MAX << 16))),
                        };
                        for i in 0..ROWS {
                            sums[i][j] = s.mul_add(factors[i], line, sums[i][j]);
                        }
                    }
                }};
            }
            if HALVES {
                for at in (0..len).step_by(S::LANES) {
                    add_terms!(at, S::LANES, 0);
                    add_terms!(at, S::LANES, 1);
                }
            } else {
                for_lanes!(s, len, |at, n| add_terms!(at, n, 0));
            }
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
