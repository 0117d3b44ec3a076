//! Normalisation over the last axis.

use super::kit::*;
use crate::shape::{HasFeatures, HasLast};

/// Gives the last axis mean 0 and variance 1, then scales and shifts it. See [`LayerNormOf`] for its options.
pub type LayerNorm<const WIDTH: usize> = LayerNormOf<Const<WIDTH>>;

/// [`LayerNorm`] with an axis type.
///
/// Options: `eps = 1e-5` and `bias = true`.
#[model(options(bias: bool = true))]
#[derive(Debug)]
#[non_exhaustive]
pub struct LayerNormOf<Width: Dim> {
    /// The scale.
    #[init(constant = 1.0)]
    pub weight: Param<(Width,)>,
    /// The shift.
    #[init(if = bias)]
    pub bias: Option<Param<(Width,)>>,
    /// What is added to the variance.
    #[option(1e-5)]
    pub eps: f32,
}

impl<Width: Dim> UntypedLayer for LayerNormOf<Width> {
    const RULE: ShapeRule = ShapeRule::keeps(ShapePattern::ending(&[Width::EXPR]));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        x.layer_norm(Some(&self.weight.as_dyn().get(cx)), optional(&self.bias, cx).as_ref(), self.eps)
    }
}

impl<S: HasFeatures<Width>, Width: Dim> Layer<Tensor<S>> for LayerNormOf<Width> {
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}

/// [`LayerNorm`] with no scale and no shift of its own, for a model that computes them from a condition.
///
/// Options: `eps = 1e-5`.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct PlainLayerNorm {
    /// What is added to the variance.
    #[option(1e-5)]
    pub eps: f32,
}

impl UntypedLayer for PlainLayerNorm {
    const RULE: ShapeRule = ShapeRule::keeps(ShapePattern::ending(&[ANY]));

    fn run(&self, x: DynTensor, _: &Ctx) -> DynTensor {
        x.layer_norm(None, None, self.eps)
    }
}

impl<S: HasLast> Layer<Tensor<S>> for PlainLayerNorm {
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}

/// Divides the last axis by the root of its mean square, then scales it. See [`RmsNormOf`] for its options.
pub type RmsNorm<const WIDTH: usize> = RmsNormOf<Const<WIDTH>>;

/// [`RmsNorm`] with an axis type.
///
/// Options: `eps = f32::EPSILON` and `zero_centered = false`.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct RmsNormOf<Width: Dim> {
    /// The scale.
    #[init(constant = if zero_centered { 0.0 } else { 1.0 })]
    pub weight: Param<(Width,)>,
    /// What is added to the mean square.
    #[option(f32::EPSILON)]
    pub eps: f32,
    /// Whether the scale is one plus the weight, as in Gemma.
    #[option(false)]
    pub zero_centered: bool,
}

impl<Width: Dim> UntypedLayer for RmsNormOf<Width> {
    const RULE: ShapeRule = ShapeRule::keeps(ShapePattern::ending(&[Width::EXPR]));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        let weight = self.weight.as_dyn().get(cx);
        x.rms_norm(Some(&if self.zero_centered { weight + 1.0 } else { weight }), self.eps)
    }
}

impl<S: HasFeatures<Width>, Width: Dim> Layer<Tensor<S>> for RmsNormOf<Width> {
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}
