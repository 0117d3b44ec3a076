//! Tensors as a data set.

use std::marker::PhantomData;

use super::{Dataset, Fingerprint, Samples};
use crate::tensor::{Rows, leaves};
use crate::{DynTensor, Error, Result};

/// Examples that are held as tensors, on any device: `InMemory::new((inputs, targets))`.
#[derive(Debug)]
pub struct InMemory<B> {
    rows: usize,
    tensors: Vec<DynTensor>,
    batch: PhantomData<fn() -> B>,
}

impl<B: Rows> InMemory<B> {
    /// Takes one big batch. Its tensors must have the same number of rows.
    pub fn new(all: B) -> Result<Self> {
        let tensors = leaves(&all);
        let rows = |tensor: &DynTensor| tensor.dims().first().copied();
        if tensors.is_empty()
            || tensors.iter().any(|tensor| rows(tensor).is_none() || rows(tensor) != rows(&tensors[0]))
        {
            let dims: Vec<_> = tensors.iter().map(DynTensor::dims).collect();
            return Err(Error::Invalid(format!(
                "the tensors of a data set must have the same number of rows, but are {dims:?}"
            )));
        }
        Ok(Self {
            rows: tensors[0].size(0),
            tensors: all.to_list().iter().map(DynTensor::detach).collect(),
            batch: PhantomData,
        })
    }

    /// Every example, as one batch.
    pub fn all(&self) -> B {
        B::assemble(&mut self.tensors.iter().cloned())
    }
}

impl<B> Clone for InMemory<B> {
    fn clone(&self) -> Self {
        Self { tensors: self.tensors.clone(), ..*self }
    }
}

impl<B: Rows> Dataset for InMemory<B> {
    type Batch = B;

    fn len(&self) -> usize {
        self.rows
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
    let picked = |tensor: &DynTensor| match tensor.is_placeholder() {
        true => tensor.clone(),
        false => tensor.index_select(0, &positions.to(tensor.device())),
    };
    Ok(tensors.iter().map(picked).collect())
}

fn fingerprint(tensors: &[DynTensor], rows: &[usize], into: &mut Fingerprint) {
    /// About how many values are copied at a time.
    const BLOCK: usize = 1 << 18;
    let per_row = tensors.iter().map(|tensor| tensor.len() / tensor.size(0).max(1)).sum::<usize>();
    for block in rows.chunks(BLOCK.div_ceil(per_row.max(1))) {
        pick(tensors, block).iter().flatten().for_each(|tensor| into.tensor(tensor));
    }
}
