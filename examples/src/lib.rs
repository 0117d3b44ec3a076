//! What the example programs share: their flags and their data.

mod cli;
pub mod fashion_mnist;
mod training;

pub use cli::Common;
pub use training::Training;
