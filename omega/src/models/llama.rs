//! Llama, and the models that share its design.

use omega::data::text::Ids;
use omega::models::LanguageModel;
use omega::models::sizes::{AnyGroupedSizes, Attention, Context, Features, FixedSizes, Sizes, Vocab};
use omega::ops::Rotary;
use omega::prelude::*;

const NORMAL: Initializer = Initializer::Normal(0.02);

/// The Llama that a `config.json` sizes.
pub type AnyLlama = LlamaWith<Vocab, Context, AnyGroupedSizes>;
/// [`LlamaWith`] fixed sizes.
pub type Llama<
    const VOCAB: usize,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const KEY_HEADS: usize,
    const DEPTH: usize,
> = LlamaOf<Const<VOCAB>, CONTEXT, D, HIDDEN, HEADS, KEY_HEADS, DEPTH>;
/// [`Llama`] with an axis type for its vocabulary.
pub type LlamaOf<
    Vocab,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const KEY_HEADS: usize,
    const DEPTH: usize,
> = LlamaWith<Vocab, Const<CONTEXT>, FixedSizes<D, HIDDEN, HEADS, DEPTH, KEY_HEADS>>;
/// [`LlamaOf`] without its head.
pub type LlamaBody<
    Vocab,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const KEY_HEADS: usize,
    const DEPTH: usize,
> = LlamaBodyWith<Vocab, FixedSizes<D, HIDDEN, HEADS, DEPTH, KEY_HEADS>>;
/// The sizes of `HuggingFaceTB/SmolLM2-135M` and its `-Instruct`.
pub type SmolLm2Small = Llama<49_152, 8192, 576, 1536, 9, 3, 30>;
/// The sizes of `HuggingFaceTB/SmolLM2-360M` and its `-Instruct`.
pub type SmolLm2Medium = Llama<49_152, 8192, 960, 2560, 15, 5, 32>;
/// The sizes of `HuggingFaceTB/SmolLM2-1.7B` and its `-Instruct`.
pub type SmolLm2Large = Llama<49_152, 8192, 2048, 8192, 32, 32, 24>;

network! {
    /// [`LlamaWith`] without its head, and with its other options.
    #[model(options(
        rotary: Rotary = Rotary::new(),
        eps: f32 = 1e-6,
        attention_bias: bool = false,
        mlp_bias: bool = false,
        attention_dropout: f32 = 0.0,
    ))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct LlamaBodyWith<Vocab: Dim, S: Sizes>: [Batch, Seq] of u32 -> [Batch, Seq, S::Width] {
        embed_tokens: EmbeddingOf<Vocab, S::Width>(init = NORMAL),
        layers: repeat S::Depth {
            residual {
                input_layernorm: RmsNormOf<S::Width>(eps = eps),
                self_attn: Attention<S>(
                    causal = true, rotary = Some(rotary), bias = attention_bias, dropout = attention_dropout,
                    init = NORMAL, out_init = NORMAL,
                ),
            },
            residual {
                post_attention_layernorm: RmsNormOf<S::Width>(eps = eps),
                mlp: SwiGluOf<S::Width, S::Hidden>(bias = mlp_bias, init = NORMAL),
            },
        },
        norm: RmsNormOf<S::Width>(eps = eps),
    }
}

network! {
    /// Llama: RMS norms, rotary positions, grouped-query attention and SwiGLU.
    ///
    /// Options: `tied = false` (whether the head is the embedding), `rotary = Rotary::new()`, `eps = 1e-6`,
    /// `attention_bias = false`, `mlp_bias = false` and `attention_dropout = 0.0`.
    #[model(
        require(Context > 0, S::Depth > 0),
        options(
            tied: bool = false,
            rotary: Rotary = Rotary::new(),
            eps: f32 = 1e-6,
            attention_bias: bool = false,
            mlp_bias: bool = false,
            attention_dropout: f32 = 0.0,
        ),
        tie(lm_head.weight = model.embed_tokens.weight if tied),
    )]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct LlamaWith<Vocab: Dim, Context: Dim, S: Sizes>: [Batch, Seq] of u32 -> [Batch, Seq, Vocab] {
        model: LlamaBodyWith<Vocab, S>(
            rotary = rotary, eps = eps, attention_bias = attention_bias, mlp_bias = mlp_bias,
            attention_dropout = attention_dropout,
        ),
        lm_head: LinearOf<S::Width, Vocab>(bias = false, init = NORMAL),
        /// The most positions that generation uses.
        #[size(Context)]
        context: usize,
    }
}

impl<Vocab: Dim, Context: Dim, S: Sizes> LanguageModel for LlamaWith<Vocab, Context, S> {
    type Width = S::Width;
    type Vocab = Vocab;

    fn features(&self, tokens: Ids, cx: &Ctx) -> Features<S> {
        self.model.forward(tokens, cx)
    }

    fn head(&self) -> &LinearOf<S::Width, Vocab> {
        &self.lm_head
    }

    fn context(&self) -> usize {
        self.context
    }

    fn is_cacheable(&self) -> bool {
        true
    }
}
