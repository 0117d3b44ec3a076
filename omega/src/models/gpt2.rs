//! GPT-2.

use omega::data::text::Ids;
use omega::models::LanguageModel;
use omega::nn::{Activate, Activation};
use omega::prelude::*;

const NORMAL: Initializer = Initializer::Normal(0.02);
const ZEROS: Initializer = Initializer::Zeros;

/// [`Gpt2Of`] with a fixed vocabulary.
pub type Gpt2<
    const VOCAB: usize,
    const CONTEXT: usize,
    const D: usize,
    const HEADS: usize,
    const DEPTH: usize,
> = Gpt2Of<Const<VOCAB>, CONTEXT, D, HEADS, DEPTH>;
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
    /// [`Gpt2Of`] without its head, and with its other options.
    #[model(options(
        activation: Activation = Activation::GeluTanh,
        eps: f32 = 1e-5,
        dropout: f32 = 0.0,
        attention_dropout: f32 = 0.0,
        embedding_dropout: f32 = 0.0,
    ))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct Gpt2Body<Vocab: Dim, const CONTEXT: usize, const D: usize, const HEADS: usize, const DEPTH: usize>:
        [Batch, Seq] of u32 -> [Batch, Seq, D]
    {
        wte: EmbeddingOf<Vocab, dim![D]>(init = NORMAL),
        wpe: LearnedPositions<CONTEXT, D>,
        drop: Dropout(p = embedding_dropout),
        h: repeat DEPTH {
            residual {
                ln_1: LayerNorm<D>(eps = eps),
                attn: MultiheadAttention<D, HEADS>(
                    causal = true, dropout = attention_dropout, init = NORMAL, out_init = NORMAL,
                ),
                drop: Dropout(p = dropout),
            },
            residual {
                ln_2: LayerNorm<D>(eps = eps),
                mlp: {
                    c_fc: LinearOf<dim![D], dim![4 * D]>(init = NORMAL, bias_init = ZEROS),
                    act: Activate(function = activation),
                    c_proj: LinearOf<dim![4 * D], dim![D]>(init = NORMAL, bias_init = ZEROS),
                },
                Dropout(p = dropout),
            },
        },
        ln_f: LayerNorm<D>(eps = eps),
    }
}

network! {
    /// GPT-2: learned positions, and blocks that normalise before attention and before a feed-forward layer.
    ///
    /// Options: `tied = true` (the head is the embedding), `activation = Activation::GeluTanh`, `eps = 1e-5`, and
    /// `dropout`, `attention_dropout` and `embedding_dropout`, all 0.
    #[model(
        require(DEPTH > 0),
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
    pub struct Gpt2Of<Vocab: Dim, const CONTEXT: usize, const D: usize, const HEADS: usize, const DEPTH: usize>:
        [Batch, Seq] of u32 -> [Batch, Seq, Vocab]
    {
        transformer: Gpt2Body<Vocab, CONTEXT, D, HEADS, DEPTH>(
            activation = activation, eps = eps, dropout = dropout, attention_dropout = attention_dropout,
            embedding_dropout = embedding_dropout,
        ),
        lm_head: LinearOf<dim![D], Vocab>(bias = false, init = NORMAL),
    }
}

impl<Vocab: Dim, const CONTEXT: usize, const D: usize, const HEADS: usize, const DEPTH: usize> LanguageModel
    for Gpt2Of<Vocab, CONTEXT, D, HEADS, DEPTH>
{
    type Width = Const<D>;
    type Vocab = Vocab;

    fn features(&self, tokens: Ids, cx: &Ctx) -> Tensor<shape![Batch, Seq, D]> {
        self.transformer.forward(tokens, cx)
    }

    fn head(&self) -> &LinearOf<Const<D>, Vocab> {
        &self.lm_head
    }

    fn context(&self) -> usize {
        CONTEXT
    }

    fn is_cacheable(&self) -> bool {
        true
    }
}
