//! A GPT whose feed-forward layers are sparse mixtures of experts.

use omega::data::text::Ids;
use omega::models::LanguageModel;
use omega::models::sizes::{Attention, Features, FixedSizes, Sizes};
use omega::prelude::*;

const NORMAL: Initializer = Initializer::Normal(0.02);

/// [`MoeGptWith`] fixed sizes, but for its vocabulary.
pub type MoeGptOf<
    Vocab,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const DEPTH: usize,
    const EXPERTS: usize,
    const TOP: usize,
> = MoeGptWith<Vocab, Const<CONTEXT>, FixedSizes<D, HIDDEN, HEADS, DEPTH>, EXPERTS, TOP>;

network! {
    /// [`MoeGptWith`] without its head.
    #[model(options(noisy: bool = true, dropout: f32 = 0.0))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct MoeGptBodyWith<Vocab: Dim, Context: Dim, S: Sizes, const EXPERTS: usize, const TOP: usize>:
        [Batch, Seq] of u32 -> [Batch, Seq, S::Width]
    {
        tokens: EmbeddingOf<Vocab, S::Width>(init = NORMAL),
        positions: LearnedPositionsOf<Context, S::Width>,
        blocks: repeat S::Depth {
            residual {
                norm1: LayerNormOf<S::Width>,
                attention: Attention<S>(causal = true, init = NORMAL, out_init = NORMAL),
                Dropout(p = dropout),
            },
            residual {
                norm2: LayerNormOf<S::Width>,
                mixture: MixtureOfExpertsOf<S::Width, SwiGluOf<S::Width, S::Hidden>, EXPERTS, TOP>(
                    noisy = noisy, init = NORMAL, expert = |options| options.init(NORMAL),
                ),
                Dropout(p = dropout),
            },
        },
        norm: LayerNormOf<S::Width>,
    }
}

network! {
    /// A GPT in which each token runs `TOP` of each block's `EXPERTS` SwiGLU layers.
    ///
    /// Train it with a little [`load_balance`](crate::nn::load_balance) added to the loss, or a few experts take all the tokens:
    /// `trainer.extra_loss(|_, cx| 0.01 * load_balance(&cx.take_reports()))`.
    ///
    /// Options: `noisy = true` (whether training adds noise to the routing) and `dropout = 0.0`.
    #[model(require(S::Depth > 0), options(noisy: bool = true, dropout: f32 = 0.0))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct MoeGptWith<Vocab: Dim, Context: Dim, S: Sizes, const EXPERTS: usize, const TOP: usize>:
        [Batch, Seq] of u32 -> [Batch, Seq, Vocab]
    {
        body: MoeGptBodyWith<Vocab, Context, S, EXPERTS, TOP>(noisy = noisy, dropout = dropout),
        head: LinearOf<S::Width, Vocab>(bias = false, init = NORMAL),
    }
}

impl<Vocab: Dim, Context: Dim, S: Sizes, const EXPERTS: usize, const TOP: usize> LanguageModel
    for MoeGptWith<Vocab, Context, S, EXPERTS, TOP>
{
    type Width = S::Width;
    type Vocab = Vocab;

    fn features(&self, tokens: Ids, cx: &Ctx) -> Features<S> {
        self.body.forward(tokens, cx)
    }

    fn head(&self) -> &LinearOf<S::Width, Vocab> {
        &self.head
    }

    fn context(&self) -> usize {
        self.body.positions.weight.as_dyn().dims()[0]
    }

    fn is_cacheable(&self) -> bool {
        true
    }
}
