//! A small convolutional network: a first model for a new set of images.

use crate::models::ConvBlocks;
use crate::prelude::*;

/// Three stages of 32, 64 and 128 channels. See [`ConvNetOf`].
pub type ConvNet<const CLASSES: usize, const CHANNELS: usize = 3> = ConvNetOf<Const<CLASSES>, CHANNELS>;

network! {
    /// Three stages of 3×3 convolutions with batch norm, and a linear head, for images of at least 4 pixels.
    ///
    /// Options: `depth = 2`, the convolutions in each stage (at least 1), and `dropout = 0.1`.
    #[model(options(depth: usize = 2, dropout: f32 = 0.1))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct ConvNetOf<
        Classes: Dim, const CHANNELS: usize = 3, const NARROW: usize = 32, const MIDDLE: usize = 64, const WIDE: usize = 128,
    > {
        stage1: ConvBlocks<Const<CHANNELS>, Const<NARROW>>(depth = depth), MaxPool2d<2>,
        stage2: ConvBlocks<Const<NARROW>, Const<MIDDLE>>(depth = depth), MaxPool2d<2>,
        stage3: ConvBlocks<Const<MIDDLE>, Const<WIDE>>(depth = depth),
        GlobalAvgPool, Dropout(p = dropout),
        fc: LinearOf<Const<WIDE>, Classes>,
    }
}
