//! Batch norm, over axis 1.

use omega_kernels::ops::batch_norm::{self, BatchNorm, Running, Saved};
use omega_kernels::ops::matmul::{Epilogue, finish_channels};
use omega_kernels::{Array, DType, Dims};

use super::Fused;
use super::matmul::{before_epilogue, epilogue};
use crate::error::OrPanic;
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, apply, apply_with_state, as_one, given};
use crate::tensor::DynTensor;

/// The parameters and the epsilon of a batch norm.
#[derive(Clone, Copy, Debug)]
pub struct BatchNormParams<'a> {
    /// One factor per channel.
    pub weight: Option<&'a DynTensor>,
    /// One term per channel.
    pub bias: Option<&'a DynTensor>,
    /// What is added to the variance.
    pub eps: f32,
}

/// The averages that training moves and that inference uses.
#[derive(Debug)]
pub struct RunningStats<'a> {
    /// One mean per channel.
    pub mean: &'a mut DynTensor,
    /// One variance per channel.
    pub variance: &'a mut DynTensor,
    /// The weight of each new batch.
    pub momentum: f32,
}

impl BatchNormParams<'_> {
    /// The scale and the shift per channel that normalise with fixed statistics.
    #[track_caller]
    pub(crate) fn folded(self, mean: &DynTensor, variance: &DynTensor) -> [DynTensor; 2] {
        let scale = (variance + self.eps).rsqrt().affine(self.weight, None);
        let shift = (-(mean * &scale)).affine(None, self.bias);
        [scale, shift]
    }
}

fn other_axes(rank: usize) -> Dims {
    (0..rank).filter(|&axis| axis != 1).collect()
}

/// The inputs are `x`, the weight, the bias and the residual. The state is the running mean and variance.
#[derive(Debug)]
struct Training {
    epsilon: f32,
    momentum: f32,
    relu: bool,
    has_residual: bool,
}

impl Training {
    fn with<'a>(&self, weight: Option<&'a Array>, bias: Option<&'a Array>) -> BatchNorm<'a> {
        BatchNorm { weight, bias, epsilon: self.epsilon, relu: self.relu }
    }
}

impl Op for Training {
    fn name(&self) -> &'static str {
        "batch_norm"
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let (x, residual, norm) =
            (pass.input(0), pass.optional(3), self.with(pass.optional(1), pass.optional(2)));
        let running = match pass.state() {
            [mean, variance] => Some(Running { mean, variance, momentum: self.momentum }),
            _ => None,
        };
        let (y, stats) = batch_norm::batch_norm(x, residual, norm, running)?;
        (0..3).for_each(|i| pass.save_input(i));
        pass.save_extra(&stats);
        if self.relu {
            pass.save_output();
        }
        Ok(y)
    }

    /// The kernel does this step itself.
    fn before_backward(&self, pass: &mut Backward<'_>, grad: DynTensor) -> DynTensor {
        if pass.is_recorded() { before_epilogue(pass, grad, self.relu) } else { grad }
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        if pass.is_recorded() {
            return pass.through(grad, |inputs| {
                let (x, axes) = (inputs.required(0), other_axes(grad.rank()));
                let [weight, bias] =
                    [1, 2].map(|i| inputs.optional(i).map(|param| param.per_channel(x.rank())));
                x.centred(&axes).standardised(&axes, self.epsilon).affine(weight.as_ref(), bias.as_ref())
            });
        }
        let (input, output) = (pass.input(0), self.relu.then(|| pass.output().array));
        let saved = Saved { input: &input.array, output: output.as_ref(), stats: pass.extra() };
        let norm = self.with(pass.array(1), pass.array(2));
        let (grads, residual) = batch_norm::batch_norm_grad(&grad.array, saved, norm, self.has_residual)?;
        pass.give_array(0, grads.input);
        pass.give_array(1, grads.weight);
        pass.give_array(2, grads.bias);
        pass.give_array(3, residual);
        Ok(())
    }
}

/// The inputs are `x`, the scale, the shift and the residual.
#[derive(Debug)]
struct ScaleChannels {
    relu: bool,
}

impl Op for ScaleChannels {
    fn name(&self) -> &'static str {
        "scale_channels"
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        finish_channels(pass.input(0), Epilogue { scale: pass.optional(1), ..epilogue(pass, self.relu) })
    }

    fn before_backward(&self, pass: &mut Backward<'_>, grad: DynTensor) -> DynTensor {
        before_epilogue(pass, grad, self.relu)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let axes = other_axes(grad.rank());
        pass.give(0, || grad * pass.input(1).per_channel(grad.rank()));
        pass.give(1, || (grad * pass.input(0)).sum_axes(&axes).reshape(pass.dims(1)));
        pass.give(2, || grad.sum_axes(&axes).reshape(pass.dims(2)));
        Ok(())
    }
}

impl DynTensor {
    /// Normalises each channel of `[batch, channels, ..]` of `f32` by this batch's statistics, as in training.
    #[must_use]
    #[track_caller]
    pub fn batch_norm(
        &self,
        params: BatchNormParams<'_>,
        running: Option<RunningStats<'_>>,
        fused: Fused<'_>,
    ) -> Self {
        let inputs = [Some(self), params.weight, params.bias, fused.residual];
        let momentum = running.as_ref().map_or(0.0, |running| running.momentum);
        let op = Training {
            epsilon: params.eps,
            momentum,
            relu: fused.relu,
            has_residual: fused.residual.is_some(),
        };
        match running {
            Some(running) => {
                apply_with_state(op, &inputs, &mut [&mut running.mean.array, &mut running.variance.array])
            }
            None => apply(op, &inputs),
        }
    }

    /// Normalises each channel of `[batch, channels, ..]` of `f32` by the given statistics, as in inference.
    #[must_use]
    #[track_caller]
    pub fn batch_norm_with(
        &self,
        mean: &Self,
        variance: &Self,
        params: BatchNormParams<'_>,
        fused: Fused<'_>,
    ) -> Self {
        let (eps, relu) = (params.eps, fused.relu);
        let inputs = [Some(self), params.weight, params.bias, fused.residual, Some(mean), Some(variance)];
        if let Some(output) = as_one(
            "batch_norm",
            || OpKind::BatchNorm { epsilon: eps, relu }.into(),
            &inputs,
            move |x| {
                let params = BatchNormParams { weight: x[1], bias: x[2], eps };
                given(x, 0).batch_norm_with(given(x, 4), given(x, 5), params, Fused { residual: x[3], relu })
            },
        ) {
            return output;
        }
        self.array.check_axis(1).or_panic("batch_norm");
        assert!(
            mean.raw_dims() == &self.raw_dims()[1..2],
            "batch_norm: the input {:?} does not have {:?} channels",
            self.raw_dims(),
            mean.raw_dims()
        );
        self.check_dtype("batch_norm", "input", DType::F32);
        for (role, given) in [("variance", Some(variance)), ("weight", params.weight), ("bias", params.bias)]
        {
            let dims = given.map_or(mean.raw_dims(), Self::raw_dims);
            assert!(
                dims == mean.raw_dims(),
                "batch_norm: the {role} must have the shape {:?}, not {dims:?}",
                mean.raw_dims()
            );
        }
        let [scale, shift] = params.folded(mean, variance);
        self.scale_channels([&scale, &shift], fused)
    }

    /// Multiplies each channel by its `scale` and adds its `shift`.
    #[track_caller]
    pub(crate) fn scale_channels(&self, [scale, shift]: [&Self; 2], fused: Fused<'_>) -> Self {
        apply(ScaleChannels { relu: fused.relu }, &[Some(self), Some(scale), Some(shift), fused.residual])
    }

    /// One value per channel, shaped to broadcast along axis 1 of a tensor with `rank` axes.
    #[track_caller]
    pub(crate) fn per_channel(&self, rank: usize) -> Self {
        self.reshape(&(1..rank).map(|axis| if axis == 1 { self.raw_len() } else { 1 }).collect::<Dims>())
    }
}
