//! Laying several parameters' gradients end to end, so that they travel as one message.

use omega_kernels::ops::moves::concat;
use omega_kernels::{Array, DType, Device, Dims};

use crate::module::{DynParam, State};
use crate::tape::LeafId;
use crate::{DynTensor, Gradients, Result};

/// Parameters whose gradients are reduced together.
pub(super) struct Bucket {
    /// What messages call it.
    pub label: String,
    pub places: Vec<Place>,
}

/// One parameter of a bucket.
pub(super) struct Place {
    pub leaf: LeafId,
    device: Device,
    /// The parameter's axes from outermost to innermost. A gradient that keeps them so is never transposed.
    order: Dims,
    /// The sizes in that order.
    dims: Dims,
}

impl Place {
    fn new(param: &DynParam) -> Self {
        let value = State::Param(param).stored().array;
        let order = value.memory_order();
        let dims = order.iter().map(|&axis| value.dims()[axis]).collect();
        Self { leaf: param.leaf().id(), device: value.device(), order, dims }
    }

    fn len(&self) -> usize {
        self.dims.iter().product()
    }
}

impl Bucket {
    /// Cuts `params` into runs of at most `bytes`. One that is larger has a bucket to itself.
    pub fn fill<'a>(params: impl Iterator<Item = &'a DynParam>, bytes: usize) -> Vec<Self> {
        let (mut runs, mut used): (Vec<Vec<Place>>, _) = (Vec::new(), 0);
        for place in params.map(Place::new) {
            let size = place.len() * size_of::<f32>();
            used += size;
            match runs.last_mut() {
                Some(run) if used <= bytes => run.push(place),
                _ => {
                    runs.push(vec![place]);
                    used = size;
                }
            }
        }
        let count = runs.len();
        let bucket = |(at, places): (usize, Vec<Place>)| {
            let len: usize = places.iter().map(Place::len).sum();
            Self {
                label: format!("the sum of gradients, bucket {} of {count} ({len} numbers)", at + 1),
                places,
            }
        };
        runs.into_iter().enumerate().map(bucket).collect()
    }

    /// The gradients as one row, with zeros for those that are missing.
    pub fn pack(&self, grads: Vec<Option<DynTensor>>) -> Result<Row> {
        let present = grads.iter().map(|grad| u8::from(grad.is_some())).collect();
        let device = self.places[0].device;
        let flatten = |(place, grad): (&Place, Option<DynTensor>)| match grad {
            Some(grad) => grad.array.permute(&place.order)?.reshape(&[place.len()])?.to_device(device),
            None => Array::full(&[place.len()], 0.0f32.into(), DType::F32, device),
        };
        let parts = self.places.iter().zip(grads).map(flatten).collect::<Result<Vec<_>, _>>()?;
        let values = match &parts[..] {
            [only] => only.contiguous()?,
            _ => concat(&parts.iter().collect::<Vec<_>>(), 0)?,
        };
        Ok(Row { values, present })
    }

    /// Puts the gradients that are present into `grads`, as views of the row.
    pub fn unpack(&self, row: &Row, grads: &mut Gradients) -> Result<()> {
        let mut start = 0;
        for (place, &present) in self.places.iter().zip(&row.present) {
            if present != 0 {
                let mut back = place.order.clone();
                place.order.iter().enumerate().for_each(|(at, &axis)| back[axis] = at);
                let grad = row.values.narrow(0, start, place.len())?.reshape(&place.dims)?.permute(&back)?;
                grads.insert(place.leaf, DynTensor::from_array(grad.to_device(place.device)?));
            }
            start += place.len();
        }
        Ok(())
    }
}

/// A bucket's gradients, from one replica or summed.
pub(super) struct Row {
    pub values: Array,
    /// For each parameter, 1 if it has a gradient.
    pub present: Vec<u8>,
}
