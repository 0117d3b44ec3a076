//! The shape check of `network!`, which runs while the user's crate compiles.
//!
//! A layer describes what it does to a shape as a constant [`ShapeRule`], and a [`ShapeCheck`] takes a [`ShapePattern`]
//! from layer to layer. Any size will do, a generic size is a symbol, and a mistake is a value until the
//! macro reports it: so there is one error, in plain words.

mod pattern;
mod probe;
mod propagate;
mod rebuild;
mod rule;

pub use pattern::ShapePattern;
pub use probe::{AnyAxis, Expects, Facts, Fallback, Probe, Typed, problem_between_layers};
pub use propagate::{Inferred, ShapeCheck};
pub use rebuild::{AxisOf, Pick, TensorOf};
pub use rule::{Axis, Join, Mapping, ShapeRule};

/// How a network runs one of its layers.
pub mod mode {
    /// Not at all: a mistake is already reported, and nothing more is asked of the layer.
    pub const SHUT: u8 = 0;
    /// Through `UntypedLayer`.
    pub const UNTYPED: u8 = 1;
    /// Through `Layer`, with the type of its input rebuilt.
    pub const TYPED: u8 = 2;
}
