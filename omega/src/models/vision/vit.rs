//! The vision transformer (Dosovitskiy et al., 2020).

use crate::nn::Activation;
use crate::prelude::*;

/// ViT-Ti/16, for images of 224 pixels.
pub type VitTiny<const CLASSES: usize = 1000> = Vit<CLASSES, 3, 224, 16, 192, 3, 12>;
/// ViT-S/16, for images of 224 pixels.
pub type VitSmall<const CLASSES: usize = 1000> = Vit<CLASSES, 3, 224, 16, 384, 6, 12>;
/// ViT-B/16, for images of 224 pixels.
pub type VitBase<const CLASSES: usize = 1000> = Vit<CLASSES, 3, 224, 16, 768, 12, 12>;

/// [`VitOf`] with a fixed number of classes.
pub type Vit<
    const CLASSES: usize,
    const CHANNELS: usize,
    const SIZE: usize,
    const PATCH: usize,
    const D: usize,
    const HEADS: usize,
    const DEPTH: usize,
> = VitOf<Const<CLASSES>, CHANNELS, SIZE, PATCH, D, HEADS, DEPTH>;

/// [`VitWith`] fixed heads and depth.
pub type VitOf<
    Classes,
    const CHANNELS: usize,
    const SIZE: usize,
    const PATCH: usize,
    const D: usize,
    const HEADS: usize,
    const DEPTH: usize,
> = VitWith<Classes, CHANNELS, SIZE, PATCH, D, Const<HEADS>, Const<DEPTH>>;

network! {
    /// `Depth` transformer blocks, `D` wide, on patches of `PATCH` pixels, which must divide `SIZE`.
    ///
    /// Options: `dropout = 0.0`.
    #[model(options(dropout: f32 = 0.0))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct VitWith<
        Classes: Dim, const CHANNELS: usize, const SIZE: usize, const PATCH: usize,
        const D: usize, Heads: Dim, Depth: Dim,
    >: [Batch, CHANNELS, SIZE, SIZE] -> [Batch, Classes] {
        patch_embed: PatchEmbedding<CHANNELS, SIZE, PATCH, D>,
        tokens: ClassToken<SIZE, PATCH, D>,
        Dropout(p = dropout),
        blocks: Vec<TransformerEncoderLayerWith<dim![D], Heads, dim![4 * D]>>(
            repeat = Depth, norm_first = true, activation = Activation::Gelu, eps = 1e-6, dropout = dropout
        ),
        FirstToken<D>,
        norm: LayerNorm<D>(eps = 1e-6),
        head: LinearOf<dim![D], Classes>,
    }
}

/// Keeps the class token, which has gathered what the patches say.
#[model]
#[derive(Debug)]
pub struct FirstToken<const D: usize> {}

#[model]
impl<const D: usize> FirstToken<D> {
    fn forward(&self, tokens: Tensor<shape![Batch, Seq, D]>, _: &Ctx) -> Tensor<shape![Batch, D]> {
        tokens.select(Seq, 0)
    }
}
