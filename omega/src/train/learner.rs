//! A model with its loss and its callbacks, behind a trait that keeps the loop out of users' generic code.

use std::cell::Cell;
use std::panic::Location;
use std::rc::Rc;

use super::pool::Loss;
use super::term_tracer::with_terms;
use super::terms::{Count, Term, Weight};
use super::{Callback, Checkpoint, Event};
use crate::module::DynModule;
use crate::{Ctx, DynTensor, Gradients, Module, Result, StepGraph, Tensors};

pub(super) trait Learner {
    fn model(&self) -> &dyn DynModule;

    fn model_mut(&mut self) -> &mut dyn DynModule;

    /// The loss of a batch, and all that the objective gives. A `count` overrides what the loss divided by.
    fn measure(
        &self,
        batch: &[DynTensor],
        examples: usize,
        count: Option<f64>,
        cx: &Ctx,
    ) -> (Loss, Vec<DynTensor>);

    /// The loss, as one mean, and its gradients, through a [`StepGraph`].
    fn replay(
        &mut self,
        batch: &[DynTensor],
        examples: usize,
        count: Option<f64>,
        cx: &Ctx,
    ) -> (Loss, Gradients);

    /// Whether each loss that [`replay`](Self::replay) has seen was in fact one mean.
    fn is_one_mean(&self) -> bool;

    /// What `weight_by` says of a batch.
    fn count(&self, batch: &[DynTensor]) -> Option<f64>;

    /// Whether the objective is known to depend on nothing but its batch, the model's tensors and the seed.
    fn is_pure(&self) -> bool;

    fn has_step_callbacks(&self) -> bool;

    fn save_callbacks(&self, checkpoint: &mut Checkpoint);

    fn restore_callbacks(&mut self, checkpoint: &Checkpoint) -> Result<()>;

    fn call_back(&mut self, moment: Moment, event: &mut Event<'_>) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(super) enum Moment {
    Step,
    Epoch,
}

pub(super) type Objective<'a, M, B> = Rc<dyn Fn(&M, &B, &Ctx) -> Vec<DynTensor> + 'a>;
type Counted = (DynTensor, DynTensor);
type Graph<'a, M, B> = StepGraph<M, B, Counted, Box<dyn Fn(&M, &B, &Ctx) -> Counted + 'a>>;
type Weigh<'a> = Box<dyn Fn(&[DynTensor]) -> f64 + 'a>;

/// The typed half of a trainer.
pub(super) struct TypedLearner<'a, M, B> {
    pub model: &'a mut M,
    pub weigh: Option<Weigh<'a>>,
    pub callbacks: Vec<Box<dyn Callback<M> + 'a>>,
    pub has_step_callbacks: bool,
    pub is_pure: bool,
    objective: Objective<'a, M, B>,
    graph: Graph<'a, M, B>,
    in_graph: Rc<InGraph>,
}

/// What passes to and from the graph's function beside tensors.
#[derive(Default)]
struct InGraph {
    examples: Cell<usize>,
    floor: Cell<f64>,
    has_other_terms: Cell<bool>,
}

fn as_mean(loss: &DynTensor, count: Count) -> Vec<Term> {
    vec![Term::new(loss, Weight::Count(count))]
}

fn count_of(number: f64) -> Count {
    Count::new(number, None, Location::caller())
}

impl<'a, M: Module, B: Tensors + 'a> TypedLearner<'a, M, B> {
    pub fn new(model: &'a mut M, objective: Objective<'a, M, B>) -> Self {
        let in_graph = Rc::default();
        let graph = Self::graph_of(Rc::clone(&objective), Rc::clone(&in_graph));
        Self {
            model,
            weigh: None,
            callbacks: Vec::new(),
            has_step_callbacks: false,
            is_pure: false,
            objective,
            graph,
            in_graph,
        }
    }

    fn graph_of(objective: Objective<'a, M, B>, shared: Rc<InGraph>) -> Graph<'a, M, B> {
        StepGraph::new(Box::new(move |model: &M, batch: &B, cx: &Ctx| {
            shared.counted(&|| objective(model, batch, cx))
        }))
    }

    pub fn add_to_training_loss(&mut self, term: impl Fn(&M, &Ctx) -> DynTensor + 'a) {
        self.is_pure = false;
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
        let (loss, examples) = (results.swap_remove(0), count_of(self.examples.get() as f64));
        if !matches!(terms[..], [Term { weight: Weight::Count(_), .. }]) {
            self.has_other_terms.set(true);
        }
        let count = if let Weight::Count(count) = &terms[0].weight { count } else { &examples };
        self.floor.set(count.floor);
        let count = count.beside(&loss);
        (loss, count)
    }
}

fn measure(pass: &dyn Fn() -> Vec<DynTensor>, examples: usize, count: Option<f64>) -> (Loss, Vec<DynTensor>) {
    let (results, terms) = with_terms(examples, pass);
    let terms = count.map_or(terms, |count| as_mean(&results[0], count_of(count)));
    (Loss::new(results[0].clone(), terms, examples), results)
}

pub(super) fn typed<B: Tensors>(batch: &[DynTensor]) -> B {
    B::assemble(&mut batch.iter().cloned())
}

impl<M: Module, B: Tensors> Learner for TypedLearner<'_, M, B> {
    fn model(&self) -> &dyn DynModule {
        &*self.model
    }

    fn model_mut(&mut self) -> &mut dyn DynModule {
        self.model
    }

    fn measure(
        &self,
        batch: &[DynTensor],
        examples: usize,
        count: Option<f64>,
        cx: &Ctx,
    ) -> (Loss, Vec<DynTensor>) {
        measure(&|| (self.objective)(self.model, &typed(batch), cx), examples, count)
    }

    fn replay(
        &mut self,
        batch: &[DynTensor],
        examples: usize,
        count: Option<f64>,
        cx: &Ctx,
    ) -> (Loss, Gradients) {
        self.in_graph.examples.set(examples);
        let ((loss, own), grads) = self.graph.run(self.model, &typed(batch), cx);
        let own = Count { tensor: Some(own), floor: self.in_graph.floor.get(), ..count_of(1.0) };
        let terms = as_mean(&loss, count.map_or(own, count_of));
        (Loss::new(loss, terms, examples), grads)
    }

    fn is_one_mean(&self) -> bool {
        self.weigh.is_some() || !self.in_graph.has_other_terms.get()
    }

    fn count(&self, batch: &[DynTensor]) -> Option<f64> {
        let weight = self.weigh.as_ref()?(batch);
        assert!(weight.is_finite() && weight >= 0.0, "weight_by: a batch cannot have the weight {weight}");
        Some(weight)
    }

    fn is_pure(&self) -> bool {
        self.is_pure
    }

    fn has_step_callbacks(&self) -> bool {
        self.has_step_callbacks
    }

    fn save_callbacks(&self, checkpoint: &mut Checkpoint) {
        self.callbacks.iter().for_each(|callback| callback.save(checkpoint));
    }

    fn restore_callbacks(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.callbacks.iter_mut().try_for_each(|callback| callback.restore(checkpoint))
    }

    fn call_back(&mut self, moment: Moment, event: &mut Event<'_>) -> Result<()> {
        self.callbacks.iter_mut().try_for_each(|callback| match moment {
            Moment::Step => callback.after_step(self.model, event),
            Moment::Epoch => callback.after_epoch(self.model, event),
        })
    }
}
