//! A right side packed in pairs, and its product with a left side. Both are rounded as they are packed.

use super::rounded_bits;
use super::tile::{LANES, PairUnit, ROWS, VECTORS};
use crate::cpu::gemm::{Matrix, Scratch, Target, Update, blocks, copy};
use crate::cpu::simd::with_simd;
use crate::items::from_fn;
use std::ops::Range;

/// The columns of a full panel.
pub(super) const PANEL: usize = VECTORS * LANES;

/// How many rows of the left side are made into pairs at a time.
pub(super) const LEFT_ROWS: usize = 48;

/// A matrix cut into panels, in which each two rows are one row of pairs. A row has a whole number of vectors;
/// what the spare lanes hold does not matter.
#[derive(Clone, Copy)]
pub(crate) struct Pairs<'a> {
    unit: PairUnit,
    data: &'a [f32],
    dims: [usize; 2],
    row_step: usize,
    panel_step: usize,
}

impl<'a> Pairs<'a> {
    /// The length of a packed matrix, which is less than its `f32` panels take at a level with pairs.
    pub fn len([rows, columns]: [usize; 2]) -> usize {
        rows.div_ceil(2) * columns.next_multiple_of(row_step(columns))
    }

    /// What [`pack`](Self::pack) left in `data`.
    pub fn new(unit: PairUnit, data: &'a [f32], dims: [usize; 2]) -> Self {
        let row_step = row_step(dims[1]);
        Self { unit, data, dims, row_step, panel_step: dims[0].div_ceil(2) * row_step }
    }

    pub fn pack(unit: PairUnit, buffer: &'a mut [f32], source: Matrix<'_>) -> Self {
        let [rows, columns] = source.dims();
        let (pairs, row_step) = (rows.div_ceil(2), row_step(columns));
        let mut spare = scratch(if source.has_packed_rows() { 0 } else { pairs * row_step });
        for (panel, own) in panel_columns(columns).enumerate() {
            let target =
                &mut Target::new(&mut buffer[panel * pairs * row_step..], [pairs, own.len()], row_step);
            pair_rows(target, &mut spare, source.block(0..rows, own));
        }
        Self::new(unit, buffer, source.dims())
    }

    /// Its first rows and columns.
    pub fn corner(self, dims: [usize; 2]) -> Self {
        assert!(dims[0] <= self.dims[0] && dims[1] <= self.dims[1]);
        Self { dims, ..self }
    }

    /// [`multiply`](crate::cpu::gemm::multiply) with this as the right side.
    pub fn multiply(self, target: &mut Target<'_>, left: Matrix<'_>, update: &Update<'_>) {
        let (depth, pairs) = (self.dims[0], self.dims[0].div_ceil(2));
        let count = update.rows.map_or(left.dims()[0], <[_]>::len);
        assert!(left.dims()[1] == depth && target.dims()[1] == self.dims[1]);
        let mut buffer = scratch(2 * LEFT_ROWS * pairs);
        let (strips, spare) = buffer.split_at_mut(LEFT_ROWS * pairs);
        for own in blocks(count, LEFT_ROWS, LEFT_ROWS).iter() {
            let packed = &mut Target::packed(strips, [own.len(), pairs]);
            match update.rows {
                None => pair_columns(packed, spare, left.block(own.clone(), 0..depth)),
                Some(rows) => {
                    for (at, &[from, _]) in rows[own.clone()].iter().enumerate() {
                        let row = left.block(from..from + 1, 0..depth);
                        pair_columns(&mut packed.block(at..at + 1, 0..pairs), spare, row);
                    }
                }
            }
            self.multiply_strips(
                target,
                Matrix::by_rows(strips, [own.len(), pairs], pairs),
                own.start,
                update,
            );
        }
        assert!(update.rows.is_none() || update.finish.is_empty());
        update.finish.apply(target, None);
    }

    /// `left` holds the update's rows from `start` on. A strip of it stays in the nearest cache while the panels pass.
    fn multiply_strips(self, target: &mut Target<'_>, left: Matrix<'_>, start: usize, update: &Update<'_>) {
        let [rows, pairs] = left.dims();
        with_simd!(|_s| for first in (0..rows).step_by(ROWS) {
            // A short strip repeats its last row.
            let strip = from_fn(|i| left.row((first + i).min(rows - 1)));
            for (panel, own) in panel_columns(self.dims[1]).enumerate() {
                let panel = &self.data[panel * self.panel_step..][..pairs * self.row_step];
                let sums = self.unit.multiply(strip, panel, self.row_step / LANES, own.len().div_ceil(LANES));
                for (row, sums) in (start + first..start + rows).zip(&sums) {
                    let row = target.row(update.rows.map_or(row, |rows| rows[row][1]));
                    for (out, &sum) in row[own.clone()].iter_mut().zip(sums.as_flattened()) {
                        *out = if update.accumulate { *out + sum } else { sum };
                    }
                }
            }
        });
    }
}

fn row_step(columns: usize) -> usize {
    PANEL.min(columns.next_multiple_of(LANES))
}

fn panel_columns(columns: usize) -> impl Iterator<Item = Range<usize>> {
    (0..columns).step_by(PANEL).map(move |start| start..columns.min(start + PANEL))
}

/// A buffer of a few kilobytes, whose lack is as fatal as a small `Vec`'s.
fn scratch(len: usize) -> Scratch {
    Scratch::new(len).expect("there is memory for a block of pairs")
}

#[inline(always)]
fn pair(first: f32, second: f32) -> f32 {
    f32::from_bits(rounded_bits(first) >> 16 | rounded_bits(second))
}

/// Joins each two columns of `source`. A last one that is left over is joined with zeros.
fn pair_columns(target: &mut Target<'_>, spare: &mut [f32], source: Matrix<'_>) {
    if !source.has_packed_rows() {
        return by_way_of_transpose(pair_rows, target, spare, source);
    }
    with_simd!(|_s| for row in 0..source.dims()[0] {
        let (out, (twos, odd)) = (target.row(row), source.row(row).as_chunks::<2>());
        for (out, &[first, second]) in out.iter_mut().zip(twos) {
            *out = pair(first, second);
        }
        if let &[last] = odd {
            out[twos.len()] = pair(last, 0.0);
        }
    });
}

/// The same for each two rows, of at most a panel's width.
fn pair_rows(target: &mut Target<'_>, spare: &mut [f32], source: Matrix<'_>) {
    const ZEROS: [f32; PANEL] = [0.0; PANEL];
    if !source.has_packed_rows() {
        return by_way_of_transpose(pair_columns, target, spare, source);
    }
    let [rows, columns] = source.dims();
    with_simd!(|_s| for row in (0..rows).step_by(2) {
        let seconds = if row + 1 < rows { source.row(row + 1) } else { &ZEROS[..columns] };
        for ((out, &first), &second) in target.row(row / 2).iter_mut().zip(source.row(row)).zip(seconds) {
            *out = pair(first, second);
        }
    });
}

/// For a source whose columns are packed. A pair moves as one value, so there is half as much to transpose.
fn by_way_of_transpose(
    join: fn(&mut Target<'_>, &mut [f32], Matrix<'_>),
    target: &mut Target<'_>,
    spare: &mut [f32],
    source: Matrix<'_>,
) {
    let [rows, columns] = target.dims();
    assert!(source.transposed().has_packed_rows());
    join(&mut Target::packed(spare, [columns, rows]), &mut [], source.transposed());
    copy(target, Matrix::new(spare, [rows, columns], [1, rows]));
}
