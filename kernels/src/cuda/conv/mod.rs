//! Convolution. Several methods can do each of its three passes, and `choice` settles on one for each shape.

mod choice;
mod depthwise;
mod three_by_three;
mod unfolded;

use super::rows::{Vector, totals};
use super::{Buffer, Define, Gpu, Kernel, Plain, Ptr, Source, cudnn, source};
use crate::ops::conv::{ConvShape, Kernels, Window};
use crate::ops::matmul::{Epilogue, Kernels as _};
use crate::{Array, DType, Precision, Result, ensure};

static SOURCE: Source = source!("conv.cu", "rows.cuh");
static WEIGHT_TOTALS: Kernel = Kernel::new(&SOURCE, "conv_weight_totals");

/// Which of a convolution's three arrays is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pass {
    Output,
    InputGrad,
    WeightGrad,
}

/// A convolution's arrays, or their gradients. They have the task's [type](Task::dtype), but the weight's gradient is
/// always `f32`.
#[derive(Clone, Copy)]
pub(super) struct Operands {
    pub x: Ptr,
    pub weight: Ptr,
    pub y: Ptr,
}

/// Everything that the choice of a method depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Task {
    pub pass: Pass,
    pub shape: ConvShape,
    /// Whether every operand starts on a multiple of 16 bytes.
    pub aligned: bool,
}

impl Task {
    pub fn dtype(&self) -> DType {
        if self.shape.precision == Precision::Bf16 { DType::Bf16 } else { DType::F32 }
    }

    fn defines(&self, vector: Vector) -> [Define; 2] {
        [vector.define(), Define::element(self.dtype())]
    }
}

enum Method {
    Cudnn(cudnn::Plan),
    ThreeByThree,
    Depthwise,
    Unfolded,
}

impl std::fmt::Display for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ConvShape { batch, in_channels, out_channels, input: [height, width], kernel, window, .. } =
            self.shape;
        write!(f, "{:?} {batch}x{height}x{width}x{in_channels} to {out_channels}", self.pass)?;
        write!(f, " by {}x{}/{}", kernel[0], kernel[1], window.stride[0])
    }
}

impl ConvShape {
    /// The places in the input, over the whole batch.
    fn cells(&self) -> usize {
        self.batch * self.input[0] * self.input[1]
    }

    fn weight_len(&self) -> usize {
        self.out_channels * self.taps() * self.in_channels / self.groups
    }
}

/// The twin of `Conv` in `conv.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Geometry {
    axes: [[i32; 6]; 2],
    channels_and_groups: [i32; 3],
}

impl Plain for Geometry {}

impl Geometry {
    fn of(shape: &ConvShape) -> Self {
        let ConvShape { input, output, kernel, window: Window { stride, padding, dilation }, .. } = *shape;
        Self {
            axes: [0, 1]
                .map(|i| [input, output, kernel, stride, padding, dilation].map(|pair| pair[i] as i32)),
            channels_and_groups: [shape.in_channels, shape.out_channels, shape.groups].map(|n| n as i32),
        }
    }
}

/// Adds up `count` partial gradients of the weight.
fn total_weight(
    gpu: &Gpu,
    weight: Ptr,
    (partials, dtype): (&Buffer, DType),
    count: usize,
    shape: &ConvShape,
) -> Result<()> {
    let arguments = (weight, partials, count as i32, shape.weight_len());
    gpu.launch_with(
        &WEIGHT_TOTALS,
        &[Vector::FOUR.define(), Define::element(dtype)],
        totals(count, shape.weight_len()),
        arguments,
    )
}

impl Method {
    fn run(&self, gpu: &Gpu, task: &Task, operands: Operands) -> Result<()> {
        match self {
            Self::Cudnn(plan) => {
                gpu.count_flop(2 * task.shape.pixels() * task.shape.weight_len());
                let run = |operands| gpu.timed(|| format!("cuDNN {task}"), || plan.run(gpu, operands));
                if task.pass != Pass::WeightGrad || task.dtype() == DType::F32 {
                    return run(operands);
                }
                // cuDNN's compiled engines write the type that they read.
                let rounded = gpu.scratch::<u16>(task.shape.weight_len())?;
                run(Operands { weight: rounded.ptr(), ..operands })?;
                total_weight(gpu, operands.weight, (&rounded, DType::Bf16), 1, &task.shape)
            }
            Self::ThreeByThree => three_by_three::run(gpu, &task.shape, operands),
            Self::Depthwise => depthwise::run(gpu, task, operands),
            Self::Unfolded => unfolded::run(gpu, task, operands),
        }
    }
}

impl Gpu {
    fn convolve(&self, pass: Pass, shape: &ConvShape, dtype: DType, operands: Operands) -> Result<()> {
        let padded = [0, 1].map(|i| shape.input[i] + 2 * shape.window.padding[i]);
        let longest = shape.taps() * shape.in_channels.max(shape.out_channels);
        ensure!(
            padded[0].saturating_mul(padded[1]).max(longest) <= i32::MAX as usize,
            "on a GPU, a padded image ({padded:?}) and a window over all channels ({longest}) may each have at \
             most {} cells",
            i32::MAX
        );
        let aligned = [operands.x, operands.weight, operands.y].iter().all(|ptr| ptr.is_aligned(16));
        let precision =
            if dtype == DType::Bf16 { Precision::Bf16 } else { shape.precision.min(Precision::Tf32) };
        let task = Task { pass, shape: ConvShape { precision, ..*shape }, aligned };
        choice::method(self, &task, operands)?.run(self, &task, operands)
    }
}

impl Kernels for Gpu {
    fn conv(
        &self,
        y: &mut Array,
        x: &Array,
        weight: &Array,
        shape: &ConvShape,
        epilogue: Epilogue<'_>,
    ) -> Result<()> {
        let sums = if y.dtype == x.dtype { y.clone() } else { y.allocate_alike_as(x.dtype)? };
        self.convolve(
            Pass::Output,
            shape,
            x.dtype,
            Operands { x: x.ptr(), weight: weight.ptr(), y: sums.ptr() },
        )?;
        if epilogue.is_empty() && y.dtype == x.dtype {
            return Ok(());
        }
        self.finish(y, &sums, shape.out_channels, epilogue)
    }

    fn conv_input_grad(&self, dx: &mut Array, dy: &Array, weight: &Array, shape: &ConvShape) -> Result<()> {
        self.convolve(
            Pass::InputGrad,
            shape,
            dy.dtype,
            Operands { x: dx.ptr(), weight: weight.ptr(), y: dy.ptr() },
        )
    }

    fn conv_weight_grad(&self, dweight: &mut Array, x: &Array, dy: &Array, shape: &ConvShape) -> Result<()> {
        self.convolve(
            Pass::WeightGrad,
            shape,
            dy.dtype,
            Operands { x: x.ptr(), weight: dweight.ptr(), y: dy.ptr() },
        )
    }
}
