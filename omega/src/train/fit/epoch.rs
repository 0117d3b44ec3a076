//! What follows an epoch: validation, and the learning rate on a plateau.

use super::Fit;
use crate::Result;
use crate::data::{Feed, Place};
use crate::train::TrainingRun;
use crate::train::blame::not_finite_row;
use crate::train::evaluate::{brief, evaluate};
use crate::train::learner::Moment;
use crate::train::settings::Length;

impl Fit<'_, '_> {
    pub(super) fn end_epoch(&mut self, run: &mut TrainingRun) -> Result<()> {
        let (step, loss) = (run.step(), std::mem::take(&mut self.epoch_loss).value());
        let mut scores = vec![("train_loss".to_owned(), loss)];
        if let Some(validation) = self.settings.validation.clone() {
            let measured = evaluate(self.learner, self.settings, &validation)
                .map_err(|error| error.during(&format!("the validation after step {step}")))?;
            scores.extend(measured.iter().map(|(name, value)| (format!("val_{name}"), value)));
        }
        run.record("epoch", step as f64 / self.steps_per_epoch as f64)?;
        scores.iter().try_for_each(|(name, value)| run.record(name, *value))?;

        let place = match self.settings.length {
            Length::Epochs(epochs) if self.settings.validation_interval.is_none() => {
                format!("epoch {}/{epochs}", self.epoch(run))
            }
            _ => format!("step {step}/{}", self.total_steps),
        };
        let scores: Vec<_> = scores.iter().map(|(name, value)| format!("{name} {}", brief(*value))).collect();
        run.line(&format!("{place}: {}", scores.join(", ")));

        if let Some(plateau) = &mut self.plateau {
            plateau.observe(
                run.history().last(&self.settings.watched_series().0).expect("it was just recorded"),
            );
        }
        run.end_epoch(self);
        self.call_back(run, Moment::Epoch, loss)
    }

    /// A run that chose by a score must have had a finite one. If not, a row of the validation data may be to blame.
    pub(super) fn check_scores(&self, run: &TrainingRun) -> Result<()> {
        if !run.chooses_by_score() && self.plateau.is_none() {
            return Ok(());
        }
        let bad_row = |data: &Feed| {
            let mut whole = data.clone();
            whole.size = whole.examples;
            not_finite_row(&whole, Place { epoch: 0, batch: 0 })
        };
        run.check_scores(&|| self.settings.validation.as_ref().and_then(bad_row).unwrap_or_default())
    }
}
