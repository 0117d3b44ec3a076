//! What the tests of matmul, convolution, attention and the LSTM share.

use crate::support::{Plain, Rng, assert_close, device, stored_as};
use omega_kernels::ops::matmul::Epilogue;
use omega_kernels::{Array, DType, Precision};
use std::fmt::Debug;

/// The precisions in which the device differs.
pub fn precisions() -> &'static [Precision] {
    if device().is_cpu() { &[Precision::F32] } else { &[Precision::F32, Precision::Tf32] }
}

pub fn tolerance(precision: Precision) -> f64 {
    match precision {
        Precision::Tf32 => 2e-3,
        // A GPU need not round as `as_factor` does.
        Precision::Bf16 if !device().is_cpu() => 1e-2,
        // A factor that a kernel makes may lie so near a tie that it rounds the other way.
        Precision::Bf16 => 3e-4,
        _ => 1e-5,
    }
}

/// A factor as the CPU multiplies it.
pub fn rounded(value: f64, precision: Precision) -> f64 {
    if precision == Precision::Bf16 { stored_as(DType::Bf16, value) } else { value }
}

pub fn as_factor(plain: &Plain, precision: Precision) -> Plain {
    plain.map(|value| rounded(value, precision))
}

/// Sums round in proportion to their terms, so the errors are held against the root mean square of all
/// results, or `floor` if that is larger: their own root mean square strictly, and each one loosely.
#[track_caller]
pub fn assert_sums(actual: &Array, expected: &Plain, floor: f64, precision: Precision, case: impl Debug) {
    let tolerance = tolerance(precision);
    // `assert_close` compares the values that are not finite.
    let size = |plain: &Plain| {
        let squares = plain.values.iter().filter(|value| value.is_finite()).map(|value| value * value);
        (squares.sum::<f64>() / plain.values.len().max(1) as f64).sqrt()
    };
    let scale = size(expected).max(floor);
    assert_close(actual, expected, 10.0 * tolerance * scale.max(1.0), (&case, precision));
    let error = size(&Plain::of(actual).zip(expected, |a, b| a - b)) / scale;
    assert!(error <= tolerance, "{case:?} in {precision:?}: the relative error is {error:e}");
}

/// Runs `check` on the test's own threads and, for the CPU, on more and on an odd number of them.
pub fn on_several_thread_counts(check: impl Fn() + Sync) {
    check();
    for threads in if device().is_cpu() { &[3, 16][..] } else { &[] } {
        rayon::ThreadPoolBuilder::new().num_threads(*threads).build().unwrap().install(&check);
    }
}

/// An epilogue with each part present or not by chance.
pub struct RandomEpilogue {
    /// The axis that scale and bias lie along.
    axis: usize,
    parts: [Option<(Plain, Array)>; 3],
    relu: bool,
}

impl RandomEpilogue {
    pub fn new(rng: &mut Rng, dims: &[usize], axis: usize) -> Self {
        let is_empty = rng.one_in(4);
        let along = &dims[axis..=axis];
        let parts = [along, along, dims].map(|dims| (!is_empty && rng.one_in(2)).then(|| rng.array(dims)));
        Self { axis, parts, relu: !is_empty && rng.one_in(2) }
    }

    pub fn on_device(&self) -> Epilogue<'_> {
        let [scale, bias, residual] = self.parts.each_ref().map(|part| part.as_ref().map(|part| &part.1));
        Epilogue { scale, bias, residual, relu: self.relu, keeps_f32: false }
    }

    pub fn apply(&self, product: &Plain) -> Plain {
        let part = |part: usize, index: &[usize]| self.parts[part].as_ref().map(|part| part.0.at(index));
        Plain::from_fn(&product.dims, |index| {
            let along = &index[self.axis..=self.axis];
            let terms = part(1, along).unwrap_or(0.0) + part(2, index).unwrap_or(0.0);
            let value = product.at(index) * part(0, along).unwrap_or(1.0) + terms;
            if self.relu && value < 0.0 { 0.0 } else { value }
        })
    }
}

/// The sum of the products. It is a bare loop, which is several times faster in an unoptimised test.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (mut sum, mut i, len) = (0.0, 0, a.len());
    while i < len {
        sum += a[i] * b[i];
        i += 1;
    }
    sum
}

/// Adds `factor` times `terms` to `sums`.
pub fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
    let (mut i, len) = (0, terms.len());
    while i < len {
        sums[i] += factor * terms[i];
        i += 1;
    }
}

/// The line along the last axis that `index`, which leaves that axis out, points to.
pub fn line_of(plain: &Plain, index: &[usize]) -> std::ops::Range<usize> {
    let len = plain.dims[index.len()];
    let line = index.iter().zip(&plain.dims).fold(0, |line, (at, dim)| line * dim + at);
    line * len..(line + 1) * len
}

/// Axis `i` of the result is axis `order[i]` of `plain`.
pub fn permuted(plain: &Plain, order: &[usize]) -> Plain {
    let mut source = vec![0; order.len()];
    Plain::from_fn(&order.iter().map(|&axis| plain.dims[axis]).collect::<Vec<_>>(), |index| {
        order.iter().zip(index).for_each(|(&axis, &at)| source[axis] = at);
        plain.at(&source)
    })
}
