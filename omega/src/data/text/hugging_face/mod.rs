//! Hugging Face's `tokenizer.json`.

mod config;
pub(super) mod word_piece;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokenizers::{
    Encoding, Model as _, ModelWrapper, OffsetType, PostProcessor, PreTokenizer, Token, TruncationDirection,
};

use self::config::{Config, Conventions};
use super::Tokenizer;
use super::escape::ESCAPE;
use super::tokenizer::{Encoded, Model, Settings};
use super::vocabulary::share_budget;

/// The key of [`Saved`]. It lies inside `model`, since Python's reader takes no unknown key at the top.
const KEY: &str = "omega";
const VERSION: u64 = 1;

/// transformers' `clean_up_tokenization_spaces`.
const CLEAN_UP: [&str; 10] = [" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"];

/// What omega adds to the file, so that it encodes alike wherever it is saved.
#[derive(Serialize, Deserialize)]
struct Saved {
    version: u64,
    settings: Settings,
    conventions: Conventions,
}

struct HuggingFace {
    inner: tokenizers::Tokenizer,
    len: usize,
    special: BTreeSet<u32>,
    conventions: Conventions,
    /// What the JSON alone would give.
    own_conventions: Conventions,
}

/// `saved` is the value of [`KEY`], or null.
pub(super) fn tokenizer(json: String, saved: Value, path: Option<&Path>) -> Result<Tokenizer, String> {
    build(json, saved, || path.map_or(Ok(Config::default()), Config::beside))
}

#[cfg(feature = "gguf")]
impl Tokenizer {
    /// From what a `tokenizer.json` and its `tokenizer_config.json` would hold.
    pub(crate) fn configured(json: String, config: Value) -> Result<Self, String> {
        build(json, Value::Null, || Ok(Config(config)))
    }
}

fn build(
    mut json: String,
    saved: Value,
    config: impl FnOnce() -> Result<Config, String>,
) -> Result<Tokenizer, String> {
    let unreadable = |error: &dyn std::fmt::Display| format!("not a tokenizer: {error}");
    let mut inner: tokenizers::Tokenizer = json.parse().map_err(|error| unreadable(&error))?;
    let (settings, conventions) = if saved.is_null() {
        let config = config()?;
        if config
            .apply(&mut inner)
            .map_err(|error| format!("in the tokenizer_config.json beside it, {error}"))?
        {
            json = inner.to_string(false).map_err(|error| error.to_string())?;
        }
        (Settings::default(), config.conventions(&inner))
    } else if saved["version"] == VERSION {
        let saved = Saved::deserialize(saved).map_err(|error| unreadable(&error))?;
        json = with_saved(&json, None);
        (saved.settings, saved.conventions)
    } else {
        return Err(format!(
            "omega's settings have the version {}, but this release reads {VERSION}",
            saved["version"]
        ));
    };
    let own_conventions = Config::default().conventions(&inner);

    inner.with_padding(None).with_truncation(None).map_err(|error| error.to_string())?;
    inner.set_encode_special_tokens(conventions.splits_special_tokens);
    // Dropout would give a text other ids each time.
    if let ModelWrapper::BPE(model) = inner.get_model()
        && model.dropout.is_some()
    {
        let mut model = model.clone();
        model.dropout = None;
        inner.with_model(model);
    }
    let added = inner.get_added_tokens_decoder();
    let special = added.iter().filter(|(_, token)| token.special).map(|(&id, _)| id).collect();
    // Ids may have gaps.
    let len = inner.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1);
    let model = HuggingFace { inner, len, special, conventions, own_conventions };
    Tokenizer::new(Box::new(model), conventions.roles, json).restored(settings)
}

fn with_saved(json: &str, saved: Option<Saved>) -> String {
    let mut file: Value = serde_json::from_str(json).expect("it was parsed before");
    if let Some(model) = file["model"].as_object_mut() {
        model.remove(KEY);
        model.extend(saved.map(|saved| (KEY.into(), json!(saved))));
    }
    file.to_string()
}

impl HuggingFace {
    fn unframed(&self, text: &str) -> tokenizers::Result<Encoding> {
        if !text.contains(ESCAPE) {
            return self.inner.encode_fast(text, false);
        }
        // The library's own steps, with the escapes dropped once the special tokens have been found.
        let mut pieces =
            self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), text);
        pieces.normalize(|piece| {
            piece.filter(|character| character != ESCAPE);
            Ok(())
        })?;
        if let Some(splitter) = self.inner.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut pieces)?;
        }
        pieces.tokenize(|piece| self.ordinary_tokens(piece.get()))?;
        pieces.into_encoding(None, 0, OffsetType::None)
    }

    /// Unigram and word-level models match their special tokens by themselves. Those are spelled out again.
    fn ordinary_tokens(&self, word: &str) -> tokenizers::Result<Vec<Token>> {
        let (model, mut tokens) = (self.inner.get_model(), Vec::new());
        for token in model.tokenize(word)? {
            let spelled = word.get(token.offsets.0..token.offsets.1);
            match spelled.filter(|&text| self.is_special(token.id) && self.id(text) == Some(token.id)) {
                Some(text) => {
                    for character in text.chars() {
                        tokens.extend(model.tokenize(character.encode_utf8(&mut [0; 4]))?);
                    }
                }
                None => tokens.push(token),
            }
        }
        Ok(tokens)
    }

    fn cut(&self, mut encoding: Encoding, len: usize, segment: u32) -> Encoding {
        let is_left = self.conventions.truncates_left;
        encoding.truncate(
            len,
            0,
            if is_left { TruncationDirection::Left } else { TruncationDirection::Right },
        );
        encoding.take_overflowing();
        encoding.set_type_ids(vec![segment; encoding.len()]);
        encoding
    }
}

impl Model for HuggingFace {
    fn len(&self) -> usize {
        self.len
    }

    fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    fn token(&self, id: u32) -> Option<String> {
        self.inner.id_to_token(id)
    }

    fn is_special(&self, id: u32) -> bool {
        self.special.contains(&id)
    }

    fn special_ids(&self) -> Vec<u32> {
        self.special.iter().copied().collect()
    }

    fn added_count(&self, is_pair: bool) -> usize {
        self.inner.get_post_processor().map_or(0, |processor| processor.added_tokens(is_pair))
    }

    fn encode(
        &self,
        first: &str,
        second: Option<&str>,
        framed: bool,
        budget: usize,
    ) -> Result<Encoded, String> {
        let plain = |text| self.unframed(text).map_err(|error| error.to_string());
        let (first, second) = (plain(first)?, second.map(plain).transpose()?);
        let (first_len, second_len) =
            share_budget(first.len(), second.as_ref().map_or(0, Encoding::len), budget);
        let (first, second) =
            (self.cut(first, first_len, 0), second.map(|second| self.cut(second, second_len, 1)));
        let whole = self.inner.post_process(first, second, framed).map_err(|error| error.to_string())?;
        Ok(Encoded { ids: whole.get_ids().into(), segments: whole.get_type_ids().into() })
    }

    fn offsets(&self, text: &str) -> Result<Vec<(u32, Range<usize>)>, String> {
        let encoding = self.inner.encode(text, false).map_err(|error| error.to_string())?;
        // A token of bytes may hold only a part of a character.
        let whole = |&(start, end)| text.floor_char_boundary(start)..text.ceil_char_boundary(end);
        Ok(encoding.get_ids().iter().copied().zip(encoding.get_offsets().iter().map(whole)).collect())
    }

    fn decode(&self, ids: &[u32], shows_special: bool) -> Result<String, String> {
        let text = self.inner.decode(ids, !shows_special).map_err(|error| error.to_string())?;
        let patterns = if self.conventions.cleans_up_spaces { &CLEAN_UP[..] } else { &[] };
        Ok(patterns.iter().fold(text, |text, spaced| text.replace(spaced, spaced.trim())))
    }

    fn json_with(&self, json: &str, settings: Settings) -> Option<String> {
        let saved = Saved { version: VERSION, settings, conventions: self.conventions };
        let differs = settings != Settings::default() || self.conventions != self.own_conventions;
        differs.then(|| with_saved(json, Some(saved)))
    }

    fn rules_outside_json(&self) -> String {
        let Conventions { truncates_left, splits_special_tokens, .. } = self.conventions;
        " left".repeat(truncates_left.into()) + &" split".repeat(splits_special_tokens.into())
    }

    fn stated_max_len(&self) -> Option<usize> {
        self.conventions.stated_max_len
    }
}
