//! MobileNet's blocks, and MobileNetV3 (Howard et al., 2019), with timm's parameter names.
//!
//! A block's `Act` is its activation. Its `Excite` is [`Identity`], or a [`SqueezeExcite`] of its depthwise channels.

use super::HE;
use crate::module::Fan;
use crate::prelude::*;

/// MobileNetV3-Small.
pub type MobileNetV3Small<const CLASSES: usize = 1000, const CHANNELS: usize = 3> =
    MobileNetV3Of<Small, Const<CLASSES>, CHANNELS>;
/// MobileNetV3-Large.
pub type MobileNetV3Large<const CLASSES: usize = 1000, const CHANNELS: usize = 3> =
    MobileNetV3Of<Large, Const<CLASSES>, CHANNELS>;

/// For a depthwise filter, which has one input channel, that is the fan that keeps the values' size.
const DEPTHWISE: Initializer = Initializer::KaimingNormal(Fan::In);

network! {
    /// A MobileNetV3 of any [`Layout`], for images of any size.
    ///
    /// Options: `dropout = 0.2`.
    #[model(options(dropout: f32 = 0.2))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct MobileNetV3Of<L: Layout, Classes: Dim, const CHANNELS: usize = 3> {
        conv_stem: Conv2d<CHANNELS, 16, 3, 2, 1>(bias = false, init = HE), bn1: BatchNorm2d<16>, Hardswish,
        blocks: L::Blocks,
        AdaptiveAvgPool2d<1>,
        conv_head: Conv2dOf<L::Features, L::Hidden, 1, 1>(init = HE), Hardswish,
        Flatten, Dropout(p = dropout),
        classifier: LinearOf<L::Hidden, Classes>,
    }
}

/// The blocks of a MobileNetV3.
pub trait Layout {
    /// What a checkpoint's `config.json` calls the architecture.
    const NAME: &str;
    /// Takes 16 channels, and gives [`Features`](Self::Features).
    type Blocks: Module;
    /// The width of the head's input.
    type Features: Dim;
    /// The width inside the head.
    type Hidden: Dim;
}

/// 11 blocks.
#[derive(Debug)]
pub enum Small {}

impl Layout for Small {
    const NAME: &str = "mobilenetv3_small_100";
    type Blocks = network![
        network![Separable<16, 16, 2, Relu, Se<16, 8>>],
        network![InvertedDown<16, 72, 24, 3, 2, 1, Relu>, Inverted<24, 88, 3, 1, Relu>],
        network![Down5<24, 96, 40, 2, 24>, Keep5<40, 240, 64>, Keep5<40, 240, 64>],
        network![Down5<40, 120, 48, 1, 32>, Keep5<48, 144, 40>],
        network![Down5<48, 288, 96, 2, 72>, Keep5<96, 576, 144>, Keep5<96, 576, 144>],
        network![Widen<96, 576>],
    ];
    type Features = Const<576>;
    type Hidden = Const<1024>;
}

/// 15 blocks.
#[derive(Debug)]
pub enum Large {}

impl Layout for Large {
    const NAME: &str = "mobilenetv3_large_100";
    type Blocks = network![
        network![SeparableResidual<16, Relu>],
        network![InvertedDown<16, 64, 24, 3, 2, 1, Relu>, Inverted<24, 72, 3, 1, Relu>],
        network![Down5<24, 72, 40, 2, 24, Relu>, Keep5<40, 120, 32, Relu>, Keep5<40, 120, 32, Relu>],
        network![InvertedDown<40, 240, 80, 3, 2, 1, Hardswish>, Keep3<80, 200>, Keep3<80, 184>, Keep3<80, 184>],
        network![InvertedDown<80, 480, 112, 3, 1, 1, Hardswish, Se<480, 120>>, Keep3<112, 672, Se<672, 168>>],
        network![Down5<112, 672, 160, 2, 168>, Keep5<160, 960, 240>, Keep5<160, 960, 240>],
        network![Widen<160, 960>],
    ];
    type Features = Const<960>;
    type Hidden = Const<1280>;
}

type Se<const WIDE: usize, const SQUEEZED: usize> = SqueezeExcite<WIDE, SQUEEZED, Hardsigmoid>;
type Keep3<const C: usize, const WIDE: usize, Excite = Identity> = Inverted<C, WIDE, 3, 1, Hardswish, Excite>;
type Keep5<const C: usize, const WIDE: usize, const SQUEEZED: usize, Act = Hardswish> =
    Inverted<C, WIDE, 5, 2, Act, Se<WIDE, SQUEEZED>>;
type Down5<
    const IN: usize,
    const WIDE: usize,
    const OUT: usize,
    const STRIDE: usize,
    const SQUEEZED: usize,
    Act = Hardswish,
> = InvertedDown<IN, WIDE, OUT, 5, STRIDE, 2, Act, Se<WIDE, SQUEEZED>>;

network! {
    /// An inverted residual block: a depthwise convolution on `WIDE` channels between two 1×1 convolutions, plus the
    /// input. The defaults are MobileNetV2's.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Inverted<
        const C: usize, const WIDE: usize, const KERNEL: usize = 3, const PAD: usize = 1, Act = Relu6, Excite = Identity,
    > {
        residual {
            conv_pw: Conv2d<C, WIDE, 1>(bias = false, init = HE), bn1: BatchNorm2d<WIDE>, Act,
            conv_dw: Conv2d<WIDE, WIDE, KERNEL, 1, PAD, WIDE>(bias = false, init = DEPTHWISE), bn2: BatchNorm2d<WIDE>, Act,
            se: Excite,
            conv_pwl: Conv2d<WIDE, C, 1>(bias = false, init = HE), bn3: BatchNorm2d<C>,
        },
    }
}

network! {
    /// An [`Inverted`] block that changes the channels or has a stride, and so does not add its input.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct InvertedDown<
        const IN: usize, const WIDE: usize, const OUT: usize,
        const KERNEL: usize = 3, const STRIDE: usize = 2, const PAD: usize = 1, Act = Relu6, Excite = Identity,
    > {
        conv_pw: Conv2d<IN, WIDE, 1>(bias = false, init = HE), bn1: BatchNorm2d<WIDE>, Act,
        conv_dw: Conv2d<WIDE, WIDE, KERNEL, STRIDE, PAD, WIDE>(bias = false, init = DEPTHWISE), bn2: BatchNorm2d<WIDE>, Act,
        se: Excite,
        conv_pwl: Conv2d<WIDE, OUT, 1>(bias = false, init = HE), bn3: BatchNorm2d<OUT>,
    }
}

network! {
    /// A depthwise 3×3 convolution and a 1×1 convolution, with no activation after the second.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Separable<const IN: usize, const OUT: usize, const STRIDE: usize = 1, Act = Relu6, Excite = Identity> {
        conv_dw: Conv2d<IN, IN, 3, STRIDE, 1, IN>(bias = false, init = DEPTHWISE), bn1: BatchNorm2d<IN>, Act,
        se: Excite,
        conv_pw: Conv2d<IN, OUT, 1>(bias = false, init = HE), bn2: BatchNorm2d<OUT>,
    }
}

network! {
    /// A [`Separable`] block that keeps the shape, plus the input.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct SeparableResidual<const C: usize, Act = Relu6, Excite = Identity> {
        residual {
            conv_dw: Conv2d<C, C, 3, 1, 1, C>(bias = false, init = DEPTHWISE), bn1: BatchNorm2d<C>, Act,
            se: Excite,
            conv_pw: Conv2d<C, C, 1>(bias = false, init = HE), bn2: BatchNorm2d<C>,
        },
    }
}

network! {
    /// The 1×1 convolution between the last block and the head.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Widen<const IN: usize, const OUT: usize> {
        conv: Conv2d<IN, OUT, 1>(bias = false, init = HE), bn1: BatchNorm2d<OUT>, Hardswish,
    }
}
