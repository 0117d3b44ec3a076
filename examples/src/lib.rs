//! What the example programs share: their flags and their data.

pub mod classes;
mod cli;
mod counts;
pub mod fashion_mnist;
pub mod language_models;
#[cfg(feature = "image")]
pub mod locating;
pub mod scenes;
pub mod tables;
mod training;

pub use cli::Common;
pub use counts::count_in;
pub use training::Training;
