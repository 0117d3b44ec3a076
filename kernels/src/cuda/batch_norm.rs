//! Batch norm: each direction is a pass that sums, a small kernel that totals, and a pass that writes.

use super::rows::{Vector, totals};
use super::{Define, Gpu, Grid, Kernel, Source, source};
use crate::ops::batch_norm::{BatchNorm, Kernels, Running, Saved};
use crate::ops::layer_norm::NormGrads;
use crate::{Array, Result};

static SOURCE: Source = source!("batch_norm.cu", "rows.cuh");
static MOMENTS: Kernel = Kernel::new(&SOURCE, "batch_norm_moments");
static STATS: Kernel = Kernel::new(&SOURCE, "batch_norm_stats");
static APPLY: Kernel = Kernel::new(&SOURCE, "batch_norm_apply");
static GRAD_SUMS: Kernel = Kernel::new(&SOURCE, "batch_norm_grad_sums");
static GRAD_TOTALS: Kernel = Kernel::new(&SOURCE, "batch_norm_grad_totals");
static GRAD_APPLY: Kernel = Kernel::new(&SOURCE, "batch_norm_grad_apply");

/// As in the source: all blocks are resident at once, so they sweep the rows together.
const BLOCKS_PER_MULTIPROCESSOR: usize = 3;

impl Gpu {
    /// The grid, and the rows and channels of `x`.
    fn channel_sweep(&self, x: &Array, vector: Vector) -> (Grid, usize, usize) {
        let (rows, channels) = (x.len() / x.dims()[1], x.dims()[1]);
        (vector.sweep(rows, channels, BLOCKS_PER_MULTIPROCESSOR * self.multiprocessors), rows, channels)
    }
}

impl Kernels for Gpu {
    fn batch_norm(
        &self,
        y: &mut Array,
        stats: &mut Array,
        running: Option<Running<'_>>,
        x: &Array,
        residual: Option<&Array>,
        BatchNorm { weight, bias, epsilon, relu }: BatchNorm<'_>,
    ) -> Result<()> {
        let vector = Vector::for_rows(x.dims()[1], &[Some(x), residual, weight, bias]);
        let ((grid, rows, channels), defines) =
            (self.channel_sweep(x, vector), &[vector.define(), Define::element(x.dtype)]);
        let bands = grid.blocks[1];
        let partials = &self.scratch::<[f64; 2]>(bands * channels)?;
        self.launch_with(&MOMENTS, defines, grid, (partials, x, rows, channels))?;

        let momentum = running.as_ref().map_or(0.0, |running| running.momentum);
        let (mean, variance) = running.map(|running| (running.mean, running.variance)).unzip();
        let arguments =
            (&*stats, mean, variance, partials, bands as i32, x, rows, channels, epsilon, momentum);
        self.launch_with(&STATS, defines, totals(bands, channels), arguments)?;
        self.launch_with(&APPLY, defines, grid, (y, x, residual, stats, weight, bias, rows, channels, relu))
    }

    fn batch_norm_grad(
        &self,
        grads: &mut NormGrads,
        dresidual: Option<&mut Array>,
        dy: &Array,
        Saved { input: x, output, stats }: Saved<'_>,
        BatchNorm { weight, bias, relu, .. }: BatchNorm<'_>,
    ) -> Result<()> {
        let vector = Vector::for_rows(x.dims()[1], &[Some(x), Some(dy), Some(stats), output, weight, bias]);
        let ((grid, rows, channels), defines) =
            (self.channel_sweep(x, vector), &[vector.define(), Define::element(x.dtype)]);
        let (bands, dresidual) = (grid.blocks[1], dresidual.as_deref());
        let partials = &self.scratch::<[f32; 2]>(bands * channels)?;
        let arguments = (partials, dresidual, dy, x, output, stats, weight, bias, rows, channels, relu);
        self.launch_with(&GRAD_SUMS, defines, grid, arguments)?;

        let trend = &self.scratch::<f32>(2 * channels)?;
        let (dweight, dbias) = (grads.weight.as_mut(), grads.bias.as_mut());
        let arguments = (trend, dweight, dbias, partials, bands as i32, stats, rows, channels);
        self.launch_with(&GRAD_TOTALS, defines, totals(bands, channels), arguments)?;

        let (dy, relu) = dresidual.map_or((dy, relu), |masked| (masked, false));
        let arguments = (&mut grads.input, dy, x, trend, stats, weight, bias, rows, channels, relu);
        self.launch_with(&GRAD_APPLY, defines, grid, arguments)
    }
}
