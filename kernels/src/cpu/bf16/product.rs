//! Products for kernels that multiply in `f32` or in pairs, whichever their precision and the processor allow.

use super::pairs::{LEFT_ROWS, PANEL, Pairs};
use super::tile::PairUnit;
use crate::Result;
use crate::cpu::gemm::{
    Finish, LINE, Left, Matrix, PanelLayout, Panels, Scratch, Target, Update, blocks, multiply,
};
use std::ops::Range;

/// The most terms that a tile sums before it goes to memory.
const DEPTH: usize = 384;

/// The columns whose pairs stay in the second-level cache while all rows pass.
const COLUMNS: usize = 512;

/// The right side of a product, packed in either form. Both fit in the buffer of [`PanelLayout::packed`].
#[derive(Clone, Copy)]
pub(crate) enum PackedRight<'a> {
    Singles(Panels<'a>),
    Pairs(Pairs<'a>),
}

impl<'a> PackedRight<'a> {
    pub fn pack(unit: Option<PairUnit>, buffer: &'a mut [f32], source: Matrix<'_>) -> Self {
        match unit {
            None => Self::Singles(Panels::pack(buffer, source)),
            Some(unit) => Self::Pairs(Pairs::pack(unit, buffer, source)),
        }
    }

    /// What [`pack`](Self::pack) left in `buffer`.
    pub fn new(unit: Option<PairUnit>, buffer: &'a [f32], dims: [usize; 2]) -> Self {
        match unit {
            None => Self::Singles(Panels::new(buffer, PanelLayout::packed(dims))),
            Some(unit) => Self::Pairs(Pairs::new(unit, buffer, dims)),
        }
    }

    /// Multiplies `left` by as many of the first rows and columns as `left` and `target` call for.
    #[inline]
    pub fn multiply(self, target: &mut Target<'_>, left: Matrix<'_>, update: &Update<'_>) {
        let [depth, columns] = [left.dims()[1], target.dims()[1]];
        match self {
            Self::Singles(panels) => multiply(target, left, panels.block(0..depth, 0..columns), update),
            Self::Pairs(pairs) => pairs.corner([depth, columns]).multiply(target, left, update),
        }
    }
}

/// Multiplies the block of `left` that starts at `corner` by `right` in pairs, in blocks that fit the caches.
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
    let mut buffer = Scratch::new(Pairs::len([depths.size(), column_blocks.size()]))?;
    let mut gathered = Scratch::new((row_blocks.size() + LINE) * (depths.size() + LINE))?;
    let shift = |range: &Range<usize>, by: usize| range.start + by..range.end + by;

    for columns in column_blocks.iter() {
        for terms in depths.iter() {
            let pairs = Pairs::pack(unit, &mut buffer, right.block(terms.clone(), columns.clone()));
            for rows in row_blocks.iter() {
                let block = left.gather(shift(&rows, corner[0]), shift(&terms, corner[1]), &mut gathered);
                let mut update = Update::accumulating(terms.start > 0);
                if terms.end == depth {
                    update.finish = finish.block(rows.clone(), columns.clone());
                }
                pairs.multiply(&mut target.block(rows, columns.clone()), block, &update);
            }
        }
    }
    Ok(())
}
