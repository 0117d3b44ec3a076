//! The convolutions between an image of `SIZE` pixels and a grid of `GRID` cells.
//!
//! The two sizes decide the number of stages, so between the stages the sides are named axes.

use super::Squares;
use crate::prelude::*;

type Maps<const CHANNELS: usize> = Tensor<shape![Batch, CHANNELS, Height, Width]>;

const fn halves_twice_or_more_to(size: usize, grid: usize) -> bool {
    grid > 0 && size.is_multiple_of(4 * grid) && (size / grid).is_power_of_two()
}

/// The halvings beyond the two that every coder has.
fn further_halvings(size: usize, grid: usize) -> usize {
    (size / grid).ilog2() as usize - 2
}

fn with_named_sides<const CHANNELS: usize, const SIZE: usize>(x: &Squares<CHANNELS, SIZE>) -> Maps<CHANNELS> {
    x.rename(At::<2>, Height).rename(At::<3>, Width)
}

network! {
    /// Two convolutions, plus the input.
    #[derive(Debug)]
    pub struct Residual<const WIDTH: usize> {
        residual {
            conv1: Conv2d<WIDTH, WIDTH, 3, 1, 1>(bias = false), bn1: BatchNorm2d<WIDTH>, Relu,
            conv2: Conv2d<WIDTH, WIDTH, 1>(bias = false), bn2: BatchNorm2d<WIDTH>,
        },
        Relu,
    }
}

network! {
    /// Strided convolutions, of which the first is half as wide, and then `depth` residual blocks.
    #[model(options(halvings: usize = 0, depth: usize = 0, slope: f32 = 0.0))]
    #[derive(Debug)]
    pub struct Shrink<const CHANNELS: usize, const WIDTH: usize>:
        [Batch, CHANNELS, Height, Width] -> [Batch, WIDTH, Height, Width]
    {
        first: Conv2dOf<dim![CHANNELS], dim![WIDTH / 2], 4, 4, 2, 2, 1, 1>, LeakyRelu(negative_slope = slope),
        second: Conv2dOf<dim![WIDTH / 2], dim![WIDTH], 4, 4, 2, 2, 1, 1>(bias = false),
        bn: BatchNorm2d<WIDTH>, LeakyRelu(negative_slope = slope),
        further: Vec<Halve<WIDTH>>(repeat = halvings, slope = slope),
        blocks: Vec<Residual<WIDTH>>(repeat = depth),
    }
}

network! {
    /// A further stage of [`Shrink`].
    #[model(options(slope: f32 = 0.0))]
    #[derive(Debug)]
    pub struct Halve<const WIDTH: usize> {
        conv: Conv2d<WIDTH, WIDTH, 4, 2, 1>(bias = false), bn: BatchNorm2d<WIDTH>, LeakyRelu(negative_slope = slope),
    }
}

network! {
    /// The mirror image of [`Shrink`], which ends between -1 and 1.
    #[model(options(doublings: usize = 0, depth: usize = 0))]
    #[derive(Debug)]
    pub struct Grow<const CHANNELS: usize, const WIDTH: usize>:
        [Batch, WIDTH, Height, Width] -> [Batch, CHANNELS, Height, Width]
    {
        entry: BatchNorm2d<WIDTH>, Relu,
        blocks: Vec<Residual<WIDTH>>(repeat = depth),
        further: Vec<Double<WIDTH>>(repeat = doublings),
        second: ConvTranspose2dOf<dim![WIDTH], dim![WIDTH / 2], 4, 4, 2, 2, 1, 1>(bias = false),
        bn: BatchNormOf<dim![WIDTH / 2], 2>, Relu,
        last: ConvTranspose2dOf<dim![WIDTH / 2], dim![CHANNELS], 4, 4, 2, 2, 1, 1>(init = Initializer::Normal(0.02)),
        Tanh,
    }
}

network! {
    /// A further stage of [`Grow`].
    #[derive(Debug)]
    pub struct Double<const WIDTH: usize> {
        conv: ConvTranspose2d<WIDTH, WIDTH, 4, 2, 1>(bias = false), bn: BatchNorm2d<WIDTH>, Relu,
    }
}

/// From an image to a grid of features. `slope` is that of its activations below zero.
#[model(require(halves_twice_or_more_to(SIZE, GRID)), options(depth: usize = 0, slope: f32 = 0.0))]
#[derive(Debug)]
pub struct Encoder<const CHANNELS: usize, const SIZE: usize, const GRID: usize, const WIDTH: usize> {
    #[init(halvings = further_halvings(SIZE, GRID), depth = depth, slope = slope)]
    layers: Shrink<CHANNELS, WIDTH>,
}

#[model]
impl<const CHANNELS: usize, const SIZE: usize, const GRID: usize, const WIDTH: usize>
    Encoder<CHANNELS, SIZE, GRID, WIDTH>
{
    fn forward(&self, images: Squares<CHANNELS, SIZE>, cx: &Ctx) -> Squares<WIDTH, GRID> {
        self.layers.forward(with_named_sides(&images), cx).reshape_with(&[images.raw_size(Batch)])
    }
}

/// From a grid of features, which it normalises first, to an image.
#[model(require(halves_twice_or_more_to(SIZE, GRID)), options(depth: usize = 0))]
#[derive(Debug)]
pub struct Decoder<const CHANNELS: usize, const SIZE: usize, const GRID: usize, const WIDTH: usize> {
    #[init(doublings = further_halvings(SIZE, GRID), depth = depth)]
    layers: Grow<CHANNELS, WIDTH>,
}

#[model]
impl<const CHANNELS: usize, const SIZE: usize, const GRID: usize, const WIDTH: usize>
    Decoder<CHANNELS, SIZE, GRID, WIDTH>
{
    fn forward(&self, features: Squares<WIDTH, GRID>, cx: &Ctx) -> Squares<CHANNELS, SIZE> {
        self.layers.forward(with_named_sides(&features), cx).reshape_with(&[features.raw_size(Batch)])
    }
}
