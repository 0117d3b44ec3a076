//! RMSprop and Adagrad, which divide each step by the size of past gradients.

use super::checked;
use super::engine::{Engine, StepSettings, Update, UpdateRule, optimizer};
use crate::tape::KernelResult;

/// Divides by the root of a moving average of the squared gradient. Weight decay is 0 unless set, and is
/// added to the gradient.
#[derive(Clone, Debug)]
#[must_use]
pub struct RmsProp {
    engine: Engine,
    rule: RmsPropRule,
}

#[derive(Clone, Debug)]
struct RmsPropRule {
    alpha: f64,
    eps: f64,
    momentum: f64,
    centered: bool,
}

optimizer!(RmsProp);

impl RmsProp {
    /// The optimizer with this learning rate.
    #[track_caller]
    pub fn new(lr: f64) -> Self {
        Self {
            engine: Engine::new(lr, 0.0),
            rule: RmsPropRule { alpha: 0.99, eps: 1e-8, momentum: 0.0, centered: false },
        }
    }

    /// How much of the average stays. It is 0.99 unless set.
    #[track_caller]
    pub fn alpha(mut self, alpha: f64) -> Self {
        self.rule.alpha = checked("alpha", alpha, 0.0..=1.0);
        self
    }

    /// What is added to the divisor. It is 1e-8 unless set.
    #[track_caller]
    pub fn eps(mut self, eps: f64) -> Self {
        self.rule.eps = checked("eps", eps, 0.0..);
        self
    }

    /// Keeps this share of the last step's velocity.
    #[track_caller]
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.rule.momentum = checked("momentum", momentum, 0.0..);
        self
    }

    /// Whether it divides by the gradient's standard deviation instead.
    pub fn centered(mut self, centered: bool) -> Self {
        self.rule.centered = centered;
        self
    }
}

impl UpdateRule for RmsPropRule {
    fn states(&self) -> Vec<(&'static str, f64)> {
        let all =
            [("square_avg", true), ("grad_avg", self.centered), ("momentum_buffer", self.momentum > 0.0)];
        all.into_iter().filter_map(|(name, kept)| kept.then_some((name, 0.0))).collect()
    }

    fn update(&self, batch: Vec<Update<'_>>, step: StepSettings) -> KernelResult<()> {
        batch.into_iter().try_for_each(|update| {
            let (grad, state) = (update.decayed_grad(step.weight_decay), &mut *update.state);
            state[0] = &state[0] * self.alpha + grad.square() * (1.0 - self.alpha);
            let mut spread = state[0].clone();
            if self.centered {
                state[1] = &state[1] * self.alpha + &grad * (1.0 - self.alpha);
                // Rounding can take a steady gradient's variance below zero.
                spread = (spread - state[1].square()).relu();
            }
            let mut direction = grad / (spread.sqrt() + self.eps);
            if let Some(velocity) = state.last_mut().filter(|_| self.momentum > 0.0) {
                *velocity = &*velocity * self.momentum + direction;
                direction = velocity.clone();
            }
            update.descend(direction, step.lr, 0.0)
        })
    }
}

/// Divides by the root of the sum of all squared gradients. Weight decay is 0 unless set, and is added to the
/// gradient.
#[derive(Clone, Debug)]
#[must_use]
pub struct Adagrad {
    engine: Engine,
    rule: AdagradRule,
}

#[derive(Clone, Debug)]
struct AdagradRule {
    lr_decay: f64,
    initial_sum: f64,
    eps: f64,
}

optimizer!(Adagrad);

impl Adagrad {
    /// The optimizer with this learning rate.
    #[track_caller]
    pub fn new(lr: f64) -> Self {
        Self {
            engine: Engine::new(lr, 0.0),
            rule: AdagradRule { lr_decay: 0.0, initial_sum: 0.0, eps: 1e-10 },
        }
    }

    /// Divides the learning rate by `1 + decay * earlier steps`.
    #[track_caller]
    pub fn lr_decay(mut self, decay: f64) -> Self {
        self.rule.lr_decay = checked("decay of the learning rate", decay, 0.0..);
        self
    }

    /// Where the sum starts. It is 0 unless set.
    #[track_caller]
    pub fn initial_sum(mut self, sum: f64) -> Self {
        self.rule.initial_sum = checked("initial sum", sum, 0.0..);
        self
    }

    /// What is added to the divisor. It is 1e-10 unless set.
    #[track_caller]
    pub fn eps(mut self, eps: f64) -> Self {
        self.rule.eps = checked("eps", eps, 0.0..);
        self
    }
}

impl UpdateRule for AdagradRule {
    fn states(&self) -> Vec<(&'static str, f64)> {
        vec![("sum", self.initial_sum)]
    }

    fn update(&self, batch: Vec<Update<'_>>, step: StepSettings) -> KernelResult<()> {
        let rate = step.lr / (1.0 + (step.count - 1) as f64 * self.lr_decay);
        batch.into_iter().try_for_each(|update| {
            let grad = update.decayed_grad(step.weight_decay);
            update.state[0] += grad.square();
            let direction = grad / (update.state[0].sqrt() + self.eps);
            update.descend(direction, rate, 0.0)
        })
    }
}
