//! Functions of two tensors, or of a tensor and a number.

use std::f64::consts::PI;

use omega_kernels::ops::elementwise;
use omega_kernels::ops::functions::{Binary, GELU_CUBIC, SQRT_2_OVER_PI};
use omega_kernels::{Array, Element, Scalar};

use super::operand::{DynOperand, Joint, Operand, beside, kernel_operand};
use crate::error::OrPanic;
use crate::shape::{Broadcast, Shape};
use crate::tape::watch::Inputs;
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::{DynTensor, Float, Tensor};

/// An input that is left out is `scalar`.
#[derive(Debug)]
struct Arithmetic {
    function: Binary,
    scalar: Option<Scalar>,
}

#[track_caller]
pub(crate) fn binary<'a>(
    function: Binary,
    a: impl Into<DynOperand<'a>>,
    b: impl Into<DynOperand<'a>>,
) -> DynTensor {
    apply_binary(function, a.into(), b.into())
}

/// Takes `grad` back through an activation, by its `..Grad` function. Off the tape, that happens in place.
#[track_caller]
pub(super) fn chain_rule(function: Binary, grad: DynTensor, at: &DynTensor) -> DynTensor {
    if grad.is_tracked() || at.is_tracked() {
        return binary(function, &grad, at);
    }
    let array = elementwise::binary_over(function, grad.array, &at.array).or_panic(function.name());
    DynTensor { mode: grad.mode, ..DynTensor::from_array(array) }
}

/// Not generic, so that a user's crate compiles none of the op.
#[track_caller]
fn apply_binary(function: Binary, a: DynOperand<'_>, b: DynOperand<'_>) -> DynTensor {
    apply(Arithmetic { function, scalar: a.scalar.or(b.scalar) }, &[a.tensor, b.tensor])
}

impl Op for Arithmetic {
    fn name(&self) -> &'static str {
        self.function.name()
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Binary(self.function).with(self.scalar))
    }

    fn decompose(&self, inputs: Inputs<'_>) -> Option<DynTensor> {
        let side = |i: usize| inputs[i].cloned().or_else(|| Some(inputs[1 - i]?.full_like(self.scalar?)));
        match self.function {
            Binary::Atan2 => Some(plain_atan2(&side(0)?, &side(1)?)),
            _ => None,
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        match self.function {
            Binary::Add | Binary::Sub => {}
            Binary::Mul => pass.save_factors(),
            Binary::Div if !pass.tracks(1) => pass.save_input(1),
            _ => pass.save_inputs(),
        }
        let [a, b] = [0, 1].map(|i| kernel_operand(pass.optional(i), self.scalar));
        elementwise::binary(self.function, a, b)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let scalar = self.scalar.unwrap_or(Scalar::Int(0));
        let side =
            |i| pass.optional(i).unwrap_or_else(|| DynTensor::full(&[], scalar, grad.dtype(), grad.device()));
        let (a, b) = (|| side(0), || side(1));
        // The op again, on `grad` and one side. A number stays a number, which is faster than a tensor.
        let again = |i| {
            pass.optional(i).map_or_else(
                || binary(self.function, grad, scalar),
                |side| binary(self.function, grad, &side),
            )
        };
        // Where the two sides are equal, each gets half.
        let chosen = |wins: DynTensor| a().eq(&b()).where_(&(grad * 0.5), &wins.where_(grad, 0.0));
        let left = || match self.function {
            Binary::Add | Binary::Sub => grad.clone(),
            Binary::Pow => {
                // An exponent of 1 in the masked branch keeps 0 * infinity out of it.
                let constant = b().eq(0.0);
                grad * b() * a().pow(&constant.where_(1.0, &(b() - 1.0)))
            }
            Binary::Atan2 => grad * over_squared_radius(&b(), &a()),
            Binary::Minimum => chosen(a().gt(&b()).not()),
            Binary::Maximum => chosen(a().lt(&b()).not()),
            _ => again(1),
        };
        let right = || match self.function {
            Binary::Add => grad.clone(),
            Binary::Sub => -grad,
            Binary::Mul => again(0),
            Binary::Div => -(grad * (a() / b()) / b()),
            Binary::Pow => {
                let base = a().eq(0.0).and(&b().ge(0.0)).where_(1.0, &a());
                grad * base.pow(&b()) * base.log()
            }
            Binary::Atan2 => -(grad * over_squared_radius(&a(), &b())),
            Binary::Minimum => chosen(a().lt(&b()).not()),
            Binary::Maximum => chosen(a().gt(&b()).not()),
            Binary::ReluGrad => grad.zeros_like(),
            Binary::GeluGrad => grad * a() * gelu_curvature(&b()),
            Binary::GeluTanhGrad => grad * a() * gelu_tanh_curvature(&b()),
            Binary::SigmoidGrad => binary(Binary::SigmoidGrad, &(grad * a()), &b()) * (b() * -0.5).tanh(),
            Binary::TanhGrad => binary(Binary::TanhGrad, &(grad * a()), &b()) * b().tanh() * -2.0,
            Binary::SiluGrad => {
                binary(Binary::SigmoidGrad, &(grad * a()), &b()) * (b() * (b() * -0.5).tanh() + 2.0)
            }
        };
        pass.give(0, || left().sum_to(pass.dims(0)));
        // ReLU's derivative is piecewise constant, so a second derivative need not walk back through it.
        if self.function != Binary::ReluGrad {
            pass.give(1, || right().sum_to(pass.dims(1)));
        }
        Ok(())
    }
}

/// `x / (x² + y²)`, and 0 at the origin.
fn over_squared_radius(x: &DynTensor, y: &DynTensor) -> DynTensor {
    let squared = x.square() + y.square();
    x / squared.masked_fill(&squared.eq(0.0), 1.0)
}

fn plain_atan2(y: &DynTensor, x: &DynTensor) -> DynTensor {
    // The reciprocal tells -0 from 0.
    let sign = |value: &DynTensor| value.lt(0.0).or(&value.recip().lt(0.0)).where_(-1.0, &value.ones_like());
    let ratio = y.abs().eq(&x.abs()).where_(&y.abs().sign(), &(y / x).abs());
    let acute = ratio.atan();
    sign(x).lt(0.0).where_(&(PI - &acute), &acute) * sign(y)
}

fn gelu_curvature(x: &DynTensor) -> DynTensor {
    (x.square() * -0.5).exp() * (2.0 - x.square()) * (0.5 * SQRT_2_OVER_PI)
}

/// Of `x * sigmoid(u)`, with `u` a cubic in `x`. `1 - 2 * sigmoid(u)` is `tanh(-u / 2)`.
fn gelu_tanh_curvature(x: &DynTensor) -> DynTensor {
    let (linear, cubic) = (2.0 * SQRT_2_OVER_PI, 2.0 * SQRT_2_OVER_PI * GELU_CUBIC);
    let u = x * (x.square() * cubic + linear);
    let du = x.square() * (3.0 * cubic) + linear;
    let factor = &du * 2.0 + x * (&u * -0.5).tanh() * du.square() + x.square() * (6.0 * cubic);
    binary(Binary::SigmoidGrad, &factor, &u)
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident $function:ident $elements:ident;)*) => {$(
        impl DynTensor {
            $(#[$doc])*
            #[must_use]
            #[track_caller]
            pub fn $name<'a>(&'a self, other: impl Into<DynOperand<'a>>) -> Self {
                binary(Binary::$function, self, other)
            }
        }

        impl<S: Shape, E: $elements> Tensor<S, E> {
            $(#[$doc])*
            #[track_caller]
            pub fn $name<O: Operand<E>>(&self, other: O) -> Tensor<Joint<S, O, E>, E>
            where
                S: Broadcast<O::Shape>,
            {
                Tensor::wrap(self.inner.$name(beside::<S, E, O>(stringify!($name), self.raw_dims(), &other)))
            }
        }
    )*};
}

methods! {
    /// Each element to the power of the matching element of `other`.
    pow Pow Float;
    /// The angle of each point `(other, self)`, from -π to π.
    atan2 Atan2 Float;
    /// The smaller of each pair. A NaN on either side gives NaN.
    minimum Minimum Element;
    /// The larger of each pair. A NaN on either side gives NaN.
    maximum Maximum Element;
}

impl DynTensor {
    /// Each element to the power of `exponent`.
    #[must_use]
    #[track_caller]
    pub fn powf(&self, exponent: f64) -> Self {
        if exponent == 2.0 { self.square() } else { self.pow(exponent) }
    }

    /// Each element times itself.
    #[must_use]
    #[track_caller]
    pub fn square(&self) -> Self {
        self * self
    }

    /// One over each element.
    #[must_use]
    #[track_caller]
    pub fn recip(&self) -> Self {
        1.0 / self
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Each element to the power of `exponent`.
    #[must_use]
    #[track_caller]
    pub fn powf(&self, exponent: E) -> Self {
        Self::wrap(self.inner.powf(f64::from_scalar(exponent.to_scalar())))
    }

    /// Each element times itself.
    #[must_use]
    #[track_caller]
    pub fn square(&self) -> Self {
        Self::wrap(self.inner.square())
    }

    /// One over each element.
    #[must_use]
    #[track_caller]
    pub fn recip(&self) -> Self {
        Self::wrap(self.inner.recip())
    }
}
