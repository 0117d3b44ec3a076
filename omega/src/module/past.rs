//! What layers remember of a sequence that comes in pieces.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Ctx;
use crate::DType;
use crate::debug::partial_debug;
use crate::tape::watch::{self, Event};

type AnyState = Box<dyn Any + Send>;

const OTHER_LAYERS: &str = "Past: this pass runs other layers than the first did; use a new `Past`";

/// What a model's layers remember of a sequence so far, such as attention's keys and values.
///
/// In a pass that [`advance`](Self::advance) starts, causal attention, positions and one-way recurrent layers
/// carry on where they stopped, however deep in a model they lie. A layer of your own joins in with
/// [`Ctx::position`] and [`Ctx::carried`].
#[derive(Default)]
pub struct Past {
    len: usize,
    states: Vec<Option<AnyState>>,
    has_stateless_attention: bool,
    /// Whether the last pass asked for its position or a state outside [`Ctx::by_sequence`].
    is_batchwide: bool,
    options: CacheOptions,
}

/// What generation asks of attention's caches.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CacheOptions {
    /// What keys and values are rounded to.
    pub dtype: Option<DType>,
    /// The length of the sequence of which a pass may be only a chunk.
    pub sequence_len: usize,
}

/// The pasts of a pass: one for the whole batch, or one for each row.
#[derive(Clone, Debug)]
pub(super) struct Continuations {
    all: Arc<[Continuation]>,
    /// The one that this part of the pass works on.
    chosen: Option<usize>,
}

/// A [`Past`] during one pass. Layers are told apart by the order in which they ask.
pub(super) struct Continuation {
    position: usize,
    /// The states, and how many of them have been asked for.
    states: Mutex<(Vec<Option<AnyState>>, usize)>,
    has_stateless_attention: AtomicBool,
    is_batchwide: AtomicBool,
    options: CacheOptions,
}

/// A layer's state in a [`Past`], to which it returns when this is dropped. Hold it while the layer mixes positions.
pub struct Carried<'a, T: Any + Send> {
    state: Option<Box<T>>,
    index: usize,
    owner: &'a Continuation,
    _scope: StatefulScope,
}

/// Tells a watcher where code answers for the order of the positions that it mixes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stateful {
    Begins,
    Ends,
}

pub(crate) struct StatefulScope(());

impl StatefulScope {
    pub fn enter() -> Self {
        watch::tell(Event::Other(&Stateful::Begins));
        Self(())
    }
}

impl Drop for StatefulScope {
    fn drop(&mut self) {
        watch::tell(Event::Other(&Stateful::Ends));
    }
}

partial_debug!([T: Any + Send] Carried<'_, T> {});

impl Past {
    /// The start of a sequence.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of positions so far.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no positions.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Runs `pass` on the next `count` positions. Each pass must run the same layers in the same order.
    pub fn advance<T>(&mut self, count: usize, cx: &Ctx, pass: impl FnOnce(&Ctx) -> T) -> T {
        Self::advance_rows(&mut [self], count, cx, pass)
    }

    /// [`advance`](Self::advance) with a past for each row of the batch. Each must be able to
    /// [share a pass](Self::can_share_pass), unless it is the only one.
    pub(crate) fn advance_rows<T>(
        rows: &mut [&mut Self],
        count: usize,
        cx: &Ctx,
        pass: impl FnOnce(&Ctx) -> T,
    ) -> T {
        // A pass that panics leaves an empty past behind, rather than a length with no states.
        let begin = |Self { len, states, options, .. }| Continuation {
            position: len,
            states: Mutex::new((states, 0)),
            has_stateless_attention: false.into(),
            is_batchwide: false.into(),
            options,
        };
        let all: Arc<[_]> = rows.iter_mut().map(|past| begin(std::mem::take(&mut **past))).collect();
        let output = pass(&cx.continuing(Continuations { all: Arc::clone(&all), chosen: None }));
        for (past, ended) in rows.iter_mut().zip(&*all) {
            **past = Self {
                len: ended.position + count,
                states: std::mem::take(&mut ended.lock().0),
                has_stateless_attention: ended.has_stateless_attention.load(Relaxed),
                is_batchwide: ended.is_batchwide.load(Relaxed),
                options: ended.options,
            };
        }
        output
    }

    /// Whether the model's layers have shown that they keep the rows of a batch apart.
    pub(crate) fn can_share_pass(&self) -> bool {
        self.len > 0 && !self.is_batchwide
    }

    pub(crate) fn set_options(&mut self, options: CacheOptions) {
        self.options = options;
    }

    /// A copy, if every state is a `T`.
    pub(crate) fn copied<T: Any + Send + Clone>(&self) -> Option<Self> {
        let copy = |state: &Option<AnyState>| {
            Some(Some(Box::new(state.as_ref()?.downcast_ref::<T>()?.clone()) as AnyState))
        };
        Some(Self { states: self.states.iter().map(copy).collect::<Option<_>>()?, ..*self })
    }

    /// With at most `len` positions, if it has no more or every state is a `T`.
    pub(crate) fn truncated<T: Any>(mut self, len: usize, truncate: fn(&mut T, usize)) -> Option<Self> {
        if len < self.len {
            for state in &mut self.states {
                truncate(state.as_mut()?.downcast_mut()?, len);
            }
            self.len = len;
        }
        Some(self)
    }

    /// The states of the type `T`, such as each `KvCache` for a beam search to reorder.
    pub fn states_mut<T: Any>(&mut self) -> impl Iterator<Item = &mut T> {
        self.states.iter_mut().flatten().filter_map(|state| state.downcast_mut())
    }

    /// Whether any layer has kept something.
    pub(crate) fn has_states(&self) -> bool {
        !self.states.is_empty()
    }

    /// Whether the last pass ran self-attention that is not causal.
    pub(crate) fn has_stateless_attention(&self) -> bool {
        self.has_stateless_attention
    }
}

impl Continuations {
    pub(super) fn note_stateless_attention(&self) {
        self.all.iter().for_each(|one| one.has_stateless_attention.store(true, Relaxed));
    }

    /// Each one, chosen, unless that has been done.
    pub(super) fn each(&self) -> impl ExactSizeIterator<Item = Self> {
        let indices = self.chosen.map_or(0..self.all.len(), |index| index..index + 1);
        indices.map(|index| Self { all: Arc::clone(&self.all), chosen: Some(index) })
    }

    #[track_caller]
    pub(super) fn current(&self) -> &Continuation {
        if self.chosen.is_none() {
            assert!(self.all.len() == 1, "{OTHER_LAYERS}");
            self.all[0].is_batchwide.store(true, Relaxed);
        }
        &self.all[self.chosen.unwrap_or(0)]
    }
}

impl Continuation {
    pub(super) fn options(&self) -> CacheOptions {
        self.options
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    #[track_caller]
    pub(super) fn next_state<T: Any + Send + Default>(&self) -> Carried<'_, T> {
        let (states, asked) = &mut *self.lock();
        let index = std::mem::replace(asked, *asked + 1);
        if index == states.len() && self.position == 0 {
            states.push(Some(Box::new(T::default())));
        }
        let state = states.get_mut(index).and_then(|state| state.take()?.downcast().ok());
        assert!(state.is_some(), "{OTHER_LAYERS}");
        Carried { state, index, owner: self, _scope: StatefulScope::enter() }
    }

    fn lock(&self) -> MutexGuard<'_, (Vec<Option<AnyState>>, usize)> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Any + Send> Deref for Carried<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.state.as_ref().expect("only `drop` takes the state")
    }
}

impl<T: Any + Send> DerefMut for Carried<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.state.as_mut().expect("only `drop` takes the state")
    }
}

impl<T: Any + Send> Drop for Carried<'_, T> {
    fn drop(&mut self) {
        if let Some(place) = self.owner.lock().0.get_mut(self.index) {
            *place = self.state.take().map(|state| state as AnyState);
        }
    }
}

impl fmt::Debug for Past {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Past({} positions, {} layers)", self.len, self.states.len())
    }
}

impl fmt::Debug for Continuation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from position {}", self.position)
    }
}
