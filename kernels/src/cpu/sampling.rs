//! Choosing a token by its logit.

use super::Cpu;
use crate::ops::sampling::{Kernels, Penalties, Sampling};
use crate::{Array, Result};

impl Kernels for Cpu {
    fn penalize(&self, out: &mut Array, logits: &Array, tokens: &Array, rules: Penalties<'_>) -> Result<()> {
        let (out, logits, tokens) = (out.host_mut::<f32>(), logits.host::<f32>(), tokens.host::<u32>());
        let known = |token: &u32| Some(*token as usize).filter(|&token| token < logits.len());
        out.copy_from_slice(logits);
        for token in tokens.iter().filter_map(known) {
            let logit = logits[token];
            out[token] = if logit < 0.0 { logit * rules.repetition } else { logit / rules.repetition };
        }
        let seen = (rules.ngram > 0).then(|| tokens.windows(rules.ngram)).into_iter().flatten();
        let ngrams = seen.chain(rules.banned.iter().copied()).filter_map(<[u32]>::split_last);
        let completing = ngrams.filter(|(_, start)| tokens.ends_with(start));
        let mut is_banned = vec![false; logits.len()];
        completing.filter_map(|(last, _)| known(last)).for_each(|token| is_banned[token] = true);
        if is_banned.contains(&false) {
            let banned = out.iter_mut().zip(is_banned).filter(|&(_, is_banned)| is_banned);
            banned.for_each(|(logit, _)| *logit = f32::NEG_INFINITY);
        }
        Ok(())
    }

    fn sample(&self, out: &mut Array, logits: &Array, sampling: Sampling, uniform: f64) -> Result<()> {
        let token = pick(logits.host(), sampling, uniform);
        out.host_mut().copy_from_slice(&[token.unwrap_or(0), token.is_some().into()]);
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    token: u32,
    logit: f32,
    weight: f32,
}

fn pick(logits: &[f32], sampling: Sampling, uniform: f64) -> Option<u32> {
    let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    if !highest.is_finite() || logits.iter().any(|logit| logit.is_nan()) {
        return None;
    }
    if sampling.temperature == 0.0 {
        return logits.iter().position(|&logit| logit == highest).map(|token| token as u32);
    }
    let candidates = candidates(logits, highest, sampling);
    Some(candidates[reaching(&candidates, uniform * total(&candidates))].token)
}

/// The tokens that may be sampled, each with a weight above 0.
fn candidates(logits: &[f32], highest: f32, sampling: Sampling) -> Vec<Candidate> {
    let Sampling { temperature, top_k, top_p, min_p } = sampling;
    let descending = |a: &Candidate, b: &Candidate| b.logit.total_cmp(&a.logit).then(a.token.cmp(&b.token));
    // Adding 0 makes the two zeros equal.
    let mut candidates: Vec<_> = (0..)
        .zip(logits)
        .map(|(token, logit)| Candidate { token, logit: logit + 0.0, weight: 0.0 })
        .collect();
    if top_k < candidates.len() {
        candidates.select_nth_unstable_by(top_k, descending);
        candidates.truncate(top_k);
    }
    candidates.retain_mut(|Candidate { logit, weight, .. }| {
        *weight = ((f64::from(*logit - highest) / temperature) as f32).exp();
        *weight > 0.0
    });
    if sampling.ranks(logits.len()) {
        let whole = total(&candidates);
        // Tokens below this weigh less than what is cut off, even all together, so they need no sorting.
        let negligible = (1.0 - top_p) * whole / candidates.len() as f64;
        candidates.retain(|candidate| f64::from(candidate.weight) >= negligible);
        candidates.sort_unstable_by(descending);
        if top_p < 1.0 {
            candidates.truncate(reaching(&candidates, top_p * whole) + 1);
        }
    }
    // The top token weighs 1.
    candidates.retain(|candidate| f64::from(candidate.weight) >= min_p);
    candidates
}

fn total(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|candidate| f64::from(candidate.weight)).sum()
}

/// The position at which the running sum of the weights reaches `goal`.
fn reaching(candidates: &[Candidate], goal: f64) -> usize {
    let mut sum = 0.0;
    let reaches = |candidate: &Candidate| {
        sum += f64::from(candidate.weight);
        sum >= goal
    };
    candidates.iter().position(reaches).unwrap_or(candidates.len() - 1)
}
