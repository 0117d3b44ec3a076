//! Reading tables from files.

mod again;
mod blocks;
mod delimited;
mod evidence;
mod infer;
mod layout;
mod number;
#[cfg(feature = "parquet")]
mod parquet;
mod sample;
mod totals;
mod typed;
#[cfg(feature = "xlsx")]
mod workbook;

use std::ops::{Bound, RangeBounds};
use std::path::Path;

use encoding_rs::Encoding;
use rayon::prelude::*;

pub(super) use self::again::{Learned, Recipe, conform};
use self::evidence::Rules;
pub(super) use self::evidence::is_marker;
use super::source::Source;
use super::store::Draft;
use super::store::file::{self, Writer};
use super::whole::Origin;
use super::{Column, Kind, Table, words};
use crate::io::atomic::replace;
use crate::io::text::{UTF_8, decode};
use crate::{Error, Result};

const MAX_COLUMNS: usize = 1_000_000;
const MAX_CELL: usize = 16 << 20;
const MAX_ROW: usize = 64 << 20;

/// The starts of a zip archive, as `.xlsx` and `.ods` are, and of `.xls`.
const WORKBOOKS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// Where encoded chunks go as they are made, if not into memory.
type Spill<'w, 'a, 'f> = Option<&'w mut Writer<'a, 'f>>;

/// A table that has been read to its end.
struct Drafts {
    drafts: Vec<Draft>,
    rows: usize,
    origin: Origin,
    /// Whether the cells were text, which other options might read otherwise.
    is_text: bool,
}

/// Reads tables, with options for what a file leaves open. An error names the option that would cure it.
///
/// Columns are named as for [`Table::column`], and lines count from 1. Parquet files and saved tables heed only
/// [`kind`](Self::kind), [`skip`](Self::skip) and [`missing`](Self::missing).
#[derive(Clone, Debug)]
#[must_use]
pub struct Reader {
    kinds: Vec<(String, Kind)>,
    /// The kind of a text file's other columns, which saves inferring those that nobody will use.
    pub(super) other_kind: Option<Kind>,
    skipped: Vec<String>,
    /// Whether to read the columns that are not `learned`.
    reads_others: bool,
    learned: Vec<(String, Learned)>,
    verbatim: Vec<String>,
    encoding: String,
    sheet: Option<String>,
    markers: Vec<String>,
    separator: Option<char>,
    decimal: Option<char>,
    day_first: Option<bool>,
    has_quotes: bool,
    header_line: Option<usize>,
    names: Option<Vec<String>>,
    skipped_lines: Vec<(Bound<usize>, Bound<usize>)>,
}

impl Default for Reader {
    fn default() -> Self {
        Self::new()
    }
}

impl Reader {
    /// A reader that infers everything.
    pub fn new() -> Self {
        Self {
            kinds: Vec::new(),
            other_kind: None,
            skipped: Vec::new(),
            reads_others: true,
            learned: Vec::new(),
            verbatim: Vec::new(),
            encoding: UTF_8.into(),
            sheet: None,
            markers: Vec::new(),
            separator: None,
            decimal: None,
            day_first: None,
            has_quotes: true,
            header_line: None,
            names: None,
            skipped_lines: Vec::new(),
        }
    }

    /// Reads a column as this kind. A cell that is not of the kind is an error.
    pub fn kind(mut self, column: &str, kind: Kind) -> Self {
        self.kinds.push((column.into(), kind));
        self
    }

    /// Leaves a column unread.
    pub fn skip(mut self, column: &str) -> Self {
        self.skipped.push(column.into());
        self
    }

    /// Reads a column as text in which only an empty cell is missing, so that `NA` can be Namibia.
    pub fn verbatim(mut self, column: &str) -> Self {
        self.verbatim.push(column.into());
        self
    }

    /// Takes cells that hold just this, such as `-999`, as missing too.
    pub fn missing(mut self, marker: &str) -> Self {
        self.markers.push(marker.into());
        let plain = self.learned.iter_mut().filter(|(_, learned)| !learned.notation.verbatim);
        plain.for_each(|(_, learned)| learned.notation.missing.push(marker.into()));
        self
    }

    /// Reads a column as training did, wherever the options and its own cells leave that open.
    pub(super) fn learn(mut self, column: &str, learned: &Learned) -> Self {
        let mut learned = learned.clone();
        if !learned.notation.verbatim {
            learned.notation.missing.extend(self.markers.iter().cloned());
        }
        self.learned.push((column.into(), learned));
        self
    }

    /// The encoding of a text file, named as for [`read_text_as`](crate::io::read_text_as). A byte-order mark
    /// overrides it. Text that is not UTF-8 is decoded in memory.
    pub fn encoding(mut self, encoding: &str) -> Self {
        self.encoding = encoding.into();
        self
    }

    /// The sheet of a workbook to read. Without this it is the first visible one that is not empty.
    pub fn sheet(mut self, name: &str) -> Self {
        self.sheet = Some(name.into());
        self
    }

    /// The ASCII character between cells. A comma, tab, semicolon, bar or run of spaces is found without this.
    pub fn separator(mut self, separator: char) -> Self {
        self.separator = Some(separator);
        self
    }

    /// The decimal mark, `.` or `,`. The other one then groups thousands.
    pub fn decimal(mut self, mark: char) -> Self {
        self.decimal = Some(mark);
        self
    }

    /// Whether `01/02/2024` is the first of February.
    pub fn day_first(mut self, day_first: bool) -> Self {
        self.day_first = Some(day_first);
        self
    }

    /// Takes `"` as a character like any other, as a TSV file of raw sentences needs.
    pub fn no_quotes(mut self) -> Self {
        self.has_quotes = false;
        self
    }

    /// The line on which the table starts. Then that line is the header, and a row of totals is only noted.
    pub fn header_line(mut self, line: usize) -> Self {
        self.header_line = Some(line);
        self
    }

    /// Names the columns of a file that has no header.
    pub fn names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.names = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Leaves out the rows that start on these lines: `2..=2` for units, `152..` for a footer.
    pub fn skip_lines(mut self, lines: impl RangeBounds<usize>) -> Self {
        self.skipped_lines.push((lines.start_bound().cloned(), lines.end_bound().cloned()));
        self
    }

    /// Reads CSV, TSV, Parquet or a workbook into memory, or maps a saved table.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Table> {
        self.load(path.as_ref()).inspect(|table| table.origin.tell(table.notes()))
    }

    /// Writes the table in `source` to `saved` as it is read, and maps that file. Neither has to fit in memory.
    pub fn convert(&self, source: impl AsRef<Path>, saved: impl AsRef<Path>) -> Result<Table> {
        self.stream(source.as_ref(), saved.as_ref()).inspect(|table| table.origin.tell(table.notes()))
    }

    fn load(&self, path: &Path) -> Result<Table> {
        let source = Source::open(path)?;
        if source.has_at(0, file::MAGIC) {
            return typed::adapt(path, file::open(path, source.snapshot(path)?)?, self);
        }
        self.parse(path, &source)
    }

    fn parse(&self, path: &Path, source: &Source) -> Result<Table> {
        let Drafts { drafts, origin, is_text, .. } = self.draft(path, source, None)?;
        self.table(
            drafts.into_par_iter().map(Draft::finish).collect(),
            origin,
            is_text.then_some((path, source)),
        )
    }

    /// Joins columns, which remember the text that they came from.
    fn table(
        &self,
        mut columns: Vec<Column>,
        origin: Origin,
        text: Option<(&Path, &Source)>,
    ) -> Result<Table> {
        let recipe = text.and_then(|(path, source)| Recipe::new(path, source, self));
        columns.iter_mut().for_each(|column| column.recipe.clone_from(&recipe));
        Table::from_parts(columns, origin)
    }

    fn stream(&self, path: &Path, saved: &Path) -> Result<Table> {
        if path.canonicalize().is_ok_and(|source| saved.canonicalize().is_ok_and(|saved| saved == source)) {
            return Err(Error::format(
                saved,
                "is the file to convert, and would be lost. Choose another name",
            ));
        }
        let source = Source::open(path)?;
        if source.has_at(0, file::MAGIC) {
            typed::adapt(path, file::open(path, source.snapshot(path)?)?, self)?.save(saved)?;
            return Table::read(saved);
        }
        let (origin, is_text) = replace(saved, |file| {
            let mut writer = Writer::new(saved, file)?;
            let Drafts { drafts, rows, origin, is_text } = self.draft(path, &source, Some(&mut writer))?;
            writer.finish(drafts, rows).map(|()| (origin, is_text))
        })?;
        self.table(Table::read(saved)?.columns().to_vec(), origin, is_text.then_some((path, &source)))
    }

    fn draft(&self, path: &Path, source: &Source, spill: Spill<'_, '_, '_>) -> Result<Drafts> {
        if let Some(mark) = self.decimal.filter(|mark| !".,".contains(*mark)) {
            return Err(Error::Invalid(format!("the decimal mark must be `.` or `,`, not {mark:?}")));
        }
        if let Some(mark) = self.separator.filter(|&mark| !mark.is_ascii() || "\"\r\n".contains(mark)) {
            return Err(Error::Invalid(format!(
                "{mark:?} cannot separate cells: choose an ASCII character other than a quote or a line end"
            )));
        }
        source.checked(path, self.draft_by_format(path, source, spill))
    }

    fn draft_by_format(&self, path: &Path, source: &Source, spill: Spill<'_, '_, '_>) -> Result<Drafts> {
        if source.has_at(0, b"\x1f\x8b") {
            return Err(Error::format(path, "this file is compressed with gzip. Unpack it first"));
        }
        if WORKBOOKS.iter().any(|start| source.has_at(0, start)) {
            #[cfg(feature = "xlsx")]
            return workbook::read(path, source, self, spill);
            #[cfg(not(feature = "xlsx"))]
            return Err(Error::format(
                path,
                "this is a spreadsheet or a zip archive. Build with the cargo feature `xlsx`, or unpack it",
            ));
        }
        if let Some(sheet) = &self.sheet {
            return Err(Error::format(
                path,
                format!("this is no workbook, so it has no sheet {}", words::shown(sheet)),
            ));
        }
        // A CSV file may start with a column named PAR1 too, but a control character does not follow it.
        if source.has_at(0, b"PAR1")
            && (source.has_at(source.len() - 4, b"PAR1") || source.has_at(4, &[0x15]))
        {
            #[cfg(feature = "parquet")]
            return parquet::read(path, source, self, spill);
            #[cfg(not(feature = "parquet"))]
            return Err(Error::format(
                path,
                "this is a Parquet file: build with the cargo feature `parquet` to read it",
            ));
        }
        let failed = |cause| Error::io(path, cause);
        let start = &mut [0; 3][..source.len().min(3)];
        source.read_at(0, start).map_err(failed)?;
        let marked = Encoding::for_bom(start).map(|(encoding, _)| encoding);
        // UTF-8 is checked as it is read, block by block.
        if marked.or(Encoding::for_label(self.encoding.as_bytes())) == Some(encoding_rs::UTF_8) {
            return delimited::read(path, source, self, &[], spill);
        }
        let text = decode(path, &source.whole().map_err(failed)?, &self.encoding)?.into_owned();
        delimited::read(path, &text.into_bytes().into(), self, &[], spill)
    }

    /// Whether an option names this column.
    fn mentions(&self, column: &str) -> bool {
        let learned = self.learned.iter().map(|(name, _)| name);
        learned
            .chain(self.kinds.iter().map(|(name, _)| name))
            .chain(&self.verbatim)
            .any(|name| name == column)
    }

    fn skips_line(&self, line: usize) -> bool {
        self.skipped_lines.iter().any(|lines| lines.contains(&line))
    }

    /// The columns to read, by position, with what the options say about each.
    fn choose(&self, names: &[String]) -> Result<Vec<(usize, Rules<'_>)>, String> {
        let positions: std::collections::HashMap<&str, usize> =
            names.iter().map(String::as_str).zip(0..).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let find = |name: &String| {
            positions.get(name.as_str()).copied().map_or_else(|| words::find(&names, name), Ok)
        };
        let plain = Rules { markers: &self.markers, ..Rules::default() };
        let mut rules = vec![self.reads_others.then_some(plain); names.len()];
        for (name, learned) in &self.learned {
            rules[find(name)?] = Some(Rules::learned(learned));
        }
        // When columns are read again, their kinds are training's.
        for (name, kind) in self.kinds.iter().filter(|_| self.reads_others) {
            rules[find(name)?].iter_mut().for_each(|rules| rules.kind = Some(*kind));
        }
        for name in &self.verbatim {
            let is_text = |rules: &&mut Rules<'_>| self.reads_others || rules.kind == Some(Kind::Text);
            for rules in rules[find(name)?].iter_mut().filter(is_text) {
                *rules = Rules { kind: Some(Kind::Text), is_verbatim: true, ..Rules::default() };
            }
        }
        for name in &self.skipped {
            rules[find(name)?] = None;
        }
        Ok(rules.into_iter().enumerate().filter_map(|(index, rules)| Some((index, rules?))).collect())
    }
}
