//! Shapes as types, and the rules that say which shapes an operation takes and gives.
//!
//! A shape is a tuple of up to six axes, most easily written with [`shape!`](crate::shape!). An axis is
//! a [`Const`], a [`Named`] axis such as [`Batch`] whose size is known when the program runs, or [`One`].
//! Each rule is a trait; generic code names it as a bound. All of them are sealed.

mod axis;
mod broadcast;
mod expr;
mod length;
mod matmul;
mod number;
mod reshape;
mod select;
mod split;
#[cfg(test)]
mod tests;
mod text;
mod tuple;
mod window;

pub use axis::{Batch, Const, Dim, Dyn, Extent, Height, Named, One, Over, Seq, Size, Times, Width};
pub use broadcast::{Broadcast, Broadcasted, StretchTo};
pub use expr::DimExpr;
pub use length::{AgreesBeside, Length, LogitsFor, Resize, SameShape, Single};
pub use matmul::{MatMul, Transpose};
pub use number::Big;
pub use reshape::{Flat, Reshape};
pub use select::{
    At, Concat, ConcatAs, HasChannels, HasFeatures, HasLast, Insert, Last, Order, Permute, Select,
};
pub use split::{Chunks, MergeHeads, SplitHeads};
pub use tuple::Shape;
pub use window::{Slide, Spread, Window};

#[doc(hidden)]
pub use {
    broadcast::check_broadcast,
    reshape::{assert_reshape, reshaped_dims},
    select::assert_concat,
    split::assert_heads,
    text::Text,
    tuple::Dims,
};

/// The most axes that a typed shape can have.
pub const MAX_RANK: usize = 6;

pub(crate) mod sealed {
    pub trait Sealed {}

    /// Seals a trait whose parameters may be a user's types: no other crate can name this one.
    pub struct Seal;

    /// Holds when both sides are one type.
    pub trait Same<Other> {}
    impl<T> Same<T> for T {}
}
