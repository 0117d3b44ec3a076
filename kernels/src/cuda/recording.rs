//! A function of arrays, recorded once as a CUDA graph and replayed for new inputs.

use super::batch::in_batches;
use super::{Buffer, Gpu, Graph, Kernel, Path, Source, source, switch};
use crate::array::Storage;
use crate::device::Backend;
use crate::{Array, DType, Device, Error, Result, Scalar, ensure};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

static SOURCE: Source = source!("copy_many.cu", "batch.cuh");
static COPY_MANY: Kernel = Kernel::new(&SOURCE, "copy_many");

/// The work of one call of a function, which a GPU can repeat without a launch for each kernel.
///
/// Inputs are copied in and outputs are copied out, so a replay changes no array. Any other array that the
/// function reads is read again where it then lay: see [`address`](Self::address). The function must write
/// only to arrays that it makes. A recording keeps as much memory as the function needs at one time.
pub struct Recording {
    gpu: &'static Gpu,
    graph: Graph,
    seed: Array,
    inputs: Vec<Array>,
    outputs: Vec<Array>,
    lent: Range<usize>,
}

impl Recording {
    /// In a recorded function, a key with this seed stands for one with the seed of each replay.
    pub const SEED: u64 = 0x5EED_0FEA_C47E_91A7;

    /// Whether work on `device` may be recorded: on a GPU, unless `OMEGA_CUDA_GRAPHS=0` or its kernels are being timed.
    pub fn is_available(device: Device) -> bool {
        static ALLOWED: LazyLock<bool> = LazyLock::new(|| switch("OMEGA_CUDA_GRAPHS").unwrap_or(true));
        matches!(device.0, Backend::Cuda(gpu) if *ALLOWED && !gpu.is_profiled() && !gpu.is_recording() && gpu.trusts(Path::Graphs))
    }

    /// Runs `work`, and tells whether it could have been recorded: whether it read no value from a GPU.
    /// Rehearse before recording, which also gives libraries the chance to start and to tune themselves.
    pub fn rehearse<T>(work: impl FnOnce() -> T) -> (T, bool) {
        let before = Gpu::reads();
        (work(), Gpu::reads() == before)
    }

    /// Where an array lies on its GPU. A recording that read it stays right while this and its layout stay the same.
    pub fn address(array: &Array) -> Option<u64> {
        let array = array.blocks().map_or(array, |blocks| &blocks.parts[0].tiles);
        (!array.device().is_cpu()).then(|| array.stored().ptr().0)
    }

    /// Calls `function` with arrays like `inputs`, and records its work on `device` instead of running it.
    pub fn new(
        device: Device,
        inputs: &[Array],
        function: impl FnOnce(&[Array]) -> Result<Vec<Array>>,
    ) -> Result<Self> {
        let Backend::Cuda(gpu) = device.0 else {
            return Err(Error::Invalid("only work on a GPU can be recorded".into()));
        };
        all_on(device, inputs)?;
        let inputs = inputs.iter().map(stored_alike).collect::<Result<Vec<_>>>()?;
        let seed = Array::full(&[], Scalar::Int(0), DType::I64, device)?;
        let (mut function, mut outputs) = (Some(function), Vec::new());
        let graph = gpu.record(Self::SEED, &seed, &mut || {
            outputs = function.take().expect("the work is called once")(&inputs)?;
            pack_all(device, &mut outputs)
        })?;
        Ok(Self { gpu, graph, seed, inputs, outputs, lent: 0..0 })
    }

    /// Makes replays hand out the graph's own memory for these outputs, with no copy. There can then be no replay while
    /// one of them is held: see [`is_lent`](Self::is_lent).
    pub fn lend(&mut self, outputs: Range<usize>) {
        self.lent = outputs;
    }

    /// Whether an output of the last replay is still held that the next one would overwrite.
    pub fn is_lent(&self) -> bool {
        self.outputs[self.lent.clone()]
            .iter()
            .any(|output| self.lendable(output).is_some_and(Buffer::is_lent))
    }

    /// Lets an allocation that finds no other memory on the GPU take this graph's. Replays fail from then on.
    pub fn allow_eviction(&self) {
        self.graph.allow_eviction();
    }

    /// An output's buffer, if only the graph writes it and no other array shows it.
    fn lendable<'a>(&self, output: &'a Array) -> Option<&'a Buffer> {
        let Storage::Cuda(buffer, _) = &*output.storage else { return None };
        (Arc::strong_count(&output.storage) == 1 && buffer.graph() == self.graph.id).then_some(buffer)
    }

    /// How many streams of [`SEED`](Self::SEED) the recorded kernels draw from.
    pub fn random_streams(&self) -> usize {
        self.graph.random_streams
    }

    /// The function's outputs for `inputs`, which have the sizes and types of those that it was recorded with.
    pub fn replay(&mut self, inputs: &[Array], seed: u64) -> Result<Vec<Array>> {
        let same_kind = |(own, given): (&Array, &Array)| {
            (own.dims(), own.dtype, own.device()) == (given.dims(), given.dtype, given.device())
                && (given.is_stored_as_bf16() || !own.is_stored_as_bf16())
        };
        ensure!(
            inputs.len() == self.inputs.len() && self.inputs.iter().zip(inputs).all(same_kind),
            "the recording takes {:?}, not {inputs:?}",
            self.inputs
        );
        ensure!(!self.is_lent(), "an output that the last replay lent is still held");
        let packed =
            self.inputs.iter().zip(inputs).map(|(own, given)| {
                given.stored().cast_unchecked(own.stored)?.packed_in(&own.memory_order())
            });
        let packed = packed.collect::<Result<Vec<_>>>()?;
        self.copy_all(&mut self.inputs.iter().zip(&packed))?;
        if self.random_streams() > 0 {
            self.seed.fill(Scalar::Int(seed as i64))?;
        }
        self.graph.launch()?;
        let result = |(i, output): (usize, &Array)| match self.lendable(output) {
            Some(buffer) if self.lent.contains(&i) => Ok(Array {
                storage: Arc::new(Storage::Cuda(buffer.lend(), Default::default())),
                ..output.clone()
            }),
            _ => stored_alike(output),
        };
        let outputs = self.outputs.iter().enumerate().map(result).collect::<Result<Vec<_>>>()?;
        self.copy_all(&mut outputs.iter().zip(&self.outputs))?;
        Ok(outputs)
    }

    /// The two arrays of each pair, a target and a source, are packed in one order. A lent output needs no copy.
    fn copy_all(&self, pairs: &mut dyn Iterator<Item = (&Array, &Array)>) -> Result<()> {
        let entries = pairs.map(|(to, from)| ([to, from].map(|array| array.stored().ptr()), to.bytes()));
        let entries = entries.filter(|([to, from], _)| to != from);
        in_batches(entries, 16, |grid, batch| self.gpu.launch(&COPY_MANY, grid, (batch,)))
    }
}

/// An array that is stored as bf16 stays so, or later ops would round otherwise than in a plain run.
fn stored_alike(array: &Array) -> Result<Array> {
    Ok(Array { dtype: array.dtype, ..array.allocate_alike_as(array.stored)? })
}

fn pack_all(device: Device, arrays: &mut [Array]) -> Result<()> {
    all_on(device, arrays)?;
    arrays
        .iter_mut()
        .try_for_each(|array| array.packed_in(&array.memory_order()).map(|packed| *array = packed))
}

fn all_on(device: Device, arrays: &[Array]) -> Result<()> {
    ensure!(
        arrays.iter().all(|array| array.device() == device),
        "a recording on {device} cannot hold {arrays:?}"
    );
    Ok(())
}
