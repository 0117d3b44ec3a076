//! What the macros expand to. None of it is API.

use std::fmt::Debug;

pub use super::check::{
    AnyAxis, Axis, AxisOf, Expects, Facts, Fallback, Inferred, Join, Mapping, Pick, Probe, ShapeCheck,
    ShapePattern, ShapeRule, TensorOf, Typed,
};
pub use super::run::{
    Added, Casts, ChannelAffine, Epilogue, EpilogueOp, Joins, Node, Run, RunAs, SingleTensor, Unless,
    UntypedLayer, assert_takes, forward_erased, run_chain, step, typed_unless, untyped,
};
pub use super::run::{Borrowed, Opaque, Port};
use super::{Buffer, Ctx, Init, Module, Param};
use crate::error::{refuse, require};
pub use crate::recompute::recomputed;
use crate::shape::Shape;
pub use crate::shape::{DimExpr, Text};
pub use crate::tape::watch::Span;
pub use crate::{__facts as facts, __forward_untyped as forward_untyped};
use crate::{DynTensor, Error};

/// `#[init(|init| ..)]`. Being called gives the closure's parameter its type.
pub fn with_init<M>(init: &mut Init, build: impl FnOnce(&mut Init) -> M) -> M {
    build(init)
}

/// Opens a hand-written `forward`. While the result lives, a pass with no tape records nothing on its input.
pub fn cut(cx: &Ctx) -> impl Sized + use<> {
    cx.cut()
}

/// A layer's input, which is detached unless the pass records.
pub fn admit(mut x: DynTensor, cx: &Ctx) -> DynTensor {
    x.node.take_if(|_| !cx.is_recording());
    x
}

/// Whether a model that is defined in the Rust module `path` is one of omega's own layers.
#[inline]
pub fn is_built_in(path: &str) -> bool {
    path.starts_with("omega::nn::")
}

/// `#[init(if = ..)]`.
pub fn built_if<M>(wanted: bool, build: impl FnOnce() -> Option<M>) -> Option<M> {
    if wanted { build() } else { None }
}

/// `#[init(repeat = ..)]`, and a `repeat` whose count is no constant.
#[track_caller]
pub fn repeated<M: Module>(count: usize, init: &mut Init, options: M::Options) -> Vec<M> {
    let mut items = Vec::new();
    require!(items.try_reserve_exact(count).is_ok(), "there is no memory for {count} repeats of a layer");
    // A closure would lose the caller's line.
    for _ in 0..count {
        items.push(M::init_with(init, options.clone()));
    }
    items
}

/// Ends a build whose `require(..)` does not hold. Each operand follows the words that introduce it.
#[track_caller]
pub fn unmet(complaint: &str, operands: &[(&str, &dyn Debug)]) -> ! {
    let operands: String = operands.iter().map(|(opening, value)| format!("{opening}{value:?}")).collect();
    refuse(Error::Invalid(format!("{complaint}{operands}")))
}

/// `tie(..)` for an optional parameter or buffer.
pub trait ShareOptional {
    /// A second handle, if there is a first.
    fn share(&self) -> Self;
}

impl<S: Shape> ShareOptional for Option<Param<S>> {
    fn share(&self) -> Self {
        self.as_ref().map(Param::share)
    }
}

impl<S: Shape, E: omega_kernels::Element> ShareOptional for Option<Buffer<S, E>> {
    fn share(&self) -> Self {
        self.as_ref().map(Buffer::share)
    }
}
