//! Word2Vec's examples: a word, the words around it, and noise.

use crate::data::text::{Corpus, Ids, Mask, Tokenizer};
use crate::data::{Fingerprint, Samples};
use crate::prelude::*;
use crate::{Error, Random, Result};

dims! {
    /// The word to guess, and then the noise words.
    pub Candidates,
}

/// The words around each word, which of those places are filled, and the word itself followed by noise.
pub type WordBatch = (Ids, Mask, Tensor<(Batch, Candidates), u32>);

/// A data set of words from random places in a corpus, each with a context from its own row.
///
/// As in the original program, frequent words are thinned out, each context draws how far it reaches, and noise
/// follows the words' counts to the power 3/4. Special tokens, the unknown one among them, are passed over.
#[derive(Clone, Debug)]
#[must_use]
pub struct WordContexts {
    corpus: Corpus,
    row_ends: Vec<usize>,
    counts: Vec<f64>,
    /// The running sum of each word's weight as noise.
    noise: Vec<f64>,
    /// The chance that each word survives the thinning.
    kept: Vec<f64>,
    window: usize,
    negatives: usize,
}

impl WordContexts {
    /// The contexts in `corpus`, which `tokenizer` made.
    pub fn new(corpus: &Corpus, tokenizer: &Tokenizer) -> Result<Self> {
        let mut counts = vec![0.0; tokenizer.len()];
        for &id in corpus.ids() {
            let stranger =
                || Error::Invalid(format!("the corpus has the id {id}, which the tokenizer lacks"));
            *counts.get_mut(id as usize).ok_or_else(stranger)? += 1.0;
        }
        (0..)
            .zip(&mut counts)
            .filter(|(id, _)| tokenizer.is_special(*id))
            .for_each(|(_, count)| *count = 0.0);
        let is_word = |id: &&u32| counts[**id as usize] > 0.0;
        let has_neighbours = |row| {
            let mut words = corpus.row(row).iter().filter(is_word);
            words.next().is_some_and(|first| words.any(|other| other != first))
        };
        if !(0..corpus.len()).any(has_neighbours) {
            return Err(Error::Invalid(
                "no row of the text has two different words of the vocabulary".into(),
            ));
        }
        let row_ends = running_sums((0..corpus.len()).map(|row| corpus.row(row).len()));
        let noise = running_sums(counts.iter().map(|&count| f64::powf(count, 0.75)));
        let contexts =
            Self { corpus: corpus.clone(), row_ends, counts, noise, kept: vec![], window: 5, negatives: 5 };
        Ok(contexts.subsample(1e-3))
    }

    /// The most words of context on each side. It is 5 unless set.
    #[track_caller]
    pub fn window(self, words: usize) -> Self {
        assert!(words > 0, "window: a context needs at least one word on each side");
        Self { window: words, ..self }
    }

    /// How many noise words go with each word. It is 5 unless set.
    pub fn negatives(self, count: usize) -> Self {
        Self { negatives: count, ..self }
    }

    /// Thins out the words that are well over this share of the text. It is 0.001 unless set, and 1 keeps all.
    #[track_caller]
    pub fn subsample(self, share: f64) -> Self {
        assert!(share > 0.0, "subsample: the share must be positive, but is {share}");
        let threshold = share * self.counts.iter().sum::<f64>();
        let chance = |&count: &f64| match threshold / count {
            f64::INFINITY => 0.0,
            ratio => (ratio.sqrt() + ratio).min(1.0),
        };
        Self { kept: self.counts.iter().map(chance).collect(), ..self }
    }

    fn survives(&self, word: u32, random: &mut Random) -> bool {
        let chance = self.kept[word as usize];
        chance == 1.0 || random.chance(chance)
    }

    /// Draws a word and its context.
    fn draw(&self, random: &mut Random) -> (u32, Vec<u32>) {
        let ids = self.corpus.ids();
        let place = loop {
            let place = random.below(ids.len());
            if self.survives(ids[place], random) {
                break place;
            }
        };
        let row = self.row_ends.partition_point(|&end| end <= place);
        let (before, after) = (
            &ids[self.row_ends[row] - self.corpus.row(row).len()..place],
            &ids[place + 1..self.row_ends[row]],
        );
        let (reach, mut context) = (1 + random.below(self.window), Vec::with_capacity(2 * self.window));
        context.extend(before.iter().rev().filter(|&&word| self.survives(word, random)).take(reach));
        context.extend(after.iter().filter(|&&word| self.survives(word, random)).take(reach));
        (ids[place], context)
    }

    /// Draws any word but `word`.
    fn noise(&self, word: u32, random: &mut Random) -> u32 {
        let total = self.noise[self.noise.len() - 1];
        loop {
            let level = random.between(0.0..total);
            let other = self.noise.partition_point(|&sum| sum <= level) as u32;
            if other != word {
                return other;
            }
        }
    }
}

fn running_sums<T: Copy + Default + std::ops::AddAssign>(values: impl Iterator<Item = T>) -> Vec<T> {
    let add = |sum: &mut T, value| {
        *sum += value;
        Some(*sum)
    };
    values.scan(T::default(), add).collect()
}

impl Dataset for WordContexts {
    type Batch = WordBatch;

    /// As many words as one pass over the thinned text would have.
    fn len(&self) -> usize {
        self.counts.iter().zip(&self.kept).map(|(count, kept)| count * kept).sum::<f64>().ceil() as usize
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        self.corpus.fingerprint(into);
        into.floats(&self.kept.iter().map(|&chance| chance as f32).collect::<Vec<_>>());
        [self.window, self.negatives].iter().chain(rows).for_each(|&count| into.count(count));
    }

    fn batch(&self, samples: &Samples) -> Result<WordBatch> {
        let (rows, width) = (samples.rows().len(), 2 * self.window);
        let (mut contexts, mut mask, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
        for &row in samples.rows() {
            let mut random = samples.random(row);
            let (word, context) = self.draw(&mut random);
            mask.extend((0..width).map(|place| place < context.len()));
            contexts.extend(context);
            contexts.resize(mask.len(), word);
            candidates.push(word);
            candidates.extend((0..self.negatives).map(|_| self.noise(word, &mut random)));
        }
        Ok((
            Tensor::from_vec(contexts, &[rows, width])?,
            Tensor::from_vec(mask, &[rows, width])?,
            Tensor::from_vec(candidates, &[rows, 1 + self.negatives])?,
        ))
    }
}
