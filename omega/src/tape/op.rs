//! What an op is, and the one door that all ops go through.

use std::cell::RefCell;
use std::fmt::Debug;
use std::panic::Location;
use std::sync::{Arc, Mutex};

use omega_kernels::ops::moves::Block;
use omega_kernels::{Array, Dims, Precision};
use smallvec::SmallVec;

use super::node::{Edge, Kept, Node, Origin, Role, Saved};
use super::program::Place;
use super::watch::{self, Inputs, Needs, Ran, Rerun, Span, Work};
use super::{Backprop, OpSpec};
use crate::error::OrPanic;
use crate::tensor::{DynTensor, Mode};

pub(crate) type KernelResult<T> = omega_kernels::Result<T>;

/// An op as a value: its kind and its settings.
pub(crate) trait Op: Debug + Send + Sync + 'static {
    /// What messages call it.
    fn name(&self) -> &'static str;

    /// What it computes, if it can be exported.
    fn spec(&self) -> Option<OpSpec> {
        None
    }

    /// The same result from simpler ops. A [`Program`](super::Program) holds those in its place, so an op that has this
    /// needs nothing else to be exported.
    #[track_caller]
    fn decompose(&self, _inputs: Inputs<'_>) -> Option<DynTensor> {
        None
    }

    /// Calls the kernel, and saves what [`backward`](Self::backward) will need.
    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array>;

    /// A first step of the rule, whose result [`backward`](Self::backward) then gets. It owns the gradient, so it
    /// can work in place.
    fn before_backward(&self, _pass: &mut Backward<'_>, grad: DynTensor) -> DynTensor {
        grad
    }

    /// Whether the rule adds [`Backward::earlier`] to the share of input 0, which saves a pass over memory.
    fn adds_earlier_gradient(&self) -> bool {
        false
    }

    /// Gives each input its share of `grad`. Written in ops, the rule can itself be differentiated. One that
    /// calls a kernel must first ask [`Backward::is_recorded`].
    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()>;
}

/// Runs `op`, and records it if an input is tracked. An optional input that is left out is `None`.
#[track_caller]
pub(crate) fn apply(op: impl Op, inputs: &[Option<&DynTensor>]) -> DynTensor {
    apply_with_state(op, inputs, &mut [])
}

/// [`apply`] for an op that also updates `state` in place, such as running averages.
#[inline(never)]
#[track_caller]
pub(crate) fn apply_with_state<'a>(
    op: impl Op,
    inputs: &'a [Option<&'a DynTensor>],
    state: &'a mut [&'a mut Array],
) -> DynTensor {
    if Needs::PROGRAM.are_felt()
        && let Some(output) = op.decompose(inputs)
    {
        return output;
    }
    let (mut output, saved) = run(&op, inputs, state);
    if saved.is_some() || output.mode.checks_nan || Needs::OPS.are_felt() {
        finish(Arc::new(op), inputs, saved, &mut output);
    }
    output
}

/// [`apply`], unless the op would give `input` back as it is. A program holds it anyway, for other sizes.
#[inline]
#[track_caller]
pub(crate) fn apply_unless<O: Op>(
    changes_nothing: bool,
    op: impl FnOnce() -> O,
    input: &DynTensor,
) -> DynTensor {
    if changes_nothing && !Needs::PROGRAM.are_felt() { input.clone() } else { apply(op(), &[Some(input)]) }
}

/// Input `i` of an op that always has it.
pub(crate) fn given<'a>(inputs: Inputs<'a>, i: usize) -> &'a DynTensor {
    inputs[i].expect("the op's own method passes this input")
}

/// While a program is being recorded, runs `body` and records it as one op, of a kind that holds for any sizes.
#[inline]
#[track_caller]
pub(crate) fn as_one(
    name: &'static str,
    spec: impl FnOnce() -> OpSpec,
    inputs: Inputs<'_>,
    body: impl Fn(Inputs<'_>) -> DynTensor + Send + Sync + 'static,
) -> Option<DynTensor> {
    if Needs::PROGRAM.are_felt() { Some(record_as_one(name, spec(), inputs, Arc::new(body))) } else { None }
}

#[cold]
#[track_caller]
fn record_as_one(name: &'static str, spec: OpSpec, inputs: Inputs<'_>, body: Rerun) -> DynTensor {
    let mut output = watch::unrecorded(|| body(inputs));
    let (spec, rerun) = (&|| Some(spec.clone()), &|| Arc::clone(&body));
    watch::show(Needs::PROGRAM, &Ran { name, spec, rerun, inputs, caller: Location::caller() }, &mut output);
    output
}

/// Puts an op that has run on the tape, and shows it to whoever watches.
#[track_caller]
fn finish(op: Arc<dyn Op>, inputs: Inputs<'_>, saved: Option<Saved>, output: &mut DynTensor) {
    if let Some(saved) = saved {
        output.node = Some(record(Arc::clone(&op), inputs, saved, output.mode));
    }
    if output.mode.checks_nan || Needs::OPS.are_felt() {
        let rerun = &|| -> Rerun {
            let op = Arc::clone(&op);
            Arc::new(move |inputs| {
                let (mut output, saved) = run(&*op, inputs, &mut []);
                finish(Arc::clone(&op), inputs, saved, &mut output);
                output
            })
        };
        watch::show(
            Needs::OPS,
            &Ran { name: op.name(), spec: &|| op.spec(), rerun, inputs, caller: Location::caller() },
            output,
        );
    }
}

/// The output and, if the op is to be recorded, what it saved.
#[track_caller]
fn run<'a>(op: &dyn Op, inputs: Inputs<'a>, state: &'a mut [&'a mut Array]) -> (DynTensor, Option<Saved>) {
    let given = || inputs.iter().flatten();
    let mode = given().fold(Mode::default(), |mode, input| mode.joined(input.mode));
    let records = given().any(|input| input.live_node().is_some());
    let mut pass = Forward { inputs, state, mode, records, saved: Saved::new(), saves_output: false };
    let span = Span::begin(Work::Op(op, inputs));
    let mut output = DynTensor { mode, ..DynTensor::from_array(op.forward(&mut pass).or_panic(op.name())) };
    if let Some(span) = span {
        span.output(&mut output);
    }
    if pass.saves_output {
        pass.save(Role::Output, &output.array);
    }
    let saved = (records && output.dtype().is_float()).then_some(pass.saved);
    (output, saved)
}

#[track_caller]
fn record(op: Arc<dyn Op>, inputs: &[Option<&DynTensor>], saved: Saved, mode: Mode) -> Arc<Node> {
    let edge = |input: &DynTensor| Edge {
        node: input.live_node().cloned(),
        dims: Dims::from_slice(input.raw_dims()),
    };
    let inputs = inputs.iter().map(|input| input.map(edge).unwrap_or_default()).collect();
    Node::new(Some(Origin {
        op,
        inputs,
        saved: Mutex::new(Kept::Values(saved)),
        mode,
        caller: Location::caller(),
    }))
}

/// What an op sees while it runs. Saving does nothing unless the op is being recorded.
pub(crate) struct Forward<'a> {
    inputs: &'a [Option<&'a DynTensor>],
    state: &'a mut [&'a mut Array],
    mode: Mode,
    records: bool,
    saved: Saved,
    saves_output: bool,
}

impl<'a> Forward<'a> {
    pub fn input(&self, i: usize) -> &'a Array {
        self.optional(i).expect("the op's own method passes this input")
    }

    pub fn optional(&self, i: usize) -> Option<&'a Array> {
        self.inputs[i].map(|input| &input.array)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &'a Array> + use<'a> {
        self.inputs.iter().flatten().map(|input| &input.array)
    }

    pub fn state(&mut self) -> &mut [&'a mut Array] {
        self.state
    }

    pub fn precision(&self) -> Precision {
        self.mode.precision
    }

    pub fn records(&self) -> bool {
        self.records
    }

    /// Whether input `i` may be asked for its gradient.
    pub fn tracks(&self, i: usize) -> bool {
        self.inputs[i].and_then(DynTensor::live_node).is_some()
    }

    pub fn save_input(&mut self, i: usize) {
        if let Some(input) = self.optional(i) {
            self.save(Role::Input(i), input);
        }
    }

    pub fn save_inputs(&mut self) {
        (0..self.inputs.len()).for_each(|i| self.save_input(i));
    }

    /// For a product of inputs 0 and 1, where each one's gradient needs only the other.
    pub fn save_factors(&mut self) {
        for (i, other) in [(0, 1), (1, 0)] {
            if self.tracks(other) {
                self.save_input(i);
            }
        }
    }

    pub fn save_output(&mut self) {
        self.saves_output = true;
    }

    /// Saves one by-product of the kernel.
    pub fn save_extra(&mut self, array: &Array) {
        self.save(Role::Extra, array);
    }

    fn save(&mut self, role: Role, array: &Array) {
        if self.records {
            self.saved.push((role, array.clone()));
        }
    }
}

/// A gradient for one of an op's inputs, or for a block of it.
pub(super) struct Share {
    pub input: usize,
    pub block: Option<Block>,
    pub grad: DynTensor,
}

/// What a gradient rule sees.
pub(crate) struct Backward<'a> {
    pub(super) node: &'a Arc<Node>,
    pub(super) origin: &'a Origin,
    pub(super) saved: Saved,
    pub(super) wanted: SmallVec<[bool; 8]>,
    pub(super) recorded: bool,
    pub(super) earlier: Option<Array>,
    pub(super) shares: RefCell<Vec<Share>>,
}

impl Backward<'_> {
    /// Whether this pass is itself being recorded, for a higher derivative.
    pub fn is_recorded(&self) -> bool {
        self.recorded
    }

    /// The gradient that input 0 has from its other uses, if the op [adds it](Op::adds_earlier_gradient). A recorded
    /// pass gives none.
    pub fn earlier(&self) -> Option<&Array> {
        self.earlier.as_ref()
    }

    pub fn wants(&self, i: usize) -> bool {
        self.wanted[i]
    }

    pub fn input_count(&self) -> usize {
        self.origin.inputs.len()
    }

    /// The sizes of input `i`, saved or not.
    pub fn dims(&self, i: usize) -> &[usize] {
        &self.origin.inputs[i].dims
    }

    pub fn precision(&self) -> Precision {
        self.origin.mode.precision
    }

    pub fn input(&self, i: usize) -> DynTensor {
        self.optional(i).expect("the op saved this input")
    }

    pub fn optional(&self, i: usize) -> Option<DynTensor> {
        Some(self.revived(self.array(i)?, self.origin.inputs[i].node.as_ref()))
    }

    /// Saved input `i`, for a kernel.
    pub fn array(&self, i: usize) -> Option<&Array> {
        self.find(Role::Input(i))
    }

    pub fn output(&self) -> DynTensor {
        self.revived(self.find(Role::Output).expect("the op saved its output"), Some(self.node))
    }

    /// [`output`](Self::output) for its last use, so that its memory can serve the rest of the rule.
    pub fn take_output(&mut self) -> DynTensor {
        let output = self.output();
        self.saved.retain(|(role, _)| *role != Role::Output);
        output
    }

    /// Lets go of saved input `i`, for the same reason.
    pub fn release_input(&mut self, i: usize) {
        self.saved.retain(|(role, _)| *role != Role::Input(i));
    }

    pub fn extra(&self) -> &Array {
        self.find(Role::Extra).expect("the op saved a by-product")
    }

    fn find(&self, role: Role) -> Option<&Array> {
        self.saved.iter().find(|(saved, _)| *saved == role).map(|(_, array)| array)
    }

    fn revived(&self, array: &Array, node: Option<&Arc<Node>>) -> DynTensor {
        DynTensor {
            array: array.clone(),
            node: node.filter(|_| self.recorded).cloned(),
            mode: self.rule_mode(),
            traced: Place::default(),
        }
    }

    /// A rule may pass through a NaN that it masks later, so only its results are checked.
    pub(super) fn rule_mode(&self) -> Mode {
        Mode { checks_nan: false, ..self.origin.mode }
    }

    /// Gives input `i` a gradient, which is computed only if it is wanted.
    pub fn give(&self, i: usize, grad: impl FnOnce() -> DynTensor) {
        if self.wants(i) {
            self.share(i, None, grad());
        }
    }

    /// Gives input `i` the gradient that a kernel made, if it made one.
    pub fn give_array(&self, i: usize, grad: impl Into<Option<Array>>) {
        if let Some(grad) = grad.into() {
            self.give(i, || DynTensor::from_array(grad));
        }
    }

    /// Gives a gradient to one block of input `i`. The zeros around it are never added.
    pub fn give_block(&self, i: usize, block: Block, grad: &DynTensor) {
        if self.wants(i) {
            self.share(i, Some(block), grad.clone());
        }
    }

    fn share(&self, input: usize, block: Option<Block>, grad: DynTensor) {
        self.shares.borrow_mut().push(Share { input, block, grad });
    }

    /// Differentiates the op's plain form, a function of its saved inputs, in place of a fused rule.
    pub fn through(
        &self,
        grad: &DynTensor,
        plain: impl FnOnce(&PlainInputs) -> DynTensor,
    ) -> KernelResult<()> {
        // Fresh nodes, so that an input gets only what comes straight from this op.
        let inputs = PlainInputs(
            (0..self.input_count()).map(|i| self.optional(i).map(|input| input.alias())).collect(),
        );
        let wanted = (0..self.input_count()).filter(|&i| self.wants(i));
        let (wanted, targets): (Vec<_>, Vec<_>) =
            wanted.filter_map(|i| Some((i, inputs.optional(i)?))).unzip();
        let grads = Backprop::new().record().gradients_for(&plain(&inputs), grad, &targets);
        for (i, grad) in wanted.into_iter().zip(grads) {
            if let Some(grad) = grad {
                self.give(i, || grad);
            }
        }
        Ok(())
    }

    /// Refuses a recorded pass, for a rule that has no plain form.
    pub fn only_first_derivative(&self) -> KernelResult<()> {
        omega_kernels::ensure!(
            !self.recorded,
            "this op has no second derivative, so its backward pass cannot be recorded"
        );
        Ok(())
    }
}

/// The saved inputs of a fused op, for its plain form.
pub(crate) struct PlainInputs(Vec<Option<DynTensor>>);

impl PlainInputs {
    pub fn required(&self, i: usize) -> &DynTensor {
        self.optional(i).expect("the op saved this input")
    }

    pub fn optional(&self, i: usize) -> Option<&DynTensor> {
        self.0[i].as_ref()
    }
}
