//! Rules that pick out, add, reorder or join axes.

use std::ops::Add;

use typenum::Sum;

use super::number::{AxisOf, Number, ToAxis, Value};
use super::sealed::{Same, Seal};
use super::{Big, Broadcast, Const, Dim, Extent, Named, Shape, Text, Times};

/// Selects an axis by position: `x.sum(At::<1>)`.
#[derive(Clone, Copy, Debug)]
pub struct At<const I: usize>;

/// Selects the last axis: `x.softmax(Last)`.
#[derive(Clone, Copy, Debug)]
pub struct Last;

/// A shape that has the axis `By`: a position ([`At`] or [`Last`]) or a name that occurs once.
///
/// `Index` is the position, which the compiler infers.
#[diagnostic::on_unimplemented(
    message = "the shape `{Self}` has no axis `{By}`",
    label = "no such axis",
    note = "choose an axis by position, as in `At::<1>` or `Last`, or by a name that occurs once"
)]
pub trait Select<By, Index>: Shape {
    /// The position of the axis.
    const INDEX: usize;
    /// The axis.
    type Axis: Extent;
    /// The shape without the axis.
    type Without: Shape;
    /// The shape with `X` in place of the axis.
    type With<X: Extent>: Shape;

    #[doc(hidden)]
    const SEAL: Seal;
}

/// A shape of at least one axis. It broadcasts with that axis alone, such as a bias.
#[diagnostic::on_unimplemented(message = "the shape `{Self}` has no last axis")]
pub trait HasLast: Shape + Broadcast<(<Self as HasLast>::Last,), Joint = Self> {
    /// The last axis.
    type Last: Extent;
    /// The shape without its last axis.
    type Leading: Shape;
    /// The product of the leading axes: `Batch * Seq` for `[Batch, Seq, D]`.
    type Rows: Extent;
    /// The shape with `X` as its last axis.
    type WithLast<X: Extent>: Shape;
}

#[diagnostic::do_not_recommend]
impl<S: HasLast> Select<Last, Last> for S {
    const INDEX: usize = S::RANK - 1;
    type Axis = S::Last;
    type Without = S::Leading;
    type With<X: Extent> = S::WithLast<X>;
    const SEAL: Seal = Seal;
}

/// A shape that can gain an axis: before position `I` for [`At<I>`], or at the end for [`Last`].
#[diagnostic::on_unimplemented(
    message = "cannot insert an axis into `{Self}` at `{By}`",
    note = "the position is at most the rank, and a typed shape has at most 6 axes"
)]
pub trait Insert<By>: Shape {
    /// The position of the new axis.
    const POSITION: usize;
    /// The shape with `X` inserted.
    type Inserted<X: Extent>: Shape;

    #[doc(hidden)]
    const SEAL: Seal;
}

/// Takes the axes before a position and from it on, and moves the position one step at a time.
macro_rules! positions {
    (@insert $by:ty, $index:literal, [$($before:ident)*] [$($after:ident)*]) => {
        #[diagnostic::do_not_recommend]
        impl<$($before: Extent,)* $($after: Extent,)*> Insert<$by> for ($($before,)* $($after,)*) {
            const POSITION: usize = $index;
            type Inserted<X: Extent> = ($($before,)* X, $($after,)*);
            const SEAL: Seal = Seal;
        }
    };
    (@select $by:ty, $bound:ident, $index:literal, [$($before:ident)*] $axis:ident [$($after:ident)*]) => {
        #[diagnostic::do_not_recommend]
        impl<$($before: Extent,)* $axis: $bound, $($after: Extent,)*> Select<$by, At<$index>>
            for ($($before,)* $axis, $($after,)*)
        {
            const INDEX: usize = $index;
            type Axis = $axis;
            type Without = ($($before,)* $($after,)*);
            type With<X: Extent> = ($($before,)* X, $($after,)*);
            const SEAL: Seal = Seal;
        }
    };
    ([$index:literal $($next:literal)*] [$($before:ident)*] [$axis:ident $($after:ident)*]) => {
        positions!(@select At<$index>, Extent, $index, [$($before)*] $axis [$($after)*]);
        positions!(@select $axis, Named, $index, [$($before)*] $axis [$($after)*]);
        positions!(@insert At<$index>, $index, [$($before)*] [$($after)*]);
        positions!([$($next)*] [$($before)* $axis] [$($after)*]);
    };
    ($indices:tt $before:tt []) => {};
    ($($last:literal [$($leading:ident)*] $axis:ident, $rows:ty;)*) => {$(
        positions!([0 1 2 3 4 5] [] [$($leading)* $axis]);
        positions!(@insert Last, $last, [$($leading)*] []);

        #[diagnostic::do_not_recommend]
        impl<$($leading: Extent,)* $axis: Extent> HasLast for ($($leading,)* $axis,) {
            type Last = $axis;
            type Leading = ($($leading,)*);
            type Rows = $rows;
            type WithLast<X: Extent> = ($($leading,)* X,);
        }
    )*};
}
positions! {
    0 [] A, Const<1>;
    1 [A] B, A;
    2 [A B] C, Times<A, B>;
    3 [A B C] D, Times<Times<A, B>, C>;
    4 [A B C D] E, Times<Times<Times<A, B>, C>, D>;
    5 [A B C D E] F, Times<Times<Times<Times<A, B>, C>, D>, E>;
}

/// An axis that a layer of width `Width` takes.
pub trait Matches<Width> {}
impl<D> Matches<D> for D {}
/// The layer compares these two when the program is built.
impl<const M: usize, const T: usize, const U: usize, const N: usize> Matches<Const<N>> for Big<M, T, U> {}

/// A shape whose last axis is `Width`.
#[diagnostic::on_unimplemented(
    message = "this layer expects `(.., {Width})` but its input is `{Self}`",
    label = "the last axis differs"
)]
pub trait HasFeatures<Width: Extent>: HasLast {
    #[doc(hidden)]
    const SEAL: Seal;
}

#[diagnostic::do_not_recommend]
impl<S: HasLast<Last: Matches<Width>>, Width: Extent> HasFeatures<Width> for S {
    const SEAL: Seal = Seal;
}

/// A shape whose second axis is `Channels`.
#[diagnostic::on_unimplemented(
    message = "this layer expects `(_, {Channels}, ..)` but its input is `{Self}`",
    label = "the channels differ"
)]
pub trait HasChannels<Channels: Extent>: Shape {
    #[doc(hidden)]
    const SEAL: Seal;
}

#[diagnostic::do_not_recommend]
impl<S: Select<At<1>, At<1>, Axis: Matches<Channels>>, Channels: Extent> HasChannels<Channels> for S {
    const SEAL: Seal = Seal;
}

/// Two shapes that differ only in the axis `By`. It takes no arithmetic, so generic sizes meet it too.
#[diagnostic::on_unimplemented(
    message = "cannot concatenate `{Self}` and `{R}` along `{By}`",
    label = "the other axes must be equal"
)]
pub trait ConcatAs<R: Shape, By, Index>: Select<By, Index> {
    /// The axis of `R` that is joined.
    type OtherAxis: Extent;
}

#[diagnostic::do_not_recommend]
impl<S, R, By, Index> ConcatAs<R, By, Index> for S
where
    S: Select<By, Index, Without: Same<R::Without>>,
    R: Select<Index, Index>,
{
    type OtherAxis = R::Axis;
}

/// Two shapes that can be joined along the axis `By`. Fixed sizes add up, and a name absorbs them.
#[diagnostic::on_unimplemented(
    message = "cannot concatenate `{Self}` and `{R}` along `{By}`",
    label = "the other axes must be equal",
    note = "for generic or very large sizes, use `concat_as` and name the result"
)]
pub trait Concat<R: Shape, By, Index>: Shape {
    /// The position of the joined axis.
    const AXIS: usize;
    /// The shape of the result.
    type Out: Shape;

    #[doc(hidden)]
    const SEAL: Seal;
}

#[diagnostic::do_not_recommend]
impl<S, R: Shape, By, Index> Concat<R, By, Index> for S
where
    S: ConcatAs<R, By, Index, OtherAxis: Number>,
    S::Axis: Number<Value: Add<Value<S::OtherAxis>, Output: ToAxis>>,
{
    const AXIS: usize = S::INDEX;
    type Out = S::With<AxisOf<Sum<Value<S::Axis>, Value<S::OtherAxis>>>>;
    const SEAL: Seal = Seal;
}

/// Stops the build unless joining `S` and `R` along `axis` can give an axis of size `Joined`.
#[track_caller]
pub const fn assert_concat<S: Shape, R: Shape, Joined: Dim>(axis: usize) {
    let possible = match S::EXPRS[axis].plus(R::EXPRS[axis]) {
        Some(sum) => Joined::EXPR.is_named() || sum.agrees_with(&Joined::EXPR),
        None => Joined::EXPR.is_named(),
    };
    if !possible {
        let text = Text::new("concatenating ").shape(S::EXPRS).str(" and ").shape(R::EXPRS);
        Joined::EXPR.write(text.str(" along axis ").number(axis).str(" does not give "), &[]).report();
    }
}

/// An order of axes, as in `permute::<0, 2, 1>()`. The defaults fill the places beyond the rank.
#[derive(Clone, Copy, Debug)]
pub struct Order<
    const A: usize,
    const B: usize,
    const C: usize = 99,
    const D: usize = 99,
    const E: usize = 99,
    const F: usize = 99,
>;

/// A shape whose axes can be put in the given [`Order`].
#[diagnostic::on_unimplemented(
    message = "cannot permute `{Self}` by `{By}`",
    label = "each axis must be named exactly once"
)]
pub trait Permute<By>: Shape {
    /// The shape of the result.
    type Out: Shape;

    #[doc(hidden)]
    const SEAL: Seal;
}

pub trait Differs<const I: usize> {}

macro_rules! distinct_positions {
    () => {};
    ($first:literal $($rest:literal)*) => {
        $(impl Differs<$rest> for At<$first> {} impl Differs<$first> for At<$rest> {})*
        distinct_positions!($($rest)*);
    };
}
distinct_positions!(0 1 2 3 4 5);

macro_rules! permutations {
    ($([$($axis:ident)*] $($position:ident [$($earlier:ident)*])*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($axis: Extent,)* $(const $position: usize,)*> Permute<Order<$($position),*>> for ($($axis,)*)
        where
            $(Self: Select<At<$position>, At<$position>>, $(At<$position>: Differs<$earlier>,)*)*
        {
            type Out = ($(<Self as Select<At<$position>, At<$position>>>::Axis,)*);
            const SEAL: Seal = Seal;
        }
    )*};
}
permutations! {
    [A B] I [] J [I];
    [A B C] I [] J [I] K [I J];
    [A B C D] I [] J [I] K [I J] L [I J K];
    [A B C D E] I [] J [I] K [I J] L [I J K] M [I J K L];
    [A B C D E F] I [] J [I] K [I J] L [I J K] M [I J K L] N [I J K L M];
}
