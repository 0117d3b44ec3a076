//! Where a run stands: all that a checkpoint holds beside the model and its optimizer.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Checkpoint;
use super::settings::{Rate, Settings};
use crate::data::Feed;
use crate::optim::Plateau;
use crate::report::History;
use crate::{DynTensor, Result};

#[derive(Clone)]
pub(super) struct Standing {
    /// How many steps are done. The loader's position and the random numbers follow from it.
    pub step: u64,
    pub history: History,
    /// The losses since the history's last `loss`, and since its last `train_loss`.
    pub window: Mean,
    pub epoch: Mean,
    pub best: Best,
    pub plateau: Option<Plateau>,
    pub is_stopped: bool,
    /// The settings that must stay the same for a step to mean the same batches and random numbers.
    pub plan: Value,
}

/// A weighted mean.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    pub sum: f64,
    pub weight: f64,
}

impl Mean {
    /// A value that is not finite stays so, whatever its weight.
    pub fn of(value: f64, weight: f64) -> Self {
        Self { sum: value * weight, weight }
    }

    pub fn add(&mut self, other: Self) {
        *self = Self { sum: self.sum + other.sum, weight: self.weight + other.weight };
    }

    /// It is 0 if nothing counted, as a loss is.
    pub fn value(self) -> f64 {
        if self.weight == 0.0 { 0.0 } else { self.sum / self.weight }
    }
}

/// The best of the watched scores, which is negated if it should rise.
#[derive(Clone)]
pub(super) struct Best {
    pub score: f64,
    pub step: u64,
    /// How many scores since have been no better.
    pub stalled_for: u64,
    pub weights: BTreeMap<String, DynTensor>,
}

impl Standing {
    pub fn start(settings: &Settings<'_>, train: &Feed, seed: u64) -> Self {
        Self {
            step: 0,
            history: History::new(),
            window: Mean::default(),
            epoch: Mean::default(),
            best: Best { score: f64::INFINITY, step: 0, stalled_for: 0, weights: BTreeMap::new() },
            plateau: if let Rate::Plateau(plateau) = &settings.rate { Some(plateau.clone()) } else { None },
            is_stopped: false,
            plan: json!({
                "examples": train.examples,
                "batch size": train.size,
                "shuffling seed": train.seed,
                "drop_last": train.drops_last,
                "accumulate": settings.accumulated,
                "seed": seed,
                "watched score": settings.watched_series().0,
            }),
        }
    }

    pub fn to_checkpoint(&self) -> Checkpoint {
        let Self { step, history, window, epoch, best, plateau, is_stopped, plan } = self;
        let mut checkpoint = Checkpoint::new(*step);
        checkpoint
            .put_text("trainer.plan", &plan.to_string())
            .put_numbers("trainer.losses", &[window.sum, window.weight, epoch.sum, epoch.weight])
            .put_numbers("trainer.best_score", &[best.score])
            .put_counts("trainer.stopping", &[best.step, best.stalled_for, (*is_stopped).into()])
            .put("best", best.weights.clone())
            .put("history", history.state());
        if let Some(plateau) = plateau {
            checkpoint.put_numbers("trainer.plateau", &plateau.state());
        }
        checkpoint
    }

    /// Where the same run stood at `checkpoint`.
    pub fn at(&self, checkpoint: &Checkpoint) -> Result<Self> {
        let saved: Value = serde_json::from_str(&checkpoint.text("trainer.plan")?).unwrap_or_default();
        let mut settings = self.plan.as_object().into_iter().flatten();
        if let Some((name, now)) = settings.find(|&(name, now)| saved[name] != *now) {
            return Err(checkpoint
                .refuse(format!("is from another run: `{name}` is {} there but {now} here", saved[name])));
        }
        let [window_sum, window_weight, epoch_sum, epoch_weight] = checkpoint.exactly("trainer.losses")?;
        let [score] = checkpoint.exactly("trainer.best_score")?;
        let [step, stalled_for, is_stopped] = checkpoint.exactly("trainer.stopping")?.map(i64::cast_unsigned);
        let plateau = |plateau: &Plateau| match checkpoint.has("trainer.plateau") {
            true => checkpoint.exactly("trainer.plateau").map(|state| plateau.with_state(state)),
            false => Ok(plateau.clone()),
        };
        Ok(Self {
            step: checkpoint.step(),
            history: History::from_state(checkpoint.get("history"))?,
            window: Mean { sum: window_sum, weight: window_weight },
            epoch: Mean { sum: epoch_sum, weight: epoch_weight },
            best: Best { score, step, stalled_for, weights: checkpoint.get("best") },
            plateau: self.plateau.as_ref().map(plateau).transpose()?,
            is_stopped: is_stopped != 0,
            plan: self.plan.clone(),
        })
    }
}
