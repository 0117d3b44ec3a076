//! A vision transformer that is sized at run time.

use omega::models::sizes::{Heads, Hidden, ModelWidth};
use omega::module::untyped::Fused;
use omega::nn::Activation;
use omega::ops::ConvOptions;
use omega::prelude::*;

use super::resnet::Kernel;
use super::{Channels, Images};

#[derive(Clone, Debug)]
pub(super) struct VitLayout {
    /// The side of an image, and of a patch.
    pub side: usize,
    pub patch: usize,
    pub width: usize,
    pub hidden: usize,
    pub heads: usize,
    pub depth: usize,
    pub activation: Activation,
    pub eps: f32,
    pub dropout: f32,
}

/// The vision transformer of an [`AutoImageClassifier`](super::AutoImageClassifier), up to its class token's features.
#[model(options(depth: usize = 12, activation: Activation = Activation::Gelu, eps: f32 = 1e-6, dropout: f32 = 0.0))]
#[derive(Debug)]
#[non_exhaustive]
pub struct VitBody {
    /// What makes a token of each patch.
    #[init(normal = 0.02, channels_last = true)]
    pub patch_weight: Param<(ModelWidth, Channels, Kernel, Kernel)>,
    /// Its bias.
    pub patch_bias: Param<(ModelWidth,)>,
    /// The class token.
    #[init(normal = 1e-6)]
    pub cls_token: Param<(Const<1>, Const<1>, ModelWidth)>,
    /// A vector for that token, and one for each patch.
    #[init(normal = 0.02)]
    pub pos_embed: Param<(Const<1>, Seq, ModelWidth)>,
    /// The dropout after their sum.
    #[init(p = dropout)]
    pub drop: Dropout,
    /// The blocks.
    #[init(repeat = depth, norm_first = true, activation = activation, eps = eps, dropout = dropout)]
    pub blocks: Vec<TransformerEncoderLayerWith<ModelWidth, Heads, Hidden>>,
    /// The norm after them.
    #[init(eps = eps)]
    pub final_norm: LayerNormOf<ModelWidth>,
}

impl VitBody {
    /// It leaves its width in `init`.
    pub(super) fn of(init: &mut Init, channels: usize, layout: &VitLayout) -> Self {
        let &VitLayout { side, patch, width, hidden, heads, depth, activation, eps, dropout } = layout;
        init.set_size(Channels, channels);
        init.set_size(Kernel, patch);
        init.set_size(Seq, 1 + (side / patch).pow(2));
        init.set_size(ModelWidth, width);
        init.set_size(Hidden, hidden);
        init.set_size(Heads, heads);
        Self::init_with(init, Self::options().depth(depth).activation(activation).eps(eps).dropout(dropout))
    }
}

#[model]
impl VitBody {
    fn forward(&self, images: Images, cx: &Ctx) -> Tensor<(Batch, ModelWidth)> {
        let (weight, bias) = (self.patch_weight.as_dyn().get(cx), self.patch_bias.as_dyn().get(cx));
        let options = ConvOptions::new().stride([weight.raw_size(2); 2]);
        let cells = images.as_dyn().conv2d(&weight, Some(&bias), options, Fused::NONE).permute(&[0, 2, 3, 1]);
        let [batch, rows, columns, width] = [0, 1, 2, 3].map(|axis| cells.raw_size(axis));
        let first = self.cls_token.as_dyn().get(cx).broadcast_to(&[batch, 1, width]);
        let tokens = DynTensor::concat(&[&first, &cells.reshape(&[batch, rows * columns, width])], 1);
        let tokens: Tensor<(Batch, Seq, ModelWidth)> =
            (tokens + self.pos_embed.as_dyn().get(cx)).into_typed().expect("they have three axes");
        let x = self.blocks.iter().fold(self.drop.forward(tokens, cx), |x, block| block.forward(x, cx));
        self.final_norm.forward(x.select(Seq, 0), cx)
    }
}
