//! What diffusion and flow matching share: the model's interface, and classifier-free guidance (Ho and Salimans, 2022).

use super::Labels;
use crate::prelude::*;

/// The label that asks a [`Denoiser`] for any class.
pub const NO_CLASS: u32 = u32::MAX;

/// How noisy each example is, from 0 for clean to about 1,000 for pure noise.
pub type Timesteps = Tensor<shape![Batch]>;

/// Any layer that takes `(noisy, timesteps, labels)` and gives the shape of `noisy`, whose first axis is `Batch`.
/// Some labels will be [`NO_CLASS`].
pub trait Denoiser<S: Shape>: Layer<(Tensor<S>, Timesteps, Labels), Out = Tensor<S>> {}

impl<S: Shape, M: Layer<(Tensor<S>, Timesteps, Labels), Out = Tensor<S>>> Denoiser<S> for M {}

/// What a sampler calls: the model's prediction for a noisy batch at one timestep, steered towards `labels`.
///
/// A `scale` of 1 is the plain prediction, and 0 ignores the labels. Above 1, samples keep closer to their
/// class and vary less, and each call runs the model twice.
pub fn guided<S: Shape>(
    model: &impl Denoiser<S>,
    labels: &Labels,
    scale: f32,
) -> impl Fn(&Tensor<S>, f32) -> Tensor<S> {
    move |noisy, timestep| {
        let timesteps = Timesteps::full(&[labels.len()], timestep).to(labels.device());
        let predict = |labels: Labels| model.predict((noisy.clone(), timesteps.clone(), labels));
        let conditional = predict(labels.clone());
        if scale == 1.0 {
            return conditional;
        }
        let unconditional = predict(labels.full_like(NO_CLASS));
        (conditional - &unconditional) * scale + unconditional
    }
}

/// In training, replaces the share `rate` of the labels by [`NO_CLASS`], so that the model learns both predictions.
pub(super) fn with_dropped(labels: &Labels, rate: f32, cx: &Ctx) -> Labels {
    if !cx.is_train() {
        return labels.clone();
    }
    labels.masked_fill(&labels.cast::<f32>().uniform_like(cx.next_key()).lt(rate), NO_CLASS)
}

/// Each example times its own factor.
#[track_caller]
pub(super) fn scaled<S: Shape>(examples: &Tensor<S>, factors: &Tensor<shape![Batch]>) -> Tensor<S> {
    let (dims, count) = (examples.raw_dims(), factors.raw_dims()[0]);
    assert!(dims.first() == Some(&count), "loss: there are {count} labels for a batch of {dims:?}");
    let mut column = vec![1; dims.len()];
    column[0] = count;
    (examples.as_dyn() * factors.as_dyn().reshape(&column)).into_typed().expect("a product keeps the shape")
}

#[track_caller]
pub(super) fn checked_share(name: &str, share: f32) -> f32 {
    assert!((0.0..=1.0).contains(&share), "the {name} must lie in 0..=1, but is {share}");
    share
}
