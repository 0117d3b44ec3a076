//! The other convolutions, average pooling, interpolation, padding, group norm and positions.

use omega::DynTensor;
use omega::ops::Interpolation::{Linear, LinearAlignCorners, Nearest};
use omega::ops::PoolPadding::{Counted, Skipped};
use omega::ops::{ConvOptions, PoolOptions, Rotary};

use super::{Row, op};

fn plain<const N: usize>() -> ConvOptions<N> {
    ConvOptions::default()
}

fn convolutions() -> Vec<Row> {
    const LINE: ConvOptions<1> = ConvOptions::new().stride([2]).padding([3]).dilation([2]).groups(2);
    const SPREAD: ConvOptions<1> = LINE.stride([3]).padding([1]);
    const PLANE: ConvOptions = ConvOptions::new().stride([2, 3]).padding([1, 2]).dilation([2, 1]).groups(2);
    const VOLUME: ConvOptions<3> =
        ConvOptions::new().stride([2, 1, 3]).padding([2, 1, 0]).dilation([2, 1, 2]).groups(2);
    vec![
        op("conv1d", |x| x[0].conv1d(&x[1], x.get(2), plain()))
            .refuses("conv1d: .. 3 axes .. [3, 7]", |x| x[0].select(0, 0).conv1d(&x[1], None, plain()))
            .refuses("conv1d: .. [5, 3, 3] .. [2, 7, 3]", |x| x[0].transpose().conv1d(&x[1], None, plain()))
            .refuses("conv1d: .. 3 .. 2", |x| x[0].narrow(2, 0, 2).conv1d(&x[1], None, plain())),
        op("conv1d with every option", |x| x[0].conv1d(&x[1], None, LINE)),
        op("conv3d", |x| x[0].conv3d(&x[1], x.get(2), plain()))
            .refuses("conv3d: .. [2, 1, 3] .. [1, 2, 4]", |x| {
                x[0].narrow(2, 0, 1).conv3d(&x[1], None, plain())
            }),
        op("conv3d with every option", |x| x[0].conv3d(&x[1], None, VOLUME)),
        op("conv_transpose1d", |x| x[0].conv_transpose1d(&x[1], x.get(2), SPREAD, [2]))
            .refuses("conv_transpose1d: the output padding [3] .. stride [3]", |x| {
                x[0].conv_transpose1d(&x[1], None, SPREAD, [3])
            }),
        op("conv_transpose2d", |x| x[0].conv_transpose2d(&x[1], x.get(2), plain(), [0; 2]))
            .refuses("conv_transpose2d: .. [2, 3, 2, 3] .. [4, 3, 3, 2]", |x| {
                x[0].conv_transpose2d(&x[1].swap_axes(0, 1), None, plain(), [0; 2])
            })
            .refuses("conv_transpose2d: .. [2, 2] leave no output", |x| {
                x[0].conv_transpose2d(&x[1], None, plain().padding([2; 2]), [0; 2])
            })
            .refuses("conv_transpose2d: the bias .. [4] .. [1]", |x| {
                x[0].conv_transpose2d(&x[1], Some(&x[2].narrow(0, 0, 1)), plain(), [0; 2])
            }),
        op("conv_transpose2d with every option", |x| x[0].conv_transpose2d(&x[1], None, PLANE, [1, 0])),
        op("conv_transpose3d", |x| x[0].conv_transpose3d(&x[1], x.get(2), VOLUME, [1, 0, 2])),
    ]
}

fn resizing() -> Vec<Row> {
    const PADDED: PoolOptions = PoolOptions::new([3, 2]).stride([2, 1]).padding([1, 1]);
    vec![
        op("max_pool1d", |x| x[0].max_pool1d(PoolOptions::new([3]).stride([2]).padding([1])))
            .refuses("max_pool1d: .. [7] .. [6]", |x| x[0].max_pool1d(PoolOptions::new([7]))),
        op("avg_pool 1-D", |x| x[0].avg_pool(PoolOptions::new([2]).stride([3]), Counted)),
        op("avg_pool", |x| x[0].avg_pool(PADDED, Counted))
            .refuses("avg_pool: .. [2, 3, 5, 3]", |x| x[0].avg_pool(PoolOptions::new([2]), Counted))
            .refuses("avg_pool: .. [4, 4] .. [5, 3]", |x| x[0].avg_pool(PoolOptions::new([4, 4]), Counted))
            .refuses("avg_pool: the padding [2, 2] .. [3, 2]", |x| {
                x[0].avg_pool(PADDED.padding([2, 2]), Counted)
            }),
        op("avg_pool without its padding", |x| x[0].avg_pool(PADDED, Skipped)),
        op("avg_pool 3-D", |x| x[0].avg_pool(PoolOptions::new([2; 3]), Counted)),
        op("adaptive_avg_pool", |x| x[0].adaptive_avg_pool(&[3, 4])),
        op("interpolate nearest", |x| x[0].interpolate(&[8, 4], Nearest))
            .refuses("interpolate: .. [2, 2, 0, 7]", |x| x[0].narrow(2, 0, 0).interpolate(&[8, 4], Nearest)),
        op("interpolate linear", |x| x[0].interpolate(&[8, 4], Linear)),
        op("interpolate aligned", |x| x[0].interpolate(&[8, 4], LinearAlignCorners)),
        op("interpolate aligned to one", |x| x[0].interpolate(&[1], LinearAlignCorners)),
        op("interpolate 3-D", |x| x[0].interpolate(&[3, 2, 5], Linear)),
    ]
}

fn with_waves(x: &DynTensor, start: usize) -> DynTensor {
    x + DynTensor::sinusoidal(start, x.size(0), x.size(1), 10_000.0, x.device()).cast(x.dtype())
}

pub fn rows() -> Vec<Row> {
    let of_any_float = [
        op("adaptive_avg_pool to one", |x| x[0].adaptive_avg_pool(&[1])),
        op("pad_reflect", |x| x[0].pad_reflect(3, 3, 0).pad_reflect(2, 1, 2))
            .integers()
            .refuses("pad_reflect: the padding of 0 and 4 .. [2, 2, 3, 4]", |x| x[0].pad_reflect(3, 0, 4)),
        op("pad_replicate", |x| x[0].pad_replicate(3, 3, 0).pad_replicate(2, 1, 2))
            .integers()
            .refuses("pad_replicate: .. [2, 2, 3, 0]", |x| x[0].narrow(3, 0, 0).pad_replicate(3, 1, 1)),
        op("group_norm", |x| x[0].group_norm(2, x.get(1), x.get(2), 1e-5))
            .refuses("group_norm: .. [3, 4, 2, 3] among 3 groups", |x| x[0].group_norm(3, None, None, 1e-5))
            .refuses("group_norm: the weight .. [2] .. [4]", |x| {
                x[0].narrow(1, 0, 2).group_norm(2, x.get(1), None, 1e-5)
            }),
        op("instance_norm", |x| x[0].instance_norm(x.get(1), x.get(2), 1e-5))
            .refuses("instance_norm: .. [3, 5]", |x| x[0].select(0, 0).instance_norm(None, None, 1e-5)),
        op("rotary", |x| x[0].rotary(0, Rotary::new()))
            .refuses("rotary: .. [2, 6, 3] must be even", |x| x[0].transpose().rotary(0, Rotary::new())),
        op("rotary interleaved and far", |x| {
            x[0].rotary(100_000, Rotary::new().base(500.0).interleaved(true))
        }),
        op("sinusoidal", |x| with_waves(&x[0], 0)),
        op("sinusoidal far", |x| with_waves(&x[0], 1_000_000)),
    ];
    convolutions().into_iter().chain(resizing()).map(Row::only_f32).chain(of_any_float).collect()
}
