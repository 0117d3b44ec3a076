//! Padding that continues a tensor's own values.

use crate::error::OrPanic;
use crate::tensor::DynTensor;

impl DynTensor {
    /// Extends `axis` with its mirror image, which leaves out the end itself: `1 2 3` to `3 2 1 2 3 2`.
    #[must_use]
    #[track_caller]
    pub fn pad_reflect(&self, axis: usize, before: usize, after: usize) -> Self {
        self.array.check_axis(axis).or_panic("pad_reflect");
        let len = self.raw_size(axis);
        assert!(
            before.max(after) < len,
            "pad_reflect: the padding of {before} and {after} must be less than axis {axis} of {:?}",
            self.raw_dims()
        );
        let head = self.narrow(axis, 1, before).flip(axis);
        Self::concat(&[&head, self, &self.narrow(axis, len - 1 - after, after).flip(axis)], axis)
    }

    /// Extends `axis` with copies of its ends: `1 2 3` to `1 1 1 2 3 3`.
    #[must_use]
    #[track_caller]
    pub fn pad_replicate(&self, axis: usize, before: usize, after: usize) -> Self {
        self.array.check_axis(axis).or_panic("pad_replicate");
        let len = self.raw_size(axis);
        assert!(len > 0, "pad_replicate: axis {axis} of {:?} has no end to copy", self.raw_dims());
        let head = self.narrow(axis, 0, 1).repeat(axis, before);
        Self::concat(&[&head, self, &self.narrow(axis, len - 1, 1).repeat(axis, after)], axis)
    }
}
