//! A table and the layer that projects its rows, fused: the table is projected first, and looked up afterwards.

use super::{Call, Epilogue, EpilogueOp, Run};
use crate::DynTensor;
use crate::module::Ctx;
use crate::tape::watch::Needs;

/// How a layer's input was made: `indices.embedding(table)`.
pub struct Lookup {
    pub(crate) indices: DynTensor,
    pub(crate) table: DynTensor,
}

/// A layer that starts by multiplying each vector of its input by a weight.
pub trait Projecting {
    /// The layer's output for `x`, which `lookup` gave.
    #[track_caller]
    fn run_after(&self, lookup: Lookup, x: DynTensor, cx: &Ctx) -> DynTensor;
}

/// Runs `second` on `x`, which `first` made from `indices`, if the two fuse. They do where the table has far fewer rows
/// than there are indices, as with characters.
#[track_caller]
pub(super) fn run_through_table(
    [first, second]: [&dyn Run; 2],
    indices: DynTensor,
    x: &DynTensor,
    cx: &Ctx,
) -> Option<DynTensor> {
    let (EpilogueOp::Table(table), EpilogueOp::Projection(layer)) =
        (first.as_epilogue(cx)?, second.as_epilogue(cx)?)
    else {
        return None;
    };
    let pays = 2 * table.dims()[0] <= indices.raw_len();
    if !pays || (Needs::UNFUSED | Needs::PROGRAM).are_felt() {
        return None;
    }
    let mut x = x.clone();
    let call = Call::start(second.span(), &mut x);
    Some(call.finish(layer.run_after(Lookup { indices, table: table.get(cx) }, x, cx), Epilogue::NONE))
}
