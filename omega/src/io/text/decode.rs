//! Text files as people save them.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use encoding_rs::{DecoderResult, Encoding};

use crate::{Error, Result};

/// The encoding of a text file unless the user names another.
pub(crate) const UTF_8: &str = "utf-8";

/// About how much of a file [`visit_lines`] holds at a time.
const BLOCK_BYTES: usize = 1 << 21;

/// Reads a UTF-8 file, or one with a byte-order mark, with `\n` for every kind of line ending.
///
/// Any other encoding is an error that gives the line: name it with [`read_text_as`].
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    read_text_as(path, UTF_8)
}

/// [`read_text`] for a file in `encoding`, such as `"windows-1252"`, `"utf-16le"` or `"shift_jis"`. Any label of the
/// [Encoding Standard](https://encoding.spec.whatwg.org/#names-and-labels) will do. A byte-order mark overrides it.
pub fn read_text_as(path: impl AsRef<Path>, encoding: &str) -> Result<String> {
    let path = path.as_ref();
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    Ok(with_plain_endings(decode(path, &bytes, encoding)?.into()))
}

/// A whole file's bytes as text, with its own line endings. UTF-8 is not copied.
pub(crate) fn decode<'a>(path: &Path, bytes: &'a [u8], encoding: &str) -> Result<Cow<'a, str>> {
    let (text, used, is_malformed) = named(encoding)?.decode(bytes);
    let malformed_at = if is_malformed { text.find(char::REPLACEMENT_CHARACTER) } else { None };
    match first_zero(&text).into_iter().chain(malformed_at).min() {
        Some(at) => Err(not_text(path, used, 0, &text[..at])),
        None => Ok(text),
    }
}

/// Gives `visit` the lines of what [`read_text_as`] would read, a block at a time.
pub(crate) fn visit_lines(
    path: &Path,
    encoding: &str,
    visit: &mut dyn FnMut(&[&str]) -> Result<()>,
) -> Result<()> {
    let failed = |cause| Error::io(path, cause);
    let mut decoder = named(encoding)?.new_decoder();
    let mut file = BufReader::with_capacity(BLOCK_BYTES, File::open(path).map_err(failed)?);
    let (mut text, mut lines_before) = (String::new(), 0);
    loop {
        let bytes = file.fill_buf().map_err(failed)?;
        let (is_last, start) = (bytes.is_empty(), text.len());
        text.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).expect("a small block"));
        let (result, read) = decoder.decode_to_string_without_replacement(bytes, &mut text, is_last);
        file.consume(read);
        let malformed_at = matches!(result, DecoderResult::Malformed(..)).then_some(text.len());
        if let Some(at) = first_zero(&text[start..]).map(|at| start + at).or(malformed_at) {
            return Err(not_text(path, decoder.encoding(), lines_before, &text[..at]));
        }
        // A last `\r` may be half of a line ending.
        let new = &text[start..];
        let whole = new.strip_suffix('\r').unwrap_or(new).rfind(['\n', '\r']).map(|at| start + at + 1);
        let end = if is_last { text.len() } else { whole.unwrap_or(0) };
        let block = with_plain_endings(text.drain(..end).as_str().into());
        let lines: Vec<&str> = block.lines().collect();
        lines_before += lines.len();
        if !lines.is_empty() {
            visit(&lines)?;
        }
        if is_last {
            return Ok(());
        }
    }
}

fn named(encoding: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(encoding.as_bytes()).ok_or_else(|| {
        Error::Invalid(format!(
            "{encoding:?} is not an encoding; some are \"utf-8\", \"utf-16le\", \"windows-1252\" and \"shift_jis\""
        ))
    })
}

/// Zero bytes are valid in most encodings, so UTF-16 and binary files would otherwise pass for text.
fn first_zero(text: &str) -> Option<usize> {
    memchr::memchr(0, text.as_bytes())
}

fn not_text(path: &Path, encoding: &'static Encoding, lines_before: usize, good: &str) -> Error {
    let line = lines_before + 1 + good.matches(['\n', '\r']).count() - good.matches("\r\n").count();
    Error::format(
        path,
        format!(
            "line {line} is not {} text. The option `encoding` names the file's own, such as \"windows-1252\" or \
             \"utf-16le\"",
            encoding.name()
        ),
    )
}

fn with_plain_endings(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}
