//! Matrix products, and the linear layer with what it can fuse.

use omega_kernels::ops::functions::Binary;
use omega_kernels::ops::matmul::{Epilogue, linear_grads, matmul, matmul_by_weight};
use omega_kernels::{Array, DType, Precision};

use super::arithmetic::chain_rule;
use crate::shape::{MatMul, Shape};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::{DynTensor, Float, Tensor};

/// An op's epilogue, done in the same pass over memory: `relu(y + residual)`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Fused<'a> {
    /// A tensor of the result's shape to add.
    pub residual: Option<&'a DynTensor>,
    /// Whether ReLU follows.
    pub relu: bool,
}

impl<'a> Fused<'a> {
    /// Nothing.
    pub const NONE: Self = Self { residual: None, relu: false };

    /// Also adds a tensor of the result's shape.
    pub const fn residual(self, residual: &'a DynTensor) -> Self {
        Self { residual: Some(residual), ..self }
    }

    /// Also applies ReLU, last.
    pub const fn relu(self) -> Self {
        Self { relu: true, ..self }
    }

    /// Does the work with ordinary ops.
    #[track_caller]
    pub(crate) fn unfused(self, mut y: DynTensor) -> DynTensor {
        if let Some(residual) = self.residual {
            y += residual;
        }
        if self.relu { y.relu() } else { y }
    }
}

/// The epilogue of a product whose inputs 2 and 3 are a bias and a residual. It saves what the rule needs.
pub(super) fn epilogue<'a>(pass: &mut Forward<'a>, relu: bool) -> Epilogue<'a> {
    pass.save_factors();
    if relu {
        pass.save_output();
    }
    Epilogue { scale: None, bias: pass.optional(2), residual: pass.optional(3), relu, keeps_f32: false }
}

/// Takes `grad` back through [`epilogue`]'s ReLU, and gives the residual its share.
pub(super) fn before_epilogue(pass: &mut Backward<'_>, grad: DynTensor, relu: bool) -> DynTensor {
    let grad = if relu { chain_rule(Binary::ReluGrad, grad, &pass.take_output()) } else { grad };
    pass.give(3, || grad.clone());
    grad
}

#[derive(Debug)]
struct Product {
    /// Whether input 1 is a weight as it is stored, which may have 16 bits or fewer. Its gradient is `f32` even so.
    by_weight: bool,
    /// Whether the result keeps its digits in mixed precision.
    keeps_f32: bool,
}

impl Op for Product {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Matmul.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_factors();
        let epilogue = Epilogue { keeps_f32: self.keeps_f32, ..Epilogue::default() };
        kernel(self.by_weight)(pass.input(0), pass.input(1), epilogue, pass.precision())
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(0, || grad.product(&pass.input(1).transpose(), self.by_weight).sum_to(pass.dims(0)));
        pass.give(1, || match pass.dims(1) {
            // One product over all rows, in place of one per batch and their sum.
            [_, _] => weight_grad(&pass.input(0).to_rows(), &grad.to_rows()),
            dims => pass.input(0).transpose().matmul(grad).sum_to(dims),
        });
        Ok(())
    }
}

/// The inputs are `x`, the weight, the bias and the residual.
#[derive(Debug)]
struct Linear {
    relu: bool,
    /// See [`Product::by_weight`].
    by_weight: bool,
}

impl Op for Linear {
    fn name(&self) -> &'static str {
        "linear"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Linear { relu: self.relu }.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        kernel(self.by_weight)(
            pass.input(0),
            &pass.input(1).transpose(0, 1)?,
            epilogue(pass, self.relu),
            pass.precision(),
        )
    }

    fn before_backward(&self, pass: &mut Backward<'_>, grad: DynTensor) -> DynTensor {
        before_epilogue(pass, grad, self.relu)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let rows = grad.to_rows();
        pass.give(0, || rows.product(&pass.input(1), self.by_weight).reshape(pass.dims(0)));
        if pass.wants(1) && pass.wants(2) && !pass.is_recorded() {
            let [weight, bias] = linear_grads(&rows.array, &pass.input(0).to_rows().array, pass.precision())?;
            pass.give_array(1, weight);
            pass.give_array(2, bias);
            return Ok(());
        }
        pass.give(1, || weight_grad(&rows, &pass.input(0).to_rows()));
        pass.give(2, || rows.sum(0));
        Ok(())
    }
}

/// The sum of the outer products of two matrices' rows.
fn weight_grad(left: &DynTensor, right: &DynTensor) -> DynTensor {
    apply(Product { by_weight: false, keeps_f32: true }, &[Some(&left.transpose()), Some(right)])
}

fn kernel(by_weight: bool) -> fn(&Array, &Array, Epilogue<'_>, Precision) -> KernelResult<Array> {
    if by_weight { matmul_by_weight } else { matmul }
}

/// Converts a weight of 16 bits or fewer, or a part of one, to `f32`. Unlike a cast, it leaves the gradient `f32`.
#[derive(Debug)]
struct Widen;

impl Op for Widen {
    fn name(&self) -> &'static str {
        "widen"
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.input(0).cast(DType::F32)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(0, || grad.clone());
        Ok(())
    }
}

impl DynTensor {
    /// See [`Widen`].
    #[track_caller]
    pub(crate) fn widened(self) -> Self {
        if self.dtype().is_compact() { apply(Widen, &[Some(&self)]) } else { self }
    }

    /// Multiplies `[.., m, k]` by `[.., k, n]`. The leading axes broadcast.
    #[must_use]
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Self {
        self.product(other, false)
    }

    #[track_caller]
    fn product(&self, other: &Self, by_weight: bool) -> Self {
        apply(Product { by_weight, keeps_f32: false }, &[Some(self), Some(other)])
    }

    /// `self` times the transpose of `weight`, `[out, in]`, plus `bias`.
    #[must_use]
    #[track_caller]
    pub fn linear(&self, weight: &Self, bias: Option<&Self>, fused: Fused<'_>) -> Self {
        self.linear_with(weight, bias, fused, false)
    }

    /// [`linear`](Self::linear) with a weight as it is stored.
    #[track_caller]
    pub(crate) fn linear_by_weight(&self, weight: &Self, bias: Option<&Self>, fused: Fused<'_>) -> Self {
        match self.dtype() {
            DType::F32 => self.linear_with(weight, bias, fused, true),
            _ => self.linear(&weight.clone().widened(), bias, fused),
        }
    }

    #[track_caller]
    fn linear_with(&self, weight: &Self, bias: Option<&Self>, fused: Fused<'_>, by_weight: bool) -> Self {
        let ([_, features], last) = (weight.ranked("linear"), self.last_axis("linear"));
        assert!(
            self.raw_dims()[last] == features,
            "linear: the weight {:?} expects {features} features, but the input is {:?}",
            weight.raw_dims(),
            self.raw_dims()
        );
        if last == 0 {
            return fused
                .unfused(self.unsqueeze(0).linear_with(weight, bias, Fused::NONE, by_weight).squeeze(0));
        }
        if self.dtype() != DType::F32 {
            let mut y = self.matmul(&weight.transpose());
            if let Some(bias) = bias {
                y += bias;
            }
            return fused.unfused(y);
        }
        apply(Linear { relu: fused.relu, by_weight }, &[Some(self), Some(weight), bias, fused.residual])
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Multiplies `[.., M, K]` by `[K, N]`, or by `[.., K, N]` with the same leading axes.
    #[track_caller]
    pub fn matmul<R: Shape>(&self, other: &Tensor<R, E>) -> Tensor<S::Out, E>
    where
        S: MatMul<R>,
    {
        let (left, right) = (self.raw_dims(), other.raw_dims());
        assert!(
            R::RANK == 2 || left[..S::RANK - 2] == right[..R::RANK - 2],
            "matmul: cannot multiply {left:?} by {right:?}: the leading axes differ"
        );
        Tensor::wrap(self.inner.matmul(&other.inner))
    }
}
