//! The weight's gradient, in which the products sum over tiles.

use super::planes::Planes;
use super::transforms::{collect_kernels, spread_gradients, spread_inputs};
use super::{Images, PLANES, Tiles};
use crate::Result;
use crate::cpu::conv::direct;
use crate::cpu::finite::NonFinite;
use crate::cpu::gemm::{
    Finish, Scratch, Target, Tiling, Update, blocks, multiply, share, sum_parts, threads_for, try_run,
};
use crate::cpu::threads::Shared;
use crate::items::MapItems;
use crate::ops::conv::ConvShape;
use std::ops::Range;

/// The tiles that are transformed at a time: enough to pay for turning their products into kernels.
const ROUND: usize = 128;

/// The input channels of a task's block of products, which stays in its core's cache.
const BLOCK_COLUMNS: usize = 64;

pub(crate) fn weight_grad(dweight: &mut [f32], x: &[f32], dy: &[f32], shape: &ConvShape) -> Result<()> {
    let padding = shape.window.padding.map_items(|padding| padding as isize);
    let x = Images { values: x, size: shape.input, channels: shape.in_channels, padding };
    let dy = Images { values: dy, size: shape.output, channels: shape.out_channels, padding: [0; 2] };
    let (tiles, len) = (Tiles::covering(shape.batch, shape.output), dweight.len());
    // With many tiles, each thread sums its own and shares nothing. With few, all work on every round.
    let threads = threads_for(PLANES * tiles.count() * x.channels * dy.channels);
    let parts = if tiles.count() / threads >= x.channels.max(dy.channels).max(32) { threads } else { 1 };
    let mut others = Scratch::new((parts - 1) * len)?;
    let (first, rest) = (Shared::new(dweight), Shared::new(&mut others));
    let non_finite = NonFinite::default();
    try_run(parts, |part| {
        // SAFETY: each part has its own sums.
        let sums =
            unsafe { if part == 0 { first.slice(0..len) } else { rest.slice((part - 1) * len..part * len) } };
        let own = share(tiles.count(), parts, part, 1);
        blocks(own.len(), ROUND, 1).iter().try_for_each(|round| {
            sum_tiles(
                sums,
                [x, dy],
                tiles,
                own.start + round.start..own.start + round.end,
                round.start > 0,
                threads / parts,
                &non_finite,
            )
        })
    })?;
    if non_finite.was_met() {
        return direct::weight_grad(dweight, x.values, dy.values, shape);
    }
    if parts > 1 {
        sum_parts(&mut Target::packed(dweight, [dy.channels, 9 * x.channels]), &others, &Finish::default());
    }
    Ok(())
}

/// Stores or adds the gradient that comes from the tiles in `range`.
fn sum_tiles(
    dweight: &mut [f32],
    [x, dy]: [Images<'_>; 2],
    tiles: Tiles,
    range: Range<usize>,
    accumulate: bool,
    threads: usize,
    non_finite: &NonFinite,
) -> Result<()> {
    let Tiling { lanes, width, .. } = Tiling::current();
    let input_planes = Planes::panelled([range.len(), x.channels]);
    // Three vectors are a whole number of strips. The blocks shrink if threads would be idle otherwise.
    let is_ample = x.channels.div_ceil(BLOCK_COLUMNS) * dy.channels.div_ceil(3 * lanes) >= threads;
    let [block_rows, block_columns] = if is_ample { [3 * lanes, BLOCK_COLUMNS] } else { [lanes, width] };
    let gradient_planes = Planes::chunked([range.len(), dy.channels], block_rows);
    let (mut inputs, mut gradients) =
        (Scratch::new(input_planes.len())?, Scratch::new(gradient_planes.len())?);
    spread_inputs(&mut inputs, input_planes, x, tiles, range.clone());
    spread_gradients(&mut gradients, gradient_planes, dy, tiles, range.clone());

    let dweight = Target::packed(dweight, [9 * dy.channels, x.channels]);
    let (column_blocks, chunks) = (blocks(x.channels, block_columns, width), gradient_planes.chunks());
    try_run(column_blocks.count() * chunks, |task| {
        let (columns, chunk) = (column_blocks.get(task / chunks), task % chunks);
        let rows = gradient_planes.columns_of(chunk, dy.channels);
        let planes = Planes::chunked([rows.len(), columns.len()], columns.len());
        let mut products = Scratch::new(planes.len())?;
        for plane in 0..PLANES {
            let left = gradient_planes.matrix(&gradients, plane, chunk, rows.len()).transposed();
            let right = input_planes.panels(&inputs, plane);
            let right = right.block(0..range.len(), columns.start..columns.start + planes.columns);
            multiply(&mut planes.target(&mut products, plane), left, right, &Update::default());
        }
        // SAFETY: the tasks differ in rows or columns.
        let mut own = unsafe { dweight.claim(9 * rows.start..9 * rows.end, columns) };
        non_finite.note(collect_kernels(&mut own, &products, planes, accumulate));
        Ok(())
    })
}
