//! Layer norm and RMS norm, over the last axis.

use omega_kernels::ops::layer_norm::{self, LayerNorm};
use omega_kernels::{Array, DType, Precision};

use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::DynTensor;

/// The inputs are `x`, the weight and the bias.
#[derive(Debug)]
struct RowNorm {
    epsilon: f32,
    centred: bool,
}

impl RowNorm {
    fn with<'a>(
        &self,
        weight: Option<&'a Array>,
        bias: Option<&'a Array>,
        precision: Precision,
    ) -> LayerNorm<'a> {
        LayerNorm { weight, bias, epsilon: self.epsilon, centred: self.centred, precision }
    }

    #[track_caller]
    fn plain(&self, x: &DynTensor, weight: Option<&DynTensor>, bias: Option<&DynTensor>) -> DynTensor {
        let axes = [x.last_axis(self.name())];
        let x = if self.centred { x.centred(&axes) } else { x.clone() };
        x.standardised(&axes, self.epsilon).affine(weight, bias)
    }

    #[track_caller]
    fn run(self, x: &DynTensor, weight: Option<&DynTensor>, bias: Option<&DynTensor>) -> DynTensor {
        if x.dtype() == DType::F32 {
            apply(self, &[Some(x), weight, bias])
        } else {
            self.plain(x, weight, bias)
        }
    }
}

impl Op for RowNorm {
    fn name(&self) -> &'static str {
        if self.centred { "layer_norm" } else { "rms_norm" }
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::RowNorm { epsilon: self.epsilon, centred: self.centred }.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let (y, stats) = layer_norm::layer_norm(
            pass.input(0),
            self.with(pass.optional(1), pass.optional(2), pass.precision()),
        )?;
        pass.save_inputs();
        pass.save_extra(&stats);
        Ok(y)
    }

    fn adds_earlier_gradient(&self) -> bool {
        true
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        if pass.is_recorded() {
            return pass.through(grad, |inputs| {
                self.plain(inputs.required(0), inputs.optional(1), inputs.optional(2))
            });
        }
        let norm = self.with(pass.array(1), pass.array(2), pass.precision());
        let grads = layer_norm::layer_norm_grad(
            &grad.array,
            &pass.input(0).array,
            pass.extra(),
            norm,
            pass.earlier(),
        )?;
        pass.give_array(0, grads.input);
        pass.give_array(1, grads.weight);
        pass.give_array(2, grads.bias);
        Ok(())
    }
}

impl DynTensor {
    /// Gives the last axis mean 0 and variance 1, then multiplies by `weight` and adds `bias`.
    #[must_use]
    #[track_caller]
    pub fn layer_norm(&self, weight: Option<&Self>, bias: Option<&Self>, epsilon: f32) -> Self {
        RowNorm { epsilon, centred: true }.run(self, weight, bias)
    }

    /// Divides the last axis by the root of its mean square, then multiplies by `weight`.
    #[must_use]
    #[track_caller]
    pub fn rms_norm(&self, weight: Option<&Self>, epsilon: f32) -> Self {
        RowNorm { epsilon, centred: false }.run(self, weight, None)
    }

    /// Divided by the root of the mean square over `axes`.
    #[track_caller]
    pub(super) fn standardised(&self, axes: &[usize], epsilon: f32) -> Self {
        self * (self.square().mean_axes(axes) + epsilon).rsqrt()
    }

    #[track_caller]
    pub(crate) fn affine(mut self, weight: Option<&Self>, bias: Option<&Self>) -> Self {
        if let Some(weight) = weight {
            self *= weight;
        }
        if let Some(bias) = bias {
            self += bias;
        }
        self
    }
}
