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
//! | Read tables, pictures and text | [`data`] |
//! | Train | [`train`], [`loss`], [`optim`], and [`tape`] for more than `backward` |
//! | See a run or a model | [`metrics`], [`report`] and [`inspect`] |
//! | Learn from rewards | [`rl`] |
//! | Save, load and export | [`io`] and [`onnx`] |
//! | Use a GPU, or several machines | [`Device`], [`StepGraph`] and [`parallel`] |

#![forbid(unsafe_code)]

// The macros name this crate as `::omega`, and it uses them itself.
extern crate self as omega;

pub mod data;
mod debug;
mod error;
pub mod inspect;
pub mod io;
pub mod loss;
pub mod metrics;
pub mod models;
pub mod module;
pub mod nn;
mod notes;
pub mod onnx;
pub mod ops;
pub mod optim;
pub mod parallel;
pub mod prelude;
mod random;
mod recompute;
pub mod report;
pub mod rl;
pub mod shape;
mod step_graph;
pub mod tape;
mod tensor;
pub mod train;

pub use error::{Error, Result};
#[doc(hidden)]
pub use module::expansion as __private;
pub use module::{Buffer, Ctx, Init, Initializer, Layer, Module, Param};
pub use notes::{note, show_notes};
pub use omega_kernels::ops::random::Key;
pub use omega_kernels::{
    DType, Device, Element, Memory, Precision, Scalar, bf16, cpu_level, cpu_peak_flops, cpu_threads,
};
pub use omega_macros::{Tensors, dim, model, network, shape};
pub use random::Random;
pub use recompute::recompute;
pub use shape::{At, Batch, Const, Dim, Dyn, Height, Last, Named, One, Over, Seq, Shape, Times, Width};
pub use step_graph::StepGraph;
pub use tape::Gradients;
pub use tensor::{DynTensor, Float, Summable, Tensor, Tensors};
