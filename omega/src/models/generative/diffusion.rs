//! Diffusion in discrete steps: its loss, and the DDPM (Ho et al., 2020) and DDIM (Song et al., 2020) samplers.

use std::f64::consts::FRAC_PI_2;

use super::denoiser::{checked_share, scaled, with_dropped};
use super::{Denoiser, Labels};
use crate::prelude::*;
use crate::{Key, Random};

/// How much noise each step of a [`Diffusion`] adds. The variance of a step's noise is its beta.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum NoiseSchedule {
    /// Betas on a straight line from the first to the last. DDPM has `Linear(1e-4, 0.02)`.
    Linear(f64, f64),
    /// Their roots on a straight line. Stable Diffusion has `ScaledLinear(0.00085, 0.012)`.
    ScaledLinear(f64, f64),
    /// The signal falls along a cosine (Nichol and Dhariwal, 2021), which suits small images.
    Cosine,
}

impl NoiseSchedule {
    fn beta(self, step: usize, steps: usize) -> f64 {
        let along = |first: f64, last: f64| first + (last - first) * step as f64 / (steps - 1).max(1) as f64;
        let signal = |step: usize| ((step as f64 / steps as f64 + 0.008) / 1.008 * FRAC_PI_2).cos().powi(2);
        match self {
            Self::Linear(first, last) => along(first, last),
            Self::ScaledLinear(first, last) => along(first.sqrt(), last.sqrt()).powi(2),
            Self::Cosine => (1.0 - signal(step + 1) / signal(step)).min(0.999),
        }
    }
}

/// What a model learns to give for `signal * clean + deviation * noise`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prediction {
    /// The noise.
    Noise,
    /// The clean example.
    Clean,
    /// `signal * noise - deviation * clean`. Unlike the noise, it says much about the example at every step.
    Velocity,
}

/// A process that turns examples into noise step by step, and the samplers that run it backwards.
///
/// A sampler visits evenly spaced steps, and starts at the last. It takes standard noise, and a function such as
/// [`guided`](super::guided) gives.
#[derive(Clone, Debug)]
#[must_use]
pub struct Diffusion {
    /// The share of the variance that is still the example's, after each step.
    signal_shares: Vec<f64>,
    prediction: Prediction,
    limit: Option<f32>,
    label_dropout: f32,
}

impl Diffusion {
    /// A process of `steps` steps, usually 1,000, whose model gives `prediction`.
    #[track_caller]
    pub fn new(schedule: NoiseSchedule, steps: usize, prediction: Prediction) -> Self {
        assert!(steps > 0, "a diffusion needs at least one step");
        let mut share = 1.0;
        let mut signal_shares = Vec::with_capacity(steps);
        for beta in (0..steps).map(|step| schedule.beta(step, steps)) {
            assert!(
                beta > 0.0 && beta < 1.0,
                "each beta must lie between 0 and 1, but {schedule:?} has {beta}"
            );
            share *= 1.0 - beta;
            signal_shares.push(share);
        }
        Self { signal_shares, prediction, limit: None, label_dropout: 0.1 }
    }

    /// Samplers keep each estimate of the clean example within `limit` of zero: 1 for pixels. Latents have no limit.
    #[track_caller]
    pub fn clip(self, limit: f32) -> Self {
        assert!(limit > 0.0, "clip: the limit must be above 0, but is {limit}");
        Self { limit: Some(limit), ..self }
    }

    /// The share of labels that training hides, for guidance. It is 0.1 unless set.
    #[track_caller]
    pub fn label_dropout(self, rate: f32) -> Self {
        Self { label_dropout: checked_share("label dropout", rate), ..self }
    }

    /// Each example after its own step, counted from 0, and what the model should give for that.
    #[track_caller]
    pub fn noised<S: Shape>(
        &self,
        clean: &Tensor<S>,
        noise: &Tensor<S>,
        steps: &Tensor<shape![Batch], u32>,
    ) -> (Tensor<S>, Tensor<S>) {
        let roots = |of: fn(f64) -> f64| {
            let all: Vec<f32> = self.signal_shares.iter().map(|&share| of(share).sqrt() as f32).collect();
            let table = Tensor::<shape![Dyn]>::from_vec(all, &[self.signal_shares.len()]);
            table.expect("there is a root for each step").to(clean.device()).index_select(At::<0>, steps)
        };
        let (signal, deviation) = (roots(|share| share), roots(|share| 1.0 - share));
        let target = match self.prediction {
            Prediction::Noise => noise.clone(),
            Prediction::Clean => clean.clone(),
            Prediction::Velocity => scaled(noise, &signal) - scaled(clean, &deviation),
        };
        (scaled(clean, &signal) + scaled(noise, &deviation), target)
    }

    /// The model's mean squared error, with each example at a random step.
    #[track_caller]
    pub fn loss<S: Shape>(
        &self,
        model: &impl Denoiser<S>,
        clean: &Tensor<S>,
        labels: &Labels,
        cx: &Ctx,
    ) -> Tensor<()> {
        let count = self.signal_shares.len() as f32;
        let timesteps =
            (labels.cast::<f32>().uniform_like(cx.next_key()) * count).floor().minimum(count - 1.0);
        let (noisy, target) = self.noised(clean, &clean.normal_like(cx.next_key()), &timesteps.cast());
        mse(&model.forward((noisy, timesteps, with_dropped(labels, self.label_dropout, cx)), cx), &target)
    }

    /// Samples in `steps` calls of `predict`, and adds fresh noise from `key` after each.
    #[track_caller]
    pub fn ddpm<S: Shape>(
        &self,
        predict: impl FnMut(&Tensor<S>, f32) -> Tensor<S>,
        noise: Tensor<S>,
        steps: usize,
        key: impl Into<Key>,
    ) -> Tensor<S> {
        self.ddim_with_noise(predict, noise, steps, 1.0, key)
    }

    /// Samples in `steps` calls of `predict`. The first noise alone decides the result.
    #[track_caller]
    pub fn ddim<S: Shape>(
        &self,
        predict: impl FnMut(&Tensor<S>, f32) -> Tensor<S>,
        noise: Tensor<S>,
        steps: usize,
    ) -> Tensor<S> {
        self.ddim_with_noise(predict, noise, steps, 0.0, 0)
    }

    /// Anything between [`ddim`](Self::ddim), where `eta` is 0, and [`ddpm`](Self::ddpm), where it is 1.
    #[track_caller]
    pub fn ddim_with_noise<S: Shape>(
        &self,
        mut predict: impl FnMut(&Tensor<S>, f32) -> Tensor<S>,
        noise: Tensor<S>,
        steps: usize,
        eta: f32,
        key: impl Into<Key>,
    ) -> Tensor<S> {
        let (count, eta) = (self.signal_shares.len(), f64::from(checked_share("eta", eta)));
        assert!(
            (1..=count).contains(&steps),
            "a sampler takes from 1 to {count} steps, but was asked for {steps}"
        );
        let step_at = |left: usize| ((left * count) as f64 / steps as f64).round_ties_even() as usize - 1;
        let (mut x, mut random) = (noise, Random::new(key));
        for left in (1..=steps).rev() {
            let share = self.signal_shares[step_at(left)];
            let next_share = if left > 1 { self.signal_shares[step_at(left - 1)] } else { 1.0 };
            let clean = self.clean_estimate(&x, predict(&x, step_at(left) as f32), share);

            // Of the noise that the next step has, some is fresh, and the rest is what `x` holds beside `clean`.
            let fresh = eta * eta * (1.0 - next_share) / (1.0 - share) * (1.0 - share / next_share);
            let kept = ((1.0 - next_share - fresh).max(0.0) / (1.0 - share)).sqrt();
            x = clean * (next_share.sqrt() - kept * share.sqrt()) as f32 + x * kept as f32;
            if fresh > 0.0 {
                x += x.normal_like(random.next_key()) * fresh.sqrt() as f32;
            }
        }
        x
    }

    fn clean_estimate<S: Shape>(&self, noisy: &Tensor<S>, output: Tensor<S>, share: f64) -> Tensor<S> {
        let (signal, deviation) = (share.sqrt() as f32, (1.0 - share).sqrt() as f32);
        let clean = match self.prediction {
            Prediction::Noise => (noisy - output * deviation) / signal,
            Prediction::Clean => output,
            Prediction::Velocity => noisy * signal - output * deviation,
        };
        match self.limit {
            Some(limit) => clean.clamp(-limit, limit),
            None => clean,
        }
    }
}
