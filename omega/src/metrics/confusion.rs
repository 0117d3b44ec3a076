//! How often each class is taken for each other.

use std::fmt;

use super::classes::Counts;
use super::scores::{Items, Scores, check_width};
use super::{Metric, ignoring, updated_in_parts};
use crate::DynTensor;
#[cfg(feature = "plots")]
use crate::report::Plot;
use crate::report::text;

/// The number of items for each pair of a true class and the model's choice.
///
/// It prints as a table with each class's recall, precision and F1. As a metric it is the mean recall of the classes
/// that have items, and its name is `balanced_accuracy`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConfusionMatrix {
    ignore: Option<u32>,
    names: Vec<String>,
    rows: Vec<Vec<u64>>,
    /// The items with a NaN among their logits. They are in no cell, and make every score NaN.
    undefined: u64,
}

ignoring!(ConfusionMatrix);

impl ConfusionMatrix {
    /// With no items yet. The first batch gives the number of classes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the classes, in order. Those without a name go by their number.
    pub fn class_names(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { names: names.into_iter().map(|name| name.as_ref().into()).collect(), ..self }
    }

    /// The counts, as `rows()[true class][chosen class]`.
    pub fn rows(&self) -> &[Vec<u64>] {
        &self.rows
    }

    /// The matrix as an image, shaded by each cell's share of its row.
    #[cfg(feature = "plots")]
    pub fn plot(&self) -> Plot {
        Plot::matrix("Confusion matrix", self.all_names(), self.rows.clone())
            .x_label("predicted")
            .y_label("true")
    }

    fn all_names(&self) -> Vec<String> {
        (0..self.rows.len())
            .map(|class| self.names.get(class).cloned().unwrap_or(class.to_string()))
            .collect()
    }

    pub(super) fn counts(&self, class: usize) -> Counts {
        Counts {
            hits: if self.undefined > 0 { f64::NAN } else { self.rows[class][class] as f64 },
            chosen: self.rows.iter().map(|row| row[class] as f64).sum(),
            items: self.rows[class].iter().sum::<u64>() as f64,
        }
    }

    #[track_caller]
    fn widen(&mut self, classes: usize) {
        check_width("confusion matrix", "classes", self.rows.len(), classes);
        self.rows.resize_with(classes, || vec![0; classes]);
    }
}

impl Metric for ConfusionMatrix {
    fn name(&self) -> String {
        "balanced_accuracy".into()
    }

    updated_in_parts!();

    fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
        Some(Scores::new("confusion matrix", output, target).rankings(1))
    }

    fn update_prepared(&mut self, prepared: &[DynTensor]) {
        let items = Items::new("confusion matrix", prepared, self.ignore);
        self.widen(items.classes);
        items.rankings(|label, best| {
            *best.map_or(&mut self.undefined, |best| &mut self.rows[label][best[0] as usize]) += 1;
        });
    }

    fn value(&self) -> f64 {
        let seen = (0..self.rows.len()).map(|class| self.counts(class)).filter(|class| class.items > 0.0);
        seen.clone().map(Counts::recall).sum::<f64>() / seen.count() as f64
    }

    fn reset(&mut self) {
        (self.rows, self.undefined) = (Vec::new(), 0);
    }

    fn higher_is_better(&self) -> bool {
        true
    }

    fn tally(&self) -> Vec<f64> {
        self.rows.iter().flatten().chain([&self.undefined]).map(|&count| count as f64).collect()
    }

    fn merge(&mut self, tally: &[f64]) {
        let Some((&undefined, tally)) = tally.split_last() else { return };
        self.undefined += undefined as u64;
        if !tally.is_empty() {
            self.widen(tally.len().isqrt());
        }
        for (own, &other) in self.rows.iter_mut().flatten().zip(tally) {
            *own += other as u64;
        }
    }
}

impl fmt::Display for ConfusionMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.all_names();
        let columns = names.iter().map(String::as_str).chain(["recall", "precision", "f1"]);
        let header: Vec<_> = ["true \\ predicted"].into_iter().chain(columns).collect();
        let row = |(class, name): (usize, &String)| {
            let counts = self.counts(class);
            let scores =
                [counts.recall(), counts.precision(), counts.f1()].map(|score| format!("{score:.3}"));
            [name.clone()]
                .into_iter()
                .chain(self.rows[class].iter().map(u64::to_string))
                .chain(scores)
                .collect()
        };
        text::table(f, &header, 1, &names.iter().enumerate().map(row).collect::<Vec<_>>())
    }
}
