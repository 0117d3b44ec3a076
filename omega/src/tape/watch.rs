//! The one way to watch what a thread runs: its ops, gradient rules and layers.
//!
//! The profiler, summaries, hooks, the recorder behind export, the step graph and the trainer are all [`Watcher`]s. With
//! none, an op pays for a read of one thread-local byte.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::BitOr;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Op, OpSpec, nan};
use crate::tensor::DynTensor;

/// What a watcher asks of the code that it watches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Needs(u8);

impl Needs {
    const NOTHING: Self = Self(0);
    /// To hear of each op that has run.
    pub const OPS: Self = Self(1);
    /// To hear where work begins and ends.
    pub const SPANS: Self = Self(1 << 1);
    /// To follow tensors by the mark in their mode. Of such watchers, only the newest hears anything.
    pub const MARKS: Self = Self(1 << 2);
    /// That each layer does its own work, and none of its neighbours'.
    pub const UNFUSED: Self = Self(1 << 3);
    /// That a write is an op too, and so is not done in place.
    pub const WRITES: Self = Self(1 << 4);
    /// To hear of each read of a parameter or a buffer.
    pub const STATE: Self = Self(1 << 5);
    /// Ops that hold for any input: no short cut that suits only some sizes, and no value that an earlier call has kept.
    pub const PROGRAM: Self = Self(1 << 6);

    /// Whether any watcher of this thread has one of these needs.
    #[inline]
    pub fn are_felt(self) -> bool {
        NEEDS.get().has(self)
    }

    #[inline]
    fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Needs {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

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

/// Something that begins, and may hold other work before it ends.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    Op(&'a dyn Op, Inputs<'a>),
    /// An op's gradient rule, with the mark that the op's output was given. Its outputs are gradients.
    Rule(&'a dyn Op, u32),
    /// One call may be announced several times, by a network and by the layer's own `forward`.
    Layer(Identity),
    /// A part of a backward pass that is no op's rule.
    Backward(&'static str),
    /// A job outside the passes, such as an optimizer's step.
    Task(&'static str),
}

pub(crate) type Inputs<'a> = &'a [Option<&'a DynTensor>];

/// Runs an op again, on other inputs.
pub(crate) type Rerun = Arc<dyn Fn(Inputs<'_>) -> DynTensor + Send + Sync>;

/// An op that has run.
pub(crate) struct Ran<'a> {
    pub name: &'static str,
    pub spec: &'a dyn Fn() -> Option<OpSpec>,
    pub rerun: &'a dyn Fn() -> Rerun,
    pub inputs: Inputs<'a>,
    pub caller: &'static Location<'static>,
}

/// What happens beside ops.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// This method has handed a tensor's values to Rust code.
    ValuesRead(&'static str, &'a DynTensor),
    /// Rust code has been given the size of one of a tensor's axes, or of all.
    SizesRead(&'a DynTensor, Option<usize>),
    Backward,
    /// What a higher module has to say to its own watcher.
    Other(&'a dyn Any),
}

/// A watcher may run ops and layers itself, and does not see those.
#[expect(unused_variables, reason = "the names document what the defaults ignore")]
pub(crate) trait Watcher {
    fn needs(&self) -> Needs;

    /// An op, or under [`Needs::STATE`] the read of a parameter or a buffer.
    fn ran(&mut self, op: &Ran<'_>, output: &mut DynTensor) {}

    fn told(&mut self, event: Event<'_>, caller: &'static Location<'static>) {}

    /// Whether it wants to hear the rest of this work, up to its [`end`](Self::end).
    fn begin(&mut self, work: Work<'_>) -> bool {
        false
    }

    /// A tensor that the innermost layer takes.
    fn input(&mut self, tensor: &mut DynTensor) {}

    /// A tensor that the innermost work gives.
    fn output(&mut self, tensor: &mut DynTensor) {}

    fn end(&mut self) {}
}

type Shared = Rc<RefCell<dyn Watcher>>;

thread_local! {
    static NEEDS: Cell<Needs> = const { Cell::new(Needs::NOTHING) };
    /// Oldest first.
    static WATCHERS: RefCell<Vec<(Needs, Shared)>> = const { RefCell::new(Vec::new()) };
}

fn change_watchers<T>(change: impl FnOnce(&mut Vec<(Needs, Shared)>) -> T) -> T {
    WATCHERS.with_borrow_mut(|all| {
        let result = change(all);
        NEEDS.set(all.iter().fold(Needs::NOTHING, |all, &(needs, _)| all | needs));
        result
    })
}

/// Calls `action` for each watcher that has one of these needs, and is not the one whose own work this is.
fn for_each(wanted: Needs, mut action: impl FnMut(&mut dyn Watcher, &Shared)) {
    // A copy, since a watcher may start another.
    let all: SmallVec<[Shared; 2]> = WATCHERS.with_borrow(|all| {
        let marker = all.iter().rposition(|(needs, _)| needs.has(Needs::MARKS));
        let hears = |&(at, (needs, _)): &(usize, &(Needs, _))| {
            needs.has(wanted) && (!needs.has(Needs::MARKS) || marker == Some(at))
        };
        all.iter().enumerate().filter(hears).map(|(_, (_, watcher))| Rc::clone(watcher)).collect()
    });
    for shared in &all {
        if let Ok(mut watcher) = shared.try_borrow_mut() {
            action(&mut *watcher, shared);
        }
    }
}

/// While it lives, its watcher watches this thread.
pub(crate) struct Watching<W: Watcher + 'static>(pub Rc<RefCell<W>>);

impl<W: Watcher> Watching<W> {
    pub fn start(watcher: W) -> Self {
        let (needs, watcher) = (watcher.needs(), Rc::new(RefCell::new(watcher)));
        change_watchers(|all| all.push((needs, watcher.clone())));
        Self(watcher)
    }
}

impl<W: Watcher> Drop for Watching<W> {
    fn drop(&mut self) {
        change_watchers(|all| {
            all.retain(|(_, other)| !std::ptr::addr_eq(Rc::as_ptr(other), Rc::as_ptr(&self.0)))
        });
    }
}

/// Runs `work` while `watcher` watches, and gives that back with the result.
pub(crate) fn watch<W: Watcher + 'static, T>(watcher: W, work: impl FnOnce() -> T) -> (W, T) {
    let watching = Watching::start(watcher);
    let (result, watcher) = (work(), Rc::clone(&watching.0));
    drop(watching);
    (Rc::into_inner(watcher).expect("it has left the list").into_inner(), result)
}

/// Runs `work` unseen by whoever records a program.
pub(crate) fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(Vec<(Needs, Shared)>);
    impl Drop for Restore {
        fn drop(&mut self) {
            change_watchers(|all| all.append(&mut self.0));
        }
    }

    let _restore = Needs::PROGRAM.are_felt().then(|| {
        Restore(change_watchers(|all| all.extract_if(.., |(needs, _)| needs.has(Needs::PROGRAM)).collect()))
    });
    work()
}

/// Shows an op to the NaN check, if its tensors ask for that, and to the watchers with this need.
#[track_caller]
pub(crate) fn show(need: Needs, op: &Ran<'_>, output: &mut DynTensor) {
    if need == Needs::OPS && output.mode.checks_nan {
        nan::check_output(op, &output.array);
    }
    for_each(need, |watcher, _| watcher.ran(op, output));
}

/// Tells the watchers that hear of ops.
#[inline]
#[track_caller]
pub(crate) fn tell(event: Event<'_>) {
    if Needs::OPS.are_felt() {
        tell_from(event, Location::caller());
    }
}

fn tell_from(event: Event<'_>, caller: &'static Location<'static>) {
    for_each(Needs::OPS, |watcher, _| watcher.told(event, caller));
}

/// Work that is being watched. It ends when this is dropped.
pub struct Span(SmallVec<[Shared; 1]>);

impl Span {
    #[inline]
    pub(crate) fn begin(work: Work<'_>) -> Option<Self> {
        if Needs::SPANS.are_felt() { Self::offer(work) } else { None }
    }

    /// The call of a layer.
    #[inline]
    pub fn of_layer<L>(layer: &L) -> Option<Self> {
        Self::begin(Work::Layer(Identity::of(layer)))
    }

    #[cold]
    fn offer(work: Work<'_>) -> Option<Self> {
        let mut takers = SmallVec::new();
        for_each(Needs::SPANS, |watcher, shared| {
            takers.extend(watcher.begin(work).then(|| Rc::clone(shared)))
        });
        (!takers.is_empty()).then(|| Self(takers))
    }

    /// Shows a tensor that the layer takes.
    pub fn input(&self, tensor: &mut DynTensor) {
        self.0.iter().for_each(|watcher| watcher.borrow_mut().input(tensor));
    }

    /// Shows a tensor that the work gives.
    pub fn output(&self, tensor: &mut DynTensor) {
        self.0.iter().for_each(|watcher| watcher.borrow_mut().output(tensor));
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.0.iter().for_each(|watcher| watcher.borrow_mut().end());
    }
}
