//! Recording a thread's work as a CUDA graph, which one call launches again.

use super::memory::Block;
use super::{Gpu, Handle, Plain, Ptr, Status, lock};
use crate::ops::random::Key;
use crate::{Array, Result, ensure};
use cudarc::driver::sys::{self, CUstreamCaptureMode};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, MutexGuard, TryLockError};

thread_local! {
    /// The GPU that this thread records on. Every launch reads it, so it has no destructor to look after.
    static RECORDING_ON: Cell<Option<usize>> = const { Cell::new(None) };
    static RECORDING: RefCell<Recording> = RefCell::default();
    static READS: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
struct Recording {
    id: u64,
    /// The memory that the recorded work uses.
    blocks: Vec<Arc<Block>>,
    /// The seed that stands for each replay's own, and where that will be.
    seed: (u64, Ptr),
    /// The streams that have been drawn from with that seed.
    streams: BTreeSet<u64>,
}

/// Recorded work, with all the memory that it uses.
pub(crate) struct Graph {
    gpu: &'static Gpu,
    executable: Handle<sys::CUgraphExec_st>,
    _blocks: Vec<Arc<Block>>,
    /// How many streams of random numbers follow the live seed.
    pub random_streams: usize,
}

/// A kernel's `RandomKey`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RandomKey {
    seed: u64,
    stream: u64,
    /// Where to read the seed instead, unless null.
    live_seed: Ptr,
}

impl Plain for RandomKey {}

impl RandomKey {
    /// For a kernel that draws nothing.
    pub const UNUSED: Self = Self { seed: 0, stream: 0, live_seed: Ptr::NULL };
}

/// An open recording, which ends even if the recorded code panics.
struct Recorder<'a>(&'a Gpu);

impl Recorder<'_> {
    fn finish(&self) -> Result<Graph> {
        RECORDING_ON.set(None);
        let Recording { blocks, streams, .. } = RECORDING.take();
        let (mut graph, mut executable) = (std::ptr::null_mut(), std::ptr::null_mut());
        self.0.bind()?;
        // SAFETY: this stream is capturing. An executable graph does not need the graph that it came from.
        unsafe {
            sys::cuStreamEndCapture(self.0.recording.stream.0, &mut graph).during("recording a graph")?;
            let status = sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0);
            sys::cuGraphDestroy(graph).during("recording a graph")?;
            status.during("preparing a graph")?;
        }
        Ok(Graph {
            gpu: self.0.forever(),
            executable: Handle(executable),
            _blocks: blocks,
            random_streams: streams.len(),
        })
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        if self.0.is_recording() {
            _ = self.finish();
        }
    }
}

impl Gpu {
    /// Whether the calling thread's work is being recorded instead of run.
    pub fn is_recording(&self) -> bool {
        RECORDING_ON.get() == Some(self.ordinal)
    }

    /// A number for the calling thread's recording that no other has, or 0 outside one.
    pub fn recording_id(&self) -> u64 {
        if self.is_recording() { RECORDING.with_borrow(|recording| recording.id) } else { 0 }
    }

    /// Records what `work` launches, and runs none of it. Random numbers that are drawn with `seed` take
    /// their seed from `live_seed` instead.
    pub fn record<T>(&self, seed: u64, live_seed: &Array, work: impl FnOnce() -> T) -> Result<(Graph, T)> {
        ensure!(RECORDING_ON.get().is_none(), "a step that is being recorded cannot record another");
        let _alone = lock(&self.recorder);
        self.bind()?;
        self.prepare_blas_for_recording()?;
        // The relaxed mode lets the work allocate memory and load modules.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the lock keeps other threads off this stream.
        unsafe { sys::cuStreamBeginCapture_v2(self.recording.stream.0, mode) }.during("recording a graph")?;
        RECORDING_ON.set(Some(self.ordinal));
        let recorder = Recorder(self);
        let seed = (seed, live_seed.ptr());
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed) + 1;
        RECORDING.with_borrow_mut(|recording| (recording.id, recording.seed) = (id, seed));
        let result = work();
        Ok((recorder.finish()?, result))
    }

    /// A key as kernels take it.
    pub fn random_key(&self, Key { seed, stream }: Key) -> RandomKey {
        let mut key = RandomKey { seed, stream, live_seed: Ptr::NULL };
        if self.is_recording() {
            RECORDING.with_borrow_mut(|recording| {
                if recording.seed.0 == seed {
                    key.live_seed = recording.seed.1;
                    recording.streams.insert(stream);
                }
            });
        }
        key
    }

    pub(super) fn keep_for_graph(&self, block: &Arc<Block>) {
        if self.is_recording() {
            RECORDING.with_borrow_mut(|recording| recording.blocks.push(block.clone()));
        }
    }

    /// Holds off recordings, unless one is under way.
    pub(super) fn between_recordings(&self) -> Option<MutexGuard<'_, ()>> {
        match self.recorder.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// How often the calling thread has waited for a result from any GPU.
    pub fn reads() -> usize {
        READS.get()
    }

    /// Counts a wait for a result, which a recording cannot give.
    pub(super) fn note_read(&self) -> Result<()> {
        READS.set(READS.get() + 1);
        ensure!(
            !self.is_recording(),
            "a step that is recorded for replay cannot read a value from the GPU; read it after the step"
        );
        Ok(())
    }
}

impl Graph {
    pub fn launch(&self) -> Result<()> {
        self.gpu.bind()?;
        // SAFETY: the graph keeps all the memory that it uses.
        unsafe { sys::cuGraphLaunch(self.executable.0, self.gpu.stream()) }.during("replaying a graph")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.gpu.bind().is_ok() {
            // SAFETY: the driver lets a launch that is under way finish first.
            unsafe { sys::cuGraphExecDestroy(self.executable.0) };
        }
    }
}
