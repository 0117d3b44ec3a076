//! What a layer's kernel can fuse: the work of the layers that follow it.

use super::Projecting;
use crate::DynTensor;
use crate::module::DynParam;
use crate::ops::Fused;

/// A layer that scales and shifts each position of axis 1 by constants, as a batch norm does outside training.
///
/// A network fuses it only in a pass with no tape.
pub trait ChannelAffine {
    /// The scale and the shift, each `[channels]`.
    fn scale_and_shift(&self) -> [DynTensor; 2];
}

/// A layer's work, offered to its neighbours.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum EpilogueOp<'a> {
    /// None at all, as in a dropout outside training.
    Nothing,
    /// A scale and a shift for each channel.
    Affine(&'a dyn ChannelAffine),
    /// The addition of a shortcut.
    Add(&'a DynTensor),
    /// A ReLU.
    Relu,
    /// A lookup in this table. No epilogue holds this or the next, which fuse with each other.
    #[doc(hidden)]
    Table(&'a DynParam),
    /// A product with a weight, and whatever follows it.
    #[doc(hidden)]
    Projection(&'a dyn Projecting),
}

/// What follows a layer: `relu(affine(output) + residual)`. The layer that is handed an epilogue does all of it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Epilogue<'a> {
    /// The scale and the shift of axis 1.
    pub affine: Option<&'a dyn ChannelAffine>,
    /// The residual and the ReLU, in the form that `linear`, `conv2d` and `batch_norm` take.
    pub rest: Fused<'a>,
}

impl<'a> Epilogue<'a> {
    /// No work.
    pub const NONE: Self = Self { affine: None, rest: Fused::NONE };

    /// Whether there is no work.
    pub fn is_empty(&self) -> bool {
        self.affine.is_none() && self.rest.residual.is_none() && !self.rest.relu
    }

    /// This epilogue and then `next`, if an epilogue can hold them in that order.
    pub(super) fn then(mut self, next: EpilogueOp<'a>) -> Option<Self> {
        let may_add = self.rest.residual.is_none() && !self.rest.relu;
        match next {
            EpilogueOp::Nothing => {}
            EpilogueOp::Affine(affine) if may_add && self.affine.is_none() => self.affine = Some(affine),
            EpilogueOp::Add(residual) if may_add => self.rest.residual = Some(residual),
            EpilogueOp::Relu => self.rest.relu = true,
            EpilogueOp::Affine(_) | EpilogueOp::Add(_) | EpilogueOp::Table(_) | EpilogueOp::Projection(_) => {
                return None;
            }
        }
        Some(self)
    }

    /// This epilogue and then all of `next`, if an epilogue can hold them in that order.
    pub(super) fn followed_by(self, next: Self) -> Option<Self> {
        let Fused { residual, relu } = next.rest;
        let steps = [
            next.affine.map(EpilogueOp::Affine),
            residual.map(EpilogueOp::Add),
            relu.then_some(EpilogueOp::Relu),
        ];
        steps.into_iter().flatten().try_fold(self, Self::then)
    }

    /// Does the work with separate operations.
    #[track_caller]
    #[inline]
    pub fn apply(self, y: DynTensor) -> DynTensor {
        if let Some(affine) = self.affine {
            return y.scale_channels(affine.scale_and_shift().each_ref(), self.rest);
        }
        if let Some(residual) = self.rest.residual {
            // `+` would broadcast a named axis that happens to have size 1.
            assert!(
                y.raw_dims() == residual.raw_dims(),
                "residual: the body gives {:?} but its shortcut gives {:?}",
                y.raw_dims(),
                residual.raw_dims()
            );
        }
        self.rest.unfused(y)
    }
}
