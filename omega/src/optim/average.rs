//! A moving average of a model's weights.

use super::checked;
use crate::Module;
use crate::error::OrPanic;
use crate::module::Copies;

/// A copy of a model whose parameters are a moving average of its own, which often predicts better.
///
/// Buffers, such as a batch norm's statistics, are copied and not averaged.
#[derive(Clone, Debug)]
pub struct WeightAverage<M> {
    average: M,
    decay: f64,
    is_started: bool,
}

impl<M: Module> WeightAverage<M> {
    /// An average that keeps the share `decay` of itself in each update. The first update replaces it whole.
    #[track_caller]
    pub fn new(model: &M, decay: f64) -> Self {
        Self { is_started: false, ..Self::resume(model.duplicate(&mut Copies::default()), decay) }
    }

    /// Carries on from an average that was saved.
    #[track_caller]
    pub fn resume(average: M, decay: f64) -> Self {
        Self { average, decay: checked("decay", decay, 0.0..=1.0), is_started: true }
    }

    /// Moves the average towards the model. Call it after each step.
    #[track_caller]
    pub fn update(&mut self, model: &M) {
        let (averages, params) = (self.average.named_params(), model.named_params());
        assert!(
            averages.iter().map(|(name, _)| name).eq(params.iter().map(|(name, _)| name)),
            "update: the model's parameters are not those that the average was made from"
        );
        for ((_, average), (_, param)) in averages.iter().zip(&params) {
            // The base under adapters does not move, and so keeps its storage form.
            if average.is_base() && param.is_base() {
                continue;
            }
            let (old, new) = (average.value(), param.value().to(average.device()));
            let moved = if self.is_started { &old + (new - &old) * (1.0 - self.decay) } else { new };
            average.set(&moved).or_panic("update");
        }
        for ((_, copy), (_, buffer)) in self.average.named_buffers().iter().zip(model.named_buffers()) {
            copy.set(&buffer.value()).or_panic("update");
        }
        self.is_started = true;
    }

    /// The share of itself that it keeps in each update.
    pub fn decay(&self) -> f64 {
        self.decay
    }

    /// The averaged model, to predict with or to save.
    pub fn model(&self) -> &M {
        &self.average
    }

    /// Gives up the averaged model.
    pub fn into_model(self) -> M {
        self.average
    }
}
