//! Ready-made models. They use only the public API, so each can be copied and changed.

mod vision;

pub use vision::*;
