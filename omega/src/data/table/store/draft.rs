//! A column that is still growing.

use std::sync::Arc;

use rayon::prelude::*;

use super::cells::{Cells, Dictionary};
use super::chunk::{Chunk, Header};
use super::column::{Column, cell_of};
use super::encode::encode;
use crate::data::table::notation::Notation;
use crate::data::table::{Kind, Value};

/// A chunk has at most 2 to this power rows. More would make an edit dearer and save next to nothing.
const MOST_SHIFT: u32 = 14;
const LEAST_SHIFT: u32 = 10;
/// About this many cells of a table wait to be encoded, so a wide table has shorter chunks.
const WAITING_CELLS: usize = 1 << 23;

pub(in crate::data::table) struct Draft {
    pub name: String,
    pub kind: Kind,
    pub notation: Notation,
    pub dictionary: Dictionary,
    /// The rows that do not fill a chunk yet.
    pub waiting: Cells,
    pub(super) shift: u32,
    pub(super) chunks: Vec<Chunk>,
    /// The chunks that have gone to a file, and where.
    pub(super) written: Vec<(Header, u64)>,
}

impl Draft {
    /// One of the columns of a table that has `columns`.
    pub fn new(name: String, kind: Kind, columns: usize) -> Self {
        let shift = (WAITING_CELLS / columns.max(1)).max(1).ilog2().clamp(LEAST_SHIFT, MOST_SHIFT);
        let (notation, dictionary, waiting) = Default::default();
        Self { name, kind, notation, dictionary, waiting, shift, chunks: Vec::new(), written: Vec::new() }
    }

    pub fn chunk_rows(&self) -> usize {
        1 << self.shift
    }

    /// Adds a row, or says why the value does not belong here.
    pub fn push(&mut self, value: Value<'_>) -> Result<(), String> {
        self.waiting.push(cell_of(value, self.kind, |text| self.dictionary.code(text))?);
        Ok(())
    }

    /// Encodes the full chunks that wait, and at the end of the column the rest too.
    pub fn encode(&mut self, is_end: bool) {
        let (size, waiting) = (self.chunk_rows(), &self.waiting);
        let rows = if is_end { waiting.len() } else { waiting.len() / size * size };
        let chunk = |at: usize| encode(waiting.slice(at * size..rows.min((at + 1) * size)));
        self.chunks.par_extend((0..rows.div_ceil(size)).into_par_iter().map(chunk));
        self.waiting.remove_first(rows);
        if is_end {
            self.waiting = Cells::with_capacity(0);
        }
    }

    pub fn finish(mut self) -> Column {
        self.encode(true);
        let dictionary = Arc::new(Dictionary::new(self.dictionary.texts().to_vec()));
        let len = self.chunks.iter().map(|chunk| chunk.header.rows as usize).sum();
        let Self { name, kind, notation, shift, chunks, .. } = self;
        Column { name, kind, len, shift, chunks, dictionary, notation, recipe: None }
    }
}
