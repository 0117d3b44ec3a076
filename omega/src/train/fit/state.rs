//! What the trainer adds to a checkpoint.

use super::{Fit, Mean};
use crate::Result;
use crate::module::DynModule;
use crate::report::History;
use crate::train::evaluate::brief;
use crate::train::settings::LrPolicy;
use crate::train::{Checkpoint, RunState};

const LOSSES: &str = "trainer.losses";
const PLATEAU: &str = "trainer.plateau";

impl RunState for Fit<'_, '_> {
    fn model(&self) -> Option<&dyn DynModule> {
        Some(self.learner.model())
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let (window, epoch) = (self.window_loss, self.epoch_loss);
        checkpoint
            .put_model("model", self.learner.model())
            .put_optimizer("optimizer", self.optimizer)
            .put_numbers(LOSSES, &[window.sum, window.weight, epoch.sum, epoch.weight]);
        if let Some(plateau) = &self.plateau {
            checkpoint.put_numbers(PLATEAU, &plateau.state());
        }
        self.provenance.iter().for_each(|provenance| provenance.save(checkpoint));
        self.learner.save_callbacks(checkpoint);
        Ok(())
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let own_lr = self.optimizer.lr();
        checkpoint.restore_model("model", self.learner.model_mut())?;
        checkpoint.restore_optimizer("optimizer", self.optimizer, self.learner.model())?;
        if matches!(self.settings.lr, LrPolicy::Constant) {
            self.optimizer.set_lr(own_lr);
        }
        self.learner.restore_callbacks(checkpoint)?;
        let [window_sum, window_weight, sum, weight] = checkpoint.exactly(LOSSES)?;
        (self.window_loss, self.epoch_loss) =
            (Mean { sum: window_sum, weight: window_weight }, Mean { sum, weight });
        if let Some(plateau) = self.plateau.as_mut().filter(|_| checkpoint.has(PLATEAU)) {
            *plateau = plateau.with_state(checkpoint.exactly(PLATEAU)?);
        }
        if let Some(provenance) = &self.provenance {
            provenance.check(checkpoint, &self.train)?;
            self.has_new_validation = provenance.has_other_validation(checkpoint);
        }
        Ok(())
    }

    fn status(&self, _: &History) -> String {
        let loss = if self.window_loss.weight > 0.0 { self.window_loss } else { self.step_loss };
        let is_unknown = loss.weight == 0.0 && self.unchecked.is_some();
        if is_unknown { String::new() } else { format!("loss {}", brief(loss.value())) }
    }
}
