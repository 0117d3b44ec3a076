//! The forward pass, and the input's gradient as the same pass with flipped kernels.
//!
//! Transformed kernels are four times as large as the weights, and transformed tiles over twice as large as
//! the image. Only the smaller side is ever made as a whole; the other passes through a core's cache in blocks.

use super::planes::{Planes, spread};
use super::transforms::{
    Outputs, gather_taps, spread_gathered_kernels, spread_inputs, spread_kernels, taps_len,
};
use super::{Images, PLANES, Tiles};
use crate::cpu::Buffer;
use crate::cpu::buffer::Packing;
use crate::cpu::conv::direct;
use crate::cpu::finite::NonFinite;
use crate::cpu::gemm::{
    Blocks, Finish, Matrix, Scratch, TILE_ROWS, Target, Tiling, Update, blocks, multiply, share, threads_for,
    try_run,
};
use crate::cpu::threads;
use crate::items::{MapItems, from_fn};
use crate::ops::conv::ConvShape;
use crate::{Array, Result};
use std::ops::Range;

/// The most values of transformed kernels, and the most transformed tiles, that all tasks may share.
const SHARED_KERNELS: usize = 1 << 20;
const SHARED_TILES: usize = 192;

/// The channels that are read and written in a block of kernels that one task transforms for itself.
const KERNEL_BLOCK: [usize; 2] = [64, 32];

pub(crate) fn forward(
    y: &mut [f32],
    x: &[f32],
    weight: &Array,
    shape: &ConvShape,
    finish: &Finish<'_>,
) -> Result<()> {
    let padding = shape.window.padding.map(|padding| padding as isize);
    let images = Images { values: x, size: shape.input, channels: shape.in_channels, padding };
    let taps = from_fn(|tap| tap_weights(weight.host(), tap, shape).transposed());
    let pass = Pass::new(y, shape.batch, shape.output, images, taps, *finish);
    pass.run(Some(weight))?;
    if pass.outputs.non_finite.was_met() {
        direct::forward(y, x, weight.host(), shape, finish)
    } else {
        Ok(())
    }
}

pub(crate) fn input_grad(dx: &mut [f32], dy: &[f32], weight: &[f32], shape: &ConvShape) -> Result<()> {
    let padding = shape.window.padding.map(|padding| 2 - padding as isize);
    let images = Images { values: dy, size: shape.output, channels: shape.out_channels, padding };
    let taps = from_fn(|tap| tap_weights(weight, 8 - tap, shape));
    let pass = Pass::new(dx, shape.batch, shape.input, images, taps, Finish::default());
    pass.run(None)?;
    if pass.outputs.non_finite.was_met() { direct::input_grad(dx, dy, weight, shape) } else { Ok(()) }
}

/// `[out_channels, in_channels]`.
fn tap_weights<'a>(weight: &'a [f32], tap: usize, shape: &ConvShape) -> Matrix<'a> {
    let inputs = shape.in_channels;
    Matrix::by_rows(&weight[tap * inputs..], [shape.out_channels, inputs], 9 * inputs)
}

/// The blocks in which a task transforms kernels for itself.
struct Grid {
    /// Of the channels that are written.
    channels: Blocks,
    /// How many there are of the channels that are read.
    chunks: usize,
    largest: Planes,
    /// The length of one block's taps.
    gathered_len: usize,
}

impl Grid {
    fn new([depth, channels]: [usize; 2], width: usize) -> Self {
        let channels = blocks(channels, width, Tiling::current().lanes);
        let largest = Planes::panelled([depth.min(KERNEL_BLOCK[0]), channels.size()]);
        let gathered_len = largest.chunks() * taps_len(largest);
        Self { channels, chunks: depth.div_ceil(KERNEL_BLOCK[0]), largest, gathered_len }
    }
}

struct Pass<'a> {
    images: Images<'a>,
    /// For each tap, a row for each channel that is read and a column for each that is written.
    taps: [Matrix<'a>; 9],
    outputs: Outputs<'a>,
}

impl<'a> Pass<'a> {
    fn new(
        out: &'a mut [f32],
        batch: usize,
        size: [usize; 2],
        images: Images<'a>,
        taps: [Matrix<'a>; 9],
        finish: Finish<'a>,
    ) -> Self {
        let pixels = Target::packed(out, [batch * size[0] * size[1], taps[0].dims()[1]]);
        let (tiles, non_finite) = (Tiles::covering(batch, size), NonFinite::default());
        Self { images, taps, outputs: Outputs { pixels, size, tiles, finish, non_finite } }
    }

    /// The packed taps may be cached with `weight`, their source, for later passes.
    fn run(&self, weight: Option<&Array>) -> Result<()> {
        let ([depth, channels], tiles, tiling) =
            (self.taps[0].dims(), self.outputs.tiles.count(), Tiling::current());
        let threads = threads_for(PLANES * tiles * depth * channels);
        if tiles > channels && PLANES * depth * channels <= SHARED_KERNELS {
            let planes = Planes::panelled([depth, channels]);
            let transform = || {
                let mut kernels = Buffer::of::<f32>(planes.len())?;
                spread_kernels(kernels.as_mut_slice(), planes, &self.taps, threads).map(|()| kernels)
            };
            return match weight.and_then(|weight| weight.packed_weight(Packing::Planes, &transform)) {
                Some(kernels) => self.with_shared_kernels(kernels.as_slice(), planes, threads),
                None => self.with_shared_kernels(transform()?.as_slice(), planes, threads),
            };
        }
        let width =
            tiling.width.max(KERNEL_BLOCK[1]).min(channels.div_ceil(threads).next_multiple_of(tiling.lanes));
        let grid = Grid::new([depth, channels], width);
        let gathered = weight.and_then(|weight| {
            weight.packed_weight(Packing::Taps(grid.channels.size()), &|| self.gather(&grid))
        });
        let gathered = gathered.as_deref().map(Buffer::as_slice);
        let rounds = blocks(tiles, SHARED_TILES, TILE_ROWS);
        rounds.iter().try_for_each(|tiles| self.with_shared_tiles(tiles, &grid, gathered, threads))
    }

    /// The taps of every block, in the order in which they are transformed.
    fn gather(&self, grid: &Grid) -> Result<Buffer> {
        let count = grid.channels.count() * grid.chunks;
        let mut gathered = Buffer::of::<f32>(count * grid.gathered_len)?;
        threads::for_rows([gathered.as_mut_slice()], count, grid.gathered_len, |own, [gathered]| {
            for (index, buffer) in own.zip(gathered.chunks_exact_mut(grid.gathered_len)) {
                let (planes, taps) = self.block(grid.channels.get(index / grid.chunks), index % grid.chunks);
                for chunk in 0..planes.chunks() {
                    gather_taps(&mut buffer[chunk * taps_len(planes)..], planes, &taps, chunk);
                }
            }
        });
        Ok(gathered)
    }

    /// The kernels from one chunk of the channels that are read to some that are written.
    fn block(&self, channels: Range<usize>, chunk: usize) -> (Planes, [Matrix<'a>; 9]) {
        let terms = chunk * KERNEL_BLOCK[0]..self.taps[0].dims()[0].min((chunk + 1) * KERNEL_BLOCK[0]);
        let planes = Planes::panelled([terms.len(), channels.len()]);
        (planes, self.taps.map_items(|tap| tap.block(terms.clone(), channels.clone())))
    }

    /// Each task takes its own tiles through all three steps.
    fn with_shared_kernels(&self, kernels: &[f32], kernel_planes: Planes, threads: usize) -> Result<()> {
        let ([depth, channels], tiles, tiling) = (self.taps[0].dims(), self.outputs.tiles, Tiling::current());
        let widest = depth.max(channels).next_multiple_of(tiling.lanes);
        let most = (tiling.cached / PLANES / widest).next_multiple_of(TILE_ROWS).max(4 * TILE_ROWS);
        let tasks = if threads == 1 { 1 } else { threads * tiles.count().div_ceil(threads * most).min(16) };
        try_run(tasks, |task| {
            let own = share(
                tiles.count(),
                tasks,
                task,
                if tiles.count() < tasks * TILE_ROWS { 2 } else { TILE_ROWS },
            );
            // The products of each plane replace the inputs of the plane before, which are still in the cache.
            let step = spread(most * widest);
            let mut buffer = Scratch::new((PLANES + 1) * step)?;
            for first in own.clone().step_by(most) {
                let count = most.min(own.end - first);
                let (inputs, products) =
                    (Planes::whole([count, depth], step), Planes::whole([count, channels], step));
                spread_inputs(&mut buffer[step..], inputs, self.images, tiles, first..first + count);
                for plane in 0..PLANES {
                    let (before, rest) = buffer.split_at_mut((plane + 1) * step);
                    let (left, right) =
                        (inputs.matrix(rest, 0, 0, depth), kernel_planes.panels(kernels, plane));
                    multiply(&mut products.target(before, plane), left, right, &Update::default());
                }
                // SAFETY: each task has its own tiles.
                unsafe { self.outputs.collect(&buffer, products, first, 0..channels) };
            }
            Ok(())
        })
    }

    /// Each task transforms the kernels of its own channels, a block at a time, just before it needs them.
    fn with_shared_tiles(
        &self,
        range: Range<usize>,
        grid: &Grid,
        gathered: Option<&[f32]>,
        threads: usize,
    ) -> Result<()> {
        let input_planes = Planes::chunked([range.len(), self.taps[0].dims()[0]], KERNEL_BLOCK[0]);
        let mut inputs = Scratch::new(input_planes.len())?;
        spread_inputs(&mut inputs, input_planes, self.images, self.outputs.tiles, range.clone());

        // Threads that would have no channels take some of the tiles, and transform the same kernels again.
        let parts = (threads / grid.channels.count()).clamp(1, range.len().div_ceil(4));
        try_run(grid.channels.count() * parts, |task| {
            let (block, rows) = (task / parts, share(range.len(), parts, task % parts, 2));
            let own = grid.channels.get(block);
            let product_planes = Planes::chunked([rows.len(), own.len()], own.len());
            let (mut products, mut kernels) =
                (Scratch::new(product_planes.len())?, Scratch::new(grid.largest.len())?);
            for chunk in 0..grid.chunks {
                let (kernel_planes, taps) = self.block(own.clone(), chunk);
                match gathered {
                    Some(gathered) => {
                        let gathered = &gathered[(block * grid.chunks + chunk) * grid.gathered_len..];
                        spread_gathered_kernels(&mut kernels, kernel_planes, gathered);
                    }
                    None => spread_kernels(&mut kernels, kernel_planes, &taps, 1)?,
                }
                for plane in 0..PLANES {
                    multiply(
                        &mut product_planes.target(&mut products, plane),
                        input_planes
                            .matrix(&inputs, plane, chunk, kernel_planes.rows)
                            .block(rows.clone(), 0..kernel_planes.rows),
                        kernel_planes.panels(&kernels, plane),
                        &Update::accumulating(chunk > 0),
                    );
                }
            }
            // SAFETY: each task has its own channels or tiles.
            unsafe { self.outputs.collect(&products, product_planes, range.start + rows.start, own) };
            Ok(())
        })
    }
}
