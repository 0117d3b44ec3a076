//! A table's rows as a data set. Batches are decoded straight from the compressed chunks.

use std::collections::hash_map::{Entry, HashMap};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use rayon::prelude::*;

use super::Missing;
use super::preprocessor::{Encoder, Fitted, State};
use crate::data::table::read::conform;
use crate::data::table::store::Cell;
use crate::data::table::words::{counted, folded, listed, shown};
use crate::data::table::{Column, Kind, Table};
use crate::data::{Dataset, Fingerprint, Samples};
use crate::{Batch, Const, DynTensor, Error, Result, Tensor, Tensors, dims};

dims! {
    /// The scaled numbers and one-hot categories of a row.
    pub Features,
    /// The embedded columns of a row.
    pub Fields,
}

/// The inputs that are not embedded.
pub type Numbers = Tensor<(Batch, Features)>;
/// The embedded inputs, as rows of one embedding of [`codes()`](super::Preprocessor::codes) vectors.
pub type Codes = Tensor<(Batch, Fields), u32>;
/// Each row's position among the [`classes`](super::Preprocessor::classes).
pub type Labels = Tensor<(Batch,), u32>;
/// Each row's scaled target. [`unscale`](super::Preprocessor::unscale) gives its units back.
pub type Targets = Tensor<(Batch, Const<1>)>;

mod sealed {
    #[derive(Clone, Copy, PartialEq)]
    pub enum Part {
        Numbers,
        Codes,
        Labels,
        Targets,
    }

    pub trait Listed {
        fn list() -> Vec<Part>;
    }
}

use sealed::{Listed, Part};

/// What a table's batch holds: [`Numbers`], [`Codes`], [`Labels`], [`Targets`], or pairs of these, such as
/// `(Numbers, Labels)` and `((Numbers, Codes), Targets)`.
#[diagnostic::on_unimplemented(
    message = "a table cannot give batches of `{Self}`",
    note = "choose `Numbers`, `Codes`, `Labels`, `Targets` or pairs of them, such as `(Numbers, Labels)`"
)]
pub trait Parts: Listed + Tensors + Send + 'static {}

macro_rules! parts {
    ($($part:ident)*) => {$(
        impl Parts for $part {}

        impl Listed for $part {
            fn list() -> Vec<Part> {
                vec![Part::$part]
            }
        }
    )*};
}

parts!(Numbers Codes Labels Targets);

impl<A: Parts, B: Parts> Parts for (A, B) {}

impl<A: Listed, B: Listed> Listed for (A, B) {
    fn list() -> Vec<Part> {
        [A::list(), B::list()].concat()
    }
}

/// The number in a cell, unless it is missing or NaN.
#[inline]
pub(super) fn number(cell: Cell) -> Option<f64> {
    cell.float().filter(|value| !value.is_nan())
}

/// What tells a category from the others of its column, unless it is missing.
#[inline]
pub(super) fn key(cell: Cell) -> Option<(bool, u64)> {
    let value = number(cell)?;
    Some(match cell.int() {
        Some(whole) => (true, whole as u64),
        None => (value == 0.0, (value + 0.0).to_bits()),
    })
}

pub(super) fn too_large(table: &Table, row: usize, at: usize) -> Error {
    let value = shown(&table.columns()[at].get(row).to_string());
    table.problem(Some(row), at, &format!("{value} is too large for a model. Mend the cell, or count it as missing with the option `missing`"))
}

/// A column, joined to the way in which it is encoded.
struct Bound {
    column: Column,
    fitted: Fitted,
    /// The position among the fitted categories of each value in the chosen rows that has one.
    known: HashMap<(bool, u64), u32>,
}

impl Bound {
    /// Checks every cell of `rows`, and notes the missing and the unseen.
    fn new(
        state: &State,
        fitted: &Fitted,
        table: &Table,
        (at, column): (usize, &Column),
        rows: &[usize],
        is_target: bool,
    ) -> Result<(Self, Vec<String>)> {
        let spelling = |label: &str| {
            if state.merge_spellings && fitted.kind == Kind::Text { folded(label) } else { label.to_owned() }
        };
        let positions: HashMap<_, _> =
            fitted.categories().unwrap_or_default().iter().map(|label| spelling(label)).zip(0..).collect();
        let mut bound = Self { column: column.clone(), fitted: fitted.clone(), known: HashMap::new() };
        let (mut missing, mut unseen) = (None, None);
        for &row in rows {
            let Some(key) = key(column.cell(row)) else {
                missing.get_or_insert((row, 0)).1 += 1;
                continue;
            };
            if fitted.categories().is_none() {
                if column.kind() == Kind::Text || (column.kind() == Kind::Time) != (fitted.kind == Kind::Time)
                {
                    let what = format!(
                        "the column's kind is {}, but was {} in training",
                        column.kind(),
                        fitted.kind
                    );
                    return Err(table.problem(Some(row), at, &what));
                }
                if !bound.scaled(row).0.is_finite() {
                    return Err(too_large(table, row, at));
                }
            } else if let Entry::Vacant(entry) = bound.known.entry(key) {
                match positions.get(&spelling(&column.get(row).to_string())) {
                    Some(&position) => _ = entry.insert(position),
                    None => unseen.get_or_insert((row, 0)).1 += 1,
                }
            }
        }
        let mut notes = Vec::new();
        if let Some((row, count)) = missing {
            if state.missing == Missing::Refuse {
                return Err(table.problem(
                    Some(row),
                    at,
                    "the value is missing, and the policy is to refuse that",
                ));
            }
            let fate = match (fitted.categories(), fitted.flag) {
                (None, true) => "the mean, with a flag",
                (None, false) => "the mean",
                (Some(_), true) => "a category of its own",
                (Some(_), false) => "an unseen category",
            };
            notes.push(table.say(
                Some(row),
                at,
                &format!("a missing value is taken as {fate} ({})", counted(count, "cell")),
            ));
        }
        if let Some((row, count)) = unseen {
            let label = shown(&column.get(row).to_string());
            if is_target || state.refuse_unseen {
                let known: Vec<_> =
                    fitted.categories().unwrap_or_default().iter().map(String::as_str).collect();
                return Err(table.problem(
                    Some(row),
                    at,
                    &format!("{label} was not learned in training, unlike {}", listed(&known)),
                ));
            }
            let what = format!(
                "{label} was not learned in training, and is taken as an unseen category ({})",
                counted(count, "cell")
            );
            notes.push(table.say(Some(row), at, &what));
        }
        Ok((bound, notes))
    }

    /// A number's feature, and whether it was missing.
    #[inline]
    fn scaled(&self, row: usize) -> (f32, bool) {
        let Encoder::Scale { centre, factor, fill } = self.fitted.step else { return (0.0, false) };
        let value = number(self.column.cell(row));
        (((value.unwrap_or(fill) - centre) * factor) as f32, value.is_none())
    }

    /// A category's position, where a flagged missing value comes last. An unseen one has none.
    #[inline]
    fn position(&self, row: usize) -> Option<u32> {
        match key(self.column.cell(row)) {
            Some(key) => self.known.get(&key).copied(),
            None => self.fitted.categories().filter(|_| self.fitted.flag).map(|all| all.len() as u32),
        }
    }
}

/// [`Examples`] without their type.
struct Source {
    parts: Vec<Part>,
    inputs: Vec<Bound>,
    target: Option<Bound>,
    rows: Vec<usize>,
    notes: Vec<String>,
}

impl Source {
    fn new(state: &State, table: &Table, mut rows: Vec<usize>, parts: Vec<Part>) -> Result<Self> {
        let has = |part| parts.contains(&part);
        let is_classes = state.target.as_ref().map(|target| target.categories().is_some());
        let embedded = state
            .inputs
            .iter()
            .find(|input| input.codes() > 0)
            .filter(|_| has(Part::Numbers) && !has(Part::Codes));
        let plain = state
            .inputs
            .iter()
            .find(|input| input.codes() == 0)
            .filter(|_| has(Part::Codes) && !has(Part::Numbers));
        if let Some(lost) = embedded.or(plain) {
            return Err(Error::Invalid(format!(
                "these batches would lack the input {}: ask for `(Numbers, Codes)`",
                shown(&lost.name)
            )));
        }
        if (has(Part::Labels) && is_classes != Some(true))
            || (has(Part::Targets) && is_classes != Some(false))
        {
            return Err(Error::Invalid(String::from(match is_classes {
                Some(true) => {
                    "the target was fitted as classes: ask for `Labels`, or fit with `Task::Regress`"
                }
                Some(false) => {
                    "the target was fitted as a quantity: ask for `Targets`, or fit with `Task::Classify`"
                }
                None => "the preprocessor was fitted without a target",
            })));
        }
        let fitted_target = state.target.as_ref().filter(|_| has(Part::Labels) || has(Part::Targets));
        let positions: HashMap<&str, usize> = table.names().into_iter().zip(0..).collect();
        let place = |fitted: &Fitted| {
            let at =
                positions.get(fitted.name.as_str()).copied().map_or_else(|| table.find(&fitted.name), Ok)?;
            Ok((at, fitted.learned()))
        };
        let wanted = state.inputs.iter().chain(fitted_target).map(place).collect::<Result<Vec<_>>>()?;
        let (mut notes, mut target) = (Vec::new(), None);
        let columns = conform(table, &wanted, &mut notes)?;
        let column = |index: usize| (wanted[index].0, &columns[index]);
        if let Some(fitted) = fitted_target {
            let ((at, column), count) = (column(state.inputs.len()), rows.len());
            let has_target = |&row: &usize| key(column.cell(row)).is_some();
            if let Some(row) = rows.iter().copied().find(|row| !has_target(row)) {
                rows.retain(has_target);
                let what = format!(
                    "the target is missing, so the row is left out ({})",
                    counted(count - rows.len(), "row")
                );
                notes.push(table.say(Some(row), at, &what));
            }
            target = Some(Bound::new(state, fitted, table, (at, column), &rows, true)?.0);
        }
        let bind = |(index, fitted)| Bound::new(state, fitted, table, column(index), &rows, false);
        let mut inputs = Vec::new();
        for bound in state.inputs.par_iter().enumerate().map(bind).collect::<Vec<_>>() {
            let (input, more) = bound?;
            inputs.push(input);
            notes.extend(more);
        }
        table.origin.tell(&notes);
        Ok(Self { parts, inputs, target, rows, notes })
    }

    fn fingerprint(&self, examples: &[usize], into: &mut Fingerprint) {
        for bound in self.inputs.iter().chain(&self.target) {
            into.count(bound.fitted.features() + bound.fitted.codes());
            for examples in examples.chunks(1 << 14) {
                // Scaling rounds alike on every processor, so its bits can be compared.
                let word = |&example: &usize| match (self.rows[example], bound.fitted.categories()) {
                    (row, Some(_)) => bound.position(row).unwrap_or(u32::MAX),
                    (row, None) => match bound.scaled(row) {
                        (_, true) => u32::MAX,
                        (value, false) => value.to_bits(),
                    },
                };
                into.ids(&examples.iter().map(word).collect::<Vec<_>>());
            }
        }
    }

    fn batch(&self, samples: &Samples) -> Result<Vec<DynTensor>> {
        let rows: Vec<usize> = samples.rows().iter().map(|&sample| self.rows[sample]).collect();
        let targets = || self.target.iter().flat_map(|target| rows.iter().map(move |&row| (target, row)));
        let part = |part: &Part| match part {
            Part::Numbers => self.numbers(&rows),
            Part::Codes => self.codes(&rows),
            Part::Labels => DynTensor::from_vec(
                targets().filter_map(|(target, row)| target.position(row)).collect(),
                &[rows.len()],
            ),
            Part::Targets => DynTensor::from_vec(
                targets().map(|(target, row)| target.scaled(row).0).collect(),
                &[rows.len(), 1],
            ),
        };
        self.parts.iter().map(part).collect()
    }

    fn numbers(&self, rows: &[usize]) -> Result<DynTensor> {
        let width: usize = self.inputs.iter().map(|input| input.fitted.features()).sum();
        let (mut values, mut first) = (vec![0.0f32; rows.len() * width], 0);
        for input in self.inputs.iter().filter(|input| input.fitted.features() > 0) {
            let features = values.chunks_exact_mut(width).map(|features| &mut features[first..]).zip(rows);
            if input.fitted.categories().is_some() {
                for (features, &row) in features {
                    if let Some(position) = input.position(row) {
                        features[position as usize] = 1.0;
                    }
                }
            } else {
                for (features, &row) in features {
                    let (value, is_missing) = input.scaled(row);
                    features[0] = value;
                    if input.fitted.flag {
                        features[1] = is_missing.into();
                    }
                }
            }
            first += input.fitted.features();
        }
        DynTensor::from_vec(values, &[rows.len(), width])
    }

    fn codes(&self, rows: &[usize]) -> Result<DynTensor> {
        let fields: Vec<_> = self.inputs.iter().filter(|input| input.fitted.codes() > 0).collect();
        let mut codes = Vec::with_capacity(rows.len() * fields.len());
        for &row in rows {
            let mut first = 0;
            for field in &fields {
                codes.push(first + field.position(row).map_or(0, |position| position + 1));
                first += field.fitted.codes() as u32;
            }
        }
        DynTensor::from_vec(codes, &[rows.len(), fields.len()])
    }
}

/// Rows of a table as a [`Dataset`], from [`Preprocessor::examples`](super::Preprocessor::examples).
/// It shares the table's chunks, and later edits to the table do not reach it.
pub struct Examples<B> {
    source: Arc<Source>,
    batch: PhantomData<fn() -> B>,
}

pub(super) fn new<B: Parts>(state: &State, table: &Table, rows: Vec<usize>) -> Result<Examples<B>> {
    Ok(Examples { source: Arc::new(Source::new(state, table, rows, B::list())?), batch: PhantomData })
}

impl<B> Examples<B> {
    /// The table's row for each example. Where the batches hold the target, rows without one are not here.
    pub fn rows(&self) -> &[usize] {
        &self.source.rows
    }

    /// What became of missing values, unseen categories and rows without a target, as sentences.
    pub fn notes(&self) -> &[String] {
        &self.source.notes
    }
}

impl<B> Clone for Examples<B> {
    fn clone(&self) -> Self {
        Self { source: Arc::clone(&self.source), batch: PhantomData }
    }
}

impl<B> fmt::Debug for Examples<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Examples({} rows of {} inputs)", self.source.rows.len(), self.source.inputs.len())
    }
}

impl<B: Parts> Dataset for Examples<B> {
    type Batch = B;

    fn len(&self) -> usize {
        self.source.rows.len()
    }

    fn batch(&self, samples: &Samples) -> Result<B> {
        Ok(B::assemble(&mut self.source.batch(samples)?.into_iter()))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        self.source.fingerprint(rows, into);
    }
}
