//! Mixed precision. On a GPU, the `f32` results of a pass in [`Precision::Bf16`] are stored as bf16.
//!
//! Such an array still has the type `f32`, and views and copies keep its form. Back ends never see one: an entry in
//! `ops` hands them the [`stored`](Array::stored) array or, if their kernel takes only `f32`, the
//! [`widened`](Array::widened) one.

use super::{Array, DType};
use crate::device::Backend;
use crate::{Device, Precision, Result};
use std::borrow::Cow;

impl Device {
    /// Whether products in `precision` take and give arrays of bf16 on this device.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub(crate) fn stores_bf16(self, precision: Precision) -> bool {
        match self.0 {
            Backend::Cpu => false,
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => {
                precision == Precision::Bf16 && gpu.architecture >= 80 && gpu.trusts(crate::cuda::Path::Bf16)
            }
        }
    }

    /// The type in which such products store their `f32` results.
    pub(crate) fn storage_type(self, precision: Precision) -> DType {
        if self.stores_bf16(precision) { DType::Bf16 } else { DType::F32 }
    }
}

impl Array {
    /// Whether this is an array of `f32` that is stored as bf16.
    #[inline]
    pub fn is_stored_as_bf16(&self) -> bool {
        self.stored != self.dtype
    }

    /// The bytes that the elements take, if packed.
    pub fn bytes(&self) -> usize {
        match self.block_formats() {
            Some(runs) => {
                runs.iter().flat_map(|&(format, rows)| format.matrix_bytes([rows, self.dims()[1]])).sum()
            }
            None => self.len() * self.stored.size(),
        }
    }

    /// The same values, stored in their own type. It copies only if it must.
    pub fn widened(&self) -> Result<Self> {
        self.cast_unchecked(self.dtype)
    }

    /// [`widened`](Self::widened) for hot paths, where even a clone shows in a small model's step.
    #[inline]
    pub(crate) fn as_widened(&self) -> Result<Cow<'_, Self>> {
        if self.is_stored_as_bf16() { self.widened().map(Cow::Owned) } else { Ok(Cow::Borrowed(self)) }
    }

    /// The same memory, with the type that it is stored in.
    pub(crate) fn stored(&self) -> Self {
        Self { dtype: self.stored, ..self.clone() }
    }

    /// The same memory as `f32`, for an array of `f32` or bf16.
    pub(crate) fn into_f32(self) -> Self {
        assert!(matches!(self.stored, DType::F32 | DType::Bf16));
        Self { dtype: DType::F32, ..self }
    }

    /// The values as an array of bf16. A GPU rounds `f32` only once, and keeps the copy until the array is written.
    pub(crate) fn rounded(&self) -> Result<Self> {
        #[cfg(feature = "cuda")]
        if let (super::Storage::Cuda(buffer, copy), DType::F32) = (&*self.storage, self.stored) {
            return copy.view_of(self, buffer.gpu());
        }
        self.stored().cast(DType::Bf16)
    }

    /// The values as an array of `dtype`, for a kernel that takes `f32` or bf16.
    pub(crate) fn stored_as(&self, dtype: DType) -> Result<Self> {
        if dtype == DType::Bf16 { self.rounded() } else { self.cast_unchecked(dtype) }
    }
}
