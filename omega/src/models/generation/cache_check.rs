//! Finds out whether a model gives the same results with a cache as without.
//!
//! A short sequence is run whole, and in two pieces. The results show what reaches from one position to the next, such as
//! positions that are counted from 0. The ops show what reaches further than the sequence is long.

use std::collections::HashMap;
use std::panic::Location;

use super::Predictor;
use crate::module::{Past, Stateful};
use crate::tape::OpKind;
use crate::tape::watch::{Event, Needs, Ran, Watcher, watch};
use crate::{Ctx, DynTensor, Random};

/// The first piece has one of these lengths, by which the axis of positions is told from all others.
const PRIMES: [usize; 8] = [11, 13, 17, 19, 23, 29, 31, 37];

/// The largest difference that rounding explains, as a share of the largest feature. A GPU may multiply in TF32.
const TOLERANCE: [f32; 2] = [1e-4, 4e-3];

pub(super) fn cache_is_exact(model: &Predictor<'_>) -> bool {
    let mut sizes = Vec::new();
    model.model.visit_state(&mut |_, state| sizes.extend_from_slice(state.stored().dims()));
    let is_unlike_all =
        |&len: &usize| len < model.context && sizes.iter().all(|size| !size.is_multiple_of(len));
    let Some(len) = PRIMES.into_iter().find(is_unlike_all) else { return false };

    let mut random = Random::new(0);
    let tokens: Vec<u32> = (0..=len).map(|_| (random.bits() % model.vocab as u64) as u32).collect();
    let cx = Ctx::eval().no_grad().replay();
    let (mut past, first) = (Past::new(), model.input(&tokens[..len]));
    let derived = [(storage(first.as_dyn()), first.as_dyn().clone())].into();
    let search = Search { len, stateful: 0, mixes: false, derived };
    if watch(search, || past.advance(len, &cx, |cx| model.model.untyped_features(first, cx))).0.mixes {
        return false;
    }
    let cached: Vec<f32> = past.advance(1, &cx, |cx| model.features(&tokens[len..], cx)).to_vec();
    let whole: Vec<f32> = model.features(&tokens, &cx).select(1, len).to_vec();
    let largest = whole.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
    let allowed = largest * TOLERANCE[usize::from(!model.device.is_cpu())];
    cached.iter().zip(&whole).all(|(cached, whole)| (cached - whole).abs() <= allowed)
}

fn storage(tensor: &DynTensor) -> usize {
    tensor.identity()[0]
}

/// Looks for an op that mixes positions, outside the layers that keep a state.
struct Search {
    len: usize,
    stateful: usize,
    mixes: bool,
    /// What follows from the tokens, by its storage. It is held so that nothing else takes that.
    derived: HashMap<usize, DynTensor>,
}

impl Search {
    fn mixes(&self, Ran { spec, inputs, .. }: &Ran<'_>, output: &DynTensor) -> bool {
        let holds_positions = |size: &usize| *size > 0 && size.is_multiple_of(self.len);
        let dims = |i: usize| inputs.get(i).copied().flatten().map_or(&[][..], DynTensor::dims);
        let along = |i: usize, axis: usize| dims(i).get(axis).is_some_and(holds_positions);
        let works_along_them = match spec().map(|spec| spec.kind) {
            Some(OpKind::Reshape | OpKind::Broadcast) => return false,
            Some(
                OpKind::Gather { axis }
                | OpKind::ScatterAdd { axis }
                | OpKind::CumulativeSum { axis }
                | OpKind::Sorted { axis, .. },
            ) => along(0, axis),
            Some(OpKind::Softmax { .. } | OpKind::RowNorm { .. } | OpKind::Matmul) => {
                dims(0).last().is_some_and(holds_positions)
            }
            Some(OpKind::Attention { joined, .. }) => along(usize::from(joined.is_none()), 2),
            Some(OpKind::Conv { .. } | OpKind::ConvTranspose(_)) => {
                (2..dims(0).len()).any(|axis| along(0, axis) && dims(1)[axis] > 1)
            }
            _ => false,
        };
        let mut given = inputs.iter().flatten().flat_map(|input| input.dims());
        works_along_them || given.any(|size| holds_positions(size) && !output.dims().contains(size))
    }
}

impl Watcher for Search {
    fn needs(&self) -> Needs {
        Needs::OPS | Needs::WRITES
    }

    fn ran(&mut self, op: &Ran<'_>, output: &mut DynTensor) {
        if op.inputs.iter().flatten().any(|input| self.derived.contains_key(&storage(input))) {
            self.derived.insert(storage(output), output.clone());
            self.mixes |= self.stateful == 0 && self.mixes(op, output);
        }
    }

    fn told(&mut self, event: Event<'_>, _: &'static Location<'static>) {
        if let Event::Other(message) = event
            && let Some(&change) = message.downcast_ref::<Stateful>()
        {
            self.stateful = if change == Stateful::Begins { self.stateful + 1 } else { self.stateful - 1 };
        }
    }
}
