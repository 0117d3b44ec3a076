//! What lies between a backward pass and an update: the norm of all gradients, clipping, and the check that the update
//! is safe. The results stay on the device.

use super::{holds, same_device, shaped};
use crate::device::on;
use crate::{Array, DType, Result, ensure};

/// Every array is packed `f32`, but for `skip`. One in a list may be empty.
pub(crate) trait Kernels {
    /// The root of the sum of all squares, added in a fixed order.
    fn norm(&self, out: &mut Array, grads: &[Array]) -> Result<()>;

    /// Multiplies by [`clip_factor`], in place.
    fn clip(&self, grads: &mut [Array], norm: &Array, limit: f32) -> Result<()>;

    /// `skip` is one `bool`.
    fn check_step(&self, skip: &mut Array, step: &StepCheck<'_>) -> Result<()>;
}

/// What an update depends on.
#[derive(Clone, Debug)]
pub struct StepCheck<'a> {
    /// The gradients' norm before clipping.
    pub norm: &'a Array,
    /// The norm that they are clipped to, which may be infinite.
    pub limit: f64,
    /// The learning rate.
    pub rate: f64,
    /// Arrays that must be finite, each unless it comes with an earlier value that was not.
    pub watched: Vec<(Array, Option<Array>)>,
}

/// Whether gradients of this norm, once clipped to `limit`, keep a step at `rate` within `f32`.
///
/// Optimizers keep squares of gradients, and one that overflows would stop a weight for good.
pub fn is_safe_norm(norm: f64, limit: f64, rate: f64) -> bool {
    let clipped = norm.min(limit);
    norm.is_finite() && ((clipped * clipped) as f32).is_finite() && ((clipped * rate) as f32).is_finite()
}

/// PyTorch's. It is NaN if the norm is.
pub(crate) fn clip_factor(norm: f32, limit: f32) -> f32 {
    let factor = limit / (norm + 1e-6);
    if factor > 1.0 { 1.0 } else { factor }
}

fn pack(array: &mut Array, beside: &Array, role: &str) -> Result<()> {
    holds(array, DType::F32, role)?;
    same_device(beside, array)?;
    if array.is_stored_as_bf16() {
        *array = array.widened()?;
    }
    array.pack_in(&array.memory_order())
}

fn checked_norm(norm: &Array) -> Result<Array> {
    holds(norm, DType::F32, "norm")?;
    shaped(norm, &[], "norm")?;
    norm.widened()
}

/// The Euclidean norm of arrays of `f32`, taken together, as a scalar on their device.
pub fn norm(grads: &mut [Array]) -> Result<Array> {
    ensure!(!grads.is_empty(), "there must be at least one gradient");
    let mut out = grads[0].allocate_beside(&[], DType::F32)?;
    grads.iter_mut().try_for_each(|grad| pack(grad, &out, "gradient"))?;
    on!(out.device()).norm(&mut out, grads)?;
    Ok(out)
}

/// Scales arrays of `f32` down, in place, by as much as brings `norm` to `limit`.
pub fn clip(grads: &mut [Array], norm: &Array, limit: f32) -> Result<()> {
    let norm = &checked_norm(norm)?;
    grads.iter_mut().try_for_each(|grad| pack(grad, norm, "gradient"))?;
    // Shared gradients are copied before a write, which the CPU can see to be needless.
    if norm.device().is_cpu() && clip_factor(norm.host()[0], limit) == 1.0 {
        return Ok(());
    }
    grads.iter_mut().try_for_each(Array::make_writable)?;
    on!(norm.device()).clip(grads, norm, limit)
}

/// Whether the update must be skipped, as one `bool` on the device: if the norm is not [safe](is_safe_norm), if a
/// watched array is newly not finite, or if a GPU has met a bad index or label that it has not reported yet.
pub fn check_step(mut step: StepCheck<'_>) -> Result<Array> {
    let norm = &checked_norm(step.norm)?;
    for (now, before) in &mut step.watched {
        pack(now, norm, "watched tensor")?;
        if let Some(before) = before {
            shaped(before, now.dims(), "earlier value")?;
            pack(before, norm, "earlier value")?;
        }
    }
    let mut skip = norm.allocate_beside(&[], DType::Bool)?;
    on!(norm.device()).check_step(&mut skip, &StepCheck { norm, ..step })?;
    Ok(skip)
}
