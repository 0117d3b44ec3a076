//! Functions of each element.

use std::f64::consts::FRAC_2_SQRT_PI;

use omega_kernels::ops::elementwise::unary;
use omega_kernels::ops::functions::{Binary, Unary};
use omega_kernels::{Array, Element};

use super::arithmetic::chain_rule;
use crate::shape::Shape;
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::{DynTensor, Float, Tensor};

impl Op for Unary {
    fn name(&self) -> &'static str {
        Unary::name(*self)
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Unary(*self).into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        match self {
            Self::Neg | Self::Sign | Self::Floor | Self::Ceil | Self::Round => {}
            Self::Exp | Self::Sqrt | Self::Rsqrt | Self::Tan | Self::Relu => pass.save_output(),
            _ => pass.save_input(0),
        }
        unary(*self, pass.input(0))
    }

    fn before_backward(&self, pass: &mut Backward<'_>, grad: DynTensor) -> DynTensor {
        let derivative = match self {
            Self::Relu => return chain_rule(Binary::ReluGrad, grad, &pass.output()),
            Self::Tanh => Binary::TanhGrad,
            Self::Gelu => Binary::GeluGrad,
            Self::GeluTanh => Binary::GeluTanhGrad,
            Self::Sigmoid => Binary::SigmoidGrad,
            Self::Silu => Binary::SiluGrad,
            _ => return grad,
        };
        chain_rule(derivative, grad, &pass.input(0))
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let (x, y) = (|| pass.input(0), || pass.output());
        pass.give(0, || match *self {
            Self::Neg => -grad,
            Self::Abs => grad * x().sign(),
            Self::Sign | Self::Floor | Self::Ceil | Self::Round => grad.zeros_like(),
            Self::Exp => grad * y(),
            Self::Expm1 => grad * x().exp(),
            Self::Log => grad / x(),
            Self::Log1p => grad / (x() + 1.0),
            Self::Sqrt => grad / (y() * 2.0),
            Self::Rsqrt => grad * y().powf(3.0) * -0.5,
            Self::Sin => grad * x().cos(),
            Self::Cos => -(grad * x().sin()),
            Self::Tan => grad * (y().square() + 1.0),
            Self::Asin => grad * ((1.0 - x()) * (1.0 + x())).rsqrt(),
            Self::Acos => -(grad * ((1.0 - x()) * (1.0 + x())).rsqrt()),
            Self::Atan => grad / (x().square() + 1.0),
            Self::Sinh => grad * x().cosh(),
            Self::Cosh => grad * x().sinh(),
            Self::Erf => grad * (-x().square()).exp() * FRAC_2_SQRT_PI,
            Self::Clamp { low, high } => x().gt(low).and(&x().lt(high)).where_(grad, 0.0),
            Self::LeakyRelu { slope } => x().gt(0.0).where_(grad, &(grad * slope)),
            // The clamp keeps an infinity out of the branch that is not taken.
            Self::Elu { alpha } => {
                x().gt(0.0).where_(grad, &(grad * x().clamp(f64::NEG_INFINITY, 0.0).exp() * alpha))
            }
            Self::Softplus => grad * x().sigmoid(),
            Self::Relu | Self::Tanh | Self::Gelu | Self::GeluTanh | Self::Sigmoid | Self::Silu => {
                grad.clone()
            }
        });
        Ok(())
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($setting:ident),*) $function:ident;)*) => {
        impl DynTensor {$(
            $(#[$doc])*
            #[must_use]
            #[track_caller]
            pub fn $name(&self, $($setting: f64),*) -> Self {
                apply(Unary::$function { $($setting),* }, &[Some(self)])
            }
        )*}

        impl<S: Shape, E: Float> Tensor<S, E> {$(
            $(#[$doc])*
            #[must_use]
            #[track_caller]
            pub fn $name(&self, $($setting: E),*) -> Self {
                Self::wrap(self.inner.$name($(f64::from_scalar($setting.to_scalar())),*))
            }
        )*}
    };
}

methods! {
    /// The distance from zero.
    abs() Abs;
    /// -1, 0 or 1. A NaN gives 0.
    sign() Sign;
    /// `e` to the power of each element.
    exp() Exp;
    /// `exp(x) - 1`, exact near zero.
    expm1() Expm1;
    /// The natural logarithm.
    log() Log;
    /// `log(1 + x)`, exact near zero.
    log1p() Log1p;
    /// The square root.
    sqrt() Sqrt;
    /// `1 / sqrt(x)`.
    rsqrt() Rsqrt;
    /// The sine.
    sin() Sin;
    /// The cosine.
    cos() Cos;
    /// The tangent.
    tan() Tan;
    /// The inverse sine.
    asin() Asin;
    /// The inverse cosine.
    acos() Acos;
    /// The inverse tangent.
    atan() Atan;
    /// The hyperbolic sine.
    sinh() Sinh;
    /// The hyperbolic cosine.
    cosh() Cosh;
    /// The hyperbolic tangent.
    tanh() Tanh;
    /// The error function.
    erf() Erf;
    /// Rounds down.
    floor() Floor;
    /// Rounds up.
    ceil() Ceil;
    /// Rounds to the nearest integer, and halves to the even one.
    round() Round;
    /// Limits each element to `low..=high`. Either may be infinite. The gradient is 0 at a limit, as ReLU's is.
    clamp(low, high) Clamp;
    /// `max(x, 0)`.
    relu() Relu;
    /// `x` above zero, and `slope * x` below.
    leaky_relu(slope) LeakyRelu;
    /// `x` above zero, and `alpha * (exp(x) - 1)` below.
    elu(alpha) Elu;
    /// `x` times the standard normal distribution function of `x`.
    gelu() Gelu;
    /// GELU in the tanh form that GPT-2 uses.
    gelu_tanh() GeluTanh;
    /// `1 / (1 + exp(-x))`.
    sigmoid() Sigmoid;
    /// `x * sigmoid(x)`.
    silu() Silu;
    /// `log(1 + exp(x))`.
    softplus() Softplus;
}
