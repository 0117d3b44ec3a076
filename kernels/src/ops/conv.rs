//! Two-dimensional convolution and its two gradients.

use super::matmul::Epilogue;
use super::moves::channels_last_order;
use super::{alike, holds, ranked, shaped};
use crate::array::Layout;
use crate::device::on;
use crate::items::MapItems;
use crate::{Array, DType, Precision, Result, Scalar, ensure};

/// Every array is `f32` and channels-last: images are `[batch, height, width, channels]` in memory, and
/// weights `[out_channels, height, width, in_channels / groups]`.
///
/// Where a device [stores bf16](crate::Device::stores_bf16), both factors are bf16 and so is the input's gradient. The
/// output may be either.
pub(crate) trait Kernels {
    fn conv(
        &self,
        y: &mut Array,
        x: &Array,
        weight: &Array,
        shape: &ConvShape,
        epilogue: Epilogue<'_>,
    ) -> Result<()>;

    /// Cells that no window covers get 0.
    fn conv_input_grad(&self, dx: &mut Array, dy: &Array, weight: &Array, shape: &ConvShape) -> Result<()>;

    /// Deterministic.
    fn conv_weight_grad(&self, dweight: &mut Array, x: &Array, dy: &Array, shape: &ConvShape) -> Result<()>;
}

/// How a window moves over height and width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The distance between windows.
    pub stride: [usize; 2],
    /// The cells added on each side.
    pub padding: [usize; 2],
    /// The distance between a window's cells.
    pub dilation: [usize; 2],
}

impl Default for Window {
    fn default() -> Self {
        Self { stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }
}

impl Window {
    /// How many windows of size `kernel` fit along each axis of `input`.
    pub fn output(&self, input: [usize; 2], kernel: [usize; 2]) -> Result<[usize; 2]> {
        let Self { stride, padding, dilation } = *self;
        let (positive, limit) = ([kernel, stride, dilation].concat(), i32::MAX as usize);
        ensure!(
            positive.iter().all(|n| (1..=limit).contains(n)) && padding.iter().all(|&n| n <= limit),
            "the kernel {kernel:?}, stride {stride:?} and dilation {dilation:?} must be at least 1, and they and \
             the padding {padding:?} at most {limit}"
        );
        let reach = [0, 1].map_items(|i| dilation[i] * (kernel[i] - 1) + 1);
        let padded = [0, 1].map_items(|i| input[i] + 2 * padding[i]);
        ensure!(
            reach[0] <= padded[0] && reach[1] <= padded[1],
            "a window that spans {reach:?} does not fit in {input:?} with padding {padding:?}"
        );
        Ok([0, 1].map_items(|i| (padded[i] - reach[i]) / stride[i] + 1))
    }
}

/// The settings of a convolution that its arrays' sizes do not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// How the kernel moves.
    pub window: Window,
    /// The number of separate convolutions that the channels are divided among.
    pub groups: usize,
}

/// Everything about one convolution but its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ConvShape {
    pub batch: usize,
    pub in_channels: usize,
    pub out_channels: usize,
    pub groups: usize,
    pub input: [usize; 2],
    pub kernel: [usize; 2],
    pub output: [usize; 2],
    pub window: Window,
    pub precision: Precision,
}

impl ConvShape {
    fn new(
        x: [usize; 4],
        weight: [usize; 4],
        Conv { window, groups }: Conv,
        precision: Precision,
    ) -> Result<Self> {
        let ([batch, in_channels, input @ ..], [out_channels, per_group, kernel @ ..]) = (x, weight);
        ensure!(
            groups > 0 && out_channels % groups == 0,
            "{out_channels} output channels cannot be divided among {groups} groups"
        );
        ensure!(
            per_group.checked_mul(groups) == Some(in_channels),
            "the weight {weight:?} in {groups} group(s) expects {} channels, but the input {x:?} has {in_channels}",
            per_group.saturating_mul(groups)
        );
        let output = window.output(input, kernel)?;
        Ok(Self { batch, in_channels, out_channels, groups, input, kernel, output, window, precision })
    }

    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// The places in the output, over the whole batch.
    pub fn pixels(&self) -> usize {
        self.batch * self.output[0] * self.output[1]
    }

    /// An operand as back ends take it.
    fn factor(&self, operand: &Array) -> Result<Array> {
        let stored = operand.device().storage_type(self.precision);
        operand.stored_as(stored)?.channels_last()?.into_factor(self.precision)
    }

    fn output_dims(&self) -> [usize; 4] {
        [self.batch, self.out_channels, self.output[0], self.output[1]]
    }
}

pub(super) fn allocate_image(dims: [usize; 4], dtype: DType, beside: &Array) -> Result<Array> {
    Array::allocate(Layout::ordered(&dims, &channels_last_order(4)), dtype, beside.device())
}

fn check_pair(a: &Array, b: &Array) -> Result<()> {
    holds(a, DType::F32, "input")?;
    alike(a, b)
}

/// Slides `weight`, `[out, in / groups, height, width]`, over `x`, `[batch, in, height, width]`.
pub fn conv(
    x: &Array,
    weight: &Array,
    conv: Conv,
    epilogue: Epilogue<'_>,
    precision: Precision,
) -> Result<Array> {
    check_pair(x, weight)?;
    let shape = ConvShape::new(ranked(x, "input")?, ranked(weight, "weight")?, conv, precision)?;
    let layout = Layout::ordered(&shape.output_dims(), &channels_last_order(4));
    let mut y = epilogue.allocate(layout, x.device(), precision)?;
    epilogue.prepared(&mut y, shape.out_channels, |y, epilogue| {
        if x.is_empty() {
            return epilogue.finish_zeros(y, shape.out_channels);
        }
        on!(x.device()).conv(y, &shape.factor(x)?, &shape.factor(weight)?, &shape, epilogue)
    })?;
    Ok(y)
}

/// The gradient for an input of the given height and width. This is also the transposed convolution.
pub fn conv_input_grad(
    dy: &Array,
    weight: &Array,
    conv: Conv,
    input: [usize; 2],
    precision: Precision,
) -> Result<Array> {
    check_pair(dy, weight)?;
    let ([batch, ..], weight_dims) = (ranked::<4>(dy, "input")?, ranked(weight, "weight")?);
    let dims = [batch, weight_dims[1].saturating_mul(conv.groups), input[0], input[1]];
    let mut dx = allocate_image(dims, dy.device().storage_type(precision), dy)?;
    let shape = ConvShape::new(dims, weight_dims, conv, precision)?;
    shaped(dy, &shape.output_dims(), "input")?;
    if dx.is_empty() || dy.is_empty() {
        return Ok(dx.filled(Scalar::Int(0))?.into_f32());
    }
    on!(dy.device()).conv_input_grad(&mut dx, &shape.factor(dy)?, &shape.factor(weight)?, &shape)?;
    Ok(dx.into_f32())
}

/// The gradient for a weight of the given height and width.
pub fn conv_weight_grad(
    x: &Array,
    dy: &Array,
    conv: Conv,
    kernel: [usize; 2],
    precision: Precision,
) -> Result<Array> {
    check_pair(x, dy)?;
    let (x_dims, [_, out_channels, ..]) = (ranked::<4>(x, "input")?, ranked::<4>(dy, "gradient")?);
    let dims = [out_channels, x_dims[1] / conv.groups.max(1), kernel[0], kernel[1]];
    let shape = ConvShape::new(x_dims, dims, conv, precision)?;
    shaped(dy, &shape.output_dims(), "gradient")?;
    let mut dweight = allocate_image(dims, DType::F32, x)?;
    if x.is_empty() || dy.is_empty() {
        return dweight.filled(Scalar::Int(0));
    }
    on!(x.device()).conv_weight_grad(&mut dweight, &shape.factor(x)?, &shape.factor(dy)?, &shape)?;
    Ok(dweight)
}
