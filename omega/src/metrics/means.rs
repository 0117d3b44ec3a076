//! Metrics that follow from a mean over the items.

use super::scores::{Items, Scores, credit, numbers, pairs};
use super::{Metric, ignoring, prepared_whole, updated_in_parts};
use crate::DynTensor;

#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    fn extend(&mut self, values: impl IntoIterator<Item = impl Into<f64>>) {
        for value in values {
            self.sum += value.into();
            self.count += 1.0;
        }
    }

    /// 1 for each item whose class is among the model's first choices.
    #[track_caller]
    fn add_hits(&mut self, items: &Items<'_>) {
        items.rankings(|label, best| self.extend([credit(best.map(|best| best.contains(&(label as u32))))]));
    }

    fn get(self) -> f64 {
        self.sum / self.count
    }
}

/// The methods of [`Metric`] that need only the field `mean`.
macro_rules! kept_in_a_mean {
    (higher_is_better: $higher:literal) => {
        fn reset(&mut self) {
            self.mean = Mean::default();
        }

        fn higher_is_better(&self) -> bool {
            $higher
        }

        fn tally(&self) -> Vec<f64> {
            vec![self.mean.sum, self.mean.count]
        }

        fn merge(&mut self, tally: &[f64]) {
            let &[sum, count] = tally else { panic!("{}: this is another metric's tally", self.name()) };
            self.mean.sum += sum;
            self.mean.count += count;
        }
    };
}

/// The share of items whose class the model chooses. Its name is `accuracy`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Accuracy {
    ignore: Option<u32>,
    mean: Mean,
}

impl Accuracy {
    /// With no items yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Metric for Accuracy {
    fn name(&self) -> String {
        "accuracy".into()
    }

    updated_in_parts!();

    fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
        Some(Scores::new("accuracy", output, target).rankings(1))
    }

    fn update_prepared(&mut self, prepared: &[DynTensor]) {
        self.mean.add_hits(&Items::new("accuracy", prepared, self.ignore));
    }

    fn value(&self) -> f64 {
        self.mean.get()
    }

    kept_in_a_mean!(higher_is_better: true);
}

/// The share of items whose class is among the model's first `k` choices. Its name is like `top5_accuracy`.
#[derive(Clone, Debug)]
#[must_use]
pub struct TopK {
    k: usize,
    ignore: Option<u32>,
    mean: Mean,
}

impl TopK {
    /// Of classes with equal logits, the earlier is chosen first.
    #[track_caller]
    pub fn new(k: usize) -> Self {
        assert!(k > 0, "TopK: k must be at least 1");
        Self { k, ignore: None, mean: Mean::default() }
    }
}

impl Metric for TopK {
    fn name(&self) -> String {
        format!("top{}_accuracy", self.k)
    }

    updated_in_parts!();

    fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
        Some(Scores::new(&self.name(), output, target).rankings(self.k))
    }

    fn update_prepared(&mut self, prepared: &[DynTensor]) {
        self.mean.add_hits(&Items::new(&self.name(), prepared, self.ignore));
    }

    fn value(&self) -> f64 {
        self.mean.get()
    }

    kept_in_a_mean!(higher_is_better: true);
}

/// The exponential of the mean cross-entropy over all tokens. Its name is `perplexity`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Perplexity {
    ignore: Option<u32>,
    mean: Mean,
}

impl Perplexity {
    /// With no tokens yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Metric for Perplexity {
    fn name(&self) -> String {
        "perplexity".into()
    }

    updated_in_parts!();

    fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
        let scores = Scores::new("perplexity", output, target);
        Some(scores.with([scores.losses()]))
    }

    fn update_prepared(&mut self, prepared: &[DynTensor]) {
        let Items { labels, results, .. } = Items::new("perplexity", prepared, self.ignore);
        let losses = labels.iter().zip(numbers(&results[0]));
        self.mean.extend(losses.filter_map(|(label, loss)| label.and(Some(loss))));
    }

    fn value(&self) -> f64 {
        self.mean.get().exp()
    }

    kept_in_a_mean!(higher_is_better: false);
}

ignoring!(Accuracy, TopK, Perplexity);

/// The mean absolute error over all elements. Its name is `mae`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Mae {
    mean: Mean,
}

impl Mae {
    /// With no items yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Metric for Mae {
    fn name(&self) -> String {
        "mae".into()
    }

    prepared_whole!();

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        self.mean.extend(pairs("mae", output, target).iter().map(|(output, target)| (output - target).abs()));
    }

    fn value(&self) -> f64 {
        self.mean.get()
    }

    kept_in_a_mean!(higher_is_better: false);
}

/// The root of the mean squared error over all elements. Its name is `rmse`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rmse {
    mean: Mean,
}

impl Rmse {
    /// With no items yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Metric for Rmse {
    fn name(&self) -> String {
        "rmse".into()
    }

    prepared_whole!();

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        self.mean
            .extend(pairs("rmse", output, target).iter().map(|(output, target)| (output - target).powi(2)));
    }

    fn value(&self) -> f64 {
        self.mean.get().sqrt()
    }

    kept_in_a_mean!(higher_is_better: false);
}
