//! From a table's cells to a model's inputs.

mod examples;
mod fit;
mod preprocessor;

use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use examples::{Codes, Examples, Features, Fields, Labels, Numbers, Parts, Targets};
pub use preprocessor::Preprocessor;

use super::Table;
use super::words::choose;
use crate::{Error, Result};

/// How a column becomes inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encode {
    /// One feature, with mean 0 and variance 1 over the training rows. The default for numbers and dates.
    Standard,
    /// One feature, from 0 to 1 over the training rows.
    MinMax,
    /// One feature, as it is.
    Unscaled,
    /// One feature for each category. The default for text.
    OneHot,
    /// One of the [`Codes`], for an embedding.
    Embed,
    /// Not an input.
    Skip,
}

impl FromStr for Encode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Standard, Self::MinMax, Self::Unscaled, Self::OneHot, Self::Embed, Self::Skip];
        choose(name, &["standard", "min-max", "unscaled", "one-hot", "embed", "skip"], &all)
    }
}

/// What a missing input becomes. `NaN` counts as missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Missing {
    /// As [`Mean`](Self::Mean), and a column with gaps in the training rows gets one more feature or code for them.
    #[default]
    Flag,
    /// A number becomes the training rows' mean, and a category counts as unseen.
    Mean,
    /// An error that gives the cell.
    Refuse,
}

/// What is to be predicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// One of the target's different values.
    Classify,
    /// A number.
    Regress,
}

impl FromStr for Task {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose(name, &["classify", "regress"], &[Self::Classify, Self::Regress])
    }
}

/// Choices for making a [`Preprocessor`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Preprocessing {
    target: Option<String>,
    task: Option<Task>,
    encodings: Vec<(String, Encode)>,
    embed_above: Option<usize>,
    missing: Missing,
    refuses_unseen: bool,
    merges_spellings: Option<bool>,
}

impl Preprocessing {
    /// Every column is an input, except identifiers and empty ones.
    pub fn new() -> Self {
        Self::default()
    }

    /// The column to predict. Rows in which it is missing are left out, with a note.
    pub fn target(mut self, column: &str) -> Self {
        self.target = Some(column.into());
        self
    }

    /// Without this, text, booleans and up to 20 different whole numbers that repeat are classes.
    pub fn task(mut self, task: Task) -> Self {
        self.task = Some(task);
        self
    }

    /// Encodes a column in this way, even if it looks like an identifier.
    pub fn encode(mut self, column: &str, encode: Encode) -> Self {
        self.encodings.push((column.into(), encode));
        self
    }

    /// Embeds the text columns that have more categories than this.
    pub fn embed_above(mut self, categories: usize) -> Self {
        self.embed_above = Some(categories);
        self
    }

    /// The policy for missing inputs.
    pub fn missing(mut self, policy: Missing) -> Self {
        self.missing = policy;
        self
    }

    /// Makes a category that no training row had an error. Otherwise it sets no feature, or gets a code for such.
    pub fn refuse_unseen(mut self) -> Self {
        self.refuses_unseen = true;
        self
    }

    /// Whether labels that differ only by case, width, spacing or a final period are one.
    /// Without this, such labels are an error in the target, and are kept apart with a note in an input.
    pub fn merge_spellings(mut self, merge: bool) -> Self {
        self.merges_spellings = Some(merge);
        self
    }

    /// Learns scales and categories from these rows alone. Only the list of classes comes from the whole column,
    /// so that every test row can be scored. Panics if a row is out of range.
    #[track_caller]
    pub fn fit(&self, table: &Table, train_rows: &[usize]) -> Result<Preprocessor> {
        check_rows("fit", table, train_rows);
        fit::fit(self, table, train_rows)
    }
}

#[track_caller]
fn check_rows(op: &str, table: &Table, rows: &[usize]) {
    if let Some(row) = rows.iter().find(|&&row| row >= table.len()) {
        panic!("{op}: there is no row {row} among the table's {}", table.len());
    }
}
