//! The one interpreter of every network, so that a user's crate compiles only a list of its layers.

use super::lookup::run_through_table;
use super::{Call, Epilogue, EpilogueOp};
use crate::module::Ctx;
use crate::module::check::Join;
use crate::tape::watch::{Needs, Span};
use crate::{DType, DynTensor};

/// A layer, whichever way it is run.
pub trait Run {
    /// The layer's output after `epilogue`.
    #[track_caller]
    fn run(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor;

    /// The layer's work, if the layer before can be asked to do it.
    fn as_epilogue(&self, cx: &Ctx) -> Option<EpilogueOp<'_>>;

    /// Announces the layer's call to a watcher.
    fn span(&self) -> Option<Span> {
        None
    }
}

/// One entry of a network.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    /// A layer.
    Layer(&'a dyn Run),
    /// Chains that get the same input.
    Branches(Join, &'a [&'a [Node<'a>]]),
}

/// Runs `nodes` in order, and then `epilogue`. Each layer is handed as much of what follows it as an epilogue holds.
#[track_caller]
pub fn run_chain(mut nodes: &[Node<'_>], mut x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
    while let [node, rest @ ..] = nodes {
        let mut own = Epilogue::NONE;
        nodes = rest;
        while let [Node::Layer(next), rest @ ..] = nodes
            && !Needs::UNFUSED.are_felt()
            && let Some(longer) = offer(*next, cx).and_then(|work| own.then(work))
        {
            (own, nodes) = (longer, rest);
        }
        if nodes.is_empty()
            && let Some(whole) = own.followed_by(epilogue)
        {
            return run_node(node, x, cx, whole);
        }
        let indices = (x.dtype() == DType::U32 && own.is_empty()).then(|| x.clone());
        x = run_node(node, x, cx, own);
        if let (Some(indices), Node::Layer(first), [Node::Layer(second), rest @ ..]) = (indices, node, nodes)
            && let Some(y) = run_through_table([*first, *second], indices, &x, cx)
        {
            (x, nodes) = (y, rest);
        }
    }
    epilogue.apply(x)
}

/// No gradient flows back through a fused scale and shift.
fn offer<'a>(layer: &'a dyn Run, cx: &Ctx) -> Option<EpilogueOp<'a>> {
    layer.as_epilogue(cx).filter(|work| !(matches!(work, EpilogueOp::Affine(_)) && cx.is_recording()))
}

#[track_caller]
fn run_node(node: &Node<'_>, mut x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
    match *node {
        Node::Layer(layer) => {
            let call = Call::start(layer.span(), &mut x);
            let y = layer.run(x, cx, call.share(epilogue));
            call.finish(y, epilogue)
        }
        Node::Branches(Join::Residual | Join::Add, branches) => run_sum(branches, x, cx, epilogue),
        Node::Branches(join, branches) => {
            let mut outputs = Vec::with_capacity(branches.len());
            for branch in branches {
                outputs.push(run_chain(branch, x.clone(), cx, Epilogue::NONE));
            }
            let axis = match join {
                Join::ConcatAt(axis) => axis,
                Join::Skip => 1,
                _ => outputs[0].rank() - 1,
            };
            epilogue.apply(DynTensor::concat(&outputs.iter().collect::<Vec<_>>(), axis))
        }
    }
}

/// Runs the other branches before the first, whose last layer then adds their sum in its epilogue.
#[track_caller]
fn run_sum(branches: &[&[Node<'_>]], x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
    let (first, others) = match branches {
        [] => return epilogue.apply(x),
        [only] => return run_chain(only, x, cx, epilogue),
        [first, others @ ..] => (first, run_sum(others, x.clone(), cx, Epilogue::NONE)),
    };
    let mut own = Epilogue::NONE;
    own.rest.residual = Some(&others);
    match own.followed_by(epilogue) {
        Some(whole) => run_chain(first, x, cx, whole),
        None => epilogue.apply(run_chain(first, x, cx, own)),
    }
}
