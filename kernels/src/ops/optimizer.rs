//! Updates of many parameters in one pass. Each changes no value if `skip`, one `bool` on their device, is true.

use super::{alike, holds, same_device, shaped};
use crate::device::on;
use crate::{Array, DType, Result};

/// A slot's arrays are `f32`, not empty, and packed in one memory order, so they can be read as flat. The
/// parameter and the state are updated in place, unless the one `bool` of `skip` is true.
pub(crate) trait Kernels {
    /// With `g = grad + l2 * p`: `m += mean_rate * (g - m)`, `v += variance_rate * (g * g - v)`, and then
    /// `p = p * shrink - step_size * m / (sqrt(v) * variance_gain + epsilon)`. The state is `[m, v]`.
    fn adam(&self, slots: &mut [Slot<'_, 2>], step: Adam, skip: Option<&Array>) -> Result<()>;

    /// With `g = grad + l2 * p`: `b = momentum * b + gain * g`, and then `p -= rate * b` or, for Nesterov,
    /// `p -= rate * (g + momentum * b)`. The state is `[b]`.
    fn momentum(&self, slots: &mut [Slot<'_, 1>], step: Momentum, skip: Option<&Array>) -> Result<()>;

    /// `p -= rate * (grad + l2 * p)`.
    fn descend(&self, slots: &mut [Slot<'_, 0>], rate: f32, l2: f32, skip: Option<&Array>) -> Result<()>;
}

/// One parameter, its gradient, and what the optimizer remembers of it.
#[derive(Debug)]
pub struct Slot<'a, const STATES: usize> {
    /// The parameter.
    pub param: &'a mut Array,
    /// Its gradient.
    pub grad: Array,
    /// Arrays of the parameter's sizes.
    pub state: [&'a mut Array; STATES],
}

/// The numbers of one Adam step, with the bias corrections worked in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    /// `rate / (1 - beta1^t)`.
    pub step_size: f32,
    /// `1 / sqrt(1 - beta2^t)`.
    pub variance_gain: f32,
    /// `1 - beta1`.
    pub mean_rate: f32,
    /// `1 - beta2`.
    pub variance_rate: f32,
    /// What is added to the root of the variance.
    pub epsilon: f32,
    /// The weight decay that goes into the gradient.
    pub l2: f32,
    /// `1 - rate * decay` for the weight decay that does not.
    pub shrink: f32,
}

/// The numbers of one step of gradient descent with momentum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Momentum {
    /// The learning rate.
    pub rate: f32,
    /// How much of the velocity stays.
    pub momentum: f32,
    /// How much of the gradient joins it: `1 - dampening`.
    pub gain: f32,
    /// The weight decay.
    pub l2: f32,
    /// Whether the step looks ahead.
    pub nesterov: bool,
}

/// Checks and packs the slots, and calls `run` on those that hold anything, with their device's kernels.
fn update<const STATES: usize>(
    mut slots: Vec<Slot<'_, STATES>>,
    skip: Option<&Array>,
    run: impl FnOnce(&dyn Kernels, &mut [Slot<'_, STATES>]) -> Result<()>,
) -> Result<()> {
    slots.retain(|slot| !slot.param.is_empty());
    let Some(device) = slots.first().map(|slot| slot.param.device()) else { return Ok(()) };
    slots.iter().try_for_each(|slot| same_device(slots[0].param, slot.param))?;
    if let Some(skip) = skip {
        same_device(slots[0].param, skip)?;
        holds(skip, DType::Bool, "flag")?;
        shaped(skip, &[], "flag")?;
    }
    for Slot { param, grad, state } in &mut slots {
        holds(param, DType::F32, "parameter")?;
        for array in [&mut **param, grad].into_iter().chain(state.iter_mut().map(|state| &mut **state)) {
            if array.is_stored_as_bf16() {
                *array = array.widened()?;
            }
        }
        let order = param.memory_order();
        let match_param = |array: &mut Array, role| {
            alike(param, array)?;
            shaped(array, param.dims(), role)?;
            array.pack_in(&order)
        };
        match_param(grad, "gradient")?;
        for state in state {
            match_param(state, "optimizer's state")?;
            state.make_writable()?;
        }
        param.pack_in(&order)?;
        param.make_writable()?;
    }
    run(on!(device), &mut slots)
}

/// One step of Adam or AdamW.
pub fn adam(slots: Vec<Slot<'_, 2>>, step: Adam, skip: Option<&Array>) -> Result<()> {
    update(slots, skip, |kernels, slots| kernels.adam(slots, step, skip))
}

/// One step of gradient descent with momentum.
pub fn momentum(slots: Vec<Slot<'_, 1>>, step: Momentum, skip: Option<&Array>) -> Result<()> {
    update(slots, skip, |kernels, slots| kernels.momentum(slots, step, skip))
}

/// One step of plain gradient descent, with weight decay `l2`.
pub fn descend(slots: Vec<Slot<'_, 0>>, rate: f32, l2: f32, skip: Option<&Array>) -> Result<()> {
    update(slots, skip, |kernels, slots| kernels.descend(slots, rate, l2, skip))
}
