//! Reverse-mode differentiation.
//!
//! An op on a tracked tensor records a node, which hangs off the result: dropping the tensors frees the
//! graph. A parameter is tracked in a `Ctx` that records, and any other tensor after
//! [`requires_grad`](crate::Tensor::requires_grad).
//!
//! ```
//! use omega::Tensor;
//!
//! let x = Tensor::from([1.0f32, 2.0]).requires_grad();
//! let grads = (&x * &x).sum_all().backward();
//! assert_eq!(grads.get(&x).unwrap().to_array(), [2.0, 4.0]);
//! ```

mod backprop;
mod check;
mod custom;
mod cut;
mod deferred;
mod gradients;
mod nan;
mod node;
mod op;
pub(crate) mod program;
mod spec;
pub(crate) mod watch;

pub use backprop::Backprop;
pub use check::GradientCheck;
pub use custom::CustomOp;
pub(crate) use cut::Cut;
pub(crate) use deferred::BlockStart;
pub use gradients::{GradientOf, Gradients};
pub(crate) use node::Node;
pub use node::{Leaf, LeafId};
pub(crate) use op::{
    Backward, Forward, KernelResult, Op, apply, apply_unless, apply_with_state, as_one, given,
};
pub use program::Program;
pub(crate) use spec::{OpKind, OpSpec, Windows};
