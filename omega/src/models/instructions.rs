//! Conversations to learn replies from.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{ChatTemplate, Message, Role};
use crate::data::text::{Ids, Tokenizer};
use crate::data::{Dataset, Samples};
use crate::loss::IGNORE;
use crate::{Error, Result, io};

const FORMS: &str = "a line needs `prompt` and `completion`, `instruction` and `output`, or `messages`";

/// Conversations with the replies that a model should give.
#[derive(Clone, Debug)]
pub struct Instructions {
    /// The file, whose lines are then what the conversations are numbered by.
    path: Option<PathBuf>,
    conversations: Vec<(usize, Vec<Message>)>,
}

/// A line of a file. Other keys are the user's own.
#[derive(Deserialize)]
struct Line {
    messages: Option<Vec<Message>>,
    system: Option<String>,
    #[serde(alias = "instruction")]
    prompt: Option<String>,
    #[serde(alias = "context")]
    input: Option<String>,
    #[serde(alias = "output", alias = "response")]
    completion: Option<String>,
}

impl Instructions {
    /// Conversations that the program made. One with no reply is an error.
    pub fn new(conversations: impl IntoIterator<Item = Vec<Message>>) -> Result<Self> {
        Self { path: None, conversations: (1..).zip(conversations).collect() }.checked()
    }

    /// Reads JSON Lines. Each line has `prompt` and `completion`; or `instruction`, `output` and perhaps `input`;
    /// or `messages`, each with a `role` and its `content`. An error gives the line.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let mut all = Self { path: Some(path.as_ref().into()), conversations: Vec::new() };
        for (number, line) in (1..).zip(io::read_text(path)?.lines()) {
            if !line.trim().is_empty() {
                all.conversations.push((number, parse(line).map_err(|problem| all.error(number, &problem))?));
            }
        }
        all.checked()
    }

    /// The conversations, in order.
    pub fn conversations(&self) -> impl ExactSizeIterator<Item = &[Message]> {
        self.conversations.iter().map(|(_, messages)| messages.as_slice())
    }

    /// The conversations as tokens, cut to `max_len` positions. It is an error if that cuts off all of one's replies.
    pub fn encode(&self, tokenizer: &Tokenizer, template: &ChatTemplate, max_len: usize) -> Result<Replies> {
        let mut replies = Replies { rows: Vec::new(), cut: 0 };
        for (number, messages) in &self.conversations {
            let mut tokens =
                template.encode(messages, tokenizer).map_err(|why| self.error(*number, &why.to_string()))?;
            let prompt_len = tokens.iter().take_while(|(_, is_reply)| !is_reply).count();
            if prompt_len > max_len {
                let problem =
                    format!("the prompt has {prompt_len} tokens, which leaves no reply within {max_len}");
                return Err(self.error(*number, &problem));
            }
            // The last token is only a target, and takes no position.
            replies.cut += usize::from(tokens.len() > max_len.saturating_add(1));
            tokens.truncate(max_len.saturating_add(1));
            replies.rows.push(tokens);
        }
        Ok(replies)
    }

    fn checked(self) -> Result<Self> {
        let has_reply = |messages: &[Message]| messages.iter().any(|message| message.role == Role::Assistant);
        if let Some((number, _)) = self.conversations.iter().find(|(_, messages)| !has_reply(messages)) {
            return Err(self.error(*number, "no message is the assistant's, so there is nothing to learn"));
        }
        match &self.path {
            Some(path) if self.conversations.is_empty() => {
                Err(Error::format(path, format!("the file is empty; {FORMS}")))
            }
            _ => Ok(self),
        }
    }

    fn error(&self, number: usize, problem: &str) -> Error {
        match &self.path {
            Some(path) => Error::format(path, format!("line {number}: {problem}")),
            None => Error::Invalid(format!("conversation {number}: {problem}")),
        }
    }
}

fn parse(line: &str) -> Result<Vec<Message>, String> {
    const ONE_EACH: &str = "JSON Lines has one whole object on each line";
    if !line.trim_start().starts_with('{') {
        return Err(format!("this does not start with `{{`, but {ONE_EACH}"));
    }
    let line = serde_json::from_str(line).map_err(|error| {
        let problem = error.to_string().replace(" at line 1 column ", " at column ");
        if error.is_data() { problem } else { format!("{problem}; {ONE_EACH}") }
    })?;
    match line {
        Line { messages: Some(messages), system, completion: None, .. } => Ok(with_system(system, messages)),
        Line { messages: None, system, prompt: Some(prompt), input, completion: Some(reply) } => {
            let request = match input.filter(|input| !input.is_empty()) {
                Some(input) => format!("{prompt}\n\n{input}"),
                None => prompt,
            };
            Ok(with_system(
                system,
                vec![Message::new(Role::User, request), Message::new(Role::Assistant, reply)],
            ))
        }
        Line { messages: Some(_), .. } => Err("there are `messages` and also a reply outside them".into()),
        Line { prompt: Some(_), .. } => Err(format!("there is no reply; {FORMS}")),
        Line { .. } => Err(format!("there is no prompt; {FORMS}")),
    }
}

fn with_system(system: Option<String>, messages: Vec<Message>) -> Vec<Message> {
    let system = system.filter(|content| !content.is_empty());
    system.map(|content| Message::new(Role::System, content)).into_iter().chain(messages).collect()
}

/// A data set of `(ids, targets)`, in which every target outside a reply is [`IGNORE`].
#[derive(Clone, Debug)]
pub struct Replies {
    /// Each token, with whether it is part of a reply.
    rows: Vec<Vec<(u32, bool)>>,
    cut: usize,
}

impl Replies {
    /// How many conversations lost their end to the limit on length.
    pub fn cut(&self) -> usize {
        self.cut
    }
}

impl Dataset for Replies {
    type Batch = (Ids, Ids);

    fn len(&self) -> usize {
        self.rows.len()
    }

    fn batch(&self, samples: &Samples) -> Result<(Ids, Ids)> {
        let rows: Vec<_> = samples.rows().iter().map(|&row| &self.rows[row]).collect();
        let len = rows.iter().map(|tokens| tokens.len().saturating_sub(1)).fold(1, usize::max);
        // Any id does as padding, since a causal model never looks ahead at it.
        let (mut ids, mut targets) = (vec![0; rows.len() * len], vec![IGNORE; rows.len() * len]);
        for (row, tokens) in rows.iter().enumerate() {
            for (at, &[(id, _), (next, is_reply)]) in (row * len..).zip(tokens.array_windows()) {
                (ids[at], targets[at]) = (id, if is_reply { next } else { IGNORE });
            }
        }
        Ok((Ids::from_vec(ids, &[rows.len(), len])?, Ids::from_vec(targets, &[rows.len(), len])?))
    }
}
