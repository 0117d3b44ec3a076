//! The norm, clipping and the check of a step, with one launch for dozens of gradients.

use super::batch::in_batches;
use super::{Gpu, Grid, Kernel, Ptr, Source, source};
use crate::ops::gradients::{Kernels, StepCheck};
use crate::{Array, Result};
use std::cell::Cell;

static SOURCE: Source = source!("gradients.cu", "batch.cuh");
static SUM_SQUARES: Kernel = Kernel::new(&SOURCE, "sum_squares");
static ROOT_OF_TOTAL: Kernel = Kernel::new(&SOURCE, "root_of_total");
static CLIP: Kernel = Kernel::new(&SOURCE, "clip");
static CHECK_NORM: Kernel = Kernel::new(&SOURCE, "check_norm");
static CHECK_FINITE: Kernel = Kernel::new(&SOURCE, "check_finite");

/// As in `gradients.cu`.
const PER_THREAD: usize = 32;

fn entry(grad: &Array) -> ([Ptr; 1], usize) {
    ([grad.ptr()], grad.len())
}

impl Kernels for Gpu {
    fn norm(&self, out: &mut Array, grads: &[Array]) -> Result<()> {
        let blocks = grads.iter().map(|grad| grad.len().div_ceil(PER_THREAD * Grid::THREADS)).sum();
        let (sums, done) = (self.scratch::<f32>(blocks)?, Cell::new(0));
        in_batches(grads.iter().map(entry), PER_THREAD, |grid, batch| {
            let first = done.replace(done.get() + grid.blocks[0]);
            self.launch(&SUM_SQUARES, grid, (batch, sums.ptr().add::<f32>(first)))
        })?;
        self.launch(&ROOT_OF_TOTAL, Grid::new(1, Grid::THREADS), (out, &sums, blocks))
    }

    fn clip(&self, grads: &mut [Array], norm: &Array, limit: f32) -> Result<()> {
        in_batches(grads.iter().map(entry), PER_THREAD, |grid, batch| {
            self.launch(&CLIP, grid, (batch, norm, limit))
        })
    }

    fn check_step(&self, skip: &mut Array, step: &StepCheck<'_>) -> Result<()> {
        self.launch(&CHECK_NORM, Grid::new(1, 1), (&*skip, step.norm, step.limit, step.rate, self.fault()))?;
        let entries = step
            .watched
            .iter()
            .map(|(now, before)| ([now.ptr(), before.as_ref().map_or(Ptr::NULL, Array::ptr)], now.len()));
        in_batches(entries, PER_THREAD, |grid, batch| self.launch(&CHECK_FINITE, grid, (batch, &*skip)))
    }
}
