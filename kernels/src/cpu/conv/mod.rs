//! Convolution: each call goes to the method that suits its shape.

mod depthwise;
mod direct;
mod merged;
mod patches;
mod scattered;
mod winograd;

use super::Cpu;
use super::gemm::Finish;
use crate::ops::conv::{ConvShape, Kernels};
use crate::ops::matmul::Epilogue;
use crate::{Array, Result};

enum Method {
    /// One channel per group, so vectors run along the groups.
    Depthwise,
    Winograd,
    /// Direct, with several narrow groups at a time.
    Merged,
    /// A matrix product for each group.
    Direct,
}

impl ConvShape {
    fn method(&self) -> Method {
        if self.groups > 1 && self.group_channels() == [1, 1] {
            Method::Depthwise
        } else if merged::factor(self) > 1 {
            Method::Merged
        } else if winograd::pays(self) {
            Method::Winograd
        } else {
            Method::Direct
        }
    }

    /// One group's input and output channels.
    fn group_channels(&self) -> [usize; 2] {
        [self.in_channels / self.groups, self.out_channels / self.groups]
    }

    /// The input position along `axis` that `tap` of the window at `output` reads, unless that is padding.
    #[inline(always)]
    fn source(&self, axis: usize, output: usize, tap: usize) -> Option<usize> {
        let padded = output * self.window.stride[axis] + tap * self.window.dilation[axis];
        padded.checked_sub(self.window.padding[axis]).filter(|&input| input < self.input[axis])
    }

    /// The inverse of [`source`](Self::source): the window whose `tap` reads `input`.
    fn reader(&self, axis: usize, input: usize, tap: usize) -> Option<usize> {
        let start = (input + self.window.padding[axis]).checked_sub(tap * self.window.dilation[axis])?;
        let stride = self.window.stride[axis];
        (start % stride == 0 && start / stride < self.output[axis]).then_some(start / stride)
    }
}

impl Kernels for Cpu {
    fn conv(
        &self,
        y: &mut Array,
        x: &Array,
        weight: &Array,
        shape: &ConvShape,
        epilogue: Epilogue<'_>,
    ) -> Result<()> {
        let finish = Finish::new(epilogue, [shape.pixels(), shape.out_channels]);
        let forward = match shape.method() {
            Method::Depthwise => depthwise::forward,
            Method::Winograd => return winograd::forward(y.host_mut(), x.host(), weight, shape, &finish),
            Method::Merged => merged::forward,
            Method::Direct => direct::forward,
        };
        forward(y.host_mut(), x.host(), weight.host(), shape, &finish)
    }

    fn conv_input_grad(&self, dx: &mut Array, dy: &Array, weight: &Array, shape: &ConvShape) -> Result<()> {
        let input_grad = match shape.method() {
            Method::Depthwise => depthwise::input_grad,
            Method::Winograd => winograd::input_grad,
            Method::Merged => merged::input_grad,
            Method::Direct if scattered::pays(shape) => scattered::input_grad,
            Method::Direct => direct::input_grad,
        };
        input_grad(dx.host_mut(), dy.host(), weight.host(), shape)
    }

    fn conv_weight_grad(&self, dweight: &mut Array, x: &Array, dy: &Array, shape: &ConvShape) -> Result<()> {
        let weight_grad = match shape.method() {
            Method::Depthwise => depthwise::weight_grad,
            Method::Winograd => winograd::weight_grad,
            Method::Merged => merged::weight_grad,
            Method::Direct => direct::weight_grad,
        };
        weight_grad(dweight.host_mut(), x.host(), dy.host(), shape)
    }
}
