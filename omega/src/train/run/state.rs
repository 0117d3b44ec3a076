//! What a run asks of the code that it runs.

use std::collections::BTreeMap;

use crate::io::weights;
use crate::module::{DynModule, is_finite};
use crate::optim::Optimizer;
use crate::report::History;
use crate::train::Checkpoint;
use crate::train::evaluate::brief;
use crate::{DType, DynTensor, Error, Module, Result};

/// All that a [`TrainingRun`](super::TrainingRun) trains: models, optimizers, and whatever else a step changes.
///
/// A pair `(model, optimizer)` is one.
pub trait RunState {
    /// The model whose weights are checked, and kept when they are the best. Without one, as for a table of values,
    /// implement [`weights`](Self::weights) and [`set_weights`](Self::set_weights).
    fn model(&self) -> Option<&dyn DynModule>;

    /// Adds all that a resumed run will need. The parts `history`, `best` and `trainer.*` are the run's own.
    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()>;

    /// Takes back what [`save`](Self::save) added. After an error, the run undoes whatever this has changed.
    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()>;

    /// Converts a checkpoint from an earlier version of the program, before anything else reads it.
    fn upgrade(&self, _checkpoint: &mut Checkpoint) -> Result<()> {
        Ok(())
    }

    /// Runs before each checkpoint and after the last step, since a step with finite gradients can still overflow.
    ///
    /// By default it is [`check_params`] of the model.
    fn check(&self, step: u64) -> Result<()> {
        self.model().map_or(Ok(()), |model| check_params(model, step))
    }

    /// What [`keep_best`](super::RunOptions::keep_best) keeps. By default, the model's parameters and buffers.
    fn weights(&self) -> BTreeMap<String, DynTensor> {
        self.model().map(|model| weights::state_of(&|visitor| model.visit_all(visitor))).unwrap_or_default()
    }

    /// Takes back earlier [`weights`](Self::weights).
    fn set_weights(&mut self, weights: BTreeMap<String, DynTensor>) -> Result<()> {
        let Some(model) = self.model() else { return Ok(()) };
        weights::restore("the best weights".as_ref(), weights, &|visitor| model.visit_all(visitor))
    }

    /// The text beside the progress bar. By default, the latest `loss`.
    fn status(&self, history: &History) -> String {
        history.last("loss").map(|loss| format!("loss {}", brief(loss))).unwrap_or_default()
    }
}

/// Gives [`Error::NotFinite`] for `step` if a parameter that is not frozen holds a NaN or an infinity.
pub fn check_params(model: &dyn DynModule, step: u64) -> Result<()> {
    let mut params = model.named_params().into_iter().filter(|(_, param)| !param.is_frozen());
    let Some((name, param)) = params.find(|(_, param)| !is_finite(&param.value())) else { return Ok(()) };
    let values = param.value().cast(DType::F64).to_vec::<f64>();
    let value = values.into_iter().find(|value| !value.is_finite()).unwrap_or(f64::NAN);
    Err(Error::not_finite(step, format!("`{name}` is no longer finite, and holds {value}")))
}

impl<M: Module, O: Optimizer> RunState for (M, O) {
    fn model(&self) -> Option<&dyn DynModule> {
        Some(&self.0)
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_model("model", &self.0).put_optimizer("optimizer", &self.1);
        Ok(())
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        checkpoint.restore_model("model", &mut self.0)?;
        checkpoint.restore_optimizer("optimizer", &mut self.1, &self.0)
    }
}
