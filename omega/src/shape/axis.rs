//! The kinds of axis.

use std::marker::PhantomData;

use super::DimExpr;
use super::sealed::Sealed;

/// What the compiler knows about the size of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Size {
    /// The size is part of the type.
    Fixed(usize),
    /// The size is known when the program runs. A product of named axes is called `Dyn`.
    Named(&'static str),
    /// The size is 1, and the axis broadcasts.
    One,
}

impl Size {
    /// The size, if the type fixes it.
    pub const fn fixed(self) -> Option<usize> {
        match self {
            Size::Fixed(size) => Some(size),
            Size::One => Some(1),
            Size::Named(_) => None,
        }
    }
}

/// Anything that can be an axis: a [`Dim`] or [`One`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an axis",
    note = "write a fixed size as `dim![8]`, and declare a named axis with `dims!`"
)]
pub trait Extent: Sealed + Send + Sync + 'static {
    /// What the type says about the size.
    const SIZE: Size;

    /// The axis in a [`ShapeRule`](crate::module::untyped::ShapeRule).
    const EXPR: DimExpr;

    /// The size, given the sizes of named axes; or else the first name that has none.
    #[doc(hidden)]
    fn resolve(named: &dyn Fn(&str) -> Option<usize>) -> Result<usize, &'static str> {
        match Self::SIZE {
            Size::Fixed(size) => Ok(size),
            Size::One => Ok(1),
            Size::Named(name) => named(name).ok_or(name),
        }
    }
}

/// An axis that does not broadcast: every axis but [`One`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a fixed or named axis",
    note = "write a fixed size as `dim![8]`, and declare a named axis with `dims!`"
)]
pub trait Dim: Extent {}

/// An axis that is sized when the program runs. Declare one with [`dims!`](crate::dims).
///
/// A name is a role, not a size: a convolution of `Height` is `Height`, and `Seq` joined to `Seq` is `Seq`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a named axis", note = "declare one with `dims!`")]
pub trait Named: Dim {
    /// The name, as messages print it.
    const NAME: &'static str;
}

#[diagnostic::do_not_recommend]
impl<T: Named> Sealed for T {}
#[diagnostic::do_not_recommend]
impl<T: Named> Dim for T {}
#[diagnostic::do_not_recommend]
impl<T: Named> Extent for T {
    const SIZE: Size = Size::Named(T::NAME);
    const EXPR: DimExpr = DimExpr::named(T::NAME);
}

/// An axis of fixed size.
#[derive(Clone, Copy, Debug)]
pub struct Const<const N: usize>;

impl<const N: usize> Sealed for Const<N> {}
impl<const N: usize> Dim for Const<N> {}
impl<const N: usize> Extent for Const<N> {
    const SIZE: Size = Size::Fixed(N);
    const EXPR: DimExpr = DimExpr::of(N);
}

/// The axis of size 1 that a reduction leaves behind. It broadcasts; `Const<1>` does not.
#[derive(Clone, Copy, Debug)]
pub struct One;

impl Sealed for One {}
impl Extent for One {
    const SIZE: Size = Size::One;
    const EXPR: DimExpr = DimExpr::ONE;
}

// Sizes may come from a file. These never panic, so that the layer that gets the result can refuse it.
const fn product(a: usize, b: usize) -> usize {
    a.saturating_mul(b)
}

const fn quotient(a: usize, b: usize) -> usize {
    if let Some(quotient) = a.checked_div(b) { quotient } else { 0 }
}

macro_rules! compound_axis {
    ($(#[$doc:meta])* $name:ident, $method:ident, $size:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<A, B>(PhantomData<(A, B)>);

        impl<A: Extent, B: Extent> Sealed for $name<A, B> {}
        impl<A: Extent, B: Extent> Dim for $name<A, B> {}
        impl<A: Extent, B: Extent> Extent for $name<A, B> {
            const SIZE: Size = match (A::SIZE.fixed(), B::SIZE.fixed()) {
                (Some(a), Some(b)) => Size::Fixed($size(a, b)),
                _ => Dyn::SIZE,
            };
            const EXPR: DimExpr = A::EXPR.$method(B::EXPR);

            fn resolve(named: &dyn Fn(&str) -> Option<usize>) -> Result<usize, &'static str> {
                Ok($size(A::resolve(named)?, B::resolve(named)?))
            }
        }
    };
}
compound_axis! {
    /// `dim![4 * D]` or `dim![Batch * Seq]`. It is compared by form, so generic code needs no bound.
    Times, times, product
}
compound_axis! {
    /// `dim![D / H]`. It is compared by form, so generic code needs no bound.
    Over, over, quotient
}

/// Declares named axes, whose sizes are known when the program runs.
///
/// ```
/// omega::dims!(pub Frames, Agents);
///
/// type Video = omega::shape![Frames, 3, 64, 64];
/// ```
///
/// A name needs a lower-case letter, which is how [`shape!`](crate::shape!) tells it from a constant.
#[macro_export]
macro_rules! dims {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident),* $(,)?) => {$(
        $(#[$attribute])*
        #[doc = ""]
        #[doc = "A named axis."]
        #[derive(Clone, Copy, Debug)]
        $visibility struct $name;

        impl $crate::shape::Named for $name {
            const NAME: &'static str = stringify!($name);
        }
    )*};
}

dims! {
    /// The examples of a batch.
    pub Batch,
    /// The positions of a sequence.
    pub Seq,
    /// The rows of an image.
    pub Height,
    /// The columns of an image.
    pub Width,
    /// A size with no role of its own, such as that of a flattened named axis.
    pub Dyn,
}
