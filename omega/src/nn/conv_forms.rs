//! Convolutions over one and three axes, and the transposed ones.

use super::conv::groups_problem;
use super::kit::*;
use crate::ops::ConvOptions;
use crate::shape::{HasChannels, Over, Slide, Spread, Text};

macro_rules! cubic_aliases {
    ($($(#[$doc:meta])* $name:ident $(+ $extra:ident)? = $of:ident<$($size:ident),*>;)*) => {$(
        $(#[$doc])*
        #[doc = concat!("See [`", stringify!($of), "`] for its options.")]
        pub type $name<
            const IN: usize,
            const OUT: usize,
            const KERNEL: usize,
            const STRIDE: usize = 1,
            const PAD: usize = 0,
            $(const $extra: usize = 0,)?
            const GROUPS: usize = 1,
            const DILATION: usize = 1,
        > = $of<Const<IN>, Const<OUT>, $($size),*>;
    )*};
}
cubic_aliases! {
    /// A convolution: `[_, IN, L]` to `[_, OUT, L']`.
    Conv1d = Conv1dOf<KERNEL, STRIDE, PAD, GROUPS, DILATION>;
    /// A convolution with a cubic kernel: `[_, IN, D, H, W]` to `[_, OUT, D', H', W']`.
    Conv3d = Conv3dOf<
        KERNEL, KERNEL, KERNEL, STRIDE, STRIDE, STRIDE, PAD, PAD, PAD, GROUPS, DILATION, DILATION, DILATION
    >;
    /// A transposed convolution: `[_, IN, L]` to `[_, OUT, L']`.
    ConvTranspose1d + OUTPUT_PAD = ConvTranspose1dOf<KERNEL, STRIDE, PAD, OUTPUT_PAD, GROUPS, DILATION>;
    /// A transposed convolution with a square kernel: `[_, IN, H, W]` to `[_, OUT, H', W']`.
    ConvTranspose2d + OUTPUT_PAD = ConvTranspose2dOf<
        KERNEL, KERNEL, STRIDE, STRIDE, PAD, PAD, OUTPUT_PAD, OUTPUT_PAD, GROUPS, DILATION, DILATION
    >;
    /// A transposed convolution with a cubic kernel: `[_, IN, D, H, W]` to `[_, OUT, D', H', W']`.
    ConvTranspose3d + OUTPUT_PAD = ConvTranspose3dOf<
        KERNEL, KERNEL, KERNEL, STRIDE, STRIDE, STRIDE, PAD, PAD, PAD, OUTPUT_PAD, OUTPUT_PAD, OUTPUT_PAD,
        GROUPS, DILATION, DILATION, DILATION
    >;
}

const fn output_pad_problem(extra: usize, stride: usize) -> Text {
    if DimExpr::is_real(extra | stride) && extra >= stride {
        return Text::new("an output padding of ")
            .number(extra)
            .str(" must be less than the stride of ")
            .number(stride);
    }
    Text::EMPTY
}

/// Each axis lists its position, then its kernel, stride, padding and dilation, and any output padding.
/// The weight is `[rows, columns / GROUPS, kernel..]`.
macro_rules! convolution {
    (
        $(#[$doc:meta])* $name:ident: $method:ident $(and $extras:tt)?, $motion:ident, [$rows:ident, $columns:ident],
        $($axis:ident $at:literal ($kernel:ident $stride:ident $pad:ident $dilation:ident $($extra:ident)?))*
    ) => {
        $(#[$doc])*
        ///
        /// Options: `bias = true`, and `init` and `bias_init`, both [`Initializer::FanInUniform`].
        #[model(
            problem = groups_problem(In::EXPR, Out::EXPR, GROUPS)
                $(.or(Window::new($kernel, $stride, $pad, $dilation).problem()) $(.or(output_pad_problem($extra, $stride)))?)*,
            options(
                bias: bool = true,
                init: Initializer = Initializer::FanInUniform,
                bias_init: Initializer = Initializer::FanInUniform,
            )
        )]
        #[derive(Debug)]
        #[non_exhaustive]
        pub struct $name<
            In: Dim,
            Out: Dim,
            $(const $kernel: usize,)*
            $(const $stride: usize = 1,)*
            $(const $pad: usize = 0,)*
            $($(const $extra: usize = 0,)?)*
            const GROUPS: usize = 1,
            $(const $dilation: usize = 1,)*
        > {
            /// The filters.
            #[init(init = init, channels_last = true)]
            pub weight: Param<($rows, Over<$columns, Const<GROUPS>>, $(Const<$kernel>),*)>,
            /// One term for each output channel.
            #[init(
                if = bias,
                init = bias_init,
                fan_in = Init::count::<(Over<$columns, Const<GROUPS>>, $(Const<$kernel>),*)>
            )]
            pub bias: Option<Param<(Out,)>>,
        }

        convolution! {
            @impls $name [$($kernel)* $($stride)* $($pad)* $($($extra)?)* GROUPS $($dilation)*],
            $method(ConvOptions {
                stride: [$($stride),*],
                padding: [$($pad),*],
                dilation: [$($dilation),*],
                groups: GROUPS,
            } $(, $extras)?),
            $($axis: [$motion<$kernel, $stride, $pad, $($extra,)? $dilation>]
                Axis::$motion($at, Window::new($kernel, $stride, $pad, $dilation) $(, $extra)?);)*
        }
    };
    (@impls $name:ident [$($size:ident)*], $method:ident($($setting:expr),*), $($axis:ident: [$bound:path] $rule:expr;)*) => {
        impl<In: Dim, Out: Dim, $(const $size: usize),*> UntypedLayer for $name<In, Out, $($size),*> {
            const RULE: ShapeRule = ShapeRule::maps(
                places_of(In::EXPR, [$($rule),*].len()),
                &[Axis::Keep(0), Axis::Is(Out::EXPR), $($rule),*],
            );

            fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
                x.$method(&self.weight.as_dyn().get(cx), optional(&self.bias, cx).as_ref(), $($setting),*)
            }
        }

        impl<B: Extent, C: Extent, $($axis: $bound,)* In: Dim, Out: Dim, $(const $size: usize),*>
            Layer<Tensor<(B, C, $($axis),*)>> for $name<In, Out, $($size),*>
        where
            (B, C, $($axis),*): HasChannels<In>,
        {
            type Out = Tensor<(B, Out, $($axis::Out),*)>;
            forward_untyped!(Tensor<(B, C, $($axis),*)>);
        }
    };
}

convolution! {
    /// [`Conv1d`] with axis types for its channels.
    Conv1dOf: conv1d, Slide, [Out, In], L 2 (KERNEL STRIDE PAD DILATION)
}
convolution! {
    /// [`Conv3d`] with axis types for its channels, and a depth, a height and a width for each size.
    Conv3dOf: conv3d, Slide, [Out, In], D 2 (KD SD PD DD) H 3 (KH SH PH DH) W 4 (KW SW PW DW)
}
convolution! {
    /// [`ConvTranspose1d`] with axis types for its channels.
    ConvTranspose1dOf: conv_transpose1d and [OUTPUT_PAD], Spread, [In, Out],
    L 2 (KERNEL STRIDE PAD DILATION OUTPUT_PAD)
}
convolution! {
    /// [`ConvTranspose2d`] with axis types for its channels, and a height and a width for each size.
    ConvTranspose2dOf: conv_transpose2d and [OH, OW], Spread, [In, Out],
    H 2 (KH SH PH DH OH) W 3 (KW SW PW DW OW)
}
convolution! {
    /// [`ConvTranspose3d`] with axis types for its channels, and a depth, a height and a width for each size.
    ConvTranspose3dOf: conv_transpose3d and [OD, OH, OW], Spread, [In, Out],
    D 2 (KD SD PD DD OD) H 3 (KH SH PH DH OH) W 4 (KW SW PW DW OW)
}
