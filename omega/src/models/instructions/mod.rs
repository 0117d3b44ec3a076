//! Conversations to learn replies from.

mod record;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::record::{FORMS, Record};
use super::{ChatTemplate, Message, Role};
use crate::data::text::{Ids, Tokenizer};
use crate::data::{Dataset, Fingerprint, Samples};
use crate::io::text::UTF_8;
use crate::loss::IGNORE;
use crate::notes::note;
use crate::{Error, Result, io};

/// How many unused keys a note names.
const NAMED_KEYS: usize = 20;

/// Conversations with the replies that a model should give.
#[derive(Clone, Debug)]
pub struct Instructions {
    path: Option<PathBuf>,
    /// What the conversations are numbered by.
    unit: &'static str,
    conversations: Vec<(usize, Vec<Message>)>,
    notes: Vec<String>,
}

impl Instructions {
    /// Conversations that the program made. One with no reply is an error.
    pub fn new(conversations: impl IntoIterator<Item = Vec<Message>>) -> Result<Self> {
        let conversations = (1..).zip(conversations).collect();
        Self { path: None, unit: "conversation", conversations, notes: Vec::new() }.checked()
    }

    /// Reads JSON Lines or a JSON list, in UTF-8. Each record has `prompt` and `completion`; or Alpaca's `instruction`,
    /// `output` and perhaps `input` and `history`; or `messages` or ShareGPT's `conversations`. An error gives the place.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_as(path, UTF_8)
    }

    /// [`read`](Self::read) for a file in `encoding`, as [`read_text_as`](io::read_text_as) names it.
    pub fn read_as(path: impl AsRef<Path>, encoding: &str) -> Result<Self> {
        let path = path.as_ref();
        let text = io::read_text_as(path, encoding)?;
        let first_line = text.trim_start().lines().next().unwrap_or_default().trim_end();
        let spans_lines = first_line.starts_with('[') || first_line == "{";
        let unit = if spans_lines { "record" } else { "line" };
        let mut all = Self { path: Some(path.into()), unit, conversations: Vec::new(), notes: Vec::new() };

        let mut unused = BTreeSet::new();
        let mut add = |number, record: Result<Record, String>| -> Result<()> {
            let messages = record.and_then(|record| record.messages(&mut |key| _ = unused.insert(key)));
            all.conversations.push((number, messages.map_err(|problem| all.error(number, &problem))?));
            Ok(())
        };
        if spans_lines {
            let records: serde_json::Result<Vec<Record>> = match first_line.starts_with('[') {
                true => serde_json::from_str(&text),
                false => serde_json::Deserializer::from_str(&text).into_iter().collect(),
            };
            let records = records.map_err(|error| Error::format(path, error.to_string()))?;
            (1..).zip(records).try_for_each(|(number, record)| add(number, Ok(record)))?;
        } else {
            let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
            lines.try_for_each(|(number, line)| add(number, parse(line)))?;
        }
        if !unused.is_empty() {
            let more = if unused.len() > NAMED_KEYS { " and more" } else { "" };
            all.note(format!(
                "the keys {:?}{more} are not used",
                Vec::from_iter(unused.iter().take(NAMED_KEYS))
            ));
        }
        all.checked()
    }

    /// What was left out, one sentence each.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The conversations, in order.
    pub fn conversations(&self) -> impl ExactSizeIterator<Item = &[Message]> {
        self.conversations.iter().map(|(_, messages)| messages.as_slice())
    }

    /// The conversations as tokens, cut to `max_len` positions or to the tokenizer's [context](Tokenizer::context). It
    /// is an error if that cuts off all of one's replies.
    ///
    /// A message that spells a special token stays text. Whatever the tokenizer is set to add or cut, it does not here.
    pub fn encode(&self, tokenizer: &Tokenizer, template: &ChatTemplate, max_len: usize) -> Result<Replies> {
        let (tokenizer, template) = (tokenizer.plain(), template.clone().for_tokenizer(tokenizer));
        let max_len = max_len.min(tokenizer.context());
        let mut replies = Replies { rows: Vec::new(), cut: 0 };
        for (number, messages) in &self.conversations {
            let mut tokens =
                template.encode(messages, &tokenizer).map_err(|why| self.error(*number, &why.to_string()))?;
            let prompt_len = tokens.iter().position(|(_, is_reply)| *is_reply).unwrap_or(0);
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
        if replies.cut > 0 {
            note(self.placed(&format!(
                "{} of {} conversations are cut to {max_len} tokens",
                replies.cut,
                replies.len()
            )));
        }
        Ok(replies)
    }

    fn checked(mut self) -> Result<Self> {
        let has_reply = |messages: &[Message]| messages.iter().any(|message| message.role == Role::Assistant);
        if let Some((number, _)) = self.conversations.iter().find(|(_, messages)| !has_reply(messages)) {
            return Err(self.error(*number, "no message is the assistant's, so there is nothing to learn"));
        }
        if let Some(path) = self.path.as_ref().filter(|_| self.conversations.is_empty()) {
            return Err(Error::format(path, format!("the file is empty; {FORMS}")));
        }
        let idle = self.conversations().filter(|messages| !messages.iter().any(Message::is_target)).count();
        let is_open =
            |messages: &&[Message]| messages.last().is_some_and(|last| last.role != Role::Assistant);
        let (open, count) = (self.conversations().filter(is_open).count(), self.conversations.len());
        if idle > 0 {
            self.note(format!(
                "{idle} of {count} conversations teach nothing, since all their replies weigh 0"
            ));
        }
        if open > 0 {
            self.note(format!(
                "{open} of {count} conversations go on after their last reply, and are learned up to it"
            ));
        }
        Ok(self)
    }

    fn note(&mut self, text: String) {
        note(self.placed(&text));
        self.notes.push(text);
    }

    fn placed(&self, text: &str) -> String {
        self.path.as_ref().map_or(text.into(), |path| format!("{}: {text}", path.display()))
    }

    fn error(&self, number: usize, problem: &str) -> Error {
        let problem = format!("{} {number}: {problem}", self.unit);
        match &self.path {
            Some(path) => Error::format(path, problem),
            None => Error::Invalid(problem),
        }
    }
}

fn parse(line: &str) -> Result<Record, String> {
    const ONE_EACH: &str = "JSON Lines has one whole object on each line";
    if !line.trim_start().starts_with('{') {
        return Err(format!("this does not start with `{{`, but {ONE_EACH}"));
    }
    serde_json::from_str(line).map_err(|error| {
        let problem = error.to_string().replace(" at line 1 column ", " at column ");
        if error.is_data() { problem } else { format!("{problem}; {ONE_EACH}") }
    })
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

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        for &row in rows {
            into.ids(
                &self.rows[row].iter().flat_map(|&(id, is_reply)| [id, is_reply.into()]).collect::<Vec<_>>(),
            );
        }
    }
}
