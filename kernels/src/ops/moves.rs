//! Making, copying, converting and moving arrays, and writing into them.

use super::{alike, shaped};
use crate::array::{Layout, checked_len};
use crate::device::on;
use crate::{Array, DType, Device, Dims, Element, Result, Scalar, ensure};
use std::borrow::Cow;

pub(crate) trait Kernels {
    /// Copies host bytes into a packed array, in its memory order.
    fn upload(&self, out: &mut Array, bytes: &[u8]) -> Result<()>;

    /// Copies a packed array to the host, in its memory order.
    fn download(&self, bytes: &mut [u8], source: &Array) -> Result<()>;

    /// Equal sizes, any strides, any two types, converted as [`Element::from_scalar`] does.
    fn copy(&self, out: &mut Array, source: &Array) -> Result<()>;

    /// [`copy`](Self::copy) to an integer type, which refuses a value that is out of its range. `out` is packed.
    fn copy_checked(&self, out: &mut Array, source: &Array) -> Result<()>;

    /// Any strides, any type.
    fn fill(&self, out: &mut Array, value: Scalar) -> Result<()>;

    /// `out += source`. Equal sizes, any strides, both `f32`, `f64` or `i64`. On a GPU, either may be bf16.
    fn accumulate(&self, out: &mut Array, source: &Array) -> Result<()>;
}

/// A block of an array: where it starts on each axis, and how far apart its positions are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The first position on each axis.
    pub start: Dims,
    /// The distance between positions on each axis.
    pub step: Dims,
}

impl Block {
    /// Neighbouring positions from `start`.
    pub fn at(start: &[usize]) -> Self {
        Self { start: Dims::from_slice(start), step: Dims::from_elem(1, start.len()) }
    }

    /// From `start` on one axis of `rank`, and from 0 on the others.
    pub fn along(rank: usize, axis: usize, start: usize, step: usize) -> Self {
        let pick =
            |on_axis, elsewhere| (0..rank).map(|i| if i == axis { on_axis } else { elsewhere }).collect();
        Self { start: pick(start, 0), step: pick(step, 1) }
    }
}

impl Array {
    /// An array with `value` everywhere.
    pub fn full(dims: &[usize], value: Scalar, dtype: DType, device: Device) -> Result<Self> {
        Self::allocate(Layout::contiguous(dims), dtype, device)?.filled(value)
    }

    /// An array with `value` everywhere and this one's sizes, memory order, type and device.
    pub fn full_like(&self, value: Scalar) -> Result<Self> {
        self.allocate_alike()?.filled(value)
    }

    pub(crate) fn filled(mut self, value: Scalar) -> Result<Self> {
        self.dtype.check_holds(value)?;
        self.fill(value)?;
        Ok(self)
    }

    /// Sets every element of a fresh array.
    pub(crate) fn fill(&mut self, value: Scalar) -> Result<()> {
        if self.is_empty() { Ok(()) } else { on!(self.device()).fill(self, value) }
    }

    /// An array of `values`, with the last axis changing fastest.
    pub fn from_slice<T: Element>(values: &[T], dims: &[usize], device: Device) -> Result<Self> {
        let len = checked_len(dims)?;
        ensure!(
            values.len() == len,
            "the shape {dims:?} takes {len} values, but {} were given",
            values.len()
        );
        Self::uploaded(bytemuck::cast_slice(values), Layout::contiguous(dims), T::DTYPE, device)
    }

    /// An array of the values in `bytes`, which are in the machine's byte order.
    pub fn from_bytes(bytes: &[u8], dims: &[usize], dtype: DType, device: Device) -> Result<Self> {
        let size = checked_len(dims)? * dtype.size();
        ensure!(
            bytes.len() == size,
            "{dims:?} of {dtype} takes {size} bytes, but {} were given",
            bytes.len()
        );
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        Self::uploaded(bytes, Layout::contiguous(dims), stored, device)?.cast(dtype)
    }

    /// An array on the CPU whose bytes `fill` writes in place, in the machine's byte order.
    pub fn from_fill<E: From<crate::Error>>(
        dims: &[usize],
        dtype: DType,
        fill: &mut dyn FnMut(&mut [u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<Self, E> {
        checked_len(dims)?;
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        let mut out = Self::allocate(Layout::contiguous(dims), stored, Device::CPU)?;
        fill(out.host_mut())?;
        Ok(out.cast(dtype)?)
    }

    fn uploaded(bytes: &[u8], layout: Layout, dtype: DType, device: Device) -> Result<Self> {
        let mut out = Self::allocate(layout, dtype, device)?;
        if !bytes.is_empty() {
            on!(device).upload(&mut out, bytes)?;
        }
        Ok(out)
    }

    /// The values, with the last axis changing fastest. This waits for the device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        ensure!(self.dtype == T::DTYPE, "the tensor holds {}, not {}", self.dtype, T::DTYPE);
        Ok(self.widened()?.contiguous()?.downloaded::<T::Bits>()?.into_iter().map(T::from_stored).collect())
    }

    /// The bytes of [`to_vec`](Self::to_vec).
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.widened()?.contiguous()?.downloaded()
    }

    fn downloaded<T: bytemuck::Pod>(&self) -> Result<Vec<T>> {
        if self.dtype == DType::Quantized {
            return Err(crate::array::quantized::no_elements());
        }
        let mut values = vec![T::zeroed(); self.len() * self.dtype.size() / size_of::<T>()];
        if !values.is_empty() {
            on!(self.device()).download(bytemuck::cast_slice_mut(&mut values), self)?;
        }
        Ok(values)
    }

    /// The same values and memory order on `device`.
    pub fn to_device(&self, device: Device) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        }
        if let Some(blocks) = self.blocks() {
            return super::quantized::moved(self, blocks, device);
        }
        let order = self.memory_order();
        let (packed, layout) = (self.widened()?.packed_in(&order)?, Layout::ordered(self.dims(), &order));
        let bytes = if packed.device().is_cpu() {
            Cow::Borrowed(packed.host_bytes())
        } else {
            packed.downloaded()?.into()
        };
        Self::uploaded(&bytes, layout, self.dtype, device)
    }

    /// The values as another type. An integer type drops fractions, and refuses NaN and what is out of its range.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if !self.dtype.overflows(dtype) || self.is_empty() {
            return self.cast_unchecked(dtype);
        }
        if self.dtype == DType::Quantized {
            return self.cast(DType::F32)?.cast(dtype);
        }
        let mut out =
            Self::allocate(Layout::ordered(self.dims(), &self.memory_order()), dtype, self.device())?;
        on!(self.device()).copy_checked(&mut out, &self.stored())?;
        Ok(out)
    }

    /// The values as another type, converted as [`Element::from_scalar`] does.
    pub fn cast_unchecked(&self, dtype: DType) -> Result<Self> {
        if self.stored == dtype { Ok(self.stored()) } else { self.converted(&self.memory_order(), dtype) }
    }

    /// [`cast_unchecked`](Self::cast_unchecked) for an array that is no longer needed. Integer arithmetic wraps.
    pub(crate) fn into_type(self, dtype: DType) -> Result<Self> {
        if self.dtype == dtype { Ok(self) } else { self.cast_unchecked(dtype) }
    }

    /// A packed copy in the same memory order.
    pub fn copy(&self) -> Result<Self> {
        self.copied(&self.memory_order())
    }

    /// The same values packed with the last axis innermost. It copies only if it must.
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() {
            return Ok(self.clone());
        }
        self.copied(&(0..self.rank()).collect::<Dims>())
    }

    /// The same values packed with axis 1 innermost, as convolutions want them. It copies only if it must.
    pub fn channels_last(&self) -> Result<Self> {
        self.check_axis(1)?;
        self.packed_in(&channels_last_order(self.rank()))
    }

    /// [`packed_in`](Self::packed_in) in place.
    pub(crate) fn pack_in(&mut self, order: &[usize]) -> Result<()> {
        if !self.layout.is_packed_in(order.iter().copied()) {
            *self = self.copied(order)?;
        }
        Ok(())
    }

    pub(crate) fn packed_in(&self, order: &[usize]) -> Result<Self> {
        if self.layout.is_packed_in(order.iter().copied()) { Ok(self.clone()) } else { self.copied(order) }
    }

    fn copied(&self, order: &[usize]) -> Result<Self> {
        Ok(Self { dtype: self.dtype, ..self.converted(order, self.stored)? })
    }

    fn converted(&self, order: &[usize], dtype: DType) -> Result<Self> {
        if let Some(blocks) = self.blocks() {
            return super::quantized::dequantized(self, blocks)?.cast_unchecked(dtype)?.packed_in(order);
        }
        let mut out = Self::allocate(Layout::ordered(self.dims(), order), dtype, self.device())?;
        if !out.is_empty() {
            on!(self.device()).copy(&mut out, &self.stored())?;
        }
        Ok(out)
    }

    /// The view of `block` with the given sizes.
    pub fn block(&self, block: &Block, dims: &[usize]) -> Result<Self> {
        ensure!(
            [block.start.len(), block.step.len(), dims.len()] == [self.rank(); 3],
            "a block of {dims:?} at {:?} does not have the axes of {:?}",
            block.start,
            self.dims()
        );
        (0..self.rank()).try_fold(self.clone(), |part, axis| {
            part.slice(axis, block.start[axis], dims[axis], block.step[axis]).map_err(|_| {
                crate::Error::Invalid(format!(
                    "a block of {dims:?} at {:?} overhangs {:?}",
                    block.start,
                    self.dims()
                ))
            })
        })
    }

    /// Replaces the values and keeps the memory order.
    pub fn assign(&mut self, source: &Self) -> Result<()> {
        shaped(source, self.dims(), "new value")?;
        self.assign_block(&Block::at(&Dims::from_elem(0, self.rank())), source)
    }

    /// Overwrites a block with `source`.
    pub fn assign_block(&mut self, block: &Block, source: &Self) -> Result<()> {
        self.write_block(block, source, |out, source| on!(source.device()).copy(out, source))
    }

    /// Adds `source` to a block.
    pub fn add_block(&mut self, block: &Block, source: &Self) -> Result<()> {
        if self.dtype == self.dtype.widened() {
            return self
                .write_block(block, source, |out, source| on!(source.device()).accumulate(out, source));
        }
        let old = self.block(block, source.dims())?;
        let sum = super::elementwise::binary(super::functions::Binary::Add, (&old).into(), source.into())?;
        drop(old);
        self.assign_block(block, &sum)
    }

    fn write_block(
        &mut self,
        block: &Block,
        source: &Self,
        write: impl FnOnce(&mut Self, &Self) -> Result<()>,
    ) -> Result<()> {
        alike(self, source)?;
        if self.is_stored_as_bf16() && !source.is_stored_as_bf16() {
            *self = self.widened()?;
        }
        self.make_writable()?;
        let part = self.block(block, source.dims())?.layout;
        if source.is_empty() {
            return Ok(());
        }
        // Narrowed in place: a view would share the storage that must have one holder.
        let whole = std::mem::replace(&mut self.layout, part);
        let dtype = std::mem::replace(&mut self.dtype, self.stored);
        let outcome = write(self, &source.stored());
        (self.layout, self.dtype) = (whole, dtype);
        outcome
    }
}

pub(crate) fn channels_last_order(rank: usize) -> Dims {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// Joins arrays along `axis`, in the first one's memory order.
pub fn concat(parts: &[&Array], axis: usize) -> Result<Array> {
    ensure!(!parts.is_empty(), "there must be at least one tensor to join");
    let first = parts[0];
    first.check_axis(axis)?;
    let mut dims = Dims::from_slice(first.dims());
    dims[axis] = 0;
    for part in parts {
        let agrees =
            part.rank() == first.rank() && (0..dims.len()).all(|i| i == axis || part.dims()[i] == dims[i]);
        ensure!(agrees, "{:?} and {:?} must agree on every axis but {axis}", first.dims(), part.dims());
        dims[axis] = dims[axis].saturating_add(part.dims()[axis]);
    }
    let stored = if parts.iter().all(|part| part.is_stored_as_bf16()) { DType::Bf16 } else { first.dtype };
    let mut out = Array::allocate(Layout::ordered(&dims, &first.memory_order()), stored, first.device())?;
    out.dtype = first.dtype;
    let mut start = 0;
    for part in parts {
        out.assign_block(&Block::along(dims.len(), axis, start, 1), part)?;
        start += part.dims()[axis];
    }
    Ok(out)
}
