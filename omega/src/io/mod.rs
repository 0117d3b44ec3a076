//! Reading and writing files. An error names the file, and a failed load or save changes nothing.

pub(crate) mod atomic;
mod header;
#[cfg(feature = "data")]
mod idx;
pub(crate) mod names;
#[cfg(feature = "data")]
mod npy;
pub(crate) mod protobuf;
mod quantized;
#[cfg(any(feature = "tables", feature = "text"))]
pub(crate) mod snapshot;
pub(crate) mod source;
pub(crate) mod tensors;
pub(crate) mod text;
mod transfer;
pub(crate) mod weights;

pub use atomic::write_file;
#[cfg(feature = "data")]
pub use idx::{read_idx, read_idx_dyn};
pub use names::Names;
#[cfg(feature = "data")]
pub use npy::{Npz, read_npy, read_npy_dyn, write_npy};
pub use tensors::{load_tensors, save_tensors};
#[cfg(feature = "data")]
pub use text::{read_text, read_text_as};
pub use transfer::{Skipped, Transfer, Transferred};
pub use weights::Weights;
