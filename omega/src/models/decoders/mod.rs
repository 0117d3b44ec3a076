//! One decoder for the families that vary Llama's design. A family is a file that translates its `config.json`.

mod checkpoint;
mod gemma3;
mod mistral;
mod qwen;

pub use checkpoint::DecoderFamily;
pub use gemma3::{AnyGemma3, Gemma3};
pub use mistral::{AnyMistral, Mistral};
use omega::data::text::Ids;
use omega::models::LanguageModel;
use omega::models::sizes::{AnyGroupedSizes, Attention, Context, Features, Sizes, Vocab};
use omega::nn::Activation;
use omega::ops::Rotary;
use omega::prelude::*;
pub use qwen::{AnyQwen2, AnyQwen3, Qwen2, Qwen3};

const NORMAL: Initializer = Initializer::Normal(0.02);

/// The decoder of the family `F` that a `config.json` sizes.
pub type AnyDecoder<F> = DecoderWith<F, Vocab, Context, AnyGroupedSizes>;

/// All that sets one decoder apart from another, but for its sizes. The default is Llama's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DecoderSettings {
    /// Whether the head is the embedding.
    pub tied: bool,
    /// Whether embeddings are multiplied by the root of the width.
    pub scaled_embeddings: bool,
    /// The epsilon of every norm.
    pub eps: f32,
    /// Whether norms scale by one plus their weight.
    pub zero_centered_norms: bool,
    /// Whether attention and the feed-forward layer have a norm after them too.
    pub output_norms: bool,
    /// Whether each head's queries and keys have a norm.
    pub qk_norm: bool,
    /// Whether queries, keys and values have a bias.
    pub qkv_bias: bool,
    /// Whether attention's output has one.
    pub out_bias: bool,
    /// The factor of attention's scores, in place of one over the root of a head's width.
    pub attention_scale: Option<f32>,
    /// The rate of dropout on attention's weights.
    pub attention_dropout: f32,
    /// The function of the feed-forward layer's gates.
    pub activation: Activation,
    /// The rotary positions.
    pub rotary: Rotary,
    /// Those of the layers with a sliding window, if they have their own.
    pub sliding_rotary: Option<Rotary>,
    /// Each layer's sliding window. Layers past the end of the list have none.
    pub windows: Vec<Option<usize>>,
}

impl Default for DecoderSettings {
    fn default() -> Self {
        Self {
            tied: false,
            scaled_embeddings: false,
            eps: 1e-6,
            zero_centered_norms: false,
            output_norms: false,
            qk_norm: false,
            qkv_bias: false,
            out_bias: false,
            attention_scale: None,
            attention_dropout: 0.0,
            activation: Activation::Silu,
            rotary: Rotary::new(),
            sliding_rotary: None,
            windows: Vec::new(),
        }
    }
}

impl DecoderSettings {
    fn norm<Width: Dim>(&self, init: &mut Init) -> RmsNormOf<Width> {
        let options = RmsNormOf::<Width>::options().eps(self.eps).zero_centered(self.zero_centered_norms);
        RmsNormOf::init_with(init, options)
    }

    fn attention<S: Sizes>(&self, init: &mut Init, layer: usize) -> Attention<S> {
        let window = self.windows.get(layer).copied().flatten();
        let options = Attention::<S>::options()
            .causal(true)
            .sliding_window(window)
            .rotary(Some(window.and(self.sliding_rotary).unwrap_or(self.rotary)))
            .scale(self.attention_scale)
            .dropout(self.attention_dropout)
            .bias(self.qkv_bias)
            .out_bias(Some(self.out_bias))
            .init(NORMAL)
            .out_init(NORMAL);
        let mut attention = Attention::<S>::init_with(init, options);
        [attention.q_norm, attention.k_norm] = [(); 2].map(|()| self.qk_norm.then(|| self.norm(init)));
        attention
    }
}

/// A block of [`DecoderWith`].
///
/// Options: `settings`, and `layer = 0`, its place among the blocks.
#[model(options(settings: DecoderSettings = DecoderSettings::default(), layer: usize = 0))]
#[derive(Debug)]
#[non_exhaustive]
pub struct DecoderBlock<S: Sizes> {
    /// The norm before attention.
    #[init(|init| settings.norm(init))]
    pub attention_norm: RmsNormOf<S::Width>,
    /// Causal attention.
    #[init(|init| settings.attention::<S>(init, layer))]
    pub self_attn: Attention<S>,
    /// The norm after it.
    #[init(|init| settings.output_norms.then(|| settings.norm(init)))]
    pub attention_output_norm: Option<RmsNormOf<S::Width>>,
    /// The norm before the feed-forward layer.
    #[init(|init| settings.norm(init))]
    pub mlp_norm: RmsNormOf<S::Width>,
    /// The feed-forward layer.
    #[init(activation = settings.activation, init = NORMAL)]
    pub mlp: SwiGluOf<S::Width, S::Hidden>,
    /// The norm after it.
    #[init(|init| settings.output_norms.then(|| settings.norm(init)))]
    pub mlp_output_norm: Option<RmsNormOf<S::Width>>,
}

#[model]
impl<S: Sizes> DecoderBlock<S> {
    fn forward(&self, x: Features<S>, cx: &Ctx) -> Features<S> {
        let attended = self.self_attn.forward(self.attention_norm.forward(x.clone(), cx), cx);
        let x = self.attention_output_norm.forward(attended, cx) + x;
        let mixed = self.mlp.forward(self.mlp_norm.forward(x.clone(), cx), cx);
        self.mlp_output_norm.forward(mixed, cx) + x
    }
}

/// [`DecoderWith`] without its head.
///
/// Options: `settings`.
#[model(options(settings: DecoderSettings = DecoderSettings::default()))]
#[derive(Debug)]
#[non_exhaustive]
pub struct DecoderBodyWith<Vocab: Dim, S: Sizes> {
    /// A vector for each token.
    #[init(init = NORMAL)]
    pub embed_tokens: EmbeddingOf<Vocab, S::Width>,
    /// The blocks.
    #[init(|init| {
        let options = |layer| DecoderBlock::<S>::options().settings(settings.clone()).layer(layer);
        (0..init.size_of::<S::Depth>()).map(|layer| DecoderBlock::init_with(init, options(layer))).collect()
    })]
    pub layers: Vec<DecoderBlock<S>>,
    /// The norm after them.
    #[init(|init| settings.norm(init))]
    pub norm: RmsNormOf<S::Width>,
    #[config(settings.clone())]
    built_with: DecoderSettings,
}

#[model]
impl<Vocab: Dim, S: Sizes> DecoderBodyWith<Vocab, S> {
    fn forward(&self, tokens: Ids, cx: &Ctx) -> Features<S> {
        let mut x = self.embed_tokens.forward(tokens, cx);
        if self.built_with.scaled_embeddings {
            x *= (self.embed_tokens.weight.as_dyn().dims()[1] as f32).sqrt();
        }
        self.norm.forward(self.layers.iter().fold(x, |x, layer| layer.forward(x, cx)), cx)
    }
}

/// A decoder of the family `F`, from `[Batch, Seq]` ids to logits.
///
/// Options: `settings = F::defaults()`.
#[model(
    require(Context > 0, S::Depth > 0),
    options(settings: DecoderSettings = F::defaults()),
    tie(lm_head.weight = model.embed_tokens.weight if settings.tied),
)]
#[derive(Debug)]
#[non_exhaustive]
pub struct DecoderWith<F: DecoderFamily, Vocab: Dim, Context: Dim, S: Sizes> {
    /// All but the head.
    #[init(settings = settings.clone())]
    pub model: DecoderBodyWith<Vocab, S>,
    /// The head.
    #[init(bias = false, init = NORMAL)]
    pub lm_head: LinearOf<S::Width, Vocab>,
    /// The most positions that generation uses.
    #[size(Context)]
    pub context: usize,
}

#[model]
impl<F: DecoderFamily, Vocab: Dim, Context: Dim, S: Sizes> DecoderWith<F, Vocab, Context, S> {
    fn forward(&self, tokens: Ids, cx: &Ctx) -> Tensor<(Batch, Seq, Vocab)> {
        self.lm_head.forward(self.model.forward(tokens, cx), cx)
    }
}

impl<F: DecoderFamily, Vocab: Dim, Context: Dim, S: Sizes> LanguageModel
    for DecoderWith<F, Vocab, Context, S>
{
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
