//! Measures of a model's outputs, gathered batch by batch. The sizes of the batches make no difference.
//!
//! ```
//! use omega::metrics::{Accuracy, Metric};
//! use omega::prelude::*;
//!
//! let logits = Tensor::<shape![Batch, 2]>::from_vec(vec![2.0, 0.0, 1.0, 3.0], &[2])?;
//! let labels = Tensor::<shape![Batch], u32>::from_vec(vec![0, 0], &[2])?;
//! let mut accuracy = Accuracy::new();
//! accuracy.add(&logits, &labels);
//! assert_eq!(accuracy.value(), 0.5);
//! # Ok::<(), omega::Error>(())
//! ```
//!
//! Metrics of classes take logits, in either of two forms:
//!
//! | Output | Target | Meaning |
//! |---|---|---|
//! | `[.., classes]` | `[..]` of labels | The largest logit is the model's choice |
//! | `[..]` | `[..]` of 0 and 1 | Each logit is a yes or a no of its own, and above 0 is yes |

mod auc;
#[cfg(feature = "vision")]
mod average_precision;
mod classes;
mod confusion;
mod mean_iou;
mod means;
mod r2;
mod scores;

pub use auc::Auc;
#[cfg(feature = "vision")]
pub use average_precision::MeanAveragePrecision;
pub use classes::{Average, F1, Precision, Recall};
pub use confusion::ConfusionMatrix;
pub use mean_iou::MeanIou;
pub use means::{Accuracy, Mae, Perplexity, Rmse, TopK};
pub use r2::R2;

use crate::shape::sealed::Seal;
use crate::shape::{LogitsFor, SameShape, Shape};
use crate::{DynTensor, Float, Tensor};

/// A number that says how well outputs match their targets.
pub trait Metric: Send {
    /// Its name in a history, such as `accuracy`.
    fn name(&self) -> String;

    /// Takes in a batch. Panics if the tensors do not fit each other. [`add`](Self::add) takes typed ones.
    #[track_caller]
    fn update(&mut self, output: &DynTensor, target: &DynTensor);

    /// The part of [`update`](Self::update) that runs on the batch's device, and reads nothing from it. A trainer brings
    /// these tensors to the CPU for [`update_prepared`](Self::update_prepared) while its GPU works on the next batch.
    ///
    /// With `None` it calls `update`, and the GPU is idle while that reads.
    #[track_caller]
    fn prepare(&self, _output: &DynTensor, _target: &DynTensor) -> Option<Vec<DynTensor>> {
        None
    }

    /// The rest of `update`, from what [`prepare`](Self::prepare) gave. By default that is an output and a target.
    #[track_caller]
    fn update_prepared(&mut self, prepared: &[DynTensor]) {
        self.update(&prepared[0], &prepared[1]);
    }

    /// The metric of all that it has taken in, which is NaN if that is nothing, or if it held a NaN.
    fn value(&self) -> f64;

    /// Forgets all batches.
    fn reset(&mut self);

    /// Whether a better model has a larger value.
    fn higher_is_better(&self) -> bool;

    /// What it has taken in, for [`merge`](Self::merge). The length may depend on the data.
    fn tally(&self) -> Vec<f64>;

    /// Takes in the batches behind the [`tally`](Self::tally) of a like metric, as on another replica.
    fn merge(&mut self, tally: &[f64]);

    /// Takes in a batch, whose shapes the compiler checks.
    #[track_caller]
    fn add<S, T, E, F>(&mut self, output: &Tensor<S, E>, target: &Tensor<T, F>)
    where
        Self: Sized,
        E: Float,
        F: Target<S, T>,
    {
        self.update(&output.inner, &target.inner);
    }

    /// The value after one more batch: `Accuracy::new().of(&logits, &labels)`.
    #[track_caller]
    fn of<S, T, E, F>(mut self, output: &Tensor<S, E>, target: &Tensor<T, F>) -> f64
    where
        Self: Sized,
        E: Float,
        F: Target<S, T>,
    {
        self.add(output, target);
        self.value()
    }
}

/// The element type of targets of the shape `T`, for outputs of the shape `S`.
///
/// Labels, which are `u32`, lack the outputs' last axis. Floats and `bool`s have the outputs' shape.
#[diagnostic::on_unimplemented(
    message = "targets of `{T}` that hold `{Self}` do not fit outputs of `{S}`",
    note = "labels hold `u32` and lack the outputs' last axis; floats and `bool`s have the outputs' shape"
)]
pub trait Target<S, T> {
    #[doc(hidden)]
    const SEAL: Seal;
}

impl<S: LogitsFor<T>, T: Shape> Target<S, T> for u32 {
    const SEAL: Seal = Seal;
}
impl<S: SameShape<T>, T: Shape> Target<S, T> for bool {
    const SEAL: Seal = Seal;
}
impl<S: SameShape<T>, T: Shape, F: Float> Target<S, T> for F {
    const SEAL: Seal = Seal;
}

macro_rules! pointers {
    ($($(#[$doc:meta])* $pointer:ty;)+) => {$(
        $(#[$doc])*
        impl<M: Metric + ?Sized> Metric for $pointer {
            fn name(&self) -> String {
                M::name(self)
            }

            fn update(&mut self, output: &DynTensor, target: &DynTensor) {
                M::update(self, output, target);
            }

            fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
                M::prepare(self, output, target)
            }

            fn update_prepared(&mut self, prepared: &[DynTensor]) {
                M::update_prepared(self, prepared);
            }

            fn value(&self) -> f64 {
                M::value(self)
            }

            fn reset(&mut self) {
                M::reset(self);
            }

            fn higher_is_better(&self) -> bool {
                M::higher_is_better(self)
            }

            fn tally(&self) -> Vec<f64> {
                M::tally(self)
            }

            fn merge(&mut self, tally: &[f64]) {
                M::merge(self, tally);
            }
        }
    )+};
}

pointers! {
    /// Lends a metric, so that its owner can read more than its value afterwards.
    &mut M;
    Box<M>;
}

/// Gives metrics with an `ignore` field the method that sets it.
macro_rules! ignoring {
    ($($metric:ty),+) => {$(
        impl $metric {
            /// Leaves out the items with this label, as well as those with [`IGNORE`](crate::loss::IGNORE).
            pub fn ignore(mut self, label: u32) -> Self {
                self.ignore = Some(label);
                self
            }
        }
    )+};
}
use ignoring;

/// [`Metric::update`] for a metric that has both of its parts.
macro_rules! updated_in_parts {
    () => {
        fn update(&mut self, output: &DynTensor, target: &DynTensor) {
            self.update_prepared(&self.prepare(output, target).expect("it prepares every batch"));
        }
    };
}
use updated_in_parts;

/// [`Metric::prepare`] for a metric that needs the whole batch on the CPU.
macro_rules! prepared_whole {
    () => {
        fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
            Some(vec![output.clone(), target.clone()])
        }
    };
}
use prepared_whole;
