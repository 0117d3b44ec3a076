//! A GPT whose feed-forward layers are sparse mixtures of experts.

use omega::data::text::Ids;
use omega::models::LanguageModel;
use omega::prelude::*;

const NORMAL: Initializer = Initializer::Normal(0.02);

network! {
    /// [`MoeGptOf`] without its head.
    #[model(options(noisy: bool = true, dropout: f32 = 0.0))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct MoeGptBody<
        Vocab: Dim, const CONTEXT: usize, const D: usize, const HIDDEN: usize,
        const HEADS: usize, const DEPTH: usize, const EXPERTS: usize, const TOP: usize,
    >: [Batch, Seq] of u32 -> [Batch, Seq, D] {
        tokens: EmbeddingOf<Vocab, dim![D]>(init = NORMAL),
        positions: LearnedPositions<CONTEXT, D>,
        blocks: repeat DEPTH {
            residual {
                norm1: LayerNorm<D>,
                attention: MultiheadAttention<D, HEADS>(causal = true, init = NORMAL, out_init = NORMAL),
                Dropout(p = dropout),
            },
            residual {
                norm2: LayerNorm<D>,
                mixture: MixtureOfExperts<D, SwiGlu<D, HIDDEN>, EXPERTS, TOP>(
                    noisy = noisy, init = NORMAL, expert = |options| options.init(NORMAL),
                ),
                Dropout(p = dropout),
            },
        },
        norm: LayerNorm<D>,
    }
}

network! {
    /// A GPT in which each token runs `TOP` of each block's `EXPERTS` SwiGLU layers.
    ///
    /// Train it with a little [`load_balance`](crate::nn::load_balance) added to the loss, or a few experts take all the tokens:
    /// `trainer.extra_loss(|_, cx| 0.01 * load_balance(&cx.take_reports()))`.
    ///
    /// Options: `noisy = true` (whether training adds noise to the routing) and `dropout = 0.0`.
    #[model(require(DEPTH > 0), options(noisy: bool = true, dropout: f32 = 0.0))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct MoeGptOf<
        Vocab: Dim, const CONTEXT: usize, const D: usize, const HIDDEN: usize,
        const HEADS: usize, const DEPTH: usize, const EXPERTS: usize, const TOP: usize,
    >: [Batch, Seq] of u32 -> [Batch, Seq, Vocab] {
        body: MoeGptBody<Vocab, CONTEXT, D, HIDDEN, HEADS, DEPTH, EXPERTS, TOP>(noisy = noisy, dropout = dropout),
        head: LinearOf<dim![D], Vocab>(bias = false, init = NORMAL),
    }
}

impl<
    Vocab: Dim,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const DEPTH: usize,
    const EXPERTS: usize,
    const TOP: usize,
> LanguageModel for MoeGptOf<Vocab, CONTEXT, D, HIDDEN, HEADS, DEPTH, EXPERTS, TOP>
{
    type Width = Const<D>;
    type Vocab = Vocab;

    fn features(&self, tokens: Ids, cx: &Ctx) -> Tensor<shape![Batch, Seq, D]> {
        self.body.forward(tokens, cx)
    }

    fn head(&self) -> &LinearOf<Const<D>, Vocab> {
        &self.head
    }

    fn context(&self) -> usize {
        CONTEXT
    }

    fn is_cacheable(&self) -> bool {
        true
    }
}
