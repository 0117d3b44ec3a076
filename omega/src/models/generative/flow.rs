//! Flow matching along straight paths (Lipman et al., 2022): its loss, and the Euler and Heun samplers.

use super::denoiser::{checked_share, scaled, with_dropped};
use super::{Denoiser, Labels};
use crate::prelude::*;

/// The timestep that a model is told for pure noise.
const LAST_TIMESTEP: f32 = 1000.0;

/// A process that blends an example into noise, `(1 - level) * clean + level * noise`. Its model gives the
/// velocity, `noise - clean`, which the samplers follow backwards from a level of 1 to 0.
///
/// A sampler takes standard noise, and a function such as [`guided`](super::guided) gives.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FlowMatching {
    shift: f32,
    is_logit_normal: bool,
    label_dropout: f32,
}

impl Default for FlowMatching {
    fn default() -> Self {
        Self::new()
    }
}

impl FlowMatching {
    /// A process that trains at uniform levels, and samples in even steps.
    pub fn new() -> Self {
        Self { shift: 1.0, is_logit_normal: false, label_dropout: 0.1 }
    }

    /// Trains at levels whose logits are normal (Esser et al., 2024), and so mostly at the middle ones.
    pub fn logit_normal(self) -> Self {
        Self { is_logit_normal: true, ..self }
    }

    /// Multiplies the odds of every level by `shift`, in training and sampling. Large images do better above 1.
    #[track_caller]
    pub fn shift(self, shift: f32) -> Self {
        assert!(shift > 0.0 && shift.is_finite(), "the shift must be above 0, but is {shift}");
        Self { shift, ..self }
    }

    /// The share of labels that training hides, for guidance. It is 0.1 unless set.
    #[track_caller]
    pub fn label_dropout(self, rate: f32) -> Self {
        Self { label_dropout: checked_share("label dropout", rate), ..self }
    }

    /// The model's mean squared error, with each example at a random level.
    #[track_caller]
    pub fn loss<S: Shape>(
        &self,
        model: &impl Denoiser<S>,
        clean: &Tensor<S>,
        labels: &Labels,
        cx: &Ctx,
    ) -> Tensor<()> {
        let (rows, key) = (labels.cast::<f32>(), cx.next_key());
        let drawn =
            if self.is_logit_normal { rows.normal_like(key).sigmoid() } else { rows.uniform_like(key) };
        let levels = &drawn * self.shift / (&drawn * (self.shift - 1.0) + 1.0);
        let velocity = clean.normal_like(cx.next_key()) - clean;
        let noisy = clean + scaled(&velocity, &levels);
        let labels = with_dropped(labels, self.label_dropout, cx);
        mse(&model.forward((noisy, levels * LAST_TIMESTEP, labels), cx), &velocity)
    }

    /// Samples in `steps` calls of `predict`.
    #[track_caller]
    pub fn euler<S: Shape>(
        &self,
        mut predict: impl FnMut(&Tensor<S>, f32) -> Tensor<S>,
        noise: Tensor<S>,
        steps: usize,
    ) -> Tensor<S> {
        self.spans(steps).fold(noise, |x, (from, to)| predict(&x, from * LAST_TIMESTEP) * (to - from) + x)
    }

    /// Samples with the mean of the velocities at both ends of each step, in `2 * steps - 1` calls of `predict`.
    /// The last step is Euler's, since a clean example says nothing of its noise.
    #[track_caller]
    pub fn heun<S: Shape>(
        &self,
        mut predict: impl FnMut(&Tensor<S>, f32) -> Tensor<S>,
        noise: Tensor<S>,
        steps: usize,
    ) -> Tensor<S> {
        self.spans(steps).fold(noise, |x, (from, to)| {
            let velocity = predict(&x, from * LAST_TIMESTEP);
            let guess = &velocity * (to - from) + &x;
            if to == 0.0 {
                return guess;
            }
            (velocity + predict(&guess, to * LAST_TIMESTEP)) * ((to - from) / 2.0) + x
        })
    }

    /// The levels at which each step starts and ends.
    #[track_caller]
    fn spans(self, steps: usize) -> impl Iterator<Item = (f32, f32)> {
        assert!(steps > 0, "a sampler needs at least one step");
        let level = move |left: usize| {
            let even = left as f32 / steps as f32;
            even * self.shift / (even * (self.shift - 1.0) + 1.0)
        };
        (1..=steps).rev().map(move |left| (level(left), level(left - 1)))
    }
}
