//! The ops. Each file holds a family: its kernel calls, its gradient rules, and its methods on
//! [`DynTensor`](crate::DynTensor) and [`Tensor`](crate::Tensor).
//!
//! Ops are methods, so this module exports only the types of their settings.

mod arithmetic;
mod attention;
mod batch_norm;
mod blocks;
mod compare;
mod conv;
mod conv_forms;
mod create;
mod edges;
mod group_norm;
mod index;
mod layer_norm;
mod matmul;
mod max_pool;
mod operand;
mod operators;
mod order;
mod positions;
mod random;
mod recurrent;
mod reduce;
mod resample;
mod softmax;
mod unary;
mod views;

pub(crate) use arithmetic::binary;
pub use attention::AttentionOptions;
pub(crate) use attention::Masks;
pub use batch_norm::{BatchNormParams, RunningStats};
pub use conv::ConvOptions;
pub use matmul::Fused;
pub use max_pool::PoolOptions;
pub use operand::{DynOperand, Operand};
pub(crate) use positions::Waves;
pub use positions::{Rotary, RotaryScaling};
pub(crate) use recurrent::{CellKind, Recurrence};
pub use resample::{Interpolation, PoolPadding};
