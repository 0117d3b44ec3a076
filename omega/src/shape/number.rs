//! Arithmetic on axis types: from `Const<N>` through a table to typenum, and back again.
//!
//! Stable Rust cannot write `Const<{ A + B }>`. The table holds every size below 2048, and every size
//! below 2^20 whose odd part is below 256. None of this is API.
//!
//! A public rule binds its result to an impl parameter in its `where` clause. rustc would report a failure
//! inside the associated type itself in typenum's terms, and not in the rule's own words.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Rem, Sub};

use typenum::{B0, B1, Diff, Mod, Prod, Quot, Sum, U1, U1000, UInt, UTerm};

use super::sealed::Sealed;
use super::{Const, Dim, DimExpr, Dyn, Extent, Named, One, Over, Size, Times};

/// A computed size that the table of sizes lacks, in groups of three digits: `Big<0, 59, 536>` is 59,536.
///
/// It is as fixed as a [`Const`], but the two can be compared only when the program is built.
#[derive(Clone, Copy, Debug)]
pub struct Big<const MILLIONS: usize, const THOUSANDS: usize, const UNITS: usize>;

impl<const M: usize, const T: usize, const U: usize> Sealed for Big<M, T, U> {}
impl<const M: usize, const T: usize, const U: usize> Dim for Big<M, T, U> {}
impl<const M: usize, const T: usize, const U: usize> Extent for Big<M, T, U> {
    const SIZE: Size = Size::Fixed((M * 1000 + T) * 1000 + U);
    const EXPR: DimExpr = DimExpr::of((M * 1000 + T) * 1000 + U);
}

/// A fixed size, as a typenum.
pub struct Fix<U>(PhantomData<U>);

/// A size that is known when the program runs, and the axis that has it.
pub struct Run<D>(PhantomData<D>);

/// An axis as a [`Fix`] or a [`Run`].
pub trait Number {
    type Value;
}
pub type Value<D> = <D as Number>::Value;

impl Number for One {
    type Value = Fix<U1>;
}
impl<D: Named> Number for D {
    type Value = Run<D>;
}
impl<A: Number<Value: Mul<B::Value>>, B: Number> Number for Times<A, B> {
    type Value = Prod<A::Value, B::Value>;
}
impl<A: Number<Value: Div<B::Value>>, B: Number> Number for Over<A, B> {
    type Value = Quot<A::Value, B::Value>;
}
impl<const M: usize, const T: usize, const U: usize> Number for Big<M, T, U>
where
    Const<M>: Number<Value: Shift<Value<Const<T>>, Out: Shift<Value<Const<U>>>>>,
    Const<T>: Number,
    Const<U>: Number,
{
    type Value = <<Value<Const<M>> as Shift<Value<Const<T>>>>::Out as Shift<Value<Const<U>>>>::Out;
}

/// Appends three digits.
pub trait Shift<Digits> {
    type Out;
}
impl<N: Mul<Fix<U1000>, Output: Add<Digits>>, Digits> Shift<Digits> for N {
    type Out = Sum<Prod<N, Fix<U1000>>, Digits>;
}

/// The way back from a [`Fix`] or a [`Run`] to an axis.
pub trait ToAxis {
    type Axis: Dim;
}
pub type AxisOf<V> = <V as ToAxis>::Axis;

impl<D: Dim> ToAxis for Run<D> {
    type Axis = D;
}
impl<U: Walk<Node: Found<U>>> ToAxis for Fix<U> {
    type Axis = <U::Node as Found<U>>::Axis;
}

/// A node of the table's binary tree. Each is a type of its own because rustc compares the impls for one
/// generic type pair by pair, which is slow for thousands.
pub trait Node {
    type Size;
    type Zero: Node;
    type One: Node;
}

/// Where a walk ends up that leaves the table.
pub struct Outside;
impl Node for Outside {
    type Size = Outside;
    type Zero = Outside;
    type One = Outside;
}

/// Follows the bits of a typenum down the tree.
pub trait Walk {
    type Node: Node;
}
impl Walk for UTerm {
    type Node = table::Node0;
}
impl<U: Walk> Walk for UInt<U, B0> {
    type Node = <U::Node as Node>::Zero;
}
impl<U: Walk> Walk for UInt<U, B1> {
    type Node = <U::Node as Node>::One;
}

/// The axis of size `U`, given the node where its walk ended.
pub trait Found<U> {
    type Axis: Dim;
}
impl<U, N: Node<Size: SizeOrBig<U>>> Found<U> for N {
    type Axis = <N::Size as SizeOrBig<U>>::Axis;
}

pub trait SizeOrBig<U> {
    type Axis: Dim;
}
impl<U, const N: usize> SizeOrBig<U> for Const<N> {
    type Axis = Self;
}
impl<U, Thousands, const M: usize, const T: usize, const N: usize> SizeOrBig<U> for Outside
where
    U: Div<U1000, Output = Thousands> + Rem<U1000>,
    Thousands: Div<U1000> + Rem<U1000>,
    Quot<Thousands, U1000>: Walk<Node: Node<Size = Const<M>>>,
    Mod<Thousands, U1000>: Walk<Node: Node<Size = Const<T>>>,
    Mod<U, U1000>: Walk<Node: Node<Size = Const<N>>>,
{
    type Axis = Big<M, T, N>;
}

mod table {
    use typenum::{B0, B1, UInt, UTerm};

    use super::{Const, Fix, Node, Number, Outside};

    omega_macros::size_table!();
}

/// Only the types of these operations matter, so their methods just make another marker.
macro_rules! operations {
    ($([$($generics:tt)*] $left:ty, $op:ident $method:ident, $right:ty => $out:ident<$value:ty>;)*) => {$(
        impl<$($generics)*> $op<$right> for $left {
            type Output = $out<$value>;

            fn $method(self, _: $right) -> Self::Output {
                $out(PhantomData)
            }
        }
    )*};
}
operations! {
    [A: Add<B>, B] Fix<A>, Add add, Fix<B> => Fix<Sum<A, B>>;
    [A: Sub<B>, B] Fix<A>, Sub sub, Fix<B> => Fix<Diff<A, B>>;
    [A: Mul<B>, B] Fix<A>, Mul mul, Fix<B> => Fix<Prod<A, B>>;
    [A: Div<B>, B] Fix<A>, Div div, Fix<B> => Fix<Quot<A, B>>;
    // A name absorbs what is added to it, but a multiple of it is no longer that axis.
    [D, U] Run<D>, Add add, Fix<U> => Run<D>;
    [U, D] Fix<U>, Add add, Run<D> => Run<D>;
    [D] Run<D>, Add add, Run<D> => Run<D>;
    [D, U] Run<D>, Mul mul, Fix<U> => Run<Dyn>;
    [U, D] Fix<U>, Mul mul, Run<D> => Run<Dyn>;
    [C, D] Run<C>, Mul mul, Run<D> => Run<Dyn>;
    [D, U] Run<D>, Div div, Fix<U> => Run<Dyn>;
}
