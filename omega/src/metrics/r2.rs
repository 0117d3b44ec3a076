//! The share of the targets' variance that a model explains.

use super::scores::{check_width, pairs};
use super::{Metric, prepared_whole};
use crate::DynTensor;

/// The coefficient of determination. Its name is `r2`.
///
/// Where the targets have several axes, the last holds separate outputs, and the value is the mean of theirs.
/// An output whose target never changes scores 1 if it is exact, and otherwise 0. One item gives NaN.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct R2 {
    outputs: Vec<Moments>,
}

/// Deviations are summed around the running mean, which stays exact for targets that are far from 0.
#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: f64,
    mean: f64,
    deviations: f64,
    errors: f64,
}

impl Moments {
    fn join(&mut self, other: Self) {
        if other.count > 0.0 {
            let (gap, share) = (other.mean - self.mean, other.count / (self.count + other.count));
            self.deviations += other.deviations + gap * gap * self.count * share;
            self.mean += gap * share;
            self.count += other.count;
            self.errors += other.errors;
        }
    }

    fn explained(&self) -> f64 {
        if self.count < 2.0 || self.errors.is_nan() {
            f64::NAN
        } else if self.deviations == 0.0 && self.errors.is_finite() {
            f64::from(self.errors == 0.0)
        } else {
            1.0 - self.errors / self.deviations
        }
    }
}

impl R2 {
    /// With no items yet.
    pub fn new() -> Self {
        Self::default()
    }

    #[track_caller]
    fn widen(&mut self, outputs: usize) {
        check_width("r2", "outputs along the last axis", self.outputs.len(), outputs);
        self.outputs.resize(outputs, Moments::default());
    }
}

impl Metric for R2 {
    fn name(&self) -> String {
        "r2".into()
    }

    prepared_whole!();

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        let pairs = pairs("r2", output, target);
        let deeper = if output.rank() > target.rank() { output } else { target };
        let width = if let [_, .., last] = *deeper.dims() { last } else { 1 };
        self.widen(width);
        for (at, (output, target)) in pairs.into_iter().enumerate() {
            let errors = (output - target).powi(2);
            self.outputs[at % width].join(Moments { count: 1.0, mean: target, deviations: 0.0, errors });
        }
    }

    fn value(&self) -> f64 {
        self.outputs.iter().map(Moments::explained).sum::<f64>() / self.outputs.len() as f64
    }

    fn reset(&mut self) {
        self.outputs.clear();
    }

    fn higher_is_better(&self) -> bool {
        true
    }

    fn tally(&self) -> Vec<f64> {
        self.outputs.iter().flat_map(|own| [own.count, own.mean, own.deviations, own.errors]).collect()
    }

    fn merge(&mut self, tally: &[f64]) {
        let (others, _) = tally.as_chunks();
        if !others.is_empty() {
            self.widen(others.len());
        }
        for (own, &[count, mean, deviations, errors]) in self.outputs.iter_mut().zip(others) {
            own.join(Moments { count, mean, deviations, errors });
        }
    }
}
