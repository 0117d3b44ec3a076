//! The elementwise functions, each with its definition in `f64` and its formula in CUDA.
//!
//! The CPU runs the definition wherever it has no SIMD form of a function. A NaN goes through every function but `sign` and the comparisons.

use crate::items::from_fn;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

macro_rules! functions {
    (
        $(#[$doc:meta])* $family:ident($($argument:ident),+) -> $out:ty {
            $($(#[$variant_doc:meta])* $variant:ident $({ $($setting:ident),+ })? $name:literal => $formula:expr, $cuda:literal;)+
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(missing_docs, reason = "most variants are their names")]
        pub enum $family {
            $($(#[$variant_doc])* $variant $({ $($setting: f64),+ })?,)+
        }

        impl $family {
            /// The name in messages.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant { .. } => $name,)+ }
            }

            /// The same formula in CUDA. It may use the helpers of `functions.cuh`, and `first` and `second` for the settings.
            #[cfg(feature = "cuda")]
            pub(crate) const fn cuda(self) -> &'static str {
                match self { $(Self::$variant { .. } => $cuda,)+ }
            }

            /// The settings in the order of their declaration, then zeros.
            pub fn settings(self) -> [f64; 2] {
                let own: &[f64] = match self { $(Self::$variant $({ $($setting),+ })? => &[$($($setting),+)?],)+ };
                from_fn(|i| own.get(i).copied().unwrap_or(0.0))
            }

            /// The function's definition.
            #[inline]
            pub fn evaluate(self, $($argument: f64),+) -> $out {
                match self { $(Self::$variant $({ $($setting),+ })? => $formula,)+ }
            }
        }
    };
}

functions! {
    /// A function of one number.
    Unary(x) -> f64 {
        Neg "neg" => -x, "-x";
        Abs "abs" => x.abs(), "fabs(x)";
        Sign "sign" => f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)), "T((x > 0) - (x < 0))";
        Exp "exp" => x.exp(), "exp(x)";
        Expm1 "expm1" => x.exp_m1(), "expm1(x)";
        Log "log" => x.ln(), "log(x)";
        Log1p "log1p" => x.ln_1p(), "log1p(x)";
        Sqrt "sqrt" => x.sqrt(), "sqrt(x)";
        Rsqrt "rsqrt" => x.sqrt().recip(), "1 / sqrt(x)";
        Sin "sin" => x.sin(), "sin(x)";
        Cos "cos" => x.cos(), "cos(x)";
        Tan "tan" => x.tan(), "tan(x)";
        Asin "asin" => x.asin(), "asin(x)";
        Acos "acos" => x.acos(), "acos(x)";
        Atan "atan" => x.atan(), "atan(x)";
        Sinh "sinh" => x.sinh(), "sinh(x)";
        Cosh "cosh" => x.cosh(), "cosh(x)";
        Tanh "tanh" => x.tanh(), "tanh(x)";
        Erf "erf" => erf(x), "erf(x)";
        Floor "floor" => x.floor(), "floor(x)";
        Ceil "ceil" => x.ceil(), "ceil(x)";
        /// Halves go to the even neighbour.
        Round "round" => x.round_ties_even(), "rint(x)";
        Clamp { low, high } "clamp" => minimum(maximum(x, low), high), "minimum(maximum(x, first), second)";
        Relu "relu" => maximum(x, 0.0), "maximum(x, T(0))";
        LeakyRelu { slope } "leaky_relu" => if x > 0.0 { x } else { slope * x }, "x > 0 ? x : first * x";
        Elu { alpha } "elu" => if x > 0.0 { x } else { alpha * x.exp_m1() }, "x > 0 ? x : first * expm1(x)";
        Gelu "gelu" => x * normal_cdf(x), "x * normal_cdf(x)";
        GeluTanh "gelu_tanh" => x * sigmoid(gelu_logit(x)), "x * sigmoid(gelu_logit(x))";
        Sigmoid "sigmoid" => sigmoid(x), "sigmoid(x)";
        Silu "silu" => x * sigmoid(x), "x * sigmoid(x)";
        Softplus "softplus" => maximum(x, 0.0) + (-x.abs()).exp().ln_1p(), "maximum(x, T(0)) + log1p(exp(-fabs(x)))";
    }
}

functions! {
    /// A function of two numbers. In those named `..Grad`, `a` is a gradient and `b` the function's input.
    Binary(a, b) -> f64 {
        Add "add" => a + b, "plus(a, b)";
        Sub "sub" => a - b, "minus(a, b)";
        Mul "mul" => a * b, "times(a, b)";
        Div "div" => a / b, "quotient(a, b, fault)";
        Pow "pow" => a.powf(b), "pow(a, b)";
        Atan2 "atan2" => a.atan2(b), "atan2(a, b)";
        Minimum "minimum" => minimum(a, b), "minimum(a, b)";
        Maximum "maximum" => maximum(a, b), "maximum(a, b)";
        /// `b` may be the output as well: it has the input's sign.
        ReluGrad "relu_grad" => if b <= 0.0 { 0.0 } else { a }, "b <= 0 ? 0 : a";
        GeluGrad "gelu_grad" => a * (normal_cdf(b) + b * (-0.5 * b * b).exp() * (0.5 * SQRT_2_OVER_PI)), "a * (normal_cdf(b) + b * exp(-b * b / 2) * T(SQRT_2_OVER_PI / 2))";
        GeluTanhGrad "gelu_tanh_grad" => a * gelu_tanh_derivative(b), "a * gelu_tanh_derivative(b)";
        SigmoidGrad "sigmoid_grad" => a * sigmoid(b) * sigmoid(-b), "a * Sigmoids<T>(b).derivative()";
        TanhGrad "tanh_grad" => a * 4.0 * sigmoid(2.0 * b) * sigmoid(-2.0 * b), "a * 4 * Sigmoids<T>(2 * b).derivative()";
        SiluGrad "silu_grad" => a * sigmoid(b) * (1.0 + b * sigmoid(-b)), "a * Sigmoids<T>(b).gated_derivative(b)";
    }
}

functions! {
    /// A test of two numbers.
    Comparison(a, b) -> bool {
        Equal "eq" => a == b, "a == b";
        NotEqual "ne" => a != b, "a != b";
        Less "lt" => a < b, "a < b";
        LessOrEqual "le" => a <= b, "a <= b";
        Greater "gt" => a > b, "a > b";
        GreaterOrEqual "ge" => a >= b, "a >= b";
    }
}

impl Unary {
    /// Whether an input that is stored as bf16 gives such a result. The other functions need more digits: a
    /// sigmoid in bf16 is exactly 1 from 6.3 on.
    pub(crate) const fn keeps_bf16(self) -> bool {
        use Unary::*;
        matches!(self, Neg | Abs | Relu | LeakyRelu { .. } | Elu { .. } | Gelu | GeluTanh | Silu)
    }
}

impl Binary {
    /// Whether the function is defined on integers, where it wraps around and division drops the remainder.
    pub(crate) const fn takes_integers(self) -> bool {
        matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Minimum | Self::Maximum)
    }
}

/// `sqrt(2 / pi)`.
pub const SQRT_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

/// The weight of the cube in GELU's tanh form.
pub const GELU_CUBIC: f64 = 0.044715;

// SAFETY: these are C99's, from the library that `f64::exp` calls too, and take any number.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

fn minimum(a: f64, b: f64) -> f64 {
    if a < b || a.is_nan() { a } else { b }
}

fn maximum(a: f64, b: f64) -> f64 {
    if a > b || a.is_nan() { a } else { b }
}

fn sigmoid(x: f64) -> f64 {
    (1.0 + (-x).exp()).recip()
}

fn normal_cdf(x: f64) -> f64 {
    0.5 * erfc(-x * FRAC_1_SQRT_2)
}

/// `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which keeps its digits in the negative tail. This is `2u`.
fn gelu_logit(x: f64) -> f64 {
    2.0 * SQRT_2_OVER_PI * x * (1.0 + GELU_CUBIC * x * x)
}

fn gelu_tanh_derivative(x: f64) -> f64 {
    let logit = gelu_logit(x);
    let logit_derivative = 2.0 * SQRT_2_OVER_PI * (1.0 + 3.0 * GELU_CUBIC * x * x);
    sigmoid(logit) * (1.0 + x * sigmoid(-logit) * logit_derivative)
}
