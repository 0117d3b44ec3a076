//! Losses for scores that should lie on one side of a boundary.

use super::classes::check_weights;
use super::distance::means;
use super::{ClassWeights, Losses, paired};
use crate::shape::{LogitsFor, SameShape, Shape};
use crate::tensor::{DynTensor, Float, Tensor};

means! {
    /// The mean binary cross-entropy of logits with targets from 0 to 1. [`BceWithLogits`] has options.
    bce_with_logits(logits: Shape, targets) = BceWithLogits::new();
    /// The mean of `max(0, 1 - sign * score)`, for signs of 1 or -1. [`Hinge`] has options.
    hinge(scores: Shape, signs) = Hinge::new();
}

/// Binary cross-entropy on logits, which is exact however large they are.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct BceWithLogits<Weights = ()> {
    pos_weight: Weights,
}

impl BceWithLogits {
    /// No weights.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<Weights> BceWithLogits<Weights> {
    /// Weights the positive examples of each class along the last axis.
    pub fn pos_weight<C, E>(self, weights: &Tensor<(C,), E>) -> BceWithLogits<Tensor<(C,), E>> {
        BceWithLogits { pos_weight: weights.clone() }
    }

    /// The loss of each logit with its target, from 0 to 1.
    #[track_caller]
    pub fn of<S: SameShape<T>, T: Shape, E: Float>(
        &self,
        logits: &Tensor<S, E>,
        targets: &Tensor<T, E>,
    ) -> Losses<S, E>
    where
        Weights: ClassWeights<S, E>,
    {
        let ((logits, targets), weights) =
            (paired("bce_with_logits", logits, targets), self.pos_weight.weights());
        check_weights("bce_with_logits", logits, weights);
        let positive = (targets * (-logits).softplus()).affine(weights, None);
        Losses::wrap(positive + (1.0 - targets) * logits.softplus())
    }
}

/// How far a score falls short of a margin, as in a support vector machine.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Hinge {
    margin: f64,
}

impl Default for Hinge {
    fn default() -> Self {
        Self { margin: 1.0 }
    }
}

impl Hinge {
    /// A margin of 1.
    pub fn new() -> Self {
        Self::default()
    }

    /// How far on the right side a score must lie to cost nothing.
    pub fn margin(self, margin: f64) -> Self {
        Self { margin }
    }

    /// `max(0, margin - sign * score)` for each element, with signs of 1 or -1.
    #[track_caller]
    pub fn of<S: SameShape<T>, T: Shape, E: Float>(
        &self,
        scores: &Tensor<S, E>,
        signs: &Tensor<T, E>,
    ) -> Losses<S, E> {
        let (scores, signs) = paired("hinge", scores, signs);
        Losses::wrap((self.margin - scores * signs).relu())
    }

    /// PyTorch's `multi_margin_loss` for each row of `[.., classes]`: the shortfall of the label's lead over
    /// each other class, summed and divided by the number of classes.
    #[track_caller]
    pub fn of_classes<S: LogitsFor<L>, L: Shape, E: Float>(
        &self,
        scores: &Tensor<S, E>,
        labels: &Tensor<L, u32>,
    ) -> Losses<L, E> {
        let (scores, labels, last) = (&scores.inner, &labels.inner, L::RANK);
        let shortfalls = (scores + (scores.row_nll(labels, None) + self.margin).unsqueeze(last)).relu();
        let classes = DynTensor::arange(scores.raw_size(last), labels.dtype(), labels.device());
        Losses::wrap(shortfalls.masked_fill(&classes.eq(&labels.unsqueeze(last)), 0.0).mean(last))
    }
}
