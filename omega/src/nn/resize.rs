//! Layers that change only the axes after the channels: pools, upsampling and padding.

use super::kit::*;
use super::pool::pool_problem;
use crate::ops::{Interpolation, PoolOptions, PoolPadding};
use crate::shape::{Slide, Spread, Text};

/// For a layer that keeps the batch and the channels: what it does to each other axis, and how it runs.
macro_rules! resizes {
    (
        $name:ident<$($size:ident),*>, $($axis:ident: $bound:path => $out:ty = $rule:expr),+;
        |$this:pat_param, $x:ident| $output:expr
    ) => {
        impl<$(const $size: usize),*> UntypedLayer for $name<$($size),*> {
            const RULE: ShapeRule =
                ShapeRule::maps(places_of(ANY, [$($rule),+].len()), &[Axis::Keep(0), Axis::Keep(1), $($rule),+]);

            fn run(&self, $x: DynTensor, _: &Ctx) -> DynTensor {
                let $this = self;
                $output
            }
        }

        impl<B: Extent, C: Extent, $($axis: $bound,)+ $(const $size: usize),*> Layer<Tensor<(B, C, $($axis),+)>>
            for $name<$($size),*>
        {
            type Out = Tensor<(B, C, $($out),+)>;
            forward_untyped!(Tensor<(B, C, $($axis),+)>);
        }
    };
}

const fn pool<const N: usize>(kernel: usize, stride: usize, pad: usize) -> PoolOptions<N> {
    PoolOptions { kernel: [kernel; N], stride: [stride; N], padding: [pad; N] }
}

/// The largest value in each window: `[_, _, L]` to `[_, _, L']`.
#[model(problem = pool_problem(KERNEL, STRIDE, PAD))]
#[derive(Debug)]
pub struct MaxPool1d<const KERNEL: usize, const STRIDE: usize = KERNEL, const PAD: usize = 0>;

resizes! {
    MaxPool1d<K, S, P>, L: Slide<K, S, P> => L::Out = Axis::Slide(2, Window::new(K, S, P, 1));
    |_, x| x.max_pool1d(pool(K, S, P))
}

macro_rules! average_pools {
    ($($(#[$doc:meta])* $name:ident: $count:literal, $($axis:ident $at:literal)+;)*) => {$(
        $(#[$doc])*
        ///
        /// Options: `count_include_pad = true`.
        #[model(problem = pool_problem(KERNEL, STRIDE, PAD))]
        #[derive(Debug)]
        #[non_exhaustive]
        pub struct $name<const KERNEL: usize, const STRIDE: usize = KERNEL, const PAD: usize = 0> {
            /// Whether the padding counts as zeros, rather than not at all.
            #[option(true)]
            pub count_include_pad: bool,
        }

        resizes! {
            $name<K, S, P>, $($axis: Slide<K, S, P> => $axis::Out = Axis::Slide($at, Window::new(K, S, P, 1))),+;
            |this, x| {
                let padding = if this.count_include_pad { PoolPadding::Counted } else { PoolPadding::Skipped };
                x.avg_pool::<$count>(pool(K, S, P), padding)
            }
        }
    )*};
}
average_pools! {
    /// The mean of each window: `[_, _, L]` to `[_, _, L']`.
    AvgPool1d: 1, L 2;
    /// The mean of each square window: `[_, _, H, W]` to `[_, _, H', W']`.
    AvgPool2d: 2, H 2 W 3;
    /// The mean of each cubic window: `[_, _, D, H, W]` to `[_, _, D', H', W']`.
    AvgPool3d: 3, D 2 H 3 W 4;
}

/// Averages any length down to one: `[_, _, _]` to `[_, _, LENGTH]`.
#[model]
#[derive(Debug)]
pub struct AdaptiveAvgPool1d<const LENGTH: usize>;

resizes! {
    AdaptiveAvgPool1d<LENGTH>, L: Extent => Const<LENGTH> = Axis::Is(DimExpr::of(LENGTH));
    |_, x| x.adaptive_avg_pool(&[LENGTH])
}

/// Averages an image of any size down to one: `[_, _, _, _]` to `[_, _, HEIGHT, WIDTH]`.
#[model]
#[derive(Debug)]
pub struct AdaptiveAvgPool2d<const HEIGHT: usize, const WIDTH: usize = HEIGHT>;

resizes! {
    AdaptiveAvgPool2d<HEIGHT, WIDTH>,
    H: Extent => Const<HEIGHT> = Axis::Is(DimExpr::of(HEIGHT)),
    W: Extent => Const<WIDTH> = Axis::Is(DimExpr::of(WIDTH));
    |_, x| x.adaptive_avg_pool(&[HEIGHT, WIDTH])
}

macro_rules! upsamplers {
    ($($(#[$doc:meta])* $name:ident: $($axis:ident $at:literal)+;)*) => {$(
        $(#[$doc])*
        ///
        /// Options: `mode = Interpolation::Nearest`.
        #[model(problem = if FACTOR == 0 { Text::new("cannot upsample by a factor of 0") } else { Text::EMPTY })]
        #[derive(Debug)]
        #[non_exhaustive]
        pub struct $name<const FACTOR: usize> {
            /// How the new cells are filled in.
            #[option(Interpolation::Nearest)]
            pub mode: Interpolation,
        }

        resizes! {
            $name<F>, $($axis: Spread<F, F, 0> => $axis::Out = Axis::Spread($at, Window::new(F, F, 0, 1), 0)),+;
            |this, x| x.interpolate(&[$(F * x.raw_size($at)),+], this.mode)
        }
    )*};
}
upsamplers! {
    /// Stretches a sequence: `[_, _, L]` to `[_, _, FACTOR * L]`.
    Upsample1d: L 2;
    /// Enlarges an image: `[_, _, H, W]` to `[_, _, FACTOR * H, FACTOR * W]`.
    Upsample: H 2 W 3;
    /// Enlarges each of the last three axes of `[_, _, D, H, W]` by `FACTOR`.
    Upsample3d: D 2 H 3 W 4;
}

macro_rules! pads {
    ($($(#[$doc:meta])* $name:ident: $method:ident, $($axis:ident $at:literal)+;)*) => {$(
        $(#[$doc])*
        #[model]
        #[derive(Debug)]
        pub struct $name<const PAD: usize>;

        resizes! {
            $name<P>, $($axis: Slide<1, 1, P> => $axis::Out = Axis::Slide($at, Window::new(1, 1, P, 1))),+;
            |_, x| x$(.$method($at, P, P))+
        }
    )*};
}
pads! {
    /// Mirrors `PAD` cells at each end of `[_, _, L]`.
    ReflectionPad1d: pad_reflect, L 2;
    /// Mirrors `PAD` cells at each edge of `[_, _, H, W]`.
    ReflectionPad2d: pad_reflect, H 2 W 3;
    /// Repeats each end of `[_, _, L]` `PAD` times.
    ReplicationPad1d: pad_replicate, L 2;
    /// Repeats each edge of `[_, _, H, W]` `PAD` times.
    ReplicationPad2d: pad_replicate, H 2 W 3;
}
