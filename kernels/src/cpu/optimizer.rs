//! One pass over all the parameters.

use super::Cpu;
use super::gemm::share;
use super::simd::{Simd, for_lanes, with_simd};
use super::threads::{self, LINE, Shared};
use crate::items::MapItems;
use crate::ops::optimizer::{Adam, Kernels, Momentum, Slot};
use crate::{Array, Result};
use std::ops::Range;

impl Kernels for Cpu {
    fn adam(&self, slots: &mut [Slot<'_, 2>], step: Adam, skip: Option<&Array>) -> Result<()> {
        update(slots, skip, |param, grad, state| with_simd!(|s| adam(s, param, grad, state, step)));
        Ok(())
    }

    fn momentum(&self, slots: &mut [Slot<'_, 1>], step: Momentum, skip: Option<&Array>) -> Result<()> {
        update(slots, skip, |param, grad, [velocity]| {
            with_simd!(|s| momentum(s, param, grad, velocity, step))
        });
        Ok(())
    }

    fn descend(&self, slots: &mut [Slot<'_, 0>], rate: f32, l2: f32, skip: Option<&Array>) -> Result<()> {
        update(slots, skip, |param, grad, []| {
            with_simd!(|s| for_lanes!(s, param.len(), |at, n| {
                let p = s.get(param, at, n);
                s.set(param, at, n, s.mul_add(s.splat(-rate), decayed(s, s.get(grad, at, n), p, l2), p));
            }));
        });
        Ok(())
    }
}

/// How arrays of these lengths are shared among the tasks of one pass.
///
/// Each task has the same part of every large array. Products cut them alike, so a thread tends to update what is
/// in its own cache.
pub(super) struct Shares {
    pub tasks: usize,
    /// Each array's length, its number of parts and the task that has the first.
    arrays: Vec<[usize; 3]>,
}

impl Shares {
    pub fn new(lens: &[usize], cost: usize) -> Self {
        const LEAST_PART: usize = 1024;
        let (tasks, mut next) =
            (threads::task_count(lens.iter().sum::<usize>().div_ceil(LINE), LINE * cost), 0);
        let arrays = lens.iter().map(|&len| {
            let parts = (len / LEAST_PART).clamp(1, tasks);
            let first = if parts == tasks { 0 } else { next };
            next = (next + parts) % tasks;
            [len, parts, first]
        });
        Self { tasks, arrays: arrays.collect() }
    }

    /// Calls `visit` with each task, and the number and the elements of each array that it has. No two have an
    /// element in common.
    pub fn run(&self, visit: &(dyn Fn(usize, usize, Range<usize>) + Sync)) {
        threads::run(self.tasks, |task| {
            for (array, &[len, parts, first]) in self.arrays.iter().enumerate() {
                let part = (task + self.tasks - first) % self.tasks;
                if part < parts {
                    visit(task, array, share(len, parts, part, LINE));
                }
            }
        });
    }
}

fn update<const STATES: usize>(
    slots: &mut [Slot<'_, STATES>],
    skip: Option<&Array>,
    kernel: impl Fn(&mut [f32], &[f32], [&mut [f32]; STATES]) + Sync,
) {
    if skip.is_some_and(|skip| skip.host::<u8>()[0] != 0) {
        return;
    }
    let lens: Vec<_> = slots.iter().map(|slot| slot.grad.len()).collect();
    let slots: Vec<_> = slots
        .iter_mut()
        .map(|Slot { param, grad, state }| {
            let state = state.each_mut().map_items(|state| Shared::new(state.host_mut()));
            (Shared::new(param.host_mut()), grad.host::<f32>(), state)
        })
        .collect();
    Shares::new(&lens, 1 + 2 * STATES).run(&|_, slot, range| {
        let (param, grad, state) = slots[slot];
        // SAFETY: no two tasks have an element in common.
        let (param, state) =
            unsafe { (param.slice(range.clone()), state.map_items(|state| state.slice(range.clone()))) };
        kernel(param, &grad[range], state);
    });
}

/// Without decay the parameter is left out, so that an infinite one stays as it is.
#[inline(always)]
fn decayed<S: Simd>(s: S, grad: S::V, param: S::V, l2: f32) -> S::V {
    if l2 == 0.0 { grad } else { s.mul_add(s.splat(l2), param, grad) }
}

#[inline(always)]
fn adam<S: Simd>(s: S, param: &mut [f32], grad: &[f32], [mean, variance]: [&mut [f32]; 2], step: Adam) {
    let (grad, mean, variance) =
        (&grad[..param.len()], &mut mean[..param.len()], &mut variance[..param.len()]);
    for_lanes!(s, param.len(), |at, n| {
        let (p, m, v) = (s.get(param, at, n), s.get(mean, at, n), s.get(variance, at, n));
        let g = decayed(s, s.get(grad, at, n), p, step.l2);
        let m = s.mul_add(s.splat(step.mean_rate), g - m, m);
        let v = s.mul_add(s.splat(step.variance_rate), g * g - v, v);
        let direction = m / s.mul_add(s.sqrt(v), s.splat(step.variance_gain), s.splat(step.epsilon));
        s.set(param, at, n, s.mul_add(s.splat(-step.step_size), direction, p * s.splat(step.shrink)));
        s.set(mean, at, n, m);
        s.set(variance, at, n, v);
    });
}

#[inline(always)]
fn momentum<S: Simd>(s: S, param: &mut [f32], grad: &[f32], velocity: &mut [f32], step: Momentum) {
    let (grad, velocity, kept) = (&grad[..param.len()], &mut velocity[..param.len()], s.splat(step.momentum));
    for_lanes!(s, param.len(), |at, n| {
        let p = s.get(param, at, n);
        let g = decayed(s, s.get(grad, at, n), p, step.l2);
        let b = s.mul_add(kept, s.get(velocity, at, n), s.splat(step.gain) * g);
        let direction = if step.nesterov { s.mul_add(kept, b, g) } else { b };
        s.set(param, at, n, s.mul_add(s.splat(-step.rate), direction, p));
        s.set(velocity, at, n, b);
    });
}
