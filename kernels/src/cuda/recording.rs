//! A function of arrays, recorded once as a CUDA graph and replayed for new inputs.

use super::batch::in_batches;
use super::{Gpu, Graph, Kernel, Source, source, switch};
use crate::device::Backend;
use crate::{Array, DType, Device, Error, Result, Scalar, ensure};
use std::sync::LazyLock;

static SOURCE: Source = source!("copy_many.cu", "batch.cuh");
static COPY_MANY: Kernel = Kernel::new(&SOURCE, "copy_many");

/// The work of one call of a function, which a GPU can repeat without a launch for each kernel.
///
/// Inputs are copied in and outputs are copied out, so a replay changes no array. Any other array that the
/// function reads is read again where it then lay: see [`address`](Self::address). The function must write
/// only to arrays that it makes.
pub struct Recording {
    gpu: &'static Gpu,
    graph: Graph,
    seed: Array,
    inputs: Vec<Array>,
    outputs: Vec<Array>,
}

impl Recording {
    /// In a recorded function, a key with this seed stands for one with the seed of each replay.
    pub const SEED: u64 = 0x5EED_0FEA_C47E_91A7;

    /// Whether work on `device` may be recorded: on a GPU, unless `OMEGA_CUDA_GRAPHS=0` or its kernels are being timed.
    pub fn is_available(device: Device) -> bool {
        static ALLOWED: LazyLock<bool> = LazyLock::new(|| switch("OMEGA_CUDA_GRAPHS").unwrap_or(true));
        matches!(device.0, Backend::Cuda(gpu) if *ALLOWED && !gpu.is_profiled() && !gpu.is_recording())
    }

    /// Runs `work`, and tells whether it could have been recorded: whether it read no value from a GPU.
    /// Rehearse before recording, which also gives libraries the chance to start and to tune themselves.
    pub fn rehearse<T>(work: impl FnOnce() -> T) -> (T, bool) {
        let before = Gpu::reads();
        (work(), Gpu::reads() == before)
    }

    /// Where an array lies on its GPU. A recording that read it stays right while this and its layout stay the same.
    pub fn address(array: &Array) -> Option<u64> {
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
        let inputs = inputs.iter().map(Array::allocate_alike).collect::<Result<Vec<_>>>()?;
        let seed = Array::full(&[], Scalar::Int(0), DType::I64, device)?;
        let (graph, outputs) = gpu.record(Self::SEED, &seed, || {
            let outputs = function(&inputs)?;
            all_on(device, &outputs)?;
            outputs
                .iter()
                .map(|output| output.widened()?.packed_in(&output.memory_order()))
                .collect::<Result<_>>()
        })?;
        Ok(Self { gpu, graph, seed, inputs, outputs: outputs? })
    }

    /// How many streams of [`SEED`](Self::SEED) the recorded kernels draw from.
    pub fn random_streams(&self) -> usize {
        self.graph.random_streams
    }

    /// The function's outputs for `inputs`, which have the sizes and types of those that it was recorded with.
    pub fn replay(&mut self, inputs: &[Array], seed: u64) -> Result<Vec<Array>> {
        let same_kind = |(own, given): (&Array, &Array)| {
            (own.dims(), own.dtype, own.device()) == (given.dims(), given.dtype, given.device())
        };
        ensure!(
            inputs.len() == self.inputs.len() && self.inputs.iter().zip(inputs).all(same_kind),
            "the recording takes {:?}, not {inputs:?}",
            self.inputs
        );
        let packed = self
            .inputs
            .iter()
            .zip(inputs)
            .map(|(own, given)| given.widened()?.packed_in(&own.memory_order()));
        self.copy_all(&self.inputs, &packed.collect::<Result<Vec<_>>>()?)?;
        if self.random_streams() > 0 {
            self.seed.fill(Scalar::Int(seed as i64))?;
        }
        self.graph.launch()?;
        let outputs = self.outputs.iter().map(Array::allocate_alike).collect::<Result<Vec<_>>>()?;
        self.copy_all(&outputs, &self.outputs)?;
        Ok(outputs)
    }

    /// The two arrays of each pair are packed in one order.
    fn copy_all(&self, to: &[Array], from: &[Array]) -> Result<()> {
        let entries =
            to.iter().zip(from).map(|(to, from)| ([to.ptr(), from.ptr()], to.len() * to.dtype.size()));
        in_batches(entries, 16, |grid, batch| self.gpu.launch(&COPY_MANY, grid, (batch,)))
    }
}

fn all_on(device: Device, arrays: &[Array]) -> Result<()> {
    ensure!(
        arrays.iter().all(|array| array.device() == device),
        "a recording on {device} cannot hold {arrays:?}"
    );
    Ok(())
}
