//! Options, vectors, arrays and boxes of modules. They pass their options on to what they hold.

use super::check::ShapeRule;
use super::run::{Epilogue, EpilogueOp, UntypedLayer};
use super::{Copies, Ctx, Init, Layer, Module, Path, Visitor};
use crate::shape::Text;
use crate::{DynTensor, Tensor};

macro_rules! like_its_item {
    ($rule:expr) => {
        type Options = M::Options;
        const PROBLEM: Text = M::PROBLEM;
        const KNOWN_RULE: ShapeRule = $rule;

        fn options() -> M::Options {
            M::options()
        }
    };
}

fn visit_items<M: Module>(items: &[M], path: &Path<'_>, visitor: &mut Visitor<'_>) {
    for (index, item) in items.iter().enumerate() {
        item.visit(&path.index(index).holding(item), visitor);
    }
}

#[diagnostic::do_not_recommend]
impl<M: Module, const N: usize> Module for [M; N] {
    like_its_item!(ShapeRule::Repeat(&M::KNOWN_RULE));

    fn init_with(init: &mut Init, options: M::Options) -> Self {
        std::array::from_fn(|_| M::init_with(init, options.clone()))
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        visit_items(self, path, visitor);
    }

    fn is_pure(&self) -> bool {
        self.iter().all(M::is_pure)
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        self.each_ref().map(|item| item.duplicate(copies))
    }
}

/// Empty, unless its field has `#[init(repeat = count)]`.
#[diagnostic::do_not_recommend]
impl<M: Module> Module for Vec<M> {
    like_its_item!(ShapeRule::Repeat(&M::KNOWN_RULE));

    fn init_with(_: &mut Init, _: M::Options) -> Self {
        Self::new()
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        visit_items(self, path, visitor);
    }

    fn is_pure(&self) -> bool {
        self.iter().all(M::is_pure)
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        self.iter().map(|item| item.duplicate(copies)).collect()
    }
}

/// Filled, unless its field has `#[init(if = false)]`.
#[diagnostic::do_not_recommend]
impl<M: Module> Module for Option<M> {
    like_its_item!(ShapeRule::Repeat(&M::KNOWN_RULE));

    #[track_caller]
    fn init_with(init: &mut Init, options: M::Options) -> Self {
        Some(M::init_with(init, options))
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        if let Some(item) = self {
            item.visit(&path.holding(item), visitor);
        }
    }

    fn is_pure(&self) -> bool {
        self.iter().all(M::is_pure)
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        self.as_ref().map(|item| item.duplicate(copies))
    }
}

#[diagnostic::do_not_recommend]
impl<M: Module> Module for Box<M> {
    like_its_item!(M::KNOWN_RULE);

    #[track_caller]
    fn init_with(init: &mut Init, options: M::Options) -> Self {
        Self::new(M::init_with(init, options))
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        M::visit(self, &path.holding::<M>(self), visitor);
    }

    fn is_pure(&self) -> bool {
        M::is_pure(self)
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        Self::new(M::duplicate(self, copies))
    }
}

/// Runs `layers` one after another, and hands `epilogue` to the last.
#[track_caller]
fn run_in_turn<L: UntypedLayer>(
    layers: &[L],
    mut x: DynTensor,
    cx: &Ctx,
    epilogue: Epilogue<'_>,
) -> DynTensor {
    let Some((last, others)) = layers.split_last() else { return epilogue.apply(x) };
    for layer in others {
        x = layer.call(x, cx, Epilogue::NONE);
    }
    last.call(x, cx, epilogue)
}

/// Any number of layers of one type run in order, so the layer must keep its input's type.
macro_rules! repeated_layers {
    ($([$($extra:tt)*] $container:ty;)*) => {$(
        impl<L: UntypedLayer, $($extra)*> UntypedLayer for $container {
            const RULE: ShapeRule = ShapeRule::Repeat(&L::RULE);

            fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
                self.run_fused(x, cx, Epilogue::NONE)
            }

            fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
                run_in_turn(self.as_slice(), x, cx, epilogue)
            }
        }

        impl<X, L: Layer<X, Out: Keeps<X>>, $($extra)*> Layer<X> for $container {
            type Out = X;

            #[track_caller]
            fn forward(&self, mut x: X, cx: &Ctx) -> X {
                for layer in self.as_slice() {
                    x = layer.forward(x, cx).kept();
                }
                x
            }
        }
    )*};
}
repeated_layers! {
    [const N: usize] [L; N];
    [] Vec<L>;
    [] Option<L>;
}

/// The output of a repeated layer, which must be its input's type.
#[diagnostic::on_unimplemented(
    message = "a repeated layer must keep its shape, but it turns `{In}` into `{Self}`",
    label = "the shapes differ"
)]
pub trait Keeps<In> {
    fn kept(self) -> In;
}

#[diagnostic::do_not_recommend]
impl<X> Keeps<X> for X {
    fn kept(self) -> X {
        self
    }
}

/// With only the impl above, rustc would equate the two shapes before it knows the first, and then report
/// the mismatch from deep inside the layer's rule.
pub enum Undecided {}

#[diagnostic::do_not_recommend]
impl<S, E> Keeps<Tensor<S, E>> for Tensor<(S, Undecided), E> {
    fn kept(self) -> Tensor<S, E> {
        unreachable!("no tensor has this shape")
    }
}

impl<L: UntypedLayer> UntypedLayer for Box<L> {
    const RULE: ShapeRule = L::RULE;

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        L::run(self, x, cx)
    }

    fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        L::run_fused(self, x, cx, epilogue)
    }

    fn as_epilogue(&self, cx: &Ctx) -> Option<EpilogueOp<'_>> {
        L::as_epilogue(self, cx)
    }
}

impl<X, L: Layer<X>> Layer<X> for Box<L> {
    type Out = L::Out;

    #[track_caller]
    fn forward(&self, x: X, cx: &Ctx) -> L::Out {
        L::forward(self, x, cx)
    }
}
