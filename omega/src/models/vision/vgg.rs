//! VGG networks (Simonyan and Zisserman, 2014), with torchvision's parameter names.

use super::HE;
use crate::prelude::*;

/// The VGG of 11 layers.
pub type Vgg11<const CLASSES: usize = 1000, const CHANNELS: usize = 3> =
    VggOf<Features11<CHANNELS>, Const<CLASSES>>;
/// The VGG of 16 layers.
pub type Vgg16<const CLASSES: usize = 1000, const CHANNELS: usize = 3> =
    VggOf<Features16<CHANNELS>, Const<CLASSES>>;
/// A VGG for images of 32 pixels, of which the convolutions leave one. Its head is small to match.
pub type CifarVgg<Features, const CLASSES: usize = 10> = VggOf<Features, Const<CLASSES>, 1, Const<512>, 512>;

network! {
    /// A VGG for images of at least 32 pixels. Its head takes the `Flat` numbers of `GRID` by `GRID` cells.
    ///
    /// Options: `dropout = 0.5`.
    #[model(options(dropout: f32 = 0.5))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct VggOf<
        Features, Classes: Dim, const GRID: usize = 7, Flat: Dim = Const<25088>, const HIDDEN: usize = 4096,
    > {
        features: Features,
        AdaptiveAvgPool2d<GRID>, Flatten,
        classifier: {
            LinearOf<Flat, Const<HIDDEN>>, Relu, Dropout(p = dropout),
            Linear<HIDDEN, HIDDEN>, Relu, Dropout(p = dropout),
            LinearOf<Const<HIDDEN>, Classes>,
        },
    }
}

type Conv<const IN: usize, const OUT: usize> = Conv2d<IN, OUT, 3, 1, 1>;

network! {
    /// The 8 convolutions of [`Vgg11`].
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Features11<const CHANNELS: usize = 3> {
        Conv<CHANNELS, 64>(init = HE), Relu, MaxPool2d<2>,
        Conv<64, 128>(init = HE), Relu, MaxPool2d<2>,
        Conv<128, 256>(init = HE), Relu, Conv<256, 256>(init = HE), Relu, MaxPool2d<2>,
        Conv<256, 512>(init = HE), Relu, Conv<512, 512>(init = HE), Relu, MaxPool2d<2>,
        Conv<512, 512>(init = HE), Relu, Conv<512, 512>(init = HE), Relu, MaxPool2d<2>,
    }
}

network! {
    /// The 13 convolutions of [`Vgg16`].
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Features16<const CHANNELS: usize = 3> {
        Conv<CHANNELS, 64>(init = HE), Relu, Conv<64, 64>(init = HE), Relu, MaxPool2d<2>,
        Conv<64, 128>(init = HE), Relu, Conv<128, 128>(init = HE), Relu, MaxPool2d<2>,
        Conv<128, 256>(init = HE), Relu, Conv<256, 256>(init = HE), Relu, Conv<256, 256>(init = HE), Relu, MaxPool2d<2>,
        Conv<256, 512>(init = HE), Relu, Conv<512, 512>(init = HE), Relu, Conv<512, 512>(init = HE), Relu, MaxPool2d<2>,
        Conv<512, 512>(init = HE), Relu, Conv<512, 512>(init = HE), Relu, Conv<512, 512>(init = HE), Relu, MaxPool2d<2>,
    }
}
