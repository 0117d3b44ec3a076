//! A strided view of shared storage.

mod dtype;
mod half;
mod layout;
mod mixed;
pub(crate) mod quantized;
mod views;

pub use dtype::{DType, Element, Scalar};
pub use half::{bf16, f16};
pub use layout::Dims;
pub(crate) use layout::{Layout, Walk};
pub use quantized::BlockFormat;

use crate::device::Backend;
use crate::{Device, Error, Result, cpu};
use std::sync::Arc;

pub(crate) enum Storage {
    Cpu(cpu::Buffer),
    #[cfg(feature = "cuda")]
    Cuda(crate::cuda::Buffer, crate::cuda::Bf16Copy),
    Quantized(Box<quantized::Blocks>),
}

/// An n-dimensional array on a device.
///
/// Clones and views share storage. Writing needs `&mut` and copies first if the storage is shared, so an
/// array never changes under another holder.
pub struct Array {
    pub(crate) storage: Arc<Storage>,
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
    /// `dtype`, or bf16 for `f32` in mixed precision: see `mixed.rs`.
    pub(crate) stored: DType,
}

impl Array {
    /// Fresh storage for a packed `layout`, holding arbitrary bits that the caller overwrites.
    pub(crate) fn allocate(layout: Layout, dtype: DType, device: Device) -> Result<Self> {
        if dtype == DType::Quantized {
            return Err(quantized::no_elements());
        }
        let bytes = checked_len(&layout.dims)? * dtype.size();
        let storage = match device.0 {
            Backend::Cpu => Storage::Cpu(cpu::Buffer::new(bytes)?),
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => Storage::Cuda(gpu.allocate(bytes)?, Default::default()),
        };
        Ok(Self { storage: Arc::new(storage), layout, dtype, stored: dtype })
    }

    /// Fresh contiguous storage on this array's device.
    pub(crate) fn allocate_beside(&self, dims: &[usize], dtype: DType) -> Result<Self> {
        Self::allocate(Layout::contiguous(dims), dtype, self.device())
    }

    /// Fresh storage with this array's sizes, memory order and type.
    pub(crate) fn allocate_alike(&self) -> Result<Self> {
        self.allocate_alike_as(self.dtype)
    }

    /// Fresh storage with this array's sizes and memory order.
    pub(crate) fn allocate_alike_as(&self, dtype: DType) -> Result<Self> {
        if self.is_contiguous() {
            return self.allocate_beside(self.dims(), dtype);
        }
        Self::allocate(Layout::ordered(self.dims(), &self.memory_order()), dtype, self.device())
    }

    /// The same storage under a layout that the caller keeps inside it.
    pub(crate) fn view(&self, layout: Layout) -> Self {
        Self { storage: self.storage.clone(), layout, dtype: self.dtype, stored: self.stored }
    }

    /// Where the first element lies. Two arrays that are both alive start at the same one only if this is equal.
    pub fn origin(&self) -> [usize; 2] {
        [Arc::as_ptr(&self.storage).addr(), self.layout.offset]
    }

    /// The size of each axis.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        &self.layout.dims
    }

    /// How many elements of storage lie between neighbours along each axis.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.layout.strides
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.dims.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether some axis has size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.dims().contains(&0)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements are.
    #[inline]
    pub fn device(&self) -> Device {
        match &*self.storage {
            Storage::Cpu(_) => Device::CPU,
            #[cfg(feature = "cuda")]
            Storage::Cuda(buffer, _) => Device(Backend::Cuda(buffer.gpu())),
            Storage::Quantized(blocks) => blocks.device,
        }
    }

    /// Whether the elements are packed with the last axis innermost.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// The axes from outermost to innermost in memory.
    pub fn memory_order(&self) -> Dims {
        self.layout.memory_order()
    }

    /// Whether a write would go in place, with no copy first.
    pub fn is_writable(&self) -> bool {
        Arc::strong_count(&self.storage) == 1 && !self.layout.is_broadcast() && self.dtype != DType::Quantized
    }

    /// Makes this array the only holder of its storage, by a copy if need be. Every write to an existing
    /// array starts here.
    pub(crate) fn make_writable(&mut self) -> Result<()> {
        if !self.is_writable() {
            *self = self.copy()?;
        }
        #[cfg(feature = "cuda")]
        if let Storage::Cuda(buffer, copy) = &*self.storage {
            copy.outdate();
            buffer.gpu().count_update(self);
        }
        Ok(())
    }
}

/// By hand, so that it is compiled once and not into each of its many callers.
impl Clone for Array {
    fn clone(&self) -> Self {
        self.view(self.layout.clone())
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} of {} on {}", self.dims(), self.dtype, self.device())
    }
}

/// The number of elements, if no product of sizes, in bytes, can overflow.
pub(crate) fn checked_len(dims: &[usize]) -> Result<usize> {
    match dims.iter().try_fold(1usize, |len, &dim| len.checked_mul(dim.max(1))) {
        Some(bound) if bound <= isize::MAX as usize / 8 => Ok(dims.iter().product()),
        _ => Err(Error::Invalid(format!("the shape {dims:?} has too many elements"))),
    }
}
