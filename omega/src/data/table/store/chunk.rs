//! One encoded run of a column's rows.
//!
//! Every encoding is a row of slots of one width. A slot plus the chunk's bias is a word, which the chunk's form
//! turns into a value. So a constant has slots of no bits, and a sparse chunk has slots for its listed rows alone.

use std::ops::Range;
use std::sync::Arc;

use super::cells::{Cell, Cells, POWERS_OF_TEN, scaled};
use super::encode::encode;
use crate::io::snapshot::Snapshot;

/// A sparse chunk numbers its rows in two bytes.
pub(super) const ROW_BYTES: usize = 2;

/// The widths that a slot may have, in bits.
pub(super) const WIDTHS: [u8; 7] = [0, 1, 2, 8, 16, 32, 64];

/// How one chunk of a column is stored. See [`Column::encodings`](super::Column::encodings).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Encoding {
    /// One value for all rows, or none.
    Constant,
    /// One or two bits a row.
    Bits,
    /// Integers of this many bytes, counted from the chunk's smallest.
    Biased(u8),
    /// Biased integers of this many bytes, divided by a power of ten.
    Decimal(u8),
    /// Category codes of this many bytes.
    Codes(u8),
    /// Eight bytes a row.
    I64,
    /// Four bytes a row.
    F32,
    /// Eight bytes a row.
    F64,
    /// Pairs of a row and a value. An absent row is zero.
    SparseZero,
    /// Pairs of a row and a value. An absent row is missing.
    SparseMissing,
}

/// What a word means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WordType {
    Int,
    /// An integer over ten to this power.
    Decimal(u8),
    F32,
    F64,
}

impl WordType {
    /// The word that gives `value` back exactly, if there is one.
    #[inline(always)]
    pub fn word(self, value: f64) -> Option<u64> {
        match self {
            Self::Int => scaled(value, 0).map(|whole| whole as u64),
            Self::Decimal(scale) => scaled(value, scale).map(|whole| whole as u64),
            Self::F32 => {
                // A cast need not keep a NaN's bits, and a thread may be set to flush subnormals.
                let short = value as f32;
                let is_safe = !short.is_nan() && !short.is_subnormal();
                (is_safe && f64::from(short).to_bits() == value.to_bits()).then(|| short.to_bits().into())
            }
            Self::F64 => Some(value.to_bits()),
        }
    }

    #[inline]
    fn cell(self, word: u64) -> Cell {
        match self {
            Self::Int => Cell::Int(word as i64),
            Self::Decimal(scale) => Cell::Float(word as i64 as f64 / POWERS_OF_TEN[usize::from(scale)]),
            Self::F32 => Cell::Float(f32::from_bits(word as u32).into()),
            Self::F64 => Cell::Float(f64::from_bits(word)),
        }
    }
}

/// What the rows without a slot hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Absent {
    /// The chunk is dense.
    None,
    Zero,
    Missing,
}

/// All that is needed to read a chunk's bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub rows: u32,
    pub slots: u32,
    pub absent: Absent,
    pub form: WordType,
    pub width: u8,
    pub bias: u64,
    /// The slot that stands for a missing cell. No value of the chunk has it.
    pub hole: Option<u64>,
}

impl Header {
    /// Where the slots start, after a sparse chunk's list of rows.
    #[inline]
    pub fn start(&self) -> usize {
        if self.absent == Absent::None { 0 } else { self.slots as usize * ROW_BYTES }
    }

    pub fn size(&self) -> usize {
        self.start() + (self.slots as usize * usize::from(self.width)).div_ceil(8)
    }

    /// The slot that stores `cell`, if it fits.
    fn slot_for(&self, cell: Cell) -> Option<u64> {
        let word = match (cell, self.form) {
            (Cell::Missing, _) => return self.hole,
            (Cell::Int(value), WordType::Int) => value as u64,
            _ => self.form.word(cell.float()?)?,
        };
        let slot = word.wrapping_sub(self.bias);
        (slot <= largest(self.width) && Some(slot) != self.hole).then_some(slot)
    }
}

/// The largest slot of this width.
pub(super) fn largest(width: u8) -> u64 {
    ((1u128 << width) - 1) as u64
}

#[inline]
fn read_slot(slots: &[u8], width: u8, at: usize) -> u64 {
    match width {
        0 => 0,
        8 => slots[at].into(),
        16 => u16::from_le_bytes(slots.as_chunks().0[at]).into(),
        32 => u32::from_le_bytes(slots.as_chunks().0[at]).into(),
        64 => u64::from_le_bytes(slots.as_chunks().0[at]),
        _ => {
            let bit = at * usize::from(width);
            u64::from(slots[bit / 8] >> (bit % 8) & ((1 << width) - 1))
        }
    }
}

#[inline(always)]
pub(super) fn write_slot(slots: &mut [u8], width: u8, at: usize, slot: u64) {
    match width {
        0 => {}
        8 => slots[at] = slot as u8,
        16 => slots.as_chunks_mut().0[at] = (slot as u16).to_le_bytes(),
        32 => slots.as_chunks_mut().0[at] = (slot as u32).to_le_bytes(),
        64 => slots.as_chunks_mut().0[at] = slot.to_le_bytes(),
        _ => {
            let (bit, mask) = (at * usize::from(width), (1u8 << width) - 1);
            slots[bit / 8] = slots[bit / 8] & !(mask << (bit % 8)) | (slot as u8) << (bit % 8);
        }
    }
}

/// A chunk's bytes. Copies of a table share them until one writes.
#[derive(Clone)]
pub(super) enum Bytes {
    Owned(Arc<[u8]>),
    Stored(Arc<Snapshot>, Range<usize>),
}

#[derive(Clone)]
pub(super) struct Chunk {
    pub header: Header,
    pub bytes: Bytes,
}

impl Chunk {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Owned(bytes) => bytes,
            Bytes::Stored(file, range) => &file[range.clone()],
        }
    }

    /// The rows that a sparse chunk lists, in order.
    #[inline]
    pub fn listed(&self) -> &[[u8; ROW_BYTES]] {
        self.bytes()[..self.header.start()].as_chunks().0
    }

    /// Which slot is this row's, or else what the row holds.
    #[inline]
    fn locate(&self, row: usize) -> Result<usize, Cell> {
        let absent = match self.header.absent {
            Absent::None => return Ok(row),
            Absent::Zero => Cell::Int(0),
            Absent::Missing => Cell::Missing,
        };
        self.listed().binary_search_by_key(&(row as u16), |&row| u16::from_le_bytes(row)).or(Err(absent))
    }

    #[inline]
    pub fn slot(&self, at: usize) -> Cell {
        let Header { form, width, bias, hole, .. } = self.header;
        let slot = read_slot(&self.bytes()[self.header.start()..], width, at);
        if Some(slot) == hole { Cell::Missing } else { form.cell(slot.wrapping_add(bias)) }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Cell {
        self.locate(row).map_or_else(|absent| absent, |at| self.slot(at))
    }

    /// Writes in place where `cell` fits, and otherwise encodes the chunk afresh.
    pub fn set(&mut self, row: usize, cell: Cell) {
        match (self.locate(row), self.header.slot_for(cell)) {
            (Ok(at), Some(slot)) => {
                if let Bytes::Stored(..) = self.bytes {
                    self.bytes = Bytes::Owned(self.bytes().into());
                }
                if let Bytes::Owned(bytes) = &mut self.bytes {
                    write_slot(&mut Arc::make_mut(bytes)[self.header.start()..], self.header.width, at, slot);
                }
            }
            (Err(Cell::Missing), _) if cell == Cell::Missing => {}
            (Err(Cell::Int(0)), _) if cell.int() == Some(0) => {}
            _ => {
                let rows = 0..self.header.rows as usize;
                let cells: Cells =
                    rows.clone().map(|at| if at == row { cell } else { self.get(at) }).collect();
                *self = encode(cells.slice(rows));
            }
        }
    }

    pub fn encoding(&self, is_text: bool) -> Encoding {
        let Header { absent, form, width, .. } = self.header;
        match (absent, form, width) {
            (Absent::Zero, ..) => Encoding::SparseZero,
            (Absent::Missing, ..) => Encoding::SparseMissing,
            (_, _, 0) => Encoding::Constant,
            (_, _, 1 | 2) => Encoding::Bits,
            _ if is_text => Encoding::Codes(width / 8),
            (_, WordType::Int, 64) => Encoding::I64,
            (_, WordType::Int, _) => Encoding::Biased(width / 8),
            (_, WordType::Decimal(_), _) => Encoding::Decimal(width / 8),
            (_, WordType::F32, _) => Encoding::F32,
            (_, WordType::F64, _) => Encoding::F64,
        }
    }
}
