//! Measuring and clipping a model's gradients before a step.

use omega_kernels::Array;
use omega_kernels::ops::optimizer::{norm_on_host, scale_on_host};

use super::checked;
use crate::error::OrPanic;
use crate::module::DynModule;
use crate::tape::LeafId;
use crate::{DType, DynTensor, Gradients, Tensor};

fn for_each_grad(model: &dyn DynModule, grads: &mut Gradients, change: impl Fn(DynTensor) -> DynTensor) {
    model.for_each_param(&mut |_, param| {
        if let Some(grad) = grads.get(param) {
            grads.insert(param.leaf().id(), change(grad));
        }
    });
}

/// The model's gradients, if the CPU can take them all in one pass.
fn on_host(model: &dyn DynModule, grads: &Gradients) -> Option<(Vec<LeafId>, Vec<Array>)> {
    let (mut leaves, mut arrays, mut all_suit) = (Vec::new(), Vec::new(), true);
    model.for_each_param(&mut |_, param| {
        if let Some(grad) = grads.by_leaf(param.leaf().id()) {
            all_suit &= grad.device().is_cpu() && grad.dtype() == DType::F32 && !grad.is_tracked();
            leaves.push(param.leaf().id());
            arrays.push(grad.array.clone());
        }
    });
    all_suit.then_some((leaves, arrays))
}

/// The Euclidean norm of all of the model's gradients together.
#[track_caller]
pub fn grad_norm(model: &dyn DynModule, grads: &Gradients) -> Tensor<()> {
    if let Some((_, mut arrays)) = on_host(model, grads) {
        return Tensor::scalar(norm_on_host(&mut arrays).or_panic("grad_norm") as f32);
    }
    let mut squares: Vec<DynTensor> = Vec::new();
    model.for_each_param(&mut |_, param| {
        if let Some(square) = grads.get(param).map(|grad| grad.detach().square().sum_all()) {
            squares.push(square.to(squares.first().unwrap_or(&square).device()));
        }
    });
    if squares.is_empty() {
        return Tensor::scalar(0.0);
    }
    Tensor::wrap(DynTensor::stack(&squares.iter().collect::<Vec<_>>(), 0).sum_all().sqrt())
}

/// Scales the model's gradients down so that their [norm](grad_norm) is at most `limit`, and gives the norm
/// from before. It does not wait for the device.
#[track_caller]
pub fn clip_grad_norm(model: &dyn DynModule, grads: &mut Gradients, limit: f64) -> Tensor<()> {
    let norm = grad_norm(model, grads);
    scale_to_norm(model, grads, &norm, limit);
    norm
}

/// [`clip_grad_norm`] for gradients whose norm is known.
#[track_caller]
pub(crate) fn scale_to_norm(model: &dyn DynModule, grads: &mut Gradients, norm: &Tensor<()>, limit: f64) {
    if limit == f64::INFINITY {
        return;
    }
    let factor = (checked("limit", limit, 0.0..) / (norm.as_dyn() + 1e-6)).minimum(1.0);
    match on_host(model, grads) {
        Some((leaves, arrays)) => scale_in_place(grads, &leaves, arrays, factor.to_vec::<f32>()[0]),
        None => for_each_grad(model, grads, |grad| &grad * factor.to(grad.device())),
    }
}

#[track_caller]
fn scale_in_place(grads: &mut Gradients, leaves: &[LeafId], mut arrays: Vec<Array>, factor: f32) {
    if factor == 1.0 {
        return;
    }
    leaves.iter().for_each(|&leaf| drop(grads.remove(leaf)));
    scale_on_host(&mut arrays, factor).or_panic("clip_grad_norm");
    leaves.iter().zip(arrays).for_each(|(&leaf, array)| grads.insert(leaf, DynTensor::from_array(array)));
}

/// Limits each element of the model's gradients to `-limit..=limit`.
#[track_caller]
pub fn clip_grad_value(model: &dyn DynModule, grads: &mut Gradients, limit: f64) {
    if limit == f64::INFINITY {
        return;
    }
    let limit = checked("limit", limit, 0.0..);
    for_each_grad(model, grads, |grad| grad.clamp(-limit, limit));
}

/// The names of the parameters that are not frozen and yet got no gradient, which is often a mistake.
pub fn params_without_grad(model: &dyn DynModule, grads: &Gradients) -> Vec<String> {
    let missing = model
        .named_params()
        .into_iter()
        .filter(|(_, param)| !param.is_frozen() && grads.get(param).is_none());
    missing.map(|(name, _)| name).collect()
}
