//! Tuples of axes as shapes.

use std::ops::Deref;

use super::sealed::Sealed;
use super::{Broadcast, DimExpr, Extent, MAX_RANK, Size, Text};

/// A tuple of up to six axes. Write one with [`shape!`](crate::shape!).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    note = "write a shape as `shape![Batch, 3, 32, 32]`"
)]
pub trait Shape: Broadcast<Self, Joint = Self> + Stacked + Sized + Send + Sync + 'static {
    /// What the type says about each axis.
    const SIZES: &'static [Size];

    /// The number of axes.
    const RANK: usize = Self::SIZES.len();

    #[doc(hidden)]
    const EXPRS: &'static [DimExpr];

    /// Whether a tensor of these sizes can have this shape.
    fn fits(dims: &[usize]) -> bool {
        fits(Self::SIZES, dims)
    }

    /// The shape as `shape!` spells it, such as `[Batch, 10]`.
    fn describe() -> String {
        Text::EMPTY.shape(Self::EXPRS).as_str().to_owned()
    }

    /// The size of every axis, given the sizes of the named ones in order; or else what is wrong.
    #[doc(hidden)]
    fn dims_from(named: &[usize]) -> Result<Dims, String> {
        dims_from(Self::SIZES, Self::EXPRS, named)
    }

    /// The size of every axis, given a size for each name; or else the first name that has none.
    #[doc(hidden)]
    fn resolve(named: &dyn Fn(&str) -> Option<usize>) -> Result<Dims, &'static str>;
}

/// A shape as nested pairs with the last axis on top, `(((), A), B)`, for rules that work from the right.
pub trait Stacked: Sealed {
    type Stack;
}

/// The way back from [`Stacked::Stack`].
pub trait Unstack {
    type Shape: Shape;
}

macro_rules! shapes {
    (@stack $below:ty;) => { $below };
    (@stack $below:ty; $axis:ident $($rest:ident)*) => { shapes!(@stack ($below, $axis); $($rest)*) };
    ($([$($axis:ident)*])*) => {$(
        impl<$($axis: Extent),*> Sealed for ($($axis,)*) {}

        impl<$($axis: Extent),*> Stacked for ($($axis,)*) {
            type Stack = shapes!(@stack (); $($axis)*);
        }

        impl<$($axis: Extent),*> Unstack for shapes!(@stack (); $($axis)*) {
            type Shape = ($($axis,)*);
        }

        impl<$($axis: Extent),*> Shape for ($($axis,)*) {
            const SIZES: &'static [Size] = &[$($axis::SIZE),*];
            const EXPRS: &'static [DimExpr] = &[$($axis::EXPR),*];

            fn resolve(_named: &dyn Fn(&str) -> Option<usize>) -> Result<Dims, &'static str> {
                Ok(Dims::from_iter([$($axis::resolve(_named)?),*]))
            }
        }
    )*};
}
shapes!([] [A] [A B] [A B C] [A B C D] [A B C D E] [A B C D E F]);

/// The sizes of a typed shape's axes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dims {
    sizes: [usize; MAX_RANK],
    rank: usize,
}

impl Deref for Dims {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }
}

impl FromIterator<usize> for Dims {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        let mut dims = Self::default();
        for size in sizes {
            dims.sizes[dims.rank] = size;
            dims.rank += 1;
        }
        dims
    }
}

fn fits(sizes: &[Size], dims: &[usize]) -> bool {
    sizes.len() == dims.len()
        && sizes.iter().zip(dims).all(|(size, &found)| size.fixed().is_none_or(|fixed| fixed == found))
}

fn dims_from(sizes: &[Size], exprs: &[DimExpr], named: &[usize]) -> Result<Dims, String> {
    let wanted = sizes.iter().filter(|size| size.fixed().is_none()).count();
    if wanted != named.len() {
        let shape = Text::EMPTY.shape(exprs);
        return Err(format!(
            "{} needs one size for each named axis, {wanted} in all, but was given {named:?}",
            shape.as_str()
        ));
    }
    let mut named = named.iter().copied();
    Ok(sizes.iter().filter_map(|size| size.fixed().or_else(|| named.next())).collect())
}
