//! Tuples of modules, and tuples of layers that run in order. Their items are named by position.

use std::ops::{Deref, DerefMut};

use super::check::ShapeRule;
use super::run::{
    Casts, Epilogue, Node, SingleTensor, UntypedLayer, forward_erased, run_chain, typed, untyped,
};
use super::{Copies, Ctx, Init, Layer, Module, NoOptions, Path, Visitor};
use crate::DynTensor;
use crate::shape::Text;

/// A tuple of layers that run in order: what `network![A, B, C]` stands for.
///
/// It dereferences to the tuple, so `chain.0` is the first layer.
#[derive(Debug)]
pub struct Chain<Layers> {
    layers: Layers,
}

impl<Layers> From<Layers> for Chain<Layers> {
    fn from(layers: Layers) -> Self {
        Self { layers }
    }
}

impl<Layers> Deref for Chain<Layers> {
    type Target = Layers;

    fn deref(&self) -> &Layers {
        &self.layers
    }
}

impl<Layers> DerefMut for Chain<Layers> {
    fn deref_mut(&mut self) -> &mut Layers {
        &mut self.layers
    }
}

impl<Layers: Module> Clone for Chain<Layers> {
    fn clone(&self) -> Self {
        self.duplicate(&mut Copies::default())
    }
}

#[diagnostic::do_not_recommend]
impl<Layers: Module> Module for Chain<Layers> {
    type Options = NoOptions;
    const PROBLEM: Text = Layers::PROBLEM;
    const KNOWN_RULE: ShapeRule = Layers::KNOWN_RULE;

    fn options() -> NoOptions {
        NoOptions
    }

    #[track_caller]
    fn init_with(init: &mut Init, _: NoOptions) -> Self {
        Self { layers: Layers::init(init) }
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        self.layers.visit(path, visitor);
    }

    fn is_pure(&self) -> bool {
        self.layers.is_pure()
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        Self { layers: self.layers.duplicate(copies) }
    }
}

/// Takes `position Layer Input Output` for each item, and writes the impls for every prefix of them.
macro_rules! tuples {
    (@impls $last:ident; $($at:tt $layer:ident $input:ident $output:ident,)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($layer: Module),*> Module for ($($layer,)*) {
            type Options = NoOptions;
            const PROBLEM: Text = Text::EMPTY $(.or($layer::PROBLEM.inside(stringify!($at))))*;
            const KNOWN_RULE: ShapeRule = ShapeRule::Chain(&[$((stringify!($at), &$layer::KNOWN_RULE)),*]);

            fn options() -> NoOptions {
                NoOptions
            }

            #[track_caller]
            fn init_with(init: &mut Init, _: NoOptions) -> Self {
                ($($layer::init(init),)*)
            }

            fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
                $(self.$at.visit(&path.index($at).holding(&self.$at), visitor);)*
            }

            fn is_pure(&self) -> bool {
                $(self.$at.is_pure())&&*
            }

            fn duplicate(&self, copies: &mut Copies) -> Self {
                ($(self.$at.duplicate(copies),)*)
            }
        }

        impl<$($layer: UntypedLayer),*> UntypedLayer for Chain<($($layer,)*)> {
            const RULE: ShapeRule = ShapeRule::Chain(&[$((stringify!($at), &$layer::RULE)),*]);

            fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
                self.run_fused(x, cx, Epilogue::NONE)
            }

            fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
                run_chain(&[$(Node::Layer(&untyped(&self.$at))),*], x, cx, epilogue)
            }
        }

        impl<X0: SingleTensor, $($layer, $output: SingleTensor),*> Layer<X0> for Chain<($($layer,)*)>
        where
            $($layer: Layer<$input, Out = $output>,)*
        {
            type Out = $last;

            #[track_caller]
            fn forward(&self, x: X0, cx: &Ctx) -> $last {
                forward_erased(self, x, cx)
            }

            fn run_erased(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>, _: Casts<X0, $last>) -> DynTensor {
                run_chain(&[$(Node::Layer(&typed::<$layer, $input>(&self.$at))),*], x, cx, epilogue)
            }
        }
    };
    ([$($done:tt)*] $input:ident) => {};
    ([$($done:tt)*] $input:ident $at:tt $layer:ident $output:ident $($rest:tt)*) => {
        tuples!(@impls $output; $($done)* $at $layer $input $output,);
        tuples!([$($done)* $at $layer $input $output,] $output $($rest)*);
    };
}
tuples!([] X0 0 L0 X1 1 L1 X2 2 L2 X3 3 L3 X4 4 L4 X5 5 L5 X6 6 L6 X7 7 L7 X8 8 L8 X9 9 L9 X10 10 L10 X11 11 L11 X12);
