//! What omega's own layers are written with: a shape rule as a constant, a `run` with no types, and fusion.
//!
//! Most layers need only a `forward` under [`#[model]`](macro@crate::model). Implement [`UntypedLayer`] in its place for
//! one that takes any number of axes with `_` worked out, or that fuses with its neighbours in a network.

pub use super::check::{Axis, ShapePattern, ShapeRule};
pub use super::run::{ChannelAffine, Epilogue, EpilogueOp, UntypedLayer};
#[doc(inline)]
pub use crate::__forward_untyped as forward_untyped;
pub use crate::ops::Fused;
pub use crate::shape::{DimExpr, Extent, Window};
