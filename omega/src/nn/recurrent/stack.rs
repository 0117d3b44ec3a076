//! Runs recurrent layers one above another.

use crate::module::run::Lookup;
use crate::nn::kit::dropped;
use crate::ops::{CellKind, Recurrence};
use crate::{Ctx, DynTensor};

/// The layers' weights for one pass, with no types.
pub(super) struct Stack {
    pub recurrences: Vec<Recurrence>,
    pub ways: usize,
    pub dropout: f32,
    /// What made the input, if the first layer is to project that instead.
    pub lookup: Option<Lookup>,
}

impl Stack {
    /// The outputs, from where the sequence's last piece ended if `cx` carries that.
    #[track_caller]
    pub fn carry_on(&self, x: &DynTensor, cx: &Ctx) -> DynTensor {
        let carried = if self.ways == 1 { cx.carried::<Option<Vec<DynTensor>>>() } else { None };
        let Some(mut state) = carried else { return self.run(x, None, None, cx).0 };
        let parts: Option<Vec<_>> = state.as_ref().map(|parts| parts.iter().collect());
        let (outputs, ends) = self.run(x, parts.as_deref(), None, cx);
        *state = Some(joined_states(&ends));
        outputs
    }

    /// The outputs, and the parts of each recurrence's last state.
    #[track_caller]
    pub fn run(
        &self,
        x: &DynTensor,
        state: Option<&[&DynTensor]>,
        lengths: Option<&DynTensor>,
        cx: &Ctx,
    ) -> (DynTensor, Vec<Vec<DynTensor>>) {
        let (batch, firsts) = (x.raw_size(0), self.first_states(x, state));
        let mut live = None;
        if let Some(lengths) = lengths {
            assert!(
                lengths.raw_len() == batch,
                "there are {} lengths for a batch of {batch}",
                lengths.raw_len()
            );
            live = Some(lengths.live_steps(x.raw_size(1)));
        }
        let blanked = |x: DynTensor| live.as_ref().map_or(x.clone(), |live| live.where_(&x, 0.0));
        // The steps come first inside, so that each reads one contiguous range.
        let (mut x, mut ends) = (blanked(x.swap_axes(0, 1)).contiguous(), Vec::new());
        for (depth, layer) in self.recurrences.chunks(self.ways).enumerate() {
            if depth > 0 {
                x = dropped(x, self.dropout, cx);
            }
            let mut outputs = Vec::new();
            for recurrence in layer {
                let first = firsts.select(1, ends.len());
                let (output, end) = match self.lookup.as_ref().filter(|_| depth == 0) {
                    Some(Lookup { indices, table }) => {
                        let projected = indices.transpose().embedding(&recurrence.project(table));
                        recurrence.run_projected(&projected, &first, lengths)
                    }
                    None => recurrence.run(&x, &first, lengths),
                };
                outputs.push(output);
                ends.push(end);
            }
            x = match &outputs[..] {
                [forward, backward] => DynTensor::concat(&[forward, backward], 2),
                _ => outputs.remove(0),
            };
        }
        (blanked(x).swap_axes(0, 1).contiguous(), ends)
    }

    /// `[parts, recurrences, batch, hidden]`.
    #[track_caller]
    fn first_states(&self, x: &DynTensor, state: Option<&[&DynTensor]>) -> DynTensor {
        let Recurrence { step, weights, .. } = &self.recurrences[0];
        let dims = [
            if *step == CellKind::Lstm { 2 } else { 1 },
            self.recurrences.len(),
            x.raw_size(0),
            weights[1].raw_size(1),
        ];
        let Some(parts) = state else { return DynTensor::zeros(&dims, x.dtype(), x.device()) };
        for part in parts {
            assert!(
                part.raw_dims() == &dims[1..],
                "the state for an input of {:?} must be {:?}, but is {:?}",
                x.raw_dims(),
                &dims[1..],
                part.raw_dims()
            );
        }
        DynTensor::stack(parts, 0)
    }
}

/// From each recurrence's parts to each part for all recurrences.
#[track_caller]
pub(super) fn joined_states(ends: &[Vec<DynTensor>]) -> Vec<DynTensor> {
    let joined = |part: usize| DynTensor::stack(&ends.iter().map(|end| &end[part]).collect::<Vec<_>>(), 0);
    (0..ends[0].len()).map(joined).collect()
}
