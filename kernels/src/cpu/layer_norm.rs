//! Layer norm and RMS norm, a row at a time so that each is read from memory once.

use super::Cpu;
use super::simd::{Simd, for_lanes, with_simd};
use super::sums::{add_to, column_sums, row_sum, row_sums};
use super::threads;
use crate::ops::layer_norm::{Kernels, LayerNorm, NormGrads};
use crate::{Array, Result};

/// The two parts of a row's mean, and the inverse of its deviation.
type Stats = [f32; 3];

/// A row is passed over about this many times.
const COST: usize = 3;

impl Kernels for Cpu {
    fn layer_norm(&self, y: &mut Array, stats: &mut Array, x: &Array, norm: LayerNorm<'_>) -> Result<()> {
        let (rows, columns, x) = (x.dims()[0], x.dims()[1], x.host::<f32>());
        let (weight, bias) = (norm.weight.map(Array::host), norm.bias.map(Array::host));
        threads::for_rows(
            [y.host_mut(), stats.host_mut()],
            rows,
            COST * (columns + 32),
            |rows, [y, stats]| {
                let outputs = y.chunks_exact_mut(columns).zip(stats.as_chunks_mut().0);
                with_simd!(|s| for ((y, stats), x) in
                    outputs.zip(x[rows.start * columns..].chunks_exact(columns))
                {
                    *stats = measure(s, x, norm);
                    normalise(s, y, x, *stats, weight, bias);
                });
            },
        );
        Ok(())
    }

    fn layer_norm_grad(
        &self,
        grads: &mut NormGrads,
        earlier: Option<&Array>,
        dy: &Array,
        x: &Array,
        stats: &Array,
        norm: LayerNorm<'_>,
    ) -> Result<()> {
        let (columns, x, dy, stats) = (x.dims()[1], x.host::<f32>(), dy.host::<f32>(), stats.host::<Stats>());
        let (weight, earlier) = (norm.weight.map(Array::host), earlier.map(Array::host::<f32>));
        let totals = column_sums(grads.input.host_mut(), x.len(), columns, 2 * COST, |range, dx, sums| {
            let [dweight, dbias] = &mut sums.run;
            with_simd!(|s| for (dx, row) in dx.chunks_exact_mut(columns).zip(range.start / columns..) {
                let (x, dy) = (&x[row * columns..][..columns], &dy[row * columns..][..columns]);
                row_grad(s, [dx, dweight, dbias], dy, x, stats[row], weight, norm.centred);
                if let Some(earlier) = earlier {
                    dx.iter_mut().zip(&earlier[row * columns..]).for_each(|(dx, earlier)| *dx += earlier);
                }
            });
        })?;
        let totals = totals.as_slice::<f64>();
        grads.set_parameters(totals.iter().copied(), totals[columns..].iter().copied());
        Ok(())
    }
}

impl NormGrads {
    /// Fills in the gradients of those parameters that the norm has.
    pub(super) fn set_parameters(
        &mut self,
        weight: impl Iterator<Item = f64>,
        bias: impl Iterator<Item = f64>,
    ) {
        fn set(grad: &mut Option<Array>, values: impl Iterator<Item = f64>) {
            let grad = grad.as_mut().map(Array::host_mut::<f32>).unwrap_or_default();
            grad.iter_mut().zip(values).for_each(|(grad, value)| *grad = value as f32);
        }
        set(&mut self.weight, weight);
        set(&mut self.bias, bias);
    }
}

/// Distances from a rough mean are exact where it matters, and their own mean is the correction.
#[inline(always)]
fn measure<S: Simd>(s: S, x: &[f32], norm: LayerNorm<'_>) -> Stats {
    let count = x.len() as f64;
    let rough = if norm.centred { (row_sum(s, x) * count.recip()) as f32 } else { 0.0 };
    let [sum, squares] = row_sums::<S, 2, 2>(
        s,
        x.len(),
        #[inline(always)]
        |at, n| {
            let distance = s.get(x, at, n) - s.splat(rough);
            [distance, distance * distance]
        },
    );
    let correction = if norm.centred { sum * count.recip() } else { 0.0 };
    [
        rough,
        correction as f32,
        inverse_deviation(squares * count.recip() - correction * correction, norm.epsilon),
    ]
}

/// Rounding may have pushed `variance` just below zero.
#[inline(always)]
pub(super) fn inverse_deviation(variance: f64, epsilon: f32) -> f32 {
    (variance.clamp(0.0, f64::INFINITY) + f64::from(epsilon)).sqrt().recip() as f32
}

#[inline(always)]
fn standardise<S: Simd>(s: S, x: S::V, [rough, correction, scale]: Stats) -> S::V {
    (x - s.splat(rough) - s.splat(correction)) * s.splat(scale)
}

/// The parameter's values, or `absent` without one.
#[inline(always)]
fn parameter<S: Simd>(s: S, values: Option<&[f32]>, at: usize, n: usize, absent: f32) -> S::V {
    match values {
        Some(values) => s.get(values, at, n),
        None => s.splat(absent),
    }
}

#[inline(always)]
fn normalise<S: Simd>(
    s: S,
    y: &mut [f32],
    x: &[f32],
    stats: Stats,
    weight: Option<&[f32]>,
    bias: Option<&[f32]>,
) {
    for_lanes!(s, x.len(), |at, n| {
        let (weight, bias) = (parameter(s, weight, at, n, 1.0), parameter(s, bias, at, n, 0.0));
        s.set(y, at, n, s.mul_add(standardise(s, s.get(x, at, n), stats), weight, bias));
    });
}

/// Writes one row's `dx`, and adds to the parameters' gradients.
#[inline(always)]
fn row_grad<S: Simd>(
    s: S,
    [dx, dweight, dbias]: [&mut [f32]; 3],
    dy: &[f32],
    x: &[f32],
    stats: Stats,
    weight: Option<&[f32]>,
    centred: bool,
) {
    let (dweight, dbias) = (&mut dweight[..x.len()], &mut dbias[..x.len()]);
    let [sum, dot] = row_sums::<S, 2, 2>(
        s,
        x.len(),
        #[inline(always)]
        |at, n| {
            let grad = s.get(dy, at, n) * parameter(s, weight, at, n, 1.0);
            [grad, grad * standardise(s, s.get(x, at, n), stats)]
        },
    );
    let share = -(x.len() as f64).recip();
    let (offset, slope) =
        (s.splat(if centred { (sum * share) as f32 } else { 0.0 }), s.splat((dot * share) as f32));
    for_lanes!(s, x.len(), |at, n| {
        let (dy, standard) = (s.get(dy, at, n), standardise(s, s.get(x, at, n), stats));
        let grad = s.mul_add(dy, parameter(s, weight, at, n, 1.0), s.mul_add(standard, slope, offset));
        s.set(dx, at, n, grad * s.splat(stats[2]));
        add_to(s, dweight, at, n, dy * standard);
        add_to(s, dbias, at, n, dy);
    });
}
