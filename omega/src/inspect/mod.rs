//! Seeing a model: a [`Summary`] of its layers, and a [`Profiler`] for its time and memory.

mod diagram;
mod json;
mod profile;
mod profiler;
mod summary;
mod trace;
mod tree;

pub use profile::{Cost, Profile};
pub use profiler::Profiler;
pub use summary::Summary;
