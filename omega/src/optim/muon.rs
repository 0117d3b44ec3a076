//! Muon: momentum whose steps are made nearly orthogonal.

use omega_kernels::ensure;

use super::checked;
use super::engine::{Engine, StepSettings, Update, UpdateRule, optimizer};
use crate::DynTensor;
use crate::tape::KernelResult;

/// The odd polynomial of degree five that each Newton-Schulz round applies to the singular values.
const QUINTIC: [f64; 3] = [3.4445, -4.7750, 2.0315];
/// Keeps a step of zeros from being divided by zero.
const LEAST_NORM: f64 = 1e-7;

/// Momentum whose step for each matrix is made nearly orthogonal. Weight decay, 0.1 unless set, shrinks the
/// weights directly.
///
/// It takes only matrices, and filters as matrices of one row each. Leave the rest to another optimizer:
/// `Muon::new(lr).only(|_, dims| dims.len() >= 2)` beside `AdamW::new(lr).only(|_, dims| dims.len() < 2)`.
/// It orthogonalises in `f32`, where PyTorch uses `bf16`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Muon {
    engine: Engine,
    rule: MuonRule,
}

#[derive(Clone, Debug)]
struct MuonRule {
    momentum: f64,
    nesterov: bool,
    rounds: usize,
    matches_adamw: bool,
}

optimizer!(Muon);

impl Muon {
    /// The optimizer with this learning rate.
    #[track_caller]
    pub fn new(lr: f64) -> Self {
        Self {
            engine: Engine::new(lr, 0.1),
            rule: MuonRule { momentum: 0.95, nesterov: true, rounds: 5, matches_adamw: false },
        }
    }

    /// How much of the average gradient stays. It is 0.95 unless set.
    #[track_caller]
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.rule.momentum = checked("momentum", momentum, 0.0..1.0);
        self
    }

    /// Whether the step looks ahead. It does unless set.
    pub fn nesterov(mut self, nesterov: bool) -> Self {
        self.rule.nesterov = nesterov;
        self
    }

    /// The number of Newton-Schulz rounds. It is 5 unless set.
    pub fn ns_steps(mut self, rounds: usize) -> Self {
        self.rule.rounds = rounds;
        self
    }

    /// Whether steps are scaled to the size of AdamW's, so that its learning rate carries over.
    pub fn match_rms_adamw(mut self, matches: bool) -> Self {
        self.rule.matches_adamw = matches;
        self
    }
}

impl MuonRule {
    fn orthogonalised(&self, matrix: &DynTensor) -> DynTensor {
        // The Gram matrix of the shorter side is the cheaper one.
        if matrix.size(0) > matrix.size(1) {
            return self.orthogonalised(&matrix.transpose()).transpose();
        }
        (0..self.rounds).fold(matrix / matrix.norm_all().maximum(LEAST_NORM), |x, _| {
            let gram = x.matmul(&x.transpose());
            (&gram * QUINTIC[1] + gram.matmul(&gram) * QUINTIC[2]).matmul(&x) + x * QUINTIC[0]
        })
    }
}

impl UpdateRule for MuonRule {
    fn states(&self) -> Vec<(&'static str, f64)> {
        vec![("momentum_buffer", 0.0)]
    }

    fn update(&self, batch: Vec<Update<'_>>, step: StepSettings) -> KernelResult<()> {
        for Update { name, param, .. } in &batch {
            ensure!(
                param.rank() >= 2,
                "Muon takes only matrices, but `{name}` is {:?}; leave it to another optimizer with `only`",
                param.dims()
            );
        }
        batch.into_iter().try_for_each(|update| {
            let blend = |average: &DynTensor| average * self.momentum + &update.grad * (1.0 - self.momentum);
            let average = blend(&update.state[0]);
            let matrix = if self.nesterov { blend(&average) } else { average.clone() }.flatten();
            update.state[0] = average;
            let (rows, columns) = (matrix.size(0) as f64, matrix.size(1) as f64);
            let gain = if self.matches_adamw {
                0.2 * rows.max(columns).sqrt()
            } else {
                (rows / columns).max(1.0).sqrt()
            };
            let direction = self.orthogonalised(&matrix).reshape(update.grad.dims()) * gain;
            update.descend(direction, step.lr, step.weight_decay)
        })
    }
}
