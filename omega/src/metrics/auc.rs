//! The area under the ROC curve.

use super::scores::{Items, Scores, check_width, numbers};
use super::{Metric, ignoring, updated_in_parts};
use crate::DynTensor;

/// The chance that an item of a class scores above one of another, with ties as half. Its name is `auc`.
///
/// With more than two classes it is the mean of each class against the rest, by softmax probability, over the
/// classes that have items. It is exact, so it keeps every score. With items of only one class it is NaN.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Auc {
    ignore: Option<u32>,
    classes: usize,
    /// For each item its label, and then its score for each of the [`ranked`](Self::ranked) classes.
    rows: Vec<f64>,
}

ignoring!(Auc);

impl Auc {
    /// With no items yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Of two classes, one says all.
    fn ranked(&self) -> std::ops::Range<usize> {
        usize::from(self.classes == 2)..self.classes
    }

    #[track_caller]
    fn widen(&mut self, classes: usize) {
        check_width("auc", "classes", self.classes, classes);
        self.classes = classes;
    }
}

impl Metric for Auc {
    fn name(&self) -> String {
        "auc".into()
    }

    updated_in_parts!();

    fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
        let scores = Scores::new("auc", output, target);
        Some(scores.with([scores.logits.clone()]))
    }

    fn update_prepared(&mut self, prepared: &[DynTensor]) {
        let Items { classes, labels, results } = Items::new("auc", prepared, self.ignore);
        self.widen(classes);
        for (label, logits) in labels.iter().zip(numbers(&results[0]).chunks(classes)) {
            let Some(label) = *label else { continue };
            self.rows.push(label as f64);
            // Log-odds rank as probabilities do, but do not round to a tie where the model is sure.
            self.rows.extend(log_odds(logits).skip(self.ranked().start));
        }
    }

    fn value(&self) -> f64 {
        let rows = self.rows.chunks(1 + self.ranked().len());
        let against_rest = |(column, class): (usize, usize)| {
            area(rows.clone().map(|row| (row[1 + column], row[0] == class as f64)).collect())
        };
        let areas: Vec<_> = self.ranked().enumerate().filter_map(against_rest).collect();
        areas.iter().sum::<f64>() / areas.len() as f64
    }

    fn reset(&mut self) {
        (self.classes, self.rows) = (0, Vec::new());
    }

    fn higher_is_better(&self) -> bool {
        true
    }

    fn tally(&self) -> Vec<f64> {
        [&[self.classes as f64], &self.rows[..]].concat()
    }

    fn merge(&mut self, tally: &[f64]) {
        if let [classes @ (1.0..), ref rows @ ..] = *tally {
            self.widen(classes as usize);
            self.rows.extend(rows);
        }
    }
}

/// Each class's logit, less the log of the summed exponentials of the others.
fn log_odds(logits: &[f64]) -> impl Iterator<Item = f64> + use<'_> {
    let best = (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or(0);
    let others = || logits.iter().enumerate().filter(|&(class, _)| class != best).map(|(_, &logit)| logit);
    // The others are measured from their own largest, which may lie far below the best.
    let second = others().fold(f64::MIN, f64::max);
    let rest = second + others().map(|logit| (logit - second).exp()).sum::<f64>().ln();
    let (top, rest_of_top) = (logits[best], (rest - logits[best]).exp());
    logits.iter().enumerate().map(move |(class, &logit)| {
        if class == best { top - rest } else { logit - top - (rest_of_top - (logit - top).exp()).ln_1p() }
    })
}

/// The area for `(score, is_positive)`, if there are items of both kinds.
fn area(mut items: Vec<(f64, bool)>) -> Option<f64> {
    items.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
    for tied in items.chunk_by(|a, b| a.0 == b.0) {
        let above = tied.iter().filter(|(_, is_positive)| *is_positive).count() as f64;
        let beside = tied.len() as f64 - above;
        wins += if tied[0].0.is_nan() { f64::NAN } else { above * (negatives + beside / 2.0) };
        positives += above;
        negatives += beside;
    }
    (positives * negatives > 0.0).then(|| wins / (positives * negatives))
}
