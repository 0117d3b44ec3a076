//! Continuous batching: several prompts at once, where a finished row's place is taken by the next.

use std::collections::BTreeMap;
use std::{fmt, iter, vec};

use super::decoder::Decoder;
use super::sequence::Sequence;
use super::{Completion, Generation, Predictor, beams};
use crate::error::OrPanic;
use crate::{Error, Result};

/// The completions of one [`generate_batch`](super::LanguageModel::generate_batch), in the order of their prompts.
#[must_use = "completions are computed only as they are asked for"]
pub struct Completions<'a> {
    model: Predictor<'a>,
    settings: Generation,
    /// Here and below, each has the index of its prompt.
    waiting: iter::Enumerate<vec::IntoIter<Vec<u32>>>,
    running: Vec<(usize, Decoder)>,
    finished: BTreeMap<usize, Completion>,
    given: usize,
}

impl<'a> Completions<'a> {
    pub(super) fn new(model: Predictor<'a>, prompts: Vec<Vec<u32>>, settings: &Generation) -> Result<Self> {
        settings.check()?;
        for (number, prompt) in (1..).zip(&prompts) {
            model.check(prompt, settings).map_err(|why| Error::Invalid(format!("prompt {number}: {why}")))?;
        }
        let (settings, waiting) = (settings.clone(), prompts.into_iter().enumerate());
        Ok(Self { model, settings, waiting, running: Vec::new(), finished: BTreeMap::new(), given: 0 })
    }

    /// Fills the free rows, and gives each row one more token.
    fn step(&mut self) -> Result<()> {
        for (index, prompt) in self.waiting.by_ref().take(self.settings.batch_size - self.running.len()) {
            let mut decoder = Decoder::new(&self.model, &prompt, &self.settings)?;
            // Beams are a batch of their own.
            if self.settings.beams.count > 1 || decoder.completion.finish().is_some() {
                let mut found = beams::search(&self.model, &mut decoder.sequence, &decoder.completion)?;
                self.finished.insert(index, found.swap_remove(0).completion);
                return Ok(());
            }
            self.running.push((index, decoder));
        }
        let sequences = self.running.iter_mut().map(|(_, decoder)| &mut decoder.sequence).collect();
        let logits = Sequence::next_logits(&self.model, sequences);
        let rows = self.running.iter_mut().zip(&logits);
        let choices =
            rows.map(|((_, decoder), logits)| decoder.choose(logits)).collect::<Result<Vec<_>>>()?;
        for ((_, decoder), choice) in self.running.iter_mut().zip(choices) {
            decoder.receive(choice)?;
        }
        let ended = self.running.extract_if(.., |(_, decoder)| decoder.completion.finish().is_some());
        self.finished.extend(ended.map(|(index, decoder)| (index, decoder.completion)));
        Ok(())
    }
}

impl Iterator for Completions<'_> {
    type Item = Completion;

    fn next(&mut self) -> Option<Completion> {
        while self.len() > 0 && !self.finished.contains_key(&self.given) {
            self.step().or_panic("generate_batch");
        }
        self.finished.remove(&self.given).inspect(|_| self.given += 1)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.waiting.len() + self.running.len() + self.finished.len();
        (len, Some(len))
    }
}

impl ExactSizeIterator for Completions<'_> {}

impl fmt::Debug for Completions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Completions({} given, {} to come)", self.given, self.len())
    }
}
