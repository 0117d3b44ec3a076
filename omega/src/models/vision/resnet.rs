//! Residual networks (He et al., 2015), with the parameter names of timm and torchvision.

use super::HE;
use crate::prelude::*;

/// The ResNet of 18 layers.
pub type ResNet18<const CLASSES: usize = 1000, const CHANNELS: usize = 3> =
    ResNetOf<Depth18, Const<CLASSES>, CHANNELS>;
/// The ResNet of 34 layers.
pub type ResNet34<const CLASSES: usize = 1000, const CHANNELS: usize = 3> =
    ResNetOf<Depth34, Const<CLASSES>, CHANNELS>;
/// The ResNet of 50 layers. A block's stride is in its 3×3 convolution, as in "v1.5".
pub type ResNet50<const CLASSES: usize = 1000, const CHANNELS: usize = 3> =
    ResNetOf<Depth50, Const<CLASSES>, CHANNELS>;
/// A ResNet for images of about 32 pixels. Its first layers keep their size, which the usual ones quarter.
pub type CifarResNet<D, const CLASSES: usize = 10, const CHANNELS: usize = 3> =
    ResNetOf<D, Const<CLASSES>, CHANNELS, 3, 1, 1, Identity>;

network! {
    /// A ResNet of any [`Depth`], for images of any size. The last four parameters shape its first layers.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct ResNetOf<
        D: Depth, Classes: Dim, const CHANNELS: usize = 3,
        const KERNEL: usize = 7, const STRIDE: usize = 2, const PAD: usize = 3, Pool = MaxPool2d<3, 2, 1>,
    > {
        conv1: Conv2d<CHANNELS, 64, KERNEL, STRIDE, PAD>(bias = false, init = HE), bn1: BatchNorm2d<64>, Relu,
        maxpool: Pool,
        layer1: D::Layer1, layer2: D::Layer2, layer3: D::Layer3, layer4: D::Layer4,
        GlobalAvgPool,
        fc: LinearOf<D::Features, Classes>,
    }
}

/// The four stages of a ResNet.
pub trait Depth {
    /// What a checkpoint's `config.json` calls the architecture.
    const NAME: &str;
    /// Takes 64 channels.
    type Layer1: Module;
    /// Halves the image.
    type Layer2: Module;
    /// Halves it again.
    type Layer3: Module;
    /// Halves it once more, and gives [`Features`](Self::Features) channels.
    type Layer4: Module;
    /// The width of the head's input.
    type Features: Dim;
}

/// Stages of 2, 2, 2 and 2 basic blocks.
#[derive(Debug)]
pub enum Depth18 {}

impl Depth for Depth18 {
    const NAME: &str = "resnet18";
    type Layer1 = [Basic<64>; 2];
    type Layer2 = network![BasicDown<64, 128>, Basic<128>];
    type Layer3 = network![BasicDown<128, 256>, Basic<256>];
    type Layer4 = network![BasicDown<256, 512>, Basic<512>];
    type Features = Const<512>;
}

/// Stages of 3, 4, 6 and 3 basic blocks.
#[derive(Debug)]
pub enum Depth34 {}

impl Depth for Depth34 {
    const NAME: &str = "resnet34";
    type Layer1 = [Basic<64>; 3];
    type Layer2 = Four<BasicDown<64, 128>, Basic<128>>;
    type Layer3 = Six<BasicDown<128, 256>, Basic<256>>;
    type Layer4 = Three<BasicDown<256, 512>, Basic<512>>;
    type Features = Const<512>;
}

/// Stages of 3, 4, 6 and 3 bottleneck blocks.
#[derive(Debug)]
pub enum Depth50 {}

impl Depth for Depth50 {
    const NAME: &str = "resnet50";
    type Layer1 = Three<BottleneckDown<64, 64, 256, 1>, Bottleneck<256, 64>>;
    type Layer2 = Four<BottleneckDown<256, 128, 512, 2>, Bottleneck<512, 128>>;
    type Layer3 = Six<BottleneckDown<512, 256, 1024, 2>, Bottleneck<1024, 256>>;
    type Layer4 = Three<BottleneckDown<1024, 512, 2048, 2>, Bottleneck<2048, 512>>;
    type Features = Const<2048>;
}

// The checkpoints number a stage's blocks in one row, though the first is of another kind.
type Three<First, Next> = network![First, Next, Next];
type Four<First, Next> = network![First, Next, Next, Next];
type Six<First, Next> = network![First, Next, Next, Next, Next, Next];

network! {
    /// Two 3×3 convolutions, plus the input.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Basic<const C: usize> {
        residual {
            conv1: Conv2d<C, C, 3, 1, 1>(bias = false, init = HE), bn1: BatchNorm2d<C>, Relu,
            conv2: Conv2d<C, C, 3, 1, 1>(bias = false, init = HE), bn2: BatchNorm2d<C>,
        },
        Relu,
    }
}

network! {
    /// A [`Basic`] block that halves the image and changes its channels.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct BasicDown<const IN: usize, const OUT: usize> {
        residual {
            conv1: Conv2d<IN, OUT, 3, 2, 1>(bias = false, init = HE), bn1: BatchNorm2d<OUT>, Relu,
            conv2: Conv2d<OUT, OUT, 3, 1, 1>(bias = false, init = HE), bn2: BatchNorm2d<OUT>,
        } + { downsample: Projection<IN, OUT, 2> },
        Relu,
    }
}

network! {
    /// A 3×3 convolution on `INNER` channels between two 1×1 convolutions, plus the input.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Bottleneck<const C: usize, const INNER: usize> {
        residual {
            conv1: Conv2d<C, INNER, 1>(bias = false, init = HE), bn1: BatchNorm2d<INNER>, Relu,
            conv2: Conv2d<INNER, INNER, 3, 1, 1>(bias = false, init = HE), bn2: BatchNorm2d<INNER>, Relu,
            conv3: Conv2d<INNER, C, 1>(bias = false, init = HE), bn3: BatchNorm2d<C>,
        },
        Relu,
    }
}

network! {
    /// A [`Bottleneck`] that changes the channels, and has a stride.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct BottleneckDown<const IN: usize, const INNER: usize, const OUT: usize, const STRIDE: usize> {
        residual {
            conv1: Conv2d<IN, INNER, 1>(bias = false, init = HE), bn1: BatchNorm2d<INNER>, Relu,
            conv2: Conv2d<INNER, INNER, 3, STRIDE, 1>(bias = false, init = HE), bn2: BatchNorm2d<INNER>, Relu,
            conv3: Conv2d<INNER, OUT, 1>(bias = false, init = HE), bn3: BatchNorm2d<OUT>,
        } + { downsample: Projection<IN, OUT, STRIDE> },
        Relu,
    }
}

network! {
    /// The shortcut of a block that changes its input's shape.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Projection<const IN: usize, const OUT: usize, const STRIDE: usize> {
        Conv2d<IN, OUT, 1, STRIDE>(bias = false, init = HE), BatchNorm2d<OUT>,
    }
}
