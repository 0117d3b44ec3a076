//! What has been generated for one prompt, and why it ended.

use std::fmt;
use std::sync::Arc;

use super::Generation;
use super::text::ReplyText;
use crate::data::text::Tokenizer;
use crate::{DynTensor, Result};

/// Why a generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// It gave as many tokens as were asked for.
    Length,
    /// It gave a stop token.
    Stop,
    /// The model takes no more positions.
    ContextFull,
    /// Its text reached a stop string.
    StopString,
}

/// The model's own log-probabilities at one step, before penalties, temperature and filters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogProbs {
    /// That of the token that was chosen.
    pub chosen: f32,
    /// The most probable tokens with theirs, in descending order.
    pub top: Vec<(u32, f32)>,
}

impl LogProbs {
    pub(super) fn new(all: &[f32], token: u32, count: usize) -> Self {
        Self { chosen: all[token as usize], top: highest(all, count) }
    }
}

/// The `count` highest scores with their tokens, in descending order. Of equal ones the first token comes first.
pub(super) fn highest(scores: &[f32], count: usize) -> Vec<(u32, f32)> {
    let order = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let mut all: Vec<_> = (0..).zip(scores.iter().copied()).collect();
    if count < all.len() {
        all.select_nth_unstable_by(count, order);
    }
    let mut top = all[..count.min(all.len())].to_vec();
    top.sort_unstable_by(order);
    top
}

/// The tokens that were generated for one prompt.
#[derive(Clone)]
pub struct Completion {
    settings: Arc<Generation>,
    context: usize,
    /// The prompt, and then the new tokens.
    all: Vec<u32>,
    prompt_len: usize,
    log_probs: Vec<LogProbs>,
    /// Looks for the stop strings, if there are any.
    text: Option<ReplyText>,
}

impl Completion {
    pub(super) fn new(prompt: &[u32], settings: &Generation, context: usize) -> Result<Self> {
        let text = settings.tokenizer.as_ref().map(|tokenizer| ReplyText::new(tokenizer, prompt, settings));
        Ok(Self {
            settings: Arc::new(settings.clone()),
            context,
            all: prompt.into(),
            prompt_len: prompt.len(),
            log_probs: Vec::new(),
            text: text.transpose()?,
        })
    }

    /// The new tokens.
    pub fn tokens(&self) -> &[u32] {
        &self.all[self.prompt_len..]
    }

    /// One for each new token, if the settings [ask for them](Generation::log_probs).
    pub fn log_probs(&self) -> &[LogProbs] {
        &self.log_probs
    }

    /// Why there are no more tokens, or `None` while there are.
    pub fn finish(&self) -> Option<Finish> {
        if self.tokens().last().is_some_and(|last| self.settings.stop.contains(last)) {
            return Some(Finish::Stop);
        }
        if self.text.as_ref().is_some_and(ReplyText::is_stopped) {
            return Some(Finish::StopString);
        }
        self.finish_after(0)
    }

    /// The text of the new tokens, up to any stop string. Special tokens and a stop token have no text.
    pub fn text(&self, tokenizer: &Tokenizer) -> Result<String> {
        let (text, rest) = self.text_so_far(tokenizer)?;
        Ok(text + &rest.finish()?)
    }

    /// The text that is settled, and what goes on from there.
    pub(super) fn text_so_far(&self, tokenizer: &Tokenizer) -> Result<(String, ReplyText)> {
        let mut rest = ReplyText::new(tokenizer, &self.all[..self.prompt_len], &self.settings)?;
        let shown = self.tokens().len() - usize::from(self.finish() == Some(Finish::Stop));
        Ok((self.tokens()[..shown].iter().map(|&token| rest.push(token)).collect::<Result<_>>()?, rest))
    }

    /// Why none follows `count` more tokens, whatever they are.
    pub(super) fn finish_after(&self, count: usize) -> Option<Finish> {
        if self.tokens().len() + count == self.settings.max_tokens {
            return Some(Finish::Length);
        }
        (self.all.len() + count > self.context && !self.settings.is_sliding).then_some(Finish::ContextFull)
    }

    pub(super) fn settings(&self) -> &Generation {
        &self.settings
    }

    /// How many tokens, from the start of the prompt, `other` has too.
    pub(super) fn shared_with(&self, other: &[u32]) -> usize {
        self.all.iter().zip(other).take_while(|(own, other)| own == other).count()
    }

    /// The scores of the token after `tokens`, which are on the device and may be one ahead of these.
    pub(super) fn penalised(&self, scores: &DynTensor, tokens: &DynTensor) -> Result<DynTensor> {
        let (Generation { penalties, stop, .. }, generated) =
            (&*self.settings, tokens.len() - self.prompt_len);
        Ok(DynTensor::from_array(penalties.apply(&scores.array, &tokens.array, generated, stop)?))
    }

    pub(super) fn push(&mut self, token: u32, log_probs: Option<LogProbs>) {
        self.all.push(token);
        self.log_probs.extend(log_probs);
        if let Some(text) = &mut self.text {
            // A token that the tokenizer lacks is part of no stop string.
            _ = text.push(token);
        }
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").field("tokens", &self.tokens()).field("finish", &self.finish()).finish()
    }
}
