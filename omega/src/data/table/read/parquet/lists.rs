//! Parquet's lists and maps, whose rows are runs of entries.

use std::fmt::Write;

use parquet::basic::Repetition;
use parquet::schema::types::{ColumnDescriptor, Type};

use super::values::Levels;
use crate::data::table::Value;
use crate::data::table::words::composed;

/// What writers call the groups that only hold a list together.
const WRAPPERS: [&str; 8] = ["list", "element", "item", "array", "array_element", "bag", "key_value", "map"];

/// A struct's fields have dotted names, and so have a map's keys and values.
pub(super) fn name(column: &ColumnDescriptor) -> String {
    let parts = column.path().parts().iter().map(String::as_str).enumerate();
    let own = parts.filter(|(at, part)| *at == 0 || column.max_rep_level() == 0 || !WRAPPERS.contains(part));
    composed(&own.map(|(_, part)| part).collect::<Vec<_>>().join(".")).into_owned()
}

/// For each list around a column, from the outermost, the definition level at which it has an entry.
pub(super) fn depths(root: &Type, column: &ColumnDescriptor) -> Vec<i16> {
    let (mut group, mut level, mut depths) = (root, 0, Vec::new());
    for part in column.path().parts().iter().filter(|_| column.max_rep_level() > 0) {
        let Some(field) = group.get_fields().iter().find(|field| field.name() == part) else { break };
        let repetition = field.get_basic_info().repetition();
        level += i16::from(repetition != Repetition::REQUIRED);
        depths.extend((repetition == Repetition::REPEATED).then_some(level));
        group = field;
    }
    depths
}

/// A row's lists, written as JSON while their entries come.
#[derive(Default)]
pub(super) struct Json {
    text: String,
    open: usize,
}

impl Json {
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn add(&mut self, depths: &[i16], levels: Levels, value: Value<'_>) {
        self.close(levels.repetition as usize);
        self.text.extend((self.open > 0).then_some(','));
        while let Some(&depth) = depths.get(self.open).filter(|&&depth| levels.definition >= depth - 1) {
            self.text.push('[');
            self.open += 1;
            if levels.definition < depth {
                return;
            }
        }
        let written = match value {
            Value::Missing => write!(self.text, "null"),
            Value::Text(_) | Value::Time(_) => {
                write!(self.text, "{}", serde_json::Value::from(value.to_string()))
            }
            _ => write!(self.text, "{value}"),
        };
        written.expect("a string takes any text");
    }

    fn close(&mut self, kept: usize) {
        self.text.extend((kept..self.open).map(|_| ']'));
        self.open = self.open.min(kept);
    }

    /// The row's text, unless it has no list at all.
    pub fn take(&mut self) -> Option<String> {
        self.close(0);
        Some(std::mem::take(&mut self.text)).filter(|text| text != "null")
    }
}
