//! Decoding ids as they arrive.

use super::Tokenizer;
use crate::Result;

/// What the bytes of half a character decode to.
const INCOMPLETE: char = char::REPLACEMENT_CHARACTER;

/// Gives the text of one id after another, without special tokens and never half a character at a time. See
/// [`Tokenizer::decoder`].
#[derive(Clone, Debug)]
pub struct Decoder {
    tokenizer: Tokenizer,
    /// The ids of the last piece, on which the spacing of the next depends, and then those that are held back.
    ids: Vec<u32>,
    held_from: usize,
    /// The text of the ids before `held_from`.
    given: String,
}

impl Decoder {
    pub(super) fn new(tokenizer: Tokenizer, prompt: &[u32]) -> Result<Self> {
        let given = tokenizer.decode(prompt)?;
        Ok(Self { tokenizer, ids: prompt.into(), held_from: prompt.len(), given })
    }

    /// The text that `id` completes. It is empty while a character still lacks bytes.
    pub fn push(&mut self, id: u32) -> Result<String> {
        self.ids.push(id);
        let piece = self.held().inspect_err(|_| self.ids.truncate(self.ids.len() - 1))?;
        if piece.is_empty() || piece.ends_with(INCOMPLETE) {
            return Ok(String::new());
        }
        self.ids.drain(..self.held_from);
        self.held_from = self.ids.len();
        self.given = self.tokenizer.decode(&self.ids)?;
        Ok(piece)
    }

    /// Whatever is still held back. Bytes that never became a character are U+FFFD, as in [`Tokenizer::decode`].
    pub fn finish(self) -> Result<String> {
        self.held()
    }

    fn held(&self) -> Result<String> {
        let mut text = self.tokenizer.decode(&self.ids)?;
        let same = text.chars().zip(self.given.chars()).take_while(|(new, old)| new == old);
        Ok(text.split_off(same.map(|(character, _)| character.len_utf8()).sum()))
    }
}
