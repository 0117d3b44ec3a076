//! An image seen as a matrix with a row for each window. Only a small block of it exists at a time.

use crate::cpu::bf16::PairUnit;
use crate::cpu::gemm::{LINE, Left, Matrix, Tiling, prefetch};
use crate::cpu::simd::{Simd, with_simd};
use crate::ops::conv::{ConvShape, Window};
use smallvec::SmallVec;
use std::ops::Range;

/// A row for each output pixel, and a column for each tap and input channel of one group.
pub(super) struct Patches<'a> {
    /// From the group's first channel on.
    image: &'a [f32],
    shape: &'a ConvShape,
    transposed: bool,
}

/// Neighbouring columns that are neighbours in the image too.
#[derive(Clone, Copy)]
struct Run {
    /// The tap of its first column.
    tap: [usize; 2],
    /// Where it starts in the image, from the left end of its row of the window.
    offset: usize,
    column: usize,
    len: usize,
}

type Runs = SmallVec<[Run; 64]>;

impl<'a> Patches<'a> {
    pub fn new(image: &'a [f32], shape: &'a ConvShape, group: usize) -> Self {
        Self { image: &image[group * shape.group_channels()[0]..], shape, transposed: false }
    }

    pub fn transposed(self) -> Self {
        Self { transposed: true, ..self }
    }

    /// The runs of `columns`: one for each tap, and the longer ones of a window that is clear of the padding
    /// to its left and right.
    fn runs(&self, columns: Range<usize>) -> [Runs; 2] {
        let (shape, [channels, _]) = (self.shape, self.shape.group_channels());
        let (mut by_tap, mut merged) = (Runs::new(), Runs::new());
        for index in columns.start / channels..columns.end.div_ceil(channels) {
            let (start, end) = (columns.start.max(index * channels), columns.end.min((index + 1) * channels));
            let tap = [index / shape.kernel[1], index % shape.kernel[1]];
            let offset = tap[1] * shape.window.dilation[1] * shape.in_channels + start - index * channels;
            let run = Run { tap, offset, column: start - columns.start, len: end - start };
            by_tap.push(run);
            match merged.last_mut() {
                Some(last) if last.tap[0] == tap[0] && last.offset + last.len == offset => {
                    last.len += run.len
                }
                _ => merged.push(run),
            }
        }
        [by_tap, merged]
    }

    /// The windows along a row that are clear of the padding to their left and right.
    fn clear_windows(&self) -> Range<usize> {
        let ConvShape { input, kernel, output, window: Window { stride, padding, dilation }, .. } =
            *self.shape;
        let span = (input[1] + padding[1]).saturating_sub((kernel[1] - 1) * dilation[1]);
        padding[1].div_ceil(stride[1])..span.div_ceil(stride[1]).min(output[1])
    }

    fn copy_windows<'r>(
        &self,
        pixels: Range<usize>,
        columns: Range<usize>,
        buffer: &'r mut [f32],
    ) -> Matrix<'r> {
        let (shape, clear, [by_tap, merged]) = (self.shape, self.clear_windows(), self.runs(columns.clone()));
        let ConvShape { input, output, in_channels, window: Window { stride, padding, .. }, .. } = *shape;
        // Runs are copied in whole vectors. Each overruns into those that come later, or into the row's spare end.
        let lanes = Tiling::current().lanes;
        let ends = by_tap.iter().chain(&merged).map(|run| run.column + run.len.next_multiple_of(lanes));
        let pitch = ends.fold(columns.len().next_multiple_of(LINE), usize::max);
        let mut pixel = pixels.start;
        with_simd!(|s| while pixel < pixels.end {
            let (row, x) = (pixel / output[1], pixel % output[1]);
            let (image, y, is_clear) = (row / output[0], row % output[0], clear.contains(&x));
            let count = if is_clear { (clear.end - x).min(pixels.end - pixel) } else { 1 };
            let (buffer, step) = (&mut buffer[(pixel - pixels.start) * pitch..], stride[1] * in_channels);
            for run in if is_clear { &merged } else { &by_tap } {
                let to = (&mut buffer[run.column..], pitch);
                if let (Some(y), Some(_)) = (shape.source(0, y, run.tap[0]), shape.source(1, x, run.tap[1])) {
                    let padded = (image * input[0] + y) * input[1] + x * stride[1];
                    let from = &self.image[padded * in_channels + run.offset - padding[1] * in_channels..];
                    copy_runs(s, to, (from, step), [count, run.len]);
                } else {
                    copy_runs(s, to, (&ZEROS, 0), [count, run.len]);
                }
            }
            pixel += count;
        });
        Matrix::by_rows(buffer, [pixels.len(), columns.len()], pitch)
    }
}

/// Stands in for the padding. Runs are seldom longer.
static ZEROS: [f32; 512] = [0.0; 512];

/// Copies `count` runs of `len` values in whole vectors. Past the end of `from` it writes zeros.
#[inline(always)]
fn copy_runs<S: Simd>(
    s: S,
    (to, pitch): (&mut [f32], usize),
    (from, step): (&[f32], usize),
    [count, len]: [usize; 2],
) {
    let len = len.next_multiple_of(S::LANES);
    let to = &mut to[..(count - 1) * pitch + len];
    if from.len() < (count - 1) * step + len {
        for (run, at) in (0..count).flat_map(|run| (0..len).step_by(S::LANES).map(move |at| (run, at))) {
            let vector = if run * step + at < from.len() {
                s.load_partial(&from[run * step + at..])
            } else {
                s.zero()
            };
            s.store(&mut to[run * pitch + at..], vector);
        }
        return;
    }
    for run in 0..count {
        let (to, from) = (to.as_mut_ptr().wrapping_add(run * pitch), from.as_ptr().wrapping_add(run * step));
        for at in (0..len).step_by(S::LANES) {
            // The same run of a later window. It also keeps this short loop from becoming a call to `memcpy`.
            prefetch(from.wrapping_add(4 * step + at));
            // SAFETY: both slices reach to the end of the last run.
            unsafe { s.write(to.add(at), s.read(from.add(at))) };
        }
    }
}

impl Left for Patches<'_> {
    fn pair_unit(&self) -> Option<PairUnit> {
        PairUnit::for_product(self.shape.precision)
    }

    fn stored(&self) -> Option<Matrix<'_>> {
        let (shape, [channels, _]) = (self.shape, self.shape.group_channels());
        let is_pointwise =
            shape.kernel == [1, 1] && shape.window.stride == [1, 1] && shape.window.padding == [0, 0];
        is_pointwise.then(|| {
            let pixels = Matrix::by_rows(self.image, [shape.pixels(), channels], shape.in_channels);
            if self.transposed { pixels.transposed() } else { pixels }
        })
    }

    fn gather<'a>(&'a self, rows: Range<usize>, columns: Range<usize>, buffer: &'a mut [f32]) -> Matrix<'a> {
        if let Some(stored) = self.stored() {
            return stored.block(rows, columns);
        }
        let (pixels, columns) = if self.transposed { (columns, rows) } else { (rows, columns) };
        let block = self.copy_windows(pixels, columns, buffer);
        if self.transposed { block.transposed() } else { block }
    }
}
