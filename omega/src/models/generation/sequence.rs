//! The tokens of one sequence on the model's device, and the passes that give its next logits.

use super::{Generation, Predictor};
use crate::data::text::Ids;
use crate::module::{CacheOptions, Past};
use crate::nn::KvCache;
use crate::{Ctx, DType, DynTensor, Result};

pub(super) struct Sequence {
    /// The prompt, and then the new tokens.
    pub tokens: DynTensor,
    /// The first of `tokens` that the model still sees.
    window_start: usize,
    past: Past,
    chunk: usize,
    cache_dtype: DType,
}

impl Sequence {
    pub fn new(model: &Predictor<'_>, prompt: &[u32], settings: &Generation) -> Result<Self> {
        Ok(Self {
            tokens: DynTensor::from_slice(prompt, &[prompt.len()], model.device)?,
            window_start: prompt.len().saturating_sub(model.context),
            past: Past::new(),
            chunk: settings.prompt_chunk,
            cache_dtype: settings.cache_dtype,
        })
    }

    /// Takes what `earlier` has cached of the first `shared` tokens, which both have. It gives how many that is.
    pub fn inherit(&mut self, earlier: Self, shared: usize, model: &Predictor<'_>) -> usize {
        let is_alike =
            (self.window_start, earlier.window_start, self.cache_dtype) == (0, 0, earlier.cache_dtype);
        if is_alike && !earlier.past.is_empty() && model.caches(&earlier.past) {
            // The last token is run again, for its logits.
            let len = shared.min(self.tokens.len() - 1);
            self.past = earlier.past.truncated(len, KvCache::truncate).unwrap_or_default();
        }
        self.past.len()
    }

    /// A copy, which shares the cache until either is written. A state that cannot be copied is computed again.
    pub fn fork(&self) -> Self {
        let past = self.past.copied::<KvCache>().or_else(|| self.past.copied::<Option<Vec<DynTensor>>>());
        Self { tokens: self.tokens.clone(), past: past.unwrap_or_default(), ..*self }
    }

    /// `token` is a list of one.
    pub fn push(&mut self, token: &DynTensor) {
        self.tokens = DynTensor::concat(&[&self.tokens, token], 0);
    }

    /// The logits after each sequence. Those that lack only their last token share one pass over the weights.
    pub fn next_logits(model: &Predictor<'_>, sequences: Vec<&mut Self>) -> Vec<DynTensor> {
        let (mut logits, mut joined, is_batch) = (Vec::new(), Vec::new(), sequences.len() > 1);
        for sequence in sequences {
            sequence.prepare(model);
            let joins = is_batch && sequence.unseen().len() == 1 && sequence.past.can_share_pass();
            logits.push((!joins).then(|| sequence.logits_alone(model)));
            joined.extend(joins.then_some(sequence));
        }
        let shared = (!joined.is_empty()).then(|| {
            let unseen: Vec<_> = joined.iter().map(|sequence| sequence.unseen()).collect();
            let tokens = Ids::wrap(DynTensor::stack(&Vec::from_iter(&unseen), 0));
            let mut pasts: Vec<_> = joined.into_iter().map(|sequence| &mut sequence.past).collect();
            let pass = |cx: &Ctx| model.model.untyped_features(tokens, cx);
            model.last_logits(&Past::advance_rows(&mut pasts, 1, &Ctx::eval().no_grad(), pass))
        });
        let mut rows = shared.iter().flat_map(|all| (0..all.raw_size(0)).map(|row| all.select(0, row)));
        logits.into_iter().filter_map(|own| own.or_else(|| rows.next())).collect()
    }

    /// A long prompt is run in chunks, so that only the cache grows with its length.
    fn logits_alone(&mut self, model: &Predictor<'_>) -> DynTensor {
        loop {
            let unseen = self.unseen();
            let count = if model.may_cache() { unseen.len().min(self.chunk) } else { unseen.len() };
            let tokens = Ids::wrap(unseen.narrow(0, 0, count).unsqueeze(0));
            let pass = |cx: &Ctx| model.model.untyped_features(tokens, cx);
            let features = self.past.advance(count, &Ctx::eval().no_grad(), pass);
            if count == unseen.len() {
                return model.last_logits(&features).select(0, 0);
            }
            self.prepare(model);
        }
    }

    fn unseen(&self) -> DynTensor {
        let seen = self.window_start + self.past.len();
        self.tokens.narrow(0, seen, self.tokens.len() - seen)
    }

    /// Drops a past that the next pass cannot continue.
    fn prepare(&mut self, model: &Predictor<'_>) {
        let len = self.tokens.len();
        if len - self.window_start > model.context {
            // What is cached depends on its position, so the half that stays must be run again.
            self.window_start = len - model.context.div_ceil(2);
            self.past = Past::new();
        } else if !self.past.is_empty() && !model.caches(&self.past) {
            self.past = Past::new();
        }
        let dtype = Some(self.cache_dtype).filter(|&dtype| dtype != DType::F32);
        self.past.set_options(CacheOptions { dtype, sequence_len: len - self.window_start });
    }
}
