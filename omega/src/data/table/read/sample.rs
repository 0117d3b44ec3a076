//! The first rows of a file as one dialect cuts them, and which of them names the columns.
//!
//! The first line is the header, unless it is plainly a title or plainly data.

use std::collections::{BTreeMap, HashSet};

use super::blocks::Dialect;
use super::evidence::{is_gap, is_marker};
use super::{MAX_COLUMNS, Reader, number};
use crate::data::table::time;
use crate::data::table::words::trim;

const SAMPLE_ROWS: usize = 200;

pub(super) struct Row {
    pub cells: Vec<String>,
    pub offset: usize,
    pub line: usize,
    is_quoted: bool,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The width without the empty cells at its end.
    pub fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

pub(super) fn is_value(cell: &str) -> bool {
    number::parse(cell, '.').is_some() || time::parse(cell, true).is_some()
}

fn is_missing(cell: &str) -> bool {
    cell.is_empty() || is_marker(cell) || is_gap(cell)
}

fn whole(cell: &str) -> Option<i64> {
    cell.parse().ok()
}

/// What a row is to those below it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Words above numbers or dates.
    Header,
    /// Nothing speaks against a header.
    Words,
    /// Names that are numbers, such as years.
    Numbered,
    Data,
    Unclear,
}

pub(super) struct Sample {
    pub dialect: Dialect,
    pub rows: Vec<Row>,
    /// How many rows at the top start with `#`.
    pub comments: usize,
    /// The commonest number of cells, and how many rows have it.
    pub width: usize,
    pub votes: usize,
    /// The most cells that one of those rows uses.
    pub used: usize,
}

impl Sample {
    pub fn new(
        head: &[u8],
        (offset, line): (usize, usize),
        dialect: Dialect,
        options: &Reader,
    ) -> Result<Self, String> {
        let (mut rows, mut comments) = (Vec::new(), 0);
        dialect.rows(head, line, |record, start, line| {
            if record.len() > MAX_COLUMNS {
                return Err(format!(
                    "line {line} has {} cells, and the limit is {MAX_COLUMNS} columns",
                    record.len()
                ));
            }
            let cells = record.iter().map(|cell| trim(&String::from_utf8_lossy(cell)).to_owned()).collect();
            let row = Row { cells, offset: offset + start, line, is_quoted: head.get(start) == Some(&b'"') };
            if row.filled() > 0 && !options.skips_line(line) {
                comments += usize::from(comments == rows.len() && row.cells[0].starts_with('#'));
                rows.push(row);
            }
            Ok(rows.len() < comments + SAMPLE_ROWS)
        })?;
        if comments == rows.len() {
            comments = 0;
            rows.truncate(SAMPLE_ROWS);
        }
        let mut counts = BTreeMap::new();
        rows[comments..].iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
        let (width, votes) =
            counts.into_iter().max_by_key(|&(width, votes)| (votes, width)).unwrap_or_default();
        let usual = rows[comments..].iter().filter(|row| row.cells.len() == width);
        let used = usual.map(Row::used).max().unwrap_or(0);
        Ok(Self { dialect, rows, comments, width, votes, used })
    }

    /// The cells of a column from the row `from` on, without the missing ones.
    fn column(&self, from: usize, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows[from..].iter().map(move |row| row.cell(column)).filter(|cell| !is_missing(cell))
    }

    /// Whether most cells of a column pass the test.
    fn is_mostly(&self, from: usize, column: usize, test: impl Fn(&str) -> bool) -> bool {
        self.column(from, column).map(|cell| if test(cell) { 1 } else { -1 }).sum::<i32>() > 0
    }

    pub fn has_values(&self) -> bool {
        (0..self.width)
            .any(|column| self.is_mostly((self.comments + 1).min(self.rows.len() - 1), column, is_value))
    }

    /// Whether the row is as wide as the table, apart from empty cells at the end.
    pub fn fits(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let hash = usize::from(self.starts_with_hash(at));
        row.cells.len() - hash >= self.used && row.used() - hash <= self.width
    }

    /// Whether the row is a header in the manner of NumPy, `# x y`.
    pub fn starts_with_hash(&self, at: usize) -> bool {
        self.dialect.is_aligned && self.rows[at].cells[0] == "#" && self.rows[at].cells.len() != self.width
    }

    /// Whether the row names all columns but a first one of row names, as R writes it.
    pub fn omits_row_names(&self, at: usize) -> bool {
        let (row, mut seen) = (&self.rows[at], HashSet::new());
        let is_counted = || self.column(at + 1, 0).zip(1..).all(|(cell, count)| whole(cell) == Some(count));
        let is_matrix = || !self.is_mostly(at + 1, 0, is_value) && self.is_mostly(at + 1, 1, is_value);
        // Between commas, the extra cell may be the decimals of a number, and between spaces its thousands.
        let could_split = self.dialect.separator == b',' || (self.dialect.is_aligned && self.width == 2);
        row.cells.len() + 1 == self.width
            && self.used == self.width
            && at + 1 < self.rows.len()
            && self.rows[at + 1..].iter().all(|row| row.cells.len() == self.width && seen.insert(row.cell(0)))
            && (row.is_quoted || (!could_split && (is_counted() || is_matrix())))
    }

    pub fn is_quoted(&self, at: usize) -> bool {
        self.rows[at].is_quoted
    }

    /// The row on which the table starts. What is above it must be comments or lone cells, or, if the row has words
    /// above numbers, may be anything that leaves columns without a name.
    pub fn start(&self) -> usize {
        let body = &self.rows[self.comments..];
        let is_most =
            |test: &dyn Fn(&Row) -> bool| 2 * body.iter().filter(|row| test(row)).count() >= body.len();
        let is_wide = is_most(&|row| row.filled() > 1);
        // A header may leave its first name out, for an index.
        let needed: Vec<_> = (1..self.used).filter(|&at| is_most(&|row| !row.cell(at).is_empty())).collect();
        let is_full =
            |at: usize| self.fits(at) && needed.iter().all(|&column| !self.rows[at].cell(column).is_empty());
        let mut needs_proof = false;
        for at in 1..self.rows.len().min(self.comments + SAMPLE_ROWS / 4) {
            let (above, fits) = (&self.rows[at - 1], self.fits(at - 1));
            let is_plain = match at <= self.comments {
                true => !fits || above.cells[0].starts_with("# ") || at < self.comments,
                false if is_full(at - 1) => break,
                false => is_wide && above.filled() == 1,
            };
            needs_proof |= !is_plain;
            if at < self.comments {
                // The last comment names the columns if nothing below it does.
                if at + 1 == self.comments && self.fits(at) && self.role(at + 1) == Role::Data {
                    return at;
                }
            } else if self.omits_row_names(at) && !needs_proof {
                return at;
            } else if is_full(at) {
                return match self.role(at) {
                    Role::Header => at,
                    // A padded title looks just like a header that lacks names.
                    Role::Words if fits && at > self.comments && !self.stands_apart(at) => 0,
                    Role::Words | Role::Numbered if !needs_proof => at,
                    _ if at == self.comments && !fits => at,
                    _ => 0,
                };
            }
        }
        // A header that itself lacks names still comes below the comments.
        if self.comments > 0 && !self.fits(0) { self.comments } else { 0 }
    }

    /// Whether a row of words follows an empty line, or heads categories that it is not one of.
    fn stands_apart(&self, at: usize) -> bool {
        let (row, columns) = (&self.rows[at], 0..self.width);
        let repeats = |column| {
            self.column(at + 1, column).collect::<HashSet<_>>().len() < self.column(at + 1, column).count()
        };
        let recurs = |column| self.column(at + 1, column).any(|cell| cell == row.cell(column));
        row.line > self.rows[at - 1].line + 1
            || (columns.clone().any(repeats) && !columns.clone().any(recurs))
    }

    pub fn role(&self, at: usize) -> Role {
        let (row, below) = (&self.rows[at], at + 1);
        let is_alone = below == self.rows.len();
        let filled = (0..row.cells.len()).filter(|&column| !is_missing(row.cell(column)));
        let (valued, worded): (Vec<_>, Vec<_>) = filled.partition(|&column| {
            if is_alone { is_value(row.cell(column)) } else { self.is_mostly(below, column, is_value) }
        });
        let names = valued.iter().filter(|&&column| !is_value(row.cell(column)));
        let is_clean = |&column: &usize| self.column(below, column).all(is_value);
        if 2 * names.clone().count() >= valued.len().max(1) {
            return Role::Header;
        }
        if names.clone().any(is_clean) {
            return Role::Numbered;
        }
        // A header that is repeated further down is no evidence.
        let others: Vec<_> =
            self.rows[below..].iter().filter(|other| self.width == 1 || other.cells != row.cells).collect();
        let recurrences =
            |&column: &usize| others.iter().filter(|other| other.cell(column) == row.cell(column)).count();
        let recurs = worded.iter().any(|column| recurrences(column) > 1)
            || (!worded.is_empty() && worded.iter().all(|column| recurrences(column) > 0));
        if recurs {
            return Role::Data;
        }
        if valued.is_empty() {
            return Role::Words;
        }
        self.role_of_numbers(at, &valued)
    }

    /// The role of a row that has values in these columns, as the rows below it do.
    fn role_of_numbers(&self, at: usize, valued: &[usize]) -> Role {
        let (row, below) = (&self.rows[at], at + 1);
        let is_alone = below == self.rows.len();
        let numbers: Option<Vec<_>> = valued.iter().map(|&column| whole(row.cell(column))).collect();
        let rising = numbers.filter(|numbers| numbers.is_sorted_by(|a, b| a < b)).unwrap_or_default();
        let is_year = |number: &i64| (1800..2200).contains(number);
        let holds_years = |&column: &usize| {
            self.is_mostly(below, column, |cell| whole(cell).is_some_and(|year| is_year(&year)))
        };
        let is_years = !rising.is_empty() && rising.iter().all(is_year) && !valued.iter().any(holds_years);
        let counts_up = rising.first().is_some_and(|&first| {
            (0..2).contains(&first) && rising.iter().copied().eq((first..).take(rising.len()))
        });
        let holds =
            |test: &dyn Fn(&str) -> bool| valued.iter().any(|&column| self.column(below, column).any(test));
        let is_dates = |&column: &usize| {
            time::parse(row.cell(column), true).is_some()
                && self.is_mostly(below, column, |cell| number::parse(cell, '.').is_some())
        };
        let has_index = row.cell(0).is_empty()
            && !is_alone
            && self.column(below, 0).collect::<HashSet<_>>().len() == self.rows.len() - below
            && (row.is_quoted || !rising.is_empty() || !self.is_mostly(below, 0, is_value));
        let is_year_alike = |cell: &str| whole(cell).is_some_and(|number| (1000..4000).contains(&number));
        let is_clearly_years = is_years && (rising.len() > 1 || !holds(&is_year_alike));
        let heads_fractions = holds(&|cell| whole(cell).is_none());
        // pandas counts from 0 and R quotes. Otherwise a short count may well be a row of small numbers.
        let is_count = counts_up
            && rising.len() > 2
            && (rising[0] == 0 || row.is_quoted || heads_fractions || rising.len() > 4);
        let has_label = valued.len() < row.filled() && valued[0] > 0;
        if has_index || is_count || is_clearly_years || valued.iter().any(is_dates) {
            Role::Numbered
        } else if is_years
            || (counts_up && has_label && heads_fractions)
            || (rising.len() > 1 && !is_alone && !holds(&|cell| whole(cell).is_some()))
        {
            Role::Unclear
        } else {
            Role::Data
        }
    }
}
