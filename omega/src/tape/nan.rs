//! The opt-in search for the first NaN.

use omega_kernels::ops::elementwise::compare;
use omega_kernels::ops::functions::Comparison;
use omega_kernels::{Array, DType};

use super::KernelResult;
use super::node::Origin;
use super::watch::Ran;
use crate::error::OrPanic;
use crate::tensor::DynTensor;

#[track_caller]
fn has_nan(array: &Array) -> bool {
    let search = || -> KernelResult<bool> {
        Ok(compare(Comparison::NotEqual, array, array.into())?.to_vec::<bool>()?.contains(&true))
    };
    array.dtype().is_float() && array.dtype() != DType::Quantized && search().or_panic("the NaN check")
}

#[track_caller]
pub(super) fn check_output(Ran { name, inputs, .. }: &Ran<'_>, output: &Array) {
    if !has_nan(output) {
        return;
    }
    let shapes: Vec<_> = inputs.iter().flatten().map(|input| input.raw_dims()).collect();
    match inputs.iter().flatten().position(|input| has_nan(&input.array)) {
        Some(i) => panic!("{name}: input {i} of {shapes:?} already holds a NaN"),
        None => panic!("{name}: this op made the first NaN, from inputs of {shapes:?}"),
    }
}

#[track_caller]
pub(super) fn check_gradient(origin: &Origin, input: usize, grad: &DynTensor) {
    assert!(
        !has_nan(&grad.array),
        "backward: the gradient of `{}`, called at {}, made the first NaN, for input {input}",
        origin.op.name(),
        origin.caller
    );
}
