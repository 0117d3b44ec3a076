//! Attention in ordinary ops, for what the kernel does not do: other types, narrower values and second derivatives.

use omega_kernels::{DType, Precision};

use super::{AttentionOptions, Masks};
use crate::error::OrPanic;
use crate::tensor::DynTensor;

impl AttentionOptions {
    #[track_caller]
    pub(super) fn plain(&self, [queries, keys, values]: [&DynTensor; 3], masks: Masks<'_>) -> DynTensor {
        let arrays = [queries, keys, values].map(|tensor| tensor.array.clone());
        let pairs = [masks.visible, masks.bias].map(|tensor| tensor.map(|tensor| &tensor.array));
        let checked = self.for_kernel(&arrays, pairs, Precision::F32);
        checked.check().or_panic("attention");
        let group = queries.raw_size(1) / keys.raw_size(1);
        let [keys, values] = [keys, values].map(|tensor| tensor.repeat_interleave(1, group));
        let dropped = |weights: DynTensor| {
            self.dropout.map_or(weights.clone(), |(rate, key)| weights.dropout(rate, key))
        };
        let Some(visible) = self.visible(queries, &keys, masks) else {
            return dropped((queries.matmul(&keys.transpose()) * checked.scale).softmax(3)).matmul(&values);
        };

        // A weight or a gradient of zero would not hide a NaN. So products take only the finite part of each factor,
        // and what the rest would give is added where it is visible.
        let finite = |x: &DynTensor| x.is_finite().where_(x, 0.0);
        let whole = queries.detach().matmul(&keys.detach().transpose());
        let products =
            finite(queries).matmul(&finite(&keys).transpose()) + whole.is_finite().where_(0.0, &whole);
        let scores = products * checked.scale;
        let scores = masks.bias.map_or(scores.clone(), |bias| &scores + bias);
        // A row that sees nothing stays finite through the softmax, and is zeroed after it.
        let blind = visible.cast(DType::U32).sum_keep(visible.rank() - 1).eq(0);
        let scores = visible.where_(&scores, f64::NEG_INFINITY).masked_fill(&blind, 0.0);
        let weights = dropped(visible.where_(&scores.softmax(3), 0.0));

        let is_reached = visible.cast(DType::F32).matmul(&values.is_finite().not().cast(DType::F32)).gt(0.0);
        let rest = is_reached.where_(&weights.detach().matmul(&values.detach()), 0.0);
        // Through the weights' sum, the rest spoils the gradients too.
        weights.matmul(&finite(&values)) + rest * weights.sum_keep(3)
    }

    /// Which keys each query sees, unless they all see all.
    #[track_caller]
    fn visible(&self, queries: &DynTensor, keys: &DynTensor, masks: Masks<'_>) -> Option<DynTensor> {
        if !self.causal && self.window.is_none() && masks.visible.is_none() && masks.bias.is_none() {
            return None;
        }
        let (rows, columns) = (queries.raw_size(2), keys.raw_size(2));
        for given in [masks.visible, masks.bias].into_iter().flatten() {
            let scores = [queries.raw_size(0), queries.raw_size(1), rows, columns];
            given.array.broadcast_to(&scores).or_panic("attention");
        }
        let own = columns as i64 - rows as i64;
        let up_to = |offset| DynTensor::lower_triangle(rows, columns, own + offset, queries.device());
        let window = self.reach();
        let earlier = up_to(if self.causal { 0 } else { window.map_or(i64::MAX / 2, |window| window - 1) });
        let others = [
            window.map(|window| up_to(-window).not()),
            masks.visible.cloned(),
            masks.bias.map(|bias| bias.ne(f64::NEG_INFINITY)),
        ];
        Some(others.iter().flatten().fold(earlier, |visible, other| visible.and(other)))
    }
}
