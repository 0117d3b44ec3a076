//! Tokenizers that are made from the user's own text.

use std::borrow::Cow;
use std::collections::HashMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::escape::ESCAPE;
use super::split::Split;
use super::tokenizer::{Encoded, Model, Roles, Settings};
use super::{Texts, Tokenizer};
use crate::{Error, Result};

pub(super) const FORMAT: &str = "omega-vocabulary";
/// The first has no settings, and is still written for a tokenizer without any.
pub(super) const VERSIONS: [u64; 2] = [1, 2];

const SPECIAL_TOKENS: [&str; 4] = ["<pad>", "<unk>", "<s>", "</s>"];
const PAD: u32 = 0;
const UNKNOWN: u32 = 1;
const START: u32 = 2;
const END: u32 = 3;

/// How to make a [`Tokenizer`] from the tokens that occur in some text.
///
/// Ids 0 to 3 are the pad, unknown, start and end tokens. The others follow from the most frequent down, and
/// those that are equally frequent go by their code points. Text is put in Unicode's composed form (NFC) first, so
/// the two ways to write `é` are one token.
#[derive(Clone, Debug)]
#[must_use]
pub struct Vocabulary {
    split: Split,
    lowercase: bool,
    special_tokens: bool,
    min_count: u64,
    max_size: usize,
}

impl Vocabulary {
    /// Words, numbers, punctuation marks and emoji, by Unicode's word boundaries. White space is dropped, and
    /// curly quotes count as straight ones.
    ///
    /// Scripts that only a dictionary could split, such as Chinese and Thai, give one token for each character.
    pub fn words() -> Self {
        Self {
            split: Split::Words,
            lowercase: false,
            special_tokens: true,
            min_count: 1,
            max_size: usize::MAX,
        }
    }

    /// Characters as a reader sees them: a letter with its marks, or a whole emoji. White space is kept.
    pub fn characters() -> Self {
        Self { split: Split::Characters, ..Self::words() }
    }

    /// Whatever stands between white space, for text that is split into tokens already.
    pub fn spaced() -> Self {
        Self { split: Split::Spaced, ..Self::words() }
    }

    /// Turns text to lower case before it is split.
    pub fn lowercase(self) -> Self {
        Self { lowercase: true, ..self }
    }

    /// Leaves out tokens that occur fewer times than this.
    pub fn min_count(self, count: u64) -> Self {
        Self { min_count: count, ..self }
    }

    /// Keeps only the most frequent tokens, so that there are at most this many ids, the special ones included.
    pub fn max_size(self, size: usize) -> Self {
        Self { max_size: size, ..self }
    }

    /// Has no pad, unknown, start or end token. Encoding a token that was left out is then an error.
    pub fn without_special_tokens(self) -> Self {
        Self { special_tokens: false, ..self }
    }

    /// Counts the tokens of `texts`, in parallel, and numbers them.
    pub fn fit(&self, texts: &dyn Texts) -> Result<Tokenizer> {
        let reserved = if self.special_tokens { &SPECIAL_TOKENS[..] } else { &[] };
        if self.max_size <= reserved.len() {
            return Err(Error::Invalid(format!(
                "a vocabulary of at most {} has no room for any token beside its {} special ones",
                self.max_size,
                reserved.len()
            )));
        }
        let mut counts: Vec<_> = self.count(texts)?.into_iter().collect();
        counts.retain(|(token, count)| *count >= self.min_count && !reserved.contains(&token.as_str()));
        counts.sort_unstable_by(|(a, a_count), (b, b_count)| b_count.cmp(a_count).then_with(|| a.cmp(b)));
        let tokens =
            reserved.iter().map(|&token| token.into()).chain(counts.into_iter().map(|(token, _)| token));
        let stored = Stored {
            format: FORMAT.into(),
            version: VERSIONS[0],
            split: self.split,
            lowercase: self.lowercase,
            special_tokens: self.special_tokens,
            settings: None,
            tokens: tokens.take(self.max_size).collect(),
        };
        Fitted::tokenizer(stored).map_err(Error::Invalid)
    }

    fn count(&self, texts: &dyn Texts) -> Result<HashMap<String, u64>> {
        let count_row = |mut counts: HashMap<String, u64>, row: &&str| {
            self.split.for_each(&normalized(row, self.split, self.lowercase), &mut |token| match counts
                .get_mut(token)
            {
                Some(count) => *count += 1,
                None => drop(counts.insert(token.into(), 1)),
            });
            counts
        };
        let mut total = HashMap::new();
        texts.visit(&mut |rows| {
            let share = rows.len().div_ceil(rayon::current_num_threads()).max(1);
            let parts: Vec<_> =
                rows.par_chunks(share).map(|rows| rows.iter().fold(HashMap::new(), count_row)).collect();
            for (token, count) in parts.into_iter().flatten() {
                *total.entry(token).or_default() += count;
            }
            Ok(())
        })?;
        Ok(total)
    }
}

fn normalized(text: &str, split: Split, lowercase: bool) -> Cow<'_, str> {
    let mut text: Cow<str> = if lowercase { text.to_lowercase().into() } else { text.into() };
    // The other splits take a spelled special token apart anyway.
    if split != Split::Spaced && text.contains(ESCAPE) {
        text = text.replace(ESCAPE, "").into();
    }
    let plain = |character| match (split, character) {
        (Split::Words, '‘' | '’') => '\'',
        (Split::Words, '“' | '”') => '"',
        _ => character,
    };
    if text.is_ascii() { text } else { text.nfc().map(plain).collect() }
}

/// A vocabulary's file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stored {
    format: String,
    version: u64,
    split: Split,
    lowercase: bool,
    special_tokens: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<Settings>,
    tokens: Vec<String>,
}

impl Stored {
    fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("it holds only strings and numbers") + "\n"
    }
}

pub(super) struct Fitted {
    stored: Stored,
    ids: HashMap<String, u32>,
}

impl Fitted {
    pub fn tokenizer(mut stored: Stored) -> Result<Tokenizer, String> {
        // A tool that decomposed the file's accents must not make their tokens unreachable.
        stored
            .tokens
            .iter_mut()
            .filter(|token| !token.is_ascii())
            .for_each(|token| *token = token.nfc().collect());
        let mut ids = HashMap::with_capacity(stored.tokens.len());
        for (id, token) in (0..).zip(&stored.tokens) {
            if let Some(first) = ids.insert(token.clone(), id) {
                return Err(format!("the token {token:?} has both the ids {first} and {id}"));
            }
        }
        let mut roles = Roles::default();
        if stored.special_tokens {
            if !stored.tokens.iter().take(SPECIAL_TOKENS.len()).eq(SPECIAL_TOKENS) {
                return Err(format!("the tokens must start with {SPECIAL_TOKENS:?}"));
            }
            roles = Roles { pad: Some(PAD), unknown: Some(UNKNOWN), start: Some(START), end: Some(END) };
        }
        let settings = stored.settings.take().unwrap_or_default();
        stored.version = VERSIONS[0];
        let json = stored.json();
        Tokenizer::new(Box::new(Self { stored, ids }), roles, json).restored(settings)
    }

    fn plain_ids(&self, text: &str) -> Result<Vec<u32>, String> {
        let (text, mut ids, mut missing) =
            (normalized(text, self.stored.split, self.stored.lowercase), Vec::new(), None);
        self.stored.split.for_each(&text, &mut |token| {
            let unescaped = || self.id(&token.replace(ESCAPE, "")).filter(|&id| !self.is_special(id));
            ids.push(self.id(token).or_else(unescaped).unwrap_or_else(|| {
                missing.get_or_insert(token);
                UNKNOWN
            }));
        });
        match missing {
            Some(token) if !self.stored.special_tokens => Err(format!("{token:?} is not in the vocabulary")),
            _ => Ok(ids),
        }
    }
}

impl Model for Fitted {
    fn len(&self) -> usize {
        self.stored.tokens.len()
    }

    fn id(&self, token: &str) -> Option<u32> {
        self.ids.get(token).copied()
    }

    fn token(&self, id: u32) -> Option<String> {
        self.stored.tokens.get(id as usize).cloned()
    }

    fn is_special(&self, id: u32) -> bool {
        self.stored.special_tokens && id <= END
    }

    fn special_ids(&self) -> Vec<u32> {
        (PAD..=END).filter(|&id| self.is_special(id)).collect()
    }

    fn json_with(&self, _: &str, settings: Settings) -> Option<String> {
        let newer =
            || Stored { version: VERSIONS[1], settings: Some(settings), ..self.stored.clone() }.json();
        (settings != Settings::default()).then(newer)
    }

    fn added_count(&self, is_pair: bool) -> usize {
        if self.stored.special_tokens { 2 + usize::from(is_pair) } else { 0 }
    }

    fn encode(
        &self,
        first: &str,
        second: Option<&str>,
        framed: bool,
        budget: usize,
    ) -> Result<Encoded, String> {
        let mut ids = self.plain_ids(first)?;
        let mut more = second.map_or(Ok(Vec::new()), |text| self.plain_ids(text))?;
        let (first_len, second_len) = share_budget(ids.len(), more.len(), budget);
        ids.truncate(first_len);
        more.truncate(second_len);
        if framed && self.stored.special_tokens {
            ids.insert(0, START);
            ids.push(END);
            more.extend(second.map(|_| END));
        }
        let segments = second.map(|_| [vec![0; ids.len()], vec![1; more.len()]].concat()).unwrap_or_default();
        ids.append(&mut more);
        Ok(Encoded { ids, segments })
    }

    fn decode(&self, ids: &[u32], shows_special: bool) -> Result<String, String> {
        let mut text = String::new();
        for &id in ids.iter().filter(|&&id| shows_special || !self.is_special(id)) {
            self.stored.split.append(&mut text, &self.stored.tokens[id as usize]);
        }
        Ok(text)
    }
}

/// How many tokens each text of a pair keeps. The longer one gives way first.
pub(super) fn share_budget(first: usize, second: usize, budget: usize) -> (usize, usize) {
    let shorter = first.min(second).min(budget / 2);
    let longer = first.max(second).min(budget - shorter);
    if first > second { (longer, shorter) } else { (shorter, longer) }
}
