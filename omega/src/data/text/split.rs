//! Cutting text into tokens, and putting them together again.

use serde::{Deserialize, Serialize};
use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Split {
    Words,
    Characters,
    Spaced,
}

impl Split {
    pub fn for_each<'a>(self, text: &'a str, take: &mut dyn FnMut(&'a str)) {
        let pieces = text.split(is_gap).filter(|piece| !piece.is_empty());
        match self {
            Self::Characters => text.graphemes(true).for_each(take),
            Self::Spaced => pieces.for_each(take),
            Self::Words => pieces.for_each(|piece| {
                if piece.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                    take(piece);
                } else {
                    for_each_word(piece, take);
                }
            }),
        }
    }

    pub fn append(self, text: &mut String, token: &str) {
        if let Some(last) = text.chars().next_back() {
            let touch = match self {
                Self::Characters => true,
                Self::Spaced => false,
                Self::Words => has_no_spaces(last) && token.starts_with(has_no_spaces),
            };
            if !touch {
                text.push(' ');
            }
        }
        text.push_str(token);
    }
}

fn for_each_word<'a>(text: &'a str, take: &mut dyn FnMut(&'a str)) {
    let mut start = 0;
    for (at, word) in text.split_word_bound_indices() {
        let end = at + word.len();
        // Unicode's word boundaries fall inside some characters of Thai and Lao.
        if GraphemeCursor::new(end, text.len(), true).is_boundary(text, 0) != Ok(false) {
            take(&text[std::mem::replace(&mut start, end)..end]);
        }
    }
}

/// White space, or the invisible space that marks words in Thai and Khmer.
fn is_gap(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}')
}

/// Whether the character's script is written without spaces between words.
fn has_no_spaces(character: char) -> bool {
    matches!(character,
        '\u{0e00}'..='\u{109f}' // Thai, Lao, Tibetan, Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{2e80}'..='\u{312f}' // Chinese and Japanese punctuation, kana
        | '\u{31f0}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' // ideographs
        | '\u{ff00}'..='\u{ff9f}' // full-width and half-width forms
    )
}
