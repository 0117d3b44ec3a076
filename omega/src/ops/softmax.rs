//! Softmax, alone and fused with cross-entropy.

use omega_kernels::ops::softmax::{self, Labels};
use omega_kernels::{Array, DType};

use crate::error::OrPanic;
use crate::shape::{Select, Shape};
use crate::tape::watch::Inputs;
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply, given};
use crate::tensor::{DynTensor, Float, Tensor};

/// Over the last axis.
#[derive(Debug)]
struct Softmax {
    log: bool,
}

impl Op for Softmax {
    fn name(&self) -> &'static str {
        if self.log { "log_softmax" } else { "softmax" }
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Softmax { log: self.log }.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_output();
        softmax::softmax(pass.input(0), self.log)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let (y, last) = (pass.output(), grad.rank() - 1);
        match (pass.is_recorded(), self.log) {
            (false, log) => pass.give_array(0, softmax::softmax_grad(&grad.array, &y.array, log)?),
            (true, true) => pass.give(0, || grad - y.exp() * grad.sum_keep(last)),
            (true, false) => pass.give(0, || &y * (grad - (grad * &y).sum_keep(last))),
        }
        Ok(())
    }
}

/// The inputs are the logits and the labels.
#[derive(Debug)]
struct CrossEntropy {
    ignore: Option<u32>,
}

impl Op for CrossEntropy {
    fn name(&self) -> &'static str {
        "cross_entropy"
    }

    fn decompose(&self, inputs: Inputs<'_>) -> Option<DynTensor> {
        Some(given(inputs, 0).plain_cross_entropy(given(inputs, 1), self.ignore))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let (losses, stats) =
            softmax::cross_entropy(pass.input(0), Labels { classes: pass.input(1), ignore: self.ignore })?;
        pass.save_inputs();
        pass.save_extra(&stats);
        Ok(losses)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let (logits, classes) = (pass.input(0), pass.input(1));
        if pass.is_recorded() {
            return pass
                .through(grad, |inputs| inputs.required(0).plain_cross_entropy(&classes, self.ignore));
        }
        let labels = Labels { classes: &classes.array, ignore: self.ignore };
        pass.give_array(0, softmax::cross_entropy_grad(&grad.array, &logits.array, pass.extra(), labels)?);
        Ok(())
    }
}

impl DynTensor {
    /// `exp` of each element, divided by their sum along `axis`.
    #[must_use]
    #[track_caller]
    pub fn softmax(&self, axis: usize) -> Self {
        self.normalised_exp(axis, Softmax { log: false })
    }

    /// The logarithm of [`softmax`](Self::softmax), with no underflow.
    #[must_use]
    #[track_caller]
    pub fn log_softmax(&self, axis: usize) -> Self {
        self.normalised_exp(axis, Softmax { log: true })
    }

    #[track_caller]
    fn normalised_exp(&self, axis: usize, op: Softmax) -> Self {
        self.array.check_axis(axis).or_panic(op.name());
        let last = self.rank() - 1;
        match self.dtype() {
            DType::F64 if self.array.is_empty() => self.clone(),
            DType::F64 => {
                // Shifted first, so that large logits cost no digits.
                let shifted = self - self.detach().max_keep(axis);
                let logs = &shifted - shifted.exp().sum_keep(axis).log();
                if op.log { logs } else { logs.exp() }
            }
            half if half.is_half() => self.cast(DType::F32).normalised_exp(axis, op).cast(half),
            _ => apply(op, &[Some(&self.swap_axes(axis, last))]).swap_axes(axis, last),
        }
    }

    /// The cross-entropy of each row of these logits with its `u32` label, or 0 where the label is `ignore`.
    #[track_caller]
    pub(crate) fn row_cross_entropy(&self, labels: &Self, ignore: Option<u32>) -> Self {
        match self.dtype() {
            DType::F64 => self.plain_cross_entropy(labels, ignore),
            half if half.is_half() => self.cast(DType::F32).row_cross_entropy(labels, ignore).cast(half),
            _ => apply(CrossEntropy { ignore }, &[Some(self), Some(labels)]),
        }
    }

    #[track_caller]
    fn plain_cross_entropy(&self, labels: &Self, ignore: Option<u32>) -> Self {
        self.log_softmax(self.last_axis("cross_entropy")).row_nll(labels, ignore)
    }

    /// Minus each row's entry at its `u32` label, or 0 where the label is `ignore`.
    #[track_caller]
    pub(crate) fn row_nll(&self, labels: &Self, ignore: Option<u32>) -> Self {
        let last = self.last_axis("nll");
        assert!(
            labels.raw_dims() == &self.raw_dims()[..last],
            "nll: the scores {:?} need one label per row, but the labels are {:?}",
            self.raw_dims(),
            labels.raw_dims()
        );
        let Some(ignored) = ignore.map(|ignore| labels.eq(ignore)) else {
            return -self.gather(last, &labels.unsqueeze(last)).squeeze(last);
        };
        self.row_nll(&labels.masked_fill(&ignored, 0), None).masked_fill(&ignored, 0.0)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// `exp` of each element, divided by their sum along an axis.
    #[must_use]
    #[track_caller]
    pub fn softmax<By, I>(&self, _axis: By) -> Self
    where
        S: Select<By, I>,
    {
        Self::wrap(self.inner.softmax(S::INDEX))
    }

    /// The logarithm of [`softmax`](Self::softmax), with no underflow.
    #[must_use]
    #[track_caller]
    pub fn log_softmax<By, I>(&self, _axis: By) -> Self
    where
        S: Select<By, I>,
    {
        Self::wrap(self.inner.log_softmax(S::INDEX))
    }
}
