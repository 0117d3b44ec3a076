//! Quantised matrices: their block formats, and how they lie in memory.
//!
//! Such an array has the type [`DType::Quantized`] and an ordinary layout over storage that holds blocks. So views cost
//! nothing, and `cast` gives the values. Back ends see only its [`Part`]s, through `ops::quantized`.
//!
//! Every format has one layout on every device. A *tile* interleaves [`TILE`] rows, so that each lane of a vector makes
//! one output and no sum crosses lanes. A *group* is [`GROUP`] columns. Each block of a tile holds, with a value for each
//! row in every field:
//!
//! | Field | Size for one row |
//! |---|---|
//! | The scale, and then any minimum | An `f16` each |
//! | For each group: in a K format, the factors of the scale and the minimum, or in Q6_K those of the two halves' scales | A byte each |
//! | and the codes | A 32-bit word for each bit of a code |
//!
//! With 8 bits, word `i` has the codes `4i..4i + 4`. With fewer, words 0 to 3 have the low four bits of codes 0 to 15 in
//! their bytes' low halves and those of 16 to 31 in the high halves. The later words have the other bits, with code `c`
//! in byte `c % 4`, in order from the lowest bit.

use super::{Array, DType, Layout, Storage};
use crate::{Device, Error};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) const TILE: usize = 16;
pub(crate) const GROUP: usize = 32;

/// A way to hold a matrix's rows as blocks of small integers with a scale. The names and the values are GGUF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(non_camel_case_types, reason = "as GGUF names them")]
pub enum BlockFormat {
    /// 8.5 bits a value, in blocks of 32.
    Q8_0,
    /// 4.5 bits a value, in blocks of 32.
    Q4_0,
    /// 5 bits a value, in blocks of 32 with a minimum.
    Q4_1,
    /// 5.5 bits a value, in blocks of 32.
    Q5_0,
    /// 6 bits a value, in blocks of 32 with a minimum.
    Q5_1,
    /// 4.5 bits a value, in blocks of 256 with a scale and a minimum for each 32.
    Q4_K,
    /// 5.5 bits a value, in blocks of 256 with a scale and a minimum for each 32.
    Q5_K,
    /// 6.6 bits a value, in blocks of 256 with a scale for each 16.
    Q6_K,
}

impl BlockFormat {
    /// Every format.
    pub const ALL: &[Self] =
        &[Self::Q8_0, Self::Q4_0, Self::Q4_1, Self::Q5_0, Self::Q5_1, Self::Q4_K, Self::Q5_K, Self::Q6_K];

    /// The values in a block. A row must be whole blocks.
    pub const fn block_len(self) -> usize {
        if self.is_nested() { 8 * GROUP } else { GROUP }
    }

    /// The bytes of a block in a file.
    pub const fn block_bytes(self) -> usize {
        let factors = match self {
            Self::Q4_K | Self::Q5_K => 12,
            Self::Q6_K => 16,
            _ => 0,
        };
        self.head_bytes() / TILE + factors + self.block_len() * self.bits() / 8
    }

    /// The bytes of a matrix in a file, if its rows are whole blocks and that is a `usize`.
    pub fn matrix_bytes(self, [rows, columns]: [usize; 2]) -> Option<usize> {
        let blocks = columns.is_multiple_of(self.block_len()).then_some(columns / self.block_len())?;
        blocks.checked_mul(rows)?.checked_mul(self.block_bytes())
    }

    pub(crate) const fn bits(self) -> usize {
        match self {
            Self::Q4_0 | Self::Q4_1 | Self::Q4_K => 4,
            Self::Q5_0 | Self::Q5_1 | Self::Q5_K => 5,
            Self::Q6_K => 6,
            Self::Q8_0 => 8,
        }
    }

    /// Whether each group has its own factors of the block's scale and minimum.
    pub(crate) const fn is_nested(self) -> bool {
        matches!(self, Self::Q4_K | Self::Q5_K | Self::Q6_K)
    }

    pub(crate) const fn has_minimum(self) -> bool {
        matches!(self, Self::Q4_1 | Self::Q5_1 | Self::Q4_K | Self::Q5_K)
    }

    /// A value is `scale * (code - zero_point) + minimum`. Codes of 8 bits are signed.
    #[cfg(feature = "quantized")]
    pub(crate) const fn zero_point(self) -> i32 {
        if self.has_minimum() || self.bits() == 8 { 0 } else { 1 << (self.bits() - 1) }
    }

    /// The bytes before the groups of a tile's block.
    pub(crate) const fn head_bytes(self) -> usize {
        TILE * if self.has_minimum() { 4 } else { 2 }
    }

    /// The bytes before the codes of a tile's group.
    pub(crate) const fn factor_bytes(self) -> usize {
        TILE * if self.is_nested() { 2 } else { 0 }
    }

    pub(crate) const fn group_bytes(self) -> usize {
        self.factor_bytes() + TILE * 4 * self.bits()
    }

    pub(crate) const fn tile_block_bytes(self) -> usize {
        self.head_bytes() + self.block_len() / GROUP * self.group_bytes()
    }
}

impl fmt::Display for BlockFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Rows in one format.
#[derive(Clone)]
pub(crate) struct Part {
    pub format: BlockFormat,
    /// Contiguous `u8`, with a row for each tile.
    pub tiles: Array,
    /// Which of the tiles' rows these are. There is at least one.
    pub rows: Range<usize>,
}

/// A matrix's storage. Its parts follow each other, as a file may give queries, keys and values different formats.
pub(crate) struct Blocks {
    pub parts: Vec<Part>,
    pub columns: usize,
    pub device: Device,
}

impl Blocks {
    pub fn layout(&self) -> Layout {
        Layout::contiguous(&[self.parts.iter().map(|part| part.rows.len()).sum(), self.columns])
    }
}

impl Array {
    pub(crate) fn from_parts(parts: Vec<Part>, columns: usize) -> Self {
        let blocks = Blocks { device: parts[0].tiles.device(), parts, columns };
        let (layout, dtype) = (blocks.layout(), DType::Quantized);
        Self { storage: Arc::new(Storage::Quantized(Box::new(blocks))), layout, dtype, stored: dtype }
    }

    pub(crate) fn blocks(&self) -> Option<&Blocks> {
        if let Storage::Quantized(blocks) = &*self.storage { Some(blocks) } else { None }
    }

    /// The parts that this array covers, if it is one or more whole rows of a quantised matrix.
    pub(crate) fn parts(&self) -> Option<Vec<Part>> {
        let (Blocks { parts, columns, .. }, &[count, width]) = (self.blocks()?, self.dims()) else {
            return None;
        };
        if count == 0
            || width != *columns
            || !self.is_contiguous()
            || !self.layout.offset.is_multiple_of(width)
        {
            return None;
        }
        let (mut skipped, mut left, mut covered) = (self.layout.offset / width, count, Vec::new());
        for part in parts {
            let start = part.rows.end.min(part.rows.start + skipped);
            let rows = start..part.rows.end.min(start + left);
            (skipped, left) = (skipped - (start - part.rows.start), left - rows.len());
            if !rows.is_empty() {
                covered.push(Part { rows, ..part.clone() });
            }
        }
        Some(covered)
    }

    /// The format and the count of each run of rows, if this array is whole rows of a quantised matrix.
    pub fn block_formats(&self) -> Option<Vec<(BlockFormat, usize)>> {
        Some(self.parts()?.iter().map(|part| (part.format, part.rows.len())).collect())
    }
}

/// For whatever wants the elements of a quantised array, or to make some.
pub(crate) fn no_elements() -> Error {
    Error::Invalid("only `quantize` makes a quantised tensor, and `cast` gives its values".into())
}

/// For a kernel that is handed a quantised array.
#[cold]
pub(crate) fn has_no_elements() -> ! {
    panic!("{}", no_elements())
}
