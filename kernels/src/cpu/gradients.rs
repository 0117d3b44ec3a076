//! One pass over all the gradients.

use super::Cpu;
use super::finite::all_finite;
use super::optimizer::Shares;
use super::simd::{Simd, with_simd};
use super::sums::row_sums;
use super::threads::Shared;
use crate::ops::gradients::{Kernels, StepCheck, clip_factor, is_safe_norm};
use crate::{Array, Result};

fn shares(grads: &[Array]) -> Shares {
    Shares::new(&grads.iter().map(Array::len).collect::<Vec<_>>(), 1)
}

impl Kernels for Cpu {
    fn norm(&self, out: &mut Array, grads: &[Array]) -> Result<()> {
        let shares = shares(grads);
        let mut totals = vec![0.0; shares.tasks];
        let shared = Shared::new(&mut totals);
        shares.run(&|task, grad, range| {
            let values = &grads[grad].host::<f32>()[range];
            let [sum] = with_simd!(|s| row_sums::<_, 4, 1>(
                s,
                values.len(),
                #[inline(always)]
                |at, n| [s.get(values, at, n) * s.get(values, at, n)]
            ));
            // SAFETY: each task has its own total.
            unsafe { shared.slice(task..task + 1)[0] += sum };
        });
        out.host_mut()[0] = totals.iter().sum::<f64>().sqrt() as f32;
        Ok(())
    }

    fn clip(&self, grads: &mut [Array], norm: &Array, limit: f32) -> Result<()> {
        let (shares, factor) = (shares(grads), clip_factor(norm.host()[0], limit));
        let grads: Vec<_> = grads.iter_mut().map(|grad| Shared::new(grad.host_mut::<f32>())).collect();
        shares.run(&|_, grad, range| {
            // SAFETY: no two tasks have an element in common.
            unsafe { grads[grad].slice(range) }.iter_mut().for_each(|value| *value *= factor);
        });
        Ok(())
    }

    fn check_step(&self, skip: &mut Array, step: &StepCheck<'_>) -> Result<()> {
        let is_finite = |array: &Array| all_finite(array.host());
        let has_overflowed =
            |(now, before): &(Array, Option<Array>)| !is_finite(now) && before.as_ref().is_none_or(is_finite);
        let is_safe = is_safe_norm(step.norm.host::<f32>()[0].into(), step.limit, step.rate);
        skip.host_mut()[0] = u8::from(!is_safe || step.watched.iter().any(has_overflowed));
        Ok(())
    }
}
