//! The text of a reply as its tokens arrive, up to a stop string.

use super::Generation;
use crate::Result;
use crate::data::text::{Decoder, Tokenizer};

#[derive(Clone)]
pub(super) struct ReplyText {
    decoder: Decoder,
    stop_strings: Vec<String>,
    /// What may turn out to be the start of a stop string.
    held: String,
    is_stopped: bool,
}

impl ReplyText {
    pub fn new(tokenizer: &Tokenizer, prompt: &[u32], settings: &Generation) -> Result<Self> {
        let (decoder, stop_strings) = (tokenizer.decoder(prompt)?, settings.stop_strings.clone());
        Ok(Self { decoder, stop_strings, held: String::new(), is_stopped: false })
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// The text that `token` settles.
    pub fn push(&mut self, token: u32) -> Result<String> {
        let mut text = self.held.clone() + &self.decoder.push(token)?;
        if let Some(end) = first_of(&self.stop_strings, &text) {
            self.is_stopped = true;
            text.truncate(end);
            return Ok(text);
        }
        let may_stop = |&at: &usize| self.stop_strings.iter().any(|stop| stop.starts_with(&text[at..]));
        let settled = text.char_indices().map(|(at, _)| at).find(may_stop).unwrap_or(text.len());
        self.held = text.split_off(settled);
        Ok(text)
    }

    /// Whatever is still held back.
    pub fn finish(self) -> Result<String> {
        if self.is_stopped {
            return Ok(String::new());
        }
        let mut text = self.held + &self.decoder.finish()?;
        text.truncate(first_of(&self.stop_strings, &text).unwrap_or(text.len()));
        Ok(text)
    }
}

fn first_of(strings: &[String], text: &str) -> Option<usize> {
    strings.iter().filter_map(|string| text.find(string)).min()
}
