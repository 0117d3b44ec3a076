//! Whole products: cut into blocks that fit the caches, and shared among threads.

use super::skinny::multiply_by_rows;
use super::split::Split;
use super::{
    Finish, LINE, Matrix, PanelLayout, Panels, Scratch, Target, Tiling, Update, blocks, copy, multiply,
    multiply_by_dots, suits_dots, sum_parts, try_run,
};
use crate::Result;
use crate::cpu::bf16::{self, PairUnit};
use std::ops::Range;

/// The most terms that a tile sums before it goes to memory: a strip of the left side stays in the nearest cache.
const DEPTH: usize = 320;

/// How many values may count on staying in the nearest cache.
const NEAR: usize = 6144;

/// How many rows of the left side are gathered or transposed at a time.
const LEFT_ROWS: usize = 48;

/// The left side of a product, which need not exist in memory as a whole.
pub(crate) trait Left: Sync {
    /// The whole, if it exists.
    fn stored(&self) -> Option<Matrix<'_>>;

    /// A block, made in `room` if need be. That has a [`LINE`] to spare along each axis.
    fn gather<'a>(&'a self, rows: Range<usize>, columns: Range<usize>, room: &'a mut [f32]) -> Matrix<'a>;

    /// What multiplies it, if the product is to be made in pairs of bf16.
    fn pair_unit(&self) -> Option<PairUnit> {
        None
    }
}

impl Left for Matrix<'_> {
    fn stored(&self) -> Option<Matrix<'_>> {
        Some(*self)
    }

    fn gather<'a>(&'a self, rows: Range<usize>, columns: Range<usize>, _: &'a mut [f32]) -> Matrix<'a> {
        self.block(rows, columns)
    }
}

/// One of several products of equal sizes.
pub(crate) struct Product<'a, L> {
    pub left: L,
    pub right: Matrix<'a>,
    /// The first row and column of its results in the common target.
    pub corner: [usize; 2],
}

/// Computes `count` products with `rows` rows each.
///
/// # Safety
/// Their blocks must cover `target`, and not overlap.
pub(crate) unsafe fn products<'a, L: Left>(
    target: &mut Target<'_>,
    finish: &Finish<'_>,
    [count, rows]: [usize; 2],
    product: impl Fn(usize) -> Product<'a, L> + Sync,
) -> Result<()> {
    let [depth, columns] = product(0).right.dims();
    let split = Split::choose(count, [rows, columns, depth]);
    let [all_rows, all_columns] = target.dims();
    // The first part of the depth goes to the target, and each other to a layer of its own.
    let mut layers = Scratch::new((split.depth - 1) * all_rows * all_columns)?;
    let layer_targets = Target::packed(&mut layers, [(split.depth - 1) * all_rows, all_columns]);
    try_run(count * split.tasks(), |task| {
        let Product { left, right, corner } = product(task / split.tasks());
        let Some((layer, [rows, columns, depth])) = split.task(task % split.tasks(), [rows, columns, depth])
        else {
            return Ok(());
        };
        let shift = |range: &Range<usize>, by: usize| range.start + by..range.end + by;
        let (at_rows, at_columns) = (shift(&rows, corner[0]), shift(&columns, corner[1]));
        let finish = if split.depth == 1 {
            finish.block(at_rows.clone(), at_columns.clone())
        } else {
            Finish::default()
        };
        // SAFETY: the tasks of a product differ in layer, rows or columns, and the products do not overlap.
        let mut own = unsafe {
            match layer {
                0 => target.claim(at_rows, at_columns),
                _ => layer_targets.claim(shift(&at_rows, (layer - 1) * all_rows), at_columns),
            }
        };
        let (corner, right) = ([rows.start, depth.start], right.block(depth, columns));
        match left.pair_unit() {
            Some(unit) => bf16::blocked(unit, &mut own, &left, corner, right, &finish),
            None => blocked(&mut own, &left, corner, right, &finish),
        }
    })?;
    if split.depth > 1 {
        sum_parts(target, &layers, finish);
    }
    Ok(())
}

/// Multiplies the block of `left` that starts at `corner` by `right`, on this thread.
fn blocked(
    target: &mut Target<'_>,
    left: &dyn Left,
    corner: [usize; 2],
    right: Matrix<'_>,
    finish: &Finish<'_>,
) -> Result<()> {
    let ([rows, columns], [depth, _], tiling) = (target.dims(), right.dims(), Tiling::current());
    let stored =
        left.stored().map(|left| left.block(corner[0]..corner[0] + rows, corner[1]..corner[1] + depth));
    if let Some(left) = stored.filter(|&left| suits_dots(left, right)) {
        multiply_by_dots(target, left, right);
        finish.apply(target, None);
        return Ok(());
    }
    if let Some(left) =
        stored.filter(|left| rows <= 2 && columns >= 256 && left.has_packed_rows() && right.has_packed_rows())
    {
        multiply_by_rows(target, left, right);
        finish.apply(target, None);
        return Ok(());
    }
    // A copy of the right side pays if it is used often, and does not already fit the nearest cache.
    let is_compact = depth.min(DEPTH) * right.steps()[0] <= NEAR || right.steps()[0] <= tiling.width;
    let stays = right.has_packed_rows() && (is_compact || rows <= 8);
    // Rows that lie far apart are read a few at a time, from end to end.
    let depths = blocks(depth, if stays && !is_compact { 32 } else { DEPTH }, 1);
    let most_depth = depths.size();
    let column_blocks = blocks(columns, (tiling.cached * 5 / 4 / most_depth).max(tiling.width), tiling.width);
    let mut packed = None;

    let is_ready = stored.is_some_and(|left| !is_worth_transposing(left, columns));
    let row_blocks = blocks(rows, if is_ready { rows } else { LEFT_ROWS }, LEFT_ROWS);
    let left_len = if is_ready { 0 } else { (row_blocks.size() + LINE) * (most_depth + LINE) };
    let mut left_room = Scratch::new(2 * left_len)?;
    let (gathered, transposed) = left_room.split_at_mut(left_len);

    for columns in column_blocks.iter() {
        for terms in depths.iter() {
            let right = right.block(terms.clone(), columns.clone());
            let panels = match (Panels::in_place(right).filter(|_| stays), &mut packed) {
                (Some(panels), _) => panels,
                (None, Some(room)) => Panels::pack(room as &mut Scratch, right),
                (None, room) => {
                    let len = PanelLayout::packed([most_depth, column_blocks.size()]).len();
                    Panels::pack(room.insert(Scratch::new(len)?), right)
                }
            };
            for rows in row_blocks.iter() {
                let left_rows = corner[0] + rows.start..corner[0] + rows.end;
                let mut block =
                    left.gather(left_rows, corner[1] + terms.start..corner[1] + terms.end, gathered);
                if !is_ready && is_worth_transposing(block, columns.len()) {
                    let pitch = terms.len().next_multiple_of(LINE);
                    copy(&mut Target::new(transposed, block.dims(), pitch), block);
                    block = Matrix::by_rows(transposed, block.dims(), pitch);
                }
                let mut update = Update::accumulating(terms.start > 0);
                if terms.end == depth {
                    update.finish = finish.block(rows.clone(), columns.clone());
                }
                multiply(&mut target.block(rows, columns.clone()), block, panels, &update);
            }
        }
    }
    Ok(())
}

/// A strip of a transposed left side takes a cache line for each term, and is read again for each panel.
fn is_worth_transposing(left: Matrix<'_>, columns: usize) -> bool {
    let ([_, depth], [_, step]) = (left.dims(), left.steps());
    let is_compact = depth * step <= NEAR * 2 / 3 || step <= LINE;
    !is_compact && (columns > 2 * Tiling::current().width || step > 4 * LINE)
}
