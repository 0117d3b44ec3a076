//! Max pooling.

use omega_kernels::Array;
use omega_kernels::ops::pool::{self, Pool};

use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, Windows, apply};
use crate::tensor::DynTensor;

/// The window of a pool over `N` axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolOptions<const N: usize = 2> {
    /// The window's size.
    pub kernel: [usize; N],
    /// The distance between windows.
    pub stride: [usize; N],
    /// The cells added on each side, at most half of the kernel.
    pub padding: [usize; N],
}

impl<const N: usize> PoolOptions<N> {
    /// Windows of this size, side by side.
    pub const fn new(kernel: [usize; N]) -> Self {
        Self { kernel, stride: kernel, padding: [0; N] }
    }

    /// Sets the distance between windows.
    pub const fn stride(self, stride: [usize; N]) -> Self {
        Self { stride, ..self }
    }

    /// Sets the cells added on each side.
    pub const fn padding(self, padding: [usize; N]) -> Self {
        Self { padding, ..self }
    }
}

/// Saves only which cell won, so the input can be freed.
#[derive(Debug)]
struct MaxPool(Pool);

impl Op for MaxPool {
    fn name(&self) -> &'static str {
        "max_pool2d"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::MaxPool(Windows::new(self.0.kernel, self.0.stride, self.0.padding)).into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let (y, winners) = pool::max_pool(pass.input(0), self.0, pass.records())?;
        winners.iter().for_each(|winners| pass.save_extra(winners));
        Ok(y)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let (winners, dims) = (DynTensor::from_array(pass.extra().clone()), pass.dims(0));
        pass.give(0, || {
            apply(Unpool { pool: self.0, size: [dims[2], dims[3]] }, &[Some(grad), Some(&winners)])
        });
        Ok(())
    }
}

/// Sends each value to the cell that won its window, in an image of this size.
#[derive(Debug)]
struct Unpool {
    pool: Pool,
    size: [usize; 2],
}

impl Op for Unpool {
    fn name(&self) -> &'static str {
        "max_pool2d_grad"
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_input(1);
        pool::max_pool_grad(pass.input(0), pass.input(1), self.pool, self.size)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let (Pool { kernel, stride, padding }, dims) = (self.pool, pass.dims(0));
        let padded = grad.pad(2, padding[0], padding[0], 0.0).pad(3, padding[1], padding[1], 0.0);
        let winners = pass.input(1);
        pass.give(0, || {
            (0..kernel[0] * kernel[1]).fold(
                DynTensor::zeros(dims, grad.dtype(), grad.device()),
                |picked, place| {
                    let rows = padded.slice(2, place / kernel[1], dims[2], stride[0]);
                    winners
                        .eq(place as i64)
                        .where_(&rows.slice(3, place % kernel[1], dims[3], stride[1]), &picked)
                },
            )
        });
        Ok(())
    }
}

impl DynTensor {
    /// The largest cell of each window of `[batch, channels, height, width]` of `f32`. The first of equal cells
    /// gets the gradient, and padding never wins.
    #[must_use]
    #[track_caller]
    pub fn max_pool2d(&self, PoolOptions { kernel, stride, padding }: PoolOptions) -> Self {
        apply(MaxPool(Pool { kernel, stride, padding }), &[Some(self)])
    }
}
