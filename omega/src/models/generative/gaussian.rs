//! What a VAE's encoder gives.

use crate::Key;
use crate::prelude::*;

/// Independent normal distributions, one for each element.
#[derive(Debug)]
pub struct Gaussian<S: Shape> {
    /// The means.
    pub mean: Tensor<S>,
    /// The natural logarithms of the variances.
    pub log_variance: Tensor<S>,
}

impl<S: Shape> Gaussian<S> {
    /// A draw, through which gradients flow back to the means and the variances.
    pub fn sample(&self, key: impl Into<Key>) -> Tensor<S> {
        &self.mean + (&self.log_variance * 0.5).exp() * self.mean.normal_like(key)
    }

    /// Each element's Kullback-Leibler divergence from the standard normal distribution.
    pub fn divergence(&self) -> Tensor<S> {
        (self.mean.square() + self.log_variance.exp() - 1.0 - &self.log_variance) * 0.5
    }
}
