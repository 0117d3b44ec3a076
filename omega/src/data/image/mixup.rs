//! Blending pairs of examples.

use crate::data::Samples;
use crate::error::OrPanic;
use crate::{DynTensor, Shape, Tensor};

/// In training, blends each example and its target with another of the batch, by a share from Beta(`alpha`, `alpha`).
///
/// Classes are blended as probabilities, which [`CrossEntropy::of_soft`](crate::loss::CrossEntropy::of_soft) takes:
/// `data.map(|(x, labels), samples| mixup(&x, &labels.one_hot(Const::<10>), 0.2, samples))`.
#[track_caller]
pub fn mixup<S: Shape, T: Shape>(
    inputs: &Tensor<S>,
    targets: &Tensor<T>,
    alpha: f64,
    samples: &Samples,
) -> (Tensor<S>, Tensor<T>) {
    let [inputs, targets] = blend([inputs.as_dyn(), targets.as_dyn()], alpha, samples);
    (Tensor::wrap(inputs), Tensor::wrap(targets))
}

#[track_caller]
fn blend(tensors: [&DynTensor; 2], alpha: f64, samples: &Samples) -> [DynTensor; 2] {
    let (rows, dims) = (samples.rows(), tensors.map(DynTensor::dims));
    assert!(alpha > 0.0 && alpha.is_finite(), "mixup: alpha must be positive, but is {alpha}");
    assert!(
        dims.iter().all(|dims| dims.first() == Some(&rows.len())),
        "mixup: the batch has {} rows, but the inputs and targets are {dims:?}",
        rows.len()
    );
    if !samples.is_train() {
        return tensors.map(DynTensor::clone);
    }
    // Forked, so that a transform in the same `map` draws other numbers.
    let shares: Vec<f32> =
        rows.iter().map(|&row| samples.random(row).fork(0).beta(alpha, alpha) as f32).collect();
    let mut partners: Vec<u32> = (0..rows.len() as u32).collect();
    samples.batch_random().shuffle(&mut partners);
    tensors.map(|own| {
        let mut dims = vec![1; own.rank()];
        dims[0] = rows.len();
        let shares = DynTensor::from_slice(&shares, &dims, own.device()).or_panic("mixup");
        let partners = DynTensor::from_slice(&partners, &dims[..1], own.device()).or_panic("mixup");
        own + (own.index_select(0, &partners) - own) * shares
    })
}
