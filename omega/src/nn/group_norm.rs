//! Normalisation of each example's channels, alone or in groups.

use super::batch_norm::norm_layers;
use super::conv::channels_problem;
use super::kit::*;
use crate::shape::HasChannels;

/// Normalises `GROUPS` runs of channels in each example of `[_, CHANNELS, ..]`. See [`GroupNormOf`].
pub type GroupNorm<const GROUPS: usize, const CHANNELS: usize> = GroupNormOf<Const<CHANNELS>, GROUPS>;

/// Instance norm of `[_, C, L]`. See [`InstanceNormOf`].
pub type InstanceNorm1d<const C: usize> = InstanceNormOf<Const<C>, 1>;
/// Instance norm of `[_, C, H, W]`. See [`InstanceNormOf`].
pub type InstanceNorm2d<const C: usize> = InstanceNormOf<Const<C>, 2>;
/// Instance norm of `[_, C, D, H, W]`. See [`InstanceNormOf`].
pub type InstanceNorm3d<const C: usize> = InstanceNormOf<Const<C>, 3>;

/// [`GroupNorm`] with an axis type.
///
/// Options: `eps = 1e-5` and `affine = true`.
#[model(problem = channels_problem(Channels::EXPR, " channels among ", GROUPS), options(affine: bool = true))]
#[derive(Debug)]
#[non_exhaustive]
pub struct GroupNormOf<Channels: Dim, const GROUPS: usize> {
    /// The scale.
    #[init(if = affine, constant = 1.0)]
    pub weight: Option<Param<(Channels,)>>,
    /// The shift.
    #[init(if = affine)]
    pub bias: Option<Param<(Channels,)>>,
    /// What is added to the variance.
    #[option(1e-5)]
    pub eps: f32,
}

impl<Channels: Dim, const GROUPS: usize> UntypedLayer for GroupNormOf<Channels, GROUPS> {
    const RULE: ShapeRule = ShapeRule::keeps(ShapePattern::starting(&[ANY, Channels::EXPR]));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        x.group_norm(GROUPS, optional(&self.weight, cx).as_ref(), optional(&self.bias, cx).as_ref(), self.eps)
    }
}

impl<S: HasChannels<Channels>, Channels: Dim, const GROUPS: usize> Layer<Tensor<S>>
    for GroupNormOf<Channels, GROUPS>
{
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}

/// Gives each channel of each example mean 0 and variance 1. `AXES` counts those after the channels.
///
/// Options: `eps = 1e-5` and `affine = false`. It keeps no running statistics.
#[model(options(affine: bool = false))]
#[derive(Debug)]
#[non_exhaustive]
pub struct InstanceNormOf<Channels: Dim, const AXES: usize> {
    /// The scale.
    #[init(if = affine, constant = 1.0)]
    pub weight: Option<Param<(Channels,)>>,
    /// The shift.
    #[init(if = affine)]
    pub bias: Option<Param<(Channels,)>>,
    /// What is added to the variance.
    #[option(1e-5)]
    pub eps: f32,
}

impl<Channels: Dim, const AXES: usize> UntypedLayer for InstanceNormOf<Channels, AXES> {
    const RULE: ShapeRule = ShapeRule::keeps(places_of(Channels::EXPR, AXES));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        x.instance_norm(optional(&self.weight, cx).as_ref(), optional(&self.bias, cx).as_ref(), self.eps)
    }
}

norm_layers!(InstanceNormOf: 1 [L], 2 [H W], 3 [D H W]);
