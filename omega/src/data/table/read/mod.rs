//! Reading tables from files.

mod blocks;
mod delimited;
mod evidence;
mod infer;
mod layout;
mod number;
#[cfg(feature = "parquet")]
mod parquet;
mod typed;

use std::fs::File;
use std::io::Read;
use std::ops::{Bound, Deref, Range, RangeBounds};
use std::path::Path;

use omega_kernels::Mapped;
use rayon::prelude::*;

use self::evidence::Rules;
pub(super) use self::evidence::is_marker;
use super::store::Draft;
use super::store::file::{self, Writer};
use super::whole::Origin;
use super::{Kind, Table, words};
use crate::io::atomic::replace;
use crate::{Error, Result};

const MAX_COLUMNS: usize = 1_000_000;
const MAX_CELL: usize = 16 << 20;
const MAX_ROW: usize = 64 << 20;

/// The starts of files that are often taken for tables, and what to do about each.
const OTHER_FILES: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "this is a zip archive or a spreadsheet. Unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "this is a spreadsheet. Save the sheet as CSV"),
    (b"\x1f\x8b", "this file is compressed with gzip. Unpack it first"),
    (b"\xff\xfe", "line 1: the text is UTF-16, not UTF-8. Save the file as UTF-8"),
    (b"\xfe\xff", "line 1: the text is UTF-16, not UTF-8. Save the file as UTF-8"),
];

/// Where encoded chunks go as they are made, if not into memory.
type Spill<'w, 'a, 'f> = Option<&'w mut Writer<'a, 'f>>;

/// A table that has been read to its end.
struct Drafts {
    drafts: Vec<Draft>,
    rows: usize,
    origin: Origin,
}

/// A file's bytes. A pipe cannot be mapped, so it is held whole.
enum Source {
    Mapped(Mapped),
    Held(Vec<u8>),
}

impl Source {
    fn open(path: &Path) -> Result<Self> {
        let open = || {
            let (mut file, mut bytes) = (File::open(path)?, Vec::new());
            match file.metadata()?.is_file() {
                true => Mapped::new(&file).map(Self::Mapped),
                false => file.read_to_end(&mut bytes).map(|_| Self::Held(bytes)),
            }
        };
        open().map_err(|cause| Error::io(path, cause))
    }

    fn release(&self, range: Range<usize>) {
        if let Self::Mapped(file) = self {
            file.release(range);
        }
    }
}

impl Deref for Source {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(file) => file,
            Self::Held(bytes) => bytes,
        }
    }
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
    verbatim: Vec<String>,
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
            verbatim: Vec::new(),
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

    /// Takes cells that hold just this, such as `?` or `-999`, as missing too.
    pub fn missing(mut self, marker: &str) -> Self {
        self.markers.push(marker.into());
        self
    }

    /// The ASCII character between cells. A comma, tab, semicolon or bar is found without this.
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

    /// The line on which the table starts. Then no row is taken for a title, and one of totals is only noted.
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

    /// Reads CSV, TSV or Parquet into memory, or maps a saved table. Show the result's [`notes`](Table::notes).
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Table> {
        self.load(path.as_ref())
    }

    /// Writes the table in `source` to `saved` as it is read, and maps that file. Neither has to fit in memory.
    pub fn convert(&self, source: impl AsRef<Path>, saved: impl AsRef<Path>) -> Result<Table> {
        self.stream(source.as_ref(), saved.as_ref())
    }

    fn load(&self, path: &Path) -> Result<Table> {
        match Source::open(path)? {
            Source::Mapped(stored) if stored.starts_with(file::MAGIC) => {
                typed::adapt(path, file::open(path, stored)?, self)
            }
            source => {
                let Drafts { drafts, origin, .. } = self.draft(path, source, None)?;
                Table::from_parts(drafts.into_par_iter().map(Draft::finish).collect(), origin)
            }
        }
    }

    fn stream(&self, path: &Path, saved: &Path) -> Result<Table> {
        if path.canonicalize().is_ok_and(|source| saved.canonicalize().is_ok_and(|saved| saved == source)) {
            return Err(Error::format(
                saved,
                "is the file to convert, and would be lost. Choose another name",
            ));
        }
        let source = Source::open(path)?;
        if source.starts_with(file::MAGIC) {
            self.load(path)?.save(saved)?;
            return Table::read(saved);
        }
        let origin = replace(saved, |file| {
            let mut writer = Writer::new(saved, file)?;
            let Drafts { drafts, rows, origin } = self.draft(path, source, Some(&mut writer))?;
            writer.finish(drafts, rows).map(|()| origin)
        })?;
        Table::from_parts(Table::read(saved)?.columns().to_vec(), origin)
    }

    fn draft(&self, path: &Path, source: Source, spill: Spill<'_, '_, '_>) -> Result<Drafts> {
        if let Some(mark) = self.decimal.filter(|mark| !".,".contains(*mark)) {
            return Err(Error::Invalid(format!("the decimal mark must be `.` or `,`, not {mark:?}")));
        }
        if let Some(mark) = self.separator.filter(|&mark| !mark.is_ascii() || "\"\r\n".contains(mark)) {
            return Err(Error::Invalid(format!(
                "{mark:?} cannot separate cells: choose an ASCII character other than a quote or a line end"
            )));
        }
        if let Some((_, problem)) = OTHER_FILES.iter().find(|(start, _)| source.starts_with(start)) {
            return Err(Error::format(path, *problem));
        }
        if source.starts_with(file::MAGIC) {
            return Err(Error::format(path, "a saved table must be a plain file, so that it can be mapped"));
        }
        // A CSV file may start with a column named PAR1 too, but a control character does not follow it.
        if source.starts_with(b"PAR1") && (source.ends_with(b"PAR1") || source.get(4) == Some(&0x15)) {
            #[cfg(feature = "parquet")]
            return parquet::read(path, source, self, spill);
            #[cfg(not(feature = "parquet"))]
            return Err(Error::format(
                path,
                "this is a Parquet file: build with the cargo feature `parquet` to read it",
            ));
        }
        delimited::read(path, &source, self, spill)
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
        let mut rules =
            vec![Some(Rules { kind: None, is_verbatim: false, markers: &self.markers }); names.len()];
        for (name, kind) in &self.kinds {
            rules[find(name)?].iter_mut().for_each(|rules| rules.kind = Some(*kind));
        }
        for name in &self.verbatim {
            rules[find(name)?] = Some(Rules { kind: Some(Kind::Text), is_verbatim: true, markers: &[] });
        }
        for name in &self.skipped {
            rules[find(name)?] = None;
        }
        Ok(rules.into_iter().enumerate().filter_map(|(index, rules)| Some((index, rules?))).collect())
    }
}
