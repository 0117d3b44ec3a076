//! Rules that cut the last axis into equal parts.

use std::ops::{Div, Mul, Rem};

use typenum::{Quot, U0};

use super::number::{AxisOf, Fix, Number, ToAxis};
use super::sealed::Same;
use super::{Const, Dim, Extent, HasLast, Over, Shape, Text, Times};

/// A shape whose last axis is `N` equal parts: `N * D`, or a fixed multiple of `N`.
#[diagnostic::on_unimplemented(
    message = "cannot cut the last axis of `{Self}` into {N} equal parts",
    note = "a generic width must be written as a product, such as `dim![3 * D]`"
)]
pub trait Chunks<const N: usize>: HasLast {
    /// The shape of each part.
    type Chunk: Shape;
}

#[diagnostic::do_not_recommend]
impl<S: HasLast<Last: Parts<N, Part = Part>>, Part: Extent, const N: usize> Chunks<N> for S {
    type Chunk = S::WithLast<Part>;
}

pub trait Parts<const N: usize> {
    type Part: Extent;
}
impl<D: Extent, const N: usize> Parts<N> for Times<Const<N>, D> {
    type Part = D;
}
impl<Whole, Count, const SIZE: usize, const N: usize> Parts<N> for Const<SIZE>
where
    Self: Number<Value = Fix<Whole>>,
    Const<N>: Number<Value = Fix<Count>>,
    Whole: Div<Count> + Rem<Count, Output: Same<U0>>,
    Fix<Quot<Whole, Count>>: ToAxis,
{
    type Part = AxisOf<Fix<Quot<Whole, Count>>>;
}

/// `[B, T, D]`, which splits into `H` heads as `[B, H, T, D / H]`.
#[diagnostic::on_unimplemented(
    message = "cannot split `{Self}` into {H} heads",
    note = "`split_heads` takes three axes, `[Batch, Seq, D]`"
)]
pub trait SplitHeads<const H: usize>: Shape {
    /// `[B, H, T, D / H]`.
    type Heads: Shape;
}

#[diagnostic::do_not_recommend]
impl<B: Extent, T: Extent, D: Dim, const H: usize> SplitHeads<H> for (B, T, D) {
    type Heads = (B, Const<H>, T, Over<D, Const<H>>);
}

/// Stops the build if the last axis of `S` is fixed and is no multiple of `heads`.
#[track_caller]
pub const fn assert_heads<S: Shape>(heads: usize) {
    if let [.., last] = S::EXPRS
        && let Some(width) = last.fixed()
        && (heads == 0 || !width.is_multiple_of(heads))
    {
        Text::new("cannot split ").shape(S::EXPRS).str(" into ").number(heads).str(" heads").report();
    }
}

/// `[B, H, T, D / H]`, whose heads merge into `[B, T, D]`.
#[diagnostic::on_unimplemented(
    message = "cannot merge the heads of `{Self}`",
    note = "`merge_heads` takes four axes, `[Batch, H, Seq, D / H]`"
)]
pub trait MergeHeads: Shape {
    /// `[B, T, D]`.
    type Merged: Shape;
}

#[diagnostic::do_not_recommend]
impl<B: Extent, H: Dim + Same<Heads>, T: Extent, D: Dim, Heads: Dim> MergeHeads
    for (B, H, T, Over<D, Heads>)
{
    type Merged = (B, T, D);
}

#[diagnostic::do_not_recommend]
impl<B: Extent, H, T: Extent, Width: ToAxis, const N: usize> MergeHeads for (B, H, T, Const<N>)
where
    Const<N>: Number,
    H: Dim + Number<Value: Mul<<Const<N> as Number>::Value, Output = Width>>,
{
    type Merged = (B, T, Width::Axis);
}
