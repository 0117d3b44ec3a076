//! A table: columns of one length, and where they came from.

use std::collections::HashSet;
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::store::file::Writer;
use super::words::{self, column_at, counted, shown};
use super::{Column, Reader, Value};
use crate::io::atomic::replace;
use crate::notes::note;
use crate::{Error, Result};

/// Named, compressed columns of one length. A copy shares their chunks. Printing one gives a summary.
#[derive(Clone, Debug)]
pub struct Table {
    columns: Vec<Column>,
    pub(super) origin: Arc<Origin>,
}

/// What lets a message point into the file that a table was read from.
#[derive(Debug, Default)]
pub(super) struct Origin {
    pub path: Option<PathBuf>,
    /// In a text file, the header's line.
    pub header: Option<usize>,
    /// In a text file, each row that is not on the line after the last row's, with its line.
    pub jumps: Vec<(usize, usize)>,
    /// Each column's position in the file, if it is not its position in the table.
    pub positions: Vec<usize>,
    pub notes: Vec<String>,
}

/// A wide table may have a note for each column, which would bury all other output.
const MOST_TOLD: usize = 20;

impl Origin {
    /// Shows notes about this table to the user.
    pub fn tell(&self, notes: &[String]) {
        let file = self.path.as_ref().map_or(String::new(), |path| format!("{}: ", path.display()));
        notes.iter().take(MOST_TOLD).for_each(|text| note(format!("{file}{text}")));
        if notes.len() > MOST_TOLD {
            note(format!("{file}and {} more, which are in `notes()`", notes.len() - MOST_TOLD));
        }
    }

    pub fn error(&self, problem: String) -> Error {
        match &self.path {
            Some(path) => Error::format(path, problem),
            None => Error::Invalid(problem),
        }
    }
}

impl Table {
    /// Joins columns, which must have one length and different names.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        Self::from_parts(columns.into_iter().collect(), Origin::default())
    }

    pub(super) fn from_parts(columns: Vec<Column>, origin: Origin) -> Result<Self> {
        let mut names = HashSet::new();
        for column in &columns {
            let name = || shown(column.name());
            if !names.insert(column.name()) {
                return Err(origin.error(format!("two columns are named {}", name())));
            }
            if column.len() != columns[0].len() {
                let (rows, first) = (counted(column.len(), "row"), &columns[0]);
                return Err(origin.error(format!(
                    "{} has {rows}, but {} has {}",
                    name(),
                    shown(first.name()),
                    first.len()
                )));
            }
        }
        Ok(Self { columns, origin: Arc::new(origin) })
    }

    /// Reads CSV, TSV, Parquet, a workbook or a [saved](Self::save) table, told apart by their content. [`Reader`] has options.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Reader::new().read(path)
    }

    /// What reading left out or had to decide, as sentences. They have been [shown](crate::show_notes).
    pub fn notes(&self) -> &[String] {
        &self.origin.notes
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The column with this name, or else the only one that differs from it just by case or spacing.
    pub fn column(&self, name: &str) -> Result<&Column> {
        Ok(&self.columns[self.find(name)?])
    }

    /// Sets one cell of the named column, as [`Column::set`] does.
    #[track_caller]
    pub fn set<'a>(&mut self, row: usize, column: &str, value: impl Into<Value<'a>>) -> Result<()> {
        let at = self.find(column)?;
        self.columns[at].set(row, value)
    }

    /// Writes omega's own format, which [`read`](Self::read) maps into memory instead of loading it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_stored(path.as_ref())
    }

    fn save_stored(&self, path: &Path) -> Result<()> {
        replace(path, |file| Writer::new(path, file)?.write(&self.columns, self.len()))
    }

    /// Writes CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front.
    pub fn save_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace(path, |file| self.write_csv(file).map_err(|cause| Error::io(path, cause.into())))
    }

    fn write_csv(&self, file: &mut dyn Write) -> csv::Result<()> {
        let cell = |value: Value<'_>| match value {
            Value::Text(text) => crate::io::text::inert(text),
            other => other.to_string(),
        };
        let mut writer = csv::Writer::from_writer(file);
        writer.write_record(self.columns.iter().map(|column| cell(column.name().into())))?;
        for row in 0..self.len() {
            let mut cells: Vec<_> = self.columns.iter().map(|column| cell(column.get(row))).collect();
            if cells.iter().all(String::is_empty) {
                // A row with nothing in it would be skipped when it is read.
                cells.fill("NA".into());
            }
            writer.write_record(cells)?;
        }
        Ok(writer.flush()?)
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.columns.iter().map(Column::name).collect()
    }

    pub(super) fn find(&self, name: &str) -> Result<usize> {
        words::find(&self.names(), name).map_err(|problem| match self.origin.header {
            Some(line) => self.origin.error(format!("line {line}: {problem}")),
            None => self.origin.error(problem),
        })
    }

    /// Where a row is in the file: `line 7`, or `row 6` where there are no lines.
    pub(super) fn row_place(&self, row: usize) -> String {
        let jumps = &self.origin.jumps;
        match jumps[..jumps.partition_point(|&(first, _)| first <= row)].last() {
            Some((first, line)) => format!("line {}", line + row - first),
            None => format!("row {}", row + 1),
        }
    }

    /// A sentence about a column, or about one of its cells, that starts with its place.
    pub(super) fn say(&self, row: Option<usize>, column: usize, what: &str) -> String {
        let place =
            column_at(*self.origin.positions.get(column).unwrap_or(&column), self.columns[column].name());
        let row = row.map_or(String::new(), |row| self.row_place(row) + ", ");
        format!("{row}{place}: {what}")
    }

    pub(super) fn problem(&self, row: Option<usize>, column: usize, what: &str) -> Error {
        self.origin.error(self.say(row, column, what))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", counted(self.len(), "row"), counted(self.columns.len(), "column"))?;
        for column in &self.columns {
            write!(f, "\n  {}: {}, {}", shown(column.name()), column.kind(), counted(column.size(), "byte"))?;
        }
        Ok(())
    }
}
