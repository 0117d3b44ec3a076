//! Recording a thread's work as a CUDA graph, which one call launches again.

use super::memory::Block;
use super::{Gpu, Handle, Plain, Ptr, Status, lock};
use crate::ops::random::Key;
use crate::{Array, Error, Result, ensure};
use cudarc::driver::sys::{self, CUstreamCaptureMode};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

const CANNOT_READ: &str =
    "a step that is recorded for replay cannot read a value from the GPU; read it after the step";

thread_local! {
    /// The GPU that this thread records on, and the recording's number, which is 0 if there is none. Every launch
    /// reads it, so it has no destructor to look after.
    static RECORDING_ON: Cell<(usize, u64)> = const { Cell::new((0, 0)) };
    static RECORDING: RefCell<Recording> = RefCell::default();
    static READS: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
struct Recording {
    /// The memory from outside the recording that its work uses.
    blocks: Vec<Arc<Block>>,
    /// The seed that stands for each replay's own, and where that will be.
    seed: (u64, Ptr),
    /// The streams that have been drawn from with that seed.
    streams: BTreeSet<u64>,
}

/// Recorded work. It keeps the older memory that it uses, and the pool keeps for it what was allocated in its recording.
pub(crate) struct Graph {
    gpu: &'static Gpu,
    /// What [`Gpu::recording_id`] gave while it was recorded.
    pub id: u64,
    executable: Handle<sys::CUgraphExec_st>,
    blocks: Vec<Arc<Block>>,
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

/// An open capture, which ends even if the recorded code panics.
struct Capture<'a>(&'a Gpu);

/// Captured work, which cannot be launched yet.
struct Captured(sys::CUgraph);

impl Capture<'_> {
    fn end(&self) -> Result<Captured> {
        RECORDING_ON.set((0, 0));
        let mut graph = std::ptr::null_mut();
        self.0.bind()?;
        // SAFETY: the pointer is to a live value.
        unsafe { sys::cuStreamEndCapture(self.0.recording.stream.0, &mut graph) }
            .during("recording a graph")?;
        Ok(Captured(graph))
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        if self.0.is_recording() {
            _ = self.end();
        }
        RECORDING.take();
    }
}

impl Drop for Captured {
    fn drop(&mut self) {
        // SAFETY: an executable graph does not need the graph that it came from.
        unsafe { sys::cuGraphDestroy(self.0) };
    }
}

impl Gpu {
    /// Whether the calling thread's work is being recorded instead of run.
    pub fn is_recording(&self) -> bool {
        self.recording_id() != 0
    }

    /// 0 unless the calling thread is recording, and otherwise a number that no other recording has.
    #[inline]
    pub fn recording_id(&self) -> u64 {
        let (ordinal, id) = RECORDING_ON.get();
        if ordinal == self.ordinal { id } else { 0 }
    }

    /// Records what `work` launches, and runs none of it. Random numbers that are drawn with `seed` take
    /// their seed from `live_seed` instead.
    pub fn record(
        &self,
        seed: u64,
        live_seed: &Array,
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Graph> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        ensure!(RECORDING_ON.get().1 == 0, "a step that is being recorded cannot record another");
        self.bind()?;
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        lock(&self.pool).add_graph(id);
        let executable = Handle(std::ptr::null_mut());
        let mut graph = Graph { gpu: self.forever(), id, executable, blocks: Vec::new(), random_streams: 0 };
        let captured = self.capture(&mut graph, (seed, live_seed), work)?;
        self.retrying(|| {
            let mut executable = std::ptr::null_mut();
            // SAFETY: the captured graph is alive.
            unsafe { sys::cuGraphInstantiateWithFlags(&mut executable, captured.0, 0) }
                .during("preparing a graph")?;
            graph.executable.0 = executable;
            Ok(())
        })?;
        Ok(graph)
    }

    fn capture(
        &self,
        graph: &mut Graph,
        (seed, live_seed): (u64, &Array),
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Captured> {
        self.retrying(|| self.prepare_blas_for_recording())?;
        let _alone = lock(&self.recorder);
        // The relaxed mode lets the work allocate memory and load modules.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the lock keeps other threads off this stream.
        unsafe { sys::cuStreamBeginCapture_v2(self.recording.stream.0, mode) }.during("recording a graph")?;
        RECORDING_ON.set((self.ordinal, graph.id));
        let (capture, reads, seed) = (Capture(self), Self::reads(), (seed, live_seed.ptr()));
        RECORDING.with_borrow_mut(|recording| recording.seed = seed);
        work()?;
        // The work may have passed over the error of such a read.
        ensure!(Self::reads() == reads, "{CANNOT_READ}");
        let Recording { blocks, streams, .. } = RECORDING.take();
        (graph.blocks, graph.random_streams) = (blocks, streams.len());
        capture.end()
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

    #[inline]
    pub(super) fn keep_for_graph(&self, block: &Arc<Block>) {
        if ![0, block.graph].contains(&self.recording_id()) {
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

    /// Holds off recordings, once another thread's has ended. That one may be waiting for this thread, so there is a limit.
    pub(super) fn after_recording(&self) -> Option<MutexGuard<'_, ()>> {
        let deadline = Instant::now() + Duration::from_secs(10);
        loop {
            let guard = self.between_recordings();
            if guard.is_some() || self.is_recording() || Instant::now() > deadline {
                return guard;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// How often the calling thread has waited for a result from any GPU.
    pub fn reads() -> usize {
        READS.get()
    }

    /// Counts a wait for a result, which a recording cannot give.
    pub(super) fn note_read(&self) -> Result<()> {
        READS.set(READS.get() + 1);
        ensure!(!self.is_recording(), "{CANNOT_READ}");
        Ok(())
    }
}

impl Graph {
    /// Lets an allocation that finds no other memory take this graph's, after which it cannot be launched.
    pub fn allow_eviction(&self) {
        lock(&self.gpu.pool).allow_eviction(self.id);
    }

    pub fn launch(&self) -> Result<()> {
        self.gpu.bind()?;
        self.gpu.retrying(|| {
            let mut pool = lock(&self.gpu.pool);
            if !pool.has_graph(self.id) {
                return Err(Error::Device("the graph's memory was needed for tensors".into()));
            }
            // SAFETY: all the memory that the graph uses is kept for it, and the lock holds off its eviction.
            unsafe { sys::cuGraphLaunch(self.executable.0, self.gpu.stream()) }.during("replaying a graph")
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !self.executable.0.is_null() && self.gpu.bind().is_ok() {
            // SAFETY: the driver lets a launch that is under way finish first.
            unsafe { sys::cuGraphExecDestroy(self.executable.0) };
        }
        let mut pool = lock(&self.gpu.pool);
        pool.remove_graph(self.id);
        self.gpu.release_if_uncached(&mut pool);
    }
}
