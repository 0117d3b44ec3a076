//! Finding the separator and the header in the first rows of a file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::blocks::{Dialect, line_ends, next_line, too_long};
use super::{MAX_COLUMNS, Reader, number};
use crate::data::table::store::Cell;
use crate::data::table::time;
use crate::data::table::words::{self, column_at, composed, counted, shown, trim};

/// In the order of preference where two fit equally well.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The layout follows from this many rows, or from the few that fill this many bytes.
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;
const LEAST_LINES: usize = 8;

pub(super) struct Layout {
    pub dialect: Dialect,
    /// One for each cell of the header. A column without a name has an empty one.
    pub names: Vec<String>,
    /// The numbers of cells that a row may have. They differ where only some lines end in a separator.
    pub widths: [usize; 2],
    /// The offset and the line of the header, or of the first row if there is none.
    pub start: (usize, usize),
    pub has_header: bool,
}

struct Row {
    cells: Vec<String>,
    offset: usize,
    line: usize,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The width without the empty cells at its end.
    fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn is_words(&self) -> bool {
        !self.cells.iter().any(|cell| is_value(cell))
    }
}

fn is_value(cell: &str) -> bool {
    number::parse(cell, '.').is_some() || time::parse(cell, true).is_some()
}

/// The first rows as one separator cuts them.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
    /// The commonest number of cells, and how many rows have it.
    width: usize,
    votes: usize,
}

impl Sample {
    fn new(
        head: &[u8],
        (offset, line): (usize, usize),
        dialect: Dialect,
        options: &Reader,
    ) -> Result<Self, String> {
        let mut rows = Vec::new();
        dialect.rows(head, line, |record, start, line| {
            if record.len() > MAX_COLUMNS {
                return Err(format!(
                    "line {line} has {} cells, and the limit is {MAX_COLUMNS} columns",
                    record.len()
                ));
            }
            let cells = record.iter().map(|cell| trim(&String::from_utf8_lossy(cell)).to_owned()).collect();
            let row = Row { cells, offset: offset + start, line };
            if row.filled() > 0 && !options.skips_line(line) {
                rows.push(row);
            }
            Ok(rows.len() < SAMPLE_ROWS)
        })?;
        let mut counts = BTreeMap::new();
        rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
        let (width, votes) =
            counts.into_iter().max_by_key(|&(width, votes)| (votes, width)).unwrap_or_default();
        Ok(Self { dialect, rows, width, votes })
    }

    /// The first row that is as wide as the table and is not a title.
    fn header(&self) -> usize {
        let usual = self.rows.iter().filter(|row| row.cells.len() == self.width);
        let used = usual.map(Row::used).max().unwrap_or(0);
        let is_header = |at: &usize| {
            let (row, below) = (&self.rows[*at], &self.rows[at + 1..]);
            // A header may leave just its first name out, for an index.
            let is_sparse = |row: &Row| {
                let lacks_a_name =
                    row.cells.iter().take(used).skip(1).any(String::is_empty) || row.cells.len() < used;
                lacks_a_name && row.filled() <= used.div_ceil(2).max(2)
            };
            let has_fuller_header = below.iter().find(|next| !is_sparse(next)).is_some_and(Row::is_words);
            let is_too_wide = row.used() > self.width && below.first().is_some_and(Row::is_words);
            row.cells.len() >= used
                && !(is_sparse(row) && has_fuller_header)
                && !(is_too_wide && self.width > 1)
        };
        (0..self.rows.len()).find(is_header).unwrap_or(0)
    }

    /// Whether the row has numbers wherever the rows below it have.
    fn looks_like_data(&self, at: usize) -> bool {
        let (row, below) = (&self.rows[at], &self.rows[at + 1..]);
        let holds_values = |&column: &usize| {
            below.is_empty()
                || 2 * below
                    .iter()
                    .filter(|row| row.cells.get(column).is_some_and(|cell| is_value(cell)))
                    .count()
                    > below.len()
        };
        let cells: Vec<_> =
            (0..row.cells.len()).filter(holds_values).map(|column| &row.cells[column]).collect();
        let values = cells.iter().filter(|cell| is_value(cell)).count();
        let words = cells.iter().filter(|cell| !cell.is_empty()).count() - values;
        values > words
    }
}

/// Whether the numbers among these names count up from zero, as pandas writes them, or are rising years.
fn is_numbered(names: &[String]) -> bool {
    let numbers: Vec<_> =
        names.iter().filter_map(|name| number::parse(name, '.')).map(|number| number.value).collect();
    let years: Vec<_> =
        numbers.iter().filter_map(|cell| cell.int().filter(|year| (1800..2200).contains(year))).collect();
    let counts_up = numbers.iter().zip(0..).all(|(&cell, index)| cell == Cell::Int(index));
    numbers.len() >= 3 && (counts_up || (years.len() == numbers.len() && years.is_sorted_by(|a, b| a < b)))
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

pub(super) fn find(text: &[u8], options: &Reader, notes: &mut Vec<String>) -> Result<Layout, String> {
    let step = |(at, line): (usize, usize)| {
        next_line(text, at).map(|next| (next, line + 1)).ok_or_else(|| too_long(line))
    };
    let mut start = (if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }, 1);
    let mut separator = options.separator.map(|separator| separator as u8);
    if let [b's', b'e', b'p', b'=', stated, b'\r' | b'\n', ..] = text[start.0..] {
        (separator, start) = (separator.or(Some(stated).filter(u8::is_ascii)), step(start)?);
    }
    while start.1 < options.header_line.unwrap_or(0) && start.0 < text.len() {
        start = step(start)?;
    }
    let mut end = start;
    while end.0 < text.len() && (end.0 - start.0 < SAMPLE_BYTES || end.1 - start.1 < LEAST_LINES) {
        end = step(end)?;
    }
    let head = &text[start.0..end.0];
    // Zero bytes are valid UTF-8, so UTF-16 would otherwise pass for it.
    if head.iter().take(4).any(|&byte| byte == 0) {
        return Err(format!("line {}: the text is not UTF-8. Save the file as UTF-8", start.1));
    }
    let sample =
        |separator| Sample::new(head, start, Dialect { separator, has_quotes: options.has_quotes }, options);
    let candidates = SEPARATORS.into_iter().filter(|byte| head.contains(byte));
    let mut samples = separator
        .map_or(candidates.collect(), |stated| vec![stated])
        .into_iter()
        .map(sample)
        .collect::<Result<Vec<_>, _>>()?;
    samples.retain(|sample| sample.width > 1 || separator.is_some());
    let is_stated = options.header_line.is_some() || options.names.is_some();
    let best = match samples.into_iter().min_by_key(|sample| (Reverse(sample.votes), sample.header())) {
        // One column of numbers with decimal commas.
        Some(best) if separator.is_none() && is_one_column(&best) => sample(b';')?,
        Some(best) => best,
        // One column. Its commas are text, unless the header has one too: then the rows are short.
        None => sample(if head.contains(&b',') && !has_wide_start(head) { b';' } else { b',' })?,
    };
    if best.rows.is_empty() {
        return Err(format!(
            "there is no table{}: the file is empty",
            options.header_line.map_or(String::new(), |line| format!(" from line {line}"))
        ));
    }

    let at = if is_stated { 0 } else { best.header() };
    let header = &best.rows[at];
    let is_known = |name: &String| header.cells.contains(name);
    if !is_stated && best.looks_like_data(at) && !options.kinds.iter().any(|(name, _)| is_known(name)) {
        let line = header.line;
        match best.rows[..at].last() {
            _ if is_numbered(&header.cells) => {
                notes.push(format!("line {line} is taken as the header, though its names are numbers"))
            }
            Some(above) if above.filled() > 1 => {
                return Err(ragged(line, header.cells.len(), above.cells.len()));
            }
            _ => {
                return Err(format!(
                    "line {line} should name the columns, but looks like data. If the file has no header, give the \
                     option `names`; if this is the header, give the option `header_line`"
                ));
            }
        }
    }
    // Among words alone, a title cannot be told from a header that lacks a name.
    if let Some(above) = best.rows[..at].last().filter(|above| above.line + 1 == header.line)
        && (2..header.cells.len()).contains(&above.cells.len())
        && best.rows[at..].iter().all(Row::is_words)
    {
        let cure = "If it is the header, give the option `header_line`";
        return Err(format!("{}. {cure}", ragged(header.line, header.cells.len(), above.cells.len())));
    }
    if at > 0 {
        let (lines, first) =
            (line_ends(&text[start.0..header.offset]), shown(&best.rows[0].cells[best.rows[0].used() - 1]));
        notes.push(format!(
            "the header is taken to be on line {}, below {} of title ({first}). The option `header_line` chooses another",
            header.line,
            counted(lines, "line"),
        ));
    }
    let names = distinct(options.names.as_ref().unwrap_or(&header.cells), notes);
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let widths = [names.len(), if best.width >= named { best.width } else { named }];
    Ok(Layout {
        dialect: best.dialect,
        names,
        widths,
        start: (header.offset, header.line),
        has_header: options.names.is_none(),
    })
}

fn is_one_column(sample: &Sample) -> bool {
    let is_decimal = |row: &Row| number::parse(&row.cells.join(","), ',').is_some();
    sample.dialect.separator == b','
        && sample.width == 2
        && sample.rows[0].cells.len() == 1
        && sample.rows[1..].iter().all(is_decimal)
}

/// Whether the first line has a comma, so that rows without one are short.
fn has_wide_start(head: &[u8]) -> bool {
    head[..next_line(head, 0).unwrap_or(0)].contains(&b',')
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
