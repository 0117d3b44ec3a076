//! What a trainer's options decide.

use std::sync::Arc;

use super::RunOptions;
use crate::data::Feed;
use crate::metrics::Metric;
use crate::optim::{Plateau, Schedule};
use crate::parallel::Replica;
use crate::{Ctx, Error, Precision, Result};

pub(super) struct Settings<'a> {
    pub length: Length,
    pub seed: Option<u64>,
    pub lr: LrPolicy<'a>,
    pub accumulated: usize,
    pub clip_value: Option<f64>,
    pub clip_norm: Option<f64>,
    pub precision: Precision,
    pub checks_nan: bool,
    pub replays_graphs: bool,
    pub metrics: Vec<Box<dyn Metric + 'a>>,
    pub validation: Option<Feed>,
    pub validation_interval: Option<u64>,
    pub watched: String,
    pub run: RunOptions,
    pub log_interval: u64,
    /// The names of the classes that the model has been trained on.
    pub classes: Option<Arc<[String]>>,
}

#[derive(Clone, Copy)]
pub(super) enum Length {
    Epochs(usize),
    Steps(usize),
}

pub(super) enum LrPolicy<'a> {
    Constant,
    Scheduled(Box<dyn Schedule + 'a>),
    Plateau(Plateau),
}

impl Default for Settings<'_> {
    fn default() -> Self {
        Self {
            length: Length::Epochs(1),
            seed: None,
            lr: LrPolicy::Constant,
            accumulated: 1,
            clip_value: None,
            clip_norm: None,
            precision: Precision::default(),
            checks_nan: false,
            replays_graphs: false,
            metrics: Vec::new(),
            validation: None,
            validation_interval: None,
            watched: "loss".into(),
            run: RunOptions::new(0),
            log_interval: 10,
            classes: None,
        }
    }
}

impl Settings<'_> {
    pub fn replica(&self) -> &Replica {
        &self.run.replica
    }

    /// `cx` with the run's precision and checks.
    pub fn apply(&self, cx: Ctx) -> Ctx {
        let cx = cx.with_precision(self.precision);
        if self.checks_nan { cx.with_nan_check() } else { cx }
    }

    /// Refuses data in which a number stands for another class than in the training data.
    pub fn check_classes(&self, data: &Feed) -> Result<()> {
        let (Some(trained), Some(given)) = (&self.classes, &data.classes) else { return Ok(()) };
        let Some(at) = (0..given.len()).find(|&at| trained.get(at) != Some(&given[at])) else {
            return Ok(());
        };
        let known = trained.get(at).map_or("no class".into(), |name| format!("`{name}`"));
        Err(Error::Invalid(format!(
            "class {at} is `{}` in these data, but {known} in the training data; number them alike with \
             `with_classes(train.classes())`",
            given[at]
        )))
    }

    /// This replica's part of `feed`.
    pub fn shard(&self, feed: &Feed) -> Feed {
        let mut own = feed.clone();
        own.shard = (self.replica().rank(), self.replica().count());
        own
    }

    /// The series of the history that decides which model is best, and whether it should rise.
    #[track_caller]
    pub fn watched_series(&self) -> (String, bool) {
        let watched = &self.watched;
        if watched == "loss" {
            return (if self.validation.is_some() { "val_loss" } else { "train_loss" }.into(), false);
        }
        let Some(metric) = self.metrics.iter().find(|metric| metric.name() == *watched) else {
            let names: Vec<_> = self.metrics.iter().map(|metric| metric.name()).collect();
            panic!(
                "watch: `{watched}` is neither `loss` nor one of this trainer's metrics, which are {names:?}"
            );
        };
        assert!(
            self.validation.is_some(),
            "watch: `{watched}` is measured on validation data; add `.validate(..)`"
        );
        (format!("val_{watched}"), metric.higher_is_better())
    }
}
