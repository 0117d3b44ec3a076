//! What a sliding window, and its transpose, does to an axis.

use std::ops::{Add, BitAnd, Div, Mul, Sub};

use typenum::{And, B0, B1, Diff, Eq, IsEqual, Prod, Quot, Sum, U1};

use super::number::{AxisOf, Fix, Number, Run, ToAxis};
use super::{Const, Dim, DimExpr, Text};

/// An axis that a window can slide over, as in a convolution or a pooling.
///
/// A window that keeps the size (stride 1, and half its span as padding) takes any axis with no bound.
#[diagnostic::on_unimplemented(
    message = "a window of {KERNEL} (stride {STRIDE}, padding {PAD}, dilation {DILATION}) cannot slide over an axis of `{Self}`",
    label = "the axis is too small, or its size cannot be worked out here",
    note = "a generic axis or window needs the bound `Slide<{KERNEL}, {STRIDE}, {PAD}, {DILATION}>`, with `Out = Seq` inside it to keep a name such as `Seq`; outside `network!`, a size above 2047 may need a named axis"
)]
pub trait Slide<const KERNEL: usize, const STRIDE: usize, const PAD: usize, const DILATION: usize = 1>:
    Dim
{
    /// The number of places where the window stops. A named axis keeps its name.
    type Out: Dim;
}

#[diagnostic::do_not_recommend]
impl<D: Dim, Out: Dim, Reach, Stride, Pad, const K: usize, const S: usize, const P: usize, const L: usize>
    Slide<K, S, P, L> for D
where
    (Const<K>, Const<L>): Travel<Reach = Reach>,
    Const<S>: Number<Value = Fix<Stride>>,
    Const<P>: Number<Value = Fix<Pad>>,
    Stride: IsEqual<U1>,
    Pad: Add<Pad, Output: IsEqual<Reach, Output: BitAnd<Eq<Stride, U1>>>>,
    KeepsSize<Reach, Stride, Pad>: SlideUnlessSame<D, Reach, Stride, Sum<Pad, Pad>, Out = Out>,
{
    type Out = Out;
}

type KeepsSize<Reach, Stride, Pad> = And<Eq<Sum<Pad, Pad>, Reach>, Eq<Stride, U1>>;

/// For `(kernel, dilation)`: how far the window's last cell lies from its first.
pub trait Travel {
    type Reach;
}
impl<K: Number<Value = Fix<Kernel>>, L: Number<Value = Fix<Dilation>>, Kernel, Dilation> Travel for (K, L)
where
    Kernel: Sub<U1, Output: Mul<Dilation>>,
{
    type Reach = Prod<Diff<Kernel, U1>, Dilation>;
}

pub trait SlideUnlessSame<D, Reach, Stride, Padding> {
    type Out: Dim;
}
impl<D: Dim, Reach, Stride, Padding> SlideUnlessSame<D, Reach, Stride, Padding> for B1 {
    type Out = D;
}
impl<D: Number, Reach, Stride, Padding> SlideUnlessSame<D, Reach, Stride, Padding> for B0
where
    D::Value: Stops<Reach, Stride, Padding>,
{
    type Out = <D::Value as Stops<Reach, Stride, Padding>>::Out;
}

pub trait Stops<Reach, Stride, Padding> {
    type Out: Dim;
}
impl<D: Dim, Reach, Stride, Padding> Stops<Reach, Stride, Padding> for Run<D> {
    type Out = D;
}
impl<N, Travel, Reach, Stride, Padding> Stops<Reach, Stride, Padding> for Fix<N>
where
    N: Add<Padding, Output: Sub<Reach, Output: Sub<U1, Output = Travel>>>,
    Travel: Div<Stride, Output: Add<U1>>,
    Fix<Sum<Quot<Travel, Stride>, U1>>: ToAxis,
{
    type Out = AxisOf<Fix<Sum<Quot<Travel, Stride>, U1>>>;
}

/// An axis that a transposed convolution can spread out. Upsampling by `F` is `Spread<F, F, 0>`.
#[diagnostic::on_unimplemented(
    message = "a transposed window of {KERNEL} (stride {STRIDE}, padding {PAD}) cannot spread an axis of `{Self}`",
    label = "the padding leaves nothing, or the size cannot be worked out here",
    note = "a generic axis needs the bound `Spread<{KERNEL}, {STRIDE}, {PAD}, {EXTRA}, {DILATION}>`"
)]
pub trait Spread<
    const KERNEL: usize,
    const STRIDE: usize,
    const PAD: usize,
    const EXTRA: usize = 0,
    const DILATION: usize = 1,
>: Dim
{
    /// `(n - 1) * STRIDE + DILATION * (KERNEL - 1) + 1 + EXTRA - 2 * PAD`. A named axis keeps its name.
    type Out: Dim;
}

#[diagnostic::do_not_recommend]
impl<
    D,
    Out: Dim,
    Reach,
    Stride,
    Pad,
    Extra,
    const K: usize,
    const S: usize,
    const P: usize,
    const X: usize,
    const L: usize,
> Spread<K, S, P, X, L> for D
where
    (Const<K>, Const<L>): Travel<Reach = Reach>,
    Const<S>: Number<Value = Fix<Stride>>,
    Const<P>: Number<Value = Fix<Pad>>,
    Const<X>: Number<Value = Fix<Extra>>,
    Reach: Add<Extra>,
    D: Dim + Number<Value: Covers<Sum<Reach, Extra>, Stride, Pad, Out = Out>>,
{
    type Out = Out;
}

pub trait Covers<Reach, Stride, Pad> {
    type Out: Dim;
}
impl<D: Dim, Reach, Stride, Pad> Covers<Reach, Stride, Pad> for Run<D> {
    type Out = D;
}
impl<N, LastCell: Add<U1>, Reach, Stride, Pad> Covers<Reach, Stride, Pad> for Fix<N>
where
    N: Sub<
            U1,
            Output: Mul<Stride, Output: Add<Reach, Output: Sub<Pad, Output: Sub<Pad, Output = LastCell>>>>,
        >,
    Fix<Sum<LastCell, U1>>: ToAxis,
{
    type Out = AxisOf<Fix<Sum<LastCell, U1>>>;
}

/// The same two rules on constant values, where any size will do.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The number of cells.
    pub kernel: usize,
    /// The distance between two stops.
    pub stride: usize,
    /// The cells added at each end of the axis.
    pub pad: usize,
    /// The distance between two cells.
    pub dilation: usize,
}

impl Window {
    /// A window, in the order in which layers list these sizes.
    pub const fn new(kernel: usize, stride: usize, pad: usize, dilation: usize) -> Self {
        Self { kernel, stride, pad, dilation }
    }

    /// What is wrong with the window, if anything.
    pub const fn problem(&self) -> Text {
        if self.is_valid() {
            return Text::EMPTY;
        }
        let zero = if self.kernel == 0 {
            "kernel"
        } else if self.stride == 0 {
            "stride"
        } else {
            "dilation"
        };
        Text::new("a window's ").str(zero).str(" must be at least 1, but is 0")
    }

    const fn is_valid(&self) -> bool {
        self.kernel > 0 && self.stride > 0 && self.dilation > 0
    }

    /// The cells from the window's first to its last.
    pub const fn span(&self) -> usize {
        self.dilation * (self.kernel - 1) + 1
    }

    const fn is_known(&self) -> bool {
        DimExpr::is_real(self.kernel | self.stride | self.pad | self.dilation) && self.is_valid()
    }

    /// The axis after [`Slide`], or `None` if the window does not fit.
    pub const fn slide(&self, axis: DimExpr) -> Option<DimExpr> {
        if axis.is_named() || self.is_known() && self.stride == 1 && self.span() == 2 * self.pad + 1 {
            return Some(axis);
        }
        let (Some(size), true) = (axis.fixed(), self.is_known()) else { return Some(DimExpr::ANY) };
        match (size + 2 * self.pad).checked_sub(self.span()) {
            Some(travel) => Some(DimExpr::of(travel / self.stride + 1)),
            None => None,
        }
    }

    /// The axis after [`Spread`], or `None` if the padding leaves nothing.
    pub const fn spread(&self, axis: DimExpr, extra: usize) -> Option<DimExpr> {
        if axis.is_named() {
            return Some(axis);
        }
        let (Some(size), true) = (axis.fixed(), self.is_known() && DimExpr::is_real(extra)) else {
            return Some(DimExpr::ANY);
        };
        let covered = size.saturating_sub(1) * self.stride + self.span() + extra;
        if size > 0 && covered > 2 * self.pad { Some(DimExpr::of(covered - 2 * self.pad)) } else { None }
    }
}
