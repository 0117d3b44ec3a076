//! What a trainer's options decide.

use std::path::PathBuf;
use std::sync::Arc;

use super::Checkpoints;
use crate::data::Feed;
use crate::metrics::Metric;
use crate::optim::{Plateau, Schedule};
use crate::parallel::Replica;
use crate::{Ctx, Error, Precision, Result};

pub(super) struct Settings<'a> {
    pub length: Length,
    pub seed: Option<u64>,
    pub rate: Rate<'a>,
    pub accumulated: usize,
    pub clip: Clip,
    pub precision: Precision,
    pub checks_nan: bool,
    pub replays_graphs: bool,
    pub metrics: Vec<Box<dyn Metric + 'a>>,
    pub validation: Option<Feed>,
    pub validation_interval: Option<u64>,
    pub watched: String,
    pub min_improvement: f64,
    pub patience: Option<usize>,
    pub keeps_best: bool,
    pub checkpoints: Option<Checkpoints>,
    pub handles_interrupts: bool,
    pub replica: Replica,
    pub log_interval: u64,
    pub tensorboard: Option<PathBuf>,
    pub is_quiet: bool,
    /// The names of the classes that the model has been trained on.
    pub classes: Option<Arc<[String]>>,
}

#[derive(Clone, Copy)]
pub(super) enum Length {
    Epochs(usize),
    Steps(usize),
}

pub(super) enum Rate<'a> {
    OfOptimizer,
    Scheduled(Box<dyn Schedule + 'a>),
    Plateau(Plateau),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Clip {
    pub value: Option<f64>,
    pub norm: Option<f64>,
}

impl Default for Settings<'_> {
    fn default() -> Self {
        Self {
            length: Length::Epochs(1),
            seed: None,
            rate: Rate::OfOptimizer,
            accumulated: 1,
            clip: Clip::default(),
            precision: Precision::default(),
            checks_nan: false,
            replays_graphs: false,
            metrics: Vec::new(),
            validation: None,
            validation_interval: None,
            watched: "loss".into(),
            min_improvement: 0.0,
            patience: None,
            keeps_best: false,
            checkpoints: None,
            handles_interrupts: true,
            replica: Replica::single(),
            log_interval: 10,
            tensorboard: None,
            is_quiet: false,
            classes: None,
        }
    }
}

impl Settings<'_> {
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
        own.shard = (self.replica.rank(), self.replica.count());
        own
    }

    /// The series of the history that decides which model is best, and 1 if it should fall or -1 if it should rise.
    #[track_caller]
    pub fn watched_series(&self) -> (String, f64) {
        let watched = &self.watched;
        if watched == "loss" {
            return (if self.validation.is_some() { "val_loss" } else { "train_loss" }.into(), 1.0);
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
        (format!("val_{watched}"), if metric.higher_is_better() { -1.0 } else { 1.0 })
    }
}
