//! Convolutions over one and three axes, and the transposed ones, all made of the two-dimensional one.

use omega_kernels::ops::conv::Window;
use omega_kernels::ops::moves::Block;

use super::{ConvOptions, Fused};
use crate::tensor::DynTensor;

impl ConvOptions<1> {
    /// The same along the width of an image with one row.
    fn in_a_row(self) -> ConvOptions {
        let Self { stride: [stride], padding: [padding], dilation: [dilation], groups } = self;
        ConvOptions { stride: [1, stride], padding: [0, padding], dilation: [1, dilation], groups }
    }
}

impl ConvOptions<3> {
    fn without_depth(self) -> ConvOptions {
        let Self {
            stride: [_, stride @ ..],
            padding: [_, padding @ ..],
            dilation: [_, dilation @ ..],
            groups,
        } = self;
        ConvOptions { stride, padding, dilation, groups }
    }
}

impl<const N: usize> ConvOptions<N> {
    /// How many windows of size `kernel` fit along each axis of `input`.
    #[track_caller]
    pub(super) fn stops(self, op: &str, input: &[usize], kernel: &[usize]) -> [usize; N] {
        let Self { stride, padding, dilation, .. } = self;
        let stops = std::array::from_fn(|i| {
            let window =
                Window { stride: [stride[i]; 2], padding: [padding[i]; 2], dilation: [dilation[i]; 2] };
            window.output([input[i]; 2], [kernel[i]; 2]).map_or(0, |[stops, _]| stops)
        });
        assert!(
            !stops.contains(&0),
            "{op}: a window of {kernel:?} with stride {stride:?} and dilation {dilation:?} cannot slide over \
             {input:?} with padding {padding:?}"
        );
        stops
    }

    /// The sizes that a convolution gives to the last `N` axes of `input`.
    #[track_caller]
    fn slide(self, op: &str, input: &DynTensor, weight: &DynTensor) -> [usize; N] {
        let (input, weight, groups) = (input.raw_dims(), weight.raw_dims(), self.groups);
        assert!(
            input.len() == N + 2 && weight.len() == N + 2 && Some(input[1]) == weight[1].checked_mul(groups),
            "{op}: the weight {weight:?} in {groups} group(s) needs {} axes, and an input of as many with \
             matching channels, but the input is {input:?}",
            N + 2
        );
        self.stops(op, &input[2..], &weight[2..])
    }

    /// The sizes that a transposed convolution gives to the last `N` axes of `input`.
    #[track_caller]
    fn spread(self, op: &str, input: &DynTensor, weight: &DynTensor, extra: [usize; N]) -> [usize; N] {
        let (Self { stride, padding, dilation, .. }, input, weight) =
            (self, input.raw_dims(), weight.raw_dims());
        assert!(
            input.len() == N + 2 && weight.len() == N + 2 && input[1] == weight[0],
            "{op}: the input {input:?} and the weight {weight:?} must have {} axes, and the input as many \
             channels as the weight has rows",
            N + 2
        );
        assert!(
            (0..N).all(|i| extra[i] < stride[i]),
            "{op}: the output padding {extra:?} must be less than the stride {stride:?}"
        );
        let sizes = std::array::from_fn(|i| {
            let (Some(gaps), Some(reach)) = (input[2 + i].checked_sub(1), weight[2 + i].checked_sub(1))
            else {
                return 0;
            };
            (gaps * stride[i] + reach * dilation[i] + 1 + extra[i]).saturating_sub(2 * padding[i])
        });
        assert!(
            !sizes.contains(&0),
            "{op}: the input {input:?}, the weight {weight:?} and the padding {padding:?} leave no output"
        );
        sizes
    }
}

impl DynTensor {
    /// Slides `weight`, `[out, in / groups, length]`, along `[batch, in, length]` of `f32`.
    #[must_use]
    #[track_caller]
    pub fn conv1d(&self, weight: &Self, bias: Option<&Self>, options: ConvOptions<1>) -> Self {
        options.slide("conv1d", self, weight);
        self.unsqueeze(2).conv2d(&weight.unsqueeze(2), bias, options.in_a_row(), Fused::NONE).squeeze(2)
    }

    /// Slides `weight`, `[out, in / groups, depth, height, width]`, through `[batch, in, depth, height, width]`
    /// of `f32`.
    #[must_use]
    #[track_caller]
    pub fn conv3d(&self, weight: &Self, bias: Option<&Self>, options: ConvOptions<3>) -> Self {
        let ([stops, ..], batch) = (options.slide("conv3d", self, weight), self.raw_size(0));
        let [stride, padding, dilation] = [options.stride[0], options.padding[0], options.dilation[0]];
        let padded = self.pad(2, padding, padding, 0.0);
        // Each plane of the weight convolves the planes that it meets, and adds to what the others gave.
        let mut sum: Option<Self> = None;
        for tap in 0..weight.raw_size(2) {
            let planes = padded.slice(2, tap * dilation, stops, stride).to_planes();
            let (bias, fused) = (bias.filter(|_| tap == 0), Fused { residual: sum.as_ref(), relu: false });
            sum = Some(planes.conv2d(&weight.select(2, tap), bias, options.without_depth(), fused));
        }
        sum.expect("a window has a cell").to_volumes(batch, stops)
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) along one axis.
    #[must_use]
    #[track_caller]
    pub fn conv_transpose1d(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        options: ConvOptions<1>,
        output_padding: [usize; 1],
    ) -> Self {
        let [length] = options.spread("conv_transpose1d", self, weight, output_padding);
        let spread = self.unsqueeze(2).spread_to(&weight.unsqueeze(2), options.in_a_row(), [1, length]);
        spread.squeeze(2).plus_channel_bias("conv_transpose1d", bias)
    }

    /// Spreads each cell of `[batch, in, height, width]` of `f32` over a window of `weight`,
    /// `[in, out / groups, height, width]`. The padding is trimmed from each side of the result, and
    /// `output_padding` is given back at its far side.
    #[must_use]
    #[track_caller]
    pub fn conv_transpose2d(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        options: ConvOptions,
        output_padding: [usize; 2],
    ) -> Self {
        let size = options.spread("conv_transpose2d", self, weight, output_padding);
        self.spread_to(weight, options, size).plus_channel_bias("conv_transpose2d", bias)
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) along three axes.
    #[must_use]
    #[track_caller]
    pub fn conv_transpose3d(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        options: ConvOptions<3>,
        output_padding: [usize; 3],
    ) -> Self {
        let [depth, height, width] = options.spread("conv_transpose3d", self, weight, output_padding);
        let (batch, trimmed, planes) = (self.raw_size(0), options.padding[0], self.to_planes());
        let dims = [batch, weight.raw_size(1) * options.groups, depth + 2 * trimmed, height, width];
        let mut sum = Self::zeros(&dims, self.dtype(), self.device());
        for tap in 0..weight.raw_size(2) {
            let spread = planes.spread_to(&weight.select(2, tap), options.without_depth(), [height, width]);
            let block = Block::along(5, 2, tap * options.dilation[0], options.stride[0]);
            sum = sum.with_block_added(block, &spread.to_volumes(batch, self.raw_size(2)));
        }
        sum.narrow(2, trimmed, depth).plus_channel_bias("conv_transpose3d", bias)
    }

    /// `[batch, channels, depth, height, width]` as `batch * depth` channels-last images.
    #[track_caller]
    fn to_planes(&self) -> Self {
        let [batch, channels, depth, height, width] = self.ranked("conv3d");
        self.permute(&[0, 2, 3, 4, 1])
            .reshape(&[batch * depth, height, width, channels])
            .permute(&[0, 3, 1, 2])
    }

    /// Undoes [`to_planes`](Self::to_planes).
    #[track_caller]
    fn to_volumes(&self, batch: usize, depth: usize) -> Self {
        let [_, channels, height, width] = self.ranked("conv3d");
        self.reshape(&[batch, depth, channels, height, width]).swap_axes(1, 2)
    }

    #[track_caller]
    fn plus_channel_bias(self, op: &str, bias: Option<&Self>) -> Self {
        let bias = self.channel_values(op, "bias", bias);
        self.affine(None, bias.as_ref())
    }
}
