//! Losses for one right class among many.

use super::losses::Items;
use super::{Losses, paired};
use crate::shape::sealed::Seal;
use crate::shape::{Extent, HasLast, LogitsFor, SameShape, Shape};
use crate::tensor::{DynTensor, Float, Tensor};

/// The label that omega's data sets give to padding and to other places that do not count.
///
/// Metrics pass over it. A loss does once told to: `CrossEntropy::new().ignore(IGNORE)`.
pub const IGNORE: u32 = u32::MAX;

/// The mean cross-entropy of `[.., classes]` logits with their labels. [`CrossEntropy`] has options.
#[track_caller]
pub fn cross_entropy<S: LogitsFor<L>, L: Shape, E: Float>(
    logits: &Tensor<S, E>,
    labels: &Tensor<L, u32>,
) -> Tensor<(), E> {
    CrossEntropy::new().of(logits, labels).mean()
}

/// The mean of minus each label's log-probability. [`Nll`] has options.
#[track_caller]
pub fn nll<S: LogitsFor<L>, L: Shape, E: Float>(
    log_probabilities: &Tensor<S, E>,
    labels: &Tensor<L, u32>,
) -> Tensor<(), E> {
    Nll::new().of(log_probabilities, labels).mean()
}

/// One weight for each class of scores with the shape `S`, or `()` for none.
#[diagnostic::on_unimplemented(
    message = "the weights `{Self}` do not fit scores of `{S}`",
    label = "there must be one weight for each class along the last axis"
)]
pub trait ClassWeights<S, E> {
    #[doc(hidden)]
    const SEAL: Seal;

    #[doc(hidden)]
    fn weights(&self) -> Option<&DynTensor>;
}

impl<S, E> ClassWeights<S, E> for () {
    const SEAL: Seal = Seal;

    fn weights(&self) -> Option<&DynTensor> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<S: HasLast, Classes: Extent, E: Float> ClassWeights<S, E> for Tensor<(Classes,), E>
where
    (S::Last,): SameShape<(Classes,)>,
{
    const SEAL: Seal = Seal;

    fn weights(&self) -> Option<&DynTensor> {
        Some(&self.inner)
    }
}

/// Refuses weights along a named axis whose size differs from that of the classes.
#[track_caller]
pub(super) fn check_weights(loss: &str, scores: &DynTensor, weights: Option<&DynTensor>) {
    if let Some(weights) = weights {
        assert!(
            scores.raw_dims().last() == Some(&weights.raw_len()),
            "{loss}: there are {} class weights, but the scores are {:?}",
            weights.raw_len(),
            scores.raw_dims()
        );
    }
}

/// Cross-entropy on logits, with options.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct CrossEntropy<Weights = ()> {
    ignore: Option<u32>,
    smoothing: f64,
    weights: Weights,
}

impl CrossEntropy {
    /// No ignored label, no smoothing and no weights.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<Weights> CrossEntropy<Weights> {
    /// Leaves out the items with this label, which need not be a class.
    pub fn ignore(self, label: u32) -> Self {
        Self { ignore: Some(label), ..self }
    }

    /// Spreads this share of each target evenly over all classes.
    #[track_caller]
    pub fn smoothing(self, share: f64) -> Self {
        assert!((0.0..=1.0).contains(&share), "cross_entropy: the smoothing {share} must be from 0 to 1");
        Self { smoothing: share, ..self }
    }

    /// Weights each class. With labels, the mean then divides by the sum of their weights.
    pub fn class_weights<C, E>(self, weights: &Tensor<(C,), E>) -> CrossEntropy<Tensor<(C,), E>> {
        CrossEntropy { ignore: self.ignore, smoothing: self.smoothing, weights: weights.clone() }
    }

    /// The loss of each row of `[.., classes]` logits with its label.
    #[track_caller]
    pub fn of<S: LogitsFor<L>, L: Shape, E: Float>(
        &self,
        logits: &Tensor<S, E>,
        labels: &Tensor<L, u32>,
    ) -> Losses<L, E>
    where
        Weights: ClassWeights<S, E>,
    {
        Losses::wrap(self.untyped().of_labels(&logits.inner, &labels.inner))
    }

    /// The loss of each row of logits with a probability for each class.
    #[track_caller]
    pub fn of_soft<S: HasLast + SameShape<T>, T: Shape, E: Float>(
        &self,
        logits: &Tensor<S, E>,
        probabilities: &Tensor<T, E>,
    ) -> Losses<S::Leading, E>
    where
        Weights: ClassWeights<S, E>,
    {
        let (logits, probabilities) = paired("cross_entropy", logits, probabilities);
        Losses::wrap(self.untyped().of_probabilities(logits, probabilities))
    }

    fn untyped<S, E>(&self) -> Settings<'_>
    where
        Weights: ClassWeights<S, E>,
    {
        Settings { ignore: self.ignore, smoothing: self.smoothing, weights: self.weights.weights() }
    }
}

/// The negative log-likelihood of log-probabilities, with options.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Nll<Weights = ()>(CrossEntropy<Weights>);

impl Nll {
    /// No ignored label and no weights.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<Weights> Nll<Weights> {
    /// Leaves out the items with this label, which need not be a class.
    pub fn ignore(self, label: u32) -> Self {
        Self(self.0.ignore(label))
    }

    /// Weights each class. The mean then divides by the sum of the labels' weights.
    pub fn class_weights<C, E>(self, weights: &Tensor<(C,), E>) -> Nll<Tensor<(C,), E>> {
        Nll(self.0.class_weights(weights))
    }

    /// The loss of each row of `[.., classes]` with its label.
    #[track_caller]
    pub fn of<S: LogitsFor<L>, L: Shape, E: Float>(
        &self,
        log_probabilities: &Tensor<S, E>,
        labels: &Tensor<L, u32>,
    ) -> Losses<L, E>
    where
        Weights: ClassWeights<S, E>,
    {
        let (settings, scores) = (self.0.untyped(), &log_probabilities.inner);
        check_weights("nll", scores, settings.weights);
        let items = settings.weighted(scores.row_nll(&labels.inner, settings.ignore), &labels.inner);
        Losses::wrap(settings.without_ignored(items, &labels.inner))
    }
}

struct Settings<'a> {
    ignore: Option<u32>,
    smoothing: f64,
    weights: Option<&'a DynTensor>,
}

impl Settings<'_> {
    #[track_caller]
    fn of_labels(&self, logits: &DynTensor, labels: &DynTensor) -> Items {
        check_weights("cross_entropy", logits, self.weights);
        if self.smoothing == 0.0 {
            let items = self.weighted(logits.row_cross_entropy(labels, self.ignore), labels);
            return self.without_ignored(items, labels);
        }
        let last = logits.rank() - 1;
        // An ignored row may be all -inf, whose softmax would put NaN in the gradient.
        let logs = match self.ignore {
            Some(ignore) => logits.masked_fill(&labels.eq(ignore).unsqueeze(last), 0.0).log_softmax(last),
            None => logits.log_softmax(last),
        };
        let Items { values, shares } = self.weighted(logs.row_nll(labels, self.ignore), labels);
        let spread = logs.affine(self.weights, None).mean(last);
        let values = values * (1.0 - self.smoothing) - spread * self.smoothing;
        self.without_ignored(Items { values, shares }, labels)
    }

    #[track_caller]
    fn of_probabilities(&self, logits: &DynTensor, probabilities: &DynTensor) -> DynTensor {
        assert!(self.ignore.is_none(), "cross_entropy: soft labels have no label to ignore; use a mask");
        check_weights("cross_entropy", logits, self.weights);
        let (last, mut target) = (logits.rank() - 1, probabilities.clone());
        if self.smoothing != 0.0 {
            target = target * (1.0 - self.smoothing) + self.smoothing / logits.raw_size(last) as f64;
        }
        -times_logs(&target.affine(self.weights, None), &logits.log_softmax(last)).sum(last)
    }

    #[track_caller]
    fn weighted(&self, values: DynTensor, labels: &DynTensor) -> Items {
        let Some(weights) = self.weights else { return values.into() };
        let classes = match self.ignore {
            Some(ignore) => labels.masked_fill(&labels.eq(ignore), 0),
            None => labels.clone(),
        };
        let shares = classes.embedding(&weights.unsqueeze(1)).reshape(labels.raw_dims());
        Items { values: values * &shares, shares: Some(shares) }
    }

    #[track_caller]
    fn without_ignored(&self, items: Items, labels: &DynTensor) -> Items {
        match self.ignore {
            Some(ignore) => items.masked(&labels.ne(ignore)),
            None => items,
        }
    }
}

/// `probabilities * logs`, in which a class that both rule out adds 0 rather than NaN.
#[track_caller]
pub(super) fn times_logs(probabilities: &DynTensor, logs: &DynTensor) -> DynTensor {
    probabilities * logs.masked_fill(&probabilities.eq(0.0).and(&logs.eq(f64::NEG_INFINITY)), 0.0)
}
