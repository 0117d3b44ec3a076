//! Layers that tell a sequence's positions apart.

use super::kit::*;
use crate::ops::Rotary;
use crate::shape::{HasFeatures, Text};

/// Adds a learned vector to each of up to `MAX` positions of `[_, Seq, WIDTH]`. See [`LearnedPositionsOf`].
pub type LearnedPositions<const MAX: usize, const WIDTH: usize> =
    LearnedPositionsOf<Const<MAX>, Const<WIDTH>>;

/// [`LearnedPositions`] with axis types. Its weight is that of an embedding of the positions.
///
/// Options: `init = Initializer::Normal(0.02)`.
#[model(options(init: Initializer = Initializer::Normal(0.02)))]
#[derive(Debug)]
#[non_exhaustive]
pub struct LearnedPositionsOf<Max: Dim, Width: Dim> {
    /// One row for each position.
    #[init(init = init)]
    pub weight: Param<(Max, Width)>,
}

impl<Max: Dim, Width: Dim> LearnedPositionsOf<Max, Width> {
    #[track_caller]
    fn placed(&self, x: DynTensor, start: usize, cx: &Ctx) -> DynTensor {
        let (weight, len) = (self.weight.as_dyn(), x.raw_size(1));
        let dims = weight.dims();
        crate::error::require!(
            start.saturating_add(len) <= dims[0] && x.raw_size(2) == dims[1],
            "LearnedPositions: the table is {dims:?}, but the input is {:?} and starts at position {start}",
            x.raw_dims()
        );
        x + weight.rows(start..start + len, cx)
    }
}

/// Adds sines and cosines of the position to `[_, Seq, _]`, as in the first transformer.
///
/// Options: `base = 10000.0`.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct SinusoidalPositions {
    /// Features `2i` and `2i + 1` get the sine and the cosine of `position * base^(-2i / width)`.
    #[option(10_000.0)]
    pub base: f64,
}

impl SinusoidalPositions {
    #[track_caller]
    fn placed(&self, x: DynTensor, start: usize, _: &Ctx) -> DynTensor {
        DynTensor::sinusoidal(start, x.raw_size(1), x.raw_size(2), self.base, x.device()) + x
    }
}

/// Rotates pairs of features of `[_, Heads, Seq, WIDTH]` by their position, for attention written by hand.
/// [`MultiheadAttention`](super::MultiheadAttention) has this as an option.
///
/// Options: `rotary = Rotary::new()`.
#[model(problem = pairs_problem(WIDTH))]
#[derive(Debug)]
#[non_exhaustive]
pub struct RotaryPositions<const WIDTH: usize> {
    /// The base, and which features are pairs.
    #[option(Rotary::new())]
    pub rotary: Rotary,
}

const fn pairs_problem(width: usize) -> Text {
    if DimExpr::is_real(width) && !width.is_multiple_of(2) {
        return Text::new("rotary positions turn pairs of features, but the width is ").number(width);
    }
    Text::EMPTY
}

impl<const WIDTH: usize> RotaryPositions<WIDTH> {
    #[track_caller]
    fn placed(&self, x: DynTensor, start: usize, _: &Ctx) -> DynTensor {
        x.rotary(start, self.rotary)
    }
}

macro_rules! positions {
    ($([$($generics:tt)*] $layer:ty: $pattern:expr, ($($axis:ident),*), $width:ty;)*) => {$(
        impl<$($generics)*> $layer {
            /// `forward` for a piece of a sequence whose first position is `start`, such as a cache's length.
            #[track_caller]
            pub fn forward_from<$($axis: Extent),*>(
                &self,
                x: Tensor<($($axis),*)>,
                start: usize,
                cx: &Ctx,
            ) -> Tensor<($($axis),*)>
            where
                ($($axis),*): HasFeatures<$width>,
            {
                Tensor::wrap(self.placed(x.into_dyn(), start, cx))
            }
        }

        impl<$($generics)*> UntypedLayer for $layer {
            const RULE: ShapeRule = ShapeRule::keeps($pattern);

            fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
                match cx.continues_past() {
                    true => cx.by_sequence(&x, |x, cx| self.placed(x.clone(), cx.position(), cx)),
                    false => self.placed(x, 0, cx),
                }
            }
        }

        impl<$($axis: Extent,)* $($generics)*> Layer<Tensor<($($axis),*)>> for $layer
        where
            ($($axis),*): HasFeatures<$width>,
        {
            type Out = Tensor<($($axis),*)>;
            forward_untyped!(Tensor<($($axis),*)>);
        }
    )*};
}
positions! {
    [Max: Dim, Width: Dim] LearnedPositionsOf<Max, Width>: sequences_of(Width::EXPR), (B, T, F), Width;
    [] SinusoidalPositions: sequences_of(ANY), (B, T, F), F;
    [const WIDTH: usize] RotaryPositions<WIDTH>:
        ShapePattern::exactly(&[ANY, ANY, ANY, DimExpr::of(WIDTH)]), (B, H, T, F), Const<WIDTH>;
}
