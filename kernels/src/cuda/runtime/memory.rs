//! Device memory, from a cache of freed blocks. The driver's own allocation takes up to milliseconds, and
//! freeing waits for the GPU.

pub(super) use super::pool::Pool;
use super::{Gpu, Status, lock};
use crate::array::Storage;
use crate::{Array, Error, Memory, Result};
use cudarc::driver::result;
use cudarc::driver::sys::CUresult;
use std::sync::Arc;

/// An address on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Ptr(pub u64);

impl Ptr {
    pub const NULL: Self = Self(0);

    /// `count` values of `T` further on.
    pub fn add<T>(self, count: usize) -> Self {
        Self(self.0 + (count * size_of::<T>()) as u64)
    }

    pub fn is_aligned(self, bytes: usize) -> bool {
        self.0.is_multiple_of(bytes as u64)
    }

    /// The address as NVIDIA's libraries take it.
    pub fn raw<T>(self) -> *mut T {
        std::ptr::without_provenance_mut(self.0 as usize)
    }
}

/// Device memory with arbitrary contents, aligned to 256 bytes. It may be dropped as soon as the last work
/// on it has been launched.
pub(crate) struct Buffer(Arc<Block>);

/// What a buffer shares with the graphs that use it.
pub(super) struct Block {
    gpu: &'static Gpu,
    start: u64,
    len: u64,
    /// The recording that it was allocated in, or 0.
    pub graph: u64,
}

impl Buffer {
    pub fn gpu(&self) -> &'static Gpu {
        self.0.gpu
    }

    /// The address. A graph that is being recorded keeps the memory from now on.
    pub fn ptr(&self) -> Ptr {
        self.part(0, || self.0.len as usize)
    }

    /// The address of an operand at `offset`, which has `bytes` bytes.
    #[inline]
    fn part(&self, offset: usize, bytes: impl FnOnce() -> usize) -> Ptr {
        let (gpu, ptr) = (self.0.gpu, Ptr(self.0.start + offset as u64));
        gpu.keep_for_graph(&self.0);
        if gpu.is_profiled() {
            super::traffic::note_operand(ptr, bytes());
        }
        ptr
    }

    /// The recording that it was allocated in, or 0.
    pub fn graph(&self) -> u64 {
        self.0.graph
    }

    /// A second buffer with the same memory.
    pub fn lend(&self) -> Self {
        Self(self.0.clone())
    }

    pub fn is_lent(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.len > 0 {
            let mut pool = lock(&self.gpu.pool);
            pool.give(self.start..self.start + self.len, self.graph);
            self.gpu.release_if_uncached(&mut pool);
        }
    }
}

impl Array {
    /// The address of the first element of an array on a GPU.
    pub(crate) fn ptr(&self) -> Ptr {
        let Storage::Cuda(buffer, _) = &*self.storage else { panic!("not a GPU array") };
        assert!(!self.is_stored_as_bf16(), "an entry in `ops` passed on `f32` that is stored as bf16");
        let stored = self.dims().iter().zip(self.strides()).filter(|&(_, &stride)| stride > 0);
        let bytes = || stored.map(|(dim, _)| dim).product::<usize>() * self.dtype.size();
        buffer.part(self.layout.offset * self.dtype.size(), bytes)
    }
}

impl Gpu {
    /// In a recording, it may be memory that earlier work of that recording uses too.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.allocate_for(self.recording_id(), bytes)
    }

    /// Memory that keeps its contents even while a graph is being recorded or replayed.
    pub fn allocate_lasting(&self, bytes: usize) -> Result<Buffer> {
        self.allocate_for(0, bytes)
    }

    /// Allocates `count` values of `T`.
    pub fn scratch<T>(&self, count: usize) -> Result<Buffer> {
        self.allocate(count * size_of::<T>())
    }

    fn allocate_for(&self, graph: u64, bytes: usize) -> Result<Buffer> {
        let (mut start, mut len) = (0, 0);
        if bytes > 0 {
            let mut pool = lock(&self.pool);
            len = pool.block_size(bytes);
            let cached = pool.take(len, graph);
            drop(pool);
            start = cached.map_or_else(|| self.allocate_fresh(len), Ok)?;
        }
        if self.is_profiled() {
            super::traffic::forget_operands(start..start + len);
        }
        Ok(Buffer(Arc::new(Block { gpu: self.forever(), start, len, graph })))
    }

    /// Where memory is short, the cache goes first, and then one graph after another.
    #[cold]
    fn allocate_fresh(&self, len: u64) -> Result<u64> {
        self.bind()?;
        let ask = |pool: &mut Pool| match pool.take(len, 0).map_or_else(|| pool.take_fresh(self, len), Ok) {
            Err(error) if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY => None,
            other => Some(other.during("allocating memory")),
        };
        if let Some(answer) = ask(&mut lock(&self.pool)) {
            return answer;
        }
        let no_recording = self.after_recording();
        let pool = &mut *lock(&self.pool);
        while no_recording.is_some() {
            self.release(pool)?;
            if let Some(answer) = ask(pool) {
                return answer;
            }
            if !pool.evict_graph() {
                // These are the pages that the last attempt got.
                self.release(pool)?;
                break;
            }
        }
        let Memory { total, free, used, .. } = self.describe(pool)?;
        let [bytes, total, free, used] =
            [len as usize, total, free, used].map(|n| n as f64 / f64::from(1 << 20));
        Err(Error::Device(format!(
            "cuda:{} is out of memory: {bytes:.1} MiB are needed and {free:.1} of {total:.1} MiB are \
             free, with {used:.1} MiB in this program's tensors; use a smaller batch or model, drop \
             tensors that are no longer needed, or stop other programs that use the GPU",
            self.ordinal
        )))
    }

    /// Makes a call in which the driver or a library allocates. If it fails while there is a cache to hand back, it is
    /// made once more: libraries give many names to a lack of memory.
    pub fn retrying<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        call().or_else(|error| if self.made_room() { call() } else { Err(error) })
    }

    #[cold]
    pub(super) fn made_room(&self) -> bool {
        let Some(_no_recording) = self.after_recording() else { return false };
        let pool = &mut *lock(&self.pool);
        let before = pool.reserved();
        self.release(pool).is_ok() && pool.reserved() < before
    }

    /// Gives the cached memory back to the driver, unless a graph is being recorded.
    pub fn release_cache(&self) -> Result<()> {
        self.between_recordings().map_or(Ok(()), |_no_recording| self.release(&mut lock(&self.pool)))
    }

    pub(super) fn release_if_uncached(&self, pool: &mut Pool) {
        if !pool.caches
            && let Some(_no_recording) = self.between_recordings()
        {
            // Whatever fails here fails again at the next call, which can report it.
            _ = self.release(pool);
        }
    }

    /// Freeing may wait for every stream, which would spoil a recording. The caller holds those off.
    fn release(&self, pool: &mut Pool) -> Result<()> {
        self.wait()?;
        pool.shrink()
    }

    pub fn memory(&self) -> Result<Memory> {
        self.describe(&lock(&self.pool))
    }

    pub fn used_bytes(&self) -> usize {
        lock(&self.pool).used as usize
    }

    fn describe(&self, pool: &Pool) -> Result<Memory> {
        self.bind()?;
        let (free, total) = result::mem_get_info().during("measuring free memory")?;
        let [used, cached, peak] = [pool.used, pool.reserved() - pool.used, pool.peak].map(|n| n as usize);
        Ok(Memory { total, free, used, cached, peak })
    }
}
