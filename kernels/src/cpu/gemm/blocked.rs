//! The general method: a block of the right side is packed to fit a core's second-level cache, and all rows of the
//! left side pass over it.

use super::panels::{Packed, Strips};
use super::split::Task;
use super::{
    Finish, LINE, Left, Matrix, Panels, Right, Scratch, TILE_ROWS, Target, Tiling, Update, blocks, multiply,
};
use crate::Result;
use std::ops::Range;

/// The most terms that a tile sums before it goes to memory: a strip of the left side stays in the nearest cache.
const DEPTH: usize = 320;

/// Up to this depth, a left side that is read in place is not cut along it.
const WHOLE_DEPTH: usize = 512;

/// How many values may count on staying in the nearest cache.
const NEAR: usize = 6144;

/// How many rows of the left side are gathered or transposed at a time.
const LEFT_ROWS: usize = 48;

#[derive(Clone, Copy)]
pub(super) struct Blocking {
    /// Whether the right side is read where it lies.
    stays: bool,
    /// Whether the left side is.
    is_ready: bool,
    most_depth: usize,
    most_columns: usize,
}

impl Blocking {
    pub fn new(left: Option<Matrix<'_>>, right: Right<'_>, rows: usize) -> Self {
        let ([depth, columns], tiling) = (right.dims(), Tiling::current());
        // A copy of the right side pays if it is used often, and does not already fit the nearest cache.
        let is_compact = depth.min(DEPTH) * right.steps()[0] <= NEAR || right.steps()[0] <= tiling.width;
        let stays = right.has_packed_rows() && (is_compact || rows <= 8);
        let is_ready = left.is_some_and(|left| !is_worth_transposing(left, columns));
        let most_depth = if stays && !is_compact {
            // Rows that lie far apart are read a few at a time, from end to end.
            32
        } else if is_ready && depth <= WHOLE_DEPTH {
            depth
        } else {
            DEPTH
        };
        let most_depth = blocks(depth, most_depth, 1).size();
        let panels = (tiling.cached * 5 / 4 / most_depth / tiling.width).max(1);
        Self { stays, is_ready, most_depth, most_columns: panels * tiling.width }
    }

    /// A thread keeps the block that it packed last, so pieces of one block cost no packing.
    pub fn pieces(self, [rows, columns, depth]: [usize; 3]) -> [usize; 2] {
        let Tiling { width, cached, .. } = Tiling::current();
        let column_blocks = columns.div_ceil(self.most_columns);
        if rows <= TILE_ROWS {
            [1, 1]
        } else if self.is_ready && rows * depth <= cached / 2 && rows <= columns {
            [1, (columns / (4 * width)).clamp(column_blocks, column_blocks.max(8))]
        } else if depth <= self.most_depth {
            [(rows / LEFT_ROWS).clamp(1, 8), column_blocks]
        } else {
            [(rows / 512).clamp(1, 4), column_blocks.min(4)]
        }
    }

    pub fn multiply(
        self,
        target: &mut Target<'_>,
        (left, right): (&dyn Left, Right<'_>),
        task: &Task,
        finish: &Finish<'_>,
        packed: &mut Packed,
    ) -> Result<()> {
        let ([all_rows, all_columns], depth, width) =
            (target.dims(), task.terms.len(), Tiling::current().width);
        let right = right.block(task.terms.clone(), task.columns.clone());
        let (depths, column_blocks) =
            (blocks(depth, self.most_depth, 1), blocks(all_columns, self.most_columns, width));
        let row_blocks = blocks(all_rows, if self.is_ready { all_rows } else { LEFT_ROWS }, LEFT_ROWS);
        let left_len = if self.is_ready { 0 } else { (row_blocks.size() + LINE) * (depths.size() + LINE) };
        let mut left_scratch = Scratch::new(2 * left_len)?;
        let (gathered, transposed) = left_scratch.split_at_mut(left_len);

        for columns in column_blocks.iter() {
            for terms in depths.iter() {
                let block = right.block(terms.clone(), columns.clone());
                let in_place = match block {
                    Right::F32(block) if self.stays => Panels::in_place(block),
                    _ => None,
                };
                let panels = match in_place {
                    Some(panels) => panels,
                    None => packed.panels(block)?,
                };
                for rows in row_blocks.iter() {
                    let mut update = Update::accumulating(terms.start > 0);
                    let finish = if terms.end == depth { finish } else { &Finish::default() };
                    let mut multiply_rows = |rows: Range<usize>, left: Matrix<'_>| {
                        update.finish = finish.block(rows.clone(), columns.clone());
                        multiply(&mut target.block(rows, columns.clone()), left, panels, &update);
                    };
                    let block = left.gather(
                        task.rows.start + rows.start..task.rows.start + rows.end,
                        task.terms.start + terms.start..task.terms.start + terms.end,
                        gathered,
                    );
                    if self.is_ready || !is_worth_transposing(block, columns.len()) {
                        multiply_rows(rows, block);
                        continue;
                    }
                    for (first, strip) in rows.step_by(TILE_ROWS).zip(Strips::pack(transposed, block).iter())
                    {
                        multiply_rows(first..first + strip.dims()[0], strip);
                    }
                }
            }
        }
        Ok(())
    }
}

/// A strip of a transposed left side takes a cache line for each term, and is read again for each panel.
fn is_worth_transposing(left: Matrix<'_>, columns: usize) -> bool {
    let ([_, depth], [_, step]) = (left.dims(), left.steps());
    let is_compact = depth * step <= NEAR * 2 / 3 || step <= LINE;
    !is_compact && (columns > 2 * Tiling::current().width || step > 4 * LINE)
}
