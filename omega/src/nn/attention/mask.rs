//! Which keys a query may see.

use std::marker::PhantomData;

use super::KvCache;
use crate::shape::{Extent, Shape, StretchTo, check_broadcast};
use crate::{Ctx, DynTensor, Tensor};

/// Which keys each query of a batch may see. True means visible, unlike in PyTorch's `MultiheadAttention`.
#[derive(Clone, Debug)]
pub struct AttentionMask<B, Queries, Keys> {
    /// `[batch, queries, keys]`, with 1 for an axis that broadcasts.
    visible: DynTensor,
    broadcasts: [bool; 3],
    axes: PhantomData<fn(B, Queries, Keys)>,
}

impl<B: Extent, Queries: Extent, Keys: Extent> AttentionMask<B, Queries, Keys> {
    /// Every query sees the keys where `visible` is true, such as those that are not padding.
    #[track_caller]
    pub fn visible_keys(visible: &Tensor<(B, Keys), bool>) -> Self {
        Self { visible: visible.as_dyn().unsqueeze(1), broadcasts: [false, true, false], axes: PhantomData }
    }

    /// A query sees a key where `visible`, `[queries, keys]` or `[batch, queries, keys]`, is true.
    #[track_caller]
    pub fn visible_pairs<S: StretchTo<(B, Queries, Keys)>>(visible: &Tensor<S, bool>) -> Self {
        let (mut dims, mut broadcasts) = ([1; 3], [true; 3]);
        for (axis, (&size, expr)) in (3 - S::RANK..).zip(visible.raw_dims().iter().zip(<S as Shape>::EXPRS)) {
            (dims[axis], broadcasts[axis]) = (size, expr.is_one());
        }
        Self { visible: visible.as_dyn().reshape(&dims), broadcasts, axes: PhantomData }
    }

    /// Shows only what both masks show.
    #[must_use]
    #[track_caller]
    pub fn and(&self, other: &Self) -> Self {
        let sizes = |mask: &Self, or: &Self| -> [usize; 3] {
            std::array::from_fn(|i| if mask.broadcasts[i] { or } else { mask }.visible.raw_size(i))
        };
        check_broadcast::<(B, Queries, Keys), (B, Queries, Keys)>(
            "and",
            &sizes(self, other),
            &sizes(other, self),
        );
        let broadcasts = std::array::from_fn(|i| self.broadcasts[i] && other.broadcasts[i]);
        Self { visible: self.visible.and(&other.visible), broadcasts, axes: PhantomData }
    }

    /// [`checked`](Self::checked) in self-attention.
    #[track_caller]
    pub(in crate::nn) fn for_self(
        mask: Option<&Self>,
        x: &DynTensor,
        cache: Option<&KvCache>,
        cx: &Ctx,
    ) -> Option<DynTensor> {
        Self::checked(mask, x, cache.map_or(cx.position(), KvCache::len) + x.raw_size(1))
    }

    /// The mask for every head, once it is known to fit the queries `x` and this many keys.
    #[track_caller]
    pub(in crate::nn) fn checked(mask: Option<&Self>, x: &DynTensor, keys: usize) -> Option<DynTensor> {
        let Self { visible, broadcasts, .. } = mask?;
        let (wanted, own) = ([x.raw_size(0), x.raw_size(1), keys], visible.raw_dims());
        assert!(
            (0..3).all(|i| broadcasts[i] || own[i] == wanted[i]),
            "attention: the mask is {own:?}, but the batch, queries and keys are {wanted:?}"
        );
        Some(visible.unsqueeze(1))
    }
}
