//! Seeing a model: a [`Summary`] of its layers, a [`Profiler`] for its time and memory, and [`Hooks`] on what they give.

mod diagram;
mod hooks;
mod json;
mod profile;
mod profiler;
mod summary;
mod trace;
mod tree;

pub use hooks::{Captured, Hooks};
pub use profile::{Cost, Profile};
pub use profiler::Profiler;
pub use summary::Summary;
