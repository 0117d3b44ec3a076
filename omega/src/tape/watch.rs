//! Lets a tool see each op that one thread runs, with its inputs and its result.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;

use super::Op;
use crate::tensor::DynTensor;

/// An op that has run.
pub(crate) struct Seen<'a> {
    pub op: &'a dyn Op,
    pub inputs: &'a [Option<&'a DynTensor>],
    pub output: &'a DynTensor,
    pub caller: &'static Location<'static>,
}

/// A watcher may run ops itself, and does not see those.
pub(crate) trait Watcher {
    fn saw(&mut self, seen: &Seen<'_>);

    /// Whether writes must be ops too, and so cannot be done in place.
    fn sees_writes(&self) -> bool {
        false
    }

    /// Hears what code has to say about the ops that it runs. See [`tell`].
    fn told(&mut self, message: &dyn Any);
}

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static WATCHERS: RefCell<Vec<Rc<RefCell<dyn Watcher>>>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(crate) fn is_on() -> bool {
    IS_ON.get()
}

fn for_each(mut action: impl FnMut(&mut dyn Watcher)) {
    WATCHERS.with_borrow(|all| {
        all.iter()
            .filter_map(|watcher| watcher.try_borrow_mut().ok())
            .for_each(|mut free| action(&mut *free));
    });
}

pub(crate) fn sees_writes() -> bool {
    let mut any = false;
    for_each(|watcher| any |= watcher.sees_writes());
    any
}

pub(super) fn show(seen: &Seen<'_>) {
    for_each(|watcher| watcher.saw(seen));
}

/// Hands `message` to every watcher.
pub(crate) fn tell(message: &dyn Any) {
    for_each(|watcher| watcher.told(message));
}

/// Runs `work` under the eyes of `watcher`, and gives that back with the result.
pub(crate) fn watch<W: Watcher + 'static, T>(watcher: W, work: impl FnOnce() -> T) -> (W, T) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_ON.set(WATCHERS.with_borrow_mut(|all| all.pop().is_some() && !all.is_empty()));
        }
    }

    let watcher = Rc::new(RefCell::new(watcher));
    WATCHERS.with_borrow_mut(|all| all.push(watcher.clone()));
    IS_ON.set(true);
    let leave = Leave;
    let result = work();
    drop(leave);
    (Rc::into_inner(watcher).expect("it has left the list").into_inner(), result)
}
