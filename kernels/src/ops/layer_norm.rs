//! Normalisation of the last axis: layer norm and RMS norm.

use super::{alike, as_rows, companion, holds, optional_companion, shaped};
use crate::device::on;
use crate::{Array, DType, Precision, Result, Scalar};

/// Matrices are contiguous `[rows, columns]` of `f32`; weights, biases and their gradients `[columns]`. On a
/// GPU any matrix may be bf16, and the input's gradient has the input's type.
///
/// `stats` is `[rows, 3]`: the mean as the sum of two floats, so that data far from zero keeps its digits
/// (both 0 when not centred), and `1 / sqrt(variance + epsilon)`.
pub(crate) trait Kernels {
    fn layer_norm(&self, y: &mut Array, stats: &mut Array, x: &Array, norm: LayerNorm<'_>) -> Result<()>;

    /// `grads.weight` and `grads.bias` are there when the norm's are. `earlier` has the input's type, and is added
    /// to its gradient. Deterministic.
    fn layer_norm_grad(
        &self,
        grads: &mut NormGrads,
        earlier: Option<&Array>,
        dy: &Array,
        x: &Array,
        stats: &Array,
        norm: LayerNorm<'_>,
    ) -> Result<()>;
}

/// The parameters and settings of a layer norm.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<'a> {
    /// One factor per column.
    pub weight: Option<&'a Array>,
    /// One term per column.
    pub bias: Option<&'a Array>,
    /// What is added to the variance.
    pub epsilon: f32,
    /// Whether the mean is taken out. Without that, this is RMS norm.
    pub centred: bool,
    /// That of the products which follow. It decides how the result is stored.
    pub precision: Precision,
}

/// The gradients of a norm.
#[derive(Debug)]
pub struct NormGrads {
    /// For the input.
    pub input: Array,
    /// For the weight, if there is one.
    pub weight: Option<Array>,
    /// For the bias, if there is one.
    pub bias: Option<Array>,
}

impl NormGrads {
    /// Allocates the gradients. Over an empty input, the parameters' are already zero.
    pub(super) fn allocate(x: &Array, weight: Option<&Array>, bias: Option<&Array>) -> Result<Self> {
        let allocate =
            |like: &Array| if x.is_empty() { like.full_like(Scalar::Int(0)) } else { like.allocate_alike() };
        Ok(Self {
            input: x.allocate_alike()?,
            weight: weight.map(allocate).transpose()?,
            bias: bias.map(allocate).transpose()?,
        })
    }
}

impl LayerNorm<'_> {
    /// Calls `run` with `x` as rows and the parameters checked and packed.
    fn prepared<T>(self, x: &Array, run: impl FnOnce(&Array, LayerNorm<'_>) -> Result<T>) -> Result<T> {
        holds(x, DType::F32, "input")?;
        let rows = as_rows(&x.stored())?;
        let weight = optional_companion(self.weight, x, &rows.dims()[1..], "weight")?;
        let bias = optional_companion(self.bias, x, &rows.dims()[1..], "bias")?;
        run(&rows, LayerNorm { weight: weight.as_ref(), bias: bias.as_ref(), ..self })
    }
}

/// The normalised rows, and the statistics that [`layer_norm_grad`] needs.
pub fn layer_norm(x: &Array, norm: LayerNorm<'_>) -> Result<(Array, Array)> {
    norm.prepared(x, |rows, norm| {
        let (mut y, mut stats) = (
            rows.allocate_alike_as(x.device().storage_type(norm.precision))?,
            x.allocate_beside(&[rows.dims()[0], 3], DType::F32)?,
        );
        if !y.is_empty() {
            on!(x.device()).layer_norm(&mut y, &mut stats, rows, norm)?;
        }
        Ok((y.into_f32().reshape(x.dims())?, stats))
    })
}

/// The gradients of [`layer_norm`]. The input's includes `earlier`, the gradient from its other uses.
pub fn layer_norm_grad(
    dy: &Array,
    x: &Array,
    stats: &Array,
    norm: LayerNorm<'_>,
    earlier: Option<&Array>,
) -> Result<NormGrads> {
    let as_input = |grad: &Array| {
        alike(x, grad).and_then(|()| shaped(grad, x.dims(), "gradient"))?;
        as_rows(&grad.stored())
    };
    let is_promoted = earlier.is_some_and(|earlier| !earlier.is_stored_as_bf16());
    norm.prepared(&if is_promoted { x.widened()? } else { x.clone() }, |rows, norm| {
        let (dy, stats) = (as_input(dy)?, companion(stats, x, &[rows.dims()[0], 3], "statistics")?);
        let earlier = earlier.map(|earlier| as_input(earlier)?.cast(rows.dtype)).transpose()?;
        let mut grads = NormGrads::allocate(rows, norm.weight, norm.bias)?;
        if !x.is_empty() {
            on!(x.device()).layer_norm_grad(&mut grads, earlier.as_ref(), &dy, rows, &stats, norm)?;
        }
        Ok(NormGrads { input: grads.input.into_f32().reshape(x.dims())?, ..grads })
    })
}
