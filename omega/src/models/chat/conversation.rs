//! A conversation with a model, which keeps its cache between turns.

use std::fmt;

use super::{ChatTemplate, Message, Role};
use crate::Result;
use crate::data::text::Tokenizer;
use crate::models::{Generated, Generation, LanguageModel};

/// A conversation with a model. Each turn runs only the tokens that its cache lacks.
pub struct Chat<'a, M> {
    model: &'a M,
    tokenizer: Tokenizer,
    template: ChatTemplate,
    settings: Generation,
    /// The turns so far. They may be changed between replies.
    pub messages: Vec<Message>,
    last: Option<Generated<'a>>,
}

impl<'a, M: LanguageModel> Chat<'a, M> {
    /// A conversation with no turns yet. `settings` hold for each reply.
    pub fn new(model: &'a M, tokenizer: &Tokenizer, template: ChatTemplate, settings: Generation) -> Self {
        let (tokenizer, template) = (tokenizer.plain(), template.for_tokenizer(tokenizer));
        Self { model, tokenizer, template, settings, messages: Vec::new(), last: None }
    }

    /// Adds a user's message, and gives the reply in pieces. As much of it as is read becomes the next turn.
    ///
    /// After an error, such as a conversation that is longer than the context, the turns are as they were.
    pub fn reply(&mut self, text: &str) -> Result<impl Iterator<Item = Result<String>> + use<'_, 'a, M>> {
        let mut messages = [&self.messages[..], &[Message::new(Role::User, text)]].concat();
        let prompt = self.tokenizer.encode(&self.template.render(&messages)?)?;
        let generated = match &mut self.last {
            Some(last) => last.restart(&prompt, &self.settings).map(|()| last)?,
            none => none.insert(self.model.generate(&prompt, &self.settings)?),
        };
        let at = messages.len();
        messages.push(Message::new(Role::Assistant, ""));
        self.messages = messages;
        let reply = &mut self.messages[at].content;
        Ok(generated.text(&self.tokenizer).inspect(move |piece| reply.extend(piece.as_deref().ok())))
    }

    /// The generation of the last reply, with its tokens and why it ended.
    pub fn last(&self) -> Option<&Generated<'a>> {
        self.last.as_ref()
    }
}

impl<M> fmt::Debug for Chat<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat").field("messages", &self.messages).finish_non_exhaustive()
    }
}
