//! Measuring and clipping a model's gradients before a step.

use omega_kernels::Array;
use omega_kernels::ops::gradients as kernels;

use super::checked;
use crate::error::OrPanic;
use crate::module::DynModule;
use crate::tape::{KernelResult, LeafId};
use crate::{DType, Device, DynTensor, Gradients, Tensor};

/// The model's gradients, with those of one device together.
fn by_device(model: &dyn DynModule, grads: &Gradients) -> Vec<Vec<(LeafId, DynTensor)>> {
    let mut groups: Vec<(Device, Vec<_>)> = Vec::new();
    model.for_each_param(&mut |_, param| {
        let Some(grad) = grads.get(param) else { return };
        let (device, entry) = (grad.device(), (param.leaf().id(), grad));
        match groups.iter_mut().find(|(other, _)| *other == device) {
            Some((_, group)) => group.push(entry),
            None => groups.push((device, vec![entry])),
        }
    });
    groups.into_iter().map(|(_, group)| group).collect()
}

/// The Euclidean norm of all of the model's gradients together. It does not wait for the device.
#[track_caller]
pub fn grad_norm(model: &dyn DynModule, grads: &Gradients) -> Tensor<()> {
    let norm_on = |device, arrays: &mut dyn Iterator<Item = Array>| {
        let moved = arrays.map(|array| array.cast(DType::F32)?.to_device(device));
        kernels::norm(&mut moved.collect::<KernelResult<Vec<_>>>()?)
    };
    let of_group = |group: Vec<(_, DynTensor)>| {
        norm_on(group[0].1.device(), &mut group.into_iter().map(|(_, grad)| grad.array))
    };
    let norms = by_device(model, grads).into_iter().map(of_group).collect::<KernelResult<Vec<_>>>();
    let norm = match &norms.or_panic("grad_norm")[..] {
        [] => return Tensor::scalar(0.0),
        [only] => only.clone(),
        all => norm_on(all[0].device(), &mut all.iter().cloned()).or_panic("grad_norm"),
    };
    Tensor::wrap(DynTensor::from_array(norm))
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
    let limit = checked("limit", limit, 0.0..);
    for group in by_device(model, grads) {
        let norm = norm.as_dyn().to(group[0].1.device());
        let (mut leaves, mut arrays) = (Vec::new(), Vec::new());
        for (leaf, grad) in group {
            if grad.is_tracked() || grad.dtype() != DType::F32 {
                // A gradient that is itself differentiated needs ops that the tape sees.
                grads.insert(leaf, &grad * (limit / (&norm + 1e-6)).minimum(1.0).cast(grad.dtype()));
            } else {
                // The stand-in leaves the array with one holder, so that it is scaled in place.
                grads.insert(leaf, norm.clone());
                leaves.push(leaf);
                arrays.push(grad.array);
            }
        }
        kernels::clip(&mut arrays, &norm.array, limit as f32).or_panic("clip_grad_norm");
        leaves
            .into_iter()
            .zip(arrays)
            .for_each(|(leaf, array)| grads.insert(leaf, DynTensor::from_array(array)));
    }
}

/// Limits each element of the model's gradients to `-limit..=limit`.
#[track_caller]
pub fn clip_grad_value(model: &dyn DynModule, grads: &mut Gradients, limit: f64) {
    if limit == f64::INFINITY {
        return;
    }
    let limit = checked("limit", limit, 0.0..);
    model.for_each_param(&mut |_, param| {
        if let Some(grad) = grads.get(param) {
            grads.insert(param.leaf().id(), grad.clamp(-limit, limit));
        }
    });
}

/// The names of the parameters that are not frozen and yet got no gradient, which is often a mistake.
pub fn params_without_grad(model: &dyn DynModule, grads: &Gradients) -> Vec<String> {
    let missing = model
        .named_params()
        .into_iter()
        .filter(|(_, param)| !param.is_frozen() && grads.get(param).is_none());
    missing.map(|(name, _)| name).collect()
}
