//! Returns and advantages.

/// One step, with a critic's values of the observations before and after it. With no critic, they are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    /// What the step paid.
    pub reward: f64,
    /// The value of the observation that the action answered.
    pub value: f64,
    /// The value of the step's own observation, which is never one of the next episode.
    pub next_value: f64,
    /// The episode ended, so `next_value` does not count.
    pub terminated: bool,
    /// The episode was cut off, so `next_value` stands for the rest of it.
    pub truncated: bool,
}

/// A reward and what is expected after it. Every agent's targets come from here.
pub(super) fn bootstrapped(reward: f64, terminated: bool, discount: f64, next_value: f64) -> f64 {
    if terminated { reward } else { reward + discount * next_value }
}

/// The discounted return from each of one environment's steps, which may span several episodes.
///
/// A time-out, or the end of `steps`, is followed by `next_value`. An ending is followed by nothing.
pub fn returns(steps: &[Estimate], discount: f64) -> Vec<f64> {
    backwards(steps, |step, later| {
        bootstrapped(step.reward, step.terminated, discount, later.unwrap_or(step.next_value))
    })
}

/// The generalised advantage estimate (GAE) of each of one environment's steps.
///
/// A `lambda` of 0 gives the one-step error, and one of 1 gives the [return](returns) less the value.
pub fn advantages(steps: &[Estimate], discount: f64, lambda: f64) -> Vec<f64> {
    backwards(steps, |step, later| {
        let error = bootstrapped(step.reward, step.terminated, discount, step.next_value) - step.value;
        error + discount * lambda * later.unwrap_or(0.0)
    })
}

/// Applies `rule` to each step and to the result for the next step of the same episode, if there is one.
fn backwards(steps: &[Estimate], rule: impl Fn(&Estimate, Option<f64>) -> f64) -> Vec<f64> {
    let mut results = vec![0.0; steps.len()];
    for (at, step) in steps.iter().enumerate().rev() {
        let later = results.get(at + 1).filter(|_| !step.terminated && !step.truncated);
        results[at] = rule(step, later.copied());
    }
    results
}
