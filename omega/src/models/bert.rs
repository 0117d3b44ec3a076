//! BERT, and the sentence encoders that are made from it.

use omega::data::text::{Ids, Mask};
use omega::models::sizes::{AnySizes, Attention, Context, Features, FixedSizes, Segments, Sizes, Vocab};
use omega::models::{Pooling, Unused};
use omega::nn::{Activate, Activation, AttentionMask};
use omega::prelude::*;

const NORMAL: Initializer = Initializer::Normal(0.02);
const ZEROS: Initializer = Initializer::Zeros;

/// The BERT that a `config.json` sizes.
pub type AnyBert = BertWith<Vocab, Context, AnySizes, Segments>;
/// [`BertWith`] fixed sizes.
pub type Bert<
    const VOCAB: usize,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const DEPTH: usize,
> = BertWith<Const<VOCAB>, Const<CONTEXT>, FixedSizes<D, HIDDEN, HEADS, DEPTH>>;
/// The sizes of `sentence-transformers/all-MiniLM-L6-v2`.
pub type MiniLm = Bert<30_522, 512, 384, 1536, 12, 6>;
/// The sizes of `google-bert/bert-base-uncased`.
pub type BertBase = Bert<30_522, 512, 768, 3072, 12, 12>;
/// The sizes of `google-bert/bert-large-uncased`.
pub type BertLarge = Bert<30_522, 512, 1024, 4096, 16, 24>;

/// BERT: from tokens, and a mask that is false on padding, to features for each position.
///
/// Options: `activation = Activation::Gelu`, `eps = 1e-12`, `dropout = 0.0`, `attention_dropout = 0.0` and
/// `pooler = true`.
#[model(
    require(S::Depth > 0),
    options(
        activation: Activation = Activation::Gelu,
        eps: f32 = 1e-12,
        dropout: f32 = 0.0,
        attention_dropout: f32 = 0.0,
        pooler: bool = true,
    ),
)]
#[derive(Debug)]
#[non_exhaustive]
pub struct BertWith<Vocab: Dim, Context: Dim, S: Sizes, Segments: Dim = Const<2>> {
    /// A vector for each token.
    #[init(init = NORMAL)]
    pub words: EmbeddingOf<Vocab, S::Width>,
    /// One for each position.
    pub positions: LearnedPositionsOf<Context, S::Width>,
    /// One for each text of a pair.
    #[init(init = NORMAL)]
    pub segments: EmbeddingOf<Segments, S::Width>,
    /// The norm of their sum.
    #[init(eps = eps)]
    pub input_norm: LayerNormOf<S::Width>,
    /// The dropout after it.
    #[init(p = dropout)]
    pub drop: Dropout,
    /// The encoder.
    #[init(
        repeat = S::Depth, activation = activation, eps = eps, dropout = dropout,
        attention_dropout = attention_dropout,
    )]
    pub layers: Vec<BertLayer<S>>,
    /// What [`pooled`](Self::pooled) applies.
    #[init(if = pooler, init = NORMAL, bias_init = ZEROS)]
    pub pooler: Option<LinearOf<S::Width, S::Width>>,
    /// The task heads of the checkpoint that this was loaded from. They do not run, and saving writes them again.
    #[config]
    pub heads: Unused,
}

#[model]
impl<Vocab: Dim, Context: Dim, S: Sizes, Segments: Dim> BertWith<Vocab, Context, S, Segments> {
    fn forward(&self, (tokens, real): (Ids, Mask), cx: &Ctx) -> Features<S> {
        let segments = tokens.zeros_like();
        self.forward_pairs(tokens, segments, &real, cx)
    }

    /// `forward` for pairs of texts: `segments` is 0 in the first and 1 in the second.
    pub fn forward_pairs(&self, tokens: Ids, segments: Ids, real: &Mask, cx: &Ctx) -> Features<S> {
        // A text starts at its first token, wherever the padding is. Padding before it repeats that token.
        let seen = real.cast::<i64>().cumsum(Seq);
        let (started, first) = (seen.gt(0).cast::<i64>(), seen.eq(1).cast::<i64>() * real.cast::<i64>());
        let from_first = |ids: Ids| {
            let ids = ids.cast::<i64>();
            let opening = (&ids * &first).sum_keep(Seq);
            ((ids - &opening) * &started + opening).cast::<u32>()
        };
        let x = self.words.forward(from_first(tokens), cx) + self.segments.forward(from_first(segments), cx);
        let table = self.positions.forward(x.zeros_like().sum_keep(Batch), cx).sum(At::<0>);
        let x = x + (started.cumsum(Seq) - &started).cast::<u32>().embedding(&table);
        let x = self.drop.forward(self.input_norm.forward(x, cx), cx);
        let mask = AttentionMask::visible_keys(real);
        self.layers.iter().fold(x, |x, layer| layer.forward((x, &mask), cx))
    }

    /// What a classifier takes: the first position's features, through the pooler if there is one.
    pub fn pooled(&self, features: &Features<S>, cx: &Ctx) -> Tensor<shape![Batch, S::Width]> {
        let first = features.select(Seq, 0);
        self.pooler.as_ref().map_or(first.clone(), |pooler| pooler.forward(first, cx).tanh())
    }

    /// The mean of each text's features. [`SentencePipeline`](omega::models::SentencePipeline) pools as a checkpoint says.
    pub fn mean_features(&self, tokens: Ids, real: Mask, cx: &Ctx) -> Tensor<shape![Batch, S::Width]> {
        Pooling::Mean.of(&self.forward((tokens, real.clone()), cx), &real)
    }
}

/// A block of [`BertWith`], which normalises after each sum. Its options are among the model's.
#[model(options(
    activation: Activation = Activation::Gelu,
    eps: f32 = 1e-12,
    dropout: f32 = 0.0,
    attention_dropout: f32 = 0.0,
))]
#[derive(Debug)]
#[non_exhaustive]
pub struct BertLayer<S: Sizes> {
    /// Attention among all positions but the padding.
    #[init(dropout = attention_dropout, init = NORMAL, out_init = NORMAL)]
    pub attention: Attention<S>,
    /// The norm after it.
    #[init(eps = eps)]
    pub attention_norm: LayerNormOf<S::Width>,
    /// The first half of the feed-forward layer.
    #[init(init = NORMAL, bias_init = ZEROS)]
    pub up: LinearOf<S::Width, S::Hidden>,
    /// Its function.
    #[init(function = activation)]
    pub act: Activate,
    /// Its second half.
    #[init(init = NORMAL, bias_init = ZEROS)]
    pub down: LinearOf<S::Hidden, S::Width>,
    /// The norm after it.
    #[init(eps = eps)]
    pub output_norm: LayerNormOf<S::Width>,
    /// The dropout before each sum.
    #[init(p = dropout)]
    pub drop: Dropout,
    /// Whether that dropout acts on the attention's output too.
    #[option(true)]
    pub drops_attention_output: bool,
}

#[model]
impl<'a, S: Sizes> BertLayer<S> {
    fn forward(&self, (x, mask): (Features<S>, &'a AttentionMask<Batch, Seq, Seq>), cx: &Ctx) -> Features<S> {
        let attended = self.attention.forward_with(x.clone(), Some(mask), None, cx);
        let attended = if self.drops_attention_output { self.drop.forward(attended, cx) } else { attended };
        let x = self.attention_norm.forward(attended + x, cx);
        let mixed = self.down.forward(self.act.forward(self.up.forward(x.clone(), cx), cx), cx);
        self.output_norm.forward(self.drop.forward(mixed, cx) + x, cx)
    }
}
