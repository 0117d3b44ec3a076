//! The other convolutions, pools, norms and activations against PyTorch.
//!
//! Their inputs have fixed sizes, so each layer's type must also work out the sizes that PyTorch gave.

use omega::ops::Interpolation;
use omega::prelude::*;

use crate::support::{Stored, layers, stored, with};

type Line = shape![Batch, 4, 7];
type Image = shape![Batch, 4, 3, 5];
type Volume = shape![Batch, 4, 3, 2, 4];

fn stored() -> Stored {
    stored!("image_layers")
}

#[test]
fn convolutions_match_pytorch() {
    layers! {
        "conv1d": Line => Conv1d::<4, 6, 3, 2, 1, 2, 2>::new();
        "conv3d": Volume => with::<Conv3d<4, 2, 2, 2, 1>>(|options| options.bias(false));
        "conv3d oblong": Volume => Conv3dOf::<dim![4], dim![2], 3, 1, 2, 1, 2, 3, 1, 0, 2, 2, 1, 1, 2>::new();
        "transposed 1d": Line => ConvTranspose1d::<4, 6, 3, 2, 1, 1, 2, 2>::new();
        "transposed 2d": Image => ConvTranspose2d::<4, 3, 4, 2, 1>::new();
        "transposed 3d": Volume => ConvTranspose3d::<4, 2, 2, 2, 1, 1>::new();
    }
}

#[test]
fn pools_upsampling_and_padding_match_pytorch() {
    layers! {
        "max pool 1d": Line => MaxPool1d::<3, 2, 1>::new();
        "average 1d": Line => AvgPool1d::<3, 2, 1>::new();
        "average 2d": Image => with::<AvgPool2d<3, 2, 1>>(|options| options.count_include_pad(false));
        "average 3d": Volume => AvgPool3d::<2>::new();
        "adaptive 1d": Line => AdaptiveAvgPool1d::<3>::new();
        "adaptive 2d": Image => AdaptiveAvgPool2d::<2, 3>::new();
        "upsample 1d": Line => Upsample1d::<3>::new();
        "upsample": Image => with::<Upsample<2>>(|options| options.mode(Interpolation::Linear));
        "upsample 3d": Volume => with::<Upsample3d<2>>(|options| options.mode(Interpolation::LinearAlignCorners));
        "reflection 1d": Line => ReflectionPad1d::<2>::new();
        "reflection 2d": Image => ReflectionPad2d::<1>::new();
        "replication 1d": Line => ReplicationPad1d::<2>::new();
        "replication 2d": Image => ReplicationPad2d::<1>::new();
    }
}

#[test]
fn norms_match_pytorch() {
    layers! {
        "group norm": Image => GroupNorm::<2, 4>::new();
        "group norm with options": Line => with::<GroupNorm<1, 4>>(|options| options.eps(0.1).affine(false));
        "instance norm 1d": Line => InstanceNorm1d::<4>::new();
        "instance norm 2d": Image => with::<InstanceNorm2d<4>>(|options| options.eps(0.1).affine(true));
        "instance norm 3d": Volume => InstanceNorm3d::<4>::new();
        "rms norm": Line => RmsNorm::<7>::new();
    }
}

#[test]
fn activations_match_pytorch() {
    layers! {
        "leaky relu": Line => LeakyRelu::new();
        "leaky relu with a slope": Line => with::<LeakyRelu>(|options| options.negative_slope(0.2));
        "elu": Line => Elu::new();
        "silu": Line => Silu::new();
        "sigmoid": Line => Sigmoid::new();
        "tanh": Line => Tanh::new();
        "softplus": Line => Softplus::new();
        "gelu tanh": Line => GeluTanh::new();
        "softmax": Line => Softmax::new();
        "log softmax": Line => LogSoftmax::new();
        "swiglu": Line => SwiGlu::<7, 5>::new();
    }
}
