//! From one loss per item to one number.

use std::marker::PhantomData;
use std::panic::Location;

use super::{Reduced, Totals};
use crate::DType;
use crate::shape::{Shape, StretchTo, check_broadcast};
use crate::tape::watch::{self, Event};
use crate::tensor::{DynTensor, Float, Tensor};

/// One loss for each item of the shape `S`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Losses<S, E = f32> {
    items: Items,
    /// What the items are made from, if each depends on the whole batch.
    totals: Option<Totals<Items>>,
    kind: PhantomData<fn() -> (S, E)>,
}

#[derive(Clone, Debug)]
pub(super) struct Items {
    pub values: DynTensor,
    /// What each item adds to the mean's divisor, unless that is 1 for all.
    pub shares: Option<DynTensor>,
}

impl From<DynTensor> for Items {
    fn from(values: DynTensor) -> Self {
        Self { values, shares: None }
    }
}

impl Items {
    #[track_caller]
    pub fn masked(self, keep: &DynTensor) -> Self {
        let keep = keep.broadcast_to(self.values.raw_dims());
        let shares = match self.shares {
            Some(shares) => keep.where_(&shares, 0.0),
            None => keep.cast(self.values.dtype()),
        };
        Self { values: keep.where_(&self.values, 0.0), shares: Some(shares) }
    }

    #[track_caller]
    fn times(self, factors: &DynTensor) -> Self {
        Self { values: self.values * factors, ..self }
    }

    #[track_caller]
    fn mean(&self) -> DynTensor {
        if self.shares.is_none() && self.values.raw_len() > 0 {
            return self.values.mean_all();
        }
        // A count in bf16 would be off.
        let dtype = self.values.dtype();
        let count = self.shares.as_ref().unwrap_or(&self.values);
        let count = if dtype.is_half() { count.cast(DType::F32).sum_all() } else { count.sum_all() };
        let loss = self.values.sum_all() / count.masked_fill(&count.eq(0.0), 1.0).cast(dtype);
        watch::tell(Event::Other(&Reduced::Mean { loss: loss.clone(), count, caller: Location::caller() }));
        loss
    }
}

impl<S: Shape, E: Float> Losses<S, E> {
    pub(super) fn wrap(items: impl Into<Items>) -> Self {
        Self { items: items.into(), totals: None, kind: PhantomData }
    }

    pub(super) fn of_totals(totals: Totals) -> Self {
        let totals = totals.then(Items::from);
        Self { items: totals.result(), totals: Some(totals), kind: PhantomData }
    }

    fn changed(self, items: Items, again: impl Fn(Items) -> Items + Send + Sync + 'static) -> Self {
        Self { items, totals: self.totals.map(|totals| totals.then(again)), kind: PhantomData }
    }

    /// Keeps only the items where `keep` is true. The others are 0, and the mean does not count them.
    ///
    /// Their targets must still be valid: a label in range, or a finite number.
    #[track_caller]
    pub fn mask<M: StretchTo<S>>(self, keep: &Tensor<M, bool>) -> Self {
        check_broadcast::<S, M>("mask", self.items.values.raw_dims(), keep.raw_dims());
        let (items, keep) = (self.items.clone().masked(&keep.inner), keep.inner.clone());
        self.changed(items, move |items| items.masked(&keep))
    }

    /// Multiplies each item by its factor. The mean's divisor stays as it was.
    #[track_caller]
    pub fn weight<W: StretchTo<S>>(self, factors: &Tensor<W, E>) -> Self {
        check_broadcast::<S, W>("weight", self.items.values.raw_dims(), factors.raw_dims());
        let (items, factors) = (self.items.clone().times(&factors.inner), factors.inner.clone());
        self.changed(items, move |items| items.times(&factors))
    }

    /// The mean of the items that count, or 0 if none does.
    #[track_caller]
    pub fn mean(&self) -> Tensor<(), E> {
        Tensor::wrap(match &self.totals {
            Some(totals) => totals.then(|items| items.mean()).loss(),
            None => self.items.mean(),
        })
    }

    /// The sum.
    #[track_caller]
    pub fn sum(&self) -> Tensor<(), E> {
        Tensor::wrap(match &self.totals {
            Some(totals) => totals.then(|items| items.values.sum_all()).loss(),
            None => self.items.values.sum_all(),
        })
    }

    /// Each item's loss.
    pub fn per_item(&self) -> Tensor<S, E> {
        Tensor::wrap(self.items.values.clone())
    }
}

/// Gives a loss of your own the same masks and reductions.
impl<S: Shape, E: Float> From<Tensor<S, E>> for Losses<S, E> {
    fn from(values: Tensor<S, E>) -> Self {
        Self::wrap(values.inner)
    }
}
