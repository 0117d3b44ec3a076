//! Host memory, for arrays and for a kernel's scratch.

mod packed;
mod recycler;

pub(crate) use packed::Packing;
pub(crate) use recycler::used_bytes;

use super::simd::Level;
use crate::array::Storage;
use crate::{Array, Result};
use bytemuck::Pod;
use packed::PackedWeights;
use recycler::Block;
use std::sync::Arc;

/// Gives packed weights and free blocks back to the system. Each thread keeps its scratch, a few megabytes at most.
pub(crate) fn release_memory() {
    packed::release_all();
    recycler::release_all();
}

/// Initialised memory that starts on a cache line, and is reused once it is dropped.
pub(crate) struct Buffer {
    block: Block,
    bytes: usize,
    packed: PackedWeights,
}

impl Buffer {
    /// `bytes` with arbitrary contents.
    pub fn new(bytes: usize) -> Result<Self> {
        Level::chosen()?;
        Ok(Self { block: recycler::take(bytes)?, bytes, packed: PackedWeights::default() })
    }

    /// Capacity for `len` values, with arbitrary contents.
    pub fn of<T: Pod>(len: usize) -> Result<Self> {
        Self::new(len.saturating_mul(size_of::<T>()))
    }

    #[inline]
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.block.bytes()[..self.bytes])
    }

    #[inline]
    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.block.bytes_mut()[..self.bytes])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        recycler::give(std::mem::take(&mut self.block));
    }
}

impl Array {
    /// The storage from this array's first element to its last.
    #[inline]
    pub(crate) fn host<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self.host_bytes())
    }

    /// [`host`](Self::host) for the only holder of the storage. [`Shared`](super::threads::Shared) lets
    /// several tasks write to it.
    pub(crate) fn host_mut<T: Pod>(&mut self) -> &mut [T] {
        let range = self.byte_range();
        let Some(Storage::Cpu(buffer)) = Arc::get_mut(&mut self.storage) else {
            panic!("not a writable CPU array")
        };
        buffer.packed.clear();
        bytemuck::cast_slice_mut(&mut buffer.as_mut_slice::<u8>()[range])
    }

    /// The first element, for writing to one of several views of a fresh buffer.
    pub(crate) fn host_ptr<T: Pod>(&self) -> *mut T {
        self.host_buffer().block.start().wrapping_add(self.byte_range().start).cast()
    }

    pub(crate) fn host_bytes(&self) -> &[u8] {
        &self.host_buffer().as_slice()[self.byte_range()]
    }

    fn host_buffer(&self) -> &Buffer {
        match &*self.storage {
            Storage::Cpu(buffer) => buffer,
            #[cfg(feature = "cuda")]
            Storage::Cuda(..) => panic!("not a CPU array"),
            Storage::Quantized(_) => crate::array::quantized::has_no_elements(),
        }
    }

    fn byte_range(&self) -> std::ops::Range<usize> {
        let start = self.layout.offset * self.dtype.size();
        start..start + self.layout.span() * self.dtype.size()
    }
}
