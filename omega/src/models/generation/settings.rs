//! The settings of a generation.

use omega_kernels::ops::sampling::Sampling;

use super::beams::Beams;
use super::penalties::Penalties;
use crate::data::text::Tokenizer;
use crate::{DType, Error, Result};

/// How many tokens to generate, and how to choose them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Generation {
    pub(super) max_tokens: usize,
    pub(super) sampling: Sampling,
    pub(super) penalties: Penalties,
    pub(super) seed: u64,
    pub(super) stop: Vec<u32>,
    pub(super) is_sliding: bool,
    pub(super) stop_strings: Vec<String>,
    /// What decodes the reply for them.
    pub(super) tokenizer: Option<Tokenizer>,
    pub(super) log_probs: Option<usize>,
    pub(super) beams: Beams,
    pub(super) batch_size: usize,
    pub(super) prompt_chunk: usize,
    pub(super) cache_dtype: DType,
}

impl Generation {
    /// Up to `max_tokens`, each sampled from the model's own distribution, from seed 0.
    pub fn new(max_tokens: usize) -> Self {
        Self {
            max_tokens,
            sampling: Sampling::PLAIN,
            penalties: Penalties::NONE,
            seed: 0,
            stop: Vec::new(),
            is_sliding: false,
            stop_strings: Vec::new(),
            tokenizer: None,
            log_probs: None,
            beams: Beams::ONE,
            batch_size: 16,
            prompt_chunk: 512,
            cache_dtype: DType::F32,
        }
    }

    /// Greedy decoding: always takes the argmax. It is a temperature of 0.
    pub fn greedy(self) -> Self {
        self.temperature(0.0)
    }

    /// Divides the logits by this, so that less than 1 favours likely tokens.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.sampling.temperature = temperature;
        self
    }

    /// Samples only from the `count` most probable tokens.
    pub fn top_k(mut self, count: usize) -> Self {
        self.sampling.top_k = count;
        self
    }

    /// Nucleus sampling: samples only from the fewest tokens that have this probability together, after temperature and top-k.
    pub fn top_p(mut self, probability: f64) -> Self {
        self.sampling.top_p = probability;
        self
    }

    /// Seeds the sampling.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Ends with any of these tokens, which is the last one given.
    pub fn stop(mut self, tokens: impl IntoIterator<Item = u32>) -> Self {
        self.stop.extend(tokens);
        self
    }

    /// Goes on past the context by forgetting: a long prompt is cut to its end, and a full context to its newer half.
    pub fn sliding(self) -> Self {
        Self { is_sliding: true, ..self }
    }

    /// Ends with the token that completes one of these strings in the reply. The text ends before that string.
    pub fn stop_strings(
        mut self,
        tokenizer: &Tokenizer,
        strings: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        for string in strings.into_iter().map(Into::into) {
            // A special token has no text to be found in.
            self.stop.extend(tokenizer.id(&string).filter(|&id| tokenizer.is_special(id)));
            self.stop_strings.push(string);
            self.tokenizer = Some(tokenizer.clone());
        }
        self
    }

    /// Keeps each token's log-probability, and the `top` most probable tokens at its step.
    pub fn log_probs(self, top: usize) -> Self {
        Self { log_probs: Some(top), ..self }
    }

    /// How many prompts [`generate_batch`](super::LanguageModel::generate_batch) works on at once. It is 16 unless set.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// How many of a prompt's tokens go through the model at once. It is 512 unless set.
    pub fn prompt_chunk(self, prompt_chunk: usize) -> Self {
        Self { prompt_chunk, ..self }
    }

    /// Rounds the cached keys and values to `F16` or `Bf16`, which halves their memory.
    pub fn cache_dtype(self, cache_dtype: DType) -> Self {
        Self { cache_dtype, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.sampling.check()?;
        self.penalties.check()?;
        let (dtype, power) = (self.cache_dtype, self.beams.length_penalty);
        let counts = [
            (self.beams.count, "number of beams"),
            (self.batch_size, "batch size"),
            (self.prompt_chunk, "prompt's chunk"),
        ];
        Err(Error::Invalid(match counts.iter().find(|(count, _)| *count == 0) {
            Some((_, name)) => format!("the {name} must be at least 1, but is 0"),
            _ if !power.is_finite() => format!("the length penalty must be finite, but is {power}"),
            _ if self.stop_strings.iter().any(String::is_empty) => "a stop string is empty".into(),
            _ if !matches!(dtype, DType::F32 | DType::F16 | DType::Bf16) => {
                format!("the cache holds f32, f16 or bf16, but not {dtype}")
            }
            _ => return Ok(()),
        }))
    }
}
