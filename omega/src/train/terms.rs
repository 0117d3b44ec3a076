//! A loss as a sum of terms, each with its weight among the parts of a batch.

use std::panic::Location;
use std::sync::Arc;

use crate::loss::Totals;
use crate::{DType, DynTensor};

/// One summand of a loss: `factor` times `value`.
#[derive(Clone)]
pub(super) struct Term {
    pub value: DynTensor,
    pub factor: f64,
    pub weight: Weight,
}

/// How the values that a term has in several parts make that of the whole batch.
#[derive(Clone)]
pub(super) enum Weight {
    /// Nothing is known of it, so it is taken for a mean over the examples.
    Examples,
    /// It is a mean.
    Count(Count),
    /// It is a function of sums over the batch.
    Totals(Totals),
}

/// How many things a mean is of: `number` times `tensor`, which stays on its device until it is needed.
#[derive(Clone)]
pub(super) struct Count {
    pub number: f64,
    pub tensor: Option<DynTensor>,
    /// The mean divides by this if the count is less, as `sum / count.maximum(1.0)` does.
    pub floor: f64,
    /// The line that took the mean or the sum.
    pub line: &'static Location<'static>,
}

impl Count {
    pub fn new(number: f64, tensor: Option<DynTensor>, line: &'static Location<'static>) -> Self {
        Self { number, tensor, floor: 0.0, line }
    }

    /// The count as a scalar on the device of `like`. It is `f32`, unless that is `f64`.
    pub fn beside(&self, like: &DynTensor) -> DynTensor {
        let dtype = if like.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        match &self.tensor {
            Some(tensor) => tensor.reshape(&[]).cast(dtype).to(like.device()) * self.number,
            None => DynTensor::full(&[], self.number, dtype, like.device()),
        }
    }
}

impl Term {
    pub fn new(value: &DynTensor, weight: Weight) -> Self {
        Self { value: value.clone(), factor: 1.0, weight }
    }

    /// The totals whose formula gives this term, factor included, in a part of this many examples.
    pub fn totals(&self, examples: usize) -> Totals {
        let of_mean = |count: &Count| {
            let (floor, count) = (count.floor, count.beside(&self.value));
            let floored =
                move |count: &DynTensor| if floor > 0.0 { count.maximum(floor) } else { count.clone() };
            Totals {
                values: vec![self.value.cast(count.dtype()) * floored(&count), count],
                formula: Arc::new(move |totals| {
                    let divisor = floored(&totals[1]);
                    &totals[0] / divisor.masked_fill(&divisor.eq(0.0), 1.0)
                }),
            }
        };
        let totals = match &self.weight {
            Weight::Examples => of_mean(&Count::new(examples as f64, None, Location::caller())),
            Weight::Count(count) => of_mean(count),
            Weight::Totals(totals) => totals.clone(),
        };
        let factor = self.factor;
        totals.then(move |value| value * factor)
    }
}
