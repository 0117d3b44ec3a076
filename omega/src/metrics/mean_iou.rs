//! How well the regions of a segmentation cover the true ones.

use super::{ConfusionMatrix, Metric, updated_in_parts};
use crate::DynTensor;

/// The mean over the classes of their intersection over union. Its name is `mean_iou`.
///
/// Each class's pixels are counted over all batches. A class that is no pixel's label or choice is left out.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct MeanIou(ConfusionMatrix);

impl MeanIou {
    /// With no pixels yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the pixels with this label, as well as those with [`IGNORE`](crate::loss::IGNORE).
    pub fn ignore(self, label: u32) -> Self {
        Self(self.0.ignore(label))
    }

    /// Each class's IoU, which is NaN for one that is left out.
    pub fn per_class(&self) -> Vec<f64> {
        let classes = (0..self.0.rows().len()).map(|class| self.0.counts(class));
        classes.map(|class| class.hits / (class.chosen + class.items - class.hits)).collect()
    }
}

/// The mean of the scores that are numbers.
pub(super) fn mean_of_present(mut scores: Vec<f64>) -> f64 {
    scores.retain(|score| !score.is_nan());
    scores.iter().sum::<f64>() / scores.len() as f64
}

impl Metric for MeanIou {
    fn name(&self) -> String {
        "mean_iou".into()
    }

    updated_in_parts!();

    fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
        self.0.prepare(output, target)
    }

    fn update_prepared(&mut self, prepared: &[DynTensor]) {
        self.0.update_prepared(prepared);
    }

    fn value(&self) -> f64 {
        mean_of_present(self.per_class())
    }

    fn reset(&mut self) {
        self.0.reset();
    }

    fn higher_is_better(&self) -> bool {
        true
    }

    fn tally(&self) -> Vec<f64> {
        self.0.tally()
    }

    fn merge(&mut self, tally: &[f64]) {
        self.0.merge(tally);
    }
}
