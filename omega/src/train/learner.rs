//! A model with its loss and its optimizer, behind a trait that keeps the loop out of users' generic code.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::settings::Clip;
use super::{Callback, Checkpoint, Event};
use crate::io::weights;
use crate::module::{Path, Visitor};
use crate::optim::{Optimizer, clip_grad_norm, clip_grad_value};
use crate::parallel::{Reducer, Replica};
use crate::{Ctx, Device, DynTensor, Gradients, Module, Result, StepGraph, Tensors};

pub(super) trait Learner {
    fn visit(&self, visitor: &mut Visitor<'_>);

    /// The loss, and then whatever else the objective gives.
    fn pass(&self, batch: &[DynTensor], cx: &Ctx) -> Vec<DynTensor>;

    /// The loss and its gradients, through a [`StepGraph`].
    fn replay(&mut self, batch: &[DynTensor], cx: &Ctx) -> (DynTensor, Gradients);

    /// How much a batch's mean loss counts among those of others.
    fn weight(&self, batch: &[DynTensor]) -> f64;

    /// Sets the learning rate if one is given, and returns it.
    fn lr(&mut self, lr: Option<f64>) -> f64;

    /// One step of the optimizer. It gives the gradients' norm if that was needed.
    fn update(&mut self, grads: Gradients, clip: Clip) -> Option<DynTensor>;

    fn save(&self, checkpoint: &mut Checkpoint);

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;

    fn call_back(&mut self, moment: Moment, event: &mut Event<'_>) -> Result<()>;

    fn has_callbacks(&self) -> bool;

    fn reducer(&self, replica: &Replica) -> Reducer;

    fn broadcast_params(&self, replica: &Replica) -> Result<()>;

    fn broadcast_buffers(&self, replica: &Replica) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(super) enum Moment {
    Step,
    Epoch,
}

impl dyn Learner + '_ {
    /// Where the model's first tensor is.
    pub fn device(&self) -> Device {
        let mut first = None;
        self.visit(&mut |_, state| first = first.or_else(|| Some(state.value().device())));
        first.unwrap_or(Device::CPU)
    }

    pub fn weights(&self) -> BTreeMap<String, DynTensor> {
        weights::state_of(&|visitor| self.visit(visitor))
    }

    pub fn set_weights(&self, state: BTreeMap<String, DynTensor>) -> Result<()> {
        weights::restore("the best weights".as_ref(), state, &|visitor| self.visit(visitor))
    }
}

pub(super) type Objective<'a, M, B> = Rc<dyn Fn(&M, &B, &Ctx) -> Vec<DynTensor> + 'a>;
type Loss<'a, M, B> = Box<dyn Fn(&M, &B, &Ctx) -> DynTensor + 'a>;
type Weigh<'a> = Box<dyn Fn(&[DynTensor]) -> f64 + 'a>;

/// The typed half of a trainer.
pub(super) struct Parts<'a, M, B> {
    pub model: &'a mut M,
    pub weigh: Weigh<'a>,
    pub callbacks: Vec<Box<dyn Callback<M> + 'a>>,
    optimizer: Box<dyn OptimizerOf<M> + 'a>,
    objective: Objective<'a, M, B>,
    graph: StepGraph<M, B, DynTensor, Loss<'a, M, B>>,
}

impl<'a, M: Module, B: Tensors + 'a> Parts<'a, M, B> {
    pub fn new(model: &'a mut M, optimizer: impl Optimizer + 'a, objective: Objective<'a, M, B>) -> Self {
        let (optimizer, graph) = (Box::new(optimizer), Self::graph_of(Rc::clone(&objective)));
        Self { model, weigh: Box::new(rows), callbacks: Vec::new(), optimizer, objective, graph }
    }

    fn graph_of(objective: Objective<'a, M, B>) -> StepGraph<M, B, DynTensor, Loss<'a, M, B>> {
        StepGraph::new(Box::new(move |model: &M, batch: &B, cx: &Ctx| {
            objective(model, batch, cx).swap_remove(0)
        }))
    }

    pub fn add_to_training_loss(&mut self, term: impl Fn(&M, &Ctx) -> DynTensor + 'a) {
        let plain = Rc::clone(&self.objective);
        self.objective = Rc::new(move |model: &M, batch: &B, cx: &Ctx| {
            if !cx.is_train() {
                return plain(model, batch, cx);
            }
            // Several terms share one pass's reports.
            let cx = if cx.is_collecting() { cx.clone() } else { cx.collecting() };
            let mut results = plain(model, batch, &cx);
            results[0] += term(model, &cx);
            results
        });
        self.graph = Self::graph_of(Rc::clone(&self.objective));
    }
}

pub(super) fn rows(batch: &[DynTensor]) -> f64 {
    batch.first().and_then(|first| first.dims().first()).map_or(1.0, |&rows| rows as f64)
}

pub(super) fn typed<B: Tensors>(batch: &[DynTensor]) -> B {
    B::assemble(&mut batch.iter().cloned())
}

impl<M: Module, B: Tensors> Learner for Parts<'_, M, B> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.model.visit(&Path::ROOT, visitor);
    }

    fn pass(&self, batch: &[DynTensor], cx: &Ctx) -> Vec<DynTensor> {
        (self.objective)(self.model, &typed(batch), cx)
    }

    fn replay(&mut self, batch: &[DynTensor], cx: &Ctx) -> (DynTensor, Gradients) {
        self.graph.run(self.model, &typed(batch), cx)
    }

    fn weight(&self, batch: &[DynTensor]) -> f64 {
        let weight = (self.weigh)(batch);
        assert!(weight.is_finite() && weight >= 0.0, "weight_by: a batch cannot have the weight {weight}");
        weight
    }

    fn lr(&mut self, lr: Option<f64>) -> f64 {
        self.optimizer.rate(lr)
    }

    fn update(&mut self, mut grads: Gradients, clip: Clip) -> Option<DynTensor> {
        if let Some(limit) = clip.value {
            clip_grad_value(self.model, &mut grads, limit);
        }
        let norm = clip.norm.map(|limit| clip_grad_norm(self.model, &mut grads, limit).into_dyn());
        self.optimizer.update(self.model, &grads);
        norm
    }

    fn save(&self, checkpoint: &mut Checkpoint) {
        self.optimizer.save(checkpoint.put_model("model", self.model));
        self.callbacks.iter().for_each(|callback| callback.save(checkpoint));
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        checkpoint.restore_model("model", self.model)?;
        self.optimizer.restore(checkpoint, self.model)?;
        self.callbacks.iter_mut().try_for_each(|callback| callback.restore(checkpoint))
    }

    fn call_back(&mut self, moment: Moment, event: &mut Event<'_>) -> Result<()> {
        self.callbacks.iter_mut().try_for_each(|callback| match moment {
            Moment::Step => callback.after_step(self.model, event),
            Moment::Epoch => callback.after_epoch(self.model, event),
        })
    }

    fn has_callbacks(&self) -> bool {
        !self.callbacks.is_empty()
    }

    fn reducer(&self, replica: &Replica) -> Reducer {
        Reducer::new(replica, self.model)
    }

    fn broadcast_params(&self, replica: &Replica) -> Result<()> {
        replica.broadcast_params(self.model)
    }

    fn broadcast_buffers(&self, replica: &Replica) -> Result<()> {
        replica.broadcast_buffers(self.model)
    }
}

/// [`Optimizer`] for one type of model, which unlike it can be boxed.
trait OptimizerOf<M> {
    fn rate(&mut self, lr: Option<f64>) -> f64;
    fn update(&mut self, model: &mut M, grads: &Gradients);
    fn save(&self, checkpoint: &mut Checkpoint);
    fn restore(&mut self, checkpoint: &Checkpoint, model: &M) -> Result<()>;
}

impl<M: Module, O: Optimizer> OptimizerOf<M> for O {
    fn rate(&mut self, lr: Option<f64>) -> f64 {
        if let Some(lr) = lr {
            self.set_lr(lr);
        }
        self.lr()
    }

    fn update(&mut self, model: &mut M, grads: &Gradients) {
        self.step(model, grads);
    }

    fn save(&self, checkpoint: &mut Checkpoint) {
        checkpoint.put_optimizer("optimizer", self);
    }

    fn restore(&mut self, checkpoint: &Checkpoint, model: &M) -> Result<()> {
        checkpoint.restore_optimizer("optimizer", self, model)
    }
}
