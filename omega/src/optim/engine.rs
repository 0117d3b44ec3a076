//! What all optimizers share: finding the gradients, groups, and state by name.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use omega_kernels::Array;
use omega_kernels::ops::optimizer::{self as kernels, Slot};

use super::checked;
use super::group::{Filter, Group};
use crate::error::OrPanic;
use crate::module::{DynModule, DynParam};
use crate::sort::DynSort;
use crate::tape::watch::{Span, Work};
use crate::tape::{KernelResult, LeafId};
use crate::{DType, Device, DynTensor, Error, Gradients, Result};

/// An optimizer's update rule.
pub(super) trait UpdateRule {
    /// The tensors that it keeps for each parameter, each with its name and its initial value.
    fn states(&self) -> Vec<(&'static str, f64)>;

    /// Whether one kernel writes the parameters and their state. If not, the rule is written in ops and ends with
    /// [`Update::descend`].
    fn is_fused(&self) -> bool {
        false
    }

    /// Updates parameters that share `step`.
    fn update(&self, batch: Vec<Update<'_>>, step: StepSettings) -> KernelResult<()>;
}

/// The hyperparameters of one parameter's update.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct StepSettings {
    pub lr: f64,
    pub weight_decay: f64,
    /// How many updates the parameter has had, this one included.
    pub count: i64,
}

pub(super) struct Update<'a> {
    pub name: &'a str,
    pub param: &'a mut DynTensor,
    pub grad: DynTensor,
    pub state: &'a mut [DynTensor],
    /// One `bool` on the device that may call the update off, and the state to go back to if the rule is not fused.
    skip: Option<&'a DynTensor>,
    earlier_state: Vec<DynTensor>,
}

impl<'a> Update<'a> {
    /// The batch as a fused kernel takes it.
    pub fn slots<const STATES: usize>(batch: Vec<Self>) -> (Vec<Slot<'a, STATES>>, Option<&'a Array>) {
        let skip = batch.first().and_then(|update| update.skip).map(|skip| &skip.array);
        let slot = |Self { param, grad, state, .. }| {
            let state = state.first_chunk_mut().expect("the rule listed its states").each_mut();
            Slot { param: &mut param.array, grad: grad.array, state: state.map(|state| &mut state.array) }
        };
        (batch.into_iter().map(slot).collect(), skip)
    }

    /// The gradient with the weight decay added.
    pub fn decayed_grad(&self, weight_decay: f64) -> DynTensor {
        if weight_decay == 0.0 { self.grad.clone() } else { &self.grad + &*self.param * weight_decay }
    }

    /// `param -= rate * (direction + decay * param)`, in place.
    pub fn descend(self, direction: DynTensor, rate: f64, decay: f64) -> KernelResult<()> {
        if let Some(skip) = self.skip {
            for (state, earlier) in self.state.iter_mut().zip(&self.earlier_state) {
                *state = skip.where_(earlier, &*state);
            }
        }
        let (slots, skip) = Self::slots(vec![Self { grad: direction, ..self }]);
        kernels::descend(slots, rate as f32, decay as f32, skip)
    }
}

/// The optimizer's state for one parameter.
#[derive(Clone, Debug)]
struct ParamState {
    name: String,
    count: i64,
    dims: Vec<usize>,
    /// The name of each tensor in `state`.
    parts: Vec<&'static str>,
    state: Vec<DynTensor>,
    /// The parameter that has the name now, and those that had it before a clone or the like.
    owner: Option<LeafId>,
    former_owners: BTreeSet<LeafId>,
}

impl ParamState {
    fn new(name: String, dims: Vec<usize>) -> Self {
        let (parts, state, former_owners) = Default::default();
        Self { name, count: 0, dims, parts, state, owner: None, former_owners }
    }

    fn part(&self, wanted: &str) -> Option<DynTensor> {
        Some(self.state[self.parts.iter().position(|&part| part == wanted)?].clone())
    }

    /// Takes `param` as the owner, and starts those of `states` that a new entry or a changed setting lacks.
    fn prepare(&mut self, param: &DynParam, states: &[(&'static str, f64)]) -> KernelResult<()> {
        let leaf = param.leaf().id();
        self.former_owners.extend(self.owner.replace(leaf).filter(|&former| former != leaf));
        let parts = states.iter().map(|&(part, _)| part);
        if !parts.clone().eq(self.parts.iter().copied()) {
            let value = param.value();
            let kept_or_new = |&(part, first): &(_, f64)| match self.part(part) {
                Some(kept) => Ok(kept),
                None => value.array.full_like(first.into()).map(DynTensor::from_array),
            };
            self.state = states.iter().map(kept_or_new).collect::<KernelResult<_>>()?;
            (self.parts, self.dims) = (parts.collect(), param.dims());
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Engine {
    pub lr: f64,
    pub weight_decay: f64,
    pub groups: Vec<Group>,
    pub only: Option<Filter>,
    /// Sorted by name.
    entries: Vec<ParamState>,
    /// Those that the last step counted.
    counted: Vec<usize>,
}

/// A parameter that this step updates.
struct PendingUpdate {
    param: DynParam,
    grad: DynTensor,
    step: StepSettings,
    entry: usize,
}

impl Engine {
    #[track_caller]
    pub fn new(lr: f64, weight_decay: f64) -> Self {
        let lr = checked("learning rate", lr, 0.0..);
        Self { lr, weight_decay, groups: Vec::new(), only: None, entries: Vec::new(), counted: Vec::new() }
    }

    #[track_caller]
    pub fn step(
        &mut self,
        rule: &dyn UpdateRule,
        model: &dyn DynModule,
        grads: &Gradients,
        skip: Option<&DynTensor>,
    ) {
        let _span = Span::begin(Work::Task("(optimizer)"));
        let (mut pending, mut name) = (Vec::new(), String::new());
        let (mut any_trains, mut any_has_grad) = (false, false);
        model.for_each_param(&mut |path, param| {
            let grad = grads.get(param);
            any_trains |= !param.is_frozen();
            any_has_grad |= grad.is_some();
            let Some(grad) = grad.filter(|_| !param.is_frozen()) else { return };
            name.clear();
            _ = write!(name, "{path}");
            if self.only.as_ref().is_none_or(|only| only.takes(&name, grad.dims())) {
                let entry = self.find_or_insert(&name, param, &mut pending);
                pending.push(PendingUpdate {
                    param: param.share(),
                    step: self.next_step(entry, grad.dims()),
                    grad,
                    entry,
                });
            }
        });
        assert!(
            any_has_grad || !any_trains || grads.is_empty(),
            "step: none of these gradients is for a parameter of this model; they come from another model or a \
             clone, or the loss does not depend on this one"
        );
        let states = rule.states();
        for PendingUpdate { param, entry, .. } in &pending {
            let entry = &mut self.entries[*entry];
            assert!(
                states.is_empty() || !entry.former_owners.contains(&param.leaf().id()),
                "step: two models take turns with the state of `{}`; give each model its own optimizer",
                entry.name
            );
            entry.prepare(param, &states).or_panic("step");
        }
        self.update(rule, &pending, skip).or_panic("step");
        self.counted = pending.iter().map(|pending| pending.entry).collect();
    }

    pub fn uncount_step(&mut self) {
        self.counted.drain(..).for_each(|entry| self.entries[entry].count -= 1);
        self.entries.retain(|entry| entry.count > 0);
    }

    /// Finds a parameter's state, or creates it and keeps the positions in `pending` right.
    fn find_or_insert(&mut self, name: &str, param: &DynParam, pending: &mut [PendingUpdate]) -> usize {
        self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).unwrap_or_else(|at| {
            self.entries.insert(at, ParamState::new(name.into(), param.dims()));
            pending.iter_mut().filter(|pending| pending.entry >= at).for_each(|pending| pending.entry += 1);
            at
        })
    }

    fn next_step(&self, entry: usize, dims: &[usize]) -> StepSettings {
        let ParamState { name, count, .. } = &self.entries[entry];
        let group = self.groups.iter().find(|group| group.filter.takes(name, dims));
        StepSettings {
            lr: self.lr * group.map_or(1.0, |group| group.lr_factor),
            weight_decay: group.and_then(|group| group.weight_decay).unwrap_or(self.weight_decay),
            count: count + 1,
        }
    }

    fn update(
        &mut self,
        rule: &dyn UpdateRule,
        pending: &[PendingUpdate],
        skip: Option<&DynTensor>,
    ) -> KernelResult<()> {
        let mut params =
            pending.iter().map(|pending| pending.param.write()).collect::<KernelResult<Vec<_>>>()?;
        let mut entries: Vec<_> = self.entries.iter_mut().map(Some).collect();
        let mut batches: Vec<((StepSettings, Device), Vec<Update<'_>>)> = Vec::new();
        for (pending, param) in pending.iter().zip(&mut params) {
            let Some(ParamState { name, count, state, .. }) = entries[pending.entry].take() else {
                return Err(omega_kernels::Error::Invalid(
                    "two parameters of the model have the same name".into(),
                ));
            };
            for state in state.iter_mut() {
                omega_kernels::ensure!(
                    state.dims() == param.dims(),
                    "`{name}` is {:?}, but was {:?} in an earlier step; give each model its own optimizer",
                    param.dims(),
                    state.dims()
                );
                state.array = state.array.to_device(param.device())?;
            }
            *count = pending.step.count;
            let kind = (pending.step, param.device());
            let earlier_state = if skip.is_some() && !rule.is_fused() { state.clone() } else { Vec::new() };
            let grad = DynTensor::from_array(pending.grad.array.clone());
            let update = Update { name, param, grad, state, skip, earlier_state };
            match batches.iter_mut().find(|(other, _)| *other == kind) {
                Some((_, batch)) => batch.push(update),
                None => batches.push((kind, vec![update])),
            }
        }
        batches.into_iter().try_for_each(|((step, _), batch)| rule.update(batch, step))
    }

    pub fn state(&self, rule: &dyn UpdateRule) -> BTreeMap<String, DynTensor> {
        let mut all = BTreeMap::new();
        for entry @ ParamState { name, count, dims, .. } in &self.entries {
            all.insert(format!("{name}.step"), DynTensor::full(&[], *count, DType::I64, Device::CPU));
            for (part, first) in rule.states() {
                let start = || DynTensor::full(dims, first, DType::F32, Device::CPU);
                all.insert(format!("{name}.{part}"), entry.part(part).unwrap_or_else(start));
            }
        }
        all
    }

    pub fn load_state(
        &mut self,
        rule: &dyn UpdateRule,
        params: Vec<(String, DynParam)>,
        mut given: BTreeMap<String, DynTensor>,
    ) -> Result<()> {
        let mut entries = Vec::new();
        for (name, param) in params {
            if !given.contains_key(&format!("{name}.step")) {
                continue;
            }
            let mut take =
                |part: &str, dims: &[usize], dtype: DType| match given.remove(&format!("{name}.{part}")) {
                    Some(tensor) if tensor.dims() == dims && tensor.dtype() == dtype => {
                        Ok(DynTensor::from_array(tensor.array))
                    }
                    found => Err(Error::Invalid(format!(
                        "the optimizer's state needs `{name}.{part}` as {dims:?} of {dtype}, but has {}",
                        found.map_or("none".into(), |tensor| format!(
                            "{:?} of {}",
                            tensor.dims(),
                            tensor.dtype()
                        ))
                    ))),
                };
            let count: i64 = take("step", &[], DType::I64)?.item();
            let state = rule
                .states()
                .iter()
                .map(|(part, _)| take(part, &param.dims(), DType::F32))
                .collect::<Result<_>>()?;
            if !(0..i64::MAX).contains(&count) {
                return Err(Error::Invalid(format!("the optimizer's state gives `{name}` {count} steps")));
            }
            let parts = rule.states().into_iter().map(|(part, _)| part).collect();
            entries.push(ParamState { count, parts, state, ..ParamState::new(name, param.dims()) });
        }
        if let Some(name) = given.keys().next() {
            return Err(Error::Invalid(format!(
                "the state holds `{name}`, which this optimizer and model do not have"
            )));
        }
        entries.dyn_sort_by(|a, b| a.name.cmp(&b.name));
        (self.entries, self.counted) = (entries, Vec::new());
        Ok(())
    }
}

/// Implements `Optimizer` and the common settings for a struct of an `engine` and a `rule`.
macro_rules! optimizer {
    ($name:ident) => {
        impl $name {
            /// Sets the weight decay of the parameters whose group has none of its own.
            #[track_caller]
            pub fn weight_decay(mut self, decay: f64) -> Self {
                self.engine.weight_decay = super::checked("weight decay", decay, 0.0..);
                self
            }

            /// Adds a group of parameters with settings of its own.
            pub fn group(mut self, group: super::Group) -> Self {
                self.engine.groups.push(group);
                self
            }

            /// Updates only the parameters whose dotted name and sizes pass `test`, and leaves the rest to
            /// another optimizer.
            pub fn only(mut self, test: impl Fn(&str, &[usize]) -> bool + Send + Sync + 'static) -> Self {
                self.engine.only = Some(super::group::Filter::new(test));
                self
            }
        }

        impl super::Optimizer for $name {
            #[track_caller]
            fn step(&mut self, model: &mut dyn crate::module::DynModule, grads: &crate::Gradients) {
                self.engine.step(&self.rule, model, grads, None);
            }

            fn lr(&self) -> f64 {
                self.engine.lr
            }

            #[track_caller]
            fn set_lr(&mut self, lr: f64) {
                self.engine.lr = super::checked("learning rate", lr, 0.0..);
            }

            fn state(&self) -> std::collections::BTreeMap<String, crate::DynTensor> {
                self.engine.state(&self.rule)
            }

            fn load_state(
                &mut self,
                model: &dyn crate::module::DynModule,
                state: std::collections::BTreeMap<String, crate::DynTensor>,
            ) -> crate::Result<()> {
                self.engine.load_state(&self.rule, model.named_params(), state)
            }

            fn can_skip(&self) -> bool {
                true
            }

            fn step_unless(
                &mut self,
                model: &mut dyn crate::module::DynModule,
                grads: &crate::Gradients,
                skip: &crate::DynTensor,
            ) {
                self.engine.step(&self.rule, model, grads, Some(skip));
            }

            fn uncount_step(&mut self) {
                self.engine.uncount_step();
            }
        }
    };
}
pub(super) use optimizer;
