//! Convolution with one channel per group. Vectors run along the channels.

use crate::Result;
use crate::cpu::gemm::{Finish, Matrix, Scratch, Target, copy, sum_parts};
use crate::cpu::simd::{Simd, for_lanes, with_simd};
use crate::cpu::threads;
use crate::items::MapItems;
use crate::ops::conv::ConvShape;
use std::ops::Range;

/// Which pixels of one image meet which of another, and through which taps.
struct Links<'a> {
    shape: &'a ConvShape,
    /// The height and width of the other image.
    other: [usize; 2],
    /// For each axis and position, the taps and the other image's positions.
    axes: [Vec<Vec<[usize; 2]>>; 2],
}

impl<'a> Links<'a> {
    fn new(
        shape: &'a ConvShape,
        [own, other]: [[usize; 2]; 2],
        link: fn(&ConvShape, usize, usize, usize) -> Option<usize>,
    ) -> Self {
        let axes = [0, 1].map_items(|axis| {
            let taps =
                |at| (0..shape.kernel[axis]).filter_map(move |tap| Some([tap, link(shape, axis, at, tap)?]));
            (0..own[axis]).map(|at| taps(at).collect()).collect()
        });
        Self { shape, other, axes }
    }

    fn of_outputs(shape: &'a ConvShape) -> Self {
        Self::new(shape, [shape.output, shape.input], ConvShape::source)
    }

    /// The rows of all images.
    fn rows(&self) -> usize {
        self.shape.batch * self.axes[0].len()
    }

    fn cost_of_row(&self) -> usize {
        self.axes[1].len() * self.shape.in_channels * self.shape.taps().div_ceil(3)
    }

    /// Calls `visit` with each pixel's number, and where its taps start in the weights and in the other image.
    #[inline(always)]
    fn for_pixels(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[[usize; 2]])) {
        let ([downs, acrosses], shape) = (&self.axes, self.shape);
        let mut starts = vec![[0; 2]; shape.taps()];
        for row in rows {
            let (image, down) = (row / downs.len(), &downs[row % downs.len()]);
            for (x, across) in acrosses.iter().enumerate() {
                let mut count = 0;
                for &[tap_y, other_y] in down {
                    for &[tap_x, other_x] in across {
                        let pixel = (image * self.other[0] + other_y) * self.other[1] + other_x;
                        starts[count] =
                            [tap_y * shape.kernel[1] + tap_x, pixel].map_items(|at| at * shape.in_channels);
                        count += 1;
                    }
                }
                visit(row * acrosses.len() + x, &starts[..count]);
            }
        }
    }
}

pub(super) fn forward(
    y: &mut [f32],
    x: &[f32],
    weight: &[f32],
    shape: &ConvShape,
    finish: &Finish<'_>,
) -> Result<()> {
    weighted_sums(y, x, weight, &Links::of_outputs(shape), finish)
}

pub(super) fn input_grad(dx: &mut [f32], dy: &[f32], weight: &[f32], shape: &ConvShape) -> Result<()> {
    let links = Links::new(shape, [shape.input, shape.output], ConvShape::reader);
    weighted_sums(dx, dy, weight, &links, &Finish::default())
}

fn weighted_sums(
    out: &mut [f32],
    source: &[f32],
    weight: &[f32],
    links: &Links<'_>,
    finish: &Finish<'_>,
) -> Result<()> {
    let (channels, taps) = (links.shape.in_channels, links.shape.taps());
    let mut by_tap = Scratch::new(weight.len())?;
    let transposed = Matrix::by_rows(weight, [channels, taps], taps).transposed();
    copy(&mut Target::packed(&mut by_tap, [taps, channels]), transposed);
    let weight = &by_tap[..];
    threads::for_rows([out], links.rows(), links.cost_of_row(), |rows, [out]| {
        let first = rows.start * links.axes[1].len();
        with_simd!(|s| links.for_pixels(
            rows,
            #[inline(always)]
            |pixel, starts| {
                let out = &mut out[(pixel - first) * channels..][..channels];
                // Four vectors at a time share the work of finding each tap.
                let (lanes, wide) = (s.lanes(), channels - channels % (4 * s.lanes()));
                for at in (0..wide).step_by(4 * lanes) {
                    let sums = sum_taps::<_, 4>(s, starts, &weight[at..], &source[at..], lanes);
                    for (index, sum) in sums.into_iter().enumerate() {
                        let at = at + index * lanes;
                        s.set(out, at, lanes, finish.vector(s, sum, pixel, at, lanes));
                    }
                }
                for_lanes!(s, channels - wide, |at, n| {
                    let [sum] = sum_taps(s, starts, &weight[wide + at..], &source[wide + at..], n);
                    s.set(out, wide + at, n, finish.vector(s, sum, pixel, wide + at, n));
                });
            }
        ));
    });
    Ok(())
}

/// The sums for `VECTORS` vectors of `n` lanes each.
#[inline(always)]
fn sum_taps<S: Simd, const VECTORS: usize>(
    s: S,
    starts: &[[usize; 2]],
    weight: &[f32],
    source: &[f32],
    n: usize,
) -> [S::V; VECTORS] {
    let mut sums = [s.zero(); VECTORS];
    for &[tap, pixel] in starts {
        let (weight, source) = (&weight[tap..][..VECTORS * n], &source[pixel..][..VECTORS * n]);
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = s.mul_add(s.get(weight, index * n, n), s.get(source, index * n, n), *sum);
        }
    }
    sums
}

pub(super) fn weight_grad(dweight: &mut [f32], x: &[f32], dy: &[f32], shape: &ConvShape) -> Result<()> {
    let (links, channels, taps) = (Links::of_outputs(shape), shape.in_channels, shape.taps());
    let tasks = threads::task_count(links.rows(), links.cost_of_row());
    let mut parts = Scratch::new(tasks * dweight.len())?;
    let cost = links.rows() * links.cost_of_row();
    threads::for_rows([&mut parts[..]], tasks, cost, |own, [parts]| {
        for (task, total) in own.zip(parts.chunks_exact_mut(taps * channels)) {
            total.fill(0.0);
            // Summing row by row keeps the rounding error from growing with the whole batch.
            let mut sums = vec![0.0; total.len()];
            for row in threads::part(links.rows(), tasks, task) {
                add_products(&mut sums, x, dy, &links, row);
                total.iter_mut().zip(&mut sums).for_each(|(total, sum)| *total += std::mem::take(sum));
            }
        }
    });
    let (by_tap, others) = parts.split_at_mut(dweight.len());
    sum_parts(&mut Target::packed(by_tap, [taps, channels]), others, &Finish::default());
    let transposed = Matrix::by_rows(by_tap, [taps, channels], channels).transposed();
    copy(&mut Target::packed(dweight, [channels, taps]), transposed);
    Ok(())
}

fn add_products(sums: &mut [f32], x: &[f32], dy: &[f32], links: &Links<'_>, row: usize) {
    let channels = links.shape.in_channels;
    with_simd!(|s| links.for_pixels(
        row..row + 1,
        #[inline(always)]
        |pixel, starts| for &[tap, source] in starts {
            let (sums, x) = (&mut sums[tap..][..channels], &x[source..][..channels]);
            let dy = &dy[pixel * channels..][..channels];
            for_lanes!(s, channels, |at, n| {
                s.set(sums, at, n, s.mul_add(s.get(x, at, n), s.get(dy, at, n), s.get(sums, at, n)));
            });
        }
    ));
}
