//! The transformer that maps one sequence to another.

use omega::data::text::Ids;
use omega::models::sizes::{Features, FixedSizes, Sizes};
use omega::module::Past;
use omega::nn::AttentionMask;
use omega::prelude::*;

/// Rows of tokens, and a mask that is false on their padding.
type Source = (Ids, Tensor<shape![Batch, Seq], bool>);
/// The encoder's output, and which of its positions may be seen.
type Memory<S> = (Features<S>, AttentionMask<Batch, Seq, Seq>);

/// [`EncoderDecoderWith`] fixed sizes, but for its vocabularies.
pub type EncoderDecoderOf<
    SourceVocab,
    TargetVocab,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const DEPTH: usize,
> = EncoderDecoderWith<SourceVocab, TargetVocab, FixedSizes<D, HIDDEN, HEADS, DEPTH>>;

/// An encoder and a decoder of `S::Depth` blocks each, with sinusoidal positions and norms first.
///
/// Its input is `((source, mask), target)`, and it scores the token after each of the target's.
///
/// Options: `dropout = 0.1`.
#[model(require(S::Depth > 0), options(dropout: f32 = 0.1))]
#[derive(Debug)]
#[non_exhaustive]
pub struct EncoderDecoderWith<SourceVocab: Dim, TargetVocab: Dim, S: Sizes> {
    /// A vector for each token of the source.
    pub source_tokens: EmbeddingOf<SourceVocab, S::Width>,
    /// One for each token of the target.
    pub target_tokens: EmbeddingOf<TargetVocab, S::Width>,
    /// What both get added.
    pub positions: SinusoidalPositions,
    /// The encoder's blocks.
    #[init(repeat = S::Depth, norm_first = true, dropout = dropout)]
    pub encoder: Vec<TransformerEncoderLayerWith<S::Width, S::Heads, S::Hidden, S::KeyHeads, S::HeadWidth>>,
    /// The norm after them.
    pub encoder_norm: LayerNormOf<S::Width>,
    /// The decoder's blocks.
    #[init(repeat = S::Depth, norm_first = true, dropout = dropout)]
    pub decoder: Vec<TransformerDecoderLayerWith<S::Width, S::Heads, S::Hidden, S::KeyHeads, S::HeadWidth>>,
    /// The norm after them.
    pub decoder_norm: LayerNormOf<S::Width>,
    /// The scores of the target's tokens.
    pub head: LinearOf<S::Width, TargetVocab>,
}

#[model]
impl<SourceVocab: Dim, TargetVocab: Dim, S: Sizes> EncoderDecoderWith<SourceVocab, TargetVocab, S> {
    fn forward(&self, (source, target): (Source, Ids), cx: &Ctx) -> Tensor<shape![Batch, Seq, TargetVocab]> {
        self.decode(target, &self.encode(source, cx), cx)
    }

    /// Greedy decoding: the tokens for each row of `source`, from after `start` until before `end`, or
    /// `max_len` of them. The source is encoded once, and each step runs only its own token.
    pub fn translate(&self, source: Source, start: u32, end: u32, max_len: usize) -> Vec<Vec<u32>> {
        let (cx, rows) = (Ctx::eval().no_grad(), source.0.size(Batch));
        let mut last = Ids::full(&[rows, 1], start).to(source.0.device());
        let (memory, mut past) = (self.encode(source, &cx), Past::new());
        let (mut outputs, mut have_ended) = (vec![Vec::new(); rows], vec![false; rows]);
        while past.len() < max_len && have_ended.contains(&false) {
            last = past.advance(1, &cx, |cx| self.decode(last, &memory, cx)).argmax(Last);
            for (row, token) in last.to_vec().into_iter().enumerate() {
                have_ended[row] |= token == end;
                outputs[row].extend((!have_ended[row]).then_some(token));
            }
        }
        outputs
    }

    fn encode(&self, (tokens, real): Source, cx: &Ctx) -> Memory<S> {
        let (x, mask) = (self.source_tokens.forward(tokens, cx), AttentionMask::visible_keys(&real));
        // A source starts at its first token, wherever the padding is.
        let started = real.cast::<i64>().cumsum(Seq).gt(0).cast::<i64>();
        let table = self.positions.forward(x.zeros_like().sum_keep(Batch), cx).sum(At::<0>);
        let x = x + (started.cumsum(Seq) - &started).cast::<u32>().embedding(&table);
        let x = self.encoder.iter().fold(x, |x, block| block.forward_with(x, Some(&mask), None, cx));
        (self.encoder_norm.forward(x, cx), mask)
    }

    fn decode(
        &self,
        tokens: Ids,
        (memory, mask): &Memory<S>,
        cx: &Ctx,
    ) -> Tensor<shape![Batch, Seq, TargetVocab]> {
        let x = self.positions.forward(self.target_tokens.forward(tokens, cx), cx);
        let x =
            self.decoder.iter().fold(x, |x, block| block.forward_with(x, memory, None, Some(mask), None, cx));
        self.head.forward(self.decoder_norm.forward(x, cx), cx)
    }
}
