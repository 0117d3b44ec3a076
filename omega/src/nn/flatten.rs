//! The step from images to features.

use super::kit::*;
use crate::shape::Flat;

/// Merges every axis but the first: `[_, C, H, W]` to `[_, C * H * W]`.
#[model]
#[derive(Debug)]
pub struct Flatten;

impl UntypedLayer for Flatten {
    const RULE: ShapeRule =
        ShapeRule::maps(ShapePattern::starting(&[ANY, ANY]), &[Axis::Keep(0), Axis::Flatten(1)]);

    fn run(&self, x: DynTensor, _: &Ctx) -> DynTensor {
        x.flatten()
    }
}

impl<S: Flat> Layer<Tensor<S>> for Flatten {
    type Out = Tensor<S::Out>;
    forward_untyped!(Tensor<S>);
}
