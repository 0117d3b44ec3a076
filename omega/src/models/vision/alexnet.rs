//! AlexNet in its one-tower form (Krizhevsky, 2014), with torchvision's parameter names.

use crate::prelude::*;

/// AlexNet, for images of at least 63 pixels.
pub type AlexNet<const CLASSES: usize = 1000, const CHANNELS: usize = 3> =
    AlexNetOf<Const<CLASSES>, CHANNELS>;
/// An AlexNet for images of about 32 pixels: its first convolution keeps their size, and its head is small.
pub type CifarAlexNet<const CLASSES: usize = 10, const CHANNELS: usize = 3> =
    AlexNetOf<Const<CLASSES>, CHANNELS, 5, 1, 3, Const<2304>, 512>;

network! {
    /// [`AlexNet`] with any first convolution. Its head takes the `Flat` numbers of `GRID` by `GRID` cells.
    ///
    /// Options: `dropout = 0.5`.
    #[model(options(dropout: f32 = 0.5))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct AlexNetOf<
        Classes: Dim, const CHANNELS: usize = 3, const KERNEL: usize = 11, const STRIDE: usize = 4,
        const GRID: usize = 6, Flat: Dim = Const<9216>, const HIDDEN: usize = 4096,
    > {
        features: {
            Conv2d<CHANNELS, 64, KERNEL, STRIDE, 2>, Relu, MaxPool2d<3, 2>,
            Conv2d<64, 192, 5, 1, 2>, Relu, MaxPool2d<3, 2>,
            Conv2d<192, 384, 3, 1, 1>, Relu,
            Conv2d<384, 256, 3, 1, 1>, Relu,
            Conv2d<256, 256, 3, 1, 1>, Relu, MaxPool2d<3, 2>,
        },
        AdaptiveAvgPool2d<GRID>, Flatten,
        classifier: {
            Dropout(p = dropout), LinearOf<Flat, Const<HIDDEN>>, Relu,
            Dropout(p = dropout), Linear<HIDDEN, HIDDEN>, Relu,
            LinearOf<Const<HIDDEN>, Classes>,
        },
    }
}
