//! Gradient descent.

use omega_kernels::ops::optimizer::{Momentum, descend, momentum};

use super::checked;
use super::engine::{Engine, StepSettings, Update, UpdateRule, optimizer};
use crate::tape::KernelResult;

/// Gradient descent, plain or with momentum. Weight decay is 0 unless set, and is added to the gradient.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sgd {
    engine: Engine,
    rule: SgdRule,
}

#[derive(Clone, Debug, Default)]
struct SgdRule {
    momentum: f64,
    dampening: f64,
    nesterov: bool,
}

optimizer!(Sgd);

impl Sgd {
    /// Plain gradient descent with this learning rate.
    #[track_caller]
    pub fn new(lr: f64) -> Self {
        Self { engine: Engine::new(lr, 0.0), rule: SgdRule::default() }
    }

    /// Keeps this share of the last step's velocity.
    #[track_caller]
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.rule.momentum = checked("momentum", momentum, 0.0..);
        self
    }

    /// Momentum in Nesterov's form, which looks one step ahead.
    #[track_caller]
    pub fn nesterov(mut self, momentum: f64) -> Self {
        self.rule.nesterov = true;
        self.momentum(momentum)
    }

    /// Leaves this share of each gradient but the first out of the velocity.
    #[track_caller]
    pub fn dampening(mut self, dampening: f64) -> Self {
        self.rule.dampening = checked("dampening", dampening, 0.0..=1.0);
        self
    }
}

impl UpdateRule for SgdRule {
    fn states(&self) -> Vec<(&'static str, f64)> {
        if self.momentum == 0.0 { Vec::new() } else { vec![("momentum_buffer", 0.0)] }
    }

    fn is_fused(&self) -> bool {
        true
    }

    fn update(&self, batch: Vec<Update<'_>>, step: StepSettings) -> KernelResult<()> {
        let (rate, l2) = (step.lr as f32, step.weight_decay as f32);
        if self.momentum == 0.0 {
            let (slots, skip) = Update::slots(batch);
            return descend(slots, rate, l2, skip);
        }
        let gain = if step.count == 1 { 1.0 } else { 1.0 - self.dampening as f32 };
        let (slots, skip) = Update::slots(batch);
        momentum(
            slots,
            Momentum { rate, momentum: self.momentum as f32, gain, l2, nesterov: self.nesterov },
            skip,
        )
    }
}
