//! Metrics that follow from a mean over the items.

use super::scores::{Scores, credit, numbers, pairs};
use super::{Metric, ignoring};
use crate::error::OrPanic;
use crate::{DType, DynTensor};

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

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        let choices = Scores::new("accuracy", output, target, self.ignore).choices();
        self.mean.extend(choices.iter().map(|&(label, chosen)| credit(chosen.map(|chosen| chosen == label))));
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

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        let scores = Scores::new(&self.name(), output, target, self.ignore);
        let k = self.k.min(scores.classes());
        let best = scores.logits.topk(1, k).1.to_vec::<u32>();
        for ((label, best), is_defined) in scores.labels.iter().zip(best.chunks(k)).zip(scores.are_defined())
        {
            self.mean.extend(label.map(|label| credit(is_defined.then(|| best.contains(&(label as u32))))));
        }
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

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        let Scores { logits, labels } = Scores::new("perplexity", output, target, self.ignore);
        let classes: Vec<_> = labels.iter().map(|label| label.unwrap_or(0) as u32).collect();
        let classes =
            DynTensor::from_slice(&classes, &[labels.len()], logits.device()).or_panic("perplexity");
        let losses = numbers(&logits.cast(DType::F32).row_cross_entropy(&classes, None));
        self.mean.extend(labels.iter().zip(losses).filter_map(|(label, loss)| label.and(Some(loss))));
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

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        self.mean
            .extend(pairs("rmse", output, target).iter().map(|(output, target)| (output - target).powi(2)));
    }

    fn value(&self) -> f64 {
        self.mean.get().sqrt()
    }

    kept_in_a_mean!(higher_is_better: false);
}
