//! Learning rates as functions of the step.

use std::f64::consts::PI;

use super::checked;

/// The learning rate for each step, counted from 0: `optimizer.set_lr(schedule.lr(step))`.
///
/// A schedule has no state, so a run resumes from the step's number alone. A plain `f64` is a constant one,
/// and a closure from the step to the rate is one too. Past its last step, a schedule keeps its last rate.
pub trait Schedule {
    /// The rate at `step`.
    fn lr(&self, step: usize) -> f64;

    /// This schedule for `steps` steps, and then `next` from its own step 0.
    fn then<Next: Schedule>(self, steps: usize, next: Next) -> Then<Self, Next>
    where
        Self: Sized,
    {
        Then { first: self, steps, next }
    }
}

impl Schedule for f64 {
    fn lr(&self, _: usize) -> f64 {
        *self
    }
}

impl<F: Fn(usize) -> f64> Schedule for F {
    fn lr(&self, step: usize) -> f64 {
        self(step)
    }
}

/// One schedule after another. See [`Schedule::then`].
#[derive(Clone, Copy, Debug)]
pub struct Then<First, Next> {
    first: First,
    steps: usize,
    next: Next,
}

impl<First: Schedule, Next: Schedule> Schedule for Then<First, Next> {
    fn lr(&self, step: usize) -> f64 {
        step.checked_sub(self.steps).map_or_else(|| self.first.lr(step), |later| self.next.lr(later))
    }
}

/// The share of `steps` that is done at `step`. Even a schedule of no steps has its first rate at step 0.
fn progress(step: f64, steps: f64) -> f64 {
    if step == 0.0 { 0.0 } else { (step / steps).min(1.0) }
}

#[track_caller]
pub(super) fn rate(lr: f64) -> f64 {
    checked("learning rate", lr, 0.0..)
}

#[track_caller]
fn divisor(name: &str, value: f64) -> f64 {
    assert!(value.is_finite() && value > 0.0, "the {name} must be finite and above 0, but is {value}");
    value
}

fn half_cosine(from: f64, to: f64, progress: f64) -> f64 {
    to + (from - to) * (1.0 + (PI * progress).cos()) / 2.0
}

/// Multiplies the rate by a factor at even intervals.
#[derive(Clone, Copy, Debug)]
pub struct StepLr {
    start: f64,
    interval: usize,
    gamma: f64,
}

impl StepLr {
    /// From `start`, times `gamma` after every `interval` steps.
    #[track_caller]
    pub fn new(start: f64, interval: usize, gamma: f64) -> Self {
        assert!(interval > 0, "the interval must be at least 1");
        Self { start: rate(start), interval, gamma: checked("gamma", gamma, 0.0..) }
    }
}

impl Schedule for StepLr {
    fn lr(&self, step: usize) -> f64 {
        ExponentialLr::new(self.start, self.gamma).lr(step / self.interval)
    }
}

/// Multiplies the rate by a factor at given steps.
#[derive(Clone, Debug)]
pub struct MultiStepLr {
    start: f64,
    milestones: Vec<usize>,
    gamma: f64,
}

impl MultiStepLr {
    /// From `start`, times `gamma` at each of the `milestones`.
    #[track_caller]
    pub fn new(start: f64, milestones: impl Into<Vec<usize>>, gamma: f64) -> Self {
        Self { start: rate(start), milestones: milestones.into(), gamma: checked("gamma", gamma, 0.0..) }
    }
}

impl Schedule for MultiStepLr {
    fn lr(&self, step: usize) -> f64 {
        ExponentialLr::new(self.start, self.gamma).lr(self
            .milestones
            .iter()
            .filter(|&&at| at <= step)
            .count())
    }
}

/// Multiplies the rate by a factor at every step.
#[derive(Clone, Copy, Debug)]
pub struct ExponentialLr {
    start: f64,
    gamma: f64,
}

impl ExponentialLr {
    /// From `start`, times `gamma` at each step.
    #[track_caller]
    pub fn new(start: f64, gamma: f64) -> Self {
        Self { start: rate(start), gamma: checked("gamma", gamma, 0.0..) }
    }
}

impl Schedule for ExponentialLr {
    fn lr(&self, step: usize) -> f64 {
        self.start * self.gamma.powf(step as f64)
    }
}

/// Falls to 0 along a power of the share of steps that is left.
#[derive(Clone, Copy, Debug)]
pub struct PolynomialLr {
    start: f64,
    steps: usize,
    power: f64,
}

impl PolynomialLr {
    /// From `start` to 0 in `steps` steps.
    #[track_caller]
    pub fn new(start: f64, steps: usize, power: f64) -> Self {
        Self { start: rate(start), steps, power: checked("power", power, 0.0..) }
    }
}

impl Schedule for PolynomialLr {
    fn lr(&self, step: usize) -> f64 {
        self.start * (1.0 - progress(step as f64, self.steps as f64)).powf(self.power)
    }
}

/// A straight line between two rates.
#[derive(Clone, Copy, Debug)]
pub struct LinearLr {
    start: f64,
    end: f64,
    steps: usize,
}

impl LinearLr {
    /// From `start` at step 0 to `end` at step `steps`.
    #[track_caller]
    pub fn new(start: f64, end: f64, steps: usize) -> Self {
        Self { start: rate(start), end: rate(end), steps }
    }

    /// Rises evenly for `steps` steps, the first already above 0, and then follows `next`.
    #[track_caller]
    pub fn warmup<Next: Schedule>(steps: usize, next: Next) -> Then<Self, Next> {
        let peak = next.lr(0);
        Self::new(peak / (steps as f64 + 1.0), peak, steps).then(steps, next)
    }
}

impl Schedule for LinearLr {
    fn lr(&self, step: usize) -> f64 {
        let done = progress(step as f64, self.steps as f64);
        self.start * (1.0 - done) + self.end * done
    }
}

/// Half a cosine wave between two rates.
#[derive(Clone, Copy, Debug)]
pub struct CosineLr {
    start: f64,
    end: f64,
    steps: usize,
}

impl CosineLr {
    /// From `start` at step 0 to `end` at step `steps`.
    #[track_caller]
    pub fn new(start: f64, end: f64, steps: usize) -> Self {
        Self { start: rate(start), end: rate(end), steps }
    }
}

impl Schedule for CosineLr {
    fn lr(&self, step: usize) -> f64 {
        half_cosine(self.start, self.end, progress(step as f64, self.steps as f64))
    }
}

/// Rises to a peak and falls far below its start, along half cosines. It leaves momentum alone.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct OneCycle {
    peak: f64,
    steps: usize,
    pct_start: f64,
    div_factor: f64,
    final_div_factor: f64,
}

impl OneCycle {
    /// A cycle of `steps` steps in all. One of a single step has no room to fall, and stays at its first rate.
    #[track_caller]
    pub fn new(peak: f64, steps: usize) -> Self {
        Self { peak: rate(peak), steps, pct_start: 0.3, div_factor: 25.0, final_div_factor: 1e4 }
    }

    /// The share of the steps that rise. It is 0.3 unless set.
    #[track_caller]
    pub fn pct_start(self, share: f64) -> Self {
        Self { pct_start: checked("rising share", share, 0.0..=1.0), ..self }
    }

    /// The peak over the first rate. It is 25 unless set.
    #[track_caller]
    pub fn div_factor(self, div_factor: f64) -> Self {
        Self { div_factor: divisor("div_factor", div_factor), ..self }
    }

    /// The first rate over the last. It is 10,000 unless set.
    #[track_caller]
    pub fn final_div_factor(self, final_div_factor: f64) -> Self {
        Self { final_div_factor: divisor("final_div_factor", final_div_factor), ..self }
    }
}

impl Schedule for OneCycle {
    fn lr(&self, step: usize) -> f64 {
        let (first, last_step) = (self.peak / self.div_factor, self.steps as f64 - 1.0);
        let (step, peak_step) = ((step as f64).min(last_step), self.pct_start * self.steps as f64 - 1.0);
        if self.steps < 2 {
            first
        } else if step < peak_step {
            half_cosine(first, self.peak, progress(step, peak_step))
        } else {
            half_cosine(
                self.peak,
                first / self.final_div_factor,
                progress(step - peak_step, last_step - peak_step),
            )
        }
    }
}
