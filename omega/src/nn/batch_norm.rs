//! Normalisation of each channel over a batch.

use std::sync::{Mutex, PoisonError};

use super::kit::*;
use crate::module::Buffer;
use crate::ops::{BatchNormParams, RunningStats};
use crate::shape::HasChannels;
use crate::tape::watch::Needs;

/// Batch norm of `[_, C]` or `[_, C, L]`. See [`BatchNormOf`].
pub type BatchNorm1d<const C: usize> = BatchNormOf<Const<C>, 1>;
/// Batch norm of `[_, C, H, W]`. See [`BatchNormOf`].
pub type BatchNorm2d<const C: usize> = BatchNormOf<Const<C>, 2>;
/// Batch norm of `[_, C, D, H, W]`. See [`BatchNormOf`].
pub type BatchNorm3d<const C: usize> = BatchNormOf<Const<C>, 3>;

/// Gives each channel mean 0 and variance 1, then scales and shifts it. `AXES` counts those after the channels.
///
/// Training uses the batch's statistics and keeps their running averages, which evaluation then uses. Once it is
/// frozen it always uses those, and they stay as they are.
///
/// Options: `eps = 1e-5` and `momentum = 0.1`.
#[model]
#[derive(Debug)]
pub struct BatchNormOf<Channels: Dim, const AXES: usize> {
    /// The scale.
    #[init(constant = 1.0)]
    pub weight: Param<(Channels,)>,
    /// The shift.
    pub bias: Param<(Channels,)>,
    /// The running average of the batches' means.
    pub running_mean: Buffer<(Channels,)>,
    /// The running average of the batches' unbiased variances.
    #[init(constant = 1.0)]
    pub running_var: Buffer<(Channels,)>,
    /// What is added to the variance.
    #[option(1e-5)]
    pub eps: f32,
    /// The weight of each new batch in the running averages.
    #[option(0.1)]
    pub momentum: f32,
    #[config]
    folded: Folded,
}

/// The scale and shift of evaluation, with the versions and the `eps` that they were worked out from.
#[derive(Debug, Default)]
struct Folded(Mutex<Option<(Sources, [DynTensor; 2])>>);

type Sources = ([u64; 4], f32);

impl Clone for Folded {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<Channels: Dim, const AXES: usize> UntypedLayer for BatchNormOf<Channels, AXES> {
    const RULE: ShapeRule = ShapeRule::keeps(match AXES {
        1 => ShapePattern::starting(&[ANY, Channels::EXPR]),
        _ => places_of(Channels::EXPR, AXES),
    });

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        self.run_fused(x, cx, Epilogue::NONE)
    }

    fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        match epilogue.affine {
            None => self.normalise(&x, cx, epilogue.rest),
            Some(_) => epilogue.apply(self.normalise(&x, cx, Fused::NONE)),
        }
    }

    fn as_epilogue(&self, cx: &Ctx) -> Option<EpilogueOp<'_>> {
        is_constant(cx).then_some(EpilogueOp::Affine(self))
    }
}

/// Whether the scale and the shift are the same for every batch, and need no gradients.
fn is_constant(cx: &Ctx) -> bool {
    // An export keeps the parameters, and not what they fold to.
    !cx.is_train() && !cx.is_recording() && !Needs::PROGRAM.are_felt()
}

impl<Channels: Dim, const AXES: usize> BatchNormOf<Channels, AXES> {
    #[track_caller]
    fn normalise(&self, x: &DynTensor, cx: &Ctx, fused: Fused<'_>) -> DynTensor {
        if is_constant(cx) {
            return x.scale_channels(self.scale_and_shift().each_ref(), fused);
        }
        let (weight, bias) = (self.weight.as_dyn().get(cx), self.bias.as_dyn().get(cx));
        let params = BatchNormParams { weight: Some(&weight), bias: Some(&bias), eps: self.eps };
        let (mean, variance) = (self.running_mean.as_dyn(), self.running_var.as_dyn());
        if !cx.is_train() || self.weight.is_frozen() && self.bias.is_frozen() {
            return x.batch_norm_with(&mean.value(), &variance.value(), params, fused);
        }
        if !mean.changes_in(cx) {
            return x.batch_norm(params, None, fused);
        }
        let (mean, variance) = (&mut *mean.write(), &mut *variance.write());
        x.batch_norm(params, Some(RunningStats { mean, variance, momentum: self.momentum }), fused)
    }
}

impl<Channels: Dim, const AXES: usize> ChannelAffine for BatchNormOf<Channels, AXES> {
    fn scale_and_shift(&self) -> [DynTensor; 2] {
        let (weight, bias) = (self.weight.as_dyn(), self.bias.as_dyn());
        let (mean, variance) = (self.running_mean.as_dyn(), self.running_var.as_dyn());
        let sources = ([weight.version(), bias.version(), mean.version(), variance.version()], self.eps);
        let mut folded = self.folded.0.lock().unwrap_or_else(PoisonError::into_inner);
        folded.take_if(|(old, _)| *old != sources);
        let fold = || {
            let params =
                BatchNormParams { weight: Some(&weight.value()), bias: Some(&bias.value()), eps: self.eps };
            (sources, params.folded(&mean.value(), &variance.value()))
        };
        folded.get_or_insert_with(fold).1.clone()
    }
}

/// The `Layer` impls of a norm with the parameters `<Channels, AXES>`, for each `AXES` and what follows the channels.
macro_rules! norm_layers {
    ($norm:ident: $($axes:literal [$($axis:ident)*]),*) => {$(
        impl<B: Extent, C: Extent, $($axis: Extent,)* Channels: Dim> Layer<Tensor<(B, C, $($axis),*)>>
            for $norm<Channels, $axes>
        where
            (B, C, $($axis),*): HasChannels<Channels>,
        {
            type Out = Tensor<(B, C, $($axis),*)>;
            forward_untyped!(Tensor<(B, C, $($axis),*)>);
        }
    )*};
}
pub(super) use norm_layers;

norm_layers!(BatchNormOf: 1 [], 1 [L], 2 [H W], 3 [D H W]);
