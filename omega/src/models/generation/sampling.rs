//! Choosing a token by its logit.

use crate::{Error, Random, Result};

#[derive(Clone, Copy, Debug)]
pub(super) struct Sampling {
    pub temperature: f64,
    pub top_k: usize,
    pub top_p: f64,
    pub min_p: f64,
}

impl Sampling {
    pub const PLAIN: Self = Self { temperature: 1.0, top_k: usize::MAX, top_p: 1.0, min_p: 0.0 };

    pub fn check(self) -> Result<()> {
        let Self { temperature, top_k, top_p, min_p } = self;
        let problem = if !(temperature >= 0.0 && temperature.is_finite()) {
            format!("the temperature must be 0 or more, but is {temperature}")
        } else if top_k == 0 {
            "top-k must keep at least one token, but is 0".into()
        } else if !(top_p > 0.0 && top_p <= 1.0) {
            format!("top-p must be above 0 and at most 1, but is {top_p}")
        } else if !(0.0..=1.0).contains(&min_p) {
            format!("min-p must be from 0 to 1, but is {min_p}")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem))
    }

    pub fn pick(self, logits: &[f32], random: &mut Random) -> u32 {
        let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        assert!(
            highest.is_finite() && !logits.iter().any(|logit| logit.is_nan()),
            "generate: the model's logits are not finite, so its weights may have diverged"
        );
        if self.temperature == 0.0 {
            return logits.iter().position(|&logit| logit == highest).unwrap_or_default() as u32;
        }
        let candidates = self.candidates(logits, highest);
        let sampled = random.uniform() * total(&candidates);
        candidates[reaching(&candidates, sampled)].0
    }

    /// The tokens that may be sampled, each with a weight above 0.
    fn candidates(self, logits: &[f32], highest: f32) -> Vec<(u32, f32)> {
        let descending = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        let mut candidates: Vec<_> = (0..).zip(logits.iter().copied()).collect();
        if self.top_k < candidates.len() {
            candidates.select_nth_unstable_by(self.top_k, descending);
            candidates.truncate(self.top_k);
            // A selection leaves any order, on which a seed's tokens must not depend.
            candidates.sort_unstable_by(descending);
        }
        candidates.retain_mut(|(_, value)| {
            *value = ((f64::from(*value - highest) / self.temperature) as f32).exp();
            *value > 0.0
        });
        if self.top_p < 1.0 {
            let whole = total(&candidates);
            // Tokens below this weigh less than what is cut off, even all together, so they need no sorting.
            let negligible = (1.0 - self.top_p) * whole / candidates.len() as f64;
            candidates.retain(|&(_, weight)| f64::from(weight) >= negligible);
            candidates.sort_unstable_by(descending);
            candidates.truncate(reaching(&candidates, self.top_p * whole) + 1);
        }
        // The top token weighs 1.
        candidates.retain(|&(_, weight)| f64::from(weight) >= self.min_p);
        candidates
    }
}

fn total(candidates: &[(u32, f32)]) -> f64 {
    candidates.iter().map(|&(_, weight)| f64::from(weight)).sum()
}

/// The position at which the running sum of the weights reaches `goal`.
fn reaching(candidates: &[(u32, f32)], goal: f64) -> usize {
    let mut sum = 0.0;
    let reaches = |&(_, weight): &(u32, f32)| {
        sum += f64::from(weight);
        sum >= goal
    };
    candidates.iter().position(reaches).unwrap_or(candidates.len() - 1)
}
