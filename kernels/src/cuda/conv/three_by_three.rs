//! The weight's gradient for the commonest kernel: 3 by 3, with an output as large as the input.
//!
//! It sums over the axis that is outermost in memory, which suits the libraries' TF32 kernels badly.

use super::{Operands, Pass, Task, total_weight};
use crate::cuda::rows::Vector;
use crate::cuda::{Define, Gpu, Grid, Kernel, Plain, Source, source};
use crate::ops::conv::{ConvShape, Window};
use crate::{DType, Precision, Result};

static SOURCE: Source = source!("conv_3x3_weight_grad.cu", "tensor_cores.cuh", "rows.cuh");
static WEIGHT_GRAD: Kernel = Kernel::new(&SOURCE, "conv_3x3_weight_grad");

/// As in the source.
const IMAGES: usize = 8;
const CHANNELS: usize = 64;

/// The twin of `Sizes` in the source.
#[derive(Clone, Copy)]
#[repr(C)]
struct Sizes([i32; 6]);

impl Plain for Sizes {}

/// The size of `Rings` in the source.
fn shared_bytes(span: usize) -> usize {
    (5 * (span + 2) + 3 * span) * IMAGES * CHANNELS * size_of::<f32>()
}

pub(super) fn suits(gpu: &Gpu, Task { pass, shape, aligned }: &Task) -> bool {
    let channels = [shape.in_channels, shape.out_channels];
    (*pass, shape.groups, shape.kernel) == (Pass::WeightGrad, 1, [3; 2])
        && shape.precision == Precision::Tf32
        && shape.window == Window { padding: [1; 2], ..Window::default() }
        && shape.input[0] > 1
        && *aligned
        && channels.iter().all(|n| n.is_multiple_of(4) && shape.cells() * n <= i32::MAX as usize)
        && gpu.architecture >= 80
        && shared_bytes(4) <= gpu.max_shared
}

pub(super) fn run(gpu: &Gpu, shape: &ConvShape, Operands { x, weight, y }: Operands) -> Result<()> {
    let ConvShape { batch, input: [height, width], in_channels: ins, out_channels: outs, .. } = *shape;
    let wide = width.next_multiple_of(4).is_multiple_of(8) && shared_bytes(8) <= gpu.max_shared;
    let span = if wide { 8 } else { 4 };
    let steps = batch.div_ceil(IMAGES) * width.div_ceil(span) * height;
    let tiles = ins.div_ceil(CHANNELS) * outs.div_ceil(CHANNELS);
    let shares = (gpu.multiprocessors / tiles).clamp(1, steps);
    let partials = gpu.scratch::<f32>(shares * shape.weight_len())?;
    let grid = Grid::tiled([tiles, shares, 1], [256, 1, 1]).shared(shared_bytes(span));
    let sizes = Sizes([batch, height, width, ins, outs, steps].map(|size| size as i32));
    let defines = [Vector::FOUR.define(), Define::Number("SPAN", span)];
    gpu.launch_with(&WEIGHT_GRAD, &defines, grid, (&partials, x, y, sizes))?;
    total_weight(gpu, weight, (&partials, DType::F32), shares, shape)
}
