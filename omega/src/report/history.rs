//! The numbers that a run has recorded.

use std::collections::BTreeMap;
use std::path::Path;

#[cfg(feature = "plots")]
use super::Plot;
use crate::io::atomic;
use crate::io::text::printable;
use crate::sort::DynSort;
use crate::{DType, DynTensor, Error, Result};

const STEPS: &str = "steps.";
const VALUES: &str = "values.";

/// Named series of `(step, value)`, such as a run's loss.
///
/// It holds no clock times, so a run that was resumed has the same history as one that never stopped.
#[derive(Clone, Debug, Default)]
pub struct History {
    series: BTreeMap<String, Vec<(u64, f64)>>,
}

impl History {
    /// An empty history.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a point to the end of a series, which starts with its first point.
    pub fn record(&mut self, name: &str, step: u64, value: f64) {
        match self.series.get_mut(name) {
            Some(points) => points.push((step, value)),
            None => drop(self.series.insert(name.into(), vec![(step, value)])),
        }
    }

    /// The points of a series in the order of their recording. An unknown name has none.
    pub fn series(&self, name: &str) -> &[(u64, f64)] {
        self.series.get(name).map_or(&[], Vec::as_slice)
    }

    /// The newest value of a series.
    pub fn last(&self, name: &str) -> Option<f64> {
        self.series(name).last().map(|&(_, value)| value)
    }

    /// The names of the series, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.series.keys().map(String::as_str)
    }

    /// Each series as two tensors, `steps.NAME` and `values.NAME`, for a checkpoint.
    pub fn state(&self) -> BTreeMap<String, DynTensor> {
        let mut state = BTreeMap::new();
        for (name, points) in &self.series {
            let (steps, values): (Vec<_>, Vec<_>) =
                points.iter().map(|&(step, value)| (step.cast_signed(), value)).unzip();
            let dims = [points.len()];
            let whole = "a list fits its own length";
            state.insert(format!("{STEPS}{name}"), DynTensor::from_vec(steps, &dims).expect(whole));
            state.insert(format!("{VALUES}{name}"), DynTensor::from_vec(values, &dims).expect(whole));
        }
        state
    }

    /// The history whose [`state`](Self::state) this is.
    pub fn from_state(mut state: BTreeMap<String, DynTensor>) -> Result<Self> {
        let refuse = |problem: String| Error::Invalid(format!("not a saved history: {problem}"));
        let mut series = BTreeMap::new();
        // The steps sort first, and take their values with them.
        while let Some((key, steps)) = state.pop_first() {
            let Some(name) = key.strip_prefix(STEPS) else {
                return Err(refuse(format!("`{key}` belongs to no series")));
            };
            let Some(values) = state.remove(&format!("{VALUES}{name}")) else {
                return Err(refuse(format!("`{name}` has steps but no values")));
            };
            if (steps.dtype(), values.dtype()) != (DType::I64, DType::F64) || steps.dims() != values.dims() {
                return Err(refuse(format!("`{name}` needs one f64 value for each i64 step")));
            }
            let steps = steps.to_vec::<i64>().into_iter().map(i64::cast_unsigned);
            series.insert(name.into(), steps.zip(values.to_vec()).collect());
        }
        Ok(Self { series })
    }

    /// Writes a table with a row for each step and a column for each series, which is empty where it has no point.
    ///
    /// A name that a spreadsheet would take for a formula gets an apostrophe in front.
    pub fn save_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_csv(path.as_ref())
    }

    fn write_csv(&self, path: &Path) -> Result<()> {
        let failed = |cause: csv::Error| Error::io(path, cause.into());
        atomic::replace(path, |file| {
            let mut table = csv::Writer::from_writer(file);
            table.write_record(["step"].into_iter().chain(self.names()).map(as_text)).map_err(failed)?;
            for ((step, _), values) in self.rows() {
                let cells =
                    values.iter().map(|value| value.map_or(String::new(), |value| format!("{value:?}")));
                table.write_record([step.to_string()].into_iter().chain(cells)).map_err(failed)?;
            }
            table.flush().map_err(|cause| Error::io(path, cause))
        })
    }

    /// The values by step. A series with several points at one step takes as many rows.
    fn rows(&self) -> BTreeMap<(u64, usize), Vec<Option<f64>>> {
        let mut rows = BTreeMap::new();
        for (column, points) in self.series.values().enumerate() {
            let mut points = points.clone();
            points.dyn_sort_by_key(|&(step, _)| step);
            for repeats in points.chunk_by(|a, b| a.0 == b.0) {
                for (repeat, &(step, value)) in repeats.iter().enumerate() {
                    rows.entry((step, repeat)).or_insert_with(|| vec![None; self.series.len()])[column] =
                        Some(value);
                }
            }
        }
        rows
    }

    /// A plot of these series against the step. Names that were never recorded are left out.
    #[cfg(feature = "plots")]
    pub fn plot(&self, names: &[&str]) -> Plot {
        let known: Vec<_> = names.iter().copied().filter(|name| self.series.contains_key(*name)).collect();
        let plot = Plot::new(if known.is_empty() { names } else { &known }.join(", ")).x_label("step");
        known.iter().fold(plot, |plot, name| plot.line(name, self.series(name)))
    }
}

/// Values are compared by their bits, so a history with a NaN equals itself.
impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        let bits = |&(step, value): &(u64, f64)| (step, value.to_bits());
        self.names().eq(other.names())
            && self
                .series
                .values()
                .zip(other.series.values())
                .all(|(a, b)| a.iter().map(bits).eq(b.iter().map(bits)))
    }
}

fn as_text(name: &str) -> String {
    crate::io::text::inert(&printable(name))
}
