//! The recorded graph.

use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use omega_kernels::{Array, Dims, Element};
use smallvec::SmallVec;

use super::Op;
use super::deferred::Deferred;
use crate::shape::Shape;
use crate::tensor::{DynTensor, Float, Mode, Tensor};

pub(crate) struct Node {
    /// Rises with each new node, so a node comes after all that it was computed from.
    pub order: u64,
    /// A leaf has none.
    pub origin: Option<Origin>,
}

/// The op that made a tensor.
pub(crate) struct Origin {
    pub op: Arc<dyn Op>,
    pub inputs: SmallVec<[Edge; 2]>,
    pub saved: Mutex<Kept>,
    pub mode: Mode,
    pub caller: &'static Location<'static>,
}

impl Origin {
    pub fn kept(&self) -> MutexGuard<'_, Kept> {
        self.saved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What has become of the values that an op saved.
pub(crate) enum Kept {
    Values(Saved),
    /// Its block makes them again. The number is the op's position in the block.
    Deferred(Arc<Deferred>, usize),
    /// A backward pass that did not keep the graph has taken them.
    Freed,
}

impl Kept {
    pub fn holds_values(&self) -> bool {
        match self {
            Self::Values(saved) => !saved.is_empty(),
            Self::Deferred(..) => true,
            Self::Freed => false,
        }
    }
}

/// An op's input. An optional one that was left out has no node and no axes.
#[derive(Default)]
pub(crate) struct Edge {
    pub node: Option<Arc<Node>>,
    pub dims: Dims,
}

/// Saved values hold no nodes, so the graph has no cycles.
pub(crate) type Saved = Vec<(Role, Array)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Input(usize),
    Output,
    Extra,
}

impl Node {
    pub fn new(origin: Option<Origin>) -> Arc<Self> {
        Arc::new(Self { order: Self::next_order(), origin })
    }

    /// An order above that of every node so far.
    pub fn next_order() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    /// The tracked inputs.
    pub fn parents(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.origin.iter().flat_map(|origin| &origin.inputs).filter_map(|edge| edge.node.as_ref())
    }

    fn release_parents(&mut self, into: &mut SmallVec<[Arc<Node>; 8]>) {
        into.extend(
            self.origin.iter_mut().flat_map(|origin| &mut origin.inputs).filter_map(|edge| edge.node.take()),
        );
    }
}

/// A loop, since recursion would overflow the stack on a long chain.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = SmallVec::new();
        self.release_parents(&mut orphans);
        while let Some(parent) = orphans.pop() {
            if let Some(mut last) = Arc::into_inner(parent) {
                last.release_parents(&mut orphans);
            }
        }
    }
}

/// An identity that gradients are collected for. Each parameter has one.
#[derive(Clone)]
pub struct Leaf(Arc<Node>);

/// Tells one [`Leaf`] from all others in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeafId(pub(super) u64);

impl Leaf {
    /// A leaf that is unlike any other.
    pub fn new() -> Self {
        Self(Node::new(None))
    }

    /// The key of this leaf's gradient.
    pub fn id(&self) -> LeafId {
        LeafId(self.0.order)
    }
}

impl Default for Leaf {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Leaf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id().fmt(f)
    }
}

impl DynTensor {
    /// The same values, with gradients going to `leaf` and no further.
    #[must_use]
    #[track_caller]
    pub fn tracked_as(&self, leaf: &Leaf) -> Self {
        assert!(self.dtype().is_float(), "requires_grad: a tensor of {} has no gradient", self.dtype());
        Self { array: self.array.clone(), node: Some(leaf.0.clone()), ..*self }
    }

    /// The same values as a new leaf, whose gradient a backward pass will give.
    ///
    /// A tensor that is tracked already keeps its graph. To start anew there, `detach` it first.
    #[must_use]
    #[track_caller]
    pub fn requires_grad(&self) -> Self {
        if self.live_node().is_some() { self.clone() } else { self.tracked_as(&Leaf::new()) }
    }

    /// The same values, through which no gradient flows.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self { array: self.array.clone(), node: None, ..*self }
    }

    /// Whether ops on this tensor are recorded.
    pub fn is_tracked(&self) -> bool {
        self.node.is_some()
    }

    /// Tells a tensor from the others that are alive, but not from its clones.
    pub(crate) fn identity(&self) -> [usize; 3] {
        let [storage, offset] = self.array.origin();
        [storage, offset, self.node.as_ref().map_or(0, |node| Arc::as_ptr(node).addr())]
    }

    /// The key of this tensor's gradient, if it is a leaf.
    pub fn leaf_id(&self) -> Option<LeafId> {
        self.node.as_ref().filter(|node| node.origin.is_none()).map(|node| LeafId(node.order))
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The same values as a new leaf, whose gradient a backward pass will give.
    ///
    /// A tensor that is tracked already keeps its graph. To start anew there, `detach` it first.
    #[must_use]
    pub fn requires_grad(&self) -> Self {
        Self::wrap(self.inner.requires_grad())
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// The same values, through which no gradient flows.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::wrap(self.inner.detach())
    }

    /// Whether ops on this tensor are recorded.
    pub fn is_tracked(&self) -> bool {
        self.inner.is_tracked()
    }
}
