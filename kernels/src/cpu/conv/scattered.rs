//! The input's gradient where a group has too few input channels to fill a vector.
//!
//! Vectors run along all the taps at once, so each pixel of `dy` gives the gradient of its whole window, which
//! is then added to the pixels that the window covers.

use crate::Result;
use crate::cpu::gemm::{
    Matrix, PanelLayout, Panels, Scratch, Target, Tiling, Update, blocks, multiply, threads_for, try_run,
};
use crate::cpu::threads::Shared;
use crate::ops::conv::ConvShape;
use std::ops::Range;

/// From here on, adding the windows value by value takes longer than the idle lanes would.
const FEW_CHANNELS: usize = 12;

pub(super) fn pays(shape: &ConvShape) -> bool {
    shape.groups == 1
        && shape.taps() > 1
        && shape.in_channels < FEW_CHANNELS
        && !shape.in_channels.is_multiple_of(Tiling::current().lanes)
}

/// A task owns a band of the rows of one image. Windows that reach into two bands are computed for both.
pub(super) fn input_grad(dx: &mut [f32], dy: &[f32], weight: &[f32], shape: &ConvShape) -> Result<()> {
    let ConvShape { batch, in_channels, out_channels, input, output, window, .. } = *shape;
    let columns = shape.taps() * in_channels;
    let padded = columns.next_multiple_of(Tiling::current().lanes);
    let layout = PanelLayout::packed([out_channels, padded]);
    let mut buffer = Scratch::new(layout.len())?;
    let weight = Matrix::by_rows(weight, [out_channels, columns], columns);
    PanelLayout { dims: weight.dims(), ..layout }.fill(&mut buffer, 0, weight);
    let (panels, dx, row_len) = (Panels::new(&buffer, layout), Shared::new(dx), input[1] * in_channels);

    let threads = threads_for(shape.pixels() * out_channels * padded);
    let bands = blocks(input[0], input[0].div_ceil((2 * threads - 1).div_ceil(batch)), 1);
    try_run(batch * bands.count(), |task| {
        let (image, band) = (task / bands.count(), bands.get(task % bands.count()));
        let first = image * input[0];
        // SAFETY: each task has its own rows.
        let dx = unsafe { dx.slice((first + band.start) * row_len..(first + band.end) * row_len) };
        dx.fill(0.0);
        let mut windows = Scratch::new(output[1] * padded)?;
        for y in 0..output[0] {
            let rows = (0..shape.kernel[0]).filter_map(|tap| Some((tap, shape.source(0, y, tap)?)));
            let mut rows = rows.filter(|(_, row)| band.contains(row)).peekable();
            if rows.peek().is_none() {
                continue;
            }
            let dy = &dy[(image * output[0] + y) * output[1] * out_channels..];
            let dy = Matrix::by_rows(dy, [output[1], out_channels], out_channels);
            multiply(&mut Target::packed(&mut windows, [output[1], padded]), dy, panels, &Update::default());
            for (tap_y, row) in rows {
                let row = &mut dx[(row - band.start) * row_len..][..row_len];
                for tap_x in 0..shape.kernel[1] {
                    let inside = windows_inside(shape, tap_x);
                    let Some(x) = shape.source(1, inside.start, tap_x) else { continue };
                    let from = inside.start * padded + (tap_y * shape.kernel[1] + tap_x) * in_channels;
                    for channel in 0..in_channels {
                        let sums = &mut row[x * in_channels + channel..];
                        let terms = windows.get(from + channel..).unwrap_or_default();
                        for i in 0..inside.len() {
                            sums[i * window.stride[1] * in_channels] += terms[i * padded];
                        }
                    }
                }
            }
        }
        Ok(())
    })
}

/// The windows along a row whose `tap` reads no padding.
fn windows_inside(shape: &ConvShape, tap: usize) -> Range<usize> {
    let (window, offset) = (shape.window, tap * shape.window.dilation[1]);
    let first_at = |padded: usize| padded.saturating_sub(offset).div_ceil(window.stride[1]);
    first_at(window.padding[1])..first_at(window.padding[1] + shape.input[1]).min(shape.output[1])
}
