//! Two-dimensional convolution.

use super::kit::*;
use crate::ops::ConvOptions;
use crate::shape::{HasChannels, Over, Slide, Text};

/// A convolution with a square kernel: `[_, IN, H, W]` to `[_, OUT, H', W']`. See [`Conv2dOf`] for its options.
pub type Conv2d<
    const IN: usize,
    const OUT: usize,
    const KERNEL: usize,
    const STRIDE: usize = 1,
    const PAD: usize = 0,
    const GROUPS: usize = 1,
    const DILATION: usize = 1,
> = Conv2dOf<Const<IN>, Const<OUT>, KERNEL, KERNEL, STRIDE, STRIDE, PAD, PAD, GROUPS, DILATION, DILATION>;

/// [`Conv2d`] with a height and a width for the kernel, the stride, the padding and the dilation.
///
/// `Conv2dRect<64, 64, 1, 7, 1, 1, 0, 3>` has a kernel of 1 by 7, and keeps the image's size.
pub type Conv2dRect<
    const IN: usize,
    const OUT: usize,
    const KH: usize,
    const KW: usize,
    const SH: usize = 1,
    const SW: usize = 1,
    const PH: usize = 0,
    const PW: usize = 0,
    const GROUPS: usize = 1,
    const DH: usize = 1,
    const DW: usize = 1,
> = Conv2dOf<Const<IN>, Const<OUT>, KH, KW, SH, SW, PH, PW, GROUPS, DH, DW>;

/// [`Conv2dRect`] with axis types for its channels.
///
/// Options: `bias = true`, and `init` and `bias_init`, both [`Initializer::FanInUniform`].
#[model(
    problem = Window::new(KH, SH, PH, DH).problem()
        .or(Window::new(KW, SW, PW, DW).problem())
        .or(groups_problem(In::EXPR, Out::EXPR, GROUPS)),
    options(
        bias: bool = true,
        init: Initializer = Initializer::FanInUniform,
        bias_init: Initializer = Initializer::FanInUniform,
    )
)]
#[derive(Debug)]
#[non_exhaustive]
pub struct Conv2dOf<
    In: Dim,
    Out: Dim,
    const KH: usize,
    const KW: usize,
    const SH: usize = 1,
    const SW: usize = 1,
    const PH: usize = 0,
    const PW: usize = 0,
    const GROUPS: usize = 1,
    const DH: usize = 1,
    const DW: usize = 1,
> {
    /// One filter for each output channel.
    #[init(init = init, channels_last = true)]
    pub weight: Param<(Out, Over<In, Const<GROUPS>>, Const<KH>, Const<KW>)>,
    /// One term for each output channel.
    #[init(if = bias, init = bias_init, fan_in = Init::count::<(Over<In, Const<GROUPS>>, Const<KH>, Const<KW>)>)]
    pub bias: Option<Param<(Out,)>>,
}

/// What is wrong with dividing these channels among `groups`, if anything.
pub(super) const fn groups_problem(inputs: DimExpr, outputs: DimExpr, groups: usize) -> Text {
    channels_problem(inputs, " input channels among ", groups).or(channels_problem(
        outputs,
        " output channels among ",
        groups,
    ))
}

/// `words` stand between the two numbers in the message.
pub(super) const fn channels_problem(channels: DimExpr, words: &str, groups: usize) -> Text {
    match channels.fixed() {
        Some(count) if DimExpr::is_real(groups) && (groups == 0 || !count.is_multiple_of(groups)) => {
            Text::new("cannot divide ").number(count).str(words).number(groups).str(" groups")
        }
        _ => Text::EMPTY,
    }
}

/// Writes the impls' long list of constants once.
macro_rules! conv_impls {
    ($($size:ident)*) => {
        impl<In: Dim, Out: Dim, $(const $size: usize),*> UntypedLayer for Conv2dOf<In, Out, $($size),*> {
            const RULE: ShapeRule = ShapeRule::maps(
                ShapePattern::exactly(&[ANY, In::EXPR, ANY, ANY]),
                &[
                    Axis::Keep(0),
                    Axis::Is(Out::EXPR),
                    Axis::Slide(2, Window::new(KH, SH, PH, DH)),
                    Axis::Slide(3, Window::new(KW, SW, PW, DW)),
                ],
            );

            fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
                self.run_fused(x, cx, Epilogue::NONE)
            }

            fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
                let options = ConvOptions { stride: [SH, SW], padding: [PH, PW], dilation: [DH, DW], groups: GROUPS };
                convolve(&x, &self.weight.as_dyn().get(cx), optional(&self.bias, cx), options, epilogue)
            }
        }

        impl<B, C, H, W, In: Dim, Out: Dim, $(const $size: usize),*> Layer<Tensor<(B, C, H, W)>>
            for Conv2dOf<In, Out, $($size),*>
        where
            B: Extent,
            C: Extent,
            H: Slide<KH, SH, PH, DH>,
            W: Slide<KW, SW, PW, DW>,
            (B, C, H, W): HasChannels<In>,
        {
            type Out = Tensor<(B, Out, H::Out, W::Out)>;
            forward_untyped!(Tensor<(B, C, H, W)>);
        }
    };
}
conv_impls!(KH KW SH SW PH PW GROUPS DH DW);

#[track_caller]
fn convolve(
    x: &DynTensor,
    weight: &DynTensor,
    bias: Option<DynTensor>,
    options: ConvOptions,
    epilogue: Epilogue<'_>,
) -> DynTensor {
    let Some(affine) = epilogue.affine else {
        return x.conv2d(weight, bias.as_ref(), options, epilogue.rest);
    };
    let [scale, mut shift] = affine.scale_and_shift();
    if let Some(bias) = bias {
        shift += bias * &scale;
    }
    x.conv2d_scaled(weight, [&scale, &shift], options, epilogue.rest)
}
