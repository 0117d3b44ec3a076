//! Tables: the column store, the readers and preprocessing.

mod cells;
mod changing;
mod csv;
mod headers;
mod limits;
mod new_files;
mod preprocessing;
mod store;
mod stored;
mod support;
#[cfg(feature = "parquet")]
mod with_parquet;
#[cfg(feature = "xlsx")]
mod with_xlsx;
