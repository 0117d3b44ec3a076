//! The reader's options, for files whose cells have kinds already.

use std::path::Path;

use super::Reader;
use super::evidence::{Rules, is_gap, is_marker};
use super::number::{self, Digits};
use crate::data::table::notation::Notation;
use crate::data::table::store::{Cell, Draft};
use crate::data::table::time::{self, Order};
use crate::data::table::whole::Origin;
use crate::data::table::words::{column_at, shown, trim};
use crate::data::table::{Column, Kind, Table, Value};
use crate::{Error, Result};

/// Adds `value` to a column of any kind, by way of its text where the kinds differ.
pub(super) fn push(draft: &mut Draft, value: Value<'_>, rules: Rules<'_>) -> Result<(), String> {
    if !rules.markers.is_empty() && rules.markers.contains(&value.to_string()) {
        return draft.push(Value::Missing);
    }
    if draft.push(value).is_ok() {
        return Ok(());
    }
    let whole = value.to_string();
    let text = trim(&whole);
    let learned = rules.learned.filter(|_| matches!(value, Value::Text(_)));
    let (decimal, day_first) = learned.map_or((None, None), |learned| (learned.decimal, learned.day_first));
    let number = number::parse(text, decimal.unwrap_or('.'))
        .filter(|number| decimal.is_some() || number.digits != Digits::EitherComma);
    if let (Some(learned), Some(number)) = (learned, &number) {
        learned.check_unit(&number.unit.map(String::from).unwrap_or_default())?;
    }
    let number = number.map(|number| number.value);
    let converted = match draft.kind {
        Kind::Text => Some(Value::Text(text)),
        _ if text.is_empty() || is_marker(text) || is_gap(text) => Some(Value::Missing),
        Kind::Number => value.number().or_else(|| number.and_then(Cell::float)).map(Value::Number),
        Kind::Integer => number.and_then(Cell::int).map(Value::Integer),
        Kind::Bool => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
        Kind::Time => time::parse(text, day_first == Some(true))
            .filter(|date| day_first.is_some() || date.order != Order::Either)
            .map(|date| Value::Time(date.seconds)),
    };
    let cure = "Mend the cell, count it as missing with the option `missing`, or choose another kind with the option `kind`";
    draft.push(converted.ok_or_else(|| format!("{} is not {}. {cure}", shown(text), draft.kind.one()))?)
}

/// `column` as `kind` and without its markers, or the row that stands in the way.
pub(super) fn convert(column: &Column, kind: Kind, rules: Rules<'_>) -> Result<Column, (usize, String)> {
    let mut converted = column.clone();
    if kind != column.kind() || !rules.markers.is_empty() {
        let mut draft = Draft::new(column.name().into(), kind, 1);
        for (row, value) in column.values().enumerate() {
            push(&mut draft, value, rules).map_err(|problem| (row, problem))?;
            if draft.waiting.len() == draft.chunk_rows() {
                draft.encode(false);
            }
        }
        converted = draft.finish();
    }
    let old = &column.notation;
    converted.notation = Notation {
        missing: [&old.missing, rules.markers].concat(),
        doubt: old.doubt.clone().filter(|_| rules.kind.is_none()),
        ..old.clone()
    };
    Ok(converted)
}

/// The columns of a saved table, as the options want them. Those that need no change stay mapped.
pub(super) fn adapt(path: &Path, stored: Vec<Column>, options: &Reader) -> Result<Table> {
    let refuse = |problem| Error::format(path, problem);
    let names: Vec<_> = stored.iter().map(|column| column.name().to_owned()).collect();
    let (mut columns, mut positions) = (Vec::new(), Vec::new());
    for (index, rules) in options.choose(&names).map_err(refuse)? {
        let column = convert(&stored[index], rules.kind.unwrap_or(stored[index].kind()), rules);
        columns.push(column.map_err(|(row, problem)| {
            refuse(format!("row {}, {}: {problem}", row + 1, column_at(index, &names[index])))
        })?);
        positions.push(index);
    }
    Table::from_parts(columns, Origin { path: Some(path.into()), positions, ..Origin::default() })
}
