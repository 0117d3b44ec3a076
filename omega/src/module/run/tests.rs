//! What each layer is offered to fuse. The numbers that fusion gives are tested with the DSL.

use std::sync::{Arc, Mutex};

use super::{Epilogue, UntypedLayer};
use crate::module::check::ShapeRule;
use crate::module::expansion::forward_untyped;
use crate::prelude::*;

type Log = Arc<Mutex<Vec<String>>>;

/// Passes its input on, and notes the work that it was handed.
#[model]
struct Spy {
    #[config]
    log: Log,
}

impl Spy {
    fn offers(&self) -> String {
        self.log.lock().unwrap().drain(..).collect::<Vec<_>>().join(" | ")
    }
}

impl UntypedLayer for Spy {
    const RULE: ShapeRule = ShapeRule::ELEMENTWISE;

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        self.run_fused(x, cx, Epilogue::NONE)
    }

    fn run_fused(&self, x: DynTensor, _: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        let parts = [
            (epilogue.affine.is_some(), "affine"),
            (epilogue.rest.residual.is_some(), "add"),
            (epilogue.rest.relu, "relu"),
        ];
        let offered: Vec<_> = parts.iter().filter(|(is_there, _)| *is_there).map(|(_, name)| *name).collect();
        self.log.lock().unwrap().push(offered.join(" "));
        epilogue.apply(x)
    }
}

impl<S: Shape> Layer<Tensor<S>> for Spy {
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}

type Images = Tensor<shape![Batch, 2, 3, 3]>;
type Activation = Relu;

network! {
    struct SpyNorm<const C: usize> { spy: Spy, BatchNorm2d<C> }
}

network! {
    struct Block<const C: usize> {
        residual { first: SpyNorm<C>, Activation, second: SpyNorm<C> } + { skip: SpyNorm<C> },
        Activation,
    }
}

network! {
    struct Blocks: [Batch, 2, 3, 3] -> [Batch, 2, 3, 3] { blocks: [Block<_>; 1] }
}

fn offers_in(block: &Block<2>) -> [String; 3] {
    [&block.first, &block.second, &block.skip].map(|part| part.spy.offers())
}

#[test]
fn a_norm_a_shortcut_and_a_relu_reach_the_layer_before_them_through_nested_networks() {
    let (nested, by_hand) = (Blocks::new(), Block::<2>::new());
    nested.predict(Images::ones(&[2]));
    by_hand.predict(Images::ones(&[2]));
    for block in [&nested.blocks[0], &by_hand] {
        assert_eq!(offers_in(block), ["affine relu", "affine add relu", "affine"]);
    }
}

#[test]
fn a_norm_is_not_folded_while_it_needs_gradients() {
    let block = Block::<2>::new();
    for cx in [Ctx::train(0), Ctx::eval()] {
        block.forward(Images::ones(&[2]), &cx);
        assert_eq!(offers_in(&block), ["", "", ""]);
    }
}

#[test]
fn the_end_of_a_body_is_offered_the_shortcut_unless_an_active_dropout_follows() {
    network! {
        struct Net: [Batch, 4] -> [Batch, 4] {
            residual { stack: repeat 2 { spy: network![Spy] }, Dropout },
            Relu,
        }
    }
    let net = Net::new();
    let offers = || net.stack.each_ref().map(|part| part.spy.0.offers());
    net.forward(Tensor::ones(&[1]), &Ctx::eval());
    assert_eq!(offers(), ["", "add relu"]);
    net.forward(Tensor::ones(&[1]), &Ctx::train(0));
    assert_eq!(offers(), ["", ""]);
}

#[test]
fn work_is_never_reordered() {
    network! {
        struct Net: [Batch, 2, 3, 3] -> [Batch, 2, 3, 3] {
            residual { before_relu: Spy, Relu },
            residual { residual { inner: Spy } },
            before_norm: Spy, Relu, BatchNorm2d<_>,
        }
    }
    let net = Net::new();
    net.predict(Images::ones(&[1]));
    assert_eq!([&net.before_relu, &net.inner, &net.before_norm].map(Spy::offers), ["relu", "add", "relu"]);
}
