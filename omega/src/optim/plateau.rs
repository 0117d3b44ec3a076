//! A learning rate that falls when progress stops.

use super::schedule::rate;
use super::{Schedule, checked};

/// A change of the rate that is smaller than this is not made.
const LEAST_CHANGE: f64 = 1e-8;

/// Lowers the rate when a score has stopped improving: `optimizer.set_lr(plateau.observe(loss))`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Plateau {
    lr: f64,
    /// 1 where lower scores are better, and -1 where higher ones are.
    direction: f64,
    factor: f64,
    patience: usize,
    threshold: f64,
    cooldown: usize,
    min_lr: f64,
    best: f64,
    stalled_for: usize,
    cooling_for: usize,
}

impl Plateau {
    /// Starts at `lr`, and watches a score that should fall, such as a loss.
    #[track_caller]
    pub fn minimizing(lr: f64) -> Self {
        Self {
            lr: rate(lr),
            direction: 1.0,
            factor: 0.1,
            patience: 10,
            threshold: 1e-4,
            cooldown: 0,
            min_lr: 0.0,
            best: f64::INFINITY,
            stalled_for: 0,
            cooling_for: 0,
        }
    }

    /// Starts at `lr`, and watches a score that should rise, such as an accuracy.
    #[track_caller]
    pub fn maximizing(lr: f64) -> Self {
        Self { direction: -1.0, best: f64::NEG_INFINITY, ..Self::minimizing(lr) }
    }

    /// What the rate is multiplied by. It is 0.1 unless set.
    #[track_caller]
    pub fn factor(self, factor: f64) -> Self {
        Self { factor: checked("factor", factor, 0.0..1.0), ..self }
    }

    /// How many scores without improvement are tolerated. It is 10 unless set.
    pub fn patience(self, patience: usize) -> Self {
        Self { patience, ..self }
    }

    /// The share of the best score's magnitude by which a new one must beat it. It is 1e-4 unless set.
    #[track_caller]
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold: checked("threshold", threshold, 0.0..1.0), ..self }
    }

    /// How many scores after a reduction do not count against the patience.
    pub fn cooldown(self, cooldown: usize) -> Self {
        Self { cooldown, ..self }
    }

    /// The rate that it never goes below.
    #[track_caller]
    pub fn min_lr(self, min_lr: f64) -> Self {
        Self { min_lr: rate(min_lr), ..self }
    }

    /// Its state, for a checkpoint.
    pub fn state(&self) -> [f64; 4] {
        [self.lr, self.best, self.stalled_for as f64, self.cooling_for as f64]
    }

    /// The same settings with an earlier [`state`](Self::state).
    pub fn with_state(&self, [lr, best, stalled_for, cooling_for]: [f64; 4]) -> Self {
        Self { lr, best, stalled_for: stalled_for as usize, cooling_for: cooling_for as usize, ..*self }
    }

    /// Takes the latest score, and gives the rate to use from now on. A NaN or an infinity is no improvement.
    pub fn observe(&mut self, score: impl Into<f64>) -> f64 {
        let score: f64 = score.into();
        // PyTorch leaves out the sign, so that a negative score which stays the same keeps beating itself.
        let bar = self.best * (1.0 - self.direction * self.best.signum() * self.threshold);
        if score.is_finite() && self.direction * score < self.direction * bar {
            (self.best, self.stalled_for) = (score, 0);
        } else {
            self.stalled_for += 1;
        }
        if self.cooling_for > 0 {
            (self.cooling_for, self.stalled_for) = (self.cooling_for - 1, 0);
        }
        if self.stalled_for > self.patience {
            let lower = (self.lr * self.factor).max(self.min_lr);
            if self.lr - lower > LEAST_CHANGE {
                self.lr = lower;
            }
            (self.cooling_for, self.stalled_for) = (self.cooldown, 0);
        }
        self.lr
    }
}

/// The rate after the scores so far, whatever the step.
impl Schedule for Plateau {
    fn lr(&self, _: usize) -> f64 {
        self.lr
    }
}
