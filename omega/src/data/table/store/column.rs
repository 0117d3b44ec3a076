//! A column of encoded chunks.

use std::fmt;
use std::sync::Arc;

use super::cells::{Cell, Dictionary};
use super::chunk::{Chunk, Encoding};
use super::draft::Draft;
use crate::data::table::notation::Notation;
use crate::data::table::read::Recipe;
use crate::data::table::words::shown;
use crate::data::table::{Kind, Value};
use crate::{Error, Result};

/// A new column encodes this many chunks at a time.
const CHUNKS_AT_ONCE: usize = 64;

/// Named cells of one [`Kind`], compressed in chunks of rows. A copy shares the chunks until it is edited.
#[derive(Clone)]
pub struct Column {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) len: usize,
    /// Each chunk but the last has 2 to this power rows.
    pub(super) shift: u32,
    pub(super) chunks: Vec<Chunk>,
    pub(super) dictionary: Arc<Dictionary>,
    pub(in crate::data::table) notation: Notation,
    /// How to read the cells again, until one is edited.
    pub(in crate::data::table) recipe: Option<Arc<Recipe>>,
}

impl Column {
    /// Takes values, or options of them: `Column::new("age", Kind::Integer, [Some(31), None])`.
    /// A value of another kind is an error.
    pub fn new<'a, V: Into<Value<'a>>>(
        name: impl Into<String>,
        kind: Kind,
        values: impl IntoIterator<Item = V>,
    ) -> Result<Self> {
        Self::collect(Draft::new(name.into(), kind, 1), &mut values.into_iter().map(Into::into))
    }

    fn collect(mut draft: Draft, values: &mut dyn Iterator<Item = Value<'_>>) -> Result<Self> {
        for (row, value) in values.enumerate() {
            draft.push(value).map_err(|problem| refusal(&draft.name, row, &problem))?;
            if draft.waiting.len() == CHUNKS_AT_ONCE * draft.chunk_rows() {
                draft.encode(false);
            }
        }
        Ok(draft.finish())
    }

    /// The column's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its cells are.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// One cell. Panics if there is no such row.
    #[track_caller]
    pub fn get(&self, row: usize) -> Value<'_> {
        self.check("get", row);
        self.value(self.cell(row))
    }

    /// Every cell, in order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'_>> {
        (0..self.len).map(|row| self.value(self.cell(row)))
    }

    /// The rows whose cells are neither missing nor NaN.
    pub fn present(&self) -> impl Iterator<Item = usize> {
        (0..self.len).filter(|&row| self.cell(row).float().is_some_and(|value| !value.is_nan()))
    }

    /// Sets one cell, which may be to [`Value::Missing`]. Panics if there is no such row.
    ///
    /// A value that fits its chunk's encoding is written in place, and any other has the chunk encoded afresh.
    /// A file that the table came from stays as it is. A value of another kind is an error.
    #[track_caller]
    pub fn set<'a>(&mut self, row: usize, value: impl Into<Value<'a>>) -> Result<()> {
        self.check("set", row);
        self.store(row, value.into())
    }

    fn store(&mut self, row: usize, value: Value<'_>) -> Result<()> {
        let cell = cell_of(value, self.kind, |text| Arc::make_mut(&mut self.dictionary).code(text));
        let cell = cell.map_err(|problem| refusal(&self.name, row, &problem))?;
        self.chunks[row >> self.shift].set(row & ((1 << self.shift) - 1), cell);
        self.recipe = None;
        Ok(())
    }

    /// The encoding of each chunk.
    pub fn encodings(&self) -> Vec<Encoding> {
        self.chunks.iter().map(|chunk| chunk.encoding(self.kind == Kind::Text)).collect()
    }

    /// The bytes that it takes, in memory or in a mapped file, with its bookkeeping and its texts.
    pub fn size(&self) -> usize {
        let chunks = self.chunks.iter().map(|chunk| size_of::<Chunk>() + chunk.header.size());
        chunks.chain(self.texts().iter().map(|text| size_of::<Arc<str>>() + text.len())).sum()
    }

    #[track_caller]
    fn check(&self, op: &str, row: usize) {
        assert!(
            row < self.len,
            "{op}: there is no row {row} among the {} of {}",
            self.len,
            shown(&self.name)
        );
    }

    /// The texts that the codes stand for.
    pub(in crate::data::table) fn texts(&self) -> &[Arc<str>] {
        self.dictionary.texts()
    }

    /// The cell of a row that is known to exist.
    #[inline]
    pub(in crate::data::table) fn cell(&self, row: usize) -> Cell {
        self.chunks[row >> self.shift].get(row & ((1 << self.shift) - 1))
    }

    pub(in crate::data::table) fn value(&self, cell: Cell) -> Value<'_> {
        match (self.kind, cell) {
            (Kind::Integer, Cell::Int(value)) => Value::Integer(value),
            (Kind::Bool, Cell::Int(value)) => Value::Bool(value != 0),
            (Kind::Text, Cell::Int(code)) => Value::Text(&self.texts()[code as usize]),
            (Kind::Time, _) => cell.float().map_or(Value::Missing, Value::Time),
            _ => cell.float().into(),
        }
    }
}

impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Column({:?}, {} rows of {})", self.name, self.len, self.kind)
    }
}

fn refusal(name: &str, row: usize, problem: &str) -> Error {
    Error::Invalid(format!("cannot set row {row} of {}: {problem}", shown(name)))
}

/// `value` as a column of `kind` stores it. An integer is a number too, where that is exact.
pub(super) fn cell_of(value: Value<'_>, kind: Kind, code: impl FnOnce(&str) -> u64) -> Result<Cell, String> {
    Ok(match (kind, value) {
        (_, Value::Missing) => Cell::Missing,
        (Kind::Number, Value::Number(value)) | (Kind::Time, Value::Time(value)) => Cell::Float(value),
        (Kind::Number, Value::Integer(value)) if value as f64 as i128 == value.into() => {
            Cell::Float(value as f64)
        }
        (Kind::Integer, Value::Integer(value)) => Cell::Int(value),
        (Kind::Bool, Value::Bool(value)) => Cell::Int(value.into()),
        (Kind::Text, Value::Text(text)) => Cell::Int(code(text) as i64),
        _ => return Err(format!("a column of kind {kind} cannot hold {value:?}")),
    })
}
