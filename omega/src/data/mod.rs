//! Data sets, and the loader that feeds them to a model in typed batches.
//!
//! ```
//! use omega::data::InMemory;
//! use omega::prelude::*;
//!
//! let (x, labels) = (Tensor::<shape![Batch, 4]>::normal(&[100], 0), Tensor::<shape![Batch], u32>::zeros(&[100]));
//! let [train, test] = InMemory::new((x, labels))?.split([0.8, 0.2], 0);
//! let loader = train.batches(32).shuffled(0);
//! for batch in loader.epoch(0) {
//!     let (x, labels) = batch?;
//!     assert_eq!(x.size(Batch), labels.size(Batch));
//! }
//! assert_eq!((loader.len(), test.len()), (3, 20));
//! # Ok::<(), omega::Error>(())
//! ```

mod dataset;
mod fingerprint;
#[cfg(feature = "vision")]
pub mod image;
mod in_memory;
mod loader;
mod prefetch;
mod samples;
#[cfg(any(feature = "image", feature = "tables"))]
mod spelling;
#[cfg(feature = "tables")]
pub mod table;
#[cfg(feature = "text")]
pub mod text;
mod views;

pub use crate::tensor::Rows;
pub use dataset::{Dataset, split_rows};
pub use fingerprint::Fingerprint;
pub use in_memory::InMemory;
pub use loader::{Batches, Loader};
pub(crate) use loader::{Epoch, Feed, Place};
pub use samples::Samples;
pub use views::{Map, Subset, Zip};
