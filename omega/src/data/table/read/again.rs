//! Reading columns again, in the way that training read them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::evidence::Rules;
use super::{Reader, typed};
use crate::data::table::notation::Notation;
use crate::data::table::source::{SMALL, Source, Stamp};
use crate::data::table::{Column, Kind, Table};
use crate::{Error, Result};

/// A column as training had it.
#[derive(Clone, Debug)]
pub(in crate::data::table) struct Learned {
    pub kind: Kind,
    pub notation: Notation,
}

/// A text file, and the options with which it was read.
pub(in crate::data::table) struct Recipe {
    path: PathBuf,
    options: Reader,
    kept: Kept,
}

enum Kept {
    Bytes(Source),
    /// A large file is opened again, if it is still the same.
    Place(PathBuf, Stamp),
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recipe({:?})", self.path)
    }
}

impl Recipe {
    pub(super) fn new(path: &Path, source: &Source, options: &Reader) -> Option<Arc<Self>> {
        let kept = match source {
            Source::Open(open) => Kept::Place(std::path::absolute(path).ok()?, open.stamp),
            held => Kept::Bytes((held.len() <= SMALL).then(|| held.clone())?),
        };
        Some(Arc::new(Self { path: path.into(), options: options.clone(), kept }))
    }

    /// Only these columns, as they were learned.
    fn read<'a>(&self, columns: impl Iterator<Item = (&'a str, &'a Learned)>) -> Result<Table> {
        let source = match &self.kept {
            Kept::Bytes(source) => source.clone(),
            Kept::Place(path, stamp) => match Source::open(path) {
                Ok(Source::Open(open)) if open.stamp == *stamp => Source::Open(open),
                _ => return Err(Error::format(&self.path, format!("the file has changed or gone. {CURE}"))),
            },
        };
        let options = Reader { learned: Vec::new(), reads_others: false, ..self.options.clone() };
        columns
            .fold(options, |options, (name, learned)| options.learn(name, learned))
            .parse(&self.path, &source)
    }
}

const CURE: &str = "Read its source with the preprocessor's `reader`, which spells numbers as training did";

impl Learned {
    fn is_other_mark(&self, column: &Column) -> bool {
        let (own, other) = (&self.notation, &column.notation);
        other.guessed && own.has_numbers() && own.decimal != other.decimal
    }

    /// Whether reading in training's way could give other values.
    fn differs(&self, column: &Column) -> bool {
        let (own, other) = (&self.notation, &column.notation);
        (self.kind == Kind::Text) != (column.kind() == Kind::Text)
            || self.is_other_mark(column)
            || (own.verbatim && !other.verbatim)
            || (!other.verbatim && own.missing.iter().any(|marker| !other.missing.contains(marker)))
    }
}

/// The columns at these positions, with the values that training would have read, and a note on those that changed.
pub(in crate::data::table) fn conform(
    table: &Table,
    wanted: &[(usize, Learned)],
    notes: &mut Vec<String>,
) -> Result<Vec<Column>> {
    let mut fresh: Vec<(&Arc<Recipe>, std::collections::HashMap<String, Column>)> = Vec::new();
    let mut columns = Vec::new();
    for (at, learned) in wanted {
        let old = &table.columns()[*at];
        let column = match &old.recipe {
            _ if !learned.differs(old) => old.clone(),
            Some(recipe) => {
                let is_own = |other: &Arc<Recipe>| Arc::ptr_eq(other, recipe);
                if !fresh.iter().any(|(other, _)| is_own(other)) {
                    // All of the file's columns, since one may show the decimal mark of another.
                    let all = wanted.iter().map(|(at, learned)| (&table.columns()[*at], learned));
                    let own = all.filter(|(column, _)| column.recipe.as_ref().is_some_and(is_own));
                    let read = recipe.read(own.map(|(column, learned)| (column.name(), learned)))?;
                    let named = read.columns().iter().map(|column| (column.name().into(), column.clone()));
                    fresh.push((recipe, named.collect()));
                }
                let read =
                    fresh.iter().find(|(other, _)| is_own(other)).and_then(|(_, all)| all.get(old.name()));
                read.filter(|column| column.len() == old.len())
                    .ok_or_else(|| table.problem(None, *at, &format!("it cannot be read again. {CURE}")))?
                    .clone()
            }
            None if learned.is_other_mark(old) => {
                let what = format!("its decimal mark was guessed, and training had another. {CURE}");
                return Err(table.problem(None, *at, &what));
            }
            None => {
                let is_same = (learned.kind == Kind::Text) == (old.kind() == Kind::Text);
                let kind = if is_same { old.kind() } else { learned.kind };
                typed::convert(old, kind, Rules::learned(learned))
                    .map_err(|(row, what)| table.problem(Some(row), *at, &what))?
            }
        };
        if learned.is_other_mark(old) || (old.notation.doubt.is_some() && column.kind() != Kind::Text) {
            notes.push(table.say(None, *at, "read again, in the way that training read it"));
        }
        if let Some(unit) = &column.notation.unit {
            let place = |what: String| table.problem(column.present().next(), *at, &what);
            learned.notation.check_unit(unit).map_err(place)?;
        }
        columns.push(column);
    }
    Ok(columns)
}
