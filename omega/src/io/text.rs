//! Text files as people save them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use crate::{Error, Result};

/// About how much of a file [`visit_lines`] holds at a time.
const BLOCK_BYTES: usize = 1 << 21;

/// Reads a UTF-8 file, without its byte-order mark and with `\n` for every kind of line ending.
///
/// Any other encoding is an error that gives the line.
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    decode(path, fs::read(path).map_err(|cause| Error::io(path, cause))?, 0)
}

/// Gives `visit` the lines of what [`read_text`] would read, a block at a time.
pub(crate) fn visit_lines(path: &Path, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()> {
    let failed = |cause| Error::io(path, cause);
    let (mut file, mut lines_before) = (BufReader::new(File::open(path).map_err(failed)?), 0);
    loop {
        let mut block = Vec::new();
        while block.len() < BLOCK_BYTES && file.read_until(b'\n', &mut block).map_err(failed)? > 0 {}
        if block.is_empty() {
            return Ok(());
        }
        let text = decode(path, block, lines_before)?;
        let lines: Vec<&str> = text.lines().collect();
        lines_before += lines.len();
        visit(&lines)?;
    }
}

fn decode(path: &Path, bytes: Vec<u8>, lines_before: usize) -> Result<String> {
    let refuse = |good: &[u8], why: &str| {
        let line =
            lines_before + 1 + with_plain_endings(String::from_utf8_lossy(good).into()).matches('\n').count();
        Error::format(path, format!("line {line} is not UTF-8 text{why}; save the file as UTF-8"))
    };
    let mut text = String::from_utf8(bytes)
        .map_err(|error| refuse(&error.as_bytes()[..error.utf8_error().valid_up_to()], ""))?;
    // Zero bytes are valid UTF-8, so UTF-16 would otherwise pass for it.
    if let Some(zero) = text.find('\0') {
        return Err(refuse(&text.as_bytes()[..zero], " (it holds a zero byte)"));
    }
    if lines_before == 0 && text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(with_plain_endings(text))
}

fn with_plain_endings(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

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
