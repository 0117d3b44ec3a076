//! Random zeroing while training.

use super::kit::*;

/// While training, zeroes each element with probability `p` and scales the rest by `1 / (1 - p)`.
///
/// Options: `p = 0.5`.
#[model]
#[derive(Debug)]
pub struct Dropout {
    /// The probability that an element is zeroed.
    #[option(0.5)]
    pub p: f32,
}

impl Dropout {
    fn is_active(&self, cx: &Ctx) -> bool {
        cx.is_train() && self.p != 0.0
    }
}

impl UntypedLayer for Dropout {
    const RULE: ShapeRule = ShapeRule::ELEMENTWISE;

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        dropped(x, self.p, cx)
    }

    fn as_epilogue(&self, cx: &Ctx) -> Option<EpilogueOp<'_>> {
        (!self.is_active(cx)).then_some(EpilogueOp::Nothing)
    }
}

impl<S: Shape> Layer<Tensor<S>> for Dropout {
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}
