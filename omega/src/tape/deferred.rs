//! Saved values that are dropped after a block's forward pass, and made again when its backward pass needs them.
//!
//! The block's nodes stay in the graph, so a backward pass visits the same nodes in the same order as ever.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use super::node::{Kept, Node, Origin};
use super::observer::{Span, Work};
use crate::tensor::DynTensor;

/// Runs a block once more, and gives its outputs.
pub(crate) type Rerun = Box<dyn FnOnce() -> Vec<DynTensor> + Send>;

/// Marks the start of a block: ops that are recorded later belong to it.
#[derive(Clone, Copy)]
pub(crate) struct BlockStart(u64);

impl BlockStart {
    pub(crate) fn here() -> Self {
        Self(Node::next_order())
    }

    /// Drops what the block's ops saved on their way to `outputs`. `rerun` must record the same ops.
    pub(crate) fn defer(self, outputs: &[DynTensor], rerun: Rerun) {
        let ops = self.ops(outputs);
        let state = State { rerun: Some(rerun), values: Vec::new() };
        let block = Arc::new(Deferred { op_count: ops.len(), state: Mutex::new(state) });
        for (position, op) in ops.into_iter().enumerate() {
            let mut kept = op.kept();
            if kept.holds_values() {
                *kept = Kept::Deferred(Arc::clone(&block), position);
            }
        }
    }

    /// The block's ops that lead to `outputs`, in an order that depends only on how they are linked.
    fn ops(self, outputs: &[DynTensor]) -> Vec<&Origin> {
        let mut waiting: Vec<_> = outputs.iter().filter_map(|output| output.node.as_ref()).collect();
        let (mut ops, mut seen) = (Vec::new(), HashSet::new());
        while let Some(node) = waiting.pop() {
            if node.order > self.0 && seen.insert(node.order) {
                ops.extend(&node.origin);
                waiting.extend(node.parents());
            }
        }
        ops
    }
}

/// What the ops of one block share.
pub(crate) struct Deferred {
    op_count: usize,
    state: Mutex<State>,
}

struct State {
    rerun: Option<Rerun>,
    /// Each op's outline and saved values, once the block has run again.
    values: Vec<(Outline, Kept)>,
}

/// An op's name and the sizes of its inputs.
type Outline = (&'static str, Vec<omega_kernels::Dims>);

fn outline(op: &Origin) -> Outline {
    (op.op.name(), op.inputs.iter().map(|input| input.dims.clone()).collect())
}

impl Deferred {
    /// Hands over what `op`, the block's op at `position`, saved. The first call runs the block again.
    #[track_caller]
    pub(super) fn take(&self, position: usize, op: &Origin) -> Kept {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rerun) = state.rerun.take() {
            let _span = Span::begin(Work::Backward("(recompute)"));
            let start = BlockStart::here();
            let outputs = rerun();
            let values = |op: &Origin| (outline(op), std::mem::replace(&mut *op.kept(), Kept::Freed));
            state.values = start.ops(&outputs).into_iter().map(values).collect();
        }
        assert!(
            state.values.len() == self.op_count && state.values[position].0 == outline(op),
            "recompute: the block around `{}`, called at {}, ran other ops the second time; it must depend only on \
             its module, its inputs and its `Ctx`",
            op.op.name(),
            op.caller
        );
        std::mem::replace(&mut state.values[position].1, Kept::Freed)
    }
}
