//! Which tokens of a conversation are the replies that a model learns.

use std::ops::Range;

use super::marks::Marks;
use super::{ChatTemplate, Form, Message};
use crate::data::text::Tokenizer;
use crate::{Error, Result};

/// Stands for a reply, to show where a template puts it. It is made of noncharacters.
const PLACEHOLDER: &str = "\u{fdd1}\u{fdd2}";

impl ChatTemplate {
    /// The tokens of a conversation up to its last target, each with whether it is part of one.
    ///
    /// What comes before a reply is encoded apart from it, just as a [`prompt`](Self::prompt) is.
    pub(in crate::models) fn encode(
        &self,
        messages: &[Message],
        tokenizer: &Tokenizer,
    ) -> Result<Vec<(u32, bool)>> {
        let Some(last) = messages.iter().rposition(Message::is_target) else { return Ok(Vec::new()) };
        let messages = self.escaped(&messages[..=last], false)?;
        let text = self.write(&messages, false)?;
        let replies = match &self.form {
            Form::Marks(marks) => self.replies_between(marks, &messages),
            Form::Jinja(_) => {
                let targets = (0..=last).filter(|&at| messages[at].is_target());
                targets.map(|at| self.reply_in(&text, &messages, at)).collect::<Result<_>>()?
            }
        };
        let (mut tokens, mut done) = (Vec::new(), 0);
        for reply in replies {
            for (part, is_reply) in [(done..reply.start, false), (reply.clone(), true)] {
                let part = text.get(part).ok_or_else(hidden_reply)?;
                tokens.extend(tokenizer.encode(part)?.into_iter().map(|id| (id, is_reply)));
            }
            done = reply.end;
        }
        Ok(tokens)
    }

    fn replies_between(&self, marks: &Marks, messages: &[Message]) -> Vec<Range<usize>> {
        let (mut replies, mut start) = (Vec::new(), 0);
        for message in self.default_system(messages).iter().chain(messages) {
            let end = start + marks.turn(message).len();
            if message.is_target() {
                replies.push(start + marks.heading(message.role).len()..end - 1);
            }
            start = end;
        }
        replies
    }

    /// Where in `text` the model's own words for `messages[at]` are, with their end-of-turn token.
    fn reply_in(&self, text: &str, messages: &[Message], at: usize) -> Result<Range<usize>> {
        let mut probe = messages.to_vec();
        probe[at].content = PLACEHOLDER.into();
        let probe = self.write(&probe, false)?;
        let (before, after) = probe.split_once(PLACEHOLDER).ok_or_else(hidden_reply)?;
        // The model also writes what the template puts between the prompt and the content, such as empty reasoning.
        let start = match self.write(&messages[..at], true) {
            Ok(prompt) if text.starts_with(&prompt) => prompt.len(),
            _ if text.starts_with(before) => before.len(),
            _ => return Err(hidden_reply()),
        };
        let end = text.strip_suffix(after).ok_or_else(hidden_reply)?.len();
        let closing = after.trim_start();
        let tokens = self.reserved.iter().filter(|token| closing.starts_with(token.as_str()));
        let len = tokens.map(String::len).max().unwrap_or_else(|| closing.lines().next().map_or(0, str::len));
        Ok(start..end + after.len() - closing.len() + len)
    }
}

fn hidden_reply() -> Error {
    Error::Invalid("the chat template does not write each reply in one place, so it cannot be learned".into())
}
