//! Tables: the column store, the readers and preprocessing.

mod cells;
mod csv;
mod limits;
mod preprocessing;
mod store;
mod stored;
mod support;
#[cfg(feature = "parquet")]
mod with_parquet;
