//! Norms over the channels and places of each example.

use crate::error::OrPanic;
use crate::tensor::DynTensor;

impl DynTensor {
    /// Gives each of `groups` runs of channels mean 0 and variance 1, in each example of `[batch, channels, ..]`.
    /// Then multiplies each channel by its `weight` and adds its `bias`.
    #[must_use]
    #[track_caller]
    pub fn group_norm(
        &self,
        groups: usize,
        weight: Option<&Self>,
        bias: Option<&Self>,
        epsilon: f32,
    ) -> Self {
        self.grouped_norm("group_norm", groups, [weight, bias], epsilon)
    }

    /// [`group_norm`](Self::group_norm) with a group for each channel.
    #[must_use]
    #[track_caller]
    pub fn instance_norm(&self, weight: Option<&Self>, bias: Option<&Self>, epsilon: f32) -> Self {
        assert!(
            self.rank() > 2,
            "instance_norm: the input {:?} needs an axis after its channels",
            self.raw_dims()
        );
        self.grouped_norm("instance_norm", self.raw_size(1).max(1), [weight, bias], epsilon)
    }

    #[track_caller]
    fn grouped_norm(
        &self,
        op: &str,
        groups: usize,
        [weight, bias]: [Option<&Self>; 2],
        epsilon: f32,
    ) -> Self {
        self.array.check_axis(1).or_panic(op);
        let dims = self.raw_dims();
        assert!(
            groups > 0 && dims[1].is_multiple_of(groups),
            "{op}: cannot divide the channels of {dims:?} among {groups} groups"
        );
        let (weight, bias) =
            (self.channel_values(op, "weight", weight), self.channel_values(op, "bias", bias));
        let rows = self.reshape(&[dims[0], groups, dims[1..].iter().product::<usize>() / groups]);
        rows.layer_norm(None, None, epsilon).reshape(dims).affine(weight.as_ref(), bias.as_ref())
    }

    /// `values`, which must have one element per channel of this tensor, shaped to broadcast with it.
    #[track_caller]
    pub(super) fn channel_values(&self, op: &str, role: &str, values: Option<&Self>) -> Option<Self> {
        let values = values?;
        assert!(
            values.raw_dims() == &self.raw_dims()[1..2],
            "{op}: the {role} must have the shape [{}], but has {:?}",
            self.raw_size(1),
            values.raw_dims()
        );
        Some(values.per_channel(self.rank()))
    }
}
