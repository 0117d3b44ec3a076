//! Losses.
//!
//! Each has a function that gives its mean with PyTorch's defaults, and a type that holds its options. The
//! type's `of` gives [`Losses`], which can be masked and weighted, and then averaged, summed or kept apart.
//!
//! ```
//! use omega::Tensor;
//! use omega::loss::{CrossEntropy, cross_entropy};
//!
//! let (logits, labels) = (Tensor::from([[0.0f32, 0.0], [3.0, 1.0]]), Tensor::from([1u32, 0]));
//! let plain = cross_entropy(&logits, &labels);
//! let padded = CrossEntropy::new().ignore(0).smoothing(0.1).of(&logits, &labels).mean();
//! assert!(plain.item() < padded.item());
//! ```
//!
//! Classes lie along the last axis, after any number of others.

mod boxes;
mod classes;
mod dice;
mod distance;
mod losses;
mod scores;
mod totals;

pub use boxes::Overlap;
pub use classes::{ClassWeights, CrossEntropy, IGNORE, Nll, cross_entropy, nll};
pub use dice::{Dice, dice};
pub use distance::{Cosine, Huber, KlDiv, L1, Mse, cosine, huber, kl_div, l1, mse};
pub use losses::Losses;
pub use scores::{BceWithLogits, Hinge, bce_with_logits, hinge};
pub use totals::from_totals;
pub(crate) use totals::{Reduced, Totals};

use crate::shape::Shape;
use crate::tensor::{DynTensor, Float, Tensor};

/// The two without their types, once their named axes are known to agree.
#[track_caller]
fn paired<'a, S: Shape, T: Shape, E: Float>(
    loss: &str,
    prediction: &'a Tensor<S, E>,
    target: &'a Tensor<T, E>,
) -> (&'a DynTensor, &'a DynTensor) {
    crate::shape::check_broadcast::<S, T>(loss, prediction.raw_dims(), target.raw_dims());
    (&prediction.inner, &target.inner)
}
