//! Layers that need no types to run.

use omega_kernels::Element;

use super::{Call, Epilogue, EpilogueOp};
use crate::__private::admit;
use crate::module::check::{ShapeCheck, ShapePattern, ShapeRule, problem_between_layers};
use crate::module::{Ctx, Layer, Module};
use crate::shape::Shape;
use crate::tape::watch::Span;
use crate::{DynTensor, Tensor};

/// A layer whose shapes a constant describes, so that a network can run it on untyped tensors.
///
/// Such a layer is a `#[model]` struct, this impl, and a `Layer` impl that states the same rule in types and holds only
/// [`forward_untyped!`](crate::module::untyped::forward_untyped).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a generic network's layer, because what it does to a shape is not known",
    note = "give its `forward` one input type, under `#[model]`"
)]
pub trait UntypedLayer: Module {
    /// What the layer does to a shape. Its sizes may be stand-ins, so compute with `DimExpr`, not `usize`.
    const RULE: ShapeRule;

    /// The layer's output, for an input that [`UntypedLayer::RULE`] accepts.
    #[track_caller]
    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor;

    /// The output after all of `epilogue`. A layer whose kernel can fuse that work overrides this, and leaves the rest
    /// to [`Epilogue::apply`].
    #[track_caller]
    fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        epilogue.apply(self.run(x, cx))
    }

    /// [`run_fused`](Self::run_fused) as another layer calls it, so that a summary and a profile see the call.
    #[track_caller]
    fn call(&self, mut x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        let call = Call::start(Span::of_layer(self), &mut x);
        let y = self.run_fused(x, cx, call.share(epilogue));
        call.finish(y, epilogue)
    }

    /// This layer's work, if the layer before can fuse it. `run` is then not called.
    fn as_epilogue(&self, _cx: &Ctx) -> Option<EpilogueOp<'_>> {
        None
    }
}

/// A tensor type, as opposed to a tuple or a struct of them.
#[diagnostic::on_unimplemented(
    message = "the layers of a network pass on one tensor, not `{Self}`",
    note = "write a `forward` by hand for several inputs or outputs"
)]
pub trait SingleTensor {
    /// The type as a constant.
    const PATTERN: ShapePattern;

    /// Forgets the type.
    fn erase(self) -> DynTensor;

    /// Gives the type back to a tensor that the check has shown to have it.
    #[track_caller]
    fn restore(x: DynTensor) -> Self;
}

impl<S: Shape, E: Element> SingleTensor for Tensor<S, E> {
    const PATTERN: ShapePattern = ShapePattern::exactly(S::EXPRS).of(E::DTYPE);

    #[inline]
    fn erase(self) -> DynTensor {
        self.into_dyn()
    }

    #[inline]
    fn restore(x: DynTensor) -> Self {
        Self::wrap(x)
    }
}

/// The ways into a layer's input type and out of its output type.
///
/// They are values because rustc cannot match a bound on `Self::Out` against a network's inferred layers.
pub struct Casts<In, Out> {
    pub(crate) restore: fn(DynTensor) -> In,
    pub(crate) erase: fn(Out) -> DynTensor,
}

impl<In: SingleTensor, Out: SingleTensor> Casts<In, Out> {
    pub(super) const NEW: Self = Self { restore: In::restore, erase: Out::erase };
}

/// `forward` for a layer whose real body is `run_erased`.
#[track_caller]
#[inline]
pub fn forward_erased<L: Layer<In, Out: SingleTensor>, In: SingleTensor>(
    layer: &L,
    x: In,
    cx: &Ctx,
) -> L::Out {
    let mut x = admit(x.erase(), cx);
    let call = Call::start(Span::of_layer(layer), &mut x);
    SingleTensor::restore(call.finish(layer.run_erased(x, cx, Epilogue::NONE, Casts::NEW), Epilogue::NONE))
}

/// Stops the build on what types cannot compare: a very large size, or generic sizes that no constructor checked.
#[track_caller]
pub const fn assert_takes<L: UntypedLayer, In: SingleTensor>() {
    if problem_between_layers::<L>().is_empty() {
        ShapeCheck::problem_of(In::PATTERN, "", &L::RULE).report();
    }
}

/// Writes the methods of a `Layer<$input>` impl for an [`UntypedLayer`].
#[doc(hidden)]
#[macro_export]
macro_rules! __forward_untyped {
    ($input:ty) => {
        const RUNS_UNTYPED: bool = true;

        #[track_caller]
        fn forward(&self, x: $input, cx: &$crate::Ctx) -> Self::Out {
            use $crate::__private::{SingleTensor, UntypedLayer};
            const { $crate::__private::assert_takes::<Self, $input>() };
            let x = $crate::__private::admit(SingleTensor::erase(x), cx);
            SingleTensor::restore(UntypedLayer::call(self, x, cx, $crate::__private::Epilogue::NONE))
        }

        fn run_erased(
            &self,
            x: $crate::DynTensor,
            cx: &$crate::Ctx,
            epilogue: $crate::__private::Epilogue<'_>,
            _: $crate::__private::Casts<$input, Self::Out>,
        ) -> $crate::DynTensor {
            $crate::__private::UntypedLayer::run_fused(self, x, cx, epilogue)
        }

        fn erased_as_epilogue(
            &self,
            cx: &$crate::Ctx,
        ) -> ::core::option::Option<$crate::__private::EpilogueOp<'_>> {
            $crate::__private::UntypedLayer::as_epilogue(self, cx)
        }
    };
}
