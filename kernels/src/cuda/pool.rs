//! Max pooling and resampling.

use super::reduce::folded_dims;
use super::{Define, Gpu, Grid, Kernel, Plain, Source, source, width};
use crate::ops::pool::{Kernels, Pool, Taps};
use crate::{Array, Result};

static SOURCE: Source = source!("pool.cu");
static MAX_POOL: Kernel = Kernel::new(&SOURCE, "max_pool");
static MAX_POOL_GRAD: Kernel = Kernel::new(&SOURCE, "max_pool_grad");
static RESAMPLE: Kernel = Kernel::new(&SOURCE, "resample");

#[derive(Clone, Copy)]
#[repr(C)]
struct Axis {
    inputs: usize,
    outputs: usize,
    kernel: usize,
    stride: usize,
    padding: usize,
}

impl Plain for Axis {}

fn axes(x: &Array, y: &Array, pool: Pool) -> [Axis; 2] {
    std::array::from_fn(|i| Axis {
        inputs: x.dims()[2 + i],
        outputs: y.dims()[2 + i],
        kernel: pool.kernel[i],
        // Any stride that leaves one window acts alike, and this one fits the kernel's `i64`.
        stride: pool.stride[i].min(x.dims()[2 + i] + pool.kernel[i]),
        padding: pool.padding[i],
    })
}

fn defines(x: &Array, width: usize) -> [Define; 2] {
    [Define::element(x.dtype), Define::Number("WIDTH", width)]
}

impl Kernels for Gpu {
    fn max_pool(&self, y: &mut Array, winners: Option<&mut Array>, x: &Array, pool: Pool) -> Result<()> {
        let (channels, [down, across]) = (x.dims()[1], axes(x, y, pool));
        let width = width(channels, [x]);
        let count = y.len() / width;
        let arguments = (y, winners, x, count, channels, down, across);
        self.launch_with(&MAX_POOL, &defines(x, width), Grid::covering(count), arguments)
    }

    fn max_pool_grad(&self, dx: &mut Array, dy: &Array, winners: &Array, pool: Pool) -> Result<()> {
        let (channels, [down, across]) = (dx.dims()[1], axes(dx, dy, pool));
        let width = width(channels, [dy, winners]);
        let count = dx.len() / width;
        let arguments = (dx, dy, winners, count, channels, down, across);
        self.launch_with(&MAX_POOL_GRAD, &defines(dy, width), Grid::covering(count), arguments)
    }

    fn resample(&self, out: &mut Array, x: &Array, taps: &Taps) -> Result<()> {
        let ([_, inputs, inner], outputs) = (folded_dims(x), taps.first.len());
        let table =
            self.buffer_of(&[&taps.first, &taps.bounds, bytemuck::cast_slice(&taps.weights)].concat())?;
        let [first, bounds, weights] =
            [0, outputs, 2 * outputs + 1].map(|start| table.ptr().add::<u32>(start));
        let width = width(inner, [x]);
        let count = out.len() / width;
        let arguments = (out, x, first, bounds, weights, count, inputs, outputs, inner);
        self.launch_with(&RESAMPLE, &defines(x, width), Grid::covering(count), arguments)
    }
}
