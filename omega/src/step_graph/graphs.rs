//! Deciding when a pass is run, recorded or replayed.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use omega_kernels::{Array, Recording, notes};

use crate::error::{catching, panic_text};
use crate::module::{DynBuffer, State, Visitor};
use crate::tape::LeafId;
use crate::tape::watch::{Needs, Ran, Watcher, watch};
use crate::tensor::Mode;
use crate::{Ctx, Device, DynTensor, Error, Gradients, Result};

type Outcome = (Vec<DynTensor>, Gradients);
type Pass<'a> = dyn Fn(Vec<DynTensor>, &Ctx) -> Outcome + 'a;
type Visit<'a> = dyn Fn(&mut Visitor<'_>) + 'a;

/// Enough for a full batch, an epoch's last one, and a few lengths of sequence.
const MOST_KINDS: usize = 4;

/// A recording costs as much as several steps, so beyond the first few each must be paid for by replays.
const FREE_RECORDINGS: usize = 2 * MOST_KINDS;
const REPLAYS_PER_RECORDING: usize = 16;

#[derive(Default)]
pub(super) struct Graphs {
    /// The kinds of step that came last, oldest first.
    kinds: Vec<(GraphKey, GraphState)>,
    pub replays: usize,
    recordings: usize,
    /// Whether gradients have outlived the start of the next step, so that replays must give copies.
    copies_gradients: bool,
    /// After one failure no more is recorded.
    has_failed: bool,
}

enum GraphState {
    Rehearsed,
    Recorded(Box<Graph>),
    Unrecordable,
}

/// Its inputs are the step's, then the buffers. Its outputs are the step's, then the gradients, then the
/// buffers that change.
struct Graph {
    recording: Recording,
    output_modes: Vec<Mode>,
    leaves: Vec<(LeafId, Mode)>,
    changed_buffers: Vec<usize>,
    keys: u64,
}

/// What a step depends on, apart from the values of its tensors.
struct GraphKey {
    device: Device,
    /// Where and how the parameters lie. A graph reads them in place.
    parameters: Vec<u64>,
    leaves: Vec<LeafId>,
    /// The context, and the sizes of the inputs and the buffers.
    settings: Vec<u64>,
    buffers: Vec<DynBuffer>,
}

impl GraphKey {
    /// `None` unless everything is on one GPU that can record.
    fn new(visit: &Visit<'_>, inputs: &[DynTensor], cx: &Ctx) -> Option<Self> {
        let device = inputs.first()?.device();
        let is_watched = (Needs::UNFUSED | Needs::PROGRAM).are_felt();
        if is_watched || !Recording::is_available(device) || inputs.iter().any(DynTensor::is_tracked) {
            return None;
        }
        let mut step = Self {
            device,
            parameters: Vec::new(),
            leaves: Vec::new(),
            settings: cx.settings()?.into(),
            buffers: Vec::new(),
        };
        let mut is_on_device = true;
        let mut describe = |words: &mut Vec<u64>, tensor: &DynTensor| {
            is_on_device &= tensor.device() == device;
            let Mode { precision, checks_nan, mark: _ } = tensor.mode;
            words.extend([tensor.dtype() as u64, precision as u64, checks_nan.into(), tensor.rank() as u64]);
            words.push(tensor.array.is_stored_as_bf16().into());
            words.extend(tensor.dims().iter().chain(tensor.array.strides()).map(|&size| size as u64));
        };
        inputs.iter().for_each(|input| describe(&mut step.settings, input));
        let mut seen = Vec::new();
        visit(&mut |_, state| match state {
            State::Param(param) => {
                let (value, words) = (state.stored(), &mut step.parameters);
                describe(words, &value);
                words.push(Recording::address(&value.array).unwrap_or(0));
                step.leaves.push(param.leaf().id());
                step.settings.push(param.is_frozen().into());
            }
            State::Buffer(buffer) if !seen.contains(&state.identity()) => {
                seen.push(state.identity());
                describe(&mut step.settings, &buffer.value());
                step.settings.push(state.is_frozen().into());
                step.buffers.push(buffer.share());
            }
            State::Buffer(_) => {}
        });
        is_on_device.then_some(step)
    }

    fn arrays(&self, inputs: &[DynTensor]) -> Vec<Array> {
        let buffers = self.buffers.iter().map(|buffer| buffer.value().array);
        inputs.iter().map(|input| input.array.clone()).chain(buffers).collect()
    }
}

impl Graphs {
    pub fn run(&mut self, pass: &Pass<'_>, visit: &Visit<'_>, inputs: Vec<DynTensor>, cx: &Ctx) -> Outcome {
        let step = if self.has_failed { None } else { GraphKey::new(visit, &inputs, cx) };
        let Some(step) = step else { return pass(inputs, cx) };
        self.kinds.retain(|(kind, _)| kind.parameters == step.parameters && kind.leaves == step.leaves);
        let Some(known) = self.kinds.iter().position(|(kind, _)| kind.settings == step.settings) else {
            let (before, mut own) = (versions(visit), storages(visit));
            let (StateReads(read), (outcome, only_queues)) =
                watch(StateReads::default(), || Recording::rehearse(|| pass(inputs, cx)));
            // The changes of a tensor outside the model would go unnoticed.
            own.extend(storages(visit));
            let uses_only_model =
                read.is_subset(&own) && outcome.1.iter().all(|(leaf, _)| step.leaves.contains(&leaf));
            let is_recordable = only_queues && uses_only_model && before == versions(visit);
            if self.kinds.len() == MOST_KINDS {
                self.kinds.remove(0);
            }
            let state = if is_recordable { GraphState::Rehearsed } else { GraphState::Unrecordable };
            self.kinds.push((GraphKey { buffers: Vec::new(), ..step }, state));
            return outcome;
        };
        self.kinds[known..].rotate_left(1);
        let replayed = self.replay_last(pass, &step, &inputs, cx).unwrap_or_else(|cause| {
            notes::write(&format!("steps run without a CUDA graph from now on: {cause}"));
            (self.has_failed, self.kinds) = (true, Vec::new());
            None
        });
        replayed.unwrap_or_else(|| pass(inputs, cx))
    }

    /// Replays the last kind of step, after recording it if that is due. Unless it gives an outcome, it changes no tensor.
    fn replay_last(
        &mut self,
        pass: &Pass<'_>,
        step: &GraphKey,
        inputs: &[DynTensor],
        cx: &Ctx,
    ) -> Result<Option<Outcome>> {
        let state = &mut self.kinds.last_mut().expect("the step's kind is known").1;
        if matches!(state, GraphState::Recorded(graph) if graph.recording.is_lent()) {
            (*state, self.copies_gradients) = (GraphState::Rehearsed, true);
        }
        let may_record = self.recordings < FREE_RECORDINGS + self.replays / REPLAYS_PER_RECORDING;
        if may_record && matches!(state, GraphState::Rehearsed) {
            self.recordings += 1;
            // A panic that is the function's own fault comes again in the plain run.
            let record = || catching(|| Graph::record(pass, step, inputs, cx, !self.copies_gradients))?;
            let graph = catch_unwind(AssertUnwindSafe(record))
                .unwrap_or_else(|panic| Err(Error::Invalid(panic_text(&*panic).into())))?;
            *state = graph.map_or(GraphState::Unrecordable, |graph| GraphState::Recorded(graph.into()));
        }
        let GraphState::Recorded(graph) = state else { return Ok(None) };
        let outcome = graph.replay(step, inputs, cx)?;
        self.replays += 1;
        Ok(Some(outcome))
    }
}

/// Where the parameters and buffers that a pass reads are stored. A copy for `recompute` shares its original's storage.
#[derive(Default)]
struct StateReads(HashSet<usize>);

impl Watcher for StateReads {
    fn needs(&self) -> Needs {
        Needs::STATE
    }

    fn ran(&mut self, _: &Ran<'_>, value: &mut DynTensor) {
        self.0.insert(value.identity()[0]);
    }
}

fn storages(visit: &Visit<'_>) -> HashSet<usize> {
    let mut storages = HashSet::new();
    visit(&mut |_, state| _ = storages.insert(state.stored().identity()[0]));
    storages
}

/// A pass that writes to a parameter cannot be replayed.
fn versions(visit: &Visit<'_>) -> Vec<u64> {
    let mut versions = Vec::new();
    visit(&mut |_, state| {
        if let State::Param(param) = state {
            versions.push(param.version());
        }
    });
    versions
}

/// Gives buffers their values back after a recording, in which they hold arrays that are not computed yet.
struct Restore<'a>(Vec<(&'a DynBuffer, DynTensor)>);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|(buffer, value)| *buffer.write() = value);
    }
}

fn with_mode(array: Array, mode: Mode) -> DynTensor {
    DynTensor { mode, ..DynTensor::from_array(array) }
}

impl Graph {
    /// `None` if some of the pass's random numbers are not drawn on the GPU.
    fn record(
        pass: &Pass<'_>,
        step: &GraphKey,
        inputs: &[DynTensor],
        cx: &Ctx,
        lends_gradients: bool,
    ) -> Result<Option<Self>> {
        let _restore = Restore(step.buffers.iter().map(|buffer| (buffer, buffer.value())).collect());
        let stand_in = cx.reseeded(Recording::SEED);
        let (mut output_modes, mut leaves, mut changed_buffers) = (Vec::new(), Vec::new(), Vec::new());
        let mut recording = Recording::new(step.device, &step.arrays(inputs), |arrays| {
            let (own, of_buffers) = arrays.split_at(inputs.len());
            for (buffer, array) in step.buffers.iter().zip(of_buffers) {
                buffer.write().array = array.clone();
            }
            let before: Vec<_> = step.buffers.iter().map(DynBuffer::version).collect();
            let own = own.iter().zip(inputs).map(|(array, input)| with_mode(array.clone(), input.mode));
            let (mut results, gradients) = pass(own.collect(), &stand_in);

            output_modes.extend(results.iter().map(|output| output.mode));
            leaves.extend(gradients.iter().map(|(leaf, gradient)| (leaf, gradient.mode)));
            changed_buffers.extend((0..before.len()).filter(|&i| step.buffers[i].version() != before[i]));
            results.extend(gradients.iter().map(|(_, gradient)| gradient.clone()));
            results.extend(changed_buffers.iter().map(|&i| step.buffers[i].value()));
            Ok(results.into_iter().map(|tensor| tensor.array).collect())
        })?;
        recording.allow_eviction();
        if lends_gradients {
            recording.lend(output_modes.len()..output_modes.len() + leaves.len());
        }
        let keys = stand_in.keys_taken() - cx.keys_taken();
        let follows_seed = recording.random_streams() as u64 == keys;
        Ok(follows_seed.then_some(Self { recording, output_modes, leaves, changed_buffers, keys }))
    }

    fn replay(&mut self, step: &GraphKey, inputs: &[DynTensor], cx: &Ctx) -> Result<Outcome> {
        let mut arrays = self.recording.replay(&step.arrays(inputs), cx.seed())?.into_iter();
        cx.skip_keys(self.keys);
        let outputs =
            self.output_modes.iter().zip(&mut arrays).map(|(&mode, array)| with_mode(array, mode)).collect();
        let mut gradients = Gradients::new();
        for (&(leaf, mode), array) in self.leaves.iter().zip(&mut arrays) {
            gradients.insert(leaf, with_mode(array, mode));
        }
        for (&i, array) in self.changed_buffers.iter().zip(arrays) {
            step.buffers[i].write().array = array;
        }
        Ok((outputs, gradients))
    }
}
