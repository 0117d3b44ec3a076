//! GPT-2.

use omega::data::text::Ids;
use omega::models::LanguageModel;
use omega::models::sizes::{AnySizes, Attention, Context, Features, Sizes, SizesOf, Vocab};
use omega::nn::{Activate, Activation};
use omega::prelude::*;

const NORMAL: Initializer = Initializer::Normal(0.02);
const ZEROS: Initializer = Initializer::Zeros;

/// The GPT-2 that a `config.json` sizes.
pub type AnyGpt2 = Gpt2With<Vocab, Context, AnySizes>;
/// [`Gpt2With`] fixed sizes.
pub type Gpt2<
    const VOCAB: usize,
    const CONTEXT: usize,
    const D: usize,
    const HEADS: usize,
    const DEPTH: usize,
> = Gpt2Of<Const<VOCAB>, CONTEXT, D, HEADS, DEPTH>;
/// [`Gpt2`] with an axis type for its vocabulary.
pub type Gpt2Of<Vocab, const CONTEXT: usize, const D: usize, const HEADS: usize, const DEPTH: usize> =
    Gpt2With<Vocab, Const<CONTEXT>, Gpt2Sizes<D, HEADS, DEPTH>>;
/// [`Gpt2Of`] without its head.
pub type Gpt2Body<Vocab, const CONTEXT: usize, const D: usize, const HEADS: usize, const DEPTH: usize> =
    Gpt2BodyWith<Vocab, Const<CONTEXT>, Gpt2Sizes<D, HEADS, DEPTH>>;
type Gpt2Sizes<const D: usize, const HEADS: usize, const DEPTH: usize> =
    SizesOf<Const<D>, dim![4 * D], Const<HEADS>, Const<DEPTH>>;
/// The sizes of `distilbert/distilgpt2`.
pub type DistilGpt2 = Gpt2<50_257, 1024, 768, 12, 6>;
/// The sizes of `openai-community/gpt2`.
pub type Gpt2Small = Gpt2<50_257, 1024, 768, 12, 12>;
/// The sizes of `openai-community/gpt2-medium`.
pub type Gpt2Medium = Gpt2<50_257, 1024, 1024, 16, 24>;
/// The sizes of `openai-community/gpt2-large`.
pub type Gpt2Large = Gpt2<50_257, 1024, 1280, 20, 36>;
/// The sizes of `openai-community/gpt2-xl`.
pub type Gpt2Xl = Gpt2<50_257, 1024, 1600, 25, 48>;

network! {
    /// [`Gpt2With`] without its head, and with its other options.
    #[model(options(
        activation: Activation = Activation::GeluTanh,
        eps: f32 = 1e-5,
        dropout: f32 = 0.0,
        attention_dropout: f32 = 0.0,
        embedding_dropout: f32 = 0.0,
    ))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Gpt2BodyWith<Vocab: Dim, Context: Dim, S: Sizes>: [Batch, Seq] of u32 -> [Batch, Seq, S::Width] {
        wte: EmbeddingOf<Vocab, S::Width>(init = NORMAL),
        wpe: LearnedPositionsOf<Context, S::Width>,
        drop: Dropout(p = embedding_dropout),
        h: repeat S::Depth {
            residual {
                ln_1: LayerNormOf<S::Width>(eps = eps),
                attn: Attention<S>(causal = true, dropout = attention_dropout, init = NORMAL, out_init = NORMAL),
                drop: Dropout(p = dropout),
            },
            residual {
                ln_2: LayerNormOf<S::Width>(eps = eps),
                mlp: {
                    c_fc: LinearOf<S::Width, S::Hidden>(init = NORMAL, bias_init = ZEROS),
                    act: Activate(function = activation),
                    c_proj: LinearOf<S::Hidden, S::Width>(init = NORMAL, bias_init = ZEROS),
                },
                Dropout(p = dropout),
            },
        },
        ln_f: LayerNormOf<S::Width>(eps = eps),
    }
}

network! {
    /// GPT-2: learned positions, and blocks that normalise before attention and before a feed-forward layer.
    ///
    /// Options: `tied = true` (the head is the embedding), `activation = Activation::GeluTanh`, `eps = 1e-5`, and
    /// `dropout`, `attention_dropout` and `embedding_dropout`, all 0.
    #[model(
        require(S::Depth > 0),
        options(
            tied: bool = true,
            activation: Activation = Activation::GeluTanh,
            eps: f32 = 1e-5,
            dropout: f32 = 0.0,
            attention_dropout: f32 = 0.0,
            embedding_dropout: f32 = 0.0,
        ),
        tie(lm_head.weight = transformer.wte.weight if tied),
    )]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Gpt2With<Vocab: Dim, Context: Dim, S: Sizes>: [Batch, Seq] of u32 -> [Batch, Seq, Vocab] {
        transformer: Gpt2BodyWith<Vocab, Context, S>(
            activation = activation, eps = eps, dropout = dropout, attention_dropout = attention_dropout,
            embedding_dropout = embedding_dropout,
        ),
        lm_head: LinearOf<S::Width, Vocab>(bias = false, init = NORMAL),
    }
}

impl<Vocab: Dim, Context: Dim, S: Sizes> LanguageModel for Gpt2With<Vocab, Context, S> {
    type Width = S::Width;
    type Vocab = Vocab;

    fn features(&self, tokens: Ids, cx: &Ctx) -> Features<S> {
        self.transformer.forward(tokens, cx)
    }

    fn head(&self) -> &LinearOf<S::Width, Vocab> {
        &self.lm_head
    }

    fn context(&self) -> usize {
        self.transformer.wpe.weight.as_dyn().dims()[0]
    }

    fn is_cacheable(&self) -> bool {
        true
    }
}
