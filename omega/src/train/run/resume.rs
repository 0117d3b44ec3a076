//! Saving a run, and carrying on from where it was saved.

use super::Run;
use crate::module::{State, is_finite};
use crate::notes::note;
use crate::train::provenance::restore_kernels;
use crate::train::settings::Rate;
use crate::train::{Checkpoint, checkpoint_file};
use crate::{Error, Result};

impl Run<'_, '_> {
    /// Checks the weights, and writes them if this replica keeps checkpoints.
    pub(super) fn save(&mut self) -> Result<()> {
        self.check_weights()?;
        if self.is_first()
            && let Some(checkpoints) = &mut self.settings.checkpoints
        {
            let mut checkpoint = self.standing.to_checkpoint();
            self.provenance.iter().for_each(|provenance| provenance.save(&mut checkpoint));
            self.learner.save(&mut checkpoint);
            // So that the resumed run knows this event file for its own.
            self.tensorboard.iter_mut().try_for_each(|board| board.flush())?;
            checkpoints.save(&checkpoint)?;
        }
        Ok(())
    }

    /// A step with sound gradients can still overflow, as under a huge weight decay.
    fn check_weights(&self) -> Result<()> {
        let mut spoilt = None;
        self.learner.visit(&mut |path, state| {
            let is_trained = matches!(state, State::Param(param) if !param.is_frozen());
            if is_trained && spoilt.is_none() && !is_finite(&state.value()) {
                spoilt = Some(format!("`{path}` is no longer finite"));
            }
        });
        spoilt.map_or(Ok(()), |what| Err(Error::NotFinite { step: self.standing.step, what }))
    }

    /// Rank 0 reads the checkpoint and sends it on, so that the machines need share no files.
    pub(super) fn resume(&mut self) -> Result<()> {
        let mut sent = Vec::new();
        if self.is_first()
            && let Some(mut checkpoints) = self.settings.checkpoints.take()
        {
            let found =
                checkpoints.restore(|checkpoint| self.restore(checkpoint).map(|()| checkpoint.clone()));
            self.settings.checkpoints = Some(checkpoints);
            if let Some(mut checkpoint) = found?.filter(|_| self.reducer.is_some()) {
                // The others take the run as this replica has adopted it.
                checkpoint.tensors.retain(|name, _| !name.starts_with("best/"));
                checkpoint.tensors.extend(self.standing.to_checkpoint().tensors);
                sent = checkpoint_file::encode(&checkpoint)?;
            }
        }
        if self.reducer.is_some() {
            self.settings.replica.broadcast(&mut sent)?;
            if !self.is_first() && !sent.is_empty() {
                self.restore(&checkpoint_file::decode("rank 0's checkpoint".as_ref(), &sent)?)?;
            }
        }
        Ok(())
    }

    /// On an error the model and the optimizer are as they were.
    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let (mut before, own_lr) = (Checkpoint::new(0), self.learner.lr(None));
        self.learner.save(&mut before);
        let standing = self.learner.restore(checkpoint).and_then(|()| self.standing.at(checkpoint));
        let same_data = |standing| {
            self.provenance.iter().try_for_each(|own| own.check(checkpoint, &self.train)).map(|()| standing)
        };
        match standing.and_then(same_data) {
            Ok(standing) => self.standing = standing,
            Err(refusal) => return self.learner.restore(&before).and(Err(refusal)),
        }
        if matches!(self.settings.rate, Rate::OfOptimizer) {
            self.learner.lr(Some(own_lr));
        }
        restore_kernels(checkpoint, self.device);
        let best = &mut self.standing.best;
        if let Some(provenance) = &self.provenance {
            provenance.adopt(checkpoint);
            if provenance.has_other_validation(checkpoint) {
                note(
                    "the validation data are not those of the saved run, so the search for the best score starts anew",
                );
                (best.score, best.stalled_for, best.weights) = (f64::INFINITY, 0, Default::default());
            }
        }
        if self.settings.keeps_best && best.weights.is_empty() {
            // The earlier best cannot be had, so the search starts anew.
            best.score = f64::INFINITY;
        }
        Ok(())
    }
}
