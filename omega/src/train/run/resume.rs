//! Saving a run, and carrying on from where it was saved.

use super::Run;
use crate::module::State;
use crate::train::evaluate::read;
use crate::train::settings::Rate;
use crate::train::{Checkpoint, checkpoint_file};
use crate::{Error, Result};

impl Run<'_, '_> {
    /// Checks the weights, and writes them if this replica keeps checkpoints.
    pub(super) fn save(&mut self) -> Result<()> {
        self.read_losses()?;
        self.check_weights()?;
        if self.is_first()
            && let Some(checkpoints) = &mut self.settings.checkpoints
        {
            let mut checkpoint = self.standing.to_checkpoint();
            self.fingerprint.save(&mut checkpoint);
            self.learner.save(&mut checkpoint);
            checkpoints.save(&checkpoint)?;
        }
        Ok(())
    }

    /// A finite loss can have gradients that are not, and its step must not displace a good checkpoint.
    fn check_weights(&self) -> Result<()> {
        let mut spoilt = None;
        self.learner.visit(&mut |path, state| {
            let is_trained = matches!(state, State::Param(param) if !param.is_frozen());
            if is_trained && spoilt.is_none() && read(&(state.value() * 0.0).sum_all()).is_nan() {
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
            if let Some(checkpoint) = found?.filter(|_| self.reducer.is_some()) {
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
        match standing.and_then(|standing| self.fingerprint.check(checkpoint, &self.train).map(|()| standing))
        {
            Ok(standing) => self.standing = standing,
            Err(refusal) => return self.learner.restore(&before).and(Err(refusal)),
        }
        if matches!(self.settings.rate, Rate::OfOptimizer) {
            self.learner.lr(Some(own_lr));
        }
        let best = &mut self.standing.best;
        if self.settings.keeps_best && best.weights.is_empty() {
            // The earlier best cannot be had, so the search starts anew.
            best.score = f64::INFINITY;
        }
        Ok(())
    }
}
