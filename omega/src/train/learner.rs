//! A model with its loss and its optimizer, behind a trait that keeps the loop out of users' generic code.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::Location;
use std::rc::Rc;

use super::pool::{Part, read};
use super::settings::Clip;
use super::terms::{Count, Term, Weight, with_terms};
use super::{Callback, Checkpoint, Event};
use crate::io::weights;
use crate::module::{Path, Visitor, is_finite};
use crate::optim::{Optimizer, clip_grad_value, grad_norm, scale_to_norm};
use crate::parallel::{Reducer, Replica};
use crate::{Ctx, Device, DynTensor, Gradients, Module, Result, StepGraph, Tensors};

pub(super) trait Learner {
    fn visit(&self, visitor: &mut Visitor<'_>);

    /// The loss of a batch, and all that the objective gives. A `count` overrides what the loss divided by.
    fn measure(
        &self,
        batch: &[DynTensor],
        examples: usize,
        count: Option<f64>,
        cx: &Ctx,
    ) -> (Part, Vec<DynTensor>);

    /// The loss, as one mean, and its gradients, through a [`StepGraph`].
    fn replay(
        &mut self,
        batch: &[DynTensor],
        examples: usize,
        count: Option<f64>,
        cx: &Ctx,
    ) -> (Part, Gradients);

    /// Whether each loss that [`replay`](Self::replay) has seen was in fact one mean.
    fn is_one_mean(&self) -> bool;

    /// What `weight_by` says of a batch.
    fn count(&self, batch: &[DynTensor]) -> Option<f64>;

    /// Sets the learning rate if one is given, and returns it.
    fn lr(&mut self, lr: Option<f64>) -> f64;

    /// Clips the gradients, and gives the norm that they had before it was clipped.
    fn clip(&self, grads: &mut Gradients, clip: Clip) -> f64;

    /// Says which gradient no step can be taken with.
    fn describe_bad_gradient(&self, grads: &Gradients, lr: f64) -> String;

    /// One step of the optimizer.
    fn update(&mut self, grads: &Gradients);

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
type Counted = (DynTensor, DynTensor);
type Graph<'a, M, B> = StepGraph<M, B, Counted, Box<dyn Fn(&M, &B, &Ctx) -> Counted + 'a>>;
type Weigh<'a> = Box<dyn Fn(&[DynTensor]) -> f64 + 'a>;

/// The typed half of a trainer.
pub(super) struct Parts<'a, M, B> {
    pub model: &'a mut M,
    pub weigh: Option<Weigh<'a>>,
    pub callbacks: Vec<Box<dyn Callback<M> + 'a>>,
    optimizer: Box<dyn OptimizerOf<M> + 'a>,
    objective: Objective<'a, M, B>,
    graph: Graph<'a, M, B>,
    in_graph: Rc<InGraph>,
}

/// What passes to and from the graph's function beside tensors.
#[derive(Default)]
struct InGraph {
    examples: Cell<usize>,
    has_other_terms: Cell<bool>,
}

fn as_mean(loss: &DynTensor, count: Count) -> Vec<Term> {
    vec![Term::new(loss, Weight::Count(count, Location::caller()))]
}

impl<'a, M: Module, B: Tensors + 'a> Parts<'a, M, B> {
    pub fn new(model: &'a mut M, optimizer: impl Optimizer + 'a, objective: Objective<'a, M, B>) -> Self {
        let (optimizer, in_graph) = (Box::new(optimizer), Rc::default());
        let graph = Self::graph_of(Rc::clone(&objective), Rc::clone(&in_graph));
        Self { model, weigh: None, callbacks: Vec::new(), optimizer, objective, graph, in_graph }
    }

    fn graph_of(objective: Objective<'a, M, B>, shared: Rc<InGraph>) -> Graph<'a, M, B> {
        StepGraph::new(Box::new(move |model: &M, batch: &B, cx: &Ctx| {
            shared.counted(&|| objective(model, batch, cx))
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
        self.graph = Self::graph_of(Rc::clone(&self.objective), Rc::clone(&self.in_graph));
    }
}

impl InGraph {
    /// The loss of `pass`, and the count of its first term.
    fn counted(&self, pass: &dyn Fn() -> Vec<DynTensor>) -> Counted {
        let (mut results, terms) = with_terms(self.examples.get(), pass);
        let (loss, examples) = (results.swap_remove(0), Count::of(self.examples.get() as f64));
        if !matches!(terms[..], [Term { weight: Weight::Count(..), .. }]) {
            self.has_other_terms.set(true);
        }
        let count =
            if let Weight::Count(count, _) = &terms[0].weight { count } else { &examples }.beside(&loss);
        (loss, count)
    }
}

fn measure(pass: &dyn Fn() -> Vec<DynTensor>, examples: usize, count: Option<f64>) -> (Part, Vec<DynTensor>) {
    let (results, terms) = with_terms(examples, pass);
    let terms = count.map_or(terms, |count| as_mean(&results[0], Count::of(count)));
    (Part::new(results[0].clone(), terms, examples), results)
}

pub(super) fn typed<B: Tensors>(batch: &[DynTensor]) -> B {
    B::assemble(&mut batch.iter().cloned())
}

impl<M: Module, B: Tensors> Learner for Parts<'_, M, B> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.model.visit(&Path::ROOT, visitor);
    }

    fn measure(
        &self,
        batch: &[DynTensor],
        examples: usize,
        count: Option<f64>,
        cx: &Ctx,
    ) -> (Part, Vec<DynTensor>) {
        measure(&|| (self.objective)(self.model, &typed(batch), cx), examples, count)
    }

    fn replay(
        &mut self,
        batch: &[DynTensor],
        examples: usize,
        count: Option<f64>,
        cx: &Ctx,
    ) -> (Part, Gradients) {
        self.in_graph.examples.set(examples);
        let ((loss, own), grads) = self.graph.run(self.model, &typed(batch), cx);
        let terms = as_mean(&loss, count.map_or(Count { number: 1.0, tensor: Some(own) }, Count::of));
        (Part::new(loss, terms, examples), grads)
    }

    fn is_one_mean(&self) -> bool {
        self.weigh.is_some() || !self.in_graph.has_other_terms.get()
    }

    fn count(&self, batch: &[DynTensor]) -> Option<f64> {
        let weight = self.weigh.as_ref()?(batch);
        assert!(weight.is_finite() && weight >= 0.0, "weight_by: a batch cannot have the weight {weight}");
        Some(weight)
    }

    fn lr(&mut self, lr: Option<f64>) -> f64 {
        self.optimizer.rate(lr)
    }

    fn clip(&self, grads: &mut Gradients, clip: Clip) -> f64 {
        if let Some(limit) = clip.value {
            clip_grad_value(self.model, grads, limit);
        }
        // Clipping by a norm that is not finite would spoil every gradient, and hide whose it was.
        let norm = grad_norm(self.model, grads);
        let value = read(norm.as_dyn());
        if let Some(limit) = clip.norm.filter(|_| value.is_finite()) {
            scale_to_norm(self.model, grads, &norm, limit);
        }
        value
    }

    fn describe_bad_gradient(&self, grads: &Gradients, lr: f64) -> String {
        let grads = self
            .model
            .named_params()
            .into_iter()
            .filter_map(|(name, param)| Some((name, grads.get(&param)?)));
        describe_bad_gradient(grads.collect(), lr)
    }

    fn update(&mut self, grads: &Gradients) {
        self.optimizer.update(self.model, grads);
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

fn describe_bad_gradient(grads: Vec<(String, DynTensor)>, lr: f64) -> String {
    if let Some((name, _)) = grads.iter().find(|(_, grad)| !is_finite(grad)) {
        return format!("the gradient of `{name}` is not finite");
    }
    let sizes = grads
        .iter()
        .filter(|(_, grad)| !grad.is_empty())
        .map(|(name, grad)| (name, read(&grad.abs().max_all())));
    let (name, size) = sizes.max_by(|a, b| a.1.total_cmp(&b.1)).expect("their norm is not 0");
    format!("the gradient of `{name}` reaches {size:.1e}, and a step at the rate {lr:e} would overflow")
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
