//! Layers that apply one function to every element.

use super::kit::*;

/// Declares a layer with no state: `Name, |x| its output`, and optionally its [`EpilogueOp`].
macro_rules! activations {
    ($($(#[$doc:meta])* $name:ident, |$x:ident| $output:expr $(, $epilogue:expr)?;)*) => {$(
        $(#[$doc])*
        #[model]
        #[derive(Debug)]
        pub struct $name;

        impl UntypedLayer for $name {
            const RULE: ShapeRule = ShapeRule::ELEMENTWISE;

            fn run(&self, $x: DynTensor, _: &Ctx) -> DynTensor {
                $output
            }

            $(fn as_epilogue(&self, _: &Ctx) -> Option<EpilogueOp<'_>> {
                Some($epilogue)
            })?
        }

        impl<S: Shape> Layer<Tensor<S>> for $name {
            type Out = Tensor<S>;
            forward_untyped!(Tensor<S>);
        }
    )*};
}

activations! {
    /// Gives its input back.
    Identity, |x| x, EpilogueOp::Nothing;
    /// `max(x, 0)`.
    Relu, |x| x.relu(), EpilogueOp::Relu;
    /// `x` times the standard normal distribution function of `x`.
    Gelu, |x| x.gelu();
    /// GELU in the tanh form that GPT-2 uses.
    GeluTanh, |x| x.gelu_tanh();
    /// `x * sigmoid(x)`.
    Silu, |x| x.silu();
    /// `1 / (1 + exp(-x))`.
    Sigmoid, |x| x.sigmoid();
    /// `min(max(x, 0), 6)`.
    Relu6, |x| x.clamp(0.0, 6.0);
    /// `x / 6 + 1 / 2`, kept between 0 and 1.
    Hardsigmoid, |x| hardsigmoid(&x);
    /// `x` times its [`Hardsigmoid`].
    Hardswish, |x| hardsigmoid(&x) * x;
    /// The hyperbolic tangent.
    Tanh, |x| x.tanh();
    /// `log(1 + exp(x))`.
    Softplus, |x| x.softplus();
}

#[track_caller]
fn hardsigmoid(x: &DynTensor) -> DynTensor {
    (x.clamp(-3.0, 3.0) + 3.0) / 6.0
}

/// Declares a layer with one option, which it passes to the op.
macro_rules! activations_with_an_option {
    ($($(#[$doc:meta])* $name:ident, $method:ident($option:ident = $default:literal);)*) => {$(
        $(#[$doc])*
        ///
        #[doc = concat!("Options: `", stringify!($option), " = ", stringify!($default), "`.")]
        #[model]
        #[derive(Debug)]
        pub struct $name {
            /// The factor below zero.
            #[option($default)]
            pub $option: f32,
        }

        impl UntypedLayer for $name {
            const RULE: ShapeRule = ShapeRule::ELEMENTWISE;

            fn run(&self, x: DynTensor, _: &Ctx) -> DynTensor {
                x.$method(self.$option.into())
            }
        }

        impl<S: Shape> Layer<Tensor<S>> for $name {
            type Out = Tensor<S>;
            forward_untyped!(Tensor<S>);
        }
    )*};
}

activations_with_an_option! {
    /// `x` above zero, and `negative_slope * x` below.
    LeakyRelu, leaky_relu(negative_slope = 0.01);
    /// `x` above zero, and `alpha * (exp(x) - 1)` below.
    Elu, elu(alpha = 1.0);
}
