//! Lets a tool watch the ops, gradient rules and layers that one thread runs.
//!
//! With no observer, each of them pays for one read of a thread-local flag.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Op;
use crate::tensor::DynTensor;

/// Tells a layer from the others of its model, for as long as the model stays where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub(crate) address: usize,
    /// A struct starts at the same address as its first field.
    pub(crate) type_name: &'static str,
}

impl Identity {
    #[inline]
    pub(crate) fn of<T>(part: &T) -> Self {
        Self { address: std::ptr::from_ref(part).addr(), type_name: std::any::type_name::<T>() }
    }
}

/// Something that starts, and may hold other work before it ends.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    Op(&'a dyn Op, &'a [Option<&'a DynTensor>]),
    /// An op's gradient rule, with the mark that the op's output was given. Its outputs are gradients.
    Rule(&'a dyn Op, u32),
    /// One call may be announced several times, by a network and by the layer's own `forward`.
    Layer(Identity),
    /// A part of a backward pass that is no op's rule.
    Backward(&'static str),
    /// A job outside the passes, such as an optimizer's step.
    Task(&'static str),
}

/// An observer must run no op itself. It may follow a tensor by setting the mark in its mode.
pub(crate) trait Observer {
    /// Whether it wants to hear the rest of this work, up to its [`end`](Self::end).
    fn begin(&mut self, work: Work<'_>) -> bool;

    /// A tensor that the innermost layer takes.
    fn input(&mut self, _tensor: &mut DynTensor) {}

    /// A tensor that the innermost work gives.
    fn output(&mut self, tensor: &mut DynTensor);

    fn end(&mut self);

    /// Whether each layer must do its own work, and none of its neighbours'.
    fn splits_fused(&self) -> bool {
        false
    }
}

type Shared = Rc<RefCell<dyn Observer>>;

thread_local! {
    static IS_OBSERVED: Cell<bool> = const { Cell::new(false) };
    /// Only the last hears anything.
    static OBSERVERS: RefCell<Vec<Shared>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(crate) fn is_observed() -> bool {
    IS_OBSERVED.get()
}

#[inline]
pub(crate) fn splits_fused() -> bool {
    is_observed() && current().is_some_and(|observer| observer.borrow().splits_fused())
}

#[cold]
fn current() -> Option<Shared> {
    OBSERVERS.with_borrow(|observers| observers.last().cloned())
}

/// While it lives, its observer watches this thread.
pub(crate) struct Observing<O: Observer + 'static>(pub Rc<RefCell<O>>);

impl<O: Observer> Observing<O> {
    pub fn start(observer: O) -> Self {
        let observer = Rc::new(RefCell::new(observer));
        OBSERVERS.with_borrow_mut(|observers| observers.push(observer.clone()));
        IS_OBSERVED.set(true);
        Self(observer)
    }
}

impl<O: Observer> Drop for Observing<O> {
    fn drop(&mut self) {
        OBSERVERS.with_borrow_mut(|observers| {
            observers.retain(|other| !std::ptr::addr_eq(Rc::as_ptr(other), Rc::as_ptr(&self.0)));
            IS_OBSERVED.set(!observers.is_empty());
        });
    }
}

/// Work that is being observed. It ends when this is dropped.
pub struct Span(Shared);

impl Span {
    #[inline]
    pub(crate) fn begin(work: Work<'_>) -> Option<Self> {
        if is_observed() { Self::offer(work) } else { None }
    }

    /// The call of a layer.
    #[inline]
    pub fn of_layer<L>(layer: &L) -> Option<Self> {
        Self::begin(Work::Layer(Identity::of(layer)))
    }

    #[cold]
    fn offer(work: Work<'_>) -> Option<Self> {
        current().filter(|observer| observer.borrow_mut().begin(work)).map(Self)
    }

    /// Shows the observer a tensor that the layer takes.
    pub fn input(&self, tensor: &mut DynTensor) {
        self.0.borrow_mut().input(tensor);
    }

    /// Shows the observer a tensor that the work gives.
    pub fn output(&self, tensor: &mut DynTensor) {
        self.0.borrow_mut().output(tensor);
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.0.borrow_mut().end();
    }
}
