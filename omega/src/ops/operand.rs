//! The other side of an elementwise op: a tensor or a number.

use omega_kernels::ops::elementwise;
use omega_kernels::{Array, Element, Scalar};

use crate::shape::sealed::Seal;
use crate::shape::{Broadcast, Broadcasted, Shape, check_broadcast};
use crate::tensor::{DynTensor, Tensor};

/// A borrowed tensor or a number. Where a method takes `impl Into<DynOperand>`, pass either.
#[derive(Clone, Copy, Debug)]
pub struct DynOperand<'a> {
    pub(super) tensor: Option<&'a DynTensor>,
    pub(super) scalar: Option<Scalar>,
}

impl<'a> From<&'a DynTensor> for DynOperand<'a> {
    fn from(tensor: &'a DynTensor) -> Self {
        Self { tensor: Some(tensor), scalar: None }
    }
}

impl<T: Into<Scalar>> From<T> for DynOperand<'_> {
    fn from(number: T) -> Self {
        Self { tensor: None, scalar: Some(number.into()) }
    }
}

/// Joins an op's optional input to the number that stands in for it.
pub(super) fn kernel_operand(array: Option<&Array>, scalar: Option<Scalar>) -> elementwise::Operand<'_> {
    array.map_or(elementwise::Operand::Scalar(scalar.unwrap_or(Scalar::Int(0))), elementwise::Operand::Array)
}

/// A tensor, owned or borrowed, with elements of type `E`; or one such element.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a tensor of `{E}` nor a `{E}`")]
pub trait Operand<E> {
    #[doc(hidden)]
    const SEAL: Seal;

    /// The tensor's shape. A number has no axes.
    type Shape: Shape;

    #[doc(hidden)]
    fn operand(&self) -> DynOperand<'_>;
}

impl<E: Element> Operand<E> for E {
    const SEAL: Seal = Seal;

    type Shape = ();

    fn operand(&self) -> DynOperand<'_> {
        self.to_scalar().into()
    }
}

impl<S: Shape, E: Element> Operand<E> for Tensor<S, E> {
    const SEAL: Seal = Seal;

    type Shape = S;

    fn operand(&self) -> DynOperand<'_> {
        (&self.inner).into()
    }
}

impl<S: Shape, E: Element> Operand<E> for &Tensor<S, E> {
    const SEAL: Seal = Seal;

    type Shape = S;

    fn operand(&self) -> DynOperand<'_> {
        (&self.inner).into()
    }
}

/// The shape of an elementwise result of a tensor of shape `S` and the operand `O`.
pub(super) type Joint<S, O, E> = Broadcasted<S, <O as Operand<E>>::Shape>;

/// `other` without its type, once its named axes are known to agree with `dims`, the sizes of an `S`.
#[track_caller]
pub(super) fn beside<'a, S, E, O>(op: &str, dims: &[usize], other: &'a O) -> DynOperand<'a>
where
    S: Shape + Broadcast<O::Shape>,
    O: Operand<E>,
{
    let other = other.operand();
    check_broadcast::<S, O::Shape>(op, dims, other.tensor.map_or(&[], DynTensor::raw_dims));
    other
}
