//! The convolutions that detectors and segmenters are made of.

use omega::prelude::*;

network! {
    /// A convolution with its batch norm and a ReLU. The defaults keep the image's size.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct ConvBlock<In: Dim, Out: Dim, const KERNEL: usize = 3, const STRIDE: usize = 1, const PAD: usize = 1> {
        conv: Conv2dOf<In, Out, KERNEL, KERNEL, STRIDE, STRIDE, PAD, PAD>(bias = false),
        bn: BatchNormOf<Out, 2>,
        Relu,
    }
}

network! {
    /// [`ConvBlock`]s in a row, of which the first changes the channels and has the stride.
    ///
    /// Options: `depth = 2`, their number (at least 1).
    #[model(options(depth: usize = 2))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct ConvBlocks<In: Dim, Out: Dim, const STRIDE: usize = 1> {
        first: ConvBlock<In, Out, 3, STRIDE>,
        rest: Vec<ConvBlock<Out, Out>>(repeat = depth.checked_sub(1).expect("the depth must be at least 1")),
    }
}
