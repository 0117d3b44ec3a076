//! Device memory, from a cache of freed blocks. The driver's own allocation takes up to milliseconds, and
//! freeing waits for the GPU.

use super::{Gpu, Status, lock, switch};
use crate::array::Storage;
use crate::{Array, Error, Memory, Result};
use cudarc::driver::result;
use cudarc::driver::sys::{self, CUresult};
use std::collections::BTreeMap;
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
    ptr: Ptr,
    bytes: usize,
}

impl Buffer {
    pub fn gpu(&self) -> &'static Gpu {
        self.0.gpu
    }

    /// The address. A graph that is being recorded keeps the memory from now on.
    pub fn ptr(&self) -> Ptr {
        self.0.gpu.keep_for_graph(&self.0);
        self.0.ptr
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.bytes == 0 {
            return;
        }
        let mut pool = lock(&self.gpu.pool);
        pool.used -= self.bytes;
        pool.cached += self.bytes;
        pool.free.entry(self.bytes).or_default().push(self.ptr);
        if !pool.caches {
            // Whatever fails here fails again at the next call, which can report it.
            _ = self.gpu.release(&mut pool);
        }
    }
}

impl Array {
    /// The address of the first element of an array on a GPU.
    pub(crate) fn ptr(&self) -> Ptr {
        let Storage::Cuda(buffer, _) = &*self.storage else { panic!("not a GPU array") };
        assert!(!self.is_stored_as_bf16(), "an entry in `ops` passed on `f32` that is stored as bf16");
        buffer.ptr().add::<u8>(self.layout.offset * self.dtype.size())
    }
}

pub(super) struct Pool {
    /// Off for memory checkers, which need each buffer's exact size and life.
    caches: bool,
    free: BTreeMap<usize, Vec<Ptr>>,
    used: usize,
    cached: usize,
    peak: usize,
}

impl Pool {
    pub fn new() -> Self {
        let caches = switch("OMEGA_CUDA_MEMORY_CACHE").unwrap_or(true);
        Self { caches, free: BTreeMap::new(), used: 0, cached: 0, peak: 0 }
    }

    /// Eight sizes to each doubling, so that shapes which vary a little share blocks.
    fn block_size(&self, bytes: usize) -> usize {
        if self.caches { bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(512)) } else { bytes }
    }
}

impl Gpu {
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let gpu = self.forever();
        if bytes == 0 {
            return Ok(Buffer(Arc::new(Block { gpu, ptr: Ptr::NULL, bytes })));
        }
        let mut pool = lock(&self.pool);
        let bytes = pool.block_size(bytes);
        let ptr = match pool.free.get_mut(&bytes).and_then(Vec::pop) {
            Some(ptr) => {
                pool.cached -= bytes;
                ptr
            }
            None => self.allocate_fresh(&mut pool, bytes)?,
        };
        pool.used += bytes;
        pool.peak = pool.peak.max(pool.used);
        Ok(Buffer(Arc::new(Block { gpu, ptr, bytes })))
    }

    /// Allocates `count` values of `T`.
    pub fn scratch<T>(&self, count: usize) -> Result<Buffer> {
        self.allocate(count * size_of::<T>())
    }

    fn allocate_fresh(&self, pool: &mut Pool, bytes: usize) -> Result<Ptr> {
        self.bind()?;
        let mut address = 0;
        // SAFETY: the pointer is to a live integer.
        let mut ask = || unsafe { sys::cuMemAlloc_v2(&mut address, bytes) };
        let mut status = ask();
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            self.release(pool)?;
            status = ask();
        }
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            let Memory { total, free, used, .. } = self.describe(pool)?;
            let [bytes, total, free, used] =
                [bytes, total, free, used].map(|n| n as f64 / f64::from(1 << 20));
            return Err(Error::Device(format!(
                "cuda:{} is out of memory: {bytes:.1} MiB are needed and {free:.1} of {total:.1} MiB are \
                 free, with {used:.1} MiB in this program's tensors; use a smaller batch or model, drop \
                 tensors that are no longer needed, or stop other programs that use the GPU",
                self.ordinal
            )));
        }
        status.during("allocating memory").map(|()| Ptr(address))
    }

    /// Gives the cached blocks back to the driver.
    pub fn release_cache(&self) -> Result<()> {
        self.release(&mut lock(&self.pool))
    }

    fn release(&self, pool: &mut Pool) -> Result<()> {
        // Freeing waits for every stream, which would spoil a recording.
        let Some(_no_recording) = self.between_recordings() else { return Ok(()) };
        self.wait()?;
        pool.cached = 0;
        std::mem::take(&mut pool.free).into_values().flatten().try_for_each(|ptr| {
            // SAFETY: nothing holds the block, and the work on it is done.
            unsafe { sys::cuMemFree_v2(ptr.0) }.during("freeing memory")
        })
    }

    pub fn memory(&self) -> Result<Memory> {
        self.describe(&lock(&self.pool))
    }

    pub fn used_bytes(&self) -> usize {
        lock(&self.pool).used
    }

    fn describe(&self, pool: &Pool) -> Result<Memory> {
        self.bind()?;
        let (free, total) = result::mem_get_info().during("measuring free memory")?;
        Ok(Memory { total, free, used: pool.used, cached: pool.cached, peak: pool.peak })
    }
}
