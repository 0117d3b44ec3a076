//! Seeded draws and dropout. The same key gives the same numbers on every device.

use omega_kernels::ops::random::{self, Key};
use omega_kernels::{Array, DType, Device, Dims};

use crate::error::OrPanic;
use crate::shape::{HasLast, Shape};
use crate::tape::{Backward, Forward, KernelResult, Op, apply};
use crate::tensor::{DynTensor, Float, Tensor};

#[derive(Debug)]
struct Draw {
    normal: bool,
    dims: Dims,
    key: Key,
    device: Device,
}

impl Op for Draw {
    fn name(&self) -> &'static str {
        if self.normal { "normal" } else { "uniform" }
    }

    fn forward(&self, _: &mut Forward<'_>) -> KernelResult<Array> {
        let draw = if self.normal { random::normal } else { random::uniform };
        draw(&self.dims, self.key, self.device)
    }

    fn backward(&self, _: &Backward<'_>, _: &DynTensor) -> KernelResult<()> {
        Ok(())
    }
}

/// The key makes the mask again, so nothing is saved.
#[derive(Clone, Copy, Debug)]
struct Dropout {
    rate: f32,
    key: Key,
}

impl Op for Dropout {
    fn name(&self) -> &'static str {
        "dropout"
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        random::dropout(pass.input(0), self.rate, self.key)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(0, || apply(*self, &[Some(grad)]));
        Ok(())
    }
}

impl DynTensor {
    /// `f32` draws from 0 up to but not including 1. The key is a [`Key`] or a plain seed.
    #[track_caller]
    pub fn uniform(dims: &[usize], key: impl Into<Key>, device: Device) -> Self {
        Self::draw(Draw { normal: false, dims: dims.into(), key: key.into(), device })
    }

    /// `f32` draws with mean 0 and variance 1. The key is a [`Key`] or a plain seed.
    #[track_caller]
    pub fn normal(dims: &[usize], key: impl Into<Key>, device: Device) -> Self {
        Self::draw(Draw { normal: true, dims: dims.into(), key: key.into(), device })
    }

    #[track_caller]
    fn draw(draw: Draw) -> Self {
        apply(draw, &[])
    }

    /// Draws a `u32` class for each row of logits, with the probabilities of their softmax.
    #[must_use]
    #[track_caller]
    pub fn categorical(&self, key: impl Into<Key>) -> Self {
        let last = self.last_axis("categorical");
        assert!(self.raw_dims()[last] > 0, "categorical: the logits {:?} have no classes", self.raw_dims());
        // The largest logit after Gumbel noise is a draw. Half a step up keeps the noise finite.
        let unit = Self::uniform(self.raw_dims(), key, self.device()).cast(DType::F64) + 0.5f64.powi(25);
        (self.detach().cast(DType::F64) - (-unit.log()).log()).argmax(last)
    }

    /// Zeroes each element with probability `rate`, and scales the rest so that the mean stays.
    #[must_use]
    #[track_caller]
    pub fn dropout(&self, rate: f32, key: Key) -> Self {
        match self.dtype() {
            _ if rate == 0.0 => self.clone(),
            DType::F32 => apply(Dropout { rate, key }, &[Some(self)]),
            dtype => {
                self * Self::ones(self.raw_dims(), DType::F32, self.device()).dropout(rate, key).cast(dtype)
            }
        }
    }
}

/// The key is a [`Key`], such as `cx.next_key()`, or a plain seed.
impl<S: Shape, E: Float> Tensor<S, E> {
    /// Draws from 0 up to but not including 1, on the CPU.
    #[track_caller]
    pub fn uniform(named: &[usize], key: impl Into<Key>) -> Self {
        Self::below_one(DynTensor::uniform(&S::dims_from(named).or_panic("uniform"), key, Device::CPU))
    }

    /// Draws with mean 0 and variance 1, on the CPU.
    #[track_caller]
    pub fn normal(named: &[usize], key: impl Into<Key>) -> Self {
        Self::wrap(
            DynTensor::normal(&S::dims_from(named).or_panic("normal"), key, Device::CPU).cast(E::DTYPE),
        )
    }

    /// Draws from 0 up to but not including 1, with this tensor's sizes and device.
    #[must_use]
    #[track_caller]
    pub fn uniform_like(&self, key: impl Into<Key>) -> Self {
        Self::below_one(DynTensor::uniform(self.raw_dims(), key, self.device()))
    }

    /// Rounding to `bf16` would take the largest draws to 1, so they go down to its steps of 1/256 first.
    #[track_caller]
    fn below_one(draws: DynTensor) -> Self {
        let draws = if E::DTYPE == DType::Bf16 { (draws * 256.0).floor() / 256.0 } else { draws };
        Self::wrap(draws.cast(E::DTYPE))
    }

    /// Draws with mean 0 and variance 1, with this tensor's sizes and device.
    #[must_use]
    #[track_caller]
    pub fn normal_like(&self, key: impl Into<Key>) -> Self {
        Self::wrap(DynTensor::normal(self.raw_dims(), key, self.device()).cast(E::DTYPE))
    }

    /// Draws a class for each row of logits, with the probabilities of their softmax.
    #[track_caller]
    pub fn categorical(&self, key: impl Into<Key>) -> Tensor<S::Leading, u32>
    where
        S: HasLast,
    {
        Tensor::wrap(self.inner.categorical(key))
    }

    /// Zeroes each element with probability `rate`, and scales the rest so that the mean stays.
    #[must_use]
    #[track_caller]
    pub fn dropout(&self, rate: f32, key: impl Into<Key>) -> Self {
        Self::wrap(self.inner.dropout(rate, key.into()))
    }
}
