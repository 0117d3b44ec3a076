//! Measuring a model on a data set.

use std::fmt;
use std::ops::Index;

use super::blame::blame_refusal;
use super::learner::Learner;
use super::pool::Pool;
use super::settings::Settings;
use crate::data::{Feed, Place};
use crate::error::catching;
use crate::tape::Cut;
use crate::{Ctx, Device, DynTensor, Error, Result};

/// The mean loss and each metric over a data set: `scores["loss"]`, `scores["accuracy"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores(Vec<(String, f64)>);

impl Scores {
    /// The mean loss.
    pub fn loss(&self) -> f64 {
        self.0[0].1
    }

    /// The score of this name.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|&(other, _)| other == name).map(|(_, value)| value)
    }

    /// Each name and value: the loss, and then the metrics in the order that they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

impl Index<&str> for Scores {
    type Output = f64;

    #[track_caller]
    fn index(&self, name: &str) -> &f64 {
        match self.0.iter().find(|(other, _)| other == name) {
            Some((_, value)) => value,
            None => panic!("there is no score named `{name}` among {self}"),
        }
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> = self.iter().map(|(name, value)| format!("{name} {}", brief(value))).collect();
        f.write_str(&each.join(", "))
    }
}

/// Four decimals, or an exponent where those would hide the value.
pub(super) fn brief(value: f64) -> String {
    if value == 0.0 || (1e-3..1e6).contains(&value.abs()) {
        format!("{value:.4}")
    } else {
        format!("{value:.3e}")
    }
}

pub(super) fn moved(batch: &[DynTensor], device: Device) -> Vec<DynTensor> {
    batch.iter().map(|tensor| tensor.to(device)).collect()
}

/// Each replica measures its part of every batch, and all get the same scores.
pub(super) fn evaluate(learner: &dyn Learner, settings: &mut Settings<'_>, feed: &Feed) -> Result<Scores> {
    if feed.len() == 0 {
        return Err(Error::Invalid(format!("there is no batch to evaluate: {}", feed.why_empty())));
    }
    settings.check_classes(feed)?;
    let (cx, device, own) =
        (settings.apply(Ctx::eval().no_grad()), learner.model().device(), settings.shard(feed));
    let (mut pool, mut last) = (Pool::default(), None);
    settings.metrics.iter_mut().for_each(|metric| metric.reset());
    for (number, batch) in own.epoch(0, 0).enumerate() {
        let (batch, examples) = (batch?, own.positions(number).len());
        if examples == 0 {
            continue;
        }
        let measured = catching(|| {
            let _cut = Cut::here();
            let (part, results) =
                learner.measure(&moved(&batch, device), examples, learner.count(&batch), &cx);
            pool.add(&part);
            (part, results)
        });
        let place = Place { epoch: 0, batch: number };
        let (part, results) = measured.map_err(|error| blame_refusal(error, learner, &own, place))?;
        last = Some(part);
        for metric in &mut settings.metrics {
            let [_, output, target] = &results[..] else {
                panic!(
                    "metric: `{}` needs the trainer's function to return `(loss, output, target)`",
                    metric.name()
                );
            };
            catching(|| metric.update(output, target))?;
        }
    }
    let pool = pool.over(settings.replica())?;
    // Replica 0 has a part of every batch.
    let whole = last.filter(|_| settings.replica().rank() == 0).map(|part| pool.loss(&part));
    let mut loss = [whole.unwrap_or(0.0)];
    if settings.replica().count() > 1 {
        settings.replica().sum(&mut loss)?;
        for metric in &mut settings.metrics {
            let tallies = settings.run.replica.gather(bytemuck::cast_slice(&metric.tally()))?;
            metric.reset();
            tallies.iter().for_each(|tally| metric.merge(&bytemuck::pod_collect_to_vec(tally)));
        }
    }
    if pool.counts_nothing() {
        return Err(Error::Invalid("every target is ignored or masked, so there is nothing to score".into()));
    }
    let metrics = settings.metrics.iter().map(|metric| (metric.name(), metric.value()));
    Ok(Scores([("loss".into(), loss[0])].into_iter().chain(metrics).collect()))
}
