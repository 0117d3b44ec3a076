//! A product in pairs, cut into blocks that fit the caches. Its operands are rounded as they are packed.

use super::rounded_bits;
use super::tile::{LANES, PairUnit, ROWS, VECTORS};
use crate::Result;
use crate::cpu::gemm::{Finish, LINE, Left, Matrix, Scratch, Target, blocks, copy};
use crate::cpu::simd::with_simd;
use std::ops::Range;

/// The most terms that a tile sums before it goes to memory.
const DEPTH: usize = 384;

/// The columns whose pairs stay in the second-level cache while all rows pass.
const COLUMNS: usize = 512;

/// How many rows of the left side are made into pairs at a time.
const LEFT_ROWS: usize = 48;

const PANEL: usize = VECTORS * LANES;

/// Multiplies the block of `left` that starts at `corner` by `right`, on this thread.
pub(crate) fn blocked(
    unit: PairUnit,
    target: &mut Target<'_>,
    left: &dyn Left,
    corner: [usize; 2],
    right: Matrix<'_>,
    finish: &Finish<'_>,
) -> Result<()> {
    let ([rows, columns], [depth, _]) = (target.dims(), right.dims());
    let (row_blocks, column_blocks) = (blocks(rows, LEFT_ROWS, LEFT_ROWS), blocks(columns, COLUMNS, PANEL));
    let depths = blocks(depth, DEPTH, 2);
    let most_pairs = depths.size().div_ceil(2);
    let mut panels = Scratch::new(most_pairs * column_blocks.size().next_multiple_of(PANEL))?;
    let mut strips = Scratch::new(most_pairs * LEFT_ROWS)?;
    let mut spare = Scratch::new(most_pairs * PANEL.max(LEFT_ROWS))?;
    let mut gathered = Scratch::new((row_blocks.size() + LINE) * (depths.size() + LINE))?;
    let shift = |range: &Range<usize>, by: usize| range.start + by..range.end + by;

    for columns in column_blocks.iter() {
        for terms in depths.iter() {
            let pairs = terms.len().div_ceil(2);
            for (room, own) in panels.chunks_mut(pairs * PANEL).zip(panel_columns(columns.clone())) {
                pack_panel(room, &mut spare, right.block(terms.clone(), own));
            }
            for rows in row_blocks.iter() {
                let block = left.gather(shift(&rows, corner[0]), shift(&terms, corner[1]), &mut gathered);
                let block = pack_rows(&mut strips, &mut spare, block);
                let mut own = target.block(rows.clone(), columns.clone());
                multiply(unit, &mut own, block, &panels, terms.start > 0);
                if terms.end == depth {
                    finish.block(rows, columns.clone()).apply(&mut own, None);
                }
            }
        }
    }
    Ok(())
}

fn panel_columns(columns: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    columns.clone().step_by(PANEL).map(move |start| start..columns.end.min(start + PANEL))
}

/// The pairs of a block of the left side, with packed rows.
fn pack_rows<'a>(room: &'a mut [f32], spare: &mut [f32], block: Matrix<'_>) -> Matrix<'a> {
    let dims = [block.dims()[0], block.dims()[1].div_ceil(2)];
    if block.has_packed_rows() {
        pair_columns(&mut Target::packed(room, dims), block);
    } else {
        pair_rows(&mut Target::packed(spare, [dims[1], dims[0]]), block.transposed());
        copy(&mut Target::packed(room, dims), Matrix::new(spare, dims, [1, dims[0]]));
    }
    Matrix::by_rows(room, dims, dims[1])
}

/// The pairs of one panel of the right side, with rows of whole vectors. What the spare lanes hold does not matter.
fn pack_panel(room: &mut [f32], spare: &mut [f32], block: Matrix<'_>) {
    let dims = [block.dims()[0].div_ceil(2), block.dims()[1]];
    let panel = &mut Target::new(room, dims, dims[1].next_multiple_of(LANES));
    if block.has_packed_rows() {
        return pair_rows(panel, block);
    }
    pair_columns(&mut Target::packed(spare, [dims[1], dims[0]]), block.transposed());
    copy(panel, Matrix::new(spare, dims, [1, dims[0]]));
}

#[inline(always)]
fn pair(first: f32, second: f32) -> f32 {
    f32::from_bits(rounded_bits(first) >> 16 | rounded_bits(second))
}

/// Joins each two columns of `source`, whose rows are packed. A last one that is left over is joined with zeros.
fn pair_columns(target: &mut Target<'_>, source: Matrix<'_>) {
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
fn pair_rows(target: &mut Target<'_>, source: Matrix<'_>) {
    const ZEROS: [f32; PANEL] = [0.0; PANEL];
    let [rows, columns] = source.dims();
    with_simd!(|_s| for row in (0..rows).step_by(2) {
        let seconds = if row + 1 < rows { source.row(row + 1) } else { &ZEROS[..columns] };
        for ((out, &first), &second) in target.row(row / 2).iter_mut().zip(source.row(row)).zip(seconds) {
            *out = pair(first, second);
        }
    });
}

/// Writes or adds the product of packed pairs. A strip of rows stays in the nearest cache while the panels pass.
fn multiply(unit: PairUnit, target: &mut Target<'_>, left: Matrix<'_>, panels: &[f32], accumulate: bool) {
    let ([rows, columns], [_, pairs]) = (target.dims(), left.dims());
    with_simd!(|_s| for first in (0..rows).step_by(ROWS) {
        // A short strip repeats its last row.
        let strip = std::array::from_fn(|i| left.row((first + i).min(rows - 1)));
        for (panel, own) in panels.chunks(pairs * PANEL).zip(panel_columns(0..columns)) {
            let vectors = own.len().div_ceil(LANES);
            let sums = unit.multiply(strip, &panel[..pairs * vectors * LANES], vectors);
            for (row, sums) in (first..rows).zip(&sums) {
                for (out, &sum) in target.row(row)[own.clone()].iter_mut().zip(sums.as_flattened()) {
                    *out = if accumulate { *out + sum } else { sum };
                }
            }
        }
    });
}
