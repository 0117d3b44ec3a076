//! The tensor whose shape and element type the compiler checks.

use std::marker::PhantomData;

use omega_kernels::{Device, Element, Precision, bf16};

use super::DynTensor;
use crate::error::{Error, Result};
use crate::shape::{Named, Select, Shape};

/// A tensor of shape `S` with elements of type `E`.
///
/// ```
/// use omega::{Batch, Last, Tensor, shape};
///
/// let x = Tensor::<shape![Batch, 3]>::from_vec(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[2])?;
/// let centred = &x - x.mean_keep(Last);
/// assert_eq!(centred.to_vec(), [-1.0, 0.0, 1.0, -1.0, 0.0, 1.0]);
/// # Ok::<(), omega::Error>(())
/// ```
///
/// Where a function takes `named`, that gives the size of each named axis, in order. Clones and views share
/// their values, and no write shows through another tensor.
#[repr(transparent)]
pub struct Tensor<S, E = f32> {
    pub(crate) inner: DynTensor,
    kind: PhantomData<fn() -> (S, E)>,
}

/// An element type that has gradients: `f32`, `f64` or `bf16`.
#[diagnostic::on_unimplemented(
    message = "this op needs a float tensor, but this one holds `{Self}`",
    note = "convert it with `.cast::<f32>()`"
)]
pub trait Float: Summable {}
impl Float for f32 {}
impl Float for f64 {}
impl Float for bf16 {}

/// An element type that is wide enough to hold a sum: any but `bool` and `u8`.
#[diagnostic::on_unimplemented(
    message = "a sum of `{Self}` does not fit in a `{Self}`",
    note = "convert the tensor with `.cast::<u32>()` or `.cast::<f32>()`"
)]
pub trait Summable: Element {}
impl Summable for f32 {}
impl Summable for f64 {}
impl Summable for bf16 {}
impl Summable for u32 {}
impl Summable for i64 {}

impl<S, E> Clone for Tensor<S, E> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), kind: PhantomData }
    }
}

impl DynTensor {
    /// Gives the tensor a type, if it has that shape and those elements.
    pub fn into_typed<S: Shape, E: Element>(self) -> Result<Tensor<S, E>> {
        if S::fits(self.raw_dims()) && self.dtype() == E::DTYPE {
            return Ok(Tensor::wrap(self));
        }
        let (dims, dtype) = (self.dims(), self.dtype());
        Err(Error::Invalid(format!(
            "expected {} of {}, but found {dims:?} of {dtype}",
            S::describe(),
            E::DTYPE
        )))
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// For results whose type follows from the shape rules.
    #[inline]
    #[track_caller]
    pub(crate) fn wrap(inner: DynTensor) -> Self {
        debug_assert!(
            S::fits(inner.raw_dims()) && inner.dtype() == E::DTYPE,
            "{:?} is not {} of {}",
            inner.array,
            S::describe(),
            E::DTYPE
        );
        Self { inner, kind: PhantomData }
    }

    /// A tensor of `values` on the CPU, with the last axis changing fastest.
    pub fn from_vec(values: Vec<E>, named: &[usize]) -> Result<Self> {
        Self::from_slice(&values, named, Device::CPU)
    }

    /// A tensor of `values` on `device`, with the last axis changing fastest.
    pub fn from_slice(values: &[E], named: &[usize], device: Device) -> Result<Self> {
        let dims = S::dims_from(named).map_err(Error::Invalid)?;
        DynTensor::from_slice(values, &dims, device).map(Self::wrap)
    }

    /// Forgets the type.
    #[inline]
    pub fn into_dyn(self) -> DynTensor {
        self.inner
    }

    /// This tensor without its type.
    #[inline]
    pub fn as_dyn(&self) -> &DynTensor {
        &self.inner
    }

    /// The size of each axis.
    #[inline]
    #[track_caller]
    pub fn dims(&self) -> &[usize] {
        self.inner.dims()
    }

    /// The size of one axis: `x.size(Batch)`.
    #[track_caller]
    pub fn size<By, I>(&self, _axis: By) -> usize
    where
        S: Select<By, I>,
    {
        self.inner.size(S::INDEX)
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        S::RANK
    }

    /// The number of elements.
    #[track_caller]
    pub fn len(&self) -> usize {
        self.inner.len()
    }

    /// Whether some axis has size 0.
    #[track_caller]
    pub fn is_empty(&self) -> bool {
        self.inner.is_empty()
    }

    /// See [`DynTensor::raw_dims`].
    #[inline]
    pub fn raw_dims(&self) -> &[usize] {
        self.inner.raw_dims()
    }

    /// One of the [`raw_dims`](Self::raw_dims).
    pub fn raw_size<By, I>(&self, _axis: By) -> usize
    where
        S: Select<By, I>,
    {
        self.raw_dims()[S::INDEX]
    }

    /// Where the values are.
    pub fn device(&self) -> Device {
        self.inner.device()
    }

    /// See [`DynTensor::with_precision`].
    #[must_use]
    pub fn with_precision(self, precision: Precision) -> Self {
        Self::wrap(self.inner.with_precision(precision))
    }

    /// See [`DynTensor::with_nan_check`].
    #[must_use]
    pub fn with_nan_check(self) -> Self {
        Self::wrap(self.inner.with_nan_check())
    }

    /// The values, with the last axis changing fastest. This waits for the device.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<E> {
        self.inner.to_vec()
    }

    /// Gives an axis a name in place of its fixed size or its old name: `x.rename(At::<0>, Batch)`.
    pub fn rename<Name: Named, By, I>(&self, _axis: By, _name: Name) -> Tensor<S::With<Name>, E>
    where
        S: Select<By, I>,
    {
        Tensor::wrap(self.inner.clone())
    }
}

impl<E: Element> Tensor<(), E> {
    /// A tensor with no axes, on the CPU.
    pub fn scalar(value: E) -> Self {
        Self::full(&[], value)
    }

    /// The value. This waits for the device.
    #[track_caller]
    pub fn item(&self) -> E {
        self.inner.item()
    }
}

impl<S, E> From<Tensor<S, E>> for DynTensor {
    fn from(tensor: Tensor<S, E>) -> Self {
        tensor.inner
    }
}
