//! Pooling over height and width.

use super::kit::*;
use crate::ops::PoolOptions;
use crate::shape::{Slide, Text};

/// The largest value in each square window: `[_, _, H, W]` to `[_, _, H', W']`.
pub type MaxPool2d<const KERNEL: usize, const STRIDE: usize = KERNEL, const PAD: usize = 0> =
    MaxPool2dRect<KERNEL, KERNEL, STRIDE, STRIDE, PAD, PAD>;

/// [`MaxPool2d`] with a height and a width for the kernel, the stride and the padding.
#[model(problem = pool_problem(KH, SH, PH).or(pool_problem(KW, SW, PW)))]
#[derive(Debug)]
pub struct MaxPool2dRect<
    const KH: usize,
    const KW: usize,
    const SH: usize = KH,
    const SW: usize = KW,
    const PH: usize = 0,
    const PW: usize = 0,
>;

/// What is wrong with a pooling window, if anything. Each of its stops must cover a real cell.
pub(super) const fn pool_problem(kernel: usize, stride: usize, pad: usize) -> Text {
    if DimExpr::is_real(pad) && pad > kernel / 2 {
        return Text::new("a padding of ")
            .number(pad)
            .str(" is more than half of a window of ")
            .number(kernel);
    }
    Window::new(kernel, stride, pad, 1).problem()
}

impl<const KH: usize, const KW: usize, const SH: usize, const SW: usize, const PH: usize, const PW: usize>
    UntypedLayer for MaxPool2dRect<KH, KW, SH, SW, PH, PW>
{
    const RULE: ShapeRule = ShapeRule::maps(
        ShapePattern::exactly(&[ANY; 4]),
        &[
            Axis::Keep(0),
            Axis::Keep(1),
            Axis::Slide(2, Window::new(KH, SH, PH, 1)),
            Axis::Slide(3, Window::new(KW, SW, PW, 1)),
        ],
    );

    fn run(&self, x: DynTensor, _: &Ctx) -> DynTensor {
        x.max_pool2d(PoolOptions { kernel: [KH, KW], stride: [SH, SW], padding: [PH, PW] })
    }
}

impl<
    B,
    C,
    H,
    W,
    const KH: usize,
    const KW: usize,
    const SH: usize,
    const SW: usize,
    const PH: usize,
    const PW: usize,
> Layer<Tensor<(B, C, H, W)>> for MaxPool2dRect<KH, KW, SH, SW, PH, PW>
where
    B: Extent,
    C: Extent,
    H: Slide<KH, SH, PH>,
    W: Slide<KW, SW, PW>,
{
    type Out = Tensor<(B, C, H::Out, W::Out)>;
    forward_untyped!(Tensor<(B, C, H, W)>);
}

/// The mean of each channel: `[_, C, H, W]` to `[_, C]`.
#[model]
#[derive(Debug)]
pub struct GlobalAvgPool;

impl UntypedLayer for GlobalAvgPool {
    const RULE: ShapeRule =
        ShapeRule::maps(ShapePattern::exactly(&[ANY; 4]), &[Axis::Keep(0), Axis::Keep(1)]);

    fn run(&self, x: DynTensor, _: &Ctx) -> DynTensor {
        x.mean_axes(&[2, 3]).reshape(&x.raw_dims()[..2])
    }
}

impl<B: Extent, C: Extent, H: Extent, W: Extent> Layer<Tensor<(B, C, H, W)>> for GlobalAvgPool {
    type Out = Tensor<(B, C)>;
    forward_untyped!(Tensor<(B, C, H, W)>);
}
