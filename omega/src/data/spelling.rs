//! Telling when two labels differ only in spelling.

use unicode_normalization::UnicodeNormalization;

/// What is left when case, width, spacing and a final period are set aside.
pub(crate) fn folded(text: &str) -> String {
    let plain: String = text.nfkc().flat_map(char::to_lowercase).collect();
    let words = plain.trim_end_matches('.').split(|c: char| c.is_whitespace() || c == '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
