//! Low-rank changes to a weight, which train while the weight itself stays as it is.

use std::ops::Range;
use std::sync::Arc;

use super::slot::Slot;
use super::{Copies, Ctx, DynParam, ParamOptions};
use crate::DynTensor;
use crate::ops::Fused;

/// A change to a matrix: one for all its rows, or one for each of some projections that share it.
pub(crate) struct Adapter {
    /// In the order of their rows, which do not overlap.
    pub parts: Vec<LowRank>,
    /// The rows of the whole matrix.
    outputs: usize,
}

/// Makes some rows `W` of a weight act as `W + scale * up · down`.
pub(crate) struct LowRank {
    /// What its names have after the weight's, such as `q_proj.`. It is empty if it covers all the rows.
    pub label: String,
    pub rows: Range<usize>,
    /// `[rank, inputs]`.
    pub down: DynParam,
    /// `[rows, rank]`.
    pub up: DynParam,
    pub scale: f32,
}

impl LowRank {
    /// The factors must be packed.
    pub fn new(label: String, first_row: usize, [down, up]: [DynTensor; 2], scale: f32) -> Self {
        let rows = first_row..first_row.saturating_add(up.raw_size(0));
        let [down, up] = [down, up].map(|factor| DynParam(Slot::param(factor, ParamOptions::default())));
        Self { label, rows, down, up, scale }
    }

    /// The two factors, with what they are called after their weight's name.
    pub fn factors(&self) -> [(String, &DynParam); 2] {
        [(format!("{}lora_a", self.label), &self.down), (format!("{}lora_b", self.label), &self.up)]
    }
}

impl Adapter {
    pub fn new(parts: Vec<LowRank>, outputs: usize) -> Self {
        Self { parts, outputs }
    }

    pub(super) fn duplicate(&self, copies: &mut Copies) -> Self {
        let copy = |part: &LowRank| {
            let [down, up] = [&part.down, &part.up].map(|factor| DynParam(copies.of(&factor.0)));
            LowRank { label: part.label.clone(), rows: part.rows.clone(), down, up, scale: part.scale }
        };
        Self::new(self.parts.iter().map(copy).collect(), self.outputs)
    }

    /// What it adds to the product of `x` and these rows, plus `residual`.
    #[track_caller]
    pub(super) fn linear(
        &self,
        rows: Option<&Range<usize>>,
        x: &DynTensor,
        residual: Option<&DynTensor>,
        cx: &Ctx,
    ) -> Option<DynTensor> {
        let product = |part: &LowRank, rows: Option<&Range<usize>>, residual| {
            let low_rank = part.down.linear(x, None, Fused::NONE, cx) * part.scale;
            let fused = Fused { residual, relu: false };
            match rows {
                Some(rows) => part.up.linear_rows(rows.clone(), &low_rank, None, fused, cx),
                None => part.up.linear(&low_rank, None, fused, cx),
            }
        };
        if let Some(whole) = self.whole() {
            return Some(product(whole, rows, residual));
        }
        match self.joined(rows, x.rank() - 1, &|part, rows| product(part, rows, None)) {
            Some(change) => Some(Fused { residual, relu: false }.unfused(change)),
            None => residual.cloned(),
        }
    }

    /// `looked_up`, the weight's rows for `indices`, with the change.
    #[track_caller]
    pub(super) fn embedding(&self, indices: &DynTensor, looked_up: DynTensor, cx: &Ctx) -> DynTensor {
        let Some(LowRank { down, up, scale, .. }) = self.whole() else {
            return self
                .dense(None, cx)
                .iter()
                .fold(looked_up, |rows, change| rows + indices.embedding(change));
        };
        let low_rank = up.embedding(indices, cx) * *scale;
        low_rank.linear(&down.get(cx).transpose(), None, Fused::NONE.residual(&looked_up))
    }

    /// What it adds to these rows.
    #[track_caller]
    pub(super) fn dense(&self, rows: Option<&Range<usize>>, cx: &Ctx) -> Option<DynTensor> {
        self.joined(rows, 0, &|part, rows| (part.up.dense(rows, cx) * part.scale).matmul(&part.down.get(cx)))
    }

    fn whole(&self) -> Option<&LowRank> {
        self.parts.first().filter(|part| part.rows.len() == self.outputs)
    }

    /// Each part's `change` for its share of `rows`, side by side along `axis`, with zeros for the rows of none.
    #[track_caller]
    fn joined(&self, rows: Option<&Range<usize>>, axis: usize, change: &Change<'_>) -> Option<DynTensor> {
        let rows = rows.cloned().unwrap_or(0..self.outputs);
        let shared = |part: &LowRank| part.rows.start.max(rows.start)..part.rows.end.min(rows.end);
        let mut parts = self.parts.iter().filter(|part| !shared(part).is_empty()).peekable();
        let (mut pieces, mut done) = (Vec::new(), rows.start);
        while let Some(part) = parts.next() {
            let (Range { start, end }, first) = (shared(part), part.rows.start);
            let piece = change(part, (part.rows != (start..end)).then_some(&(start - first..end - first)));
            let (before, after) = (start - done, if parts.peek().is_none() { rows.end - end } else { 0 });
            pieces.push(if before + after == 0 { piece } else { piece.pad(axis, before, after, 0.0) });
            done = end;
        }
        if pieces.len() > 1 { Some(DynTensor::concat(&Vec::from_iter(&pieces), axis)) } else { pieces.pop() }
    }
}

/// A part's change to all its rows, or to these of them.
type Change<'a> = dyn Fn(&LowRank, Option<&Range<usize>>) -> DynTensor + 'a;

impl DynParam {
    pub(crate) fn adapter(&self) -> Option<Arc<Adapter>> {
        self.0.storage().adapter().cloned()
    }

    pub(crate) fn set_adapter(&self, adapter: Option<Adapter>) {
        self.0.set_adapter(adapter);
    }
}
