//! Names, numbers and tables as people read them.

use std::fmt;

use crate::io::text::printable;

/// `text` cut to at most `length` characters.
pub(crate) fn shortened(text: &str, length: usize) -> String {
    if text.chars().count() <= length {
        return text.into();
    }
    text.chars().take(length.saturating_sub(1)).chain(['…']).collect()
}

/// `1,234,567`.
pub(crate) fn grouped(count: u64) -> String {
    let digits = count.to_string();
    let mut text = String::new();
    for (at, digit) in digits.chars().enumerate() {
        if at > 0 && (digits.len() - at).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `12.3 MB`.
pub(crate) fn bytes(count: f64) -> String {
    match count.abs() {
        ..1e3 => format!("{count:.0} B"),
        ..1e6 => format!("{:.1} kB", count / 1e3),
        ..1e9 => format!("{:.1} MB", count / 1e6),
        _ => format!("{:.2} GB", count / 1e9),
    }
}

/// Writes `rows` in columns under `header`. The first `words` columns are flush left, and the rest flush right.
/// Cells beyond the header's are left out.
pub(crate) fn table(
    f: &mut fmt::Formatter<'_>,
    header: &[&str],
    words: usize,
    rows: &[Vec<String>],
) -> fmt::Result {
    let mut lines: Vec<Vec<String>> = vec![header.iter().map(|cell| printable(cell)).collect()];
    lines.extend(rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "─".repeat(width)).collect());
    for (at, line) in lines.iter().enumerate() {
        let padded = line.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column < words { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        let start = if at == 0 { "" } else { "\n" };
        write!(f, "{start}{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
