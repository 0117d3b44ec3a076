//! Which keys a query may see, and what is added to their scores.

use std::marker::PhantomData;

use super::KvCache;
use crate::ops::Masks;
use crate::shape::{Extent, Shape, StretchTo, check_broadcast};
use crate::{Ctx, DynTensor, Tensor};

/// Which keys each query of a batch may see, and a bias on their scores. True means visible, unlike in PyTorch's
/// `MultiheadAttention`.
#[derive(Clone, Debug)]
pub struct AttentionMask<B, Queries, Keys> {
    visible: Option<Pairs>,
    bias: Option<Pairs>,
    axes: PhantomData<fn(B, Queries, Keys)>,
}

#[derive(Clone, Debug)]
struct Pairs {
    /// `[batch, heads, queries, keys]`, with 1 for an axis that broadcasts.
    values: DynTensor,
    /// Whether the batch, the queries and the keys do.
    broadcasts: [bool; 3],
}

impl Pairs {
    fn sizes(&self) -> [usize; 3] {
        [0, 2, 3].map(|axis| self.values.raw_size(axis))
    }

    #[track_caller]
    fn fitting(&self, wanted: [usize; 3], role: &str) -> &DynTensor {
        let own = self.sizes();
        assert!(
            (0..3).all(|i| self.broadcasts[i] || own[i] == wanted[i]),
            "attention: the {role} is {own:?}, but the batch, queries and keys are {wanted:?}"
        );
        &self.values
    }
}

impl<B: Extent, Queries: Extent, Keys: Extent> AttentionMask<B, Queries, Keys> {
    /// Every query sees the keys where `visible` is true, such as those that are not padding.
    #[track_caller]
    pub fn visible_keys(visible: &Tensor<(B, Keys), bool>) -> Self {
        let values = visible.as_dyn().unsqueeze(1).unsqueeze(1);
        Self {
            visible: Some(Pairs { values, broadcasts: [false, true, false] }),
            bias: None,
            axes: PhantomData,
        }
    }

    /// A query sees a key where `visible`, `[queries, keys]` or `[batch, queries, keys]`, is true.
    #[track_caller]
    pub fn visible_pairs<S: StretchTo<(B, Queries, Keys)>>(visible: &Tensor<S, bool>) -> Self {
        let (mut dims, mut broadcasts) = ([1; 3], [true; 3]);
        for (axis, (&size, expr)) in (3 - S::RANK..).zip(visible.raw_dims().iter().zip(<S as Shape>::EXPRS)) {
            (dims[axis], broadcasts[axis]) = (size, expr.is_one());
        }
        let values = visible.as_dyn().reshape(&dims).unsqueeze(1);
        Self { visible: Some(Pairs { values, broadcasts }), bias: None, axes: PhantomData }
    }

    /// Adds `bias`, `[batch, heads, queries, keys]` with `One` for an axis that broadcasts, to the scaled scores, as
    /// for ALiBi or relative positions. It takes a gradient. Minus infinity hides a key.
    pub fn bias<Items: Extent, Heads: Extent, Rows: Extent, Columns: Extent>(
        bias: &Tensor<(Items, Heads, Rows, Columns)>,
    ) -> Self
    where
        (Items, Rows, Columns): StretchTo<(B, Queries, Keys)>,
    {
        let broadcasts = std::array::from_fn(|i| <(Items, Rows, Columns) as Shape>::EXPRS[i].is_one());
        Self {
            visible: None,
            bias: Some(Pairs { values: bias.as_dyn().clone(), broadcasts }),
            axes: PhantomData,
        }
    }

    /// Shows only what both masks show, and adds their biases.
    #[must_use]
    #[track_caller]
    pub fn and(&self, other: &Self) -> Self {
        let visible = Self::combined([&self.visible, &other.visible], true);
        Self { visible, bias: Self::combined([&self.bias, &other.bias], false), axes: PhantomData }
    }

    #[track_caller]
    fn combined(both: [&Option<Pairs>; 2], are_masks: bool) -> Option<Pairs> {
        let [Some(first), Some(second)] = both else { return both.into_iter().flatten().next().cloned() };
        let sizes = |pairs: &Pairs, or: &Pairs| -> [usize; 3] {
            std::array::from_fn(|i| if pairs.broadcasts[i] { or } else { pairs }.sizes()[i])
        };
        check_broadcast::<(B, Queries, Keys), (B, Queries, Keys)>(
            "and",
            &sizes(first, second),
            &sizes(second, first),
        );
        let values =
            if are_masks { first.values.and(&second.values) } else { &first.values + &second.values };
        Some(Pairs {
            values,
            broadcasts: std::array::from_fn(|i| first.broadcasts[i] && second.broadcasts[i]),
        })
    }

    /// [`checked`](Self::checked) in self-attention.
    #[track_caller]
    pub(in crate::nn) fn for_self<'a>(
        mask: Option<&'a Self>,
        x: &DynTensor,
        cache: Option<&KvCache>,
        cx: &Ctx,
    ) -> Masks<'a> {
        // Rows that share a pass have no position in common, so it is asked for only if it is needed.
        let earlier = mask.map_or(0, |_| cache.map_or_else(|| cx.position(), KvCache::len));
        Self::checked(mask, x, earlier + x.raw_size(1))
    }

    /// The mask and the bias, once they are known to fit the queries `x` and this many keys.
    #[track_caller]
    pub(in crate::nn) fn checked<'a>(mask: Option<&'a Self>, x: &DynTensor, keys: usize) -> Masks<'a> {
        let (mut masks, wanted) = (Masks::default(), [x.raw_size(0), x.raw_size(1), keys]);
        if let Some(Self { visible: Some(visible), .. }) = mask {
            masks.visible = Some(visible.fitting(wanted, "mask"));
        }
        if let Some(Self { bias: Some(bias), .. }) = mask {
            masks.bias = Some(bias.fitting(wanted, "bias"));
        }
        masks
    }
}
