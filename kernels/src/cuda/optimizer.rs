//! Optimizer steps, with one launch for dozens of parameters.

use super::batch::in_batches;
use super::{Gpu, Kernel, Ptr, Source, source};
use crate::ops::optimizer::{Adam, Kernels, Momentum, Slot};
use crate::{Array, Result};

static SOURCE: Source = source!("optimizer.cu", "batch.cuh");
static ADAM: Kernel = Kernel::new(&SOURCE, "adam");
static MOMENTUM: Kernel = Kernel::new(&SOURCE, "momentum");
static DESCEND: Kernel = Kernel::new(&SOURCE, "descend");

const PER_THREAD: usize = 4;

/// The parameter, the gradient, the state and the parameter's bf16 copy, and their length.
fn entry<const STATES: usize, const ARRAYS: usize>(slot: &Slot<'_, STATES>) -> ([Ptr; ARRAYS], usize) {
    let address = |i| match i {
        0 => slot.param.ptr(),
        1 => slot.grad.ptr(),
        _ if i == ARRAYS - 1 => slot.param.refreshed_copy(),
        _ => slot.state[i - 2].ptr(),
    };
    (std::array::from_fn(address), slot.param.len())
}

impl Kernels for Gpu {
    fn adam(&self, slots: &mut [Slot<'_, 2>], step: Adam, skip: Option<&Array>) -> Result<()> {
        let Adam { step_size, variance_gain, mean_rate, variance_rate, epsilon, l2, shrink } = step;
        in_batches::<5>(slots.iter().map(entry), PER_THREAD, |grid, batch| {
            self.launch(
                &ADAM,
                grid,
                (batch, skip, step_size, variance_gain, mean_rate, variance_rate, epsilon, l2, shrink),
            )
        })
    }

    fn momentum(&self, slots: &mut [Slot<'_, 1>], step: Momentum, skip: Option<&Array>) -> Result<()> {
        let Momentum { rate, momentum, gain, l2, nesterov } = step;
        in_batches::<4>(slots.iter().map(entry), PER_THREAD, |grid, batch| {
            self.launch(&MOMENTUM, grid, (batch, skip, rate, momentum, gain, l2, nesterov))
        })
    }

    fn descend(&self, slots: &mut [Slot<'_, 0>], rate: f32, l2: f32, skip: Option<&Array>) -> Result<()> {
        in_batches::<3>(slots.iter().map(entry), PER_THREAD, |grid, batch| {
            self.launch(&DESCEND, grid, (batch, skip, rate, l2))
        })
    }
}
