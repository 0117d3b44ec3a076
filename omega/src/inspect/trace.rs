//! Follows one pass: the shapes that each layer gives, and what flows where.

use std::collections::BTreeSet;

use super::tree::{Calls, Tree};
use crate::DynTensor;
use crate::tape::watch::{Needs, Watcher, Work};

/// The shapes of one or several tensors.
pub(super) type Shapes = Vec<Vec<usize>>;

/// What a pass did.
#[derive(Clone, Default)]
pub(super) struct Trace {
    /// For each layer, how often it ran and what it gave the first time.
    pub runs: Vec<(usize, Shapes)>,
    /// In the order of their running. A tensor's mark is one more than the position of the step that made it.
    pub steps: Vec<GraphNode>,
}

#[derive(Clone)]
pub(super) struct GraphNode {
    pub kind: Kind,
    /// The layer that it is, or in whose `forward` it lies.
    pub layer: usize,
    /// The steps whose outputs it takes.
    pub sources: BTreeSet<usize>,
    pub shapes: Shapes,
}

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    Input,
    /// A layer that holds no other.
    Layer,
    /// Ops between two such layers.
    Ops(Vec<&'static str>),
    Output,
}

pub(super) struct Tracer {
    pub tree: Tree,
    pub trace: Trace,
    calls: Calls,
    open: Vec<Open>,
}

enum Open {
    /// A layer, and its step if it holds no other.
    Layer(usize, Option<usize>),
    Op(&'static str, BTreeSet<usize>),
    /// Work that is no part of the forward pass.
    Other,
}

impl Tracer {
    pub fn new(tree: Tree) -> Self {
        let mut trace = Trace { runs: vec![(0, Vec::new()); tree.layers.len()], steps: Vec::new() };
        trace.push(Kind::Input, 0, BTreeSet::new());
        Self { calls: Calls::new(&tree), tree, trace, open: Vec::new() }
    }

    fn source(&self, tensor: &DynTensor) -> Option<usize> {
        (tensor.mode.mark as usize).checked_sub(1).filter(|&step| step < self.trace.steps.len())
    }

    /// The step of the innermost layer, if it has one.
    fn layer_step(&self) -> Option<usize> {
        self.open
            .iter()
            .rev()
            .find_map(|open| if let Open::Layer(_, step) = open { Some(*step) } else { None })?
    }

    /// The step that an op's output comes from.
    fn step_of_op(
        &mut self,
        name: &'static str,
        sources: BTreeSet<usize>,
        output: &DynTensor,
    ) -> Option<usize> {
        if let Some(step) = self.layer_step() {
            self.trace.link(step, sources);
            return Some(step);
        }
        let is_view = !output.array.is_writable();
        if sources.is_empty() || (is_view && sources.len() == 1) {
            return sources.first().copied();
        }
        let (layer, last) = (self.calls.innermost().unwrap_or(0), self.trace.steps.len() - 1);
        let before = &self.trace.steps[last];
        let is_related = sources.contains(&last) || !sources.is_disjoint(&before.sources);
        let goes_on = matches!(before.kind, Kind::Ops(_)) && before.layer == layer && is_related;
        let step =
            if goes_on { last } else { self.trace.push(Kind::Ops(Vec::new()), layer, BTreeSet::new()) };
        self.trace.link(step, sources);
        self.trace.steps[step].shapes = vec![output.dims().into()];
        if let Kind::Ops(names) = &mut self.trace.steps[step].kind
            && !names.contains(&name)
        {
            names.push(name);
        }
        Some(step)
    }
}

fn mark(tensor: &mut DynTensor, step: Option<usize>) {
    tensor.mode.mark = step.map_or(0, |step| step as u32 + 1);
}

impl Watcher for Tracer {
    fn needs(&self) -> Needs {
        Needs::SPANS | Needs::MARKS | Needs::UNFUSED | Needs::WRITES
    }

    fn begin(&mut self, work: Work<'_>) -> bool {
        let open = match work {
            _ if matches!(self.open.last(), Some(Open::Op(..) | Open::Other)) => return false,
            Work::Op(op, inputs) => {
                Open::Op(op.name(), inputs.iter().flatten().filter_map(|input| self.source(input)).collect())
            }
            Work::Layer(part) => {
                let Some(layer) = self.calls.enter(&self.tree, part) else { return false };
                self.trace.runs[layer].0 += 1;
                let is_leaf = self.tree.is_leaf(layer);
                Open::Layer(layer, is_leaf.then(|| self.trace.push(Kind::Layer, layer, BTreeSet::new())))
            }
            _ => Open::Other,
        };
        self.open.push(open);
        true
    }

    fn input(&mut self, tensor: &mut DynTensor) {
        if matches!(self.open[..], [_]) && self.source(tensor).is_none() {
            self.trace.steps[0].shapes.push(tensor.dims().into());
            mark(tensor, Some(0));
        }
        if let Some(step) = self.layer_step() {
            self.trace.link(step, self.source(tensor));
        }
    }

    fn output(&mut self, tensor: &mut DynTensor) {
        match self.open.last() {
            Some(Open::Op(name, sources)) => {
                let step = self.step_of_op(name, sources.clone(), tensor);
                mark(tensor, step);
            }
            Some(&Open::Layer(layer, step)) => {
                if let (1, shapes) = &mut self.trace.runs[layer] {
                    shapes.push(tensor.dims().into());
                }
                if let Some(step) = step {
                    self.trace.steps[step].shapes.push(tensor.dims().into());
                    mark(tensor, Some(step));
                }
                if layer == 0 {
                    self.trace.add_output(self.source(tensor), tensor.dims());
                }
            }
            Some(Open::Other) | None => {}
        }
    }

    fn end(&mut self) {
        if let Some(Open::Layer(..)) = self.open.pop() {
            self.calls.leave();
        }
    }
}

impl Trace {
    fn push(&mut self, kind: Kind, layer: usize, sources: BTreeSet<usize>) -> usize {
        self.steps.push(GraphNode { kind, layer, sources, shapes: Vec::new() });
        self.steps.len() - 1
    }

    fn link(&mut self, step: usize, sources: impl IntoIterator<Item = usize>) {
        self.steps[step].sources.extend(sources.into_iter().filter(|&source| source < step));
    }

    fn add_output(&mut self, source: Option<usize>, dims: &[usize]) {
        if self.steps.last().is_none_or(|last| last.kind != Kind::Output) {
            self.push(Kind::Output, 0, BTreeSet::new());
        }
        let last = self.steps.len() - 1;
        self.link(last, source);
        self.steps[last].shapes.push(dims.into());
    }

    /// The steps, where a layer at `depth` is one step for all that it holds.
    pub fn folded(&self, tree: &Tree, depth: usize) -> Vec<GraphNode> {
        let (mut folded, mut positions) = (Self::default(), Vec::<usize>::new());
        for step in &self.steps {
            let is_inner = !matches!(step.kind, Kind::Input | Kind::Output);
            let at_depth = |&layer: &usize| tree.layers[layer].depth == depth && !tree.is_leaf(layer);
            match tree.lineage(step.layer).find(at_depth).filter(|_| is_inner) {
                Some(layer)
                    if folded
                        .steps
                        .last()
                        .is_some_and(|last| last.kind == Kind::Layer && last.layer == layer) => {}
                Some(layer) => drop(folded.push(Kind::Layer, layer, BTreeSet::new())),
                None => drop(folded.push(step.kind.clone(), step.layer, BTreeSet::new())),
            }
            let at = folded.steps.len() - 1;
            folded.link(at, step.sources.iter().map(|&source| positions[source]));
            let own = &self.runs[folded.steps[at].layer].1;
            let is_folded = is_inner && at_depth(&folded.steps[at].layer) && !own.is_empty();
            folded.steps[at].shapes = if is_folded { own.clone() } else { step.shapes.clone() };
            positions.push(at);
        }
        folded.steps
    }
}

/// `[2, 3]`, or `[2, 3], [2]` for several.
pub(super) fn spelled(shapes: &Shapes) -> String {
    shapes.iter().map(|dims| format!("{dims:?}")).collect::<Vec<_>>().join(", ")
}
