//! How a conversation is written out for a model.

mod conversation;
#[cfg(feature = "tokenizers")]
mod jinja;
#[cfg(feature = "tokenizers")]
mod limits;
mod marks;
mod message;
mod targets;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

pub use self::conversation::Chat;
use self::marks::Marks;
pub use self::message::{Message, Role};
use super::Pretrained;
use crate::data::text::{Tokenizer, escape, escape_starts};
use crate::{Error, Result, io};

const TEMPLATE_FILE: &str = "chat_template.jinja";

/// The special tokens that transformers gives a template.
const TOKEN_NAMES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

/// Writes a conversation as the text that a model was trained on.
///
/// It is a checkpoint's Jinja, which needs the feature `tokenizers`, or is [made from two marks](Self::new).
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    form: Form,
    system: Option<String>,
    variables: BTreeMap<String, Value>,
    /// What a message must not turn into: the marks, and the special tokens if they are known.
    reserved: Vec<String>,
    knows_tokenizer: bool,
}

#[derive(Clone, Debug)]
enum Form {
    Marks(Marks),
    Jinja(String),
}

/// Templates are equal if they are saved alike.
impl PartialEq for ChatTemplate {
    fn eq(&self, other: &Self) -> bool {
        self.to_jinja() == other.to_jinja()
    }
}

impl Eq for ChatTemplate {}

impl ChatTemplate {
    /// Writes each turn as `opening`, the role, a new line, the content, `closing` and a new line. `closing` should
    /// be a token that stops generation. With `<|im_start|>` and `<|im_end|>` that is ChatML.
    pub fn new(opening: &str, closing: &str) -> Self {
        let marks = Marks { opening: opening.into(), closing: closing.into() };
        Self { reserved: marks.tokens().collect(), ..Self::with_form(Form::Marks(marks)) }
    }

    fn with_form(form: Form) -> Self {
        Self { form, system: None, variables: BTreeMap::new(), reserved: Vec::new(), knows_tokenizer: false }
    }

    /// A template from its Jinja, and the special tokens that it names, such as `("bos_token", "<s>")`.
    ///
    /// It is an error if it cannot write one message of a user's, within the limits on work and memory.
    pub fn from_jinja<'a>(
        source: &str,
        special_tokens: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        // Jinja reads every line ending as a new line.
        let mut template = Self::with_form(Form::Jinja(source.replace("\r\n", "\n").replace('\r', "\n")));
        for (name, token) in special_tokens {
            template.reserved.extend((!token.is_empty()).then(|| token.into()));
            template.variables.insert(name.into(), token.into());
        }
        const TRIAL: &str = "A user's message.";
        match template.render(&[Message::new(Role::User, TRIAL)])?.contains(TRIAL) {
            true => Ok(template),
            false => Err(Error::Invalid("the chat template leaves out the user's message".into())),
        }
    }

    /// A pretrained model's template, if it has one: `chat_template.jinja`, or else that of `tokenizer_config.json`.
    pub fn of(files: &Pretrained) -> Result<Option<Self>> {
        let config = files.tokenizer_config()?;
        let (source, path) = match (files.file(TEMPLATE_FILE)?, config.get::<Value>("chat_template")?) {
            (Some(path), _) => (io::read_text(&path)?, path),
            (None, None) => return Ok(None),
            (None, Some(entry)) => {
                let mut named = entry.as_array().into_iter().flatten();
                let source =
                    named.find(|one| one["name"] == "default").map_or(&entry, |one| &one["template"]);
                let expected = r#"a text, or a list with a template named "default""#;
                let source = source.as_str().ok_or_else(|| config.refuse("chat_template", expected))?;
                (source.into(), config.path().into())
            }
        };
        let older = match config.get::<Value>("added_tokens_decoder")? {
            Some(_) => config.clone(),
            None => files.other_config("special_tokens_map.json")?,
        };
        let mut tokens = Vec::new();
        for name in TOKEN_NAMES {
            let token = older.get::<Value>(name)?.or(config.get(name)?).unwrap_or_default();
            tokens.extend(token.as_str().or(token["content"].as_str()).map(|token| (name, token.to_owned())));
        }
        let template = Self::from_jinja(&source, tokens.iter().map(|(name, token)| (*name, token.as_str())))
            .map_err(|error| Error::format(&path, error.to_string()))?;
        Ok(Some(match files.tokenizer() {
            Ok(tokenizer) => template.for_tokenizer(&tokenizer),
            Err(_) => template,
        }))
    }

    /// Tells the template which special tokens a message must not turn into. [`of`](Self::of) does so itself.
    /// Without it, they are its own marks and whatever looks like `<token>` or `[TOKEN]`.
    #[must_use]
    pub fn for_tokenizer(self, tokenizer: &Tokenizer) -> Self {
        // Marks such as `<|im_end|>` may be tokens that the tokenizer does not call special.
        let (own, mut reserved): (Vec<String>, _) = match &self.form {
            Form::Marks(marks) => (marks.tokens().collect(), Vec::new()),
            Form::Jinja(source) => (marks::tokens_in(source).map(String::from).collect(), self.reserved),
        };
        reserved.extend(own.into_iter().filter(|mark| tokenizer.id(mark).is_some()));
        reserved.extend(tokenizer.special_tokens());
        reserved.sort_unstable();
        reserved.dedup();
        Self { reserved, knows_tokenizer: true, ..self }
    }

    /// Starts a conversation that has no system message with this one.
    #[must_use]
    pub fn system(self, content: &str) -> Self {
        Self { system: Some(content.into()), ..self }
    }

    /// Sets a variable that the Jinja reads, such as Qwen3's `enable_thinking`. It is not saved.
    #[must_use]
    pub fn variable(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Writes the template into a model's folder, where transformers and [`of`](Self::of) find it.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        io::write_file(folder.as_ref().join(TEMPLATE_FILE), self.to_jinja())
    }

    /// The text from which a model continues with its reply to `messages`. It has all the special tokens that the
    /// model needs. A message that spells one is [escaped](Tokenizer::escape), so that it is encoded as text.
    ///
    /// It is an error if the template refuses the conversation, as some do a system message or two turns of one role.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        self.write(&self.escaped(messages, true)?, true)
    }

    /// [`render`](Self::render) for a conversation whose roles the program chose. It panics if that fails.
    #[track_caller]
    pub fn prompt(&self, messages: &[Message]) -> String {
        match self.render(messages) {
            Ok(text) => text,
            Err(error) => panic!("prompt: {error}; `render` gives this as an error"),
        }
    }

    /// The messages in a form in which the template makes no special token of them.
    fn escaped(&self, messages: &[Message], asks_reply: bool) -> Result<Vec<Message>> {
        let guess = !self.knows_tokenizer;
        let with = |escape: fn(&str, &[String], bool) -> String| -> Vec<Message> {
            let mut messages = messages.to_vec();
            messages.iter_mut().for_each(|one| one.content = escape(&one.content, &self.reserved, guess));
            messages
        };
        let (light, heavy) = (with(escape), with(escape_starts));
        if matches!(self.form, Form::Marks(_)) || light == heavy {
            return Ok(light);
        }
        // A template that joins messages, or cuts a word out of one, may put a token together from its parts.
        // Escaping whatever could start one prevents that, but also hides words that the template looks for.
        let tokens = |text: String| escape(&text, &self.reserved, guess).len() - text.len();
        let is_forged = tokens(self.write(&light, asks_reply)?) > tokens(self.write(&heavy, asks_reply)?);
        Ok(if is_forged { heavy } else { light })
    }

    fn write(&self, messages: &[Message], asks_reply: bool) -> Result<String> {
        let system = self.default_system(messages);
        let turns = system.iter().chain(messages);
        match &self.form {
            Form::Marks(marks) => {
                let heading = asks_reply.then(|| marks.heading(Role::Assistant));
                Ok(turns.map(|message| marks.turn(message)).chain(heading).collect())
            }
            #[cfg(feature = "tokenizers")]
            Form::Jinja(source) => jinja::render(source, &self.variables, &Vec::from_iter(turns), asks_reply),
            #[cfg(not(feature = "tokenizers"))]
            Form::Jinja(_) => {
                Err(Error::Invalid("a chat template in Jinja needs omega's feature `tokenizers`".into()))
            }
        }
    }

    fn default_system(&self, messages: &[Message]) -> Option<Message> {
        let has_own = messages.first().is_some_and(|first| first.role == Role::System);
        self.system.as_ref().filter(|_| !has_own).map(|content| Message::new(Role::System, content))
    }

    fn to_jinja(&self) -> String {
        match (&self.form, self.default_system(&[])) {
            (Form::Marks(marks), system) => marks.to_jinja(system.as_ref()),
            (Form::Jinja(source), None) => source.clone(),
            (Form::Jinja(source), Some(system)) => format!(
                "{{% set messages = messages if messages[0]['role'] == 'system' else \
                 [{{'role': 'system', 'content': '{}'}}] + messages %}}\n{source}",
                marks::quoted(&system.content)
            ),
        }
    }
}
