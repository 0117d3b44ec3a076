//! What most programs need: `use omega::prelude::*;`.

pub use crate::data::Dataset;
pub use crate::io::Weights;
pub use crate::loss::{self, bce_with_logits, cross_entropy, mse};
pub use crate::module::{Buffer, Ctx, Fan, Init, Initializer, Layer, Module, Param, Past};
pub use crate::nn::*;
pub use crate::ops::{Interpolation, PoolPadding, Rotary};
pub use crate::optim::{Adam, AdamW, Optimizer, Schedule, Sgd};
pub use crate::shape::{At, Batch, Const, Dim, Dyn, Height, Last, One, Seq, Shape, Width};
pub use crate::train::Trainer;
pub use crate::{Device, DynTensor, Gradients, Key, Tensor, dim, dims, model, network, recompute, shape};
