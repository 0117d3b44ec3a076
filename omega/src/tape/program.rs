//! The ops of one run of a function, as a value that can be run again or exported.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use omega_kernels::{Array, DType, Device, Dims, Precision};

use super::spec::{OpKind, OpSpec};
use super::watch::{self, Event, Needs, Ran, Rerun, Watcher};
use crate::tensor::DynTensor;
use crate::{Error, Result, Tensors};

/// The ops that a function ran, which can be run again on other inputs of the same shapes.
///
/// Parameters and buffers are read anew at each run, and gradients flow wherever they flowed while it was recorded.
/// All else is as it was then: the branches that were taken, and the random numbers. A run changes no buffer.
///
/// ```
/// use omega::prelude::*;
/// use omega::tape::Program;
///
/// let (model, x) = (Linear::<2, 3>::new(), Tensor::from([[1.0, 2.0]]));
/// let program = Program::record(&x, |x| model.predict(x).tanh())?;
/// assert_eq!(program.ops().collect::<Vec<_>>(), ["linear", "tanh"]);
///
/// let other = Tensor::from([[-3.0, 0.5]]);
/// assert_eq!(program.run(&other).to_vec(), model.predict(other).tanh().to_vec());
/// # Ok::<(), omega::Error>(())
/// ```
pub struct Program<In, Out> {
    trace: Trace,
    signature: PhantomData<fn(In) -> Out>,
}

impl<In: Tensors, Out: Tensors> Program<In, Out> {
    /// Runs `function` on `example`. It is an error if that hands values which follow from its input to Rust code, or
    /// runs a backward pass.
    #[track_caller]
    pub fn record(example: &In, function: impl Fn(In) -> Out) -> Result<Self> {
        let trace =
            Trace::of(example.to_list(), &|inputs| function(In::assemble(&mut inputs.into_iter())).to_list());
        match &trace.refusal {
            Some(refusal) => Err(Error::Invalid(format!("cannot record a program: {refusal}"))),
            None => Ok(Self { trace, signature: PhantomData }),
        }
    }

    /// What the function would give for `input`. Panics unless that has the example's shapes and types.
    #[track_caller]
    pub fn run(&self, input: &In) -> Out {
        Out::assemble(&mut self.trace.run(&input.to_list()).into_iter())
    }
}

impl<In, Out> Program<In, Out> {
    /// The name of each op, in order.
    pub fn ops(&self) -> impl Iterator<Item = &'static str> {
        let is_op = |entry: &&Entry| {
            !matches!(entry.kind(), Some(OpKind::Input(_) | OpKind::State(_) | OpKind::Constant))
        };
        self.trace.entries.iter().filter(is_op).map(|entry| entry.name)
    }
}

impl<In, Out> fmt::Debug for Program<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.ops()).finish()
    }
}

/// Which entry of which trace a tensor is. Traces are numbered from 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    trace: u32,
    entry: u32,
}

/// A [`Program`] without its types.
#[derive(Default)]
pub(crate) struct Trace {
    number: u32,
    /// Each comes after its inputs.
    pub entries: Vec<Entry>,
    pub outputs: Vec<usize>,
    output_uses: Vec<Use>,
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
    /// An input has none.
    rerun: Option<Rerun>,
    /// One for each input that is given.
    uses: Vec<Use>,
}

/// What may be done to a tensor between two ops, and is no op itself.
#[derive(Clone, Copy)]
struct Use {
    is_tracked: bool,
    device: Device,
    precision: Precision,
}

impl Use {
    fn of(tensor: &DynTensor) -> Self {
        Self {
            is_tracked: tensor.live_node().is_some(),
            device: tensor.device(),
            precision: tensor.precision(),
        }
    }

    fn apply(self, tensor: &DynTensor) -> DynTensor {
        if self.is_tracked { tensor.to(self.device) } else { tensor.detach().to(self.device) }
            .with_precision(self.precision)
    }
}

impl Entry {
    fn kind(&self) -> Option<&OpKind> {
        self.spec.as_ref().map(|spec| &spec.kind)
    }
}

type Elsewhere = Option<&'static Location<'static>>;

/// The traces that are being made: each one's thread, and the first place where another looked at one of its tensors.
static RUNNING: Mutex<BTreeMap<u32, (ThreadId, Elsewhere)>> = Mutex::new(BTreeMap::new());

fn running() -> MutexGuard<'static, BTreeMap<u32, (ThreadId, Elsewhere)>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a trace in [`RUNNING`] until it is dropped.
struct Running(u32);

impl Drop for Running {
    fn drop(&mut self) {
        running().remove(&self.0);
    }
}

impl Trace {
    #[track_caller]
    pub fn of(mut inputs: Vec<DynTensor>, function: &dyn Fn(Vec<DynTensor>) -> Vec<DynTensor>) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        assert!(
            !Needs::PROGRAM.are_felt(),
            "a function that is being recorded or exported cannot record another"
        );
        let (registered, caller) = (Running(NEXT.fetch_add(1, Relaxed)), Location::caller());
        running().insert(registered.0, (thread::current().id(), None));
        let mut trace = Self { number: registered.0, ..Self::default() };
        for (number, input) in inputs.iter_mut().enumerate() {
            let entry = trace.push("input", Some(OpKind::Input(number).into()), Vec::new(), input, caller);
            input.traced = Place { trace: trace.number, entry: entry as u32 };
        }
        let (mut trace, outputs) = watch::watch(trace, || function(inputs));
        if let Some(caller) = running()[&registered.0].1 {
            trace.refuse("reads a tensor on another thread", caller);
        }
        trace.outputs = outputs.iter().map(|output| trace.entry_for(output, caller)).collect();
        trace.output_uses = outputs.iter().map(Use::of).collect();
        trace
    }

    #[track_caller]
    fn run(&self, given: &[DynTensor]) -> Vec<DynTensor> {
        let mut last_uses: Vec<_> = (0..self.entries.len()).collect();
        for (at, entry) in self.entries.iter().enumerate() {
            entry.inputs.iter().flatten().for_each(|&input| last_uses[input] = at);
        }
        self.outputs.iter().for_each(|&output| last_uses[output] = usize::MAX);

        let mut values: Vec<Option<DynTensor>> = Vec::with_capacity(self.entries.len());
        let take = |values: &[Option<DynTensor>], at: usize, how: &Use| {
            how.apply(values[at].as_ref().expect("it is still needed"))
        };
        for (at, entry) in self.entries.iter().enumerate() {
            let value = match &entry.rerun {
                Some(rerun) => {
                    let mut uses = entry.uses.iter();
                    let inputs: Vec<_> =
                        entry.inputs.iter().map(|&input| Some(take(&values, input?, uses.next()?))).collect();
                    rerun(&inputs.iter().map(Option::as_ref).collect::<Vec<_>>())
                }
                None => {
                    let input = given
                        .get(at)
                        .filter(|input| (input.raw_dims(), input.dtype()) == (&entry.dims, entry.dtype));
                    let Some(input) = input else {
                        let found = given.get(at).map(|input| &input.array);
                        panic!(
                            "run: input {at} was recorded as {:?} of {}, but is {found:?}",
                            entry.dims, entry.dtype
                        )
                    };
                    input.clone()
                }
            };
            values.push(Some(value));
            entry
                .inputs
                .iter()
                .flatten()
                .filter(|&&input| last_uses[input] == at)
                .for_each(|&input| values[input] = None);
        }
        self.outputs.iter().zip(&self.output_uses).map(|(&output, how)| take(&values, output, how)).collect()
    }

    fn find(&self, tensor: &DynTensor) -> Option<usize> {
        (tensor.traced.trace == self.number).then_some(tensor.traced.entry as usize)
    }

    fn entry_for(&mut self, tensor: &DynTensor, caller: &'static Location<'static>) -> usize {
        self.find(tensor).unwrap_or_else(|| {
            let (at, constant) = (
                self.push("constant", Some(OpKind::Constant.into()), Vec::new(), tensor, caller),
                tensor.clone(),
            );
            self.entries[at].values = Some(tensor.array.clone());
            self.entries[at].rerun = Some(Arc::new(move |_| constant.clone()));
            at
        })
    }

    fn push(
        &mut self,
        name: &'static str,
        spec: Option<OpSpec>,
        inputs: Vec<Option<usize>>,
        tensor: &DynTensor,
        caller: &'static Location<'static>,
    ) -> usize {
        let follows_input = matches!(spec, Some(OpSpec { kind: OpKind::Input(_), .. }))
            || inputs.iter().flatten().any(|&input| self.entries[input].follows_input);
        let (dims, dtype, uses) = (tensor.raw_dims().into(), tensor.dtype(), Vec::new());
        self.entries.push(Entry {
            name,
            caller,
            spec,
            inputs,
            dims,
            dtype,
            values: None,
            follows_input,
            rerun: None,
            uses,
        });
        self.entries.len() - 1
    }

    /// `deed` completes "the model ..".
    fn refuse(&mut self, deed: &str, caller: &Location<'_>) {
        self.refusal.get_or_insert_with(|| format!("the model {deed}, at {caller}"));
    }

    /// The values of `entry` may tell the sizes of every tensor that it was made from.
    fn read_sources(&mut self, entry: usize, caller: &'static Location<'static>) {
        let mut sources = BTreeSet::from([entry]);
        while let Some(at) = sources.pop_last() {
            self.size_reads.push(SizeRead { caller, axis: None, sizes: self.entries[at].dims.clone() });
            sources.extend(self.entries[at].inputs.iter().flatten());
        }
    }
}

impl Watcher for Trace {
    fn needs(&self) -> Needs {
        Needs::OPS | Needs::STATE | Needs::WRITES | Needs::PROGRAM
    }

    fn ran(&mut self, op: &Ran<'_>, output: &mut DynTensor) {
        let spec = (op.spec)();
        if let (Some(OpSpec { kind: OpKind::Same, .. }), [Some(input)]) = (&spec, op.inputs) {
            return output.traced = input.traced;
        }
        let inputs =
            op.inputs.iter().map(|input| input.map(|input| self.entry_for(input, op.caller))).collect();
        let at = self.push(op.name, spec, inputs, output, op.caller);
        self.entries[at].rerun = Some((op.rerun)());
        self.entries[at].uses = op.inputs.iter().flatten().map(|input| Use::of(input)).collect();
        output.traced = Place { trace: self.number, entry: at as u32 };
    }

    fn told(&mut self, event: Event<'_>, caller: &'static Location<'static>) {
        match event {
            Event::SizesRead(tensor, axis) => {
                let dims = tensor.raw_dims();
                self.size_reads.push(SizeRead {
                    caller,
                    axis,
                    sizes: axis.map_or(dims, |at| &dims[at..=at]).into(),
                });
            }
            Event::ValuesRead(method, tensor) => {
                self.told(Event::SizesRead(tensor, None), caller);
                match self.find(tensor) {
                    Some(at) if self.entries[at].follows_input => {
                        self.refuse(
                            &format!("reads values that depend on its input with `{method}`"),
                            caller,
                        );
                    }
                    Some(at) => self.read_sources(at, caller),
                    None => {}
                }
            }
            Event::Backward => self.refuse("runs a backward pass", caller),
            Event::Other(_) => {}
        }
    }
}

/// Reports that Rust code looks at `tensor`, where a program cannot follow it.
#[inline]
#[track_caller]
pub(crate) fn note_read(tensor: &DynTensor, read: Event<'_>) {
    if Needs::PROGRAM.are_felt() || tensor.traced.trace != 0 {
        report_read(tensor, read);
    }
}

#[cold]
#[track_caller]
fn report_read(tensor: &DynTensor, read: Event<'_>) {
    watch::tell(read);
    if let Some((thread, elsewhere)) = running().get_mut(&tensor.traced.trace)
        && *thread != thread::current().id()
    {
        elsewhere.get_or_insert(Location::caller());
    }
}
