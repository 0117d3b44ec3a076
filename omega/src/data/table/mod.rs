//! Tables: reading them, holding them compressed, and turning their rows into batches.
//!
//! A [`Table`] comes from CSV, TSV, Parquet, a workbook or omega's own file. [`Preprocessing`] is fitted on its training
//! rows and gives a [`Preprocessor`], which makes typed [`Examples`] of any table with those columns, and is saved
//! beside the model. `docs/tables.md` is the manual.

mod notation;
mod prepare;
mod read;
mod source;
mod store;
mod time;
mod value;
mod whole;
mod words;

pub use prepare::{
    Codes, Encode, Examples, Features, Fields, Labels, Missing, Numbers, Parts, Preprocessing, Preprocessor,
    Targets, Task,
};
pub use read::Reader;
pub use store::{Column, Encoding};
pub use value::{Kind, Value};
pub use whole::Table;
