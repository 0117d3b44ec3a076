//! What maps an input to an output.

use std::panic::Location;

use super::run::{Casts, Epilogue, EpilogueOp};
use super::{Ctx, Module, pullback};
use crate::tape::Cut;
use crate::{DynTensor, Gradients, Tensors};

/// A module that maps `In` to [`Layer::Out`]. Several inputs or outputs are a tuple.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot take `{In}`", label = "wrong input for this layer")]
pub trait Layer<In>: Module {
    /// What the layer gives for `In`.
    type Out;

    /// Whether `forward` does nothing but run the layer untyped, which [`Module::is_pure`] speaks of.
    #[doc(hidden)]
    const RUNS_UNTYPED: bool = false;

    /// Runs the layer in the mode of `cx`.
    fn forward(&self, x: In, cx: &Ctx) -> Self::Out;

    /// Runs the layer in evaluation mode, and keeps no tape, even if the input is tracked.
    ///
    /// That holds for every op that `forward` runs on this thread, until it reads a parameter in a recording
    /// `Ctx` of its own. A tensor that your own `forward`, or an empty `Vec` or `Option` of layers, hands back
    /// unchanged stays as tracked as it came.
    #[track_caller]
    fn predict(&self, x: In) -> Self::Out {
        let _cut = Cut::here();
        self.forward(x, &Ctx::eval().no_grad())
    }

    /// Runs the layer, and also returns its backward pass.
    ///
    /// That takes a gradient of the output's type, and gives a gradient of the input's type and the
    /// parameters' gradients. A tensor of integers has `()` as its gradient.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "an alias cannot name a closure")]
    fn pullback(
        &self,
        x: In,
        cx: &Ctx,
    ) -> (Self::Out, impl FnOnce(<Self::Out as Tensors>::Gradient) -> (In::Gradient, Gradients) + use<Self, In>)
    where
        In: Tensors<Gradient: Tensors>,
        Self::Out: Tensors<Gradient: Tensors>,
    {
        assert!(
            cx.is_recording(),
            "pullback: a `no_grad` pass keeps no tape; to leave parameters out, `freeze` them"
        );
        let (input, caller) = (x.map_tensors(pullback::as_leaf), Location::caller());
        let (inputs, output) = (input.to_list(), self.forward(input, cx));
        let outputs = output.to_list();
        (output, move |seed: <Self::Out as Tensors>::Gradient| {
            let (of_inputs, of_params) = pullback::backward(inputs, &outputs, &seed.to_list(), caller);
            (Tensors::assemble(&mut of_inputs.into_iter()), of_params)
        })
    }

    /// `forward` inside a network: on a tensor of type `In`, and followed by `epilogue`.
    #[doc(hidden)]
    #[track_caller]
    fn run_erased(
        &self,
        x: DynTensor,
        cx: &Ctx,
        epilogue: Epilogue<'_>,
        casts: Casts<In, Self::Out>,
    ) -> DynTensor {
        epilogue.apply((casts.erase)(self.forward((casts.restore)(x), cx)))
    }

    /// This layer's work, if the layer before can be asked to do it.
    #[doc(hidden)]
    fn erased_as_epilogue(&self, _cx: &Ctx) -> Option<EpilogueOp<'_>> {
        None
    }
}
