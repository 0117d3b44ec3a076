//! Rounding a model's matrices to blocks.

use std::collections::HashSet;

use omega_kernels::ops::quantized::quantize;

use super::{BlockFormat, DynParam, State};
use crate::{DType, DynTensor, Error, Result};

pub(super) fn all(params: Vec<(String, DynParam)>, format: BlockFormat) -> Result<()> {
    let adapters: Vec<_> = params.iter().filter_map(|(_, param)| param.adapter()).collect();
    let parts = adapters.iter().flat_map(|adapter| &adapter.parts);
    let factors: HashSet<_> =
        parts.flat_map(|part| [&part.down, &part.up].map(|factor| State::Param(factor).identity())).collect();
    let mut staged = Vec::new();
    for (name, param) in &params {
        let (state, stored) = (State::Param(param), State::Param(param).stored().array);
        let fits =
            matches!(stored.dims(), &[rows, columns] if format.matrix_bytes([rows, columns]) > Some(0));
        if fits && stored.dtype() != DType::Quantized && !factors.contains(&state.identity()) {
            let blocks = quantize(&stored, format).map_err(|error| match error.into() {
                Error::Invalid(problem) => Error::Invalid(format!("cannot quantise `{name}`: {problem}")),
                other => other,
            })?;
            staged.push((state, blocks));
        }
    }
    staged.into_iter().for_each(|(state, blocks)| state.store(DynTensor::from_array(blocks)));
    Ok(())
}
