//! Losses that are a function of sums over the batch.

use std::panic::Location;
use std::sync::Arc;

use crate::Tensors;
use crate::tape::watch::{self, Event};
use crate::tensor::{DynTensor, Float, Tensor};

/// Gives `loss(totals)`, where each of `totals` is a sum over the batch's examples.
///
/// A [trainer](crate::train::Trainer) adds the totals up over accumulated batches, replicas and the batches of an
/// evaluation before it calls `loss`, so the result is that of one large batch. A mean needs no such help.
///
/// ```
/// use omega::loss::from_totals;
/// use omega::prelude::*;
///
/// let (chosen, wanted) = (Tensor::from([0.5f32, 1.0]), Tensor::from([0.0f32, 1.0]));
/// let totals = ((&chosen * &wanted).sum_all(), chosen.sum_all() + wanted.sum_all());
/// let soft_iou = from_totals(totals, |(both, sum)| 1.0 - &both / (sum - &both));
/// assert!((soft_iou.item() - 1.0 / 3.0).abs() < 1e-6);
/// ```
pub fn from_totals<T: Tensors, E: Float>(
    totals: T,
    loss: impl Fn(T) -> Tensor<(), E> + Send + Sync + 'static,
) -> Tensor<(), E> {
    let formula = move |totals: &[DynTensor]| loss(T::assemble(&mut totals.iter().cloned())).inner;
    Tensor::wrap(Totals { values: totals.to_list(), formula: Arc::new(formula) }.loss())
}

/// Sums over a batch, and what makes a `T` of them.
#[derive(Clone)]
pub(crate) struct Totals<T = DynTensor> {
    pub values: Vec<DynTensor>,
    #[expect(clippy::type_complexity, reason = "it is named once")]
    pub formula: Arc<dyn Fn(&[DynTensor]) -> T + Send + Sync>,
}

crate::debug::partial_debug!([T] Totals<T> { values });

impl<T: 'static> Totals<T> {
    /// The same totals, with `next` applied to what they make.
    pub fn then<U>(&self, next: impl Fn(T) -> U + Send + Sync + 'static) -> Totals<U> {
        let first = Arc::clone(&self.formula);
        Totals { values: self.values.clone(), formula: Arc::new(move |values| next(first(values))) }
    }

    pub fn result(&self) -> T {
        (self.formula)(&self.values)
    }
}

impl Totals {
    /// The result, made known to a trainer that watches.
    pub fn loss(self) -> DynTensor {
        let loss = self.result();
        watch::tell(Event::Other(&Reduced::OfTotals { loss: loss.clone(), totals: self }));
        loss
    }
}

/// What a loss tells a watching trainer about how it came to one number.
pub(crate) enum Reduced {
    /// It has divided by `count`, or by 1 if that is 0.
    Mean {
        loss: DynTensor,
        count: DynTensor,
        caller: &'static Location<'static>,
    },
    OfTotals {
        loss: DynTensor,
        totals: Totals,
    },
}
