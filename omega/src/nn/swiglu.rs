//! The gated feed-forward layer.

use super::kit::*;
use super::{Activation, LinearOf};
use crate::shape::HasFeatures;

/// `down_proj(silu(gate_proj(x)) * up_proj(x))` over `[.., WIDTH]`, as in Llama. See [`SwiGluOf`] for its options.
pub type SwiGlu<const WIDTH: usize, const HIDDEN: usize> = SwiGluOf<Const<WIDTH>, Const<HIDDEN>>;

/// [`SwiGlu`] with axis types.
///
/// Options: `bias = false`, `activation = Activation::Silu` and `init = Initializer::FanInUniform`.
#[model(options(bias: bool = false, init: Initializer = Initializer::FanInUniform))]
#[derive(Debug)]
#[non_exhaustive]
pub struct SwiGluOf<Width: Dim, Hidden: Dim> {
    /// Makes the gates.
    #[init(bias = bias, init = init)]
    pub gate_proj: LinearOf<Width, Hidden>,
    /// Makes what they let through.
    #[init(bias = bias, init = init)]
    pub up_proj: LinearOf<Width, Hidden>,
    /// Makes the output.
    #[init(bias = bias, init = init)]
    pub down_proj: LinearOf<Hidden, Width>,
    /// The function of the gates. With a GELU, the layer is GeGLU.
    #[option(Activation::Silu)]
    pub activation: Activation,
}

impl<Width: Dim, Hidden: Dim> UntypedLayer for SwiGluOf<Width, Hidden> {
    const RULE: ShapeRule = ShapeRule::keeps(ShapePattern::ending(&[Width::EXPR]));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        self.run_fused(x, cx, Epilogue::NONE)
    }

    fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        let gates = self.activation.of(self.gate_proj.call(x.clone(), cx, Epilogue::NONE));
        self.down_proj.call(gates * self.up_proj.call(x, cx, Epilogue::NONE), cx, epilogue)
    }
}

impl<S: HasFeatures<Width>, Width: Dim, Hidden: Dim> Layer<Tensor<S>> for SwiGluOf<Width, Hidden> {
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}
