//! Deep learning in which a model that compiles has the right shapes.
//!
//! ```
//! use omega::prelude::*;
//!
//! network! {
//!     struct Net: [Batch, 4] -> [Batch, 3] { hidden: Linear<_, 16>, Relu, out: Linear<_, 3> }
//! }
//!
//! let (mut model, mut optimizer) = (Net::new(), AdamW::new(1e-2));
//! let (x, labels) = (Tensor::normal(&[3], 0), Tensor::<shape![Batch], u32>::arange(&[3]));
//! for step in 0..100 {
//!     let loss = cross_entropy(&model.forward(x.clone(), &Ctx::train(step)), &labels);
//!     optimizer.step(&mut model, &loss.backward());
//! }
//! assert_eq!(model.predict(x).argmax(Last).to_vec(), [0, 1, 2]);
//! ```
//!
//! | To | See |
//! |---|---|
//! | Declare a model | [`network!`], [`macro@model`], and the layers in [`nn`] |
//! | Compute | [`Tensor`], and [`DynTensor`] where a shape is not known in advance |
//! | Start from a ready-made or pretrained model | [`models`] |
//! | Read tables, images and text | [`data`] |
//! | Train | [`train`], [`loss`], [`optim`], and [`tape`] for more than `backward` |
//! | See a run or a model | [`metrics`], [`report`] and [`inspect`] |
//! | Learn from rewards | [`rl`] |
//! | Save, load and export | [`io`] and [`onnx`] |
//! | Use a GPU, or several machines | [`Device`], [`StepGraph`] and [`parallel`] |
//!
//! `default-features = false` leaves the core: tensors, layers, losses, optimizers and weights. The README lists the
//! cargo features that add the rest.

#![forbid(unsafe_code)]
// Some private helpers serve only the periphery. The default features still show what nothing uses.
#![cfg_attr(
    not(all(feature = "inspect", feature = "models", feature = "onnx", feature = "rl", feature = "tables")),
    allow(dead_code, unused_imports)
)]

// The macros name this crate as `::omega`, and it uses them itself.
extern crate self as omega;

#[cfg(feature = "data")]
pub mod data;
mod debug;
mod error;
#[cfg(feature = "inspect")]
pub mod inspect;
pub mod io;
pub mod loss;
#[cfg(feature = "train")]
pub mod metrics;
#[cfg(feature = "models")]
pub mod models;
pub mod module;
pub mod nn;
mod notes;
#[cfg(feature = "onnx")]
pub mod onnx;
pub mod ops;
pub mod optim;
#[cfg(feature = "train")]
pub mod parallel;
pub mod prelude;
mod random;
mod recompute;
#[cfg(feature = "train")]
pub mod report;
#[cfg(feature = "rl")]
pub mod rl;
pub mod shape;
mod sort;
mod step_graph;
pub mod tape;
mod tensor;
#[cfg(feature = "train")]
pub mod train;

pub use error::{Error, Result};
#[doc(hidden)]
pub use module::expansion as __private;
pub use module::{Buffer, Ctx, Init, Initializer, Layer, Module, Param};
pub use notes::{note, show_notes};
pub use omega_kernels::ops::random::Key;
pub use omega_kernels::{
    CudaLibrary, DType, Device, Element, Memory, Precision, Scalar, SelfCheck, bf16, cpu_level,
    cpu_peak_flops, cpu_threads,
};
pub use omega_macros::{Tensors, dim, model, network, shape};
pub use random::Random;
pub use recompute::recompute;
pub use shape::{At, Batch, Const, Dim, Dyn, Height, Last, Named, One, Over, Seq, Shape, Times, Width};
pub use step_graph::StepGraph;
pub use tape::Gradients;
pub use tensor::{DynTensor, Float, Summable, Tensor, Tensors};
