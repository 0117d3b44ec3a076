//! Two-dimensional convolution. It and its two gradients are each other's gradient rules.

use omega_kernels::Array;
use omega_kernels::ops::conv::{self, Conv, Window};
use omega_kernels::ops::matmul::Epilogue;

use super::Fused;
use super::matmul::{before_epilogue, epilogue};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::DynTensor;

/// The settings of a convolution over `N` axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConvOptions<const N: usize = 2> {
    /// The distance between windows.
    pub stride: [usize; N],
    /// The zeros added on each side.
    pub padding: [usize; N],
    /// The distance between a window's cells.
    pub dilation: [usize; N],
    /// The number of separate convolutions that the channels are divided among.
    pub groups: usize,
}

impl<const N: usize> ConvOptions<N> {
    /// A stride of 1, no padding, no dilation and one group.
    pub const fn new() -> Self {
        Self { stride: [1; N], padding: [0; N], dilation: [1; N], groups: 1 }
    }

    /// Sets the distance between windows.
    pub const fn stride(self, stride: [usize; N]) -> Self {
        Self { stride, ..self }
    }

    /// Sets the zeros added on each side.
    pub const fn padding(self, padding: [usize; N]) -> Self {
        Self { padding, ..self }
    }

    /// Sets the distance between a window's cells.
    pub const fn dilation(self, dilation: [usize; N]) -> Self {
        Self { dilation, ..self }
    }

    /// Sets the number of groups.
    pub const fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }
}

impl<const N: usize> Default for ConvOptions<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl ConvOptions {
    fn for_kernel(self) -> Conv {
        let Self { stride, padding, dilation, groups } = self;
        Conv { window: Window { stride, padding, dilation }, groups }
    }
}

/// The inputs are `x`, the weight, the bias, the residual, and a scale that is only there when nothing is tracked.
#[derive(Debug)]
struct Convolution {
    options: ConvOptions,
    relu: bool,
}

/// From the output's gradient and the weight to an image of this size.
#[derive(Debug)]
struct InputGrad {
    options: ConvOptions,
    size: [usize; 2],
}

/// From the input and the output's gradient to a weight of this size.
#[derive(Debug)]
struct WeightGrad {
    options: ConvOptions,
    size: [usize; 2],
}

fn plane(dims: &[usize]) -> [usize; 2] {
    [dims[2], dims[3]]
}

fn weight_grad(x: &DynTensor, grad: &DynTensor, options: ConvOptions, weight: &[usize]) -> DynTensor {
    apply(WeightGrad { options, size: plane(weight) }, &[Some(x), Some(grad)])
}

impl Op for Convolution {
    fn name(&self) -> &'static str {
        "conv2d"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Conv { options: self.options, relu: self.relu }.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let epilogue = Epilogue { scale: pass.optional(4), ..epilogue(pass, self.relu) };
        conv::conv(pass.input(0), pass.input(1), self.options.for_kernel(), epilogue, pass.precision())
    }

    fn before_backward(&self, pass: &mut Backward<'_>, grad: DynTensor) -> DynTensor {
        before_epilogue(pass, grad, self.relu)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let grad = grad.channels_last();
        pass.give(2, || grad.sum_axes(&[0, 2, 3]).reshape(pass.dims(2)));
        pass.give(1, || weight_grad(&pass.input(0), &grad, self.options, pass.dims(1)));
        pass.give(0, || grad.spread_to(&pass.input(1), self.options, plane(pass.dims(0))));
        Ok(())
    }
}

impl Op for InputGrad {
    fn name(&self) -> &'static str {
        "conv_transpose2d"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::ConvTranspose(self.options).into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_factors();
        conv::conv_input_grad(
            pass.input(0),
            pass.input(1),
            self.options.for_kernel(),
            self.size,
            pass.precision(),
        )
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let grad = grad.channels_last();
        pass.give(0, || grad.conv2d(&pass.input(1), None, self.options, Fused::NONE));
        pass.give(1, || weight_grad(&grad, &pass.input(0), self.options, pass.dims(1)));
        Ok(())
    }
}

impl Op for WeightGrad {
    fn name(&self) -> &'static str {
        "conv2d_weight_grad"
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_factors();
        conv::conv_weight_grad(
            pass.input(0),
            pass.input(1),
            self.options.for_kernel(),
            self.size,
            pass.precision(),
        )
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(0, || pass.input(1).spread_to(grad, self.options, plane(pass.dims(0))));
        pass.give(1, || pass.input(0).conv2d(grad, None, self.options, Fused::NONE));
        Ok(())
    }
}

impl DynTensor {
    /// Slides `weight`, `[out, in / groups, height, width]`, over `[batch, in, height, width]` of `f32`.
    #[must_use]
    #[track_caller]
    pub fn conv2d(&self, weight: &Self, bias: Option<&Self>, options: ConvOptions, fused: Fused<'_>) -> Self {
        apply(
            Convolution { options, relu: fused.relu },
            &[Some(self), Some(weight), bias, fused.residual, None],
        )
    }

    /// A convolution whose channels are multiplied by `scale` before `shift` is added, as a batch norm outside
    /// training does.
    #[track_caller]
    pub fn conv2d_scaled(
        &self,
        weight: &Self,
        [scale, shift]: [&Self; 2],
        options: ConvOptions,
        fused: Fused<'_>,
    ) -> Self {
        let inputs = [Some(self), Some(weight), Some(shift), fused.residual, Some(scale)];
        if inputs.iter().flatten().any(|input| input.is_tracked()) {
            return self.conv2d(weight, None, options, Fused::NONE).scale_channels([scale, shift], fused);
        }
        apply(Convolution { options, relu: fused.relu }, &inputs)
    }

    /// The transposed convolution: the gradient of a [`conv2d`](Self::conv2d) whose input had this size.
    #[track_caller]
    pub(crate) fn spread_to(&self, weight: &Self, options: ConvOptions, size: [usize; 2]) -> Self {
        apply(InputGrad { options, size }, &[Some(self), Some(weight)])
    }
}
