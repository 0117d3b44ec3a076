//! Asks a type about itself without requiring it to have an answer.
//!
//! An inherent constant is chosen if its impl's bounds hold, and [`Fallback`]'s otherwise. Neither case
//! is a trait error, so the check decides what is reported.

use std::marker::PhantomData;

use super::{ShapeCheck, ShapePattern, ShapeRule, mode};
use crate::module::run::{SingleTensor, UntypedLayer};
use crate::module::{Layer, Module};
use crate::shape::{Const, DimExpr, Extent, Text};

/// What is known about the shapes of a layer that is no [`UntypedLayer`].
pub trait Expects {
    /// It refuses no input that the layer takes, but may leave the output unknown.
    const RULE: ShapeRule;
}

/// An axis of which nothing is known.
pub type AnyAxis = Const<{ DimExpr::UNKNOWN_SIZE }>;

/// Holds the answers for `T`.
pub struct Probe<T>(PhantomData<T>);

/// Holds what the layer `L` gives for `In`, if that is how it is run.
pub struct Typed<L, In, const MODE: u8>(PhantomData<(L, In)>);

/// The answers for a type that has none.
#[expect(missing_docs, reason = "each stands in for the inherent constant of its name")]
pub trait Fallback {
    const RULE: Option<ShapeRule> = None;
    const EXPECTED: ShapeRule = ShapeRule::UNKNOWN;
    const KNOWN_RULE: ShapeRule = ShapeRule::UNKNOWN;
    const PROBLEM: Option<Text> = None;
    const EXPR: DimExpr = DimExpr::ANY;
    const PATTERN: ShapePattern = ShapePattern::UNKNOWN;
    const OUTPUT: ShapePattern = ShapePattern::UNKNOWN;
}

impl<T> Fallback for Probe<T> {}
impl<L, In, const MODE: u8> Fallback for Typed<L, In, MODE> {}

impl<L: UntypedLayer> Probe<L> {
    /// The layer's rule.
    pub const RULE: Option<ShapeRule> = Some(L::RULE);
}

impl<L: Expects> Probe<L> {
    /// The part of the layer's rule that is known.
    pub const EXPECTED: ShapeRule = L::RULE;
}

impl<M: Module> Probe<M> {
    /// What is wrong with the module's sizes.
    pub const PROBLEM: Option<Text> = Some(M::PROBLEM);
    /// All that the module knows of its own rule.
    pub const KNOWN_RULE: ShapeRule = M::KNOWN_RULE;
}

impl<D: Extent> Probe<D> {
    /// The axis.
    pub const EXPR: DimExpr = D::EXPR;
}

impl<T: SingleTensor> Probe<T> {
    /// The tensor type.
    pub const PATTERN: ShapePattern = T::PATTERN;
}

impl<L: Layer<In, Out: SingleTensor>, In> Typed<L, In, { mode::TYPED }> {
    /// What the layer gives.
    pub const OUTPUT: ShapePattern = <L::Out>::PATTERN;
}

/// All that the check knows about a layer.
#[derive(Clone, Copy)]
pub struct Facts {
    /// What it does to a shape, as far as that is known.
    pub rule: ShapeRule,
    pub(super) is_untyped: bool,
    /// `None` if it is no module.
    pub(super) problem: Option<Text>,
}

impl Facts {
    /// Gathers a [`Probe`]'s answers.
    pub const fn new(rule: Option<ShapeRule>, known: ShapeRule, problem: Option<Text>) -> Self {
        match rule {
            Some(rule) => Self { rule, is_untyped: true, problem },
            None => Self { rule: known, is_untyped: false, problem },
        }
    }

    /// What is wrong with the layer whatever it is given.
    pub const fn problem_alone(&self) -> Text {
        let Some(problem) = self.problem else { return Text::EMPTY };
        let mut rule = &self.rule;
        loop {
            match *rule {
                ShapeRule::Checked(false, inner) | ShapeRule::Repeat(inner) => rule = inner,
                ShapeRule::Signed(..) => {
                    return problem.or(ShapeCheck::problem_of(ShapePattern::UNKNOWN, "", rule));
                }
                _ => return problem,
            }
        }
    }
}

/// A mistake between the layers of a generic network that these sizes bring about, whatever the input.
///
/// Its constructors report it, because rustc names their caller's line and not that of a `forward` further up.
pub const fn problem_between_layers<M: Module>() -> Text {
    if M::PROBLEM.is_empty() {
        Facts::new(None, M::KNOWN_RULE, Some(Text::EMPTY)).problem_alone()
    } else {
        Text::EMPTY
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __facts {
    ($layer:ty) => {{
        #[allow(unused_imports)]
        use $crate::__private::Fallback as _;
        $crate::__private::Facts::new(
            $crate::__private::Probe::<$layer>::RULE,
            $crate::__private::Probe::<$layer>::KNOWN_RULE,
            $crate::__private::Probe::<$layer>::PROBLEM,
        )
    }};
}
