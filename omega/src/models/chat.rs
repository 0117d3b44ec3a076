//! How a conversation is written out for a model.

use std::path::Path;

use serde::Deserialize;

use super::Pretrained;
use crate::data::text::{Tokenizer, escape};
use crate::{Error, Result, io};

const TEMPLATE_FILE: &str = "chat_template.jinja";

/// The Jinja of a template, around its system message and its two marks.
const LOOP: &str = "{% for message in messages %}";
const BEFORE_SYSTEM: &str = "{% if loop.first and messages[0]['role'] != 'system' %}{{ '";
const AFTER_SYSTEM: &str = "' }}{% endif %}";
const BEFORE_OPENING: &str = "{{'";
const BETWEEN_MARKS: &str = "' + message['role'] + '\n' + message['content'] + '";
const AFTER_CLOSING: &str = "' + '\n'}}{% endfor %}";

/// Who speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Whoever sets the model its task.
    System,
    /// Whoever asks.
    User,
    /// The model.
    Assistant,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said.
    pub content: String,
    #[serde(skip)]
    is_context_only: bool,
}

impl Message {
    /// A turn of `role`.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), is_context_only: false }
    }

    /// Makes a reply one that a model reads but does not learn, as `"weight": 0` does in a file.
    #[must_use]
    pub fn context_only(self) -> Self {
        Self { is_context_only: self.role == Role::Assistant, ..self }
    }

    /// Whether this is a reply to learn.
    pub fn is_target(&self) -> bool {
        self.role == Role::Assistant && !self.is_context_only
    }
}

/// Writes each turn as a start-of-turn token, the role, a new line, the content, an end-of-turn token and a new line.
///
/// With `<|im_start|>` and `<|im_end|>` that is ChatML, which SmolLM2 uses.
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    opening: String,
    closing: String,
    system: Option<String>,
    /// What a message must not turn into: the marks, and the special tokens if they are known.
    reserved: Vec<String>,
    knows_tokenizer: bool,
}

impl PartialEq for ChatTemplate {
    fn eq(&self, other: &Self) -> bool {
        (&self.opening, &self.closing, &self.system) == (&other.opening, &other.closing, &other.system)
    }
}

impl Eq for ChatTemplate {}

impl ChatTemplate {
    /// A template with these marks. `closing` should be a token that stops generation.
    pub fn new(opening: &str, closing: &str) -> Self {
        let reserved = [opening, closing].map(|mark| mark.trim().into()).into();
        Self {
            opening: opening.into(),
            closing: closing.into(),
            system: None,
            reserved,
            knows_tokenizer: false,
        }
    }

    /// Tells the template which special tokens a message must not turn into. [`of`](Self::of) does so itself.
    /// Without it, they are its own marks and whatever looks like `<token>` or `[TOKEN]`.
    #[must_use]
    pub fn for_tokenizer(self, tokenizer: &Tokenizer) -> Self {
        let marks = [&self.opening, &self.closing].map(|mark| mark.trim().to_owned());
        let marks = marks.into_iter().filter(|mark| tokenizer.id(mark).is_some());
        Self { reserved: marks.chain(tokenizer.special_tokens()).collect(), knows_tokenizer: true, ..self }
    }

    /// Starts a conversation that has no system message with this one.
    #[must_use]
    pub fn system(self, content: &str) -> Self {
        Self { system: Some(content.into()), ..self }
    }

    /// A pretrained model's template, if it has one. omega runs no Jinja, so a template of another form is an error.
    pub fn of(files: &Pretrained) -> Result<Option<Self>> {
        let jinja = match files.file(TEMPLATE_FILE)? {
            Some(path) => Some(io::read_text(path)?),
            None => files.tokenizer_config()?.get("chat_template")?,
        };
        let unknown = || {
            let advice = "describe it with `ChatTemplate::new`, or write the prompt out";
            Error::Invalid(format!("the model's chat template is not of ChatML's form; {advice}"))
        };
        let Some(jinja) = jinja else { return Ok(None) };
        let template = Self::from_jinja(&jinja).ok_or_else(unknown)?;
        Ok(Some(match files.tokenizer() {
            Ok(tokenizer) => template.for_tokenizer(&tokenizer),
            Err(_) => template,
        }))
    }

    /// Writes the template into a model's folder, where transformers and [`of`](Self::of) find it.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        io::write_file(folder.as_ref().join(TEMPLATE_FILE), self.to_jinja())
    }

    /// The text from which a model continues with its reply to `messages`.
    ///
    /// A message that spells a special token is [escaped](Tokenizer::escape), so that it is encoded as text.
    pub fn prompt(&self, messages: &[Message]) -> String {
        let turns = messages.iter().map(|message| self.turn(message.role, &self.escaped(message)));
        self.start(messages) + &turns.collect::<String>() + &self.heading(Role::Assistant)
    }

    /// The tokens of a conversation up to its last target, each with whether it is part of one.
    ///
    /// What comes before a reply is encoded apart from it, just as a [`prompt`](Self::prompt) is.
    pub(super) fn encode(&self, messages: &[Message], tokenizer: &Tokenizer) -> Result<Vec<(u32, bool)>> {
        let (mut tokens, mut pending) = (Vec::new(), self.start(messages));
        for message in messages {
            let content = self.escaped(message);
            if !message.is_target() {
                pending += &self.turn(message.role, &content);
                continue;
            }
            for (text, is_reply) in
                [(pending + &self.heading(message.role), false), (content + &self.closing, true)]
            {
                tokens.extend(tokenizer.encode(&text)?.into_iter().map(|id| (id, is_reply)));
            }
            pending = "\n".into();
        }
        Ok(tokens)
    }

    fn escaped(&self, message: &Message) -> String {
        escape(&message.content, &self.reserved, !self.knows_tokenizer)
    }

    fn start(&self, messages: &[Message]) -> String {
        let has_own = messages.first().is_some_and(|first| first.role == Role::System);
        self.system.iter().filter(|_| !has_own).map(|content| self.turn(Role::System, content)).collect()
    }

    fn heading(&self, role: Role) -> String {
        let name = match role {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
        };
        format!("{}{name}\n", self.opening)
    }

    fn turn(&self, role: Role, content: &str) -> String {
        format!("{}{content}{}\n", self.heading(role), self.closing)
    }

    fn to_jinja(&self) -> String {
        let quoted = |text: &str| text.replace('\\', r"\\").replace('\'', r"\'");
        let system =
            self.system.as_ref().map(|_| [BEFORE_SYSTEM, &quoted(&self.start(&[])), AFTER_SYSTEM].concat());
        let [opening, closing] = [&self.opening, &self.closing].map(|mark| quoted(mark));
        format!(
            "{LOOP}{}{BEFORE_OPENING}{opening}{BETWEEN_MARKS}{closing}{AFTER_CLOSING}\
             {{% if add_generation_prompt %}}{{{{ '{opening}assistant\n' }}}}{{% endif %}}",
            system.unwrap_or_default()
        )
    }

    fn from_jinja(jinja: &str) -> Option<Self> {
        let unquoted = |text: &str| text.replace(r"\'", "'").replace(r"\\", r"\");
        let rest = jinja.strip_prefix(LOOP)?;
        let (start, rest) = match rest.strip_prefix(BEFORE_SYSTEM) {
            Some(rest) => rest.split_once(AFTER_SYSTEM)?,
            None => ("", rest),
        };
        let (opening, rest) = rest.strip_prefix(BEFORE_OPENING)?.split_once(BETWEEN_MARKS)?;
        let mut template = Self::new(&unquoted(opening), &unquoted(rest.split_once(AFTER_CLOSING)?.0));
        if !start.is_empty() {
            let (start, end) = (unquoted(start), format!("{}\n", template.closing));
            template.system =
                Some(start.strip_prefix(&template.heading(Role::System))?.strip_suffix(&end)?.into());
        }
        // Only a template that would be written again letter for letter is known to mean the same.
        (template.to_jinja() == jinja.trim_end()).then_some(template)
    }
}
