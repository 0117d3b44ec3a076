//! Rules that regroup a tensor's elements.

use std::ops::Mul;

use typenum::{Prod, U1};

use super::number::{AxisOf, Fix, Number, Run, ToAxis, Value};
use super::sealed::Same;
use super::tuple::Stacked;
use super::{Big, Const, DimExpr, Dims, Extent, Named, One, Over, Shape, Text, Times};

/// A shape whose axes after the first can be merged into one. If any of them is named, the result is `Dyn`.
#[diagnostic::on_unimplemented(
    message = "cannot flatten `{Self}`",
    note = "`flatten` needs two axes or more; for generic or very large sizes, use `reshape_as`"
)]
pub trait Flat: Shape {
    /// The first axis, and the product of the others.
    type Out: Shape;
}

#[diagnostic::do_not_recommend]
impl<First: Extent, A: Extent> Flat for (First, A) {
    type Out = Self;
}

macro_rules! flatten {
    ($([$($axis:ident)*] $product:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<First: Extent, $($axis: Extent),*> Flat for (First, $($axis),*)
        where
            $product: Number<Value: ToAxis>,
        {
            type Out = (First, AxisOf<Value<$product>>);
        }
    )*};
}
flatten! {
    [A B] Times<A, B>;
    [A B C] Times<Times<A, B>, C>;
    [A B C D] Times<Times<Times<A, B>, C>, D>;
    [A B C D E] Times<Times<Times<Times<A, B>, C>, D>, E>;
}

/// A shape with as many elements as `T`: the same product of fixed sizes, and the same names in order.
#[diagnostic::on_unimplemented(
    message = "cannot reshape `{Self}` to `{T}`",
    label = "the fixed axes need the same product, and the named axes the same order",
    note = "for generic or very large sizes, use `reshape_as`"
)]
pub trait Reshape<T: Shape>: Shape {}

type Total<S> = <<S as Stacked>::Stack as Tally<(U1, ())>>::Total;

#[diagnostic::do_not_recommend]
impl<S: Shape, T: Shape> Reshape<T> for S
where
    S::Stack: Tally<(U1, ())>,
    T::Stack: Tally<(U1, ())>,
    Total<S>: Same<Total<T>>,
{
}

/// Adds axes to a running `(product of the fixed sizes, list of the names)`.
pub trait Tally<SoFar> {
    type Total;
}
impl<SoFar> Tally<SoFar> for () {
    type Total = SoFar;
}
impl<A: Tally<SoFar>, B: Tally<A::Total>, SoFar> Tally<SoFar> for (A, B) {
    type Total = B::Total;
}
impl<A: Tally<SoFar>, B: Tally<A::Total>, SoFar> Tally<SoFar> for Times<A, B> {
    type Total = B::Total;
}
impl<D: Named, Product, Names> Tally<(Product, Names)> for D {
    type Total = (Product, (Names, D));
}
impl<D, Product, Names> Tally<(Product, Names)> for Run<D> {
    type Total = (Product, (Names, D));
}
impl<U, Product: Mul<U>, Names> Tally<(Product, Names)> for Fix<U> {
    type Total = (Prod<Product, U>, Names);
}

macro_rules! tally_by_value {
    ($([$($generics:tt)*] $axis:ty;)*) => {$(
        impl<SoFar, $($generics)*> Tally<SoFar> for $axis
        where
            Self: Number<Value: Tally<SoFar>>,
        {
            type Total = <Value<Self> as Tally<SoFar>>::Total;
        }
    )*};
}
tally_by_value! {
    [] One;
    [const N: usize] Const<N>;
    [A, B] Over<A, B>;
    [const M: usize, const T: usize, const U: usize] Big<M, T, U>;
}

const fn product(axes: &[DimExpr]) -> DimExpr {
    match axes {
        [] => DimExpr::of(1),
        [leading @ .., last] => product(leading).times(*last),
    }
}

/// Whether each named axis of `from` goes whole into one axis of `to`, so that all sizes can be worked out.
const fn only_merges(from: &[DimExpr], to: &[DimExpr]) -> bool {
    let (mut taken, mut wanted, mut source, mut target) = (0, 0, 0, 0);
    while target < to.len() {
        wanted += to[target].name_count();
        while taken < wanted {
            taken += from[source].name_count();
            source += 1;
        }
        if taken > wanted {
            return false;
        }
        target += 1;
    }
    true
}

/// Stops the build unless [`reshaped_dims`] can take `S` to `T`.
#[track_caller]
pub const fn assert_reshape<S: Shape, T: Shape>() {
    let (from, to) = (product(S::EXPRS), product(T::EXPRS));
    let reason = if !from.same_names(&to) {
        Text::new("the named axes differ; give their sizes to `reshape_with`")
    } else if !from.equals(&to) {
        to.write(from.write(Text::EMPTY, &[]).str(" elements are not "), &[])
    } else if !only_merges(S::EXPRS, T::EXPRS) {
        Text::new("a product of named axes is split; give their sizes to `reshape_with`")
    } else {
        return;
    };
    let shapes = Text::new("cannot reshape ").shape(S::EXPRS).str(" to ").shape(T::EXPRS);
    shapes.str(": ").str(reason.as_str()).report();
}

/// The sizes of a tensor of shape `S` and sizes `dims` once it has shape `T`. Needs [`assert_reshape`].
#[inline]
pub fn reshaped_dims<S: Shape, T: Shape>(dims: &[usize]) -> Dims {
    regroup(S::EXPRS, dims, T::EXPRS)
}

fn regroup(from: &[DimExpr], dims: &[usize], to: &[DimExpr]) -> Dims {
    let mut sources = from.iter().zip(dims).filter(|(expr, _)| expr.is_named());
    let size_of = |target: &DimExpr| {
        let (mut numerator, mut denominator, mut names) = (target.scale(), target.divisor(), 0);
        while names < target.name_count()
            && let Some((source, size)) = sources.next()
        {
            numerator *= size * source.divisor();
            denominator *= source.scale();
            names += source.name_count();
        }
        numerator / denominator
    };
    to.iter().map(size_of).collect()
}
