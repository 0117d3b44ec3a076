//! Low-rank changes to a weight, which train while the weight itself stays as it is.

use std::sync::Arc;

use super::slot::Slot;
use super::{Copies, DynParam, ParamOptions};
use crate::DynTensor;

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
        let [down, up] = [down, up].map(|factor| DynParam(Slot::param(factor, ParamOptions::default())));
        Self { down, up, scale }
    }

    pub(super) fn duplicate(&self, copies: &mut Copies) -> Self {
        let [down, up] = [&self.down, &self.up].map(|factor| DynParam(copies.of(&factor.0)));
        Self { down, up, scale: self.scale }
    }
}

impl DynParam {
    pub(crate) fn adapter(&self) -> Option<Arc<Adapter>> {
        self.0.storage().adapter().cloned()
    }

    pub(crate) fn set_adapter(&self, adapter: Option<Adapter>) {
        self.0.set_adapter(adapter);
    }
}
