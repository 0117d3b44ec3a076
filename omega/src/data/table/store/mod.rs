//! The compressed column store, in memory and in a file.

mod cells;
mod chunk;
mod column;
mod draft;
mod encode;
pub(super) mod file;

pub(super) use cells::{Cell, Cells, Dictionary, POWERS_OF_TEN};
pub use chunk::Encoding;
pub use column::Column;
pub(super) use draft::Draft;
