//! What follows an epoch: validation, the best model, and early stopping.

use super::Run;
use crate::data::Place;
use crate::train::blame::not_finite_row;
use crate::train::evaluate::{brief, evaluate};
use crate::train::learner::Moment;
use crate::train::settings::Length;
use crate::train::standing::Best;
use crate::{Error, Result};

impl Run<'_, '_> {
    pub(super) fn end_epoch(&mut self) -> Result<()> {
        let loss = std::mem::take(&mut self.standing.epoch).value();
        let mut scores = vec![("train_loss".to_owned(), loss)];
        if let Some(validation) = self.settings.validation.clone() {
            let measured = evaluate(self.learner, self.settings, &validation).map_err(|error| {
                error.during(&format!("the validation after step {}", self.standing.step))
            })?;
            scores.extend(measured.iter().map(|(name, value)| (format!("val_{name}"), value)));
        }
        self.record("epoch", self.standing.step as f64 / self.steps_per_epoch as f64)?;
        scores.iter().try_for_each(|(name, value)| self.record(name, *value))?;

        let place = match self.settings.length {
            Length::Epochs(epochs) if self.settings.validation_interval.is_none() => {
                format!("epoch {}/{epochs}", self.epoch())
            }
            _ => format!("step {}/{}", self.standing.step, self.total_steps),
        };
        let scores: Vec<_> = scores.iter().map(|(name, value)| format!("{name} {}", brief(*value))).collect();
        self.progress.line(&format!("{place}: {}", scores.join(", ")));

        self.judge();
        self.call_back(Moment::Epoch, loss)
    }

    /// A run that chose by a score must have had one to choose by.
    pub(super) fn check_scores(&self) -> Result<()> {
        let (settings, watched) = (&*self.settings, self.settings.watched_series().0);
        let scores = self.standing.history.series(&watched);
        let chooses = settings.patience.is_some() || settings.keeps_best || self.standing.plateau.is_some();
        let Some((_, last)) =
            scores.last().filter(|_| chooses && scores.iter().all(|(_, score)| !score.is_finite()))
        else {
            return Ok(());
        };
        let in_data = |data: &crate::data::Feed| {
            let mut whole = data.clone();
            whole.size = whole.examples;
            not_finite_row(&whole, Place { epoch: 0, batch: 0 })
        };
        let row = settings.validation.as_ref().and_then(in_data).unwrap_or_default();
        Err(Error::NotFinite {
            step: self.standing.step,
            what: format!("`{watched}` is {last}, and was never finite{row}"),
        })
    }

    fn judge(&mut self) {
        let (watched, direction) = self.settings.watched_series();
        let score = self.standing.history.last(&watched).expect("the epoch recorded it");
        if let Some(plateau) = &mut self.standing.plateau {
            plateau.observe(score);
        }
        let best = &mut self.standing.best;
        if score.is_finite() && direction * score < best.score - self.settings.min_improvement {
            let weights = if self.settings.keeps_best { self.learner.weights() } else { Default::default() };
            *best = Best { score: direction * score, step: self.standing.step, stalled_for: 0, weights };
            return;
        }
        best.stalled_for += 1;
        if self.settings.patience.is_some_and(|patience| best.stalled_for >= patience as u64) {
            self.standing.is_stopped = true;
            self.progress
                .line(&format!("stopping early: {watched} has not improved since step {}", best.step));
        }
    }
}
