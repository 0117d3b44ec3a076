//! Cutting text into blocks of whole rows, which are then read side by side.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2, memchr3_iter, memrchr2};

use super::{MAX_CELL, MAX_ROW};

type Visit<'a> = dyn FnMut(&str, &[Range<usize>], usize) -> Result<(), String> + 'a;

/// How a file marks its cells.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    pub has_quotes: bool,
    /// Whether any run of spaces and tabs is one separator.
    pub is_aligned: bool,
}

/// Whole rows, and the line on which they start.
pub(super) struct Block {
    pub bytes: Range<usize>,
    pub line: usize,
}

/// The number of line ends, whether they are LF, CRLF or CR.
pub(super) fn line_ends(text: &[u8]) -> usize {
    let lone_returns = memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', text).count() + lone_returns.count()
}

/// The start of the line after the one that `at` is in, unless that one is too long.
pub(super) fn next_line(text: &[u8], at: usize) -> Option<usize> {
    match memchr2(b'\n', b'\r', &text[at..text.len().min(at + MAX_ROW)]) {
        Some(len) => Some(at + len + 1 + usize::from(text[at + len..].starts_with(b"\r\n"))),
        None => (text.len() - at <= MAX_ROW).then_some(text.len()),
    }
}

pub(super) fn too_long(line: usize) -> String {
    format!("line {line} is longer than the limit of {} MiB for a row", MAX_ROW >> 20)
}

impl Dialect {
    /// Calls `visit` with each row of `text` that is not an empty line, with its offset and its line.
    /// It stops early if `visit` gives `false`.
    pub fn rows<E>(
        self,
        text: &[u8],
        mut line: usize,
        mut visit: impl FnMut(&csv::ByteRecord, usize, usize) -> Result<bool, E>,
    ) -> Result<(), E> {
        if self.is_aligned {
            return self.aligned_rows(text, line, visit);
        }
        let text = self.with_quotes_first(text);
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(self.separator).quoting(self.has_quotes);
        let (mut reader, mut record, mut last) = (builder.from_reader(&*text), csv::ByteRecord::new(), 0);
        loop {
            let mut start = reader.position().byte() as usize;
            start += text[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            line += line_ends(&text[std::mem::replace(&mut last, start)..start]);
            let is_read =
                reader.read_byte_record(&mut record).expect("a flexible reader of memory cannot fail");
            if !is_read || !visit(&record, start, line)? {
                return Ok(());
            }
        }
    }

    fn aligned_rows<E>(
        self,
        text: &[u8],
        mut line: usize,
        mut visit: impl FnMut(&csv::ByteRecord, usize, usize) -> Result<bool, E>,
    ) -> Result<(), E> {
        let (mut record, mut start, mut at) = (csv::ByteRecord::new(), 0, 0);
        loop {
            match text.get(at) {
                Some(b' ' | b'\t') => at += 1,
                None | Some(b'\n' | b'\r') => {
                    if (!record.is_empty() && !visit(&record, start, line)?) || at == text.len() {
                        return Ok(());
                    }
                    at += 1 + usize::from(text[at..].starts_with(b"\r\n"));
                    line += line_ends(&text[std::mem::replace(&mut start, at)..at]);
                    record.clear();
                }
                Some(b'"')
                    if self.has_quotes
                        && let Some(end) = after_closing(text, at)
                        && self.ends_cell(text.get(end)) =>
                {
                    let mut is_second = false;
                    let single = text[at + 1..end - 1].iter().copied().filter(|&byte| {
                        is_second = byte == b'"' && !is_second;
                        !is_second
                    });
                    record.push_field(&single.collect::<Vec<_>>());
                    at = end;
                }
                Some(_) => {
                    let len = text[at..].iter().take_while(|&byte| !self.ends_cell(Some(byte))).count();
                    record.push_field(&text[at..at + len]);
                    at += len;
                }
            }
        }
    }

    /// Calls `visit` with some text, where the cells of a row lie in it, and the row's line.
    pub fn cells(self, text: &str, mut line: usize, visit: &mut Visit<'_>) -> Result<(), String> {
        let (bytes, mut cells) = (text.as_bytes(), Vec::new());
        if self.is_aligned || (self.has_quotes && memchr(b'"', bytes).is_some()) {
            return self.rows(bytes, line, |record, _, line| {
                cells.clear();
                cells.extend((0..record.len()).filter_map(|index| record.range(index)));
                let joined = str::from_utf8(record.as_slice()).expect("taking out ASCII marks leaves UTF-8");
                visit(joined, &cells, line).map(|()| true)
            });
        }
        // With no quotes there is nothing to parse, and finding the marks is several times faster.
        let mut start = 0;
        for end in memchr3_iter(self.separator, b'\n', b'\r', bytes).chain([bytes.len()]) {
            cells.push(std::mem::replace(&mut start, end + 1)..end);
            if bytes.get(end) != Some(&self.separator) {
                if cells[0].start < end {
                    visit(text, &cells, line)?;
                }
                line += usize::from(!bytes[end..].starts_with(b"\r\n"));
                cells.clear();
            }
        }
        Ok(())
    }

    fn is_padding(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.separator && !self.is_aligned
    }

    fn ends_cell(self, byte: Option<&u8>) -> bool {
        byte.is_none_or(|&byte| {
            byte == self.separator || byte == b'\n' || byte == b'\r' || (byte == b'\t' && self.is_aligned)
        })
    }

    /// The first quote in `within` that opens a cell, and where that cell starts.
    fn opening(self, text: &[u8], within: Range<usize>) -> Option<(usize, usize)> {
        let searched = if self.has_quotes { &text[within.clone()] } else { &[] };
        memchr_iter(b'"', searched).find_map(|at| {
            let quote = within.start + at;
            let start = quote - text[..quote].iter().rev().take_while(|&&byte| self.is_padding(byte)).count();
            self.ends_cell(text[..start].last()).then_some((quote, start))
        })
    }

    /// The `csv` crate takes `a, "b"` as unquoted. Swapping the quote with the spaces mends that and keeps all offsets.
    fn with_quotes_first(self, text: &[u8]) -> Cow<'_, [u8]> {
        let (mut mended, mut at) = (Cow::Borrowed(text), 0);
        while let Some((quote, start)) = self.opening(text, at..text.len()) {
            if start < quote {
                mended.to_mut().swap(start, quote);
            }
            at = after_closing(text, quote).unwrap_or(text.len());
        }
        mended
    }

    /// The rows from `start` that take about `size` bytes. A quote that would swallow other cells is an error.
    pub fn block(self, text: &[u8], start: usize, line: usize, size: usize) -> Result<Block, String> {
        let text = &text[start..];
        let line_of = |at: usize| line + line_ends(&text[..at]);
        let end_from = |at: usize| next_line(text, at).ok_or_else(|| too_long(line_of(at)));
        let (mut at, mut end) = (0, end_from(size.min(text.len()))?);
        while let Some((quote, _)) = self.opening(text, at..end) {
            let refuse = |problem: String| {
                let cure = "Mend the quotes, or if they are plain text here, use the option `no_quotes`";
                format!("line {}, column {}: {problem}. {cure}", line_of(quote), self.column_of(text, quote))
            };
            at = after_closing(text, quote).ok_or_else(|| {
                refuse(format!(
                    "a quote opens and is not closed within the file or the limit of {} MiB for a cell",
                    MAX_CELL >> 20
                ))
            })?;
            if !self.ends_cell(text[at..].iter().find(|&&byte| !self.is_padding(byte))) {
                return Err(refuse(format!(
                    "text follows the quote that closes this cell, on line {}",
                    line_of(at)
                )));
            }
            if at >= end {
                end = end_from(at)?;
            }
        }
        Ok(Block { bytes: start..start + end, line })
    }

    /// The column, from 1, in which the byte `at` lies. `text` starts with a row.
    pub fn column_of(self, text: &[u8], at: usize) -> usize {
        let (mut column, is_first) = (1, memrchr2(b'\n', b'\r', &text[..at]).map_or(0, |end| end + 1) == at);
        let _: Result<(), ()> = self.rows(&text[..at], 1, |record, _, _| {
            column = record.len();
            Ok(true)
        });
        if is_first { 1 } else { column }
    }
}

/// Just past the quote that closes the one at `opening`.
fn after_closing(text: &[u8], opening: usize) -> Option<usize> {
    let (mut at, end) = (opening + 1, text.len().min(opening + MAX_CELL + 2));
    loop {
        at += memchr(b'"', text.get(at..end)?)? + 1;
        if text.get(at) != Some(&b'"') {
            return Some(at);
        }
        at += 1;
    }
}
