//! From scores to probabilities, along the last axis.

use super::kit::*;
use crate::shape::HasLast;

macro_rules! softmaxes {
    ($($(#[$doc:meta])* $name:ident, $method:ident;)*) => {$(
        $(#[$doc])*
        #[model]
        #[derive(Debug)]
        pub struct $name;

        impl UntypedLayer for $name {
            const RULE: ShapeRule = ShapeRule::keeps(ShapePattern::ending(&[ANY]));

            fn run(&self, x: DynTensor, _: &Ctx) -> DynTensor {
                x.$method(x.rank() - 1)
            }
        }

        impl<S: HasLast> Layer<Tensor<S>> for $name {
            type Out = Tensor<S>;
            forward_untyped!(Tensor<S>);
        }
    )*};
}

softmaxes! {
    /// `exp` of each element, divided by their sum along the last axis. Cross-entropy takes what comes before it.
    Softmax, softmax;
    /// The logarithm of [`Softmax`], which [`nll`](crate::loss::nll) takes.
    LogSoftmax, log_softmax;
}
