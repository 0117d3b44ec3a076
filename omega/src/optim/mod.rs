//! Optimizers, schedules for their learning rate, and what is done to gradients and weights around a step.
//!
//! Defaults and formulas are PyTorch's.
//!
//! ```
//! use omega::optim::{Group, OneCycle, clip_grad_norm};
//! use omega::prelude::*;
//!
//! let mut model = Linear::<2, 1>::new();
//! let (x, y) = (Tensor::from([[1.0, 2.0], [3.0, 1.0]]), Tensor::from([[5.0], [5.0]]));
//! let mut optimizer = AdamW::new(0.1).group(Group::of(|name, _| name.ends_with("bias")).weight_decay(0.0));
//! let schedule = OneCycle::new(0.1, 200);
//! for step in 0..200 {
//!     let mut grads = mse(&model.forward(x.clone(), &Ctx::train(step as u64)), &y).backward();
//!     clip_grad_norm(&model, &mut grads, 1.0);
//!     optimizer.set_lr(schedule.lr(step));
//!     optimizer.step(&mut model, &grads);
//! }
//! assert!(mse(&model.predict(x), &y).item() < 1e-3);
//! ```

mod adam;
mod adaptive;
mod average;
mod engine;
mod gradients;
mod group;
mod muon;
mod pair;
mod plateau;
mod schedule;
mod sgd;

use std::collections::BTreeMap;

pub use adam::{Adam, AdamW};
pub use adaptive::{Adagrad, RmsProp};
pub use average::WeightAverage;
pub(crate) use gradients::scale_to_norm;
pub use gradients::{clip_grad_norm, clip_grad_value, grad_norm, params_without_grad};
pub use group::Group;
pub use muon::Muon;
pub use pair::Pair;
pub use plateau::Plateau;
pub use schedule::{
    CosineLr, ExponentialLr, LinearLr, MultiStepLr, OneCycle, PolynomialLr, Schedule, StepLr, Then,
};
pub use sgd::Sgd;

use crate::module::DynModule;
use crate::{DynTensor, Gradients, Result};

/// Moves a model's parameters against their gradients.
///
/// Its state for a parameter is keyed by the dotted name, so it outlives a load, a clone and a move to another
/// device. Give each model its own optimizer. To choose one at run time, use a `Box<dyn Optimizer>`.
pub trait Optimizer: Send + Sync {
    /// Updates each parameter that has a gradient, in place. A tied one is updated once.
    ///
    /// Panics if all the gradients belong to something else, or if two models take turns with one state.
    #[track_caller]
    fn step(&mut self, model: &mut dyn DynModule, grads: &Gradients);

    /// The learning rate, before any group's factor.
    fn lr(&self) -> f64;

    /// Sets the learning rate of the steps to come.
    #[track_caller]
    fn set_lr(&mut self, lr: f64);

    /// Its state, under names such as `fc.weight.exp_avg` and `fc.weight.step`.
    fn state(&self) -> BTreeMap<String, DynTensor>;

    /// Replaces its state with an earlier [`state`](Self::state). If that does not fit this optimizer
    /// and `model`, nothing changes.
    fn load_state(&mut self, model: &dyn DynModule, state: BTreeMap<String, DynTensor>) -> Result<()>;

    /// Whether it has [`step_unless`](Self::step_unless) and [`uncount_step`](Self::uncount_step).
    #[doc(hidden)]
    fn can_skip(&self) -> bool {
        false
    }

    /// A step that changes no value if `skip`, one `bool` on the parameters' device, is true. It does not read that.
    #[doc(hidden)]
    #[track_caller]
    fn step_unless(&mut self, _model: &mut dyn DynModule, _grads: &Gradients, _skip: &DynTensor) {
        unreachable!("it cannot skip")
    }

    /// Takes back the counts of the last step, which has turned out to be skipped.
    #[doc(hidden)]
    fn uncount_step(&mut self) {}

    /// This optimizer and `other` as one, where each takes `only` some parameters. The pair's learning rate is this
    /// one's, and the other's keeps its ratio to that.
    #[track_caller]
    fn and<Other: Optimizer>(self, other: Other) -> Pair<Self, Other>
    where
        Self: Sized,
    {
        Pair::new(self, other)
    }
}

macro_rules! optimizer_behind {
    ($($pointer:ty),*) => {$(
        impl<O: Optimizer + ?Sized> Optimizer for $pointer {
            fn step(&mut self, model: &mut dyn DynModule, grads: &Gradients) {
                O::step(self, model, grads);
            }

            fn lr(&self) -> f64 {
                O::lr(self)
            }

            fn set_lr(&mut self, lr: f64) {
                O::set_lr(self, lr);
            }

            fn state(&self) -> BTreeMap<String, DynTensor> {
                O::state(self)
            }

            fn load_state(&mut self, model: &dyn DynModule, state: BTreeMap<String, DynTensor>) -> Result<()> {
                O::load_state(self, model, state)
            }

            fn can_skip(&self) -> bool {
                O::can_skip(self)
            }

            fn step_unless(&mut self, model: &mut dyn DynModule, grads: &Gradients, skip: &DynTensor) {
                O::step_unless(self, model, grads, skip);
            }

            fn uncount_step(&mut self) {
                O::uncount_step(self);
            }
        }
    )*};
}

optimizer_behind!(&mut O, Box<O>);

/// Refuses a setting outside `allowed`, or one that is NaN.
#[track_caller]
fn checked(name: &str, value: f64, allowed: impl std::ops::RangeBounds<f64> + std::fmt::Debug) -> f64 {
    assert!(
        value.is_finite() && allowed.contains(&value),
        "the {name} must lie in {allowed:?}, but is {value}"
    );
    value
}
