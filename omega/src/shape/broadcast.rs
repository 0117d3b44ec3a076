//! Which shapes elementwise operations take.

use super::sealed::Same;
use super::tuple::{Stacked, Unstack};
use super::{Dim, DimExpr, Extent, One, Shape, Text};

/// Two shapes that elementwise operations can combine. Every shape combines with itself.
///
/// Axes are matched from the right and must be equal; only a missing axis or [`One`] broadcasts.
#[diagnostic::on_unimplemented(
    message = "cannot broadcast `{Self}` with `{R}`",
    label = "the shapes differ",
    note = "axes are matched from the right and must be equal; only a missing axis or `One` broadcasts"
)]
pub trait Broadcast<R: Stacked>: Stacked {
    /// The shape of the result.
    type Joint: Shape;
}

/// The shape of an elementwise result.
pub type Broadcasted<L, R> = <L as Broadcast<R>>::Joint;

#[diagnostic::do_not_recommend]
impl<L: Stacked<Stack: Zip<R::Stack, Out: Unstack>>, R: Stacked> Broadcast<R> for L {
    type Joint = <<L::Stack as Zip<R::Stack>>::Out as Unstack>::Shape;
}

/// A shape that becomes `T` by gaining leading axes and broadcasting its [`One`]s.
#[diagnostic::on_unimplemented(
    message = "cannot broadcast `{Self}` to `{T}`",
    label = "the shapes differ",
    note = "axes are matched from the right and must be equal; only a missing axis or `One` broadcasts"
)]
pub trait StretchTo<T: Shape>: Shape {}

#[diagnostic::do_not_recommend]
impl<S: Shape + Broadcast<T, Joint: Same<T>>, T: Shape> StretchTo<T> for S {}

pub trait BroadcastAxis<Other> {
    type Out;
}
impl<D: Extent> BroadcastAxis<D> for D {
    type Out = D;
}
impl<D: Dim> BroadcastAxis<One> for D {
    type Out = D;
}
impl<D: Dim> BroadcastAxis<D> for One {
    type Out = D;
}

pub trait Zip<Other> {
    type Out;
}
impl<Other> Zip<Other> for () {
    type Out = Other;
}
impl<Below, A> Zip<()> for (Below, A) {
    type Out = Self;
}
impl<Below: Zip<OtherBelow>, A: BroadcastAxis<B>, OtherBelow, B> Zip<(OtherBelow, B)> for (Below, A) {
    type Out = (Below::Out, A::Out);
}

/// Panics unless the sizes agree on every axis that the types do not let broadcast.
///
/// Untyped operations broadcast any axis of size 1, which would hide a batch of 1 meeting a batch of 8.
#[track_caller]
#[inline]
pub fn check_broadcast<L: Shape, R: Shape>(op: &str, left: &[usize], right: &[usize]) {
    check(op, (L::EXPRS, left), (R::EXPRS, right));
}

#[track_caller]
fn check(op: &str, left: (&[DimExpr], &[usize]), right: (&[DimExpr], &[usize])) {
    let (left_axes, right_axes) = (left.0.iter().zip(left.1).rev(), right.0.iter().zip(right.1).rev());
    for ((left_form, a), (right_form, b)) in left_axes.zip(right_axes) {
        if a != b && !left_form.is_one() && !right_form.is_one() {
            let axis = left_form.write(Text::EMPTY, &[]);
            panic!(
                "{op}: `{}` is {a} on the left but {b} on the right, in {:?} and {:?}",
                axis.as_str(),
                left.1,
                right.1
            );
        }
    }
}
