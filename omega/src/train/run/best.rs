//! The watched score: the best weights, and early stopping.

use std::collections::BTreeMap;

use super::{RunState, TrainingRun};
use crate::{DynTensor, Error, Result};

pub(super) struct Best {
    /// Negated if the score should rise.
    pub score: f64,
    pub step: u64,
    /// How many scores since have been no better.
    pub stalled_for: u64,
    /// Empty without `keep_best`.
    pub weights: BTreeMap<String, DynTensor>,
}

impl Default for Best {
    fn default() -> Self {
        Self { score: f64::INFINITY, step: 0, stalled_for: 0, weights: BTreeMap::new() }
    }
}

impl TrainingRun {
    /// Marks the end of an epoch or a validation, after its scores are [recorded](Self::record). The watched score
    /// then decides on the best weights and on early stopping, and a checkpoint is due unless they have an interval.
    ///
    /// Panics if the run keeps the best weights or stops early, and has no such score.
    #[track_caller]
    pub fn end_epoch(&mut self, state: &dyn RunState) {
        (self.ends_epoch, self.is_synchronized) = (true, false);
        let (options, watched) = (&self.options, &self.options.watched);
        let Some(score) = self.history.last(watched) else {
            return assert!(
                !self.chooses_by_score(),
                "end_epoch: the run watches `{watched}`, so record that first"
            );
        };
        let (score, bar) = (options.direction * score, self.best.score - options.min_improvement);
        if score.is_finite() && (score < bar || options.prefers_latest && score == bar) {
            let weights = if options.keeps_best { state.weights() } else { BTreeMap::new() };
            self.best = Best { score, step: self.step, stalled_for: 0, weights };
            return;
        }
        self.best.stalled_for += 1;
        if options.patience.is_some_and(|patience| self.best.stalled_for >= patience as u64) {
            self.is_stopped = true;
            self.line(&format!("stopping early: {watched} has not improved since step {}", self.best.step));
        }
    }

    /// Forgets the best score and its weights, as when the validation data have changed.
    pub fn reset_best(&mut self) {
        self.best = Best { step: self.best.step, ..Best::default() };
    }

    /// Gives `state` the best weights, if the run keeps them. [`finish`](Self::finish) does this, so call it only
    /// for a run that has failed.
    pub fn restore_best(&mut self, state: &mut dyn RunState) -> Result<()> {
        if self.options.keeps_best && !self.best.weights.is_empty() && self.best.step != self.step {
            state.set_weights(self.best.weights.clone())?;
            self.line(&format!("keeping the weights of step {}, which were the best", self.best.step));
        }
        Ok(())
    }

    pub(super) fn has_reached_goal(&self) -> bool {
        let Some(goal) = self.options.goal else { return false };
        let direction = self.options.direction;
        self.history.last(&self.options.watched).is_some_and(|score| direction * score <= direction * goal)
    }

    pub(in crate::train) fn chooses_by_score(&self) -> bool {
        self.options.keeps_best || self.options.patience.is_some()
    }

    /// Refuses a run whose watched score was never finite. `cause` gives a clause that may explain it.
    pub(in crate::train) fn check_scores(&self, cause: &dyn Fn() -> String) -> Result<()> {
        let watched = &self.options.watched;
        match self.history.series(watched) {
            scores @ [.., (_, last)] if scores.iter().all(|(_, score)| !score.is_finite()) => {
                Err(Error::not_finite(
                    self.step,
                    format!("`{watched}` is {last}, and was never finite{}", cause()),
                ))
            }
            _ => Ok(()),
        }
    }
}
