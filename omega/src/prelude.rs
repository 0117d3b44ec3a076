//! What most programs need: `use omega::prelude::*;`.
//!
//! It has the layers, and what declares and trains a model. Anything else is imported from its own module.

#[cfg(feature = "data")]
pub use crate::data::Dataset;
pub use crate::io::Weights;
pub use crate::loss::{self, bce_with_logits, cross_entropy, mse};
pub use crate::module::{Buffer, Ctx, Init, Initializer, Layer, Module, Param};
pub use crate::nn::{
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, AvgPool3d, BatchNorm1d, BatchNorm2d,
    BatchNorm3d, BatchNormOf, BiGru, BiLstm, BiRnn, ClassToken, ClassesLast, Conv1d, Conv1dOf, Conv2d,
    Conv2dOf, Conv2dRect, Conv3d, Conv3dOf, ConvTranspose1d, ConvTranspose1dOf, ConvTranspose2d,
    ConvTranspose2dOf, ConvTranspose3d, ConvTranspose3dOf, Dropout, Elu, Embedding, EmbeddingOf, Flatten,
    Gelu, GeluTanh, GlobalAvgPool, GroupNorm, GroupNormOf, Gru, Hardsigmoid, Hardswish, Identity,
    InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, InstanceNormOf, LayerNorm, LayerNormOf, LeakyRelu,
    LearnedPositions, LearnedPositionsOf, Linear, LinearOf, LogSoftmax, Lstm, MaxPool1d, MaxPool2d,
    MaxPool2dRect, MixtureOfExperts, MixtureOfExpertsOf, MultiheadAttention, MultiheadAttentionOf,
    MultiheadAttentionWith, PatchEmbedding, PlainLayerNorm, ReflectionPad1d, ReflectionPad2d, Relu, Relu6,
    ReplicationPad1d, ReplicationPad2d, RmsNorm, RmsNormOf, Rnn, RotaryPositions, Sigmoid, Silu,
    SinusoidalPositions, Softmax, Softplus, SqueezeExcite, SwiGlu, SwiGluOf, Tanh, TransformerDecoderLayer,
    TransformerDecoderLayerOf, TransformerDecoderLayerWith, TransformerEncoderLayer,
    TransformerEncoderLayerOf, TransformerEncoderLayerWith, Upsample, Upsample1d, Upsample3d,
};
pub use crate::optim::{Adam, AdamW, Optimizer, Schedule, Sgd};
pub use crate::shape::{At, Batch, Const, Dim, Dyn, Height, Last, One, Seq, Shape, Width};
#[cfg(feature = "train")]
pub use crate::train::Trainer;
pub use crate::{Device, DynTensor, Gradients, Tensor, Tensors, dim, dims, model, network, shape};
