//! Wraps a field as a [`Run`], in the way that the check chose for it.

use std::marker::PhantomData;

use omega_kernels::Element;

use super::{Casts, Epilogue, EpilogueOp, Run, SingleTensor, UntypedLayer};
use crate::module::check::mode::{SHUT, TYPED, UNTYPED};
use crate::module::{Ctx, Layer};
use crate::shape::{At, Concat, Last, Shape, StretchTo};
use crate::tape::watch::Span;
use crate::{DynTensor, Tensor};

/// A layer that can be run on `In` in the given mode.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot take `{In}`", label = "wrong input for this layer")]
pub trait RunAs<In, const MODE: u8> {
    /// The output's type where the layer is run through [`Layer`], and otherwise of no meaning.
    type Out;

    /// The layer's output after `epilogue`.
    #[track_caller]
    fn run(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor;

    /// The layer's work, if the layer before can be asked to do it.
    fn as_epilogue(&self, _cx: &Ctx) -> Option<EpilogueOp<'_>> {
        None
    }
}

impl<L: UntypedLayer, In> RunAs<In, UNTYPED> for L {
    type Out = In;

    fn run(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        self.run_fused(x, cx, epilogue)
    }

    fn as_epilogue(&self, cx: &Ctx) -> Option<EpilogueOp<'_>> {
        UntypedLayer::as_epilogue(self, cx)
    }
}

impl<L: Layer<In, Out: SingleTensor>, In: SingleTensor> RunAs<In, TYPED> for L {
    type Out = L::Out;

    fn run(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        self.run_erased(x, cx, epilogue, Casts::NEW)
    }

    fn as_epilogue(&self, cx: &Ctx) -> Option<EpilogueOp<'_>> {
        self.erased_as_epilogue(cx)
    }
}

#[diagnostic::do_not_recommend]
impl<L, In> RunAs<In, SHUT> for L {
    type Out = In;

    fn run(&self, _: DynTensor, _: &Ctx, _: Epilogue<'_>) -> DynTensor {
        // The condition names `L`, since an optimised build would evaluate a plain `panic!` for no layer at all.
        const {
            assert!(
                align_of::<L>() == 0,
                "cannot work out the shapes around a layer; give its `forward` one input type"
            );
        }
        unreachable!("the build has stopped")
    }
}

struct Runner<'a, L, In, const MODE: u8>(&'a L, PhantomData<In>);

impl<L: RunAs<In, MODE>, In, const MODE: u8> Run for Runner<'_, L, In, MODE> {
    fn run(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        self.0.run(x, cx, epilogue)
    }

    fn as_epilogue(&self, cx: &Ctx) -> Option<EpilogueOp<'_>> {
        self.0.as_epilogue(cx)
    }

    fn span(&self) -> Option<Span> {
        Span::of_layer(self.0)
    }
}

/// The mode of a network without a signature, for a caller that needs its output's type.
pub const fn typed_unless(failed: bool) -> u8 {
    if failed { SHUT } else { TYPED }
}

/// A layer that is run in the given mode.
pub fn step<L: RunAs<In, MODE>, In, const MODE: u8>(layer: &L) -> impl Run {
    Runner::<L, In, MODE>(layer, PhantomData)
}

/// A layer that is run through [`UntypedLayer`].
pub fn untyped<L: UntypedLayer>(layer: &L) -> impl Run {
    Runner::<L, (), UNTYPED>(layer, PhantomData)
}

/// A layer that is run through [`Layer`].
pub fn typed<L: Layer<In, Out: SingleTensor>, In: SingleTensor>(layer: &L) -> impl Run {
    Runner::<L, In, TYPED>(layer, PhantomData)
}

/// `Self`, unless `Gate` is a failed check. Then it is an error, of whose uses rustc says nothing more.
///
/// With any other `Gate` it just gives a type a second name.
pub trait Unless<Gate> {
    /// `Self`.
    type Same;
}

impl<T, Gate> Unless<Gate> for T {
    type Same = T;
}

/// The `How` of branches that are added.
pub struct Added;

/// The outputs of two branches, in a network without a signature.
#[diagnostic::on_unimplemented(
    message = "cannot join branches that give `{Self}` and `{Other}`",
    label = "in this network",
    note = "added branches need equal shapes, and concatenated ones may differ only in the joined axis"
)]
pub trait Joins<Other, How, const MODE: u8> {
    /// What they give together.
    type Out;
}

#[diagnostic::do_not_recommend]
impl<T, Other, How> Joins<Other, How, SHUT> for T {
    type Out = T;
}

// Not `Joins<Self, Added>`: rustc would unify the two sides early, and then blame the size table.
#[diagnostic::do_not_recommend]
impl<S: StretchTo<R>, R: StretchTo<S>, E: Element> Joins<Tensor<R, E>, Added, TYPED> for Tensor<S, E> {
    type Out = Self;
}

#[diagnostic::do_not_recommend]
impl<S: Concat<R, At<I>, At<I>>, R: Shape, E: Element, const I: usize> Joins<Tensor<R, E>, At<I>, TYPED>
    for Tensor<S, E>
{
    type Out = Tensor<S::Out, E>;
}

#[diagnostic::do_not_recommend]
impl<S: Concat<R, Last, Last>, R: Shape, E: Element> Joins<Tensor<R, E>, Last, TYPED> for Tensor<S, E> {
    type Out = Tensor<S::Out, E>;
}
