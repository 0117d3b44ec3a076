//! Narrow groups, merged into wider ones whose weights are zero off the diagonal blocks. The extra
//! arithmetic takes less time than products that fill a fraction of a vector.
//!
//! Those zeros would carry a NaN or an infinity into other groups, so such inputs are not merged.

use super::direct;
use crate::Result;
use crate::cpu::finite::all_finite;
use crate::cpu::gemm::{Finish, Scratch, Tiling};
use crate::ops::conv::ConvShape;

/// How many groups to merge into one: as many as keep both sides within two vectors, or one of 16 lanes. A second
/// such vector would double the arithmetic for a product that is not twice as fast.
pub(super) fn factor(shape: &ConvShape) -> usize {
    let [inputs, outputs] = shape.group_channels();
    let most = (2 * Tiling::current().lanes).min(16) / inputs.max(outputs);
    (2..=most).rev().find(|&factor| shape.groups.is_multiple_of(factor)).unwrap_or(1)
}

fn merged(shape: &ConvShape) -> ConvShape {
    ConvShape { groups: shape.groups / factor(shape), ..*shape }
}

/// Where the input channels of each tap of each output channel start among the merged weights.
fn starts(shape: &ConvShape) -> impl Iterator<Item = usize> {
    let ([inputs, outputs], factor, taps) = (shape.group_channels(), factor(shape), shape.taps());
    (0..shape.out_channels * taps).map(move |row| (row * factor + row / taps / outputs % factor) * inputs)
}

fn widen(weight: &[f32], shape: &ConvShape) -> Result<Scratch> {
    let mut wide = Scratch::new(weight.len() * factor(shape))?;
    wide.fill(0.0);
    for (start, row) in starts(shape).zip(weight.chunks_exact(shape.group_channels()[0])) {
        wide[start..][..row.len()].copy_from_slice(row);
    }
    Ok(wide)
}

pub(super) fn forward(
    y: &mut [f32],
    x: &[f32],
    weight: &[f32],
    shape: &ConvShape,
    finish: &Finish<'_>,
) -> Result<()> {
    if !all_finite(x) {
        return direct::forward(y, x, weight, shape, finish);
    }
    direct::forward(y, x, &widen(weight, shape)?, &merged(shape), finish)
}

pub(super) fn input_grad(dx: &mut [f32], dy: &[f32], weight: &[f32], shape: &ConvShape) -> Result<()> {
    if !all_finite(dy) {
        return direct::input_grad(dx, dy, weight, shape);
    }
    direct::input_grad(dx, dy, &widen(weight, shape)?, &merged(shape))
}

pub(super) fn weight_grad(dweight: &mut [f32], x: &[f32], dy: &[f32], shape: &ConvShape) -> Result<()> {
    let mut wide = Scratch::new(dweight.len() * factor(shape))?;
    direct::weight_grad(&mut wide, x, dy, &merged(shape))?;
    for (start, row) in starts(shape).zip(dweight.chunks_exact_mut(shape.group_channels()[0])) {
        row.copy_from_slice(&wide[start..][..row.len()]);
    }
    Ok(())
}
