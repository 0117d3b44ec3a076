//! Hides what was recorded so far from the ops of one call, whatever types hold its tensors.

use std::cell::Cell;
use std::sync::Arc;

use super::Node;
use crate::tensor::DynTensor;

thread_local! {
    /// Ops on this thread take a node of a lower order for none.
    static EARLIEST: Cell<u64> = const { Cell::new(0) };
}

/// While it lives, ops on this thread treat every tensor that is older than it as detached.
#[must_use]
pub(crate) struct Cut {
    outer: u64,
}

impl Cut {
    pub(crate) fn here() -> Self {
        Self { outer: EARLIEST.replace(Node::next_order()) }
    }

    /// Ends the innermost cut early. A pass that records must never lose its tape, not even when a thread pool
    /// starts it on a thread that waits inside `predict`.
    pub(crate) fn lift() {
        EARLIEST.set(0);
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        EARLIEST.set(self.outer);
    }
}

impl DynTensor {
    /// [`requires_grad`](Self::requires_grad), unless this thread's pass keeps no tape.
    pub(crate) fn requires_grad_unless_cut(&self) -> Self {
        if EARLIEST.get() == 0 { self.requires_grad() } else { self.clone() }
    }

    /// The node that an op on this tensor links to.
    pub(super) fn live_node(&self) -> Option<&Arc<Node>> {
        self.node.as_ref().filter(|node| node.order >= EARLIEST.get())
    }
}
