//! The step from channels to a score for each pixel and class.

use super::kit::*;

/// Moves the channels to the end, where losses and metrics look for classes: `[_, C, H, W]` to `[_, H, W, C]`.
///
/// After a convolution it copies nothing.
#[model]
#[derive(Debug)]
pub struct ClassesLast;

impl UntypedLayer for ClassesLast {
    const RULE: ShapeRule =
        ShapeRule::maps(places_of(ANY, 2), &[Axis::Keep(0), Axis::Keep(2), Axis::Keep(3), Axis::Keep(1)]);

    fn run(&self, x: DynTensor, _: &Ctx) -> DynTensor {
        x.permute(&[0, 2, 3, 1])
    }
}

impl<B: Extent, C: Extent, H: Extent, W: Extent> Layer<Tensor<(B, C, H, W)>> for ClassesLast {
    type Out = Tensor<(B, H, W, C)>;
    forward_untyped!(Tensor<(B, C, H, W)>);
}
