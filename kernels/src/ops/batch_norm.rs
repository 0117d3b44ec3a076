//! Batch norm while training, fused with a residual sum and ReLU.

use super::layer_norm::NormGrads;
use super::{companion, holds, optional_companion, shaped, twin};
use crate::device::on;
use crate::{Array, DType, Result, ensure};

/// Every array is `f32` but that, on a GPU, the images may all be bf16. Images are channels-last, so `[rows, channels]` in memory with at least two rows,
/// and their `dims()[1]` is the channels. The rest are contiguous `[channels]`, but for `stats`.
///
/// `stats` is `[3, channels]`: the mean as the sum of two floats, so that data far from zero keeps its
/// digits, and `1 / sqrt(variance + epsilon)`. Sums are deterministic.
pub(crate) trait Kernels {
    /// `y = relu(normalised * weight + bias + residual)`. Also moves `running` in place.
    fn batch_norm(
        &self,
        y: &mut Array,
        stats: &mut Array,
        running: Option<Running<'_>>,
        x: &Array,
        residual: Option<&Array>,
        norm: BatchNorm<'_>,
    ) -> Result<()>;

    /// `dresidual` is there when there was both a residual and a ReLU, and gets `dy` with the ReLU's mask.
    /// With no residual, the mask may be computed again from `saved.input` in place of reading `saved.output`.
    fn batch_norm_grad(
        &self,
        grads: &mut NormGrads,
        dresidual: Option<&mut Array>,
        dy: &Array,
        saved: Saved<'_>,
        norm: BatchNorm<'_>,
    ) -> Result<()>;
}

/// The parameters and settings of a batch norm.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm<'a> {
    /// One factor per channel.
    pub weight: Option<&'a Array>,
    /// One term per channel.
    pub bias: Option<&'a Array>,
    /// What is added to the variance.
    pub epsilon: f32,
    /// Whether negative results become 0.
    pub relu: bool,
}

/// Averages over batches. Each moves by `momentum` of the way to this batch's value.
#[derive(Debug)]
pub struct Running<'a> {
    /// The average mean.
    pub mean: &'a mut Array,
    /// The average of the variance with one less than the count as its divisor.
    pub variance: &'a mut Array,
    /// The weight of this batch.
    pub momentum: f32,
}

/// What the backward pass needs from the forward pass.
#[derive(Clone, Copy, Debug)]
pub struct Saved<'a> {
    /// The input.
    pub input: &'a Array,
    /// The output, which is there exactly when there was a ReLU.
    pub output: Option<&'a Array>,
    /// The statistics that [`batch_norm`] gave.
    pub stats: &'a Array,
}

impl BatchNorm<'_> {
    /// Calls `run` with `x` channels-last and the parameters checked and packed.
    fn prepared<T>(self, x: &Array, run: impl FnOnce(&Array, BatchNorm<'_>) -> Result<T>) -> Result<T> {
        holds(x, DType::F32, "input")?;
        let x = x.channels_last()?;
        let channels = x.dims()[1];
        ensure!(
            x.is_empty() || x.len() > channels,
            "training needs more than one value per channel, but the input is {:?}",
            x.dims()
        );
        let weight = optional_companion(self.weight, &x, &[channels], "weight")?;
        let bias = optional_companion(self.bias, &x, &[channels], "bias")?;
        run(&x, BatchNorm { weight: weight.as_ref(), bias: bias.as_ref(), ..self })
    }
}

/// Normalises axis 1 by this batch's statistics. Gives the result and those statistics.
pub fn batch_norm(
    x: &Array,
    residual: Option<&Array>,
    norm: BatchNorm<'_>,
    mut running: Option<Running<'_>>,
) -> Result<(Array, Array)> {
    let is_promoted = residual.is_some_and(|residual| !residual.is_stored_as_bf16());
    norm.prepared(&if is_promoted { x.widened()? } else { x.clone() }, |x, norm| {
        let channels = x.dims()[1];
        let residual = residual.map(|residual| twin(residual, x, "residual")).transpose()?;
        if let Some(Running { mean, variance, .. }) = &mut running {
            for average in [mean, variance] {
                **average = companion(average, x, &[channels], "running average")?;
                average.make_writable()?;
            }
        }
        let (mut y, mut stats) =
            (x.allocate_alike_as(x.stored)?, x.allocate_beside(&[3, channels], DType::F32)?);
        if !x.is_empty() {
            on!(x.device()).batch_norm(&mut y, &mut stats, running, &x.stored(), residual.as_ref(), norm)?;
        }
        Ok((y.into_f32(), stats))
    })
}

/// The gradients of [`batch_norm`] and, if it had one, the gradient of its residual.
pub fn batch_norm_grad(
    dy: &Array,
    saved: Saved<'_>,
    norm: BatchNorm<'_>,
    had_residual: bool,
) -> Result<(NormGrads, Option<Array>)> {
    ensure!(saved.output.is_some() == norm.relu, "the output must be saved exactly when there is a ReLU");
    let is_promoted = saved.output.is_some_and(|output| !output.is_stored_as_bf16());
    norm.prepared(&if is_promoted { saved.input.widened()? } else { saved.input.clone() }, |x, norm| {
        shaped(dy, x.dims(), "gradient")?;
        let unmasked = (had_residual && !norm.relu).then(|| dy.packed_in(&x.memory_order())).transpose()?;
        let dy = twin(unmasked.as_ref().unwrap_or(dy), x, "gradient")?;
        let output = saved.output.map(|output| twin(output, x, "output")).transpose()?;
        let stats = companion(saved.stats, x, &[3, x.dims()[1]], "statistics")?;
        let x = &x.stored();
        let mut grads = NormGrads::allocate(x, norm.weight, norm.bias)?;
        let mut masked = (had_residual && norm.relu).then(|| x.allocate_alike()).transpose()?;
        if !x.is_empty() {
            let saved = Saved { input: x, output: output.as_ref(), stats: &stats };
            on!(x.device()).batch_norm_grad(&mut grads, masked.as_mut(), &dy, saved, norm)?;
        }
        Ok((NormGrads { input: grads.input.into_f32(), ..grads }, masked.map(Array::into_f32).or(unmasked)))
    })
}
