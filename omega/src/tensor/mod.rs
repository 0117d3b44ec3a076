//! Tensors: the untyped core and its typed front. Their ops are in `ops`.

mod download;
mod dynamic;
mod nested;
mod print;
mod tree;
mod typed;

pub(crate) use download::Download;
pub use dynamic::DynTensor;
pub(crate) use dynamic::Mode;
pub(crate) use tree::leaves;
pub use tree::{Rows, Tensors};
pub use typed::{Float, Summable, Tensor};
