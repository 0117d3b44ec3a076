//! Keeping text that spells a special token from becoming that token.

use std::collections::BTreeSet;

/// Stands inside a spelled token, so that no tokenizer matches it, and is dropped when the text is encoded. It is one
/// of the noncharacters, which Unicode reserves for a program's own use. So an escaped text is a plain `String`.
pub(super) const ESCAPE: char = '\u{fdd0}';

/// The longest special token that is known by its looks, in bytes.
const LONGEST_GUESS: usize = 64;

/// `text` with each of `tokens` escaped. With `guess`, so is whatever looks like `<token>` or `[TOKEN]`.
pub(crate) fn escape(text: &str, tokens: &[String], guess: bool) -> String {
    // A token of one character has no inside.
    let tokens: Vec<_> = tokens.iter().filter(|token| token.chars().nth(1).is_some()).collect();
    let mut is_first = [false; 256];
    tokens.iter().for_each(|token| is_first[usize::from(token.as_bytes()[0].to_ascii_lowercase())] = true);

    let mut escaped = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let rest = &text.as_bytes()[at..];
        // A tokenizer may fold the case before it looks for its tokens.
        let starts = |token: &&String| {
            rest.get(..token.len()).is_some_and(|own| own.eq_ignore_ascii_case(token.as_bytes()))
        };
        escaped.push(character);
        if (is_first[usize::from(rest[0].to_ascii_lowercase())] && tokens.iter().any(starts))
            || (guess && is_bracketed(rest))
        {
            escaped.push(ESCAPE);
        }
    }
    escaped
}

/// `text` with each character escaped at which one of `tokens` could start, whatever may come to follow it.
pub(crate) fn escape_starts(text: &str, tokens: &[String], guess: bool) -> String {
    let guessed = if guess { "<[" } else { "" };
    let firsts = tokens.iter().filter_map(|token| token.chars().next()).chain(guessed.chars());
    let firsts: BTreeSet<char> = firsts.map(|first| first.to_ascii_lowercase()).collect();
    let escaped = |character: char| firsts.contains(&character.to_ascii_lowercase()).then_some(ESCAPE);
    text.chars().flat_map(|character| [Some(character), escaped(character)]).flatten().collect()
}

fn is_bracketed(text: &[u8]) -> bool {
    let closing = match text[0] {
        b'<' => b'>',
        b'[' => b']',
        _ => return false,
    };
    text.iter()
        .take(LONGEST_GUESS)
        .take_while(|byte| !byte.is_ascii_whitespace())
        .any(|&byte| byte == closing)
}
