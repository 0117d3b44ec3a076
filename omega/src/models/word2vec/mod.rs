//! Word vectors, learned by telling a word from noise by the words around it.

mod contexts;

pub use contexts::{Candidates, WordBatch, WordContexts};

use crate::prelude::*;

/// [`Word2VecOf`] with fixed sizes.
pub type Word2Vec<const VOCAB: usize, const D: usize> = Word2VecOf<Const<VOCAB>, Const<D>>;

/// Word2Vec with negative sampling. Train it on [`WordContexts`] with either loss:
/// `Trainer::custom(&mut model, Adam::new(1e-2), Word2Vec::skip_gram_loss)`.
///
/// A step updates both tables whole, so a large vocabulary wants a large batch: about a tenth of its size.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct Word2VecOf<Vocab: Dim, D: Dim> {
    /// Each word as part of a context. These are the word vectors.
    #[init(init = Initializer::Normal(0.02))]
    pub input: EmbeddingOf<Vocab, D>,
    /// Each word as something to be guessed.
    #[init(init = Initializer::Constant(0.0))]
    pub output: EmbeddingOf<Vocab, D>,
}

impl<Vocab: Dim, D: Dim> Word2VecOf<Vocab, D> {
    /// The mean loss of guessing the word from each word of its context alone.
    pub fn skip_gram_loss(&self, (context, mask, candidates): &WordBatch, cx: &Ctx) -> Tensor<()> {
        self.guess(&self.input.forward(context.clone(), cx), &mask.cast(), candidates, cx)
    }

    /// The mean loss of guessing the word from the average of its context.
    pub fn cbow_loss(&self, (context, mask, candidates): &WordBatch, cx: &Ctx) -> Tensor<()> {
        let present = mask.cast::<f32>();
        let shares = &present / present.sum_keep(Seq).clamp(1.0, f32::INFINITY);
        let average = shares.unsqueeze(At::<1>).matmul(&self.input.forward(context.clone(), cx));
        self.guess(&average.rename(At::<1>, Seq), &present.max_keep(Seq).rename(At::<1>, Seq), candidates, cx)
    }

    /// How badly the `clues` that are `present` tell the first of a row's candidates from the others.
    fn guess(
        &self,
        clues: &Tensor<(Batch, Seq, D)>,
        present: &Tensor<(Batch, Seq)>,
        candidates: &Tensor<(Batch, Candidates), u32>,
        cx: &Ctx,
    ) -> Tensor<()> {
        let scores = clues.matmul(&self.output.forward(candidates.clone(), cx).transpose());
        // The word itself costs softplus(-score), which is softplus(score) - score.
        let losses = scores.softplus().sum(Last) - scores.select(Last, 0);
        (losses * present).sum_all() / present.sum_all().clamp(1.0, f32::INFINITY)
    }

    /// The word vectors, scaled to length 1.
    pub fn vectors(&self) -> Tensor<(Vocab, D)> {
        let vectors = self.input.weight.value();
        &vectors / vectors.square().sum_keep(At::<1>).sqrt().clamp(f32::MIN_POSITIVE, f32::INFINITY)
    }

    /// The `count` other words that are most like `word`, with their cosine similarities, the nearest first.
    #[track_caller]
    pub fn nearest(&self, word: u32, count: usize) -> Vec<(u32, f32)> {
        let vectors = self.vectors().into_dyn();
        let similarities = vectors.narrow(0, word as usize, 1).matmul(&vectors.transpose());
        let (values, words) = similarities.topk(1, vectors.size(0).min(count.saturating_add(1)));
        let found = words.to_vec().into_iter().zip(values.to_vec());
        found.filter(|&(other, _)| other != word).take(count).collect()
    }
}
