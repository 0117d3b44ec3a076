//! Attention one query and one key at a time, for results that came out NaN or infinite.
//!
//! The blocked passes multiply a hidden key by a weight of zero, which does not hide a NaN. These skip it.

use super::{Head, Problem};
use std::ops::Range;

impl Problem<'_> {
    pub(super) fn hides_keys(&self) -> bool {
        self.inputs.causal || self.inputs.window.is_some() || self.mask.is_some() || self.bias.is_some()
    }

    /// Those of `keys` that `query` may see, each with its weight and dropout's factor.
    pub(super) fn visible_weights(
        &self,
        head: Head,
        query: usize,
        keys: Range<usize>,
        log_sum: f32,
    ) -> impl Iterator<Item = (usize, f32, f32)> {
        let key_head = Head { index: head.index / self.group, ..head };
        (keys.start + self.passed(query, &keys)..keys.start + self.visible(query, &keys)).filter_map(
            move |key| {
                let term = self.bias.map_or(0.0, |bias| bias.from(head, query, key)[0]);
                if term == f32::NEG_INFINITY
                    || self.mask.is_some_and(|mask| mask.from(head, query, key)[0] == 0)
                {
                    return None;
                }
                let product = dot(head.row(self.inputs.queries, query), key_head.row(self.inputs.keys, key));
                let weight =
                    (product * self.inputs.scale + term - log_sum).clamp(f32::NEG_INFINITY, 0.0).exp();
                Some((
                    key,
                    weight,
                    self.dropout(&mut [0.0], head, query, key).map_or(1.0, |factors| factors[0]),
                ))
            },
        )
    }
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(super) fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}
