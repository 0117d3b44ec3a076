//! Excel and OpenDocument workbooks. A sheet is written out as CSV, so that titles, headers and kinds follow the
//! rules of a text file.

use std::collections::HashMap;
use std::fmt::Write;
use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use calamine::{Data, Dimensions, Range, Reader as _, SheetType, SheetVisible, Sheets};

use super::{Drafts, Reader, Spill, delimited};
use crate::data::table::Value;
use crate::data::table::source::Source;
use crate::data::table::time::DAY;
use crate::data::table::words::{counted, folded, listed, shown};
use crate::{Error, Result};

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

pub(super) fn read(
    path: &Path,
    source: &Source,
    options: &Reader,
    spill: Spill<'_, '_, '_>,
) -> Result<Drafts> {
    let (bytes, mut notes) = (source.whole().map_err(|cause| Error::io(path, cause))?, Vec::new());
    // Damage must be an error, however the parser meets it.
    let (text, computed) =
        catch_unwind(AssertUnwindSafe(|| sheet_text(&bytes, options.sheet.as_deref(), &mut notes)))
            .unwrap_or_else(|_| Err(unreadable("its parts do not decode")))
            .map_err(|problem| Error::format(path, problem))?;
    let options = Reader { separator: Some(','), has_quotes: true, ..options.clone() };
    let mut drafts = delimited::read(path, &text.into_bytes().into(), &options, &computed, spill)?;
    drafts.origin.notes.splice(..0, notes);
    Ok(drafts)
}

fn unreadable(cause: impl ToString) -> String {
    format!("the workbook is damaged or cannot be read: {}", cause.to_string())
}

/// A sheet as CSV, and whether each of its columns holds fractions.
fn sheet_text(
    bytes: &[u8],
    wanted: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<(String, Vec<bool>), String> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(|_| {
        "this is a zip archive, or a spreadsheet that is damaged or has a password. Unpack it, or save it again"
    })?;
    let (name, mut cells) = choose(&mut workbook, wanted, notes)?;
    let merged = match &mut workbook {
        Sheets::Xlsx(book) => book.merge_cells_by_sheet_name(&name).map_err(unreadable)?,
        Sheets::Xls(book) => book.merge_cells_by_sheet_name(&name).map_err(unreadable)?,
        _ => Vec::new(),
    };
    fill_down(&mut cells, &merged, notes);
    if let Ok(formulas) = workbook.worksheet_formula(&name)
        && let Some((top, left)) = formulas.start()
    {
        let places = formulas.used_cells().map(|(row, column, _)| (top + row as u32, left + column as u32));
        let mut blank =
            places.filter(|&place| cells.get_value(place).is_none_or(|cell| *cell == Data::Empty));
        if let Some((row, _)) = blank.next() {
            let count = counted(blank.count() + 1, "such cell");
            notes.push(format!(
                "line {} has a formula with no stored result, which is read as missing ({count}). A spreadsheet stores the results when it saves",
                row + 1
            ));
        }
    }
    let mut text = "\n".repeat(cells.start().map_or(0, |(top, _)| top as usize));
    let mut computed = vec![false; cells.width()];
    for row in cells.rows() {
        for (at, cell) in row.iter().enumerate() {
            text.extend((at > 0).then_some(','));
            computed[at] |= matches!(cell, Data::Float(value) if value.fract() != 0.0);
            write_cell(&mut text, cell).expect("a string takes any text");
        }
        text.push('\n');
    }
    Ok((text, computed))
}

fn choose(
    workbook: &mut Workbook<'_>,
    wanted: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<(String, Range<Data>), String> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<_> = sheets.iter().map(|sheet| sheet.name.as_str()).collect();
    if let Some(wanted) = wanted {
        let alike = || names.iter().find(|name| folded(name) == folded(wanted));
        let name = names.iter().find(|&&name| name == wanted).or_else(alike);
        let name = name.ok_or_else(|| {
            format!("there is no sheet {}; the sheets are {}", shown(wanted), listed(&names))
        })?;
        return Ok(((*name).into(), workbook.worksheet_range(name).map_err(unreadable)?));
    }
    for sheet in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let cells = workbook.worksheet_range(&sheet.name).map_err(unreadable)?;
        if !cells.is_empty() {
            if names.len() > 1 {
                let (own, all) = (shown(&sheet.name), listed(&names));
                notes.push(format!(
                    "of the sheets {all}, only {own} is read. The option `sheet` chooses another"
                ));
            }
            return Ok((sheet.name.clone(), cells));
        }
    }
    Err("there is no table: every visible sheet is empty".into())
}

/// A cell that is merged over several rows holds for each. One merged across stays in its first column, as a title does.
fn fill_down(cells: &mut Range<Data>, merged: &[Dimensions], notes: &mut Vec<String>) {
    let bottom = cells.end().map_or(0, |(bottom, _)| bottom);
    // Regions cannot overlap, and those of a damaged file must not make the work grow.
    let (mut merged, mut filled) = (merged.to_vec(), HashMap::new());
    merged.sort_by_key(|region| region.start);
    let mut first = None;
    for Dimensions { start: (top, column), end } in merged {
        let Some(value) = cells.get_value((top, column)).cloned() else { continue };
        let done = filled.entry(column).or_insert(0);
        for row in top.max(*done) + 1..=end.0.min(bottom) {
            cells.set_value((row, column), value.clone());
            first.get_or_insert(top);
        }
        *done = end.0.min(bottom).max(*done);
    }
    if let Some(top) = first {
        notes.push(format!(
            "line {} has a cell that is merged with those below. Such a value holds for each of its rows",
            top + 1
        ));
    }
}

fn write_cell(text: &mut String, cell: &Data) -> std::fmt::Result {
    match cell {
        Data::Empty => Ok(()),
        Data::Float(value) => write!(text, "{}", Value::Number(*value)),
        // A time of day and a duration are seconds, as in Parquet.
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            write!(text, "{}", (time.as_f64() * DAY as f64 * 1e3).round() / 1e3)
        }
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            write!(text, "{year:04}-{month:02}-{day:02}")?;
            match (hour, minute, second, milli) {
                (0, 0, 0, 0) => Ok(()),
                (.., 0) => write!(text, " {hour:02}:{minute:02}:{second:02}"),
                _ => write!(text, " {hour:02}:{minute:02}:{second:02}.{milli:03}"),
            }
        }
        other => write!(text, "\"{}\"", other.to_string().replace('"', "\"\"")),
    }
}
