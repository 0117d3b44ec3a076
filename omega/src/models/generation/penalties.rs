//! What the tokens so far do to the next one's logits.

use omega_kernels::Array;
use omega_kernels::ops::sampling as kernels;

use super::Generation;
use crate::tape::KernelResult;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Penalties {
    repetition: f32,
    ngram: usize,
    min_tokens: usize,
    banned: Vec<Vec<u32>>,
}

impl Generation {
    /// Makes each token of the prompt and the reply less likely to come again: its logit is divided by `penalty`, or
    /// multiplied if it is negative.
    pub fn repetition_penalty(mut self, penalty: f64) -> Self {
        self.penalties.repetition = penalty as f32;
        self
    }

    /// Never completes an n-gram of `size` tokens that the prompt or the reply has already. 0 allows all.
    pub fn no_repeat_ngram(mut self, size: usize) -> Self {
        self.penalties.ngram = size;
        self
    }

    /// Gives no stop token among the first `count`.
    pub fn min_tokens(mut self, count: usize) -> Self {
        self.penalties.min_tokens = count;
        self
    }

    /// Never completes one of these token sequences.
    pub fn ban(mut self, sequences: impl IntoIterator<Item = Vec<u32>>) -> Self {
        self.penalties.banned.extend(sequences);
        self
    }

    /// Samples only from tokens with at least this share of the top token's probability, after top-p.
    pub fn min_p(mut self, share: f64) -> Self {
        self.sampling.min_p = share;
        self
    }
}

impl Penalties {
    pub const NONE: Self = Self { repetition: 1.0, ngram: 0, min_tokens: 0, banned: Vec::new() };

    pub fn check(&self) -> Result<()> {
        match self.repetition {
            penalty if penalty > 0.0 && penalty.is_finite() => Ok(()),
            penalty => {
                Err(Error::Invalid(format!("the repetition penalty must be above 0, but is {penalty}")))
            }
        }
    }

    /// `tokens` are the prompt and the `generated` ones after it.
    pub fn apply(
        &self,
        logits: &Array,
        tokens: &Array,
        generated: usize,
        stop: &[u32],
    ) -> KernelResult<Array> {
        let early = if generated < self.min_tokens { stop } else { &[] };
        let banned: Vec<_> = self.banned.iter().map(Vec::as_slice).chain(early.chunks(1)).collect();
        let rules = kernels::Penalties { repetition: self.repetition, ngram: self.ngram, banned: &banned };
        kernels::penalize(logits, tokens, rules)
    }
}
