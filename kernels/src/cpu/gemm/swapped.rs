//! Products of a few dozen rows with a large weight, computed as their transposes.
//!
//! The weight's columns are packed, so as the left side of the tiles it is read where it lies, once, while the
//! arithmetic goes on. Only the small side and the results are copied.

use super::panels::Packed;
use super::{
    Blocks, Finish, Matrix, Panels, Right, Scratch, TILE_ROWS, Target, Tiling, Update, blocks, copy, multiply,
};
use crate::Result;

/// Beyond this, packing the weight takes a negligible share of the time.
const MOST_ROWS: usize = 256;

/// The columns that are turned back at a time, while they are in the nearest cache.
const CHUNK: usize = 48;

/// The most columns whose sums wait for another block of the depth.
const SPAN: usize = 32 * CHUNK;

/// Whether [`multiply_swapped`] can multiply these, and is faster than packing `right`.
pub(super) fn suits_swapping(left: Matrix<'_>, right: Right<'_>) -> bool {
    let ([rows, depth], [_, columns], lanes) = (left.dims(), right.dims(), Tiling::current().lanes);
    // In the time of a vector's multiply-add. Packing a weight waits for memory as well.
    let plain = (rows * columns.div_ceil(lanes) + columns * 3 / 2) * depth;
    let swapped = (columns * rows.div_ceil(lanes) + rows) * depth + columns * rows * 3 / 2;
    !right.has_packed_rows() && swapped < plain && rows <= MOST_ROWS
}

/// The blocks of the depth in which the packed small side fits a core's cache.
fn depths(rows: usize, depth: usize) -> Blocks {
    let Tiling { lanes, cached, .. } = Tiling::current();
    blocks(depth, cached * 7 / 4 / rows.next_multiple_of(lanes), 1)
}

/// How many pieces the columns can be cut into with no further packing.
pub(super) fn pieces([rows, columns, depth]: [usize; 3]) -> usize {
    if depths(rows, depth).count() == 1 { (columns / CHUNK).clamp(1, 8) } else { 1 }
}

/// Overwrites `target`. The columns of `right` must be packed.
pub(super) fn multiply_swapped(
    target: &mut Target<'_>,
    left: Matrix<'_>,
    right: Right<'_>,
    finish: &Finish<'_>,
    packed: &mut Packed,
) -> Result<()> {
    let ([rows, depth], [_, columns]) = (left.dims(), right.dims());
    let padded = rows.next_multiple_of(Tiling::current().lanes);
    let (depths, spans) = (depths(rows, depth), blocks(columns, SPAN, CHUNK));
    let is_single_pass = depths.count() == 1;
    let mut sums = Scratch::new(padded * if is_single_pass { CHUNK } else { spans.size() })?;
    for span in spans.iter() {
        for terms in depths.iter() {
            let panels = packed.panels(Right::F32(left.block(0..rows, terms.clone()).transposed()))?.padded();
            for first in span.clone().step_by(CHUNK) {
                let chunk = first..span.end.min(first + CHUNK);
                let sums = &mut sums[if is_single_pass { 0 } else { (first - span.start) * padded }..];
                multiply_lines(
                    &mut Target::packed(sums, [chunk.len(), padded]),
                    right.block(terms.clone(), chunk.clone()),
                    panels,
                    terms.start > 0,
                )?;
                if terms.end == depth {
                    let mut own = target.block(0..rows, chunk.clone());
                    copy(&mut own, Matrix::by_rows(sums, [chunk.len(), rows], padded).transposed());
                    finish.block(0..rows, chunk).apply(&mut own, None);
                }
            }
        }
    }
    Ok(())
}

/// Multiplies the transpose of `weight` by `panels`. One of 16 bits is widened a strip at a time, into the nearest cache.
fn multiply_lines(
    target: &mut Target<'_>,
    weight: Right<'_>,
    panels: Panels<'_>,
    accumulate: bool,
) -> Result<()> {
    let update = Update::accumulating(accumulate);
    if let Right::F32(weight) = weight {
        multiply(target, weight.transposed(), panels, &update);
        return Ok(());
    }
    let ([depth, lines], [_, step], width) = (weight.dims(), weight.steps(), target.dims()[1]);
    // The tiles prefetch at one distance from each widened line, so those lie as many bytes apart as the weight's.
    let pitch = depth.max(step / 2);
    let mut scratch = Scratch::new(TILE_ROWS * pitch)?;
    for first in (0..lines).step_by(TILE_ROWS) {
        let own = first..lines.min(first + TILE_ROWS);
        let strip = weight.block(0..depth, own.clone());
        let next = strip.start() + TILE_ROWS * step * size_of::<u16>();
        let strip = strip.widened(&mut scratch, pitch).transposed();
        let lead = Some(next.wrapping_sub(strip.address(0, 0).addr()) / size_of::<f32>());
        multiply(&mut target.block(own, 0..width), strip, panels, &Update { lead, ..update });
    }
    Ok(())
}
