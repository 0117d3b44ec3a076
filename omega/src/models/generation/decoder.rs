//! The steps of a generation. The sequence and the choice of each token stay on the model's device.

use omega_kernels::ops::sampling::sample;

use super::{Finish, Generation, Predictor, cache_check};
use crate::data::text::Ids;
use crate::module::Past;
use crate::tensor::Download;
use crate::{Ctx, DynTensor, Random, Result};

pub(super) struct Decoder<'a> {
    pub model: Predictor<'a>,
    pub settings: Generation,
    random: Random,
    /// The prompt, and then the new tokens.
    tokens: DynTensor,
    prompt_len: usize,
    /// The first of `tokens` that the model still sees.
    window_start: usize,
    past: Past,
    /// Whether the cache is used, once there is a second step.
    caches: Option<bool>,
}

impl<'a> Decoder<'a> {
    pub fn new(model: Predictor<'a>, prompt: &[u32], settings: &Generation) -> Result<Self> {
        Ok(Self {
            settings: settings.clone(),
            random: Random::new(settings.seed),
            tokens: DynTensor::from_slice(prompt, &[prompt.len()], model.device)?,
            prompt_len: prompt.len(),
            window_start: prompt.len().saturating_sub(model.context),
            past: Past::new(),
            caches: None,
            model,
        })
    }

    /// Why no token follows a sequence of this length, whatever its tokens are.
    pub fn finish_at(&self, len: usize) -> Option<Finish> {
        if len - self.prompt_len == self.settings.max_tokens {
            return Some(Finish::Length);
        }
        (len > self.model.context && !self.settings.is_sliding).then_some(Finish::ContextFull)
    }

    /// Queues the choice of one more token. The download has that, and then 1 if its logits were finite.
    pub fn advance(&mut self) -> Result<Download> {
        let (logits, generated) = (self.next_logits(), self.tokens.len() - self.prompt_len);
        let Generation { sampling, ref penalties, ref stop, .. } = self.settings;
        let logits = penalties.apply(&logits.array, &self.tokens.array, generated, stop)?;
        let choice = DynTensor::from_array(sample(&logits, sampling, self.random.uniform())?);
        self.tokens = DynTensor::concat(&[&self.tokens, &choice.narrow(0, 0, 1)], 0);
        Download::start(&[choice])
    }

    fn next_logits(&mut self) -> DynTensor {
        let len = self.tokens.len();
        if len - self.window_start > self.model.context {
            // What is cached depends on its position, so the half that stays must be run again.
            self.window_start = len - self.model.context.div_ceil(2);
            self.past = Past::new();
        } else if !self.past.is_empty() && !self.caches() {
            self.past = Past::new();
        }
        let (model, count) = (self.model.model, len - self.window_start - self.past.len());
        let unseen = Ids::wrap(self.tokens.narrow(0, len - count, count).unsqueeze(0));
        let pass = |cx: &Ctx| model.logits(model.untyped_features(unseen, cx).select(1, count - 1), cx);
        self.past.advance(count, &Ctx::eval().no_grad(), pass).select(0, 0)
    }

    fn caches(&mut self) -> bool {
        *self.caches.get_or_insert_with(|| {
            let is_known = self.model.is_cacheable && !self.past.has_stateless_attention();
            self.past.has_states() && (is_known || cache_check::cache_is_exact(&self.model))
        })
    }
}
