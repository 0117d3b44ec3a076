//! Losses that measure how far a prediction lies from a target of the same shape.

use super::classes::times_logs;
use super::{Losses, paired};
use crate::shape::{HasLast, LogitsFor, SameShape, Shape};
use crate::tensor::{DynTensor, Float, Tensor};

macro_rules! means {
    ($($(#[$doc:meta])* $name:ident($prediction:ident: $shape:path, $target:ident) = $loss:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<S: $shape + SameShape<T>, T: Shape, E: Float>(
            $prediction: &Tensor<S, E>,
            $target: &Tensor<T, E>,
        ) -> Tensor<(), E> {
            $loss.of($prediction, $target).mean()
        }
    )*};
}
pub(super) use means;

means! {
    /// The mean squared difference. See also [`Mse`].
    mse(prediction: Shape, target) = Mse;
    /// The mean absolute difference. See also [`L1`].
    l1(prediction: Shape, target) = L1;
    /// The mean [`Huber`] loss with a delta of 1, which is also PyTorch's `smooth_l1_loss`.
    huber(prediction: Shape, target) = Huber::new();
    /// The mean over the rows of [`KlDiv`], which PyTorch calls `batchmean`.
    kl_div(log_probabilities: HasLast, target) = KlDiv::new();
    /// The mean of 1 minus the cosine between matching rows. [`Cosine`] also pushes rows apart.
    cosine(rows: HasLast, others) = Cosine::new();
}

macro_rules! differences {
    ($($(#[$doc:meta])* $loss:ident, $name:literal, $size:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $loss;

        impl $loss {
            /// The loss of each element.
            #[track_caller]
            pub fn of<S: SameShape<T>, T: Shape, E: Float>(
                &self,
                prediction: &Tensor<S, E>,
                target: &Tensor<T, E>,
            ) -> Losses<S, E> {
                let (prediction, target) = paired($name, prediction, target);
                Losses::wrap((prediction - target).$size())
            }
        }
    )*};
}

differences! {
    /// The squared difference.
    Mse, "mse", square;
    /// The absolute difference.
    L1, "l1", abs;
}

/// Half the squared difference up to `delta`, and a straight line beyond it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Huber {
    delta: f64,
}

impl Default for Huber {
    fn default() -> Self {
        Self { delta: 1.0 }
    }
}

impl Huber {
    /// A delta of 1.
    pub fn new() -> Self {
        Self::default()
    }

    /// The difference at which the loss turns straight.
    #[track_caller]
    pub fn delta(self, delta: f64) -> Self {
        assert!(delta > 0.0, "huber: the delta {delta} must be above 0");
        Self { delta }
    }

    /// The loss of each element.
    #[track_caller]
    pub fn of<S: SameShape<T>, T: Shape, E: Float>(
        &self,
        prediction: &Tensor<S, E>,
        target: &Tensor<T, E>,
    ) -> Losses<S, E> {
        let (prediction, target) = paired("huber", prediction, target);
        let difference = prediction - target;
        let near = difference.clamp(-self.delta, self.delta);
        Losses::wrap(&near * (difference - &near * 0.5))
    }
}

/// The Kullback-Leibler divergence of predicted log-probabilities from a target, along the last axis.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct KlDiv {
    log_target: bool,
}

impl KlDiv {
    /// The target holds probabilities.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the target holds log-probabilities too.
    pub fn log_target(self, log_target: bool) -> Self {
        Self { log_target }
    }

    /// The divergence of each row. A class whose target probability is 0 adds nothing.
    #[track_caller]
    pub fn of<S: HasLast + SameShape<T>, T: Shape, E: Float>(
        &self,
        log_probabilities: &Tensor<S, E>,
        target: &Tensor<T, E>,
    ) -> Losses<S::Leading, E> {
        let (logs, target) = paired("kl_div", log_probabilities, target);
        let (target, target_logs) = match self.log_target {
            true => (target.exp(), target.clone()),
            false => (target.clone(), target.masked_fill(&target.eq(0.0), 1.0).log()),
        };
        Losses::wrap((times_logs(&target, &target_logs) - times_logs(&target, logs)).sum(S::RANK - 1))
    }
}

/// PyTorch's `cosine_embedding_loss`, between rows along the last axis.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Cosine {
    margin: f64,
}

impl Cosine {
    /// A margin of 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// The cosine below which rows that should differ cost nothing.
    pub fn margin(self, margin: f64) -> Self {
        Self { margin }
    }

    /// 1 minus the cosine between each pair of rows.
    #[track_caller]
    pub fn of<S: HasLast + SameShape<T>, T: Shape, E: Float>(
        &self,
        rows: &Tensor<S, E>,
        others: &Tensor<T, E>,
    ) -> Losses<S::Leading, E> {
        Losses::wrap(1.0 - cosines(paired("cosine", rows, others)))
    }

    /// As [`of`](Self::of) where `alike` is true, and elsewhere how far the cosine lies above the margin.
    #[track_caller]
    pub fn of_pairs<S: LogitsFor<L> + SameShape<T>, T: Shape, L: Shape, E: Float>(
        &self,
        rows: &Tensor<S, E>,
        others: &Tensor<T, E>,
        alike: &Tensor<L, bool>,
    ) -> Losses<L, E> {
        let cosines = cosines(paired("cosine", rows, others));
        crate::shape::check_broadcast::<L, L>("cosine", cosines.raw_dims(), alike.raw_dims());
        Losses::wrap(alike.inner.where_(&(1.0 - &cosines), &(&cosines - self.margin).relu()))
    }
}

#[track_caller]
fn cosines((rows, others): (&DynTensor, &DynTensor)) -> DynTensor {
    /// Added to each squared length, as PyTorch does, so that a row of zeros has the cosine 0.
    const EPSILON: f64 = 1e-12;
    let last = rows.rank() - 1;
    let [first, second] = [rows, others].map(|rows| (rows.square().sum(last) + EPSILON).sqrt());
    (rows * others).sum(last) / first / second
}
