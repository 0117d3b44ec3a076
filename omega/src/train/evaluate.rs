//! Measuring a model on a data set.

use std::fmt;
use std::ops::Index;

use super::blame::blame_refusal;
use super::learner::Learner;
use super::pool::{Loss, Part, Pool};
use super::settings::Settings;
use crate::data::{Feed, Place};
use crate::error::catching;
use crate::metrics::Metric;
use crate::tape::Cut;
use crate::tensor::Download;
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

/// What the batches so far have come to.
struct Tally<'r, 'a> {
    learner: &'r dyn Learner,
    feed: &'r Feed,
    metrics: &'r mut [Box<dyn Metric + 'a>],
    pool: Pool,
    last: Option<Part>,
}

/// A batch whose work is queued.
struct Queued {
    place: Place,
    loss: Loss,
    /// How many tensors each metric has [prepared](Metric::prepare).
    prepared: Vec<Option<usize>>,
    /// The loss's tensors, and then those.
    download: Download,
    /// The output and the target, if a metric has prepared nothing.
    results: Vec<DynTensor>,
}

impl Tally<'_, '_> {
    /// A GPU's batch is counted once the next one is queued.
    fn add_all(&mut self, cx: &Ctx) -> Result<()> {
        let (is_cpu, mut earlier) = (self.learner.model().device().is_cpu(), None);
        for (number, batch) in self.feed.epoch(0, 0).enumerate() {
            let next = batch.and_then(|batch| self.queue(&batch, number, cx));
            earlier.take().map_or(Ok(()), |earlier| self.add(earlier))?;
            match next? {
                Some(next) if is_cpu || next.prepared.contains(&None) => self.add(next)?,
                next => earlier = next,
            }
        }
        earlier.map_or(Ok(()), |earlier| self.add(earlier))
    }

    /// `None` if this replica has no part of the batch.
    fn queue(&self, batch: &[DynTensor], number: usize, cx: &Ctx) -> Result<Option<Queued>> {
        let (learner, examples) = (self.learner, self.feed.positions(number).len());
        if examples == 0 {
            return Ok(None);
        }
        let measured = catching(|| {
            let _cut = Cut::here();
            learner.measure(&moved(batch, learner.model().device()), examples, learner.count(batch), cx)
        });
        let place = Place { epoch: 0, batch: number };
        let (loss, mut results) =
            measured.map_err(|error| blame_refusal(error, learner, self.feed, place))?;
        let (mut tensors, mut prepared) = (loss.tensors(), Vec::new());
        for metric in &*self.metrics {
            let [_, output, target] = &results[..] else {
                panic!(
                    "metric: `{}` needs the trainer's function to return `(loss, output, target)`",
                    metric.name()
                );
            };
            let own = catching(|| metric.prepare(output, target))?;
            prepared.push(own.as_ref().map(Vec::len));
            tensors.extend(own.into_iter().flatten());
        }
        results.retain(|_| prepared.contains(&None));
        Ok(Some(Queued { place, loss, prepared, download: Download::start(&tensors)?, results }))
    }

    fn add(&mut self, Queued { place, loss, prepared, download, results }: Queued) -> Result<()> {
        let copies = download.wait().map_err(|error| blame_refusal(error, self.learner, self.feed, place))?;
        let mut copies = copies.into_iter();
        self.pool.add(self.last.insert(loss.read_from(&mut copies)));
        for (metric, count) in self.metrics.iter_mut().zip(prepared) {
            catching(|| match count {
                Some(count) => metric.update_prepared(&Vec::from_iter(copies.by_ref().take(count))),
                None => metric.update(&results[1], &results[2]),
            })?;
        }
        Ok(())
    }
}

/// Each replica measures its part of every batch, and all get the same scores.
pub(super) fn evaluate(learner: &dyn Learner, settings: &mut Settings<'_>, feed: &Feed) -> Result<Scores> {
    if feed.len() == 0 {
        return Err(Error::Invalid(format!("there is no batch to evaluate: {}", feed.why_empty())));
    }
    settings.check_classes(feed)?;
    let (cx, device, own) =
        (settings.apply(Ctx::eval().no_grad()), learner.model().device(), settings.shard(feed));
    settings.metrics.iter_mut().for_each(|metric| metric.reset());
    let mut tally =
        Tally { learner, feed: &own, metrics: &mut settings.metrics, pool: Pool::default(), last: None };
    // What the batch after a failed one has found wrong is no news.
    tally.add_all(&cx).inspect_err(|_| _ = device.synchronize())?;
    let Tally { pool, last, .. } = tally;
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
