//! Matrix products, convolution, pooling, norms and attention.

use omega::DynTensor;
use omega::ops::{AttentionOptions, BatchNormParams, ConvOptions, Fused, PoolOptions};

use super::{Row, op};

const KINKS: &str = "a step that `f32` can resolve crosses the kink of a ReLU or a maximum";

fn add_and_relu(residual: &DynTensor) -> Fused<'_> {
    Fused::NONE.residual(residual).relu()
}

fn matrices() -> Vec<Row> {
    vec![
        op("matmul", |x| x[0].matmul(&x[1]))
            .refuses("matmul: .. [5, 7] .. [3, 5]", |x| x[1].matmul(&x[0]))
            .refuses("matmul: .. [5]", |x| x[0].select(0, 0).matmul(&x[1])),
        op("linear", |x| x[0].linear(&x[1], x.get(2), Fused::NONE))
            .refuses("linear: the weight [5, 7] .. [2, 3, 5]", |x| {
                x[0].linear(&x[1].transpose(), None, Fused::NONE)
            })
            .refuses("linear: the bias .. [7], not [7, 5]", |x| x[0].linear(&x[1], Some(&x[1]), Fused::NONE)),
        op("linear fused", |x| x[0].linear(&x[1], x.get(2), add_and_relu(&x[3]))),
    ]
}

fn windows() -> Vec<Row> {
    const PLAIN: ConvOptions = ConvOptions::new();
    const SAME: ConvOptions = PLAIN.padding([1; 2]);
    const UNEVEN: ConvOptions = ConvOptions::new().stride([2, 3]).padding([1, 2]).dilation([2, 1]).groups(2);
    const OVERLAPPING: PoolOptions = PoolOptions::new([3, 2]).stride([2, 1]).padding([1, 1]);
    let rows = [
        op("conv2d", |x| x[0].conv2d(&x[1], x.get(2), PLAIN, Fused::NONE))
            .refuses("conv2d: .. expects 3 channels .. has 2", |x| {
                x[0].narrow(1, 0, 2).conv2d(&x[1], None, PLAIN, Fused::NONE)
            })
            .refuses("conv2d: .. [2, 3] does not fit in [1, 5]", |x| {
                x[0].narrow(2, 0, 1).conv2d(&x[1], None, PLAIN, Fused::NONE)
            }),
        op("conv2d with every option", |x| x[0].conv2d(&x[1], x.get(2), UNEVEN, Fused::NONE)),
        op("conv2d depthwise", |x| x[0].conv2d(&x[1], None, SAME.groups(3), Fused::NONE)),
        op("conv2d fused", |x| x[0].conv2d(&x[1], x.get(2), SAME, add_and_relu(&x[3]))).no_differences(KINKS),
        op("conv2d_scaled", |x| x[0].conv2d_scaled(&x[1], [&x[2], &x[3]], SAME, Fused::NONE)),
        op("max_pool2d", |x| x[0].max_pool2d(PoolOptions::new([2, 2])))
            .refuses("max_pool2d: .. [4, 4] .. [3, 5]", |x| x[0].max_pool2d(PoolOptions::new([4, 4]))),
        op("max_pool2d overlapping", |x| x[0].max_pool2d(OVERLAPPING)),
    ];
    rows.map(Row::only_f32).into()
}

fn params(x: &[DynTensor]) -> BatchNormParams<'_> {
    BatchNormParams { weight: x.first(), bias: x.get(1), eps: 1e-5 }
}

fn norms() -> Vec<Row> {
    vec![
        op("layer_norm", |x| x[0].layer_norm(x.get(1), x.get(2), 1e-5))
            .refuses("layer_norm: the weight .. [2], not [19]", |x| {
                x[0].transpose().layer_norm(x.get(1), None, 1e-5)
            }),
        op("rms_norm", |x| x[0].rms_norm(x.get(1), 1e-5)),
        op("batch_norm", |x| x[0].batch_norm(params(&x[1..]), None, Fused::NONE))
            .only_f32()
            .refuses("batch_norm: training needs more than one value per channel .. [1, 3]", |x| {
                x[1].unsqueeze(0).batch_norm(params(&[]), None, Fused::NONE)
            }),
        op("batch_norm fused", |x| x[0].batch_norm(params(&x[1..]), None, add_and_relu(&x[3])))
            .only_f32()
            .no_differences(KINKS),
        op("batch_norm_with", |x| x[0].batch_norm_with(&x[1], &x[2], params(&x[3..]), Fused::NONE))
            .only_f32()
            .refuses("batch_norm: .. [2, 4, 3] .. [3]", |x| {
                x[0].transpose().batch_norm_with(&x[1], &x[2], params(&[]), Fused::NONE)
            })
            .refuses("batch_norm: the variance .. [3] .. [1]", |x| {
                x[0].batch_norm_with(&x[1], &x[2].narrow(0, 0, 1), params(&[]), Fused::NONE)
            }),
        op("batch_norm_with fused", |x| {
            x[0].batch_norm_with(&x[1], &x[2], params(&x[3..]), add_and_relu(&x[5]))
        })
        .only_f32()
        .no_differences(KINKS),
    ]
}

fn attention() -> Vec<Row> {
    vec![
        op("attention", |x| x[0].attention(&x[1], &x[2], None, AttentionOptions::new()))
            .refuses("attention: the keys [2, 1, 4, 5] and the values [2, 1, 3, 5]", |x| {
                x[0].attention(&x[1], &x[0], None, AttentionOptions::new())
            })
            .refuses("attention: the queries [2, 1, 5, 3] and the keys [2, 1, 4, 5]", |x| {
                x[0].transpose().attention(&x[1], &x[2], None, AttentionOptions::new())
            }),
        op("attention masked", |x| x[0].attention(&x[1], &x[2], x.get(3), AttentionOptions::new()))
            .refuses("attention: .. [4, 3]", |x| {
                x[0].attention(&x[1], &x[2], Some(&x[3].transpose()), AttentionOptions::new())
            }),
        op("biased_attention", |x| x[0].biased_attention(&x[1], &x[2], &x[3], None, AttentionOptions::new())),
        op("attention causal", |x| {
            x[0].attention(&x[1], &x[2], None, AttentionOptions::new().causal(true).scale(0.3))
        }),
        op("attention with dropout", |x| {
            x[0].attention(&x[1], &x[2], None, AttentionOptions::new().dropout(0.25, 5.into()))
        }),
        op("self_attention", |x| x[0].self_attention(2, 1, None, AttentionOptions::new().causal(true)))
            .refuses("self_attention: .. [2, 3, 12]", |x| {
                x[0].self_attention(3, 1, None, AttentionOptions::new())
            }),
    ]
}

pub fn rows() -> Vec<Row> {
    [matrices(), windows(), norms(), attention()].into_iter().flatten().collect()
}
