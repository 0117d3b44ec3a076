//! Convolution of any shape, as matrix products that do exactly its own arithmetic.

use super::patches::Patches;
use crate::Result;
use crate::cpu::bf16::{PackedRight, PairUnit};
use crate::cpu::gemm::{
    Finish, Matrix, PanelLayout, Product, Right, Scratch, Target, Tiling, Update, blocks, copy, products,
    share, threads_for, try_run,
};
use crate::cpu::threads;
use crate::ops::conv::ConvShape;
use std::ops::Range;

/// Windows times transposed weights.
pub(super) fn forward(
    y: &mut [f32],
    x: &[f32],
    weight: &[f32],
    shape: &ConvShape,
    finish: &Finish<'_>,
) -> Result<()> {
    let ([inputs, outputs], pixels) = (shape.group_channels(), shape.pixels());
    let depth = shape.taps() * inputs;
    let product = |group| Product {
        left: Patches::new(x, shape, group),
        right: Right::F32(
            Matrix::by_rows(&weight[group * outputs * depth..], [outputs, depth], depth).transposed(),
        ),
        corner: [0, group * outputs],
    };
    // SAFETY: each group has its own columns.
    unsafe {
        products(
            &mut Target::packed(y, [pixels, shape.out_channels]),
            finish,
            [shape.groups, pixels],
            product,
        )
    }
}

/// Transposed windows times `dy`. That gives the transposed gradient, but keeps the vectors full when there
/// are few input channels.
pub(super) fn weight_grad(dweight: &mut [f32], x: &[f32], dy: &[f32], shape: &ConvShape) -> Result<()> {
    let ([inputs, outputs], channels) = (shape.group_channels(), shape.out_channels);
    let rows = shape.taps() * inputs;
    let mut transposed = Scratch::new(dweight.len())?;
    let product = |group| Product {
        left: Patches::new(x, shape, group).transposed(),
        right: Right::F32(Matrix::by_rows(&dy[group * outputs..], [shape.pixels(), outputs], channels)),
        corner: [0, group * outputs],
    };
    let mut target = Target::packed(&mut transposed, [rows, channels]);
    // SAFETY: each group has its own columns.
    unsafe { products(&mut target, &Finish::default(), [shape.groups, rows], product)? };
    let result = Matrix::by_rows(&transposed, [rows, channels], channels).transposed();
    threads::for_rows([dweight], channels, rows, |own, [dweight]| {
        // Blocks keep both sides of the copy within a few pages at a time.
        for columns in blocks(rows, 64, 16).iter() {
            let block = result.block(own.clone(), columns.clone());
            copy(&mut Target::new(&mut dweight[columns.start..], block.dims(), rows), block);
        }
    });
    Ok(())
}

/// For each tap, `dy` times that tap's weights is added to the pixels that the tap read. So neither strides
/// nor padding bring zeros to multiply. A task owns a band of the rows of `dx`, counted through the batch.
pub(super) fn input_grad(dx: &mut [f32], dy: &[f32], weight: &[f32], shape: &ConvShape) -> Result<()> {
    /// The pixels of `dy` for each band: enough to pay for packing the weights again.
    const BAND_PIXELS: usize = 384;
    let ([inputs, outputs], width) = (shape.group_channels(), Tiling::current().width);
    let (rows, pixels) = (shape.batch * shape.input[0], shape.pixels());
    let threads = threads_for(pixels * shape.taps() * shape.out_channels * inputs).div_ceil(shape.groups);
    let column_parts = if pixels < threads * BAND_PIXELS { threads.min(inputs.div_ceil(width)) } else { 1 };
    let bands =
        pixels.div_ceil(BAND_PIXELS * 3 / 2).next_multiple_of(threads.div_ceil(column_parts)).min(rows);
    let dx = Target::packed(dx, [rows * shape.input[1], shape.in_channels]);

    try_run(bands * shape.groups * column_parts, |task| {
        let (band, group) = (task / column_parts / shape.groups, task / column_parts % shape.groups);
        let (rows, columns) =
            (share(rows, bands, band, 1), share(inputs, column_parts, task % column_parts, width));
        let own_pixels = rows.start * shape.input[1]..rows.end * shape.input[1];
        // SAFETY: the tasks differ in band, group or columns.
        let mut own =
            unsafe { dx.claim(own_pixels, group * inputs + columns.start..group * inputs + columns.end) };
        let dy = Matrix::by_rows(&dy[group * outputs..], [pixels, outputs], shape.out_channels);
        let weight = &weight[group * outputs * shape.taps() * inputs + columns.start..];
        input_grad_band(&mut own, rows, dy, weight, shape)
    })
}

fn input_grad_band(
    dx: &mut Target<'_>,
    rows: Range<usize>,
    dy: Matrix<'_>,
    weight: &[f32],
    shape: &ConvShape,
) -> Result<()> {
    let ([inputs, outputs], [own_pixels, columns], tiling) =
        (shape.group_channels(), dx.dims(), Tiling::current());
    let (depths, column_blocks) =
        (blocks(outputs, 256, 1), blocks(columns, tiling.cached / 256, tiling.width));
    let mut buffer = Scratch::new(PanelLayout::packed([depths.size(), column_blocks.size()]).len())?;
    let (mut pairs, unit) = (Vec::new(), PairUnit::for_product(shape.precision));
    dx.fill(0.0);
    for tap in 0..shape.taps() {
        list_pixels(&mut pairs, rows.clone(), [tap / shape.kernel[1], tap % shape.kernel[1]], shape);
        if pairs.is_empty() {
            continue;
        }
        let weight = Matrix::by_rows(&weight[tap * inputs..], [outputs, columns], shape.taps() * inputs);
        let update = Update { rows: Some(&pairs), ..Update::accumulating(true) };
        for columns in column_blocks.iter() {
            for terms in depths.iter() {
                let right =
                    PackedRight::pack(unit, &mut buffer, weight.block(terms.clone(), columns.clone()));
                let dy = dy.block(0..shape.pixels(), terms);
                right.multiply(&mut dx.block(0..own_pixels, columns.clone()), dy, &update);
            }
        }
    }
    Ok(())
}

/// Pairs each output pixel whose `tap` reads a pixel in `rows` with that pixel, counted from the first row.
fn list_pixels(pairs: &mut Vec<[usize; 2]>, rows: Range<usize>, tap: [usize; 2], shape: &ConvShape) {
    let ConvShape { input, output, .. } = *shape;
    pairs.clear();
    for (index, row) in rows.enumerate() {
        if let Some(y) = shape.reader(0, row % input[0], tap[0]) {
            let first = (row / input[0] * output[0] + y) * output[1];
            let pair = |x| Some([first + x, index * input[1] + shape.source(1, x, tap[1])?]);
            pairs.extend((0..output[1]).filter_map(pair));
        }
    }
}
