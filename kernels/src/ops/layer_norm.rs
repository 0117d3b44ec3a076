//! Normalisation of the last axis: layer norm and RMS norm.

use super::{as_rows, companion, holds, optional_companion};
use crate::device::on;
use crate::{Array, DType, Result, Scalar};

/// Matrices are contiguous `[rows, columns]` of `f32`; weights, biases and their gradients `[columns]`.
///
/// `stats` is `[rows, 3]`: the mean as the sum of two floats, so that data far from zero keeps its digits
/// (both 0 when not centred), and `1 / sqrt(variance + epsilon)`.
pub(crate) trait Kernels {
    fn layer_norm(&self, y: &mut Array, stats: &mut Array, x: &Array, norm: LayerNorm<'_>) -> Result<()>;

    /// `grads.weight` and `grads.bias` are there when the norm's are. Deterministic.
    fn layer_norm_grad(
        &self,
        grads: &mut NormGrads,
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
        let rows = as_rows(x)?;
        let weight = optional_companion(self.weight, x, &rows.dims()[1..], "weight")?;
        let bias = optional_companion(self.bias, x, &rows.dims()[1..], "bias")?;
        run(&rows, LayerNorm { weight: weight.as_ref(), bias: bias.as_ref(), ..self })
    }
}

/// The normalised rows, and the statistics that [`layer_norm_grad`] needs.
pub fn layer_norm(x: &Array, norm: LayerNorm<'_>) -> Result<(Array, Array)> {
    norm.prepared(x, |rows, norm| {
        let (mut y, mut stats) =
            (rows.allocate_alike()?, x.allocate_beside(&[rows.dims()[0], 3], DType::F32)?);
        if !y.is_empty() {
            on!(x.device()).layer_norm(&mut y, &mut stats, rows, norm)?;
        }
        Ok((y.reshape(x.dims())?, stats))
    })
}

/// The gradients of [`layer_norm`].
pub fn layer_norm_grad(dy: &Array, x: &Array, stats: &Array, norm: LayerNorm<'_>) -> Result<NormGrads> {
    norm.prepared(x, |rows, norm| {
        let dy = as_rows(&companion(dy, x, x.dims(), "gradient")?)?;
        let stats = companion(stats, x, &[rows.dims()[0], 3], "statistics")?;
        let mut grads = NormGrads::allocate(rows, norm.weight, norm.bias)?;
        if !x.is_empty() {
            on!(x.device()).layer_norm_grad(&mut grads, &dy, rows, &stats, norm)?;
        }
        Ok(NormGrads { input: grads.input.reshape(x.dims())?, ..grads })
    })
}
