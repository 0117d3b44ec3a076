//! Convolutions in which each group has one input channel. Their products are too small for cuBLAS.

use super::{Geometry, Operands, Pass, SOURCE, Task, total_weight};
use crate::cuda::rows::Vector;
use crate::cuda::{Gpu, Kernel};
use crate::{DType, Result};

static OUTPUT: Kernel = Kernel::new(&SOURCE, "depthwise");
static INPUT_GRAD: Kernel = Kernel::new(&SOURCE, "depthwise_input_grad");
static WEIGHT_SUMS: Kernel = Kernel::new(&SOURCE, "depthwise_weight_sums");

pub(super) fn run(
    gpu: &Gpu,
    task @ Task { pass, shape, .. }: &Task,
    Operands { x, weight, y }: Operands,
) -> Result<()> {
    let (geometry, defines) = (Geometry::of(shape), &task.defines(Vector::ONE));
    let (pixels, cells) = (shape.pixels(), shape.cells());
    match pass {
        Pass::Output => {
            let grid = Vector::ONE.teams(pixels, shape.out_channels, 4);
            gpu.launch_with(&OUTPUT, defines, grid, (y, x, weight, geometry, pixels))
        }
        Pass::InputGrad => {
            let grid = Vector::ONE.teams(cells, shape.in_channels, 4);
            gpu.launch_with(&INPUT_GRAD, defines, grid, (x, y, weight, geometry, cells))
        }
        Pass::WeightGrad => {
            let mut grid =
                Vector::ONE.sweep(pixels, shape.out_channels, 16 * gpu.multiprocessors / shape.taps());
            grid.blocks[0] *= shape.taps();
            let (bands, len) = (grid.blocks[1], shape.weight_len());
            let partials = &gpu.scratch::<f32>(bands * len)?;
            gpu.launch_with(&WEIGHT_SUMS, defines, grid, (partials, x, y, geometry, pixels))?;
            total_weight(gpu, weight, (partials, DType::F32), bands, shape)
        }
    }
}
