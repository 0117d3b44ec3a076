//! The backward pass.

use std::cell::RefCell;
use std::collections::BinaryHeap;
use std::sync::Arc;

use omega_kernels::ops::moves::Block;
use omega_kernels::{Array, Dims};

use super::node::{Kept, LeafId, Node, Origin, Saved};
use super::op::Share;
use super::watch::{self, Event, Span, Work};
use super::{Backward, Forward, Gradients, KernelResult, Op, apply, nan};
use crate::debug::partial_debug;
use crate::error::OrPanic;
use crate::shape::Shape;
use crate::tensor::{DynTensor, Float, Mode, Tensor};

/// A backward pass with options. For the usual one, call [`Tensor::backward`].
///
/// ```
/// use omega::{Tensor, tape::Backprop};
///
/// let x = Tensor::scalar(3.0f32).requires_grad();
/// let square = &x * &x;
/// let first = Backprop::new().keep_graph().run((&square * 2.0).as_dyn());
/// let second = (square * 5.0).backward();
/// assert_eq!([first.get(&x).unwrap().item(), second.get(&x).unwrap().item()], [12.0, 30.0]);
/// ```
#[derive(Default)]
#[must_use]
pub struct Backprop<'a> {
    keeps_graph: bool,
    recorded: bool,
    on_final: Option<Report<'a>>,
}

partial_debug!(Backprop<'_> { keeps_graph, recorded });

type Report<'a> = Box<dyn FnMut(LeafId, &DynTensor) + 'a>;

impl<'a> Backprop<'a> {
    /// A pass that frees each saved value as soon as it has been used.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the saved values, so that another pass can go through the same ops.
    pub fn keep_graph(mut self) -> Self {
        self.keeps_graph = true;
        self
    }

    /// Records the pass itself, so that the gradients can be differentiated. It keeps the graph.
    pub fn record(mut self) -> Self {
        self.recorded = true;
        self.keep_graph()
    }

    /// Calls `report` with each leaf's gradient as soon as nothing more can be added to it.
    pub fn on_final(mut self, report: impl FnMut(LeafId, &DynTensor) + 'a) -> Self {
        self.on_final = Some(Box::new(report));
        self
    }

    /// The gradients of a loss with one element.
    #[track_caller]
    pub fn run(self, loss: &DynTensor) -> Gradients {
        self.run_weighted(loss, 1.0)
    }

    /// The gradients of `weight` times a loss with one element.
    #[track_caller]
    pub(crate) fn run_weighted(self, loss: &DynTensor, weight: f32) -> Gradients {
        assert!(
            loss.len() == 1,
            "backward: the loss must have one element, but has the shape {:?}; reduce it, or call `backward_with`",
            loss.dims()
        );
        assert_tracked("backward: the loss", loss);
        self.run_from(&[(loss, &loss.full_like(weight))])
    }

    /// The gradients, given several outputs and the gradient of each. Outputs that are not tracked add nothing.
    #[track_caller]
    pub fn run_from(mut self, seeds: &[(&DynTensor, &DynTensor)]) -> Gradients {
        let mut plan = Plan::new(seeds, 0);
        self.propagate(&mut plan, seeds);
        let leaves =
            plan.0.into_iter().rev().filter_map(|entry| Some((LeafId(entry.node.order), entry.grad?)));
        Gradients::from_sorted(leaves.collect())
    }

    /// The gradients of `targets` only, which may be any tracked tensors. Ops that do not lead to one are
    /// skipped. A target that `output` does not depend on gets `None`.
    #[track_caller]
    pub fn gradients_for(
        mut self,
        output: &DynTensor,
        seed: &DynTensor,
        targets: &[&DynTensor],
    ) -> Vec<Option<DynTensor>> {
        let orders: Vec<_> = targets.iter().filter_map(|target| Some(target.node.as_ref()?.order)).collect();
        assert!(
            orders.len() == targets.len(),
            "backward: a tensor to differentiate by is not tracked; call `requires_grad` before computing from it"
        );
        let seeds = [(output, seed)];
        let mut plan = Plan::new(&seeds, orders.iter().copied().min().unwrap_or(u64::MAX));
        plan.aim_at(&orders);
        self.propagate(&mut plan, &seeds);
        orders.iter().map(|&order| plan.0[plan.position(order)?].grad.clone()).collect()
    }

    #[track_caller]
    fn propagate(&mut self, plan: &mut Plan<'_>, seeds: &[(&DynTensor, &DynTensor)]) {
        watch::tell(Event::Backward);
        let _span = Span::begin(Work::Backward("(gradient sums)"));
        for &(output, seed) in seeds {
            let (wanted, given) = (&output.array, &seed.array);
            assert!(
                (wanted.dims(), wanted.dtype(), wanted.device())
                    == (given.dims(), given.dtype(), given.device()),
                "backward: the output is {wanted:?}, but its gradient is {given:?}"
            );
            if let Some(at) = output.node.as_ref().and_then(|node| plan.position(node.order)) {
                let seed = if self.recorded { seed.clone() } else { seed.detach() };
                plan.0[at].add(seed, None, output.dims());
                self.settle(&mut plan.0[at]);
            }
        }
        for at in 0..plan.0.len() {
            let Entry { node, is_target, .. } = plan.0[at];
            let Some(origin) = &node.origin else { continue };
            let grad = if is_target { plan.0[at].grad.clone() } else { plan.0[at].grad.take() };
            let parent =
                |plan: &Plan<'_>, input: usize| plan.position(origin.inputs[input].node.as_ref()?.order);
            let wanted: smallvec::SmallVec<_> = (0..origin.inputs.len())
                .map(|i| parent(plan, i).is_some_and(|at| plan.0[at].is_needed))
                .collect();
            let shares = match grad {
                Some(grad) => {
                    let adds_earlier = origin.op.adds_earlier_gradient() && wanted[0] && !self.recorded;
                    let earlier = adds_earlier.then(|| plan.take_gradient(parent(plan, 0)?)).flatten();
                    self.run_rule(node, origin, wanted, grad, earlier)
                }
                None => Vec::new(),
            };
            for Share { input, block, grad } in shares {
                if origin.mode.checks_nan {
                    nan::check_gradient(origin, input, &grad);
                }
                if let Some(at) = parent(plan, input) {
                    plan.0[at].add(grad, block, &origin.inputs[input].dims);
                }
            }
            for input in 0..origin.inputs.len() {
                if let Some(at) = parent(plan, input) {
                    self.settle(&mut plan.0[at]);
                }
            }
        }
    }

    #[track_caller]
    fn run_rule(
        &self,
        node: &Arc<Node>,
        origin: &Origin,
        wanted: smallvec::SmallVec<[bool; 8]>,
        mut grad: DynTensor,
        earlier: Option<Array>,
    ) -> Vec<Share> {
        if !wanted.contains(&true) {
            return Vec::new();
        }
        let saved = self.saved_values(origin);
        let mut pass = Backward {
            node,
            origin,
            saved,
            wanted,
            recorded: self.recorded,
            earlier,
            shares: RefCell::default(),
        };
        grad.mode = pass.rule_mode();
        let span = Span::begin(Work::Rule(&*origin.op, origin.mode.mark));
        let grad = origin.op.before_backward(&mut pass, grad);
        if let Err(error) = origin.op.backward(&pass, &grad) {
            panic!("backward: `{}`, called at {}: {error}", origin.op.name(), origin.caller);
        }
        let mut shares = pass.shares.into_inner();
        if let Some(span) = span {
            shares.iter_mut().for_each(|share| span.output(&mut share.grad));
        }
        shares
    }

    #[track_caller]
    fn saved_values(&self, origin: &Origin) -> Saved {
        let mut kept = origin.kept();
        // More than once for a block inside a block.
        while let Kept::Deferred(block, position) = &*kept {
            *kept = block.take(*position, origin);
        }
        let Kept::Values(saved) = &mut *kept else {
            panic!(
                "backward: an earlier backward pass freed what `{}`, called at {}, had saved; run that pass with \
                 `Backprop::new().keep_graph()`, or `detach` what is carried over",
                origin.op.name(),
                origin.caller
            )
        };
        // An op that saved nothing can be passed through again.
        if self.keeps_graph || saved.is_empty() {
            return saved.clone();
        }
        let saved = std::mem::take(saved);
        *kept = Kept::Freed;
        saved
    }

    /// Notes that one of the node's uses is done.
    fn settle(&mut self, entry: &mut Entry<'_>) {
        entry.uses -= 1;
        if let (0, None, Some(grad), Some(report)) =
            (entry.uses, &entry.node.origin, &entry.grad, &mut self.on_final)
        {
            report(LeafId(entry.node.order), grad);
        }
    }
}

#[track_caller]
fn assert_tracked(subject: &str, output: &DynTensor) {
    assert!(
        output.is_tracked(),
        "{subject} depends on nothing that is tracked; `predict` and `detach` record nothing, frozen parameters \
         are not tracked, and an input needs `requires_grad`"
    );
}

/// Input 0, as a constant function of input 1. It keeps a constant derivative on the tape, so that the next one
/// is zero and not an error.
#[derive(Debug)]
struct Constant;

impl Op for Constant {
    fn name(&self) -> &'static str {
        "derivative"
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        Ok(pass.input(0).clone())
    }

    fn backward(&self, _: &Backward<'_>, _: &DynTensor) -> KernelResult<()> {
        Ok(())
    }
}

/// The nodes that a pass can reach, latest first, which puts each after all that used it.
struct Plan<'a>(Vec<Entry<'a>>);

struct Entry<'a> {
    node: &'a Arc<Node>,
    /// How many uses have yet to pass their gradient on.
    uses: usize,
    is_needed: bool,
    is_target: bool,
    grad: Option<DynTensor>,
}

impl<'a> Plan<'a> {
    /// Leaves out nodes made before `earliest`.
    fn new(seeds: &[(&'a DynTensor, &DynTensor)], earliest: u64) -> Self {
        let mut found: Vec<&Arc<Node>> =
            seeds.iter().filter_map(|(output, _)| output.node.as_ref()).collect();
        let mut waiting: BinaryHeap<_> = found.iter().map(|node| node.order).zip(0..).collect();
        let mut entries: Vec<Entry<'a>> = Vec::new();
        while let Some((order, at)) = waiting.pop().filter(|&(order, _)| order >= earliest) {
            match entries.last_mut() {
                Some(same) if same.node.order == order => same.uses += 1,
                _ => {
                    let node = found[at];
                    entries.push(Entry { node, uses: 1, is_needed: true, is_target: false, grad: None });
                    for parent in node.parents() {
                        waiting.push((parent.order, found.len()));
                        found.push(parent);
                    }
                }
            }
        }
        Self(entries)
    }

    fn position(&self, order: u64) -> Option<usize> {
        self.0.binary_search_by(|entry| order.cmp(&entry.node.order)).ok()
    }

    fn take_gradient(&mut self, at: usize) -> Option<Array> {
        self.0[at].grad.take().map(|grad| grad.array)
    }

    /// Marks as needed only the targets and what was computed from them.
    fn aim_at(&mut self, targets: &[u64]) {
        for at in (0..self.0.len()).rev() {
            let node = self.0[at].node;
            let is_target = targets.contains(&node.order);
            let leads_on = node
                .parents()
                .filter_map(|parent| self.position(parent.order))
                .any(|at| self.0[at].is_needed);
            (self.0[at].is_target, self.0[at].is_needed) = (is_target, is_target || leads_on);
        }
    }
}

impl Entry<'_> {
    /// Adds `grad` to the gradient so far, or to one block of it. The whole has the sizes `dims`.
    fn add(&mut self, mut grad: DynTensor, block: Option<Block>, dims: &[usize]) {
        grad.mode = Mode { checks_nan: false, ..grad.mode };
        debug_assert!(
            block.is_some() || grad.dims() == dims,
            "a gradient of {:?} for an input of {dims:?}",
            grad.dims()
        );
        // A parameter's gradient is summed, exchanged and applied in full precision.
        if self.node.origin.is_none() && grad.array.is_stored_as_bf16() {
            grad.array = grad.array.widened().or_panic("backward");
        }
        let mut sum = match (self.grad.take(), &block) {
            (None, None) => return self.grad = Some(grad),
            (None, Some(_)) => DynTensor::zeros(dims, grad.dtype(), grad.device()),
            (Some(sum), _) => sum,
        };
        if block.is_none() && !sum.array.is_writable() {
            sum += grad;
        } else {
            let block = block.unwrap_or_else(|| Block::at(&Dims::from_elem(0, dims.len())));
            if sum.is_tracked() || grad.is_tracked() {
                sum = sum.with_block_added(block, &grad);
            } else {
                sum.array.add_block(&block, &grad.array).or_panic("backward");
            }
        }
        self.grad = Some(sum);
    }
}

impl DynTensor {
    /// The leaves that a backward pass from here can reach.
    pub(crate) fn leaves(&self) -> Vec<LeafId> {
        let nodes = Plan::new(&[(self, self)], 0).0.into_iter().map(|entry| entry.node);
        nodes.filter(|node| node.origin.is_none()).map(|node| LeafId(node.order)).collect()
    }

    /// The gradient of this one-element tensor for every leaf that it depends on.
    #[track_caller]
    pub fn backward(&self) -> Gradients {
        Backprop::new().run(self)
    }

    /// The gradients for every leaf, given the gradient for this tensor.
    #[track_caller]
    pub fn backward_with(&self, grad: &Self) -> Gradients {
        assert_tracked("backward_with: the output", self);
        Backprop::new().run_from(&[(self, grad)])
    }

    /// The gradient of the sum of this tensor for `input`. It is recorded, so it can go into a loss or be
    /// differentiated again. It is zero if this tensor does not depend on `input`. Both must be tracked.
    #[must_use]
    #[track_caller]
    pub fn derivative(&self, input: &Self) -> Self {
        let found = Backprop::new().record().gradients_for(self, &self.ones_like(), &[input]).pop().flatten();
        assert_tracked("derivative: the output", self);
        let mut grad = found.unwrap_or_else(|| input.zeros_like());
        if !grad.is_tracked() {
            grad = apply(Constant, &[Some(&grad), Some(input)]);
        }
        grad.mode = self.mode;
        grad
    }
}

impl<E: Float> Tensor<(), E> {
    /// The gradient of this loss for every parameter and leaf that it depends on.
    #[track_caller]
    pub fn backward(&self) -> Gradients {
        self.inner.backward()
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The gradients for every parameter and leaf, given the gradient for this tensor.
    #[track_caller]
    pub fn backward_with(&self, grad: &Self) -> Gradients {
        self.inner.backward_with(&grad.inner)
    }

    /// The gradient of the sum of this tensor for `input`. It is recorded, so it can go into a loss or be
    /// differentiated again.
    ///
    /// ```
    /// let x = omega::Tensor::scalar(2.0f32).requires_grad();
    /// let first = x.powf(3.0).derivative(&x);
    /// assert_eq!([first.item(), first.derivative(&x).item()], [12.0, 12.0]);
    /// ```
    #[track_caller]
    pub fn derivative<R: Shape, F: Float>(&self, input: &Tensor<R, F>) -> Tensor<R, F> {
        Tensor::wrap(self.inner.derivative(&input.inner))
    }
}
