//! Max pooling and resampling, with vectors along the channels.

use super::simd::{Simd, for_lanes, with_simd};
use super::sums::{RUN_LEN, add_to, row_sums};
use super::{Cpu, threads};
use crate::items::MapItems;
use crate::ops::pool::{Kernels, Pool, Taps};
use crate::{Array, Result};
use std::ops::Range;

/// How windows move along one axis.
#[derive(Clone, Copy)]
struct Axis {
    inputs: usize,
    outputs: usize,
    kernel: usize,
    stride: usize,
    padding: usize,
}

impl Axis {
    /// The height and the width.
    fn both(x: &Array, y: &Array, pool: Pool) -> [Self; 2] {
        [0, 1].map_items(|i| Self {
            inputs: x.dims()[2 + i],
            outputs: y.dims()[2 + i],
            kernel: pool.kernel[i],
            stride: pool.stride[i],
            padding: pool.padding[i],
        })
    }

    /// The cells that a window covers, without the padding.
    #[inline(always)]
    fn cells(self, window: usize) -> Range<usize> {
        let start = window * self.stride;
        start.saturating_sub(self.padding)..self.inputs.min(start + self.kernel - self.padding)
    }

    /// The windows that cover a cell.
    fn windows(self, cell: usize) -> Range<usize> {
        let padded = cell + self.padding;
        (padded + 1).saturating_sub(self.kernel).div_ceil(self.stride)
            ..self.outputs.min(padded / self.stride + 1)
    }

    #[inline(always)]
    fn place(self, window: usize, cell: usize) -> usize {
        cell + self.padding - window * self.stride
    }
}

/// Places travel through vectors as the bits of floats.
#[inline(always)]
fn place_bits<S: Simd>(s: S, place: usize) -> S::V {
    s.splat(f32::from_bits(place as u32))
}

impl Kernels for Cpu {
    fn max_pool(&self, y: &mut Array, winners: Option<&mut Array>, x: &Array, pool: Pool) -> Result<()> {
        let (axes @ [down, across], batch, channels) = (Axis::both(x, y, pool), x.dims()[0], x.dims()[1]);
        let (x, row_len) = (x.host::<f32>(), across.outputs * channels);
        let outputs = [y.host_mut::<f32>(), winners.map(Array::host_mut).unwrap_or_default()];
        let cost = row_len.saturating_mul(down.kernel * across.kernel);
        threads::for_rows(outputs, batch * down.outputs, cost, |rows, [y, winners]| {
            let mut winners = winners.chunks_exact_mut(row_len);
            with_simd!(|s| for (y, row) in y.chunks_exact_mut(row_len).zip(rows) {
                let image = &x[row / down.outputs * down.inputs * across.inputs * channels..];
                pool_row(s, y, winners.next(), image, row % down.outputs, axes, channels);
            });
        });
        Ok(())
    }

    fn max_pool_grad(&self, dx: &mut Array, dy: &Array, winners: &Array, pool: Pool) -> Result<()> {
        let ([down, across], batch, channels) = (Axis::both(dx, dy, pool), dx.dims()[0], dx.dims()[1]);
        let (dy, winners, row_len) = (dy.host::<f32>(), winners.host::<f32>(), across.inputs * channels);
        threads::for_rows([dx.host_mut()], batch * down.inputs, 2 * row_len, |rows, [dx]| {
            with_simd!(|s| for (dx, row) in dx.chunks_exact_mut(row_len).zip(rows) {
                let (image, cell) = (row / down.inputs, row % down.inputs);
                dx.fill(0.0);
                for window in down.windows(cell) {
                    let start = (image * down.outputs + window) * across.outputs * channels;
                    let first_place = down.place(window, cell) * across.kernel;
                    unpool_row(s, dx, &dy[start..], &winners[start..], first_place, across, channels);
                }
            });
        });
        Ok(())
    }

    fn resample(&self, out: &mut Array, x: &Array, taps: &Taps) -> Result<()> {
        let (outer, len, inner, outputs) = (x.dims()[0], x.dims()[1], x.dims()[2], out.dims()[1]);
        let (x, cost) = (x.host::<f32>(), (inner + 8) * (1 + taps.weights.len() / outputs));
        threads::for_rows([out.host_mut()], outer * outputs, cost, |rows, [out]| {
            let (mut o, mut j) = (rows.start / outputs, rows.start % outputs);
            with_simd!(|s| for out in out.chunks_exact_mut(inner) {
                let (first, weights) = taps.window(j);
                weigh(s, out, &x[(o * len + first) * inner..][..weights.len() * inner], weights);
                (o, j) = if j + 1 == outputs { (o + 1, 0) } else { (o, j + 1) };
            });
        });
        Ok(())
    }
}

#[inline(always)]
fn pool_row<S: Simd>(
    s: S,
    y: &mut [f32],
    mut winners: Option<&mut [f32]>,
    image: &[f32],
    row: usize,
    [down, across]: [Axis; 2],
    channels: usize,
) {
    let cell_rows = down.cells(row);
    for column in 0..across.outputs {
        let cell_columns = across.cells(column);
        let first_place =
            down.place(row, cell_rows.start) * across.kernel + across.place(column, cell_columns.start);
        let window = Window {
            cells: &image[(cell_rows.start * across.inputs + cell_columns.start) * channels..],
            dims: [cell_rows.len(), cell_columns.len()],
            steps: [across.inputs * channels, channels],
            first_place,
            places_per_row: across.kernel,
        };
        let own = column * channels..(column + 1) * channels;
        let (y, mut winners) = (&mut y[own.clone()], winners.as_mut().map(|winners| &mut winners[own]));
        let grouped = channels - channels % (GROUP * S::LANES);
        for at in (0..grouped).step_by(GROUP * S::LANES) {
            window.pool::<S, GROUP>(s, y, &mut winners, at, S::LANES);
        }
        for_lanes!(s, channels - grouped, |at, n| window.pool::<S, 1>(s, y, &mut winners, grouped + at, n));
    }
}

/// How many vectors of channels go through a window together, to hide each other's delays.
const GROUP: usize = 4;

/// The cells of a window that are not padding.
struct Window<'a> {
    cells: &'a [f32],
    dims: [usize; 2],
    steps: [usize; 2],
    first_place: usize,
    places_per_row: usize,
}

impl Window<'_> {
    /// Pools `VECTORS` vectors of `n` channels each, from channel `at`.
    #[inline(always)]
    fn pool<S: Simd, const VECTORS: usize>(
        &self,
        s: S,
        y: &mut [f32],
        winners: &mut Option<&mut [f32]>,
        at: usize,
        n: usize,
    ) {
        let mut leaders = [(s.splat(f32::NEG_INFINITY), place_bits(s, self.first_place)); VECTORS];
        for row in 0..self.dims[0] {
            for column in 0..self.dims[1] {
                let cell = &self.cells[row * self.steps[0] + column * self.steps[1] + at..][..VECTORS * n];
                let place = place_bits(s, self.first_place + row * self.places_per_row + column);
                for (i, (best, winner)) in leaders.iter_mut().enumerate() {
                    // The best so far keeps its bits against an equal value, and against any if it is NaN.
                    let value = s.get(cell, i * n, n);
                    let next =
                        s.select(s.eq(*best, *best), s.select(s.le(value, *best), *best, value), *best);
                    (*best, *winner) = (next, s.select(s.same_bits(next, *best), *winner, place));
                }
            }
        }
        for (i, (best, winner)) in leaders.into_iter().enumerate() {
            s.set(y, at + i * n, n, best);
            if let Some(winners) = winners {
                s.set(winners, at + i * n, n, winner);
            }
        }
    }
}

/// Adds to a row of cells what it won in one row of windows.
#[inline(always)]
fn unpool_row<S: Simd>(
    s: S,
    dx: &mut [f32],
    dy: &[f32],
    winners: &[f32],
    first_place: usize,
    across: Axis,
    channels: usize,
) {
    for window in 0..across.outputs {
        let (dy, winners) = (&dy[window * channels..][..channels], &winners[window * channels..][..channels]);
        for cell in across.cells(window) {
            let (dx, place) = (
                &mut dx[cell * channels..][..channels],
                place_bits(s, first_place + across.place(window, cell)),
            );
            for_lanes!(s, channels, |at, n| {
                let won = s.select(s.same_bits(s.get(winners, at, n), place), s.get(dy, at, n), s.zero());
                add_to(s, dx, at, n, won);
            });
        }
    }
}

/// The sum of the rows of `x`, each times its weight.
#[inline(always)]
fn weigh<S: Simd>(s: S, out: &mut [f32], x: &[f32], weights: &[f32]) {
    if let [out] = out {
        *out = row_sums::<S, 1, 1>(
            s,
            x.len(),
            #[inline(always)]
            |at, n| [s.get(x, at, n) * s.get(weights, at, n)],
        )[0] as f32;
        return;
    }
    let inner = out.len();
    for_lanes!(s, inner, |at, n| {
        let (mut total, mut start) = (s.zero(), at);
        for run in weights.chunks(RUN_LEN) {
            let mut sum = s.zero();
            for &weight in run {
                sum = s.mul_add(s.get(x, start, n), s.splat(weight), sum);
                start += inner;
            }
            total = total + sum;
        }
        s.set(out, at, n, total);
    });
}
