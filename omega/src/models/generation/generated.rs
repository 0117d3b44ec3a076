//! One prompt's tokens, computed as they are asked for.

use std::fmt;
use std::time::{Duration, Instant};

use super::decoder::Decoder;
use super::sequence::Sequence;
use super::{Completion, Finish, Generation, LogProbs, Predictor, beams};
use crate::Result;
use crate::data::text::Tokenizer;
use crate::error::OrPanic;
use crate::tensor::Download;

/// The tokens of one [`generate`](super::LanguageModel::generate).
#[must_use = "tokens are computed only as they are asked for"]
pub struct Generated<'a> {
    model: Predictor<'a>,
    decoder: Decoder,
    /// The next token, if it is queued.
    next: Option<Download>,
    /// What a beam search found, to be given a token at a time.
    best: Option<Completion>,
    cached_tokens: usize,
    /// That of the first token, and that of the others.
    times: [Duration; 2],
}

impl<'a> Generated<'a> {
    pub(super) fn new(model: Predictor<'a>, prompt: &[u32], settings: &Generation) -> Result<Self> {
        settings.check()?;
        model.check(prompt, settings)?;
        let decoder = Decoder::new(&model, prompt, settings)?;
        Ok(Self { model, decoder, next: None, best: None, cached_tokens: 0, times: Default::default() })
    }

    /// Starts on another prompt, as [`generate`](super::LanguageModel::generate) would, but keeps the cache for as far
    /// as that is the same as the last prompt and its tokens. After an error nothing has changed.
    pub fn restart(&mut self, prompt: &[u32], settings: &Generation) -> Result<()> {
        let fresh = Self::new(self.model.clone(), prompt, settings)?;
        let Decoder { sequence, completion, .. } = std::mem::replace(self, fresh).decoder;
        self.cached_tokens =
            self.decoder.sequence.inherit(sequence, completion.shared_with(prompt), &self.model);
        Ok(())
    }

    /// The new tokens so far.
    pub fn tokens(&self) -> &[u32] {
        self.decoder.completion.tokens()
    }

    /// One for each of those, if the settings [ask for them](Generation::log_probs).
    pub fn log_probs(&self) -> &[LogProbs] {
        self.decoder.completion.log_probs()
    }

    /// Why there are no more tokens, or `None` while there are.
    pub fn finish(&self) -> Option<Finish> {
        self.decoder.completion.finish()
    }

    /// How many of the prompt's tokens [`restart`](Self::restart) found in the cache.
    pub fn cached_tokens(&self) -> usize {
        self.cached_tokens
    }

    /// The time that the first token took, which is that of the prompt's pass, or of a whole beam search.
    pub fn time_to_first_token(&self) -> Duration {
        self.times[0]
    }

    /// The time that the other tokens took together.
    pub fn decode_time(&self) -> Duration {
        self.times[1]
    }

    /// The text of the tokens that are still to come, in pieces that never split a character. Special tokens and
    /// a stop token have no text, and it ends before a stop string.
    pub fn text(&mut self, tokenizer: &Tokenizer) -> impl Iterator<Item = Result<String>> + use<'_, 'a> {
        let so_far = self.finish().is_none().then(|| self.decoder.completion.text_so_far(tokenizer));
        let mut text = so_far.map(|so_far| so_far.map(|(_, rest)| rest));
        let pieces = std::iter::from_fn(move || {
            Some(text.take()?.and_then(|mut open| {
                match self.next().filter(|_| self.finish() != Some(Finish::Stop)) {
                    Some(token) => open.push(token).inspect(|_| text = Some(Ok(open))),
                    None => open.finish(),
                }
            }))
        });
        pieces.filter(|piece| !piece.as_ref().is_ok_and(String::is_empty))
    }

    fn queue(&mut self) -> Result<Download> {
        let logits = Sequence::next_logits(&self.model, vec![&mut self.decoder.sequence]);
        self.decoder.choose(&logits[0])
    }

    fn sampled(&mut self) -> Result<u32> {
        let choice = self.next.take().map_or_else(|| self.queue(), Ok)?;
        // A GPU feeds itself that token, and works on the one after it while the host reads.
        if !self.model.device.is_cpu() && self.decoder.completion.finish_after(1).is_none() {
            self.next = Some(self.queue()?);
        }
        self.decoder.receive(choice)
    }

    fn searched(&mut self) -> Result<u32> {
        let Decoder { sequence, completion, .. } = &mut self.decoder;
        let best = match &mut self.best {
            Some(best) => best,
            none => none.insert(beams::search(&self.model, sequence, completion)?.swap_remove(0).completion),
        };
        let at = completion.tokens().len();
        completion.push(best.tokens()[at], best.log_probs().get(at).cloned());
        Ok(best.tokens()[at])
    }
}

impl Iterator for Generated<'_> {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        if self.finish().is_some() {
            return None;
        }
        let (start, is_later) = (Instant::now(), !self.tokens().is_empty());
        let token =
            if self.decoder.completion.settings().beams.count > 1 { self.searched() } else { self.sampled() };
        self.times[usize::from(is_later)] += start.elapsed();
        Some(token.or_panic("generate"))
    }
}

impl fmt::Debug for Generated<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generated").field("tokens", &self.tokens()).field("finish", &self.finish()).finish()
    }
}
