//! Strided arrays and the kernels that compute on them. This crate knows nothing of gradients, typed
//! shapes or layers; `omega-nn` builds those on it. It is a part of `omega-nn`, and only the items
//! that `omega` passes on are stable.
//!
//! | Folder | Job |
//! |---|---|
//! | `array/` | Element types, layouts, and the [`Array`] that joins them to storage |
//! | `ops/` | One safe entry per kernel: it checks its arguments, picks layouts and calls a back end |
//! | `cpu/` | SIMD kernels on rayon's threads |
//! | `cuda/` | CUDA kernels, cuBLAS and cuDNN |

mod array;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod diagnosis;
mod download;
mod error;
mod items;
mod mapped;
pub mod notes;
pub mod ops;
mod signals;

pub use array::{Array, BlockFormat, DType, Dims, Element, Scalar, bf16, f16};
pub use cpu::{cpu_level, cpu_peak_flops, cpu_threads};
#[cfg(feature = "cuda")]
pub use cuda::{Communicator, Recording};
pub use device::{Device, Memory, Precision};
pub use diagnosis::{CudaLibrary, SelfCheck};
pub use download::Download;
pub use error::{Error, Result};
pub use mapped::Mapped;
pub use signals::SignalWatch;
