//! Finding the separator and the header in the first rows of a file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::blocks::{Dialect, next_line, too_long};
use super::sample::{Role, Row, Sample, is_value};
use super::{Reader, number};
use crate::data::table::source::{Source, Window};
use crate::data::table::words::{self, column_at, composed, counted, shown};

/// In the order of preference where two fit equally well.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The layout follows from the rows in this many bytes, or from a few long ones.
const SAMPLE_BYTES: usize = 1 << 20;
const LEAST_LINES: usize = 8;

pub(super) const NOT_UTF_8: &str = "the text is not UTF-8. The option `encoding` names the file's own, such as \"windows-1252\" or \"utf-16le\"";

pub(super) struct Layout {
    pub dialect: Dialect,
    /// One for each cell of the header. A column without a name has an empty one.
    pub names: Vec<String>,
    /// The fewest and the most cells that a row may have. They differ where the last columns have no name.
    pub widths: [usize; 2],
    /// The offset and the line of the header, or of the first row if there is none.
    pub start: (usize, usize),
    pub has_header: bool,
}

pub(super) fn ragged(line: usize, cells: usize, width: usize) -> String {
    let cure =
        if cells > width { "Put quotes around a cell that holds the separator" } else { "Add the cells" };
    format!(
        "line {line}, column {}: the row has {}, but the table has {}. {cure}, or if the line is not data, \
         leave it out with the option `skip_lines`",
        cells.min(width) + 1,
        counted(cells, "cell"),
        counted(width, "column"),
    )
}

/// The offset and the number of the line after this one.
fn step(window: &mut Window<'_>, (at, line): (usize, usize)) -> Result<(usize, usize), String> {
    let mut least = 1;
    loop {
        let (text, is_last) = window.at(at, least).map_err(|cause| cause.to_string())?;
        let next = next_line(text, 0).ok_or_else(|| too_long(line))?;
        if next < text.len() || is_last {
            return Ok((at + next, line + 1));
        }
        least = SAMPLE_BYTES.max(2 * text.len());
    }
}

pub(super) fn find(source: &Source, options: &Reader, notes: &mut Vec<String>) -> Result<Layout, String> {
    let mut window = Window::new(source);
    let mut start = (if source.has_at(0, "\u{feff}".as_bytes()) { 3 } else { 0 }, 1);
    let mut separator = options.separator.map(|separator| separator as u8);
    let first = window.at(start.0, SAMPLE_BYTES).map_err(|cause| cause.to_string())?.0;
    if let [b's', b'e', b'p', b'=', stated, b'\r' | b'\n', ..] = *first {
        (separator, start) = (separator.or(Some(stated).filter(u8::is_ascii)), step(&mut window, start)?);
    }
    while start.1 < options.header_line.unwrap_or(0) && start.0 < source.len() {
        start = step(&mut window, start)?;
    }
    let mut end = start;
    while end.0 < source.len() && (end.0 - start.0 < SAMPLE_BYTES || end.1 - start.1 < LEAST_LINES) {
        end = step(&mut window, end)?;
    }
    let head = &window.at(start.0, end.0 - start.0).map_err(|cause| cause.to_string())?.0[..end.0 - start.0];
    // Zero bytes are valid UTF-8, so UTF-16 would otherwise pass for it.
    if head.iter().take(4).any(|&byte| byte == 0) {
        return Err(format!("line {}: {NOT_UTF_8}", start.1));
    }
    let sample = best_sample(head, start, separator, options)?;
    if sample.rows.is_empty() {
        return Err(format!(
            "there is no table{}: the file is empty",
            options.header_line.map_or(String::new(), |line| format!(" from line {line}"))
        ));
    }
    let at = match (options.header_line, &options.names) {
        (None, None) => sample.start(),
        (None, Some(_)) => (0..sample.comments).take_while(|&at| !sample.fits(at)).count(),
        (Some(_), _) => 0,
    };
    let first = &sample.rows[at];
    if at > 0 {
        let title = &sample.rows[0];
        notes.push(format!(
            "the table is taken to start on line {}, below {} of title or comments ({}). The option `header_line` chooses another",
            first.line,
            counted(first.line - start.1, "line"),
            shown(&title.cells[title.used() - 1]),
        ));
    }
    let header = if options.names.is_some() { None } else { header(&sample, at, options, notes)? };
    let has_header = header.is_some();
    let numbered =
        || (0..sample.width).map(|at| if at < sample.used { stand_in(at) } else { String::new() }).collect();
    let names = distinct(&header.or_else(|| options.names.clone()).unwrap_or_else(numbered), notes);
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let widths = [named, names.len().max(sample.width)];
    Ok(Layout { dialect: sample.dialect, names, widths, start: (first.offset, first.line), has_header })
}

/// The name of a column that has none.
pub(super) fn stand_in(index: usize) -> String {
    format!("column_{}", index + 1)
}

/// The names in the table's first row, unless it is data.
fn header(
    sample: &Sample,
    at: usize,
    options: &Reader,
    notes: &mut Vec<String>,
) -> Result<Option<Vec<String>>, String> {
    let Row { cells, line, .. } = &sample.rows[at];
    if sample.starts_with_hash(at) {
        return Ok(Some(cells[1..].to_vec()));
    }
    if sample.omits_row_names(at) {
        notes
            .push(format!("line {line} has one name too few, so the first column is taken to name the rows"));
        return Ok(Some([&[String::new()], &cells[..]].concat()));
    }
    let cures = "If the file has no header, give the option `names`; if this is the header, give the option `header_line`";
    if options.header_line.is_none() && !cells.iter().any(|cell| options.mentions(cell)) {
        match sample.role(at) {
            Role::Header | Role::Words => {}
            Role::Numbered => {
                notes.push(format!("line {line} is taken as the header, though it holds numbers. {cures}"))
            }
            Role::Unclear => {
                return Err(format!("line {line} may name the columns, or may be data. {cures}"));
            }
            Role::Data => {
                notes.push(format!("line {line} looks like data, so it is a row, and the columns are called `column_1` and so on. {cures}"));
                return Ok(None);
            }
        }
    }
    Ok(Some(cells.clone()))
}

/// The sample in the dialect that gives most rows one width.
fn best_sample(
    head: &[u8],
    start: (usize, usize),
    stated: Option<u8>,
    options: &Reader,
) -> Result<Sample, String> {
    let plain = |separator| Dialect { separator, has_quotes: options.has_quotes, is_aligned: false };
    let sample = |separator| Sample::new(head, start, plain(separator), options);
    if let Some(stated) = stated {
        return sample(stated);
    }
    let candidates = SEPARATORS.into_iter().filter(|byte| head.contains(byte));
    let mut samples = candidates.map(sample).collect::<Result<Vec<_>, _>>()?;
    samples.retain(|sample| sample.width > 1);
    let best = samples
        .into_iter()
        .min_by_key(|sample| (Reverse(sample.votes), !sample.fits(sample.start()), sample.start()));
    let is_settled = |best: &Sample| {
        best.votes + best.comments == best.rows.len()
            && (best.dialect.separator != b'\t' || best.has_values())
    };
    if !best.as_ref().is_some_and(is_settled)
        && let Ok(aligned) = Sample::new(head, start, Dialect { is_aligned: true, ..plain(b' ') }, options)
        && is_table(&aligned)
        && best.as_ref().is_none_or(|best| {
            aligned.votes > best.votes || (aligned.votes == best.votes && is_tab_padding(best, &aligned))
        })
    {
        return Ok(aligned);
    }
    match best {
        // One column of numbers with decimal commas.
        Some(best) if is_one_column(&best) => sample(b';'),
        Some(best) => Ok(best),
        // One column. Its commas are text, unless the header has one too: then the rows are short.
        None => sample(if head.contains(&b',') && !has_wide_start(head) { b';' } else { b',' }),
    }
}

/// Whether tabs only pad a table whose numbers have spaces between them.
fn is_tab_padding(tabbed: &Sample, aligned: &Sample) -> bool {
    tabbed.dialect.separator == b'\t' && !tabbed.has_values() && aligned.fits(aligned.start())
}

/// Whether spaces part columns here, and not the words of one column's cells.
fn is_table(sample: &Sample) -> bool {
    if sample.width < 2 {
        return false;
    }
    let at = sample.start();
    let body = &sample.rows[at + 1..];
    let is_even = 10 * body.iter().filter(|row| row.cells.len() == sample.width).count() >= 9 * body.len();
    let is_spaced_value =
        || 2 * body.iter().filter(|row| is_value(&row.cells.join(" "))).count() > body.len();
    let is_named =
        sample.fits(at) || (sample.omits_row_names(at) && (sample.is_quoted(at) || !is_spaced_value()));
    // Rows of nothing but numbers are a table even if the rest is amiss, which the error will then name.
    let is_numeric = |row: &&Row| row.cells.len() > 1 && row.cells.iter().all(|cell| is_value(cell));
    let is_numbers = || 2 * body.iter().filter(is_numeric).count() > body.len() && !is_spaced_value();
    (is_even && is_named && (sample.has_values() || sample.is_quoted(at))) || is_numbers()
}

fn is_one_column(sample: &Sample) -> bool {
    let is_decimal = |row: &Row| number::parse(&row.cells.join(","), ',').is_some();
    sample.dialect.separator == b','
        && sample.width == 2
        && sample.rows[sample.comments].cells.len() == 1
        && sample.rows[sample.comments + 1..].iter().all(is_decimal)
}

/// Whether the first line that is no comment has a comma, so that rows without one are short.
fn has_wide_start(head: &[u8]) -> bool {
    let mut lines = head.split(|byte| b"\r\n".contains(byte));
    lines
        .find(|line| line.first().is_some_and(|&first| first != b'#'))
        .is_some_and(|line| line.contains(&b','))
}

/// Gives a repeated name a number.
fn distinct(cells: &[String], notes: &mut Vec<String>) -> Vec<String> {
    let mut names: Vec<String> = cells.iter().map(|cell| composed(cell).into_owned()).collect();
    let (mut taken, mut seen) = (names.iter().cloned().collect::<HashSet<_>>(), BTreeMap::new());
    let mut renamed = Vec::new();
    for (index, name) in names.iter_mut().enumerate().filter(|(_, name)| !name.is_empty()) {
        let count = seen.entry(name.clone()).or_insert(0usize);
        *count += 1;
        if *count > 1 {
            while !taken.insert(format!("{name}_{count}")) {
                *count += 1;
            }
            let old = std::mem::replace(name, format!("{name}_{count}"));
            renamed.push((index, old));
        }
    }
    if let Some((index, old)) = renamed.first() {
        let new: Vec<_> = renamed.iter().map(|(index, _)| names[*index].as_str()).collect();
        notes.push(format!(
            "{} repeats a name. Repeated names are numbered: {}",
            column_at(*index, old),
            words::listed(&new)
        ));
    }
    names
}
