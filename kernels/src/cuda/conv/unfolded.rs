//! Any convolution as a matrix product with the pixels' patches, of which a bounded number exist at a time.

use super::{Geometry, Operands, Pass, SOURCE, Task};
use crate::cuda::rows::Vector;
use crate::cuda::{Gemm, Gpu, Kernel, Matrices, Ptr};
use crate::{DType, Result};

static UNFOLD: Kernel = Kernel::new(&SOURCE, "conv_unfold");
static FOLD: Kernel = Kernel::new(&SOURCE, "conv_fold");

/// Values of scratch for each multiprocessor, which is enough work to fill it.
const SCRATCH: usize = 1 << 17;

pub(super) fn run(gpu: &Gpu, task: &Task, operands: Operands) -> Result<()> {
    let (shape, pixels) = (&task.shape, task.shape.pixels());
    if shape.taps() == 1 && shape.window.stride == [1; 2] && shape.window.padding == [0; 2] {
        return multiply(gpu, task, operands, operands.x, 0, pixels);
    }
    let length = shape.taps() * shape.in_channels;
    let chunks = pixels.div_ceil((SCRATCH * gpu.multiprocessors / length).max(1));
    let chunk = pixels.div_ceil(chunks);
    let patches = gpu.allocate(chunk * length * task.dtype().size())?;
    let wide = task.aligned && (shape.in_channels / shape.groups).is_multiple_of(4);
    let vector = if wide { Vector::FOUR } else { Vector::ONE };
    let (geometry, defines) = (Geometry::of(shape), &task.defines(vector));
    for first in (0..pixels).step_by(chunk) {
        let count = chunk.min(pixels - first);
        if task.pass != Pass::InputGrad {
            let grid = vector.teams(count, length, 4);
            gpu.launch_with(&UNFOLD, defines, grid, (&patches, operands.x, geometry, first, count))?;
        }
        multiply(gpu, task, operands, patches.ptr(), first, count)?;
        if task.pass == Pass::InputGrad {
            let [image_pixels, image_cells] = [pixels, shape.cells()].map(|all| all / shape.batch);
            let first_cell = first / image_pixels * image_cells;
            let cells = (first + count).div_ceil(image_pixels) * image_cells - first_cell;
            let arguments = (operands.x, &patches, geometry, first, count, first_cell, cells);
            gpu.launch_with(&FOLD, defines, vector.teams(cells, shape.in_channels, 1), arguments)?;
        }
    }
    Ok(())
}

/// The pass's product for `count` pixels from `first` on, with one matrix for each group.
fn multiply(
    gpu: &Gpu,
    task: &Task,
    operands: Operands,
    patches: Ptr,
    first: usize,
    count: usize,
) -> Result<()> {
    let shape = &task.shape;
    let (outs, ins) = (shape.out_channels / shape.groups, shape.taps() * shape.in_channels / shape.groups);
    let patches = Matrices::rows(patches, ins * shape.groups).every(ins);
    let weight = |stored: fn(Ptr, usize) -> Matrices| stored(operands.weight, ins).every(outs * ins);
    let y = |stored: fn(Ptr, usize) -> Matrices| {
        stored(operands.y.add::<u8>(first * shape.out_channels * task.dtype().size()), shape.out_channels)
            .every(outs)
    };
    let (out, a, b, sizes) = match task.pass {
        Pass::Output => (y(Matrices::rows), patches, weight(Matrices::columns), [count, outs, ins]),
        Pass::InputGrad => (patches, y(Matrices::rows), weight(Matrices::rows), [count, ins, outs]),
        Pass::WeightGrad => (weight(Matrices::rows), y(Matrices::columns), patches, [outs, ins, count]),
    };
    let beta = if task.pass == Pass::WeightGrad && first > 0 { 1.0 } else { 0.0 };
    let dtypes = [task.dtype(), if task.pass == Pass::WeightGrad { DType::F32 } else { task.dtype() }];
    gpu.gemm(Gemm { batch: shape.groups, beta, dtypes, ..Gemm::new(out, a, b, sizes, shape.precision) })
}
