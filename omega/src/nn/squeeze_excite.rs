//! Squeeze-and-excitation (Hu et al., 2017).

use super::kit::*;
use super::{Conv2d, Relu, Sigmoid};
use crate::shape::HasChannels;

/// Scales each channel of `[_, CHANNELS, H, W]` by a factor that follows from the means of all the channels, by way of
/// `SQUEEZED` numbers. `Act` comes between its two layers, and `Gate` after them.
#[model]
#[derive(Debug)]
pub struct SqueezeExcite<const CHANNELS: usize, const SQUEEZED: usize, Gate = Sigmoid, Act = Relu> {
    /// From the channels' means to fewer numbers.
    pub conv_reduce: Conv2d<CHANNELS, SQUEEZED, 1>,
    act: Act,
    /// From those to a number for each channel.
    pub conv_expand: Conv2d<SQUEEZED, CHANNELS, 1>,
    gate: Gate,
}

impl<const CHANNELS: usize, const SQUEEZED: usize, Gate: UntypedLayer, Act: UntypedLayer> UntypedLayer
    for SqueezeExcite<CHANNELS, SQUEEZED, Gate, Act>
{
    const RULE: ShapeRule = ShapeRule::keeps(places_of(DimExpr::of(CHANNELS), 2));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        let means = x.mean_axes(&[2, 3]);
        let squeezed = self.act.call(self.conv_reduce.call(means, cx, Epilogue::NONE), cx, Epilogue::NONE);
        x * self.gate.call(self.conv_expand.call(squeezed, cx, Epilogue::NONE), cx, Epilogue::NONE)
    }
}

impl<B, C, H, W, const CHANNELS: usize, const SQUEEZED: usize, Gate: UntypedLayer, Act: UntypedLayer>
    Layer<Tensor<(B, C, H, W)>> for SqueezeExcite<CHANNELS, SQUEEZED, Gate, Act>
where
    B: Extent,
    C: Extent,
    H: Extent,
    W: Extent,
    (B, C, H, W): HasChannels<Const<CHANNELS>>,
{
    type Out = Tensor<(B, C, H, W)>;
    forward_untyped!(Tensor<(B, C, H, W)>);
}
