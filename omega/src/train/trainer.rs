//! The trainer and its options.

use std::path::PathBuf;
use std::rc::Rc;

use super::callback::{OnEpoch, OnStep};
use super::evaluate::{evaluate, moved};
use super::learner::{Learner, TypedLearner, typed};
use super::replay::is_ready_made;
use super::settings::{Length, LrPolicy, Settings};
use super::{Callback, Checkpoints, Event, Scores, fit};
use crate::data::Loader;
use crate::debug::partial_debug;
use crate::error::catching;
use crate::metrics::Metric;
use crate::optim::{Optimizer, Plateau, Schedule};
use crate::parallel::Replica;
use crate::report::History;
use crate::tape::Cut;
use crate::tensor::leaves;
use crate::{Ctx, DynTensor, Layer, Module, Precision, Result, Tensor, Tensors};

/// Trains a model `M` on batches of type `B`. See the [module](super) for an example.
///
/// It moves batches to the model's device. It borrows the model for as long as it lives: read that through
/// [`model`](Self::model) meanwhile.
#[must_use]
pub struct Trainer<'a, M, B> {
    learner: TypedLearner<'a, M, B>,
    optimizer: Box<dyn Optimizer + 'a>,
    settings: Settings<'a>,
}

partial_debug!([M, B] Trainer<'_, M, B> {});

impl<'a, M: Module, X: Tensors + Clone + 'a, Y: Tensors + 'a> Trainer<'a, M, (X, Y)> {
    /// A trainer for batches of an input and a target. `loss` gives the mean over a batch, as `cross_entropy` does.
    pub fn new(
        model: &'a mut M,
        optimizer: impl Optimizer + 'a,
        loss: impl Fn(&M::Out, &Y) -> Tensor<()> + 'a,
    ) -> Self
    where
        M: Layer<X, Out: Tensors>,
    {
        let is_pure = M::RUNS_UNTYPED && model.is_pure() && is_ready_made(std::any::type_name_of_val(&loss));
        let mut trainer = Self::custom(model, optimizer, move |model, (input, target): &(X, Y), cx| {
            let output = model.forward(input.clone(), cx);
            (loss(&output, target), first(&output), first(target))
        });
        trainer.learner.is_pure = is_pure;
        trainer
    }
}

fn first(tensors: &impl Tensors) -> DynTensor {
    leaves(tensors).swap_remove(0)
}

impl<'a, M: Module, B: Tensors + 'a> Trainer<'a, M, B> {
    /// A trainer whose `objective` runs the model on a batch of any form, and returns the mean loss. For
    /// [metrics](Self::metric) it returns `(loss, output, target)`.
    pub fn custom<Out: Tensors>(
        model: &'a mut M,
        optimizer: impl Optimizer + 'a,
        objective: impl Fn(&M, &B, &Ctx) -> Out + 'a,
    ) -> Self {
        let objective = Rc::new(move |model: &M, batch: &B, cx: &Ctx| leaves(&objective(model, batch, cx)));
        Self {
            learner: TypedLearner::new(model, objective),
            optimizer: Box::new(optimizer),
            settings: Settings::default(),
        }
    }

    /// Trains, and gives the history: `loss` and `lr` every few steps, and `train_loss`, `val_loss` and each
    /// `val_` metric after each epoch.
    ///
    /// A loss, gradient or buffer that is not finite gives [`Error::NotFinite`](crate::Error::NotFinite), and data that an
    /// op refuses give an error with their row. The model and the optimizer are then as they were before that step. With
    /// [checkpoints](Self::checkpoints), Ctrl-C saves and gives [`Error::Interrupted`](crate::Error::Interrupted).
    #[track_caller]
    pub fn fit(&mut self, train: &Loader<B>) -> Result<History> {
        fit::fit(&mut self.learner, &mut *self.optimizer, &mut self.settings, &train.feed)
    }

    /// The mean loss and the metrics over `data`, in evaluation mode. Every replica must call it.
    pub fn evaluate(&mut self, data: &Loader<B>) -> Result<Scores> {
        evaluate(&self.learner, &mut self.settings, &data.feed)
    }

    /// The model's output for each batch of `inputs`, in evaluation mode. See also [`Loader::inputs`].
    pub fn predict<X: Tensors>(&self, inputs: &Loader<X>) -> Result<Vec<M::Out>>
    where
        M: Layer<X>,
    {
        let (cx, device) = (self.settings.apply(Ctx::eval().no_grad()), self.learner.model().device());
        let predict = |batch: Vec<DynTensor>| {
            let _cut = Cut::here();
            self.learner.model.forward(typed(&moved(&batch, device)), &cx)
        };
        let in_batch = |(number, batch): (usize, Result<_>)| {
            let (batch, first) = (batch?, inputs.feed.positions(number).start);
            catching(|| predict(batch))
                .map_err(|error| error.during(&format!("the batch from position {first} on")))
        };
        inputs.feed.epoch(0, 0).enumerate().map(in_batch).collect()
    }

    /// The model.
    pub fn model(&self) -> &M {
        self.learner.model
    }

    /// Trains for this many passes over the data. It is 1 unless set.
    pub fn epochs(mut self, count: usize) -> Self {
        self.settings.length = Length::Epochs(count);
        self
    }

    /// Trains for this many steps of the optimizer, however many epochs that takes.
    pub fn steps(mut self, count: usize) -> Self {
        self.settings.length = Length::Steps(count);
        self
    }

    /// Seeds dropout and the like. Unless set, it is the seed that shuffles the training data, or else 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }

    /// Sets the learning rate before each step of the optimizer.
    pub fn schedule(mut self, schedule: impl Schedule + 'a) -> Self {
        self.settings.lr = LrPolicy::Scheduled(Box::new(schedule));
        self
    }

    /// In place of a schedule, shows `plateau` the [watched](Self::watch) score after each epoch, and takes its rate.
    pub fn plateau(mut self, plateau: Plateau) -> Self {
        self.settings.lr = LrPolicy::Plateau(plateau);
        self
    }

    /// Makes one step from this many batches, as if they were one. An epoch's last step may have fewer.
    #[track_caller]
    pub fn accumulate(mut self, batches: usize) -> Self {
        assert!(batches > 0, "accumulate: a step needs at least one batch");
        self.settings.accumulated = batches;
        self
    }

    /// Says how many things a batch's loss is the mean of, which is its weight among accumulated batches, replicas'
    /// shards and the batches of an evaluation. Unless set, that is what the loss itself divided by.
    pub fn weight_by(mut self, count: impl Fn(&B) -> f64 + 'a) -> Self {
        self.learner.weigh = Some(Box::new(move |batch| count(&typed(batch))));
        self
    }

    /// Adds `term` to the loss in training, and not in evaluation. It runs after the model, in a pass that is
    /// [collecting](Ctx::collecting), so it can be a penalty on weights or on what layers report.
    pub fn extra_loss(mut self, term: impl Fn(&M, &Ctx) -> Tensor<()> + 'a) -> Self {
        self.learner.add_to_training_loss(move |model, cx| term(model, cx).into_dyn());
        self
    }

    /// Scales each step's gradients down to this norm, and records the norm from before as `grad_norm`.
    pub fn clip_norm(mut self, limit: f64) -> Self {
        self.settings.clip_norm = Some(limit);
        self
    }

    /// Limits each element of the gradients to `-limit..=limit`.
    pub fn clip_value(mut self, limit: f64) -> Self {
        self.settings.clip_value = Some(limit);
        self
    }

    /// How exactly the passes multiply. See [`Ctx::with_precision`].
    pub fn precision(mut self, precision: Precision) -> Self {
        self.settings.precision = precision;
        self
    }

    /// Panics at the first op that makes a NaN. See [`Ctx::with_nan_check`].
    pub fn nan_check(mut self) -> Self {
        self.settings.checks_nan = true;
        self
    }

    /// On a GPU, replays each pass as a [`StepGraph`](crate::StepGraph), whose rules the objective must then keep.
    ///
    /// Without this, a trainer replays only small steps that are known to keep them: those of [`new`](Self::new) with one
    /// of omega's loss functions, and a `network!` of omega's layers.
    pub fn graphs(mut self) -> Self {
        self.settings.replays_graphs = true;
        self
    }

    /// Adds a metric to validation and [`evaluate`](Self::evaluate). Lend one with `&mut` to read it afterwards.
    #[track_caller]
    pub fn metric(mut self, metric: impl Metric + 'a) -> Self {
        let name = metric.name();
        let is_taken = name == "loss" || self.settings.metrics.iter().any(|other| other.name() == name);
        assert!(!is_taken, "metric: this trainer has a score named `{name}` already");
        self.settings.metrics.push(Box::new(metric));
        self
    }

    /// Evaluates on `data` after each epoch.
    pub fn validate(mut self, data: &Loader<B>) -> Self {
        self.settings.validation = Some(data.feed.clone());
        self
    }

    /// Does what follows an epoch after every so many steps instead: validation, early stopping and
    /// [`on_epoch`](Self::on_epoch).
    #[track_caller]
    pub fn validate_every(mut self, steps: usize) -> Self {
        assert!(steps > 0, "validate_every: there must be at least one step between validations");
        self.settings.validation_interval = Some(steps as u64);
        self
    }

    /// Names the metric that tells which model is best. Unless set, it is the validation loss, or else the
    /// training loss.
    pub fn watch(mut self, metric: &str) -> Self {
        self.settings.watched = metric.into();
        self
    }

    /// By how much the [watched](Self::watch) score must beat the best one to count as better. It is 0 unless set.
    pub fn min_improvement(mut self, amount: f64) -> Self {
        self.settings.run = self.settings.run.min_improvement(amount);
        self
    }

    /// Stops once the [watched](Self::watch) score has been no better for this many epochs in a row.
    pub fn early_stopping(mut self, patience: usize) -> Self {
        self.settings.run = self.settings.run.early_stopping(patience);
        self
    }

    /// Ends with the weights and buffers that had the best [watched](Self::watch) score.
    pub fn keep_best(mut self) -> Self {
        self.settings.run = self.settings.run.keep_best();
        self
    }

    /// Saves the run as it goes, and resumes it if `checkpoints` say so.
    pub fn checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.settings.run = self.settings.run.checkpoints(checkpoints);
        self
    }

    /// Leaves Ctrl-C and `SIGTERM` alone, for a program that handles them itself.
    pub fn without_signal_handler(mut self) -> Self {
        self.settings.run = self.settings.run.without_signal_handler();
        self
    }

    /// Trains as one of several replicas, which all get the same loaders and each take their part of every batch.
    /// Only rank 0 reports and writes.
    pub fn replica(mut self, replica: Replica) -> Self {
        self.settings.run = self.settings.run.replica(replica);
        self
    }

    /// How many steps each `loss` in the history is the mean of. It is 10 unless set.
    #[track_caller]
    pub fn log_every(mut self, steps: usize) -> Self {
        assert!(steps > 0, "log_every: there must be at least one step between entries");
        self.settings.log_interval = steps as u64;
        self
    }

    /// Also writes the history to an event file in `folder`, as it grows.
    pub fn tensorboard(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.run = self.settings.run.tensorboard(folder);
        self
    }

    /// Prints no progress.
    pub fn quiet(mut self) -> Self {
        self.settings.run = self.settings.run.quiet();
        self
    }

    /// Adds code to call during the run. Lend it with `&mut` to read it afterwards.
    pub fn callback(mut self, callback: impl Callback<M> + 'a) -> Self {
        self.learner.has_step_callbacks = true;
        self.learner.callbacks.push(Box::new(callback));
        self
    }

    /// Calls `action` after each step of the optimizer.
    pub fn on_step(self, action: impl FnMut(&M, &mut Event<'_>) -> Result<()> + 'a) -> Self {
        self.callback(OnStep(action))
    }

    /// Calls `action` after each epoch and its validation.
    pub fn on_epoch(mut self, action: impl FnMut(&M, &mut Event<'_>) -> Result<()> + 'a) -> Self {
        self.learner.callbacks.push(Box::new(OnEpoch(action)));
        self
    }
}
