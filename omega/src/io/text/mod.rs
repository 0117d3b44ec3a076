//! Text from outside: reading it, and making it safe to show.

#[cfg(feature = "data")]
mod decode;

#[cfg(feature = "data")]
pub use decode::*;

/// `text` for a CSV cell, with an apostrophe in front if a spreadsheet would run it as a formula.
pub(crate) fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let is_negative_number = text.starts_with('-') && text.parse().is_ok_and(f64::is_finite);
    if is_formula && !is_negative_number { format!("'{text}") } else { text.into() }
}

/// `text` on one line, with control characters spelled out, since terminals obey them and XML forbids them.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}
