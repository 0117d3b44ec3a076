//! How a parameter or a buffer is held. Layers go through `weight.rs`, and know of no form.

use std::sync::Arc;

use super::{Adapter, BlockFormat};
use crate::{DType, DynTensor};

/// The form in which a parameter's values are held. [`Param::value`](super::Param::value) is `f32` whatever it is.
///
/// A matrix keeps the form that it was loaded in, until it is first written. Any other parameter is `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StorageForm {
    /// Four bytes a value.
    F32,
    /// Two bytes a value, as `bf16`.
    Bf16,
    /// Two bytes a value, in IEEE 754's half precision.
    F16,
    /// Blocks of 4 to 8 bits a value. Where a file gave the rows several formats, this is the first row's.
    Quantized(BlockFormat),
}

#[derive(Clone)]
pub(super) enum Storage {
    /// The values themselves. A parameter's are `f32`, `bf16`, `f16` or quantised.
    Dense(DynTensor),
    /// A matrix with a low-rank change.
    Adapted { base: Box<Storage>, adapter: Arc<Adapter> },
}

impl Storage {
    /// The stored values, without any adapter's change.
    pub fn tensor(&self) -> &DynTensor {
        match self {
            Self::Dense(tensor) => tensor,
            Self::Adapted { base, .. } => base.tensor(),
        }
    }

    pub fn tensor_mut(&mut self) -> &mut DynTensor {
        match self {
            Self::Dense(tensor) => tensor,
            Self::Adapted { base, .. } => base.tensor_mut(),
        }
    }

    pub fn form(&self) -> StorageForm {
        if let Some(runs) = self.tensor().array.block_formats() {
            return StorageForm::Quantized(runs[0].0);
        }
        match self.tensor().dtype() {
            DType::Bf16 => StorageForm::Bf16,
            DType::F16 => StorageForm::F16,
            _ => StorageForm::F32,
        }
    }

    pub fn adapter(&self) -> Option<&Arc<Adapter>> {
        match self {
            Self::Dense(_) => None,
            Self::Adapted { adapter, .. } => Some(adapter),
        }
    }

    /// The same values with this adapter in place of any other.
    pub fn with_adapter(&self, adapter: Option<Adapter>) -> Self {
        match (self, adapter) {
            (Self::Adapted { base, .. }, adapter) => base.with_adapter(adapter),
            (base, Some(adapter)) => {
                Self::Adapted { base: Box::new(base.clone()), adapter: Arc::new(adapter) }
            }
            (base, None) => base.clone(),
        }
    }
}
