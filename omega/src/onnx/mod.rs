//! Export of a model's inference pass to [ONNX](https://onnx.ai).
//!
//! ```
//! use omega::onnx::Export;
//! use omega::prelude::*;
//!
//! let model = <network![Linear<4, 8>, Relu, Linear<8, 3>]>::new();
//! let example = Tensor::<shape![Batch, 4]>::zeros(&[1]);
//! let onnx = Export::new(&model, example).inputs(["features"]).outputs(["logits"]).trace()?;
//! assert_eq!(onnx.to_string(), "features: [Batch, 4] of f32 -> logits: [Batch, 3] of f32");
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.onnx");
//! onnx.save(path)?;
//! # Ok::<(), omega::Error>(())
//! ```

// The model is traced at several sizes (`probe`), and the traces are laid side by side (`steps`). Each step becomes
// ONNX nodes (`lower`, `graph`), where a number that differs between the traces becomes a formula (`formula`).
// That holds for omega's own ops. Where a model's code reads a size, the file accepts only those traced (`limits`).
mod export;
mod file;
mod formula;
mod graph;
mod limits;
mod lower;
mod probe;
mod steps;
mod wire;

pub use export::Export;
pub use file::Onnx;

fn refusal(cause: impl std::fmt::Display) -> crate::Error {
    crate::Error::Invalid(format!("cannot export to ONNX: {cause}"))
}
