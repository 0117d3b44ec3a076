//! Comparing names and labels as people do, and showing them in messages.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

pub(super) use crate::data::spelling::folded;

/// A message shows this many characters of a cell, and this many names of a list.
const SHOWN_CHARS: usize = 60;
const SHOWN_NAMES: usize = 12;

/// Without the spaces and the invisible characters at its ends.
#[inline]
pub(super) fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim_matches(|c: char| {
            c.is_whitespace() || matches!(c, '\0' | '\x1a' | '\u{200b}' | '\u{feff}')
        }),
    }
}

/// With accents joined to their letters, since both forms look the same.
pub(super) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect::<String>().into() }
}

/// Which of `names` is `wanted`: the one that is spelled so, or else the only one that looks like it.
pub(super) fn find(names: &[&str], wanted: &str) -> Result<usize, String> {
    if let Some(exact) = names.iter().position(|&name| name == wanted) {
        return Ok(exact);
    }
    let key = folded(wanted);
    let alike: Vec<_> = (0..names.len()).filter(|&at| folded(names[at]) == key).collect();
    match alike[..] {
        [only] => Ok(only),
        [] => Err(format!("there is no column {}; the columns are {}", shown(wanted), listed(names))),
        _ => {
            let names: Vec<_> = alike.iter().map(|&at| names[at]).collect();
            Err(format!("{} could be any of the columns {}: spell it exactly", shown(wanted), listed(&names)))
        }
    }
}

/// The one of `choices` that has this name.
pub(super) fn choose<T: Copy>(name: &str, names: &[&str], choices: &[T]) -> crate::Result<T> {
    let at = names.iter().position(|known| known.eq_ignore_ascii_case(name));
    at.map(|at| choices[at])
        .ok_or_else(|| crate::Error::Invalid(format!("{} is none of {}", shown(name), listed(names))))
}

/// In backticks, cut short, and with nothing that a terminal would act on.
pub(super) fn shown(text: &str) -> String {
    let visible = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let start: String = text.chars().take(SHOWN_CHARS).map(visible).collect();
    format!("`{start}{}`", if text.chars().nth(SHOWN_CHARS).is_some() { "…" } else { "" })
}

pub(super) fn listed(names: &[&str]) -> String {
    let first = names.iter().take(SHOWN_NAMES).map(|name| shown(name)).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN_NAMES { format!("{first} and {} more", names.len() - SHOWN_NAMES) } else { first }
}

/// `1 row` or `2 rows`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `column 3 (`price`)`, for the column at `index`.
pub(super) fn column_at(index: usize, name: &str) -> String {
    format!("column {} ({})", index + 1, shown(name))
}
