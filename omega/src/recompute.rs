//! Trades time for memory: a block's activations are made again in the backward pass.

use crate::module::Copies;
use crate::module::run::{Epilogue, EpilogueOp, Run};
use crate::tape::watch::Needs;
use crate::tape::{BlockStart, Cut};
use crate::{Ctx, DynTensor, Module, Tensors};

/// Gives `block(module, input, cx)`, but keeps only `input` for the backward pass, which runs `block` again.
///
/// The second run draws the same random numbers, sees the weights as they were in the first, and updates no buffer
/// of the model. The gradients are bit-identical to those without `recompute`. A pass with no tape, or one that
/// continues a [`Past`](crate::module::Past), just calls `block`.
///
/// Several inputs or outputs are a tuple, and `block` may capture anything else, such as a mask. It must compute the
/// same both times, so its random numbers must come from `cx`. In a [`network!`](crate::network), write
/// `recompute { .. }`.
///
/// ```
/// use omega::prelude::*;
/// use omega::recompute;
///
/// let layers = <network![Linear<4, 64>, Gelu, Dropout, Linear<64, 4>]>::new();
/// let x = Tensor::<shape![Batch, 4]>::ones(&[8]);
/// let y = recompute(&layers, x, &Ctx::train(0), Layer::forward);
/// assert_eq!(y.sum_all().backward().len(), 4);
/// ```
#[track_caller]
pub fn recompute<M, In, Out>(
    module: &M,
    input: In,
    cx: &Ctx,
    block: impl Fn(&M, In, &Ctx) -> Out + Send + 'static,
) -> Out
where
    M: Module + 'static,
    In: Tensors,
    Out: Tensors,
{
    // A second run could not go back to the state that a past had before the first, nor would hooks see it.
    if !cx.is_recording() || cx.continues_past() || (Needs::UNFUSED | Needs::PROGRAM).are_felt() {
        let _cut = cx.cut();
        return block(module, input, cx);
    }
    let copy = module.duplicate(&mut Copies::for_replay(cx));
    let second = SecondRun::new(input.to_list(), cx);
    let start = BlockStart::here();
    let output = block(module, input, cx);
    let rerun = move || second.run(&|inputs, cx| block(&copy, In::assemble(inputs), cx).to_list());
    start.defer(&output.to_list(), Box::new(rerun));
    output
}

/// What a block needs to run again. It holds no node, so a long chain of blocks is dropped without recursion.
struct SecondRun {
    /// Each input, and whether it was tracked.
    inputs: Vec<(DynTensor, bool)>,
    cx: Ctx,
}

type Inputs<'a> = &'a mut dyn Iterator<Item = DynTensor>;

impl SecondRun {
    fn new(inputs: Vec<DynTensor>, cx: &Ctx) -> Self {
        // Both runs must agree on what is tracked, even inside `predict`.
        Cut::lift();
        let inputs = inputs.iter().map(|input| (input.detach(), input.is_tracked())).collect();
        // The block may take its own layers' reports.
        Self { inputs, cx: cx.replay().collecting() }
    }

    fn run(self, block: &dyn Fn(Inputs<'_>, &Ctx) -> Vec<DynTensor>) -> Vec<DynTensor> {
        Cut::lift();
        let revived =
            |(input, was_tracked): (DynTensor, bool)| if was_tracked { input.requires_grad() } else { input };
        block(&mut self.inputs.into_iter().map(revived), &self.cx)
    }
}

/// `recompute { .. }` in `network`: `layers` runs the block's layers of that network, or of a copy of it.
pub fn recomputed<M: Module + 'static>(
    network: &M,
    layers: fn(&M, DynTensor, &Ctx, Epilogue<'_>) -> DynTensor,
) -> impl Run {
    Recomputed { network, layers }
}

struct Recomputed<'a, M> {
    network: &'a M,
    layers: fn(&M, DynTensor, &Ctx, Epilogue<'_>) -> DynTensor,
}

impl<M: Module + 'static> Run for Recomputed<'_, M> {
    fn run(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        let layers = self.layers;
        if !cx.is_recording() {
            return layers(self.network, x, cx, epilogue);
        }
        epilogue.apply(recompute(self.network, x, cx, move |network, x, cx| {
            layers(network, x, cx, Epilogue::NONE)
        }))
    }

    fn as_epilogue(&self, _: &Ctx) -> Option<EpilogueOp<'_>> {
        None
    }
}
