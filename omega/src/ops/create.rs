//! Tensors of constants and of evenly spaced values.

use omega_kernels::{Array, DType, Device, Element, Scalar};

use crate::error::OrPanic;
use crate::shape::{Dim, Shape};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply, as_one};
use crate::tensor::{DynTensor, Float, Tensor};

#[derive(Debug)]
struct Full {
    dims: omega_kernels::Dims,
    value: Scalar,
    dtype: DType,
    device: Device,
}

impl Op for Full {
    fn name(&self) -> &'static str {
        "full"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Full.with([self.value]))
    }

    fn forward(&self, _: &mut Forward<'_>) -> KernelResult<Array> {
        Array::full(&self.dims, self.value, self.dtype, self.device)
    }

    fn backward(&self, _: &Backward<'_>, _: &DynTensor) -> KernelResult<()> {
        Ok(())
    }
}

impl DynTensor {
    /// A tensor with `value` everywhere.
    #[track_caller]
    pub fn full(dims: &[usize], value: impl Into<Scalar>, dtype: DType, device: Device) -> Self {
        Self::filled(dims, value.into(), dtype, device)
    }

    #[track_caller]
    fn filled(dims: &[usize], value: Scalar, dtype: DType, device: Device) -> Self {
        apply(Full { dims: dims.into(), value, dtype, device }, &[])
    }

    /// A tensor of zeros.
    #[track_caller]
    pub fn zeros(dims: &[usize], dtype: DType, device: Device) -> Self {
        Self::full(dims, 0, dtype, device)
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones(dims: &[usize], dtype: DType, device: Device) -> Self {
        Self::full(dims, 1, dtype, device)
    }

    /// `value` everywhere, with this tensor's sizes, type and device.
    #[must_use]
    #[track_caller]
    pub fn full_like(&self, value: impl Into<Scalar>) -> Self {
        Self::full(self.raw_dims(), value, self.dtype(), self.device())
    }

    /// Zeros with this tensor's sizes, type and device.
    #[must_use]
    #[track_caller]
    pub fn zeros_like(&self) -> Self {
        self.full_like(0)
    }

    /// Ones with this tensor's sizes, type and device.
    #[must_use]
    #[track_caller]
    pub fn ones_like(&self) -> Self {
        self.full_like(1)
    }

    /// The numbers from 0 up to but not including `len`.
    #[track_caller]
    pub fn arange(len: usize, dtype: DType, device: Device) -> Self {
        if let Some(output) =
            as_one("arange", || OpKind::Arange.into(), &[], move |_| Self::arange(len, dtype, device))
        {
            return output;
        }
        // Computed where it is needed, so that a step on a GPU uploads nothing.
        (Self::ones(&[len], DType::I64, device).cumsum(0) - 1).cast(dtype)
    }

    /// `len` evenly spaced numbers from `start` to `end`, both included.
    #[track_caller]
    pub fn linspace(start: f64, end: f64, len: usize, dtype: DType, device: Device) -> Self {
        let share = Self::arange(len, DType::F64, device) / (len.max(2) - 1) as f64;
        ((1.0 - &share) * start + share * end).cast(dtype)
    }

    /// Ones on the main diagonal and zeros elsewhere.
    #[track_caller]
    pub fn eye(rows: usize, columns: usize, dtype: DType, device: Device) -> Self {
        let positions = |len| Self::arange(len, DType::I64, device);
        positions(rows).unsqueeze(1).eq(&positions(columns)).cast(dtype)
    }
}

/// These make tensors on the CPU; [`to`](Self::to) moves them. The `_like` forms stay on a tensor's device.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// A tensor with `value` everywhere.
    #[track_caller]
    pub fn full(named: &[usize], value: E) -> Self {
        Self::wrap(DynTensor::full(&S::dims_from(named).or_panic("full"), value, E::DTYPE, Device::CPU))
    }

    /// A tensor of zeros.
    #[track_caller]
    pub fn zeros(named: &[usize]) -> Self {
        Self::wrap(DynTensor::zeros(&S::dims_from(named).or_panic("zeros"), E::DTYPE, Device::CPU))
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones(named: &[usize]) -> Self {
        Self::wrap(DynTensor::ones(&S::dims_from(named).or_panic("ones"), E::DTYPE, Device::CPU))
    }

    /// `value` everywhere, with this tensor's sizes and device.
    #[must_use]
    #[track_caller]
    pub fn full_like(&self, value: E) -> Self {
        Self::wrap(self.inner.full_like(value))
    }

    /// Zeros with this tensor's sizes and device.
    #[must_use]
    #[track_caller]
    pub fn zeros_like(&self) -> Self {
        Self::wrap(self.inner.zeros_like())
    }

    /// Ones with this tensor's sizes and device.
    #[must_use]
    #[track_caller]
    pub fn ones_like(&self) -> Self {
        Self::wrap(self.inner.ones_like())
    }
}

impl<A: Dim, E: Element> Tensor<(A,), E> {
    /// 0, 1, 2 and so on, for the length of the axis.
    #[track_caller]
    pub fn arange(named: &[usize]) -> Self {
        Self::wrap(DynTensor::arange(<(A,)>::dims_from(named).or_panic("arange")[0], E::DTYPE, Device::CPU))
    }
}

impl<A: Dim, E: Float> Tensor<(A,), E> {
    /// Evenly spaced numbers from `start` to `end`, both included.
    #[track_caller]
    pub fn linspace(start: E, end: E, named: &[usize]) -> Self {
        let len = <(A,)>::dims_from(named).or_panic("linspace")[0];
        let [start, end] = [start, end].map(|bound| f64::from_scalar(bound.to_scalar()));
        Self::wrap(DynTensor::linspace(start, end, len, E::DTYPE, Device::CPU))
    }
}

impl<Rows: Dim, Columns: Dim, E: Element> Tensor<(Rows, Columns), E> {
    /// Ones on the main diagonal and zeros elsewhere.
    #[track_caller]
    pub fn eye(named: &[usize]) -> Self {
        let dims = <(Rows, Columns)>::dims_from(named).or_panic("eye");
        Self::wrap(DynTensor::eye(dims[0], dims[1], E::DTYPE, Device::CPU))
    }
}
