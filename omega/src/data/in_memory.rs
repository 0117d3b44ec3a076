//! Tensors as a data set.

use std::marker::PhantomData;

use super::{Dataset, Fingerprint, Samples};
use crate::shape::Shape;
use crate::{Batch, DynTensor, Element, Error, Result, Tensor, Tensors};

/// A tensor whose first axis is `Batch`, or a tuple of such tensors.
#[diagnostic::on_unimplemented(
    message = "the examples must lie along a first axis named `Batch`, but this is `{Self}`",
    note = "give that axis the name with `.rename(At::<0>, Batch)`"
)]
pub trait Rows: Tensors + Send + 'static {}

macro_rules! rows {
    ($([$($axis:ident)*])*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($axis: 'static,)* E: Element> Rows for Tensor<(Batch, $($axis,)*), E> where (Batch, $($axis,)*): Shape {}
    )*};
}

rows!([] [A] [A B] [A B C] [A B C D] [A B C D F]);
impl Rows for DynTensor {}
impl<A: Rows, B: Rows> Rows for (A, B) {}
impl<A: Rows, B: Rows, C: Rows> Rows for (A, B, C) {}
impl<A: Rows, B: Rows, C: Rows, D: Rows> Rows for (A, B, C, D) {}

/// Examples that are held as tensors, on any device: `InMemory::new((inputs, targets))`.
#[derive(Debug)]
pub struct InMemory<B> {
    tensors: Vec<DynTensor>,
    batch: PhantomData<fn() -> B>,
}

impl<B: Rows> InMemory<B> {
    /// Takes one big batch. Its tensors must have the same number of rows.
    pub fn new(all: B) -> Result<Self> {
        let tensors: Vec<_> = all.to_list().iter().map(DynTensor::detach).collect();
        let rows = |tensor: &DynTensor| tensor.dims().first().copied();
        if tensors.iter().any(|tensor| rows(tensor).is_none() || rows(tensor) != rows(&tensors[0])) {
            let dims: Vec<_> = tensors.iter().map(DynTensor::dims).collect();
            return Err(Error::Invalid(format!(
                "the tensors of a data set must have the same number of rows, but are {dims:?}"
            )));
        }
        Ok(Self { tensors, batch: PhantomData })
    }

    /// Every example, as one batch.
    pub fn all(&self) -> B {
        B::assemble(&mut self.tensors.iter().cloned())
    }
}

impl<B> Clone for InMemory<B> {
    fn clone(&self) -> Self {
        Self { tensors: self.tensors.clone(), batch: PhantomData }
    }
}

impl<B: Rows> Dataset for InMemory<B> {
    type Batch = B;

    fn len(&self) -> usize {
        self.tensors[0].size(0)
    }

    fn batch(&self, samples: &Samples) -> Result<B> {
        Ok(B::assemble(&mut pick(&self.tensors, samples.rows())?.into_iter()))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        fingerprint(&self.tensors, rows, into);
    }
}

fn pick(tensors: &[DynTensor], rows: &[usize]) -> Result<Vec<DynTensor>> {
    let position = |&row| u32::try_from(row).expect("a tensor's rows are numbered in 32 bits");
    let positions = DynTensor::from_vec(rows.iter().map(position).collect(), &[rows.len()])?;
    Ok(tensors.iter().map(|tensor| tensor.index_select(0, &positions.to(tensor.device()))).collect())
}

fn fingerprint(tensors: &[DynTensor], rows: &[usize], into: &mut Fingerprint) {
    /// About how many values are copied at a time.
    const BLOCK: usize = 1 << 18;
    let per_row = tensors.iter().map(|tensor| tensor.len() / tensor.size(0).max(1)).sum::<usize>();
    for block in rows.chunks(BLOCK.div_ceil(per_row.max(1))) {
        pick(tensors, block).iter().flatten().for_each(|tensor| into.tensor(tensor));
    }
}
