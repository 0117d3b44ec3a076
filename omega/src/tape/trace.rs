//! Writing down the ops that a function runs on this thread, those without gradients too, so that it can be exported.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use omega_kernels::{Array, DType, Dims};

use super::spec::{OpKind, OpSpec};
use crate::tensor::DynTensor;

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static TRACE: RefCell<Trace> = RefCell::default();
}

/// The traces that are being made, each with the first place where another thread looked at one of its tensors.
static RUNNING: Mutex<BTreeMap<u32, Option<&'static Location<'static>>>> = Mutex::new(BTreeMap::new());

fn running() -> MutexGuard<'static, BTreeMap<u32, Option<&'static Location<'static>>>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a trace in [`RUNNING`] until it is dropped.
struct Running(u32);

impl Drop for Running {
    fn drop(&mut self) {
        running().remove(&self.0);
    }
}

/// Which entry of which trace a tensor is. Traces are numbered from 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    trace: u32,
    entry: u32,
}

/// One run of a function.
#[derive(Default)]
pub(crate) struct Trace {
    number: u32,
    /// Each comes after its inputs.
    pub entries: Vec<Entry>,
    pub outputs: Vec<usize>,
    /// The first thing that the function did which no list of ops can express.
    pub refusal: Option<String>,
    pub size_reads: Vec<SizeRead>,
}

/// Sizes that the model's own code has seen, and may have computed anything from.
#[derive(PartialEq)]
pub(crate) struct SizeRead {
    pub caller: &'static Location<'static>,
    /// `None` for all of a tensor's axes.
    pub axis: Option<usize>,
    pub sizes: Dims,
}

/// A tensor, and what made it.
pub(crate) struct Entry {
    pub name: &'static str,
    pub caller: &'static Location<'static>,
    /// `None` for an op that cannot be exported.
    pub spec: Option<OpSpec>,
    pub inputs: Vec<Option<usize>>,
    pub dims: Dims,
    pub dtype: DType,
    /// Those of a constant.
    pub values: Option<Array>,
    follows_input: bool,
}

/// Switches tracing on or off until it is dropped.
struct Switch {
    before: bool,
}

impl Switch {
    fn to(is_on: bool) -> Self {
        Self { before: IS_ON.replace(is_on) }
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        IS_ON.set(self.before);
    }
}

impl Trace {
    #[track_caller]
    pub fn of(mut inputs: Vec<DynTensor>, function: &dyn Fn(Vec<DynTensor>) -> Vec<DynTensor>) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        assert!(!is_on(), "a function that is being exported cannot export another");
        let registered = Running(NEXT.fetch_add(1, Relaxed));
        running().insert(registered.0, None);
        TRACE.set(Self { number: registered.0, ..Self::default() });
        let switch = Switch::to(true);
        for (number, input) in inputs.iter_mut().enumerate() {
            record("input", Some(OpKind::Input(number).into()), &[], input);
        }
        let outputs = function(inputs);
        drop(switch);
        let mut trace = TRACE.take();
        if let Some(caller) = running()[&registered.0] {
            trace.refusal.get_or_insert(format!("the model reads a tensor on another thread, at {caller}"));
        }
        for output in &outputs {
            let entry = trace.entry_for(output);
            trace.outputs.push(entry);
        }
        trace
    }

    fn find(&self, tensor: &DynTensor) -> Option<usize> {
        (tensor.traced.trace == self.number).then_some(tensor.traced.entry as usize)
    }

    /// The values of `entry` may tell the sizes of every tensor that it was made from.
    fn read_sources(&mut self, entry: usize, caller: &'static Location<'static>) {
        let mut sources = BTreeSet::from([entry]);
        while let Some(at) = sources.pop_last() {
            self.size_reads.push(SizeRead { caller, axis: None, sizes: self.entries[at].dims.clone() });
            sources.extend(self.entries[at].inputs.iter().flatten());
        }
    }

    #[track_caller]
    fn entry_for(&mut self, tensor: &DynTensor) -> usize {
        if let Some(entry) = self.find(tensor) {
            return entry;
        }
        let entry = self.push("constant", Some(OpKind::Constant.into()), Vec::new(), tensor);
        self.entries[entry].values = Some(tensor.array.clone());
        entry
    }

    #[track_caller]
    fn push(
        &mut self,
        name: &'static str,
        spec: Option<OpSpec>,
        inputs: Vec<Option<usize>>,
        tensor: &DynTensor,
    ) -> usize {
        let follows_input = matches!(spec, Some(OpSpec { kind: OpKind::Input(_), .. }))
            || inputs.iter().flatten().any(|&input| self.entries[input].follows_input);
        let (caller, dims, dtype) = (Location::caller(), tensor.raw_dims().into(), tensor.dtype());
        self.entries.push(Entry { name, caller, spec, inputs, dims, dtype, values: None, follows_input });
        self.entries.len() - 1
    }
}

/// Whether this thread's ops are being traced. They must then take no short cut that holds only for some sizes,
/// and use no value that an earlier call has kept.
#[inline]
pub(crate) fn is_on() -> bool {
    IS_ON.get()
}

/// Notes that an op has made `output`.
#[cold]
#[track_caller]
pub(crate) fn record(
    name: &'static str,
    spec: Option<OpSpec>,
    inputs: &[Option<&DynTensor>],
    output: &mut DynTensor,
) {
    if let (Some(OpSpec { kind: OpKind::Same, .. }), [Some(input)]) = (&spec, inputs) {
        return output.traced = input.traced;
    }
    // Taken out, since a closure would hide the caller.
    let (mut trace, mut entries) = (TRACE.take(), Vec::new());
    #[expect(clippy::manual_map, reason = "a closure would hide the caller")]
    for input in inputs {
        entries.push(if let Some(input) = input { Some(trace.entry_for(input)) } else { None });
    }
    output.traced = Place { trace: trace.number, entry: trace.push(name, spec, entries, output) as u32 };
    TRACE.set(trace);
}

/// Runs `work` and leaves its ops out of the trace.
pub(crate) fn paused<T>(work: impl FnOnce() -> T) -> T {
    let _switch = Switch::to(false);
    work()
}

/// Traces all that `compute` does as one op.
#[cold]
#[track_caller]
pub(crate) fn as_one(
    name: &'static str,
    spec: OpSpec,
    inputs: &[Option<&DynTensor>],
    compute: &dyn Fn() -> DynTensor,
) -> DynTensor {
    let mut output = paused(compute);
    record(name, Some(spec), inputs, &mut output);
    output
}

/// Marks `value` as that of the parameter or buffer with this identity.
#[inline]
pub(crate) fn of_state(mut value: DynTensor, identity: usize) -> DynTensor {
    if is_on() {
        record("parameter", Some(OpKind::State(identity).into()), &[], &mut value);
    }
    value
}

/// Notes that `method` hands `tensor`'s values to Rust code, where the trace cannot follow them.
#[inline]
#[track_caller]
pub(crate) fn note_read(method: &str, tensor: &DynTensor) {
    if is_on() || tensor.traced.trace != 0 {
        read_values(method, tensor);
    }
}

#[cold]
#[track_caller]
fn read_values(method: &str, tensor: &DynTensor) {
    read_sizes(tensor, None);
    let caller = Location::caller();
    match TRACE.with_borrow(|trace| {
        trace.find(tensor).filter(|_| is_on()).map(|at| (at, trace.entries[at].follows_input))
    }) {
        Some((_, true)) => refuse(&format!("reads values that depend on its input with `{method}`")),
        Some((at, false)) => TRACE.with_borrow_mut(|trace| trace.read_sources(at, caller)),
        None => {}
    }
}

/// Notes that the size of one of `tensor`'s axes, or of all, is handed to Rust code.
#[inline]
#[track_caller]
pub(crate) fn note_sizes(tensor: &DynTensor, axis: Option<usize>) {
    if is_on() || tensor.traced.trace != 0 {
        read_sizes(tensor, axis);
    }
}

#[cold]
#[track_caller]
fn read_sizes(tensor: &DynTensor, axis: Option<usize>) {
    let (caller, dims) = (Location::caller(), tensor.raw_dims());
    TRACE.with_borrow_mut(|trace| {
        if is_on() {
            trace.size_reads.push(SizeRead {
                caller,
                axis,
                sizes: axis.map_or(dims, |at| &dims[at..=at]).into(),
            });
        } else if trace.find(tensor).is_none()
            && let Some(place) = running().get_mut(&tensor.traced.trace)
        {
            place.get_or_insert(caller);
        }
    });
}

/// Spoils the trace, if there is one. `deed` completes "the model ..".
#[track_caller]
pub(crate) fn refuse(deed: &str) {
    if is_on() {
        let refusal = format!("the model {deed}, at {}", Location::caller());
        TRACE.with_borrow_mut(|trace| _ = trace.refusal.get_or_insert(refusal));
    }
}
