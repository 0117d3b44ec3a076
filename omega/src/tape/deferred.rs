//! Saved values that are dropped after a block's forward pass, and made again when its backward pass needs them.
//!
//! The block's nodes stay in the graph, so a backward pass visits the same nodes in the same order as ever.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use omega_kernels::ops::moves;

use super::node::{Kept, Node, Origin};
use super::watch::{Span, Work};
use crate::error::OrPanic;
use crate::{DType, DynTensor};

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
        let state = State {
            rerun: Some(rerun),
            samples: outputs.iter().map(sample).collect(),
            is_same: true,
            values: Vec::new(),
        };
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
    /// A little of each output, which the second run must give again.
    samples: Vec<DynTensor>,
    is_same: bool,
    /// Each op's signature and saved values, once the block has run again.
    values: Vec<(Signature, Kept)>,
}

/// An op's name and the sizes of its inputs.
type Signature = (&'static str, Vec<omega_kernels::Dims>);

fn signature(op: &Origin) -> Signature {
    (op.op.name(), op.inputs.iter().map(|input| input.dims.clone()).collect())
}

/// A copy of the last few thousand values.
fn sample(output: &DynTensor) -> DynTensor {
    const MOST: usize = 4096;
    // Arrays, so that no profile counts it.
    let copy = || {
        let mut part = output.array.clone();
        for axis in 0..part.rank() {
            let (size, len) = (part.dims()[axis], part.len());
            if len > MOST {
                let kept = (MOST / (len / size)).max(1);
                part = part.slice(axis, size - kept, kept, 1)?;
            }
        }
        moves::concat(&[&part.cast(DType::F32)?.reshape(&[part.len()])?], 0)
    };
    DynTensor::from_array(copy().or_panic("recompute"))
}

/// Whether the two differ by no more than rounding.
fn is_same(second: &DynTensor, first: &DynTensor) -> bool {
    if second.dims() != first.dims() || first.is_empty() {
        return second.dims() == first.dims();
    }
    let differs = (second - first).abs().max_all().gt(&(first.abs().max_all() * 1e-3));
    if first.device().is_cpu() {
        return !differs.item::<bool>();
    }
    // A lookup out of range makes a GPU report it with no wait.
    let _ = first.max_all().reshape(&[1]).index_select(0, &differs.cast(DType::U32).reshape(&[1]));
    true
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
            state.is_same =
                outputs.iter().zip(&state.samples).all(|(output, first)| is_same(&sample(output), first));
            let values = |op: &Origin| (signature(op), std::mem::replace(&mut *op.kept(), Kept::Freed));
            state.values = start.ops(&outputs).into_iter().map(values).collect();
        }
        assert!(
            state.values.len() == self.op_count && state.values[position].0 == signature(op),
            "recompute: the block around `{}`, called at {}, ran other ops the second time; it must depend only on \
             its module, its inputs and its `Ctx`",
            op.op.name(),
            op.caller
        );
        assert!(
            state.is_same,
            "recompute: the block around `{}`, called at {}, gave other values the second time; it must depend only on \
             its module, its inputs and its `Ctx`",
            op.op.name(),
            op.caller
        );
        std::mem::replace(&mut state.values[position].1, Kept::Freed)
    }
}
