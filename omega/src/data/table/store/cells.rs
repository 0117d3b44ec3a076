//! Cells before they are encoded.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// Every integer up to this is an `f64`.
pub(super) const EXACT: f64 = (1u64 << 53) as f64;

/// The powers of ten that are exact as `f64`.
pub const POWERS_OF_TEN: [f64; 23] = {
    let (mut powers, mut at) = ([1.0; 23], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10.0;
        at += 1;
    }
    powers
};

/// A cell of any kind. Text is its code, and a column of floats may hold its whole ones as `Int`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Missing,
    Int(i64),
    Float(f64),
}

impl Cell {
    #[inline]
    pub fn float(self) -> Option<f64> {
        match self {
            Self::Missing => None,
            Self::Int(value) => Some(value as f64),
            Self::Float(value) => Some(value),
        }
    }

    /// The integer that gives this cell back exactly, if there is one.
    #[inline]
    pub fn int(self) -> Option<i64> {
        match self {
            Self::Missing => None,
            Self::Int(value) => Some(value),
            Self::Float(value) => scaled(value, 0),
        }
    }
}

/// The integer that gives `value` back exactly when it is divided by ten to the power `scale`.
#[inline]
pub(super) fn scaled(value: f64, scale: u8) -> Option<i64> {
    let power = POWERS_OF_TEN[usize::from(scale)];
    let product = value * power;
    let whole = if scale == 0 { value as i64 } else { (product + 0.5f64.copysign(value)) as i64 };
    (product.abs() <= EXACT && (whole as f64 / power).to_bits() == value.to_bits()).then_some(whole)
}

/// A run of cells: integers until the first float comes, and all floats from then on.
#[derive(Clone, Default)]
pub struct Cells {
    /// The bits of each `i64` or `f64`, and 0 for a missing cell.
    pub(super) words: Vec<u64>,
    pub(super) present: Vec<bool>,
    pub is_float: bool,
}

impl Cells {
    pub fn with_capacity(rows: usize) -> Self {
        Self { words: Vec::with_capacity(rows), present: Vec::with_capacity(rows), is_float: false }
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    #[inline]
    pub fn push(&mut self, cell: Cell) {
        let word = match cell {
            Cell::Missing => 0,
            Cell::Int(value) if self.is_float => (value as f64).to_bits(),
            Cell::Int(value) => value as u64,
            Cell::Float(value) => {
                if !self.is_float {
                    self.make_float();
                }
                value.to_bits()
            }
        };
        self.words.push(word);
        self.present.push(!matches!(cell, Cell::Missing));
    }

    #[cold]
    fn make_float(&mut self) {
        self.words.iter_mut().for_each(|word| *word = (*word as i64 as f64).to_bits());
        self.is_float = true;
    }

    pub fn append(&mut self, mut more: Self) {
        match (self.is_float, more.is_float) {
            (true, false) => more.make_float(),
            (false, true) => self.make_float(),
            _ => {}
        }
        self.words.extend(more.words);
        self.present.extend(more.present);
    }

    /// Turns the codes of one dictionary into those of another.
    pub fn recode(&mut self, codes: &[u64]) {
        for (word, _) in self.words.iter_mut().zip(&self.present).filter(|(_, present)| **present) {
            *word = codes[*word as usize];
        }
    }

    pub(super) fn remove_first(&mut self, rows: usize) {
        self.words.drain(..rows);
        self.present.drain(..rows);
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Slice<'_> {
        Slice { words: &self.words[rows.clone()], present: &self.present[rows], is_float: self.is_float }
    }
}

impl FromIterator<Cell> for Cells {
    fn from_iter<I: IntoIterator<Item = Cell>>(cells: I) -> Self {
        let mut all = Self::default();
        cells.into_iter().for_each(|cell| all.push(cell));
        all
    }
}

/// Some of [`Cells`].
#[derive(Clone, Copy)]
pub(super) struct Slice<'a> {
    pub words: &'a [u64],
    pub present: &'a [bool],
    pub is_float: bool,
}

/// The different texts of a column, numbered in the order in which they first came.
#[derive(Clone, Debug, Default)]
pub struct Dictionary {
    texts: Vec<Arc<str>>,
    /// Made when it is first needed, since only reading and editing look a text up.
    codes: HashMap<Arc<str>, u64>,
}

impl Dictionary {
    pub fn new(texts: Vec<Arc<str>>) -> Self {
        Self { texts, codes: HashMap::new() }
    }

    pub fn texts(&self) -> &[Arc<str>] {
        &self.texts
    }

    /// The code of `text`, which is added if it is new.
    pub fn code(&mut self, text: &str) -> u64 {
        if self.codes.is_empty() {
            self.codes.extend(self.texts.iter().cloned().zip(0..));
        }
        self.codes.get(text).copied().unwrap_or_else(|| {
            let (text, code) = (Arc::<str>::from(text), self.texts.len() as u64);
            self.codes.insert(Arc::clone(&text), code);
            self.texts.push(text);
            code
        })
    }
}
