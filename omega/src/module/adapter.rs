//! Low-rank changes to a weight, which train while the weight itself stays as it is.

use std::sync::Arc;

use super::slot::Slot;
use super::{Copies, Ctx, DynParam};
use crate::DynTensor;
use crate::ops::Fused;

/// Makes a weight `W` act as `W + scale * up · down`.
pub(crate) struct Adapter {
    /// `[rank, inputs]`.
    pub down: DynParam,
    /// `[outputs, rank]`.
    pub up: DynParam,
    pub scale: f32,
}

impl Adapter {
    /// What the two factors are called, after their weight's name.
    pub const NAMES: [&str; 2] = ["lora_a", "lora_b"];

    /// The factors must be packed.
    pub fn new([down, up]: [DynTensor; 2], scale: f32) -> Self {
        let [down, up] = [down, up].map(|factor| DynParam(Slot::new(factor, false, false)));
        Self { down, up, scale }
    }

    pub(super) fn duplicate(&self, copies: &mut Copies) -> Self {
        let [down, up] = [&self.down, &self.up].map(|factor| DynParam(copies.of(&factor.0)));
        Self { down, up, scale: self.scale }
    }

    pub(super) fn added_to(&self, weight: DynTensor, cx: &Ctx) -> DynTensor {
        (self.up.get(cx) * self.scale).matmul(&self.down.get(cx)) + weight
    }
}

impl DynParam {
    pub(crate) fn adapter(&self) -> Option<Arc<Adapter>> {
        self.0.adapter()
    }

    pub(crate) fn set_adapter(&self, adapter: Option<Adapter>) {
        self.0.set_adapter(adapter);
    }

    /// A linear layer with this weight. An adapter runs beside it, so the weight is neither copied nor derived.
    #[track_caller]
    pub(crate) fn linear(
        &self,
        x: &DynTensor,
        bias: Option<&DynTensor>,
        fused: Fused<'_>,
        cx: &Ctx,
    ) -> DynTensor {
        let weight = self.unadapted(cx);
        let Some(adapter) = self.adapter() else { return x.linear(&weight, bias, fused) };
        let narrow = x.linear(&adapter.down.get(cx), None, Fused::NONE) * adapter.scale;
        let change = narrow.linear(&adapter.up.get(cx), None, Fused { relu: false, ..fused });
        x.linear(&weight, bias, Fused { residual: Some(&change), ..fused })
    }
}
