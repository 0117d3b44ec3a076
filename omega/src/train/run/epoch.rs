//! What follows an epoch: validation, the best model, and early stopping.

use super::Run;
use crate::Result;
use crate::train::evaluate::{brief, evaluate};
use crate::train::learner::Moment;
use crate::train::settings::Length;
use crate::train::standing::Best;

impl Run<'_, '_> {
    pub(super) fn end_epoch(&mut self) -> Result<()> {
        let loss = std::mem::take(&mut self.standing.epoch).value();
        let mut scores = vec![("train_loss".to_owned(), loss)];
        if let Some(validation) = self.settings.validation.clone() {
            let measured = evaluate(self.learner, self.settings, &validation)?;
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

    fn judge(&mut self) {
        let (watched, direction) = self.settings.watched_series();
        let score = self.standing.history.last(&watched).expect("the epoch recorded it");
        if let Some(plateau) = &mut self.standing.plateau {
            plateau.observe(score);
        }
        let best = &mut self.standing.best;
        if direction * score < best.score - self.settings.min_improvement {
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
