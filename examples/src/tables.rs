//! The flags that say how to read a table, and messages that name them.

use std::ops::RangeInclusive;
use std::str::FromStr;

use omega::Error;
use omega::data::table::{Kind, Reader};

/// The options of [`Reader`], under the same names.
#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Read a column as number, integer, bool, time or text
    #[arg(long, value_name = "COLUMN=KIND", value_parser = named::<Kind>)]
    kind: Vec<(String, Kind)>,
    /// Leave a column unread
    #[arg(long, value_name = "COLUMN")]
    skip: Vec<String>,
    /// Read a column as text in which NA and null are names
    #[arg(long, value_name = "COLUMN")]
    verbatim: Vec<String>,
    /// Take this as a missing value too, such as -999
    #[arg(long, value_name = "CELL", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// The encoding of a text file, such as windows-1252 or utf-16le
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    pub encoding: String,
    /// The sheet of a workbook: of FILE, or with --model of the new file
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The character between cells
    #[arg(long, value_name = "CHAR")]
    separator: Option<char>,
    /// The decimal mark: . or ,
    #[arg(long, value_name = "CHAR")]
    decimal: Option<char>,
    /// Whether 01/02/2024 is the first of February
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    day_first: Option<bool>,
    /// Take " as a character like any other
    #[arg(long)]
    no_quotes: bool,
    /// The columns of a file that has no header
    #[arg(long, value_name = "A,B,..", value_delimiter = ',')]
    names: Vec<String>,
    /// The line on which the table starts: in FILE, or with --model in the new file
    #[arg(long, value_name = "LINE")]
    header_line: Option<usize>,
    /// Lines to leave out of that same file, such as 2 or 7-9 or 152-
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = lines)]
    skip_lines: Vec<RangeInclusive<usize>>,
}

impl Reading {
    /// What holds for any file from the same source.
    pub fn spelling(&self, mut reader: Reader) -> Reader {
        reader = self
            .missing
            .iter()
            .fold(reader.encoding(&self.encoding), |reader, marker| reader.missing(marker));
        reader = self.separator.into_iter().fold(reader, Reader::separator);
        reader = self.decimal.into_iter().fold(reader, Reader::decimal);
        reader = self.day_first.into_iter().fold(reader, Reader::day_first);
        if self.no_quotes { reader.no_quotes() } else { reader }
    }

    /// That, and what is said about one file's lines and columns.
    pub fn all(&self, mut reader: Reader) -> Reader {
        reader = self.kind.iter().fold(reader, |reader, (column, kind)| reader.kind(column, *kind));
        reader = self.skip.iter().fold(reader, |reader, column| reader.skip(column));
        reader = self.verbatim.iter().fold(reader, |reader, column| reader.verbatim(column));
        reader = self.sheet.iter().fold(reader, |reader, sheet| reader.sheet(sheet));
        reader = self.header_line.into_iter().fold(reader, Reader::header_line);
        reader = self.skip_lines.iter().cloned().fold(reader, Reader::skip_lines);
        self.spelling(if self.names.is_empty() { reader } else { reader.names(&self.names) })
    }
}

/// `COLUMN=VALUE`.
pub fn named<T: FromStr<Err = omega::Error>>(text: &str) -> Result<(String, T), String> {
    let (column, value) = text.rsplit_once('=').ok_or("there must be a `=` after the column's name")?;
    Ok((column.into(), value.parse().map_err(|error: omega::Error| error.to_string())?))
}

fn lines(text: &str) -> Result<RangeInclusive<usize>, std::num::ParseIntError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(first.parse()?..=if last.is_empty() { usize::MAX } else { last.parse()? })
}

/// omega's messages name its options, and the flags have the same names.
fn flagged(message: &str) -> String {
    let mut parts = message.split("he option `");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| match part.split_once('`') {
        Some((option, rest)) => format!("{text}he flag --{}{rest}", option.replace('_', "-")),
        None => format!("{text}he option `{part}"),
    })
}

/// The same error, with flags in place of options.
pub fn with_flags(error: Error) -> Error {
    match error {
        Error::Format { path, problem } => Error::Format { path, problem: flagged(&problem) },
        other => other,
    }
}
