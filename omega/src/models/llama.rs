//! Llama, and the models that share its design.

use omega::data::text::Ids;
use omega::models::LanguageModel;
use omega::ops::Rotary;
use omega::prelude::*;

const NORMAL: Initializer = Initializer::Normal(0.02);

/// [`LlamaOf`] with a fixed vocabulary.
pub type Llama<
    const VOCAB: usize,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const KEY_HEADS: usize,
    const DEPTH: usize,
> = LlamaOf<Const<VOCAB>, CONTEXT, D, HIDDEN, HEADS, KEY_HEADS, DEPTH>;
/// The sizes of `HuggingFaceTB/SmolLM2-135M` and its `-Instruct`.
pub type SmolLm2Small = Llama<49_152, 8192, 576, 1536, 9, 3, 30>;
/// The sizes of `HuggingFaceTB/SmolLM2-360M` and its `-Instruct`.
pub type SmolLm2Medium = Llama<49_152, 8192, 960, 2560, 15, 5, 32>;
/// The sizes of `HuggingFaceTB/SmolLM2-1.7B` and its `-Instruct`.
pub type SmolLm2Large = Llama<49_152, 8192, 2048, 8192, 32, 32, 24>;

network! {
    /// [`LlamaOf`] without its head, and with its other options.
    #[model(options(
        rotary: Rotary = Rotary::new(),
        eps: f32 = 1e-6,
        attention_bias: bool = false,
        mlp_bias: bool = false,
        attention_dropout: f32 = 0.0,
    ))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct LlamaBody<
        Vocab: Dim, const D: usize, const HIDDEN: usize,
        const HEADS: usize, const KEY_HEADS: usize, const DEPTH: usize,
    >: [Batch, Seq] of u32 -> [Batch, Seq, D] {
        embed_tokens: EmbeddingOf<Vocab, dim![D]>(init = NORMAL),
        layers: repeat DEPTH {
            residual {
                input_layernorm: RmsNorm<D>(eps = eps),
                self_attn: MultiheadAttention<D, HEADS, KEY_HEADS>(
                    causal = true, rotary = Some(rotary), bias = attention_bias, dropout = attention_dropout,
                    init = NORMAL, out_init = NORMAL,
                ),
            },
            residual {
                post_attention_layernorm: RmsNorm<D>(eps = eps),
                mlp: SwiGlu<D, HIDDEN>(bias = mlp_bias, init = NORMAL),
            },
        },
        norm: RmsNorm<D>(eps = eps),
    }
}

network! {
    /// Llama: RMS norms, rotary positions, grouped-query attention and SwiGLU.
    ///
    /// Options: `tied = false` (whether the head is the embedding), `rotary = Rotary::new()`, `eps = 1e-6`,
    /// `attention_bias = false`, `mlp_bias = false` and `attention_dropout = 0.0`.
    #[model(
        require(DEPTH > 0),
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
    pub struct LlamaOf<
        Vocab: Dim, const CONTEXT: usize, const D: usize, const HIDDEN: usize,
        const HEADS: usize, const KEY_HEADS: usize, const DEPTH: usize,
    >: [Batch, Seq] of u32 -> [Batch, Seq, Vocab] {
        model: LlamaBody<Vocab, D, HIDDEN, HEADS, KEY_HEADS, DEPTH>(
            rotary = rotary, eps = eps, attention_bias = attention_bias, mlp_bias = mlp_bias,
            attention_dropout = attention_dropout,
        ),
        lm_head: LinearOf<dim![D], Vocab>(bias = false, init = NORMAL),
    }
}

impl<
    Vocab: Dim,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const KEY_HEADS: usize,
    const DEPTH: usize,
> LanguageModel for LlamaOf<Vocab, CONTEXT, D, HIDDEN, HEADS, KEY_HEADS, DEPTH>
{
    type Width = Const<D>;
    type Vocab = Vocab;

    fn features(&self, tokens: Ids, cx: &Ctx) -> Tensor<shape![Batch, Seq, D]> {
        self.model.forward(tokens, cx)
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
