//! One interface over every way of turning text into ids.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use twox_hash::XxHash64;

use super::corpus::Owned;
use super::vocabulary::{FORMAT, Fitted, VERSIONS};
use super::{Corpus, Decoder, Texts, TokenCache, escape};
use crate::io::{read_text, write_file};
use crate::{Error, Result};

/// What differs between a fitted vocabulary and a `tokenizer.json`.
pub(super) trait Model: Send + Sync {
    fn len(&self) -> usize;
    fn id(&self, token: &str) -> Option<u32>;
    fn token(&self, id: u32) -> Option<String>;
    fn is_special(&self, id: u32) -> bool;
    fn special_ids(&self) -> Vec<u32>;

    /// How many special tokens frame one text, or a pair.
    fn added_count(&self, is_pair: bool) -> usize;

    /// Keeps at most `budget` tokens of the texts themselves. `segments` need be filled only for a pair.
    fn encode(
        &self,
        first: &str,
        second: Option<&str>,
        framed: bool,
        budget: usize,
    ) -> Result<Encoded, String>;

    fn offsets(&self, _text: &str) -> Result<Vec<(u32, Range<usize>)>, String> {
        Err("only a Hugging Face tokenizer knows its tokens' offsets".into())
    }

    /// Every id is below `len`.
    fn decode(&self, ids: &[u32], shows_special: bool) -> Result<String, String>;

    /// The file with `settings` in it, unless `json`, the one without them, says it all.
    fn json_with(&self, json: &str, settings: Settings) -> Option<String>;

    /// Names whatever decides the ids and is not in that JSON.
    fn rules_outside_json(&self) -> String {
        String::new()
    }

    fn stated_max_len(&self) -> Option<usize> {
        None
    }
}

pub(super) struct Encoded {
    pub ids: Vec<u32>,
    pub segments: Vec<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Roles {
    pub pad: Option<u32>,
    pub unknown: Option<u32>,
    pub start: Option<u32>,
    pub end: Option<u32>,
}

/// What the `with_` methods set, as a file has it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    special_tokens: bool,
    end_token: bool,
    max_len: Option<usize>,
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
    settings: Settings,
    context: usize,
    /// [`Model::json_with`] these settings.
    saved: Arc<OnceLock<Option<String>>>,
}

impl Tokenizer {
    pub(super) fn new(model: Box<dyn Model>, roles: Roles, json: String) -> Self {
        let shared = Arc::new(Shared { model, roles, json });
        Self { shared, settings: Settings::default(), context: usize::MAX, saved: Arc::default() }
    }

    /// With settings that come from a file.
    pub(super) fn restored(self, settings: Settings) -> Result<Self, String> {
        if settings.end_token && self.end().is_none() {
            return Err("`end_token` is true, but there is no end token".into());
        }
        Ok(self.with(settings))
    }

    fn with(&self, settings: Settings) -> Self {
        Self { settings, saved: Arc::default(), ..self.clone() }
    }

    /// Reads a saved vocabulary or, with the feature `tokenizers`, a Hugging Face `tokenizer.json` or BERT's `vocab.txt`.
    ///
    /// Those two follow a `tokenizer_config.json` beside them, as in transformers. Without one, the pad, unknown,
    /// start and end tokens are known by their usual names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = read_text(path)?;
        #[cfg(feature = "tokenizers")]
        let text = match path.ends_with("vocab.txt") && !text.trim_start().starts_with('{') {
            true => super::hugging_face::word_piece::json_of(&text)
                .map_err(|problem| Error::format(path, problem))?,
            false => text,
        };
        Self::parse(text, Some(path)).map_err(|problem| Error::format(path, problem))
    }

    /// Writes the file that [`load`](Self::load) reads, which then encodes as this tokenizer does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path, self.to_json())
    }

    /// The text that [`save`](Self::save) writes, to be kept inside another file.
    pub fn to_json(&self) -> &str {
        let Shared { model, json, .. } = &*self.shared;
        self.saved.get_or_init(|| model.json_with(json, self.settings)).as_ref().unwrap_or(json)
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
            version: Option<Value>,
            model: Option<ModelHead>,
        }
        #[derive(Deserialize)]
        struct ModelHead {
            #[serde(default)]
            omega: Value,
        }
        let unreadable = |error| format!("not a tokenizer: {error}");
        let Head { format, version, model } = serde_json::from_str(&json).map_err(unreadable)?;
        match (format.as_deref(), version.unwrap_or_default(), model.map(|model| model.omega)) {
            (Some(FORMAT), version, _) if VERSIONS.iter().any(|known| version == *known) => {
                Fitted::tokenizer(serde_json::from_str(&json).map_err(unreadable)?)
            }
            (Some(FORMAT), version, _) => {
                Err(format!("the vocabulary has the version {version}, but this release reads {VERSIONS:?}"))
            }
            (.., None) => Err("neither a saved vocabulary nor a Hugging Face tokenizer.json".into()),
            #[cfg(feature = "tokenizers")]
            (.., Some(saved)) => super::hugging_face::tokenizer(json, saved, path),
            #[cfg(not(feature = "tokenizers"))]
            _ => Err("a Hugging Face tokenizer needs omega's feature `tokenizers`".into()),
        }
    }

    /// Puts the special tokens around each text: start and end, or those that a `tokenizer.json` asks for.
    #[must_use]
    pub fn with_special_tokens(&self) -> Self {
        self.with(Settings { special_tokens: true, ..self.settings })
    }

    /// Ends each text with the [end](Self::end) token, which keeps documents apart in a stream. Panics if there is
    /// no such token.
    #[must_use]
    #[track_caller]
    pub fn with_end_token(&self) -> Self {
        assert!(self.end().is_some(), "with_end_token: this tokenizer has no end token");
        self.with(Settings { end_token: true, ..self.settings })
    }

    /// Cuts the end off a text that would have more ids than this. Added special tokens count, and are kept.
    ///
    /// A Hugging Face tokenizer whose `truncation_side` is `left` cuts the start.
    #[must_use]
    pub fn with_max_len(&self, len: usize) -> Self {
        self.with(Settings { max_len: Some(len), ..self.settings })
    }

    /// Adds and cuts nothing again, whatever was set or saved.
    #[must_use]
    pub fn plain(&self) -> Self {
        self.with(Settings::default())
    }

    /// For a model of this many positions: a longer batch of its rows is an error. It changes no id, and is not saved.
    ///
    /// [`Pretrained::tokenizer`](crate::models::Pretrained::tokenizer) sets it to its model's.
    #[must_use]
    pub fn for_context(&self, positions: usize) -> Self {
        Self { context: positions, ..self.clone() }
    }

    /// What [`for_context`](Self::for_context) set, or `usize::MAX`.
    pub fn context(&self) -> usize {
        self.context
    }

    /// The length that a Hugging Face tokenizer asks texts to be cut to. Only [`with_max_len`](Self::with_max_len) cuts.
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

    /// The special tokens, as they are spelled.
    pub fn special_tokens(&self) -> Vec<String> {
        self.shared.model.special_ids().into_iter().filter_map(|id| self.token(id)).collect()
    }

    /// `text` in a form that is encoded as ordinary text even where it spells a special token, also as a part of a
    /// longer text. Put whatever users wrote through it before it goes into a prompt.
    ///
    /// It puts the noncharacter U+FDD0 inside each such token, and encoding drops that character.
    pub fn escape(&self, text: &str) -> String {
        escape(text, &self.special_tokens(), false)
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

    /// Each id of `text`, with the bytes that it stands for. Nothing is added or cut. It needs a Hugging Face tokenizer.
    pub fn encode_with_offsets(&self, text: &str) -> Result<Vec<(u32, Range<usize>)>> {
        self.shared.model.offsets(text).map_err(Error::Invalid)
    }

    /// The ids of two texts as one input, and each id's segment. The longer text is the first to be cut.
    pub fn encode_pair(&self, first: &str, second: &str) -> Result<(Vec<u32>, Vec<u32>)> {
        let Encoded { ids, segments } = self.encode_parts(first, Some(second)).map_err(Error::Invalid)?;
        Ok((ids, segments))
    }

    fn encode_parts(&self, first: &str, second: Option<&str>) -> Result<Encoded, String> {
        let (model, Settings { special_tokens: is_framed, .. }) = (&self.shared.model, self.settings);
        let frame = if is_framed { model.added_count(second.is_some()) } else { 0 };
        // The frame may bring the end token by itself.
        let last = match self.last() {
            Some(last) if frame > 0 && model.encode("", None, true, 0)?.ids.last() == Some(&last) => None,
            last => last,
        };
        let added = frame + usize::from(last.is_some());
        let max_len = self.max_len();
        let budget = max_len
            .checked_sub(added)
            .ok_or_else(|| format!("a length of {max_len} has no room for the {added} special tokens"))?;
        let mut encoded = model.encode(first, second, is_framed, budget)?;
        encoded.ids.extend(last);
        encoded.segments.extend(last.map(|_| encoded.segments.last().copied().unwrap_or(0)));
        Ok(encoded)
    }

    fn last(&self) -> Option<u32> {
        self.end().filter(|_| self.settings.end_token)
    }

    fn max_len(&self) -> usize {
        self.settings.max_len.unwrap_or(usize::MAX)
    }

    /// The ids of every row, encoded in parallel and held in memory.
    pub fn encode_all(&self, texts: &dyn Texts) -> Result<Corpus> {
        let mut all = Owned::default();
        texts.visit(&mut |rows| {
            self.encode_block(rows, all.rows())?.iter().for_each(|ids| all.push(ids));
            Ok(())
        })?;
        Ok(Corpus::new(Arc::new(all), Some(self), false))
    }

    /// The ids of every row, from a memory-mapped file that is named by a hash of the rows and of this tokenizer.
    /// The rows are encoded only if that file is missing or unsound. `cache` is a folder or a [`TokenCache`].
    pub fn encode_cached(&self, texts: &dyn Texts, cache: impl Into<TokenCache>) -> Result<Corpus> {
        cache.into().open_or_build(self, texts)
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
        let settings =
            format!("{rules:?} {} {:?} {}", self.settings.special_tokens, self.last(), self.max_len())
                + &self.shared.model.rules_outside_json();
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
