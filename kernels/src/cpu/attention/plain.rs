//! Attention one query and one key at a time, for results that came out NaN or infinite.
//!
//! The blocked passes multiply a hidden key by a weight of zero, which does not hide a NaN. These skip it.

use super::{Head, Problem};
use std::ops::Range;

impl Problem<'_> {
    pub(super) fn hides_keys(&self) -> bool {
        self.inputs.causal || self.mask.is_some()
    }

    /// Those of `keys` that `query` may see, each with its weight.
    pub(super) fn visible_weights(
        &self,
        head: Head,
        query: usize,
        keys: Range<usize>,
        log_sum: f32,
    ) -> impl Iterator<Item = (usize, f32)> {
        let key_head = Head { index: head.index / self.group, ..head };
        let is_visible = move |&key: &usize| {
            self.mask.is_none_or(|(mask, strides)| {
                let place = [head.item, head.index, query, key];
                mask[place.iter().zip(strides).map(|(at, stride)| at * stride).sum::<usize>()] != 0
            })
        };
        (keys.start..keys.start + self.visible(query, &keys)).filter(is_visible).map(move |key| {
            let product = dot(head.row(self.inputs.queries, query), key_head.row(self.inputs.keys, key));
            (key, (product * self.inputs.scale - log_sum).clamp(f32::NEG_INFINITY, 0.0).exp())
        })
    }
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(super) fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}
