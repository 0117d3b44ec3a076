//! A loss for regions that should cover others.

use std::sync::Arc;

use super::{Losses, Totals};
use crate::shape::{HasLast, LogitsFor, Shape};
use crate::tensor::{DynTensor, Float, Tensor};

/// The mean over the classes of the Dice loss of `[.., classes]` logits with their labels. [`Dice`] has options.
#[track_caller]
pub fn dice<S: HasLast + LogitsFor<L>, L: Shape, E: Float>(
    logits: &Tensor<S, E>,
    labels: &Tensor<L, u32>,
) -> Tensor<(), E> {
    Dice::new().of(logits, labels).mean()
}

/// For each class, `1 - (2 * hits + smoothing) / (chosen + labelled + smoothing)`, in which a rare class weighs as much as a
/// common one.
///
/// `labelled` counts the batch's items of the class. `chosen` sums its softmax probability over all items, and `hits` over
/// its own.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Dice {
    ignore: Option<u32>,
    smoothing: f64,
}

impl Default for Dice {
    fn default() -> Self {
        Self { ignore: None, smoothing: 1.0 }
    }
}

impl Dice {
    /// No ignored label, and a smoothing of 1.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the items with this label, which need not be a class.
    pub fn ignore(self, label: u32) -> Self {
        Self { ignore: Some(label), ..self }
    }

    /// What is added above and below the line, so that a class which is absent has a loss too.
    #[track_caller]
    pub fn smoothing(self, smoothing: f64) -> Self {
        assert!(smoothing > 0.0 && smoothing.is_finite(), "dice: the smoothing {smoothing} must be above 0");
        Self { smoothing, ..self }
    }

    /// The loss of each class.
    #[track_caller]
    pub fn of<S: HasLast + LogitsFor<L>, L: Shape, E: Float>(
        &self,
        logits: &Tensor<S, E>,
        labels: &Tensor<L, u32>,
    ) -> Losses<(S::Last,), E> {
        Losses::of_totals(self.per_class(&logits.inner, &labels.inner))
    }

    #[track_caller]
    fn per_class(&self, logits: &DynTensor, labels: &DynTensor) -> Totals {
        assert!(
            logits.raw_dims().starts_with(labels.raw_dims()),
            "dice: logits of {:?} do not fit labels of {:?}",
            logits.raw_dims(),
            labels.raw_dims()
        );
        let (classes, items) = (logits.raw_size(labels.rank()), labels.raw_len());
        let (mut chosen, mut labels) =
            (logits.reshape(&[items, classes]).softmax(1), labels.reshape(&[items]));
        let ignored = self.ignore.map(|label| labels.eq(label));
        if let Some(ignored) = &ignored {
            labels = labels.masked_fill(ignored, 0);
        }
        let mut labelled = labels.one_hot(classes).cast(logits.dtype());
        if let Some(ignored) = ignored {
            let kept = ignored.not().cast(logits.dtype()).unsqueeze(1);
            (chosen, labelled) = (chosen * &kept, labelled * &kept);
        }
        let smoothing = self.smoothing;
        Totals {
            values: vec![(&chosen * &labelled).sum(0), chosen.sum(0) + labelled.sum(0)],
            formula: Arc::new(move |totals| 1.0 - (&totals[0] * 2.0 + smoothing) / (&totals[1] + smoothing)),
        }
    }
}
