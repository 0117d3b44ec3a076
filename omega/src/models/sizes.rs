//! The sizes of a ready-made transformer. Each is fixed, or is a named axis that `Init` or a `config.json` sizes.
//!
//! ```
//! use omega::models::Gpt2With;
//! use omega::models::sizes::{Depth, Heads, SizesOf};
//! use omega::prelude::*;
//!
//! type Gpt = Gpt2With<dim![100], dim![64], SizesOf<dim![24], dim![96], Heads, Depth>>;
//! let model: Gpt = Init::seed(0).size(Heads, 3).size(Depth, 2).build()?;
//! assert_eq!(model.transformer.h[1].attn.head_width(), 8);
//! # Ok::<(), omega::Error>(())
//! ```

use std::marker::PhantomData;

use omega::Over;
use omega::nn::PerHead;
use omega::prelude::*;

dims! {
    /// The tokens that a model knows.
    pub Vocab,
    /// The most positions that it takes.
    pub Context,
    /// The features of a position.
    pub ModelWidth,
    /// The units of a feed-forward layer.
    pub Hidden,
    /// The query heads of attention.
    pub Heads,
    /// Its heads of keys, and of values.
    pub KeyHeads,
    /// The features of each head.
    pub HeadWidth,
    /// The blocks of a model.
    pub Depth,
    /// BERT's token types.
    pub Segments,
    /// The outputs of a classifier.
    pub Labels,
}

/// The axes of a stack of transformer blocks. [`SizesOf`] lists them in one type.
pub trait Sizes: 'static {
    /// The features of a position.
    type Width: Dim;
    /// The units of a feed-forward layer.
    type Hidden: Dim;
    /// The query heads.
    type Heads: Dim;
    /// The blocks.
    type Depth: Dim;
    /// The heads of keys, and of values.
    type KeyHeads: Dim;
    /// The features of each head.
    type HeadWidth: PerHead<Self::Heads>;
}

/// These [`Sizes`].
#[derive(Debug)]
pub struct SizesOf<Width, Hidden, Heads, Depth, KeyHeads = Heads, HeadWidth = Over<Width, Heads>>(
    PhantomData<(Width, Hidden, Heads, Depth, KeyHeads, HeadWidth)>,
);

impl<Width: Dim, Hidden: Dim, Heads: Dim, Depth: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>> Sizes
    for SizesOf<Width, Hidden, Heads, Depth, KeyHeads, HeadWidth>
{
    type Width = Width;
    type Hidden = Hidden;
    type Heads = Heads;
    type Depth = Depth;
    type KeyHeads = KeyHeads;
    type HeadWidth = HeadWidth;
}

/// Sizes that are all fixed.
pub type FixedSizes<
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const DEPTH: usize,
    const KEY_HEADS: usize = HEADS,
> = SizesOf<Const<D>, Const<HIDDEN>, Const<HEADS>, Const<DEPTH>, Const<KEY_HEADS>>;

/// Sizes that are all named. The heads split the width, and each has its own keys.
pub type AnySizes = SizesOf<ModelWidth, Hidden, Heads, Depth>;

/// [`AnySizes`] for grouped-query attention, whose heads may have any width.
pub type AnyGroupedSizes = SizesOf<ModelWidth, Hidden, Heads, Depth, KeyHeads, HeadWidth>;

/// The attention of a block with the sizes `S`.
pub type Attention<S> = MultiheadAttentionWith<
    <S as Sizes>::Width,
    <S as Sizes>::Heads,
    <S as Sizes>::KeyHeads,
    <S as Sizes>::HeadWidth,
>;

/// What the blocks pass on.
pub type Features<S> = Tensor<(Batch, Seq, <S as Sizes>::Width)>;
