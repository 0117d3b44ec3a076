//! Layers. Their defaults, formulas, weight layouts and parameter names are PyTorch's.
//!
//! What changes a shape is part of a layer's type; what does not is an option. A layer whose name ends in
//! `Of` takes axis types, for sizes such as `dim![4 * D]` or a named axis that [`Init`](crate::Init) sizes.
//! One that ends in `With` takes them for its heads too.

mod activation;
mod attention;
mod batch_norm;
mod classes_last;
mod conv;
mod conv_forms;
mod dropout;
mod embedding;
mod experts;
mod flatten;
mod group_norm;
mod layer_norm;
mod linear;
mod patches;
mod pool;
mod positions;
mod recurrent;
mod resize;
mod softmax;
mod squeeze_excite;
mod swiglu;
mod transformer;

pub use activation::{
    Elu, Gelu, GeluTanh, Hardsigmoid, Hardswish, Identity, LeakyRelu, Relu, Relu6, Sigmoid, Silu, Softplus,
    Tanh,
};
pub use attention::{
    AttentionMask, KvCache, MultiheadAttention, MultiheadAttentionOf, MultiheadAttentionWith, PerHead,
};
pub use batch_norm::{BatchNorm1d, BatchNorm2d, BatchNorm3d, BatchNormOf};
pub use classes_last::ClassesLast;
pub use conv::{Conv2d, Conv2dOf, Conv2dRect};
pub use conv_forms::{
    Conv1d, Conv1dOf, Conv3d, Conv3dOf, ConvTranspose1d, ConvTranspose1dOf, ConvTranspose2d,
    ConvTranspose2dOf, ConvTranspose3d, ConvTranspose3dOf,
};
pub use dropout::Dropout;
pub use embedding::{Embedding, EmbeddingOf};
pub use experts::{MixtureOfExperts, MixtureOfExpertsOf, MixtureOptions, Routing, load_balance};
pub use flatten::Flatten;
pub use group_norm::{
    GroupNorm, GroupNormOf, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, InstanceNormOf,
};
pub use layer_norm::{LayerNorm, LayerNormOf, PlainLayerNorm, RmsNorm, RmsNormOf};
pub use linear::{Linear, LinearOf};
pub use patches::{ClassToken, PatchEmbedding};
pub use pool::{GlobalAvgPool, MaxPool2d, MaxPool2dRect};
pub use positions::{LearnedPositions, LearnedPositionsOf, RotaryPositions, SinusoidalPositions};
pub use recurrent::{
    BiGru, BiLstm, BiRnn, Directions, Gru, GruCell, Lstm, LstmCell, RecurrentCell, RecurrentOf,
    RecurrentOptions, RecurrentState, RecurrentWeights, Rnn, RnnCell,
};
pub use resize::{
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, AvgPool3d, MaxPool1d, ReflectionPad1d,
    ReflectionPad2d, ReplicationPad1d, ReplicationPad2d, Upsample, Upsample1d, Upsample3d,
};
pub use softmax::{LogSoftmax, Softmax};
pub use squeeze_excite::SqueezeExcite;
pub use swiglu::{SwiGlu, SwiGluOf};
pub use transformer::{
    Activate, Activation, TransformerDecoderLayer, TransformerDecoderLayerOf, TransformerDecoderLayerWith,
    TransformerEncoderLayer, TransformerEncoderLayerOf, TransformerEncoderLayerWith,
};

/// What most layers are written with.
mod kit {
    pub(super) use crate::module::untyped::*;
    pub(super) use crate::module::{Ctx, Init, Initializer, Layer, Param};
    pub(super) use crate::shape::{Const, Dim, Shape};
    pub(super) use crate::{DynTensor, Tensor, model};

    /// An axis that a layer takes at any size.
    pub(super) const ANY: DimExpr = DimExpr::ANY;

    /// `[batch, channels]` and `axes` more.
    pub(super) const fn places_of(channels: DimExpr, axes: usize) -> ShapePattern {
        ShapePattern::exactly([ANY, channels, ANY, ANY, ANY, ANY].split_at(2 + axes).0)
    }

    /// `[batch, positions, width]`.
    pub(super) const fn sequences_of(width: DimExpr) -> ShapePattern {
        ShapePattern::exactly(&[ANY, ANY, width])
    }

    /// `x` after dropout, if this pass trains.
    #[track_caller]
    pub(super) fn dropped(x: DynTensor, rate: f32, cx: &Ctx) -> DynTensor {
        if cx.is_train() && rate != 0.0 { x.dropout(rate, cx.next_key()) } else { x }
    }

    /// The value of a parameter that a layer may lack.
    pub(super) fn optional<S: Shape>(param: &Option<Param<S>>, cx: &Ctx) -> Option<DynTensor> {
        param.as_ref().map(|param| param.as_dyn().get(cx))
    }
}
