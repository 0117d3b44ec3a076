//! Choosing the next token from its logits, on their device.

use super::{holds, ranked, same_device};
use crate::device::on;
use crate::{Array, DType, Result, ensure};

/// `logits` is contiguous `[vocabulary]` of `f32`, and `tokens` a contiguous list of `u32`, which may be empty.
pub(crate) trait Kernels {
    fn penalize(&self, out: &mut Array, logits: &Array, tokens: &Array, rules: Penalties<'_>) -> Result<()>;

    /// A token's weight is `exp((logit - highest) / temperature)`. The token is the first with a weight at which their
    /// running sum reaches `uniform` times their total. That runs by descending logit if the settings
    /// [rank](Sampling::ranks), and else by id.
    fn sample(&self, out: &mut Array, logits: &Array, sampling: Sampling, uniform: f64) -> Result<()>;
}

/// What the tokens so far do to the next one's logits. A token outside the vocabulary has no logit to change.
#[derive(Clone, Copy, Debug)]
pub struct Penalties<'a> {
    /// What divides the logit of each token so far, or multiplies it if it is negative.
    pub repetition: f32,
    /// The size of the n-grams that may not come again, or 0.
    pub ngram: usize,
    /// Sequences that may not be completed. If no token would be left, neither these nor the n-grams are banned.
    pub banned: &'a [&'a [u32]],
}

/// The distribution that a token is sampled from. The settings apply in this order.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// What divides the logits. At 0, the token is the first with the highest.
    pub temperature: f64,
    /// How many tokens are kept.
    pub top_k: usize,
    /// The probability that the fewest tokens that are kept have together.
    pub top_p: f64,
    /// The least share of the top token's probability that a token must have.
    pub min_p: f64,
}

impl Sampling {
    /// The logits' own distribution.
    pub const PLAIN: Self = Self { temperature: 1.0, top_k: usize::MAX, top_p: 1.0, min_p: 0.0 };

    /// Refuses a setting that is out of its range.
    pub fn check(self) -> Result<()> {
        let Self { temperature, top_k, top_p, min_p } = self;
        ensure!(
            temperature >= 0.0 && temperature.is_finite(),
            "the temperature must be 0 or more, but is {temperature}"
        );
        ensure!(top_k > 0, "top-k must keep at least one token, but is 0");
        ensure!(top_p > 0.0 && top_p <= 1.0, "top-p must be above 0 and at most 1, but is {top_p}");
        ensure!((0.0..=1.0).contains(&min_p), "min-p must be from 0 to 1, but is {min_p}");
        Ok(())
    }

    /// Whether tokens are kept by their rank.
    pub(crate) fn ranks(self, vocabulary: usize) -> bool {
        self.top_k < vocabulary || self.top_p < 1.0
    }
}

fn checked_logits(logits: &Array) -> Result<Array> {
    holds(logits, DType::F32, "logits")?;
    let [count] = ranked(logits, "logits")?;
    ensure!((1..1 << 31).contains(&count), "cannot choose among {count} tokens");
    logits.widened()?.contiguous()
}

/// The logits of the token after `tokens`, with minus infinity for each that is banned.
pub fn penalize(logits: &Array, tokens: &Array, rules: Penalties<'_>) -> Result<Array> {
    let logits = checked_logits(logits)?;
    holds(tokens, DType::U32, "tokens")?;
    ranked::<1>(tokens, "tokens")?;
    same_device(&logits, tokens)?;
    if rules.repetition == 1.0 && rules.ngram == 0 && rules.banned.is_empty() {
        return Ok(logits);
    }
    let mut out = logits.allocate_alike()?;
    on!(logits.device()).penalize(&mut out, &logits, &tokens.contiguous()?, rules)?;
    Ok(out)
}

/// Two `u32`: the token for a number `uniform` from 0 to 1, and then 1. Both are 0 if a logit is NaN or the highest is
/// infinite.
pub fn sample(logits: &Array, sampling: Sampling, uniform: f64) -> Result<Array> {
    sampling.check()?;
    let logits = checked_logits(logits)?;
    let mut out = logits.allocate_beside(&[2], DType::U32)?;
    on!(logits.device()).sample(&mut out, &logits, sampling, uniform)?;
    Ok(out)
}
