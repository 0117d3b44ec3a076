//! Beam search, by transformers' rules.

use super::completion::highest;
use super::sequence::Sequence;
use super::{Completion, DIVERGED, Generation, LogProbs, Predictor};
use crate::{DynTensor, Result};

#[derive(Clone, Copy, Debug)]
pub(super) struct Beams {
    pub count: usize,
    pub length_penalty: f64,
    stops_early: bool,
}

impl Beams {
    pub const ONE: Self = Self { count: 1, length_penalty: 1.0, stops_early: false };

    fn score(self, sum: f32, len: usize) -> f32 {
        sum / (len as f64).powf(self.length_penalty) as f32
    }
}

impl Generation {
    /// With more than one, gives the best sequence that a beam search of this width finds. It samples nothing.
    pub fn beams(mut self, count: usize) -> Self {
        self.beams.count = count;
        self
    }

    /// A beam's score is the sum of its log-probabilities over its length to this power. It is 1 unless set.
    pub fn length_penalty(mut self, power: f64) -> Self {
        self.beams.length_penalty = power;
        self
    }

    /// Whether a beam search ends as soon as it has as many finished sequences as beams. Otherwise it goes on while its
    /// best open beam scores better than the worst of them.
    pub fn early_stopping(mut self, stops_early: bool) -> Self {
        self.beams.stops_early = stops_early;
        self
    }
}

/// One of the sequences that a [beam search](super::LanguageModel::beam_search) finished.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Beam {
    /// Its tokens.
    pub completion: Completion,
    /// The sum of their log-probabilities, after penalties, over its length to the power of the length penalty.
    pub score: f32,
}

struct OpenBeam {
    sequence: Sequence,
    completion: Completion,
    sum: f32,
}

/// The finished beams, best first, of which there is at least one. `prompt` is left with the prompt in its cache.
pub(super) fn search(model: &Predictor<'_>, prompt: &mut Sequence, start: &Completion) -> Result<Vec<Beam>> {
    if start.finish().is_some() {
        return Ok(vec![Beam { completion: start.clone(), score: 0.0 }]);
    }
    let Generation { beams, log_probs: wanted, ref stop, .. } = *start.settings();
    // So many that enough are left open, even if every beam's best tokens are the stop tokens.
    let kept = beams.count.saturating_mul(2.max(1 + stop.len()));
    let mut logits = Sequence::next_logits(model, vec![&mut *prompt]);
    let mut open = vec![OpenBeam { sequence: prompt.fork(), completion: start.clone(), sum: 0.0 }];
    let mut finished = Vec::new();
    for len in 1.. {
        let (mut candidates, mut log_probs) = (Vec::new(), Vec::new());
        for (parent, (beam, logits)) in open.iter().zip(&logits).enumerate() {
            let own = logits.log_softmax(0);
            let scores: Vec<f32> = beam.completion.penalised(&own, &beam.sequence.tokens)?.to_vec();
            assert!(!scores.iter().any(|score| score.is_nan()), "{DIVERGED}");
            let best = highest(&scores, kept).into_iter().filter(|(_, score)| score.is_finite());
            candidates.extend(best.map(|(token, score)| (beam.sum + score, parent, token)));
            log_probs.push(wanted.map(|count| (own.to_vec::<f32>(), count)));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));

        let mut children = Vec::new();
        for (rank, (sum, parent, token)) in candidates.into_iter().take(kept).enumerate() {
            if children.len() == beams.count {
                break;
            }
            let mut completion = open[parent].completion.clone();
            completion.push(
                token,
                log_probs[parent].as_ref().map(|(all, count)| LogProbs::new(all, token, *count)),
            );
            if completion.finish().is_none() {
                let mut sequence = open[parent].sequence.fork();
                sequence.push(&DynTensor::from_slice(&[token], &[1], model.device)?);
                children.push(OpenBeam { sequence, completion, sum });
            } else if rank < beams.count {
                finished.push(Beam { completion, score: beams.score(sum, len) });
            }
        }
        // With the parents gone, an only child writes its cache in place.
        open = children;
        finished.sort_by(|a, b| b.score.total_cmp(&a.score));
        finished.truncate(beams.count);

        let Some(best) = open.first() else { break };
        let worst = finished.get(beams.count - 1);
        if worst.is_some_and(|worst| beams.stops_early || beams.score(best.sum, len) <= worst.score) {
            break;
        }
        logits = Sequence::next_logits(model, open.iter_mut().map(|beam| &mut beam.sequence).collect());
    }
    assert!(!finished.is_empty(), "{DIVERGED}");
    Ok(finished)
}
