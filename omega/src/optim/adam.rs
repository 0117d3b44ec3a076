//! Adam, with either kind of weight decay.

use omega_kernels::ops::optimizer as kernels;

use super::checked;
use super::engine::{Engine, StepSettings, Update, UpdateRule, optimizer};
use crate::tape::KernelResult;

#[derive(Clone, Debug)]
struct AdamRule {
    betas: [f64; 2],
    eps: f64,
    /// Whether the decay shrinks the weights directly, not through the gradient.
    decoupled: bool,
}

impl UpdateRule for AdamRule {
    fn states(&self) -> Vec<(&'static str, f64)> {
        vec![("exp_avg", 0.0), ("exp_avg_sq", 0.0)]
    }

    fn is_fused(&self) -> bool {
        true
    }

    fn update(
        &self,
        batch: Vec<Update<'_>>,
        StepSettings { lr, weight_decay, count }: StepSettings,
    ) -> KernelResult<()> {
        let [mean_share, variance_share] = self.betas.map(|beta| 1.0 - beta.powf(count as f64));
        let (l2, shrink) = if self.decoupled { (0.0, 1.0 - lr * weight_decay) } else { (weight_decay, 1.0) };
        let step = kernels::Adam {
            step_size: (lr / mean_share) as f32,
            variance_gain: variance_share.sqrt().recip() as f32,
            mean_rate: (1.0 - self.betas[0]) as f32,
            variance_rate: (1.0 - self.betas[1]) as f32,
            epsilon: self.eps as f32,
            l2: l2 as f32,
            shrink: shrink as f32,
        };
        let (slots, skip) = Update::slots(batch);
        kernels::adam(slots, step, skip)
    }
}

macro_rules! adam {
    ($(#[$doc:meta])* $name:ident, weight_decay = $decay:literal, decoupled = $decoupled:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name {
            engine: Engine,
            rule: AdamRule,
        }

        optimizer!($name);

        impl $name {
            /// The optimizer with this learning rate.
            #[track_caller]
            pub fn new(lr: f64) -> Self {
                Self { engine: Engine::new(lr, $decay), rule: AdamRule { betas: [0.9, 0.999], eps: 1e-8, decoupled: $decoupled } }
            }

            /// How much of the averages of the gradient and of its square stays. They are 0.9 and 0.999 unless set.
            #[track_caller]
            pub fn betas(mut self, mean: f64, variance: f64) -> Self {
                self.rule.betas = [checked("first beta", mean, 0.0..1.0), checked("second beta", variance, 0.0..1.0)];
                self
            }

            /// What is added to the divisor. It is 1e-8 unless set.
            #[track_caller]
            pub fn eps(mut self, eps: f64) -> Self {
                self.rule.eps = checked("eps", eps, 0.0..);
                self
            }
        }
    };
}

adam! {
    /// Adam. Weight decay is 0 unless set, and is added to the gradient.
    Adam, weight_decay = 0.0, decoupled = false
}

adam! {
    /// Adam whose weight decay, 0.01 unless set, shrinks the weights directly.
    AdamW, weight_decay = 0.01, decoupled = true
}
