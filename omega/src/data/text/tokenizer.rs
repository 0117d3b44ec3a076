//! One interface over every way of turning text into ids.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use twox_hash::XxHash64;

use super::corpus::Owned;
use super::vocabulary::{FORMAT, Fitted, VERSION};
use super::{Corpus, Decoder, Texts, cache};
use crate::io::{read_text, write_file};
use crate::{Error, Result};

/// What differs between a fitted vocabulary and a `tokenizer.json`.
pub(super) trait Model: Send + Sync {
    fn len(&self) -> usize;
    fn id(&self, token: &str) -> Option<u32>;
    fn token(&self, id: u32) -> Option<String>;
    fn is_special(&self, id: u32) -> bool;

    /// How many special tokens frame one text, or a pair.
    fn added_count(&self, is_pair: bool) -> usize;

    /// Keeps at most `room` tokens of the texts themselves. `segments` need be filled only for a pair.
    fn encode(&self, first: &str, second: Option<&str>, framed: bool, room: usize)
    -> Result<Encoded, String>;

    /// Every id is below `len`.
    fn decode(&self, ids: &[u32], shows_special: bool) -> Result<String, String>;

    fn stated_max_len(&self) -> Option<usize> {
        None
    }
}

pub(super) struct Encoded {
    pub ids: Vec<u32>,
    pub segments: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Roles {
    pub pad: Option<u32>,
    pub unknown: Option<u32>,
    pub start: Option<u32>,
    pub end: Option<u32>,
}

struct Shared {
    model: Box<dyn Model>,
    roles: Roles,
    json: String,
}

/// Turns text into ids and back. It is [fitted](super::Vocabulary::fit) to text, or [loaded](Self::load).
///
/// It adds, pads and cuts nothing until a `with_` method says so. Those make cheap copies, as `clone` does.
#[derive(Clone)]
pub struct Tokenizer {
    shared: Arc<Shared>,
    is_framed: bool,
    last: Option<u32>,
    max_len: usize,
}

impl Tokenizer {
    pub(super) fn new(model: Box<dyn Model>, roles: Roles, json: String) -> Self {
        let shared = Arc::new(Shared { model, roles, json });
        Self { shared, is_framed: false, last: None, max_len: usize::MAX }
    }

    /// Reads a saved vocabulary or, with the feature `tokenizers`, a Hugging Face `tokenizer.json`.
    ///
    /// A `tokenizer_config.json` beside the latter tells which are the pad, unknown, start and end tokens.
    /// Without it they are known by their usual names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(read_text(path)?, Some(path)).map_err(|problem| Error::format(path, problem))
    }

    /// Writes the file that [`load`](Self::load) reads. What the `with_` methods set is not part of it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path, self.to_json())
    }

    /// The text that [`save`](Self::save) writes, to be kept inside another file.
    pub fn to_json(&self) -> &str {
        &self.shared.json
    }

    /// The reverse of [`to_json`](Self::to_json).
    pub fn from_json(json: &str) -> Result<Self> {
        Self::parse(json.into(), None).map_err(Error::Invalid)
    }

    #[cfg_attr(not(feature = "tokenizers"), expect(unused_variables))]
    fn parse(json: String, path: Option<&Path>) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: Option<String>,
            version: Option<serde_json::Value>,
            model: Option<IgnoredAny>,
        }
        let unreadable = |error| format!("not a tokenizer: {error}");
        let Head { format, version, model } = serde_json::from_str(&json).map_err(unreadable)?;
        match (format.as_deref(), version.unwrap_or_default()) {
            (Some(FORMAT), version) if version == VERSION => {
                Fitted::tokenizer(serde_json::from_str(&json).map_err(unreadable)?)
            }
            (Some(FORMAT), version) => {
                Err(format!("the vocabulary has the version {version}, but this release reads {VERSION}"))
            }
            _ if model.is_none() => {
                Err("neither a saved vocabulary nor a Hugging Face tokenizer.json".into())
            }
            #[cfg(feature = "tokenizers")]
            _ => super::hugging_face::tokenizer(json, path),
            #[cfg(not(feature = "tokenizers"))]
            _ => Err("a Hugging Face tokenizer needs omega's feature `tokenizers`".into()),
        }
    }

    /// Puts the special tokens around each text: start and end, or those that a `tokenizer.json` asks for.
    #[must_use]
    pub fn with_special_tokens(&self) -> Self {
        Self { is_framed: true, ..self.clone() }
    }

    /// Ends each text with the [end](Self::end) token, which keeps documents apart in a stream. Panics if there is
    /// no such token.
    #[must_use]
    #[track_caller]
    pub fn with_end_token(&self) -> Self {
        assert!(self.end().is_some(), "with_end_token: this tokenizer has no end token");
        Self { last: self.end(), ..self.clone() }
    }

    /// Cuts the end off a text that would have more ids than this. Added special tokens count, and are kept.
    #[must_use]
    pub fn with_max_len(&self, len: usize) -> Self {
        Self { max_len: len, ..self.clone() }
    }

    /// The length that a `tokenizer.json` asks texts to be cut to. Only [`with_max_len`](Self::with_max_len) cuts.
    pub fn stated_max_len(&self) -> Option<usize> {
        self.shared.model.stated_max_len()
    }

    /// The number of ids, and so of an embedding's rows.
    pub fn len(&self) -> usize {
        self.shared.model.len()
    }

    /// Whether there are no tokens at all.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The id of a token, special or not, spelled as the vocabulary has it.
    pub fn id(&self, token: &str) -> Option<u32> {
        self.shared.model.id(token)
    }

    /// The reverse of [`id`](Self::id).
    pub fn token(&self, id: u32) -> Option<String> {
        self.shared.model.token(id)
    }

    /// Whether [`decode`](Self::decode) leaves this id out.
    pub fn is_special(&self, id: u32) -> bool {
        self.shared.model.is_special(id)
    }

    /// The id that fills up short rows.
    pub fn pad(&self) -> Option<u32> {
        self.shared.roles.pad
    }

    /// The id of whatever is not in the vocabulary.
    pub fn unknown(&self) -> Option<u32> {
        self.shared.roles.unknown
    }

    /// The id that starts a text.
    pub fn start(&self) -> Option<u32> {
        self.shared.roles.start
    }

    /// The id that ends a text.
    pub fn end(&self) -> Option<u32> {
        self.shared.roles.end
    }

    /// The ids of `text`.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.encode_parts(text, None).map_err(Error::Invalid)?.ids)
    }

    /// The ids of two texts as one input, and each id's segment. The longer text is the first to be cut.
    pub fn encode_pair(&self, first: &str, second: &str) -> Result<(Vec<u32>, Vec<u32>)> {
        let Encoded { ids, segments } = self.encode_parts(first, Some(second)).map_err(Error::Invalid)?;
        Ok((ids, segments))
    }

    fn encode_parts(&self, first: &str, second: Option<&str>) -> Result<Encoded, String> {
        let model = &self.shared.model;
        let frame = if self.is_framed { model.added_count(second.is_some()) } else { 0 };
        // The frame may bring the end token by itself.
        let last = match self.last {
            Some(last) if frame > 0 && model.encode("", None, true, 0)?.ids.last() == Some(&last) => None,
            last => last,
        };
        let added = frame + usize::from(last.is_some());
        let room = self.max_len.checked_sub(added).ok_or_else(|| {
            format!("a length of {} has no room for the {added} special tokens", self.max_len)
        })?;
        let mut encoded = model.encode(first, second, self.is_framed, room)?;
        encoded.ids.extend(last);
        encoded.segments.extend(last.map(|_| encoded.segments.last().copied().unwrap_or(0)));
        Ok(encoded)
    }

    /// The ids of every row, encoded in parallel and held in memory.
    pub fn encode_all(&self, texts: &dyn Texts) -> Result<Corpus> {
        let mut all = Owned::default();
        texts.visit(&mut |rows| {
            self.encode_block(rows, all.rows())?.iter().for_each(|ids| all.push(ids));
            Ok(())
        })?;
        Ok(Corpus::new(Arc::new(all), self.pad(), false))
    }

    /// The ids of every row, from a memory-mapped file in `folder` that is named by a hash of the rows and of
    /// this tokenizer. The rows are encoded only if that file is missing or unsound.
    pub fn encode_cached(&self, texts: &dyn Texts, folder: impl AsRef<Path>) -> Result<Corpus> {
        cache::open_or_build(self, texts, folder.as_ref())
    }

    pub(super) fn encode_block(&self, rows: &[&str], rows_before: usize) -> Result<Vec<Vec<u32>>> {
        let encoded: Vec<_> = rows.par_iter().map(|row| self.encode_parts(row, None)).collect();
        // In order, so that the error too is the same for any threads.
        let name = |row, problem| Error::Invalid(format!("row {row}: {problem}"));
        (rows_before + 1..)
            .zip(encoded)
            .map(|(row, one)| Ok(one.map_err(|why| name(row, why))?.ids))
            .collect()
    }

    /// A hash of everything that decides the ids of a text.
    pub(super) fn fingerprint(&self) -> u64 {
        let rules = (env!("CARGO_PKG_VERSION"), unicode_segmentation::UNICODE_VERSION, char::UNICODE_VERSION);
        let settings = format!("{rules:?} {} {:?} {}", self.is_framed, self.last, self.max_len);
        XxHash64::oneshot(XxHash64::oneshot(0, settings.as_bytes()), self.shared.json.as_bytes())
    }

    /// The text of `ids`, without special tokens.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.decode_showing(ids, false)
    }

    /// The text of `ids`, with special tokens spelled out.
    pub fn decode_with_special_tokens(&self, ids: &[u32]) -> Result<String> {
        self.decode_showing(ids, true)
    }

    fn decode_showing(&self, ids: &[u32], shows_special: bool) -> Result<String> {
        if let Some(id) = ids.iter().find(|&&id| id as usize >= self.len()) {
            return Err(Error::Invalid(format!("there is no id {id} among the {} tokens", self.len())));
        }
        self.shared.model.decode(ids, shows_special).map_err(Error::Invalid)
    }

    /// Decodes the ids that follow `prompt` one at a time, as a model generates them.
    pub fn decoder(&self, prompt: &[u32]) -> Result<Decoder> {
        Decoder::new(self.clone(), prompt)
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({} tokens)", self.len())
    }
}
