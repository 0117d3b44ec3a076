//! The fully connected layer.

use super::kit::*;
use crate::shape::HasFeatures;

/// `x · weightᵀ + bias` over the last axis: `[.., IN]` to `[.., OUT]`. See [`LinearOf`] for its options.
pub type Linear<const IN: usize, const OUT: usize> = LinearOf<Const<IN>, Const<OUT>>;

/// [`Linear`] with axis types: `LinearOf<dim![D], dim![4 * D]>`.
///
/// Options: `bias = true`, and `init` and `bias_init`, both [`Initializer::FanInUniform`].
#[model(options(
    bias: bool = true,
    init: Initializer = Initializer::FanInUniform,
    bias_init: Initializer = Initializer::FanInUniform,
))]
#[derive(Debug)]
#[non_exhaustive]
pub struct LinearOf<In: Dim, Out: Dim> {
    /// One row for each output.
    #[init(init = init)]
    pub weight: Param<(Out, In)>,
    /// One term for each output.
    #[init(if = bias, init = bias_init, fan_in = Init::count::<(In,)>)]
    pub bias: Option<Param<(Out,)>>,
}

impl<In: Dim, Out: Dim> UntypedLayer for LinearOf<In, Out> {
    const RULE: ShapeRule = ShapeRule::maps(ShapePattern::ending(&[In::EXPR]), &[Axis::Is(Out::EXPR)]);

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        self.run_fused(x, cx, Epilogue::NONE)
    }

    fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        let (weight, bias) = (self.weight.as_dyn(), optional(&self.bias, cx));
        match epilogue.affine {
            None => weight.linear(&x, bias.as_ref(), epilogue.rest, cx),
            Some(_) => epilogue.apply(weight.linear(&x, bias.as_ref(), Fused::NONE, cx)),
        }
    }
}

impl<S: HasFeatures<In>, In: Dim, Out: Dim> Layer<Tensor<S>> for LinearOf<In, Out> {
    type Out = Tensor<S::WithLast<Out>>;
    forward_untyped!(Tensor<S>);
}
