//! Batch norm in two passes each way: one for the channels' sums, and one for the result.

use super::layer_norm::inverse_deviation;
use super::simd::{Simd, for_lanes, with_simd};
use super::sums::{ColumnSums, add_to, column_sums, rows_to_join};
use super::{Buffer, Cpu, threads};
use crate::items::MapItems;
use crate::ops::batch_norm::{BatchNorm, Kernels, Running, Saved};
use crate::ops::layer_norm::NormGrads;
use crate::{Array, Result};

/// An image as rows of `width`, each a whole number of pixels. The last row may be short.
#[derive(Clone, Copy)]
struct Rows {
    channels: usize,
    width: usize,
    pixels: usize,
}

impl Rows {
    fn of(x: &Array) -> Self {
        let (channels, pixels) = (x.dims()[1], x.len() / x.dims()[1]);
        Self { channels, width: channels * rows_to_join(pixels, channels), pixels }
    }

    /// `K` rows of numbers that depend on the channel alone.
    fn table<const K: usize>(self, of_channel: impl Fn(usize) -> [f32; K]) -> Result<Table<K>> {
        let mut buffer = Buffer::of::<f32>(K * self.width)?;
        let values = buffer.as_mut_slice();
        for channel in 0..self.channels {
            for (row, value) in values.chunks_exact_mut(self.width).zip(of_channel(channel)) {
                row[channel..].iter_mut().step_by(self.channels).for_each(|slot| *slot = value);
            }
        }
        Ok(Table { buffer, width: self.width })
    }

    /// Each channel's two sums, from those of the columns.
    fn per_channel(self, sums: &Buffer) -> Vec<[f64; 2]> {
        let total = |start: usize| {
            sums.as_slice::<f64>()[start..]
                .iter()
                .step_by(self.channels)
                .take(self.width / self.channels)
                .sum()
        };
        (0..self.channels).map(|channel| [total(channel), total(self.width + channel)]).collect()
    }
}

struct Table<const K: usize> {
    buffer: Buffer,
    width: usize,
}

impl<const K: usize> Table<K> {
    /// The first `len` numbers of each row.
    #[inline(always)]
    fn rows(&self, len: usize) -> [&[f32]; K] {
        let mut rows = [&[][..]; K];
        for (i, row) in rows.iter_mut().enumerate() {
            *row = &self.buffer.as_slice()[i * self.width..][..len];
        }
        rows
    }
}

/// The `centre`, `scale` and `shift` for which the norm is `(x - centre) * scale + shift`.
fn affine_table(rows: Rows, stats: &[f32], norm: BatchNorm<'_>) -> Result<Table<3>> {
    let (weight, bias) = (norm.weight.map(Array::host::<f32>), norm.bias.map(Array::host::<f32>));
    rows.table(|channel| {
        let [centre, correction, inverse] = [0, 1, 2].map_items(|i| stats[i * rows.channels + channel]);
        let scale = inverse * weight.map_or(1.0, |weight| weight[channel]);
        [centre, scale, bias.map_or(0.0, |bias| bias[channel]) - correction * scale]
    })
}

impl Kernels for Cpu {
    fn batch_norm(
        &self,
        y: &mut Array,
        stats: &mut Array,
        running: Option<Running<'_>>,
        x: &Array,
        residual: Option<&Array>,
        norm: BatchNorm<'_>,
    ) -> Result<()> {
        let (rows, x, stats) = (Rows::of(x), x.host::<f32>(), stats.host_mut::<f32>());
        let moments = moments(x, rows)?;
        for (channel, &[mean, variance]) in moments.iter().enumerate() {
            stats[channel] = mean as f32;
            stats[rows.channels + channel] = (mean - f64::from(mean as f32)) as f32;
            stats[2 * rows.channels + channel] = inverse_deviation(variance, norm.epsilon);
        }
        if let Some(Running { mean, variance, momentum }) = running {
            let (momentum, unbias) = (f64::from(momentum), rows.pixels as f64 / (rows.pixels - 1) as f64);
            for (i, (average, factor)) in [(mean, 1.0), (variance, unbias)].into_iter().enumerate() {
                for (average, moments) in average.host_mut::<f32>().iter_mut().zip(&moments) {
                    *average =
                        ((1.0 - momentum) * f64::from(*average) + momentum * factor * moments[i]) as f32;
                }
            }
        }
        let (affine, residual) = (affine_table(rows, stats, norm)?, residual.map(Array::host::<f32>));
        threads::for_elements(y.host_mut(), rows.width, 2, |range, y| {
            with_simd!(|s| for (y, start) in y.chunks_mut(rows.width).zip(range.step_by(rows.width)) {
                let residual = residual.map(|residual| &residual[start..][..y.len()]);
                apply(s, y, &x[start..], residual, &affine, norm.relu);
            });
        });
        Ok(())
    }

    fn batch_norm_grad(
        &self,
        grads: &mut NormGrads,
        dresidual: Option<&mut Array>,
        dy: &Array,
        saved: Saved<'_>,
        norm: BatchNorm<'_>,
    ) -> Result<()> {
        let (rows, x, dy, stats) =
            (Rows::of(saved.input), saved.input.host::<f32>(), dy.host(), saved.stats.host());
        let affine = affine_table(rows, stats, norm)?;
        let masked = dresidual.map(Array::host_mut::<f32>).unwrap_or_default();
        let gate = match saved.output {
            None => Gate::Open,
            Some(_) if masked.is_empty() => Gate::Recomputed,
            Some(output) => Gate::Output(output.host()),
        };
        let sums = column_sums(masked, x.len(), rows.width, 3, |range, masked, sums| {
            with_simd!(|s| for start in range.clone().step_by(rows.width) {
                let row = start..range.end.min(start + rows.width);
                let masked =
                    masked.get_mut(row.start - range.start..row.end - range.start).unwrap_or_default();
                add_grad_terms(s, sums, masked, &dy[row.clone()], &x[row], gate.starting_at(start), &affine);
            });
        })?;

        let mut sums = rows.per_channel(&sums);
        let [corrections, inverses] = [1, 2].map_items(|i| &stats[i * rows.channels..]);
        for (channel, [dbias, dweight]) in sums.iter_mut().enumerate() {
            *dweight = (*dweight - f64::from(corrections[channel]) * *dbias) * f64::from(inverses[channel]);
        }
        grads.set_parameters(sums.iter().map(|sums| sums[1]), sums.iter().map(|sums| sums[0]));
        // dx = (dy + (x - centre) * slope + offset) * scale
        let through_stats = rows.table(|channel| {
            let [dbias, dweight] = sums[channel].map_items(|sum| sum / rows.pixels as f64);
            let slope = -dweight * f64::from(inverses[channel]);
            [slope as f32, (-dbias - slope * f64::from(corrections[channel])) as f32]
        })?;

        let (dy, gate) = if masked.is_empty() { (dy, gate) } else { (&*masked, Gate::Open) };
        threads::for_elements(grads.input.host_mut(), rows.width, 3, |range, dx| {
            with_simd!(|s| for (dx, start) in dx.chunks_mut(rows.width).zip(range.step_by(rows.width)) {
                input_grad(s, dx, &dy[start..], &x[start..], gate, &affine, &through_stats);
            });
        });
        Ok(())
    }
}

/// Each channel's mean and variance, in one pass. A run measures distances from its own first row, which
/// keeps the digits of data far from zero; its sums are then moved, in `f64`, to the image's first pixel.
fn moments(x: &[f32], rows: Rows) -> Result<Vec<[f64; 2]>> {
    let origin = rows.table(|channel| [x[channel]])?;
    let sums = column_sums(&mut [], x.len(), rows.width, 2, |range, _, sums| {
        let x = &x[range];
        let ColumnSums { run: [distances, squares], totals: [all_distances, all_squares] } = sums;
        with_simd!(|s| add_distances(s, distances, squares, x, rows.width));
        let ([origin], whole, extra) = (origin.rows(rows.width), x.len() / rows.width, x.len() % rows.width);
        for (column, (&first, &origin)) in x.iter().zip(origin).enumerate() {
            let (count, gap) =
                ((whole + usize::from(column < extra)) as f64, f64::from(first) - f64::from(origin));
            all_distances[column] += count * gap;
            all_squares[column] += gap * (2.0 * f64::from(distances[column]) + count * gap);
        }
    })?;
    let moments = rows.per_channel(&sums).into_iter().zip(x).map(|(sums, &origin)| {
        let [distance, square] = sums.map_items(|sum| sum / rows.pixels as f64);
        [f64::from(origin) + distance, (square - distance * distance).clamp(0.0, f64::INFINITY)]
    });
    Ok(moments.collect())
}

#[inline(always)]
fn add_distances<S: Simd>(s: S, distances: &mut [f32], squares: &mut [f32], x: &[f32], width: usize) {
    for row in x.chunks(width) {
        let (first, distances, squares) =
            (&x[..row.len()], &mut distances[..row.len()], &mut squares[..row.len()]);
        for_lanes!(s, row.len(), |at, n| {
            let distance = s.get(row, at, n) - s.get(first, at, n);
            add_to(s, distances, at, n, distance);
            add_to(s, squares, at, n, distance * distance);
        });
    }
}

#[inline(always)]
fn apply<S: Simd>(s: S, y: &mut [f32], x: &[f32], residual: Option<&[f32]>, affine: &Table<3>, relu: bool) {
    let (x, [centre, scale, shift]) = (&x[..y.len()], affine.rows(y.len()));
    let floor = s.splat(if relu { 0.0 } else { f32::NEG_INFINITY });
    for_lanes!(s, y.len(), |at, n| {
        let mut value =
            s.mul_add(s.get(x, at, n) - s.get(centre, at, n), s.get(scale, at, n), s.get(shift, at, n));
        if let Some(residual) = residual {
            value = value + s.get(residual, at, n);
        }
        s.set(y, at, n, s.max(floor, value));
    });
}

/// Where the ReLU let values through.
#[derive(Clone, Copy)]
enum Gate<'a> {
    Open,
    /// Where the norm alone is positive, which is cheaper to compute again than to read.
    Recomputed,
    Output(&'a [f32]),
}

impl Gate<'_> {
    #[inline(always)]
    fn starting_at(self, start: usize) -> Self {
        if let Self::Output(output) = self { Self::Output(&output[start..]) } else { self }
    }

    #[inline(always)]
    fn pass<S: Simd>(
        self,
        s: S,
        dy: S::V,
        distance: S::V,
        [scale, shift]: [&[f32]; 2],
        at: usize,
        n: usize,
    ) -> S::V {
        let output = match self {
            Self::Open => return dy,
            Self::Recomputed => s.mul_add(distance, s.get(scale, at, n), s.get(shift, at, n)),
            Self::Output(output) => s.get(output, at, n),
        };
        s.select(s.le(output, s.zero()), s.zero(), dy)
    }
}

/// Sums the gradient behind the gate, and its product with `x - centre`. `masked` gets it unless it is empty.
#[inline(always)]
fn add_grad_terms<S: Simd>(
    s: S,
    sums: &mut ColumnSums<'_>,
    masked: &mut [f32],
    dy: &[f32],
    x: &[f32],
    gate: Gate<'_>,
    affine: &Table<3>,
) {
    let ([grads, products], [centre, scale, shift]) = (&mut sums.run, affine.rows(x.len()));
    let (dy, grads, products) = (&dy[..x.len()], &mut grads[..x.len()], &mut products[..x.len()]);
    for_lanes!(s, x.len(), |at, n| {
        let distance = s.get(x, at, n) - s.get(centre, at, n);
        let grad = gate.pass(s, s.get(dy, at, n), distance, [scale, shift], at, n);
        if !masked.is_empty() {
            s.set(masked, at, n, grad);
        }
        add_to(s, grads, at, n, grad);
        add_to(s, products, at, n, grad * distance);
    });
}

#[inline(always)]
fn input_grad<S: Simd>(
    s: S,
    dx: &mut [f32],
    dy: &[f32],
    x: &[f32],
    gate: Gate<'_>,
    affine: &Table<3>,
    through_stats: &Table<2>,
) {
    let (dy, x) = (&dy[..dx.len()], &x[..dx.len()]);
    let ([centre, scale, shift], [slope, offset]) = (affine.rows(dx.len()), through_stats.rows(dx.len()));
    for_lanes!(s, dx.len(), |at, n| {
        let distance = s.get(x, at, n) - s.get(centre, at, n);
        let grad = gate.pass(s, s.get(dy, at, n), distance, [scale, shift], at, n);
        s.set(
            dx,
            at,
            n,
            (grad + s.mul_add(distance, s.get(slope, at, n), s.get(offset, at, n))) * s.get(scale, at, n),
        );
    });
}
