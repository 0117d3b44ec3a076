use omega::DType::{Bool, F32, F64, I64, U8, U32};
use omega::ops::{
    AttentionOptions, BatchNormParams, ConvOptions, Fused, Interpolation, PoolOptions, PoolPadding, Rotary,
};
use omega::prelude::*;
use omega::tape::CustomOp;

use crate::case;

type Table = &'static [(&'static str, fn(&DynTensor) -> DynTensor)];

const CPU: Device = Device::CPU;

fn weights(dims: &[usize]) -> DynTensor {
    let values = (0..dims.iter().product::<usize>()).map(|at| (at as f32 * 1.7 + 0.3).sin());
    DynTensor::from_vec(values.collect(), dims).unwrap()
}

/// Whole numbers from 0 to 3.
fn classes(x: &DynTensor) -> DynTensor {
    (x.sigmoid() * 4.0).cast(U32)
}

fn joined(parts: &[DynTensor]) -> DynTensor {
    DynTensor::stack(&parts.iter().collect::<Vec<_>>(), 0)
}

struct Cubed;

impl CustomOp for Cubed {
    const NAME: &str = "cubed";

    fn forward(&self, inputs: &[DynTensor]) -> DynTensor {
        inputs[0].square() * &inputs[0]
    }

    fn backward(&self, inputs: &[DynTensor], _: &DynTensor, grad: &DynTensor) -> Vec<Option<DynTensor>> {
        vec![Some(inputs[0].square() * grad * 3.0)]
    }
}

/// Of `[Batch, Seq, 4]`.
const ON_SEQUENCES: Table = &[
    ("identity", |x| x.clone()),
    ("constant", |_| weights(&[2])),
    ("rounding", |x| {
        joined(&[-x, x.abs(), x.sign(), x.floor(), x.ceil(), x.round(), x.clamp(-0.5, f64::INFINITY)])
    }),
    ("powers", |x| {
        joined(&[x.exp(), x.abs().log(), x.abs().sqrt(), x.exp().rsqrt(), x.exp().pow(x), x.exp().recip()])
    }),
    ("near_zero", |x| {
        joined(&[(x * 1e-6).expm1() * 1e6, (x * 1e-6).log1p() * 1e6, x.expm1(), x.abs().log1p()])
    }),
    ("waves", |x| {
        joined(&[
            x.sin(),
            x.cos(),
            x.tanh().tan(),
            x.tanh().asin(),
            x.tanh().acos(),
            x.atan(),
            x.sinh(),
            x.cosh(),
        ])
    }),
    ("activations", |x| {
        joined(&[
            x.relu(),
            x.leaky_relu(0.2),
            x.elu(0.7),
            x.gelu(),
            x.gelu_tanh(),
            x.silu(),
            x.softplus(),
            x.erf(),
        ])
    }),
    ("arithmetic", |x| (2.0 - x).minimum(&x.maximum(0.1)) / (x.exp() + weights(&[4]).abs())),
    ("atan2", |x| (x - 0.2).atan2(&(x.cos() * weights(&[4])))),
    ("doubles", |x| (x.cast(F64).cos() * x.cast(F64).exp()).sum(1)),
    ("comparisons", |x| {
        joined(&[x.lt(0.0), x.le(&-x), x.gt(0.5), x.round().ge(1.0), x.round().eq(0.0), x.round().ne(1.0)])
    }),
    ("logic", |x| {
        joined(&[
            x.gt(0.0).and(&x.lt(1.0)),
            x.gt(1.0).or(&x.lt(0.0)).not(),
            x.log().is_nan(),
            x.log().is_finite(),
        ])
    }),
    ("any", |x| x.gt(1.0).max(2)),
    ("where", |x| x.gt(0.0).where_(x, 2.0).masked_fill(&x.select(2, 0).unsqueeze(2).lt(0.0), -1.0)),
    ("unsigned", |x| {
        joined(&[classes(x) - 2, (x.abs() * 3.0).cast(U32) / 2, (x.abs() * 3.0).cast(I64).cast(U32)])
    }),
    ("bytes", |x| (x.sigmoid() * 200.0).cast(U8) + 100),
    ("truth", |x| x.relu().cast(Bool).cast(F32)),
    ("triangles", |x| x.matmul(&x.transpose()).tril(1) + x.matmul(&x.transpose()).triu(-1)),
    ("reductions", |x| {
        joined(&[x.sum(1), x.mean(1), x.max(1), x.min(1), x.var_biased(1), x.norm(1), x.logsumexp(1)])
    }),
    ("whole_reductions", |x| {
        joined(&[x.sum_all(), x.std_all(), x.max_all(), x.mean_axes(&[0, 1]).min_all()])
    }),
    ("cumsum", |x| x.cumsum(1) + classes(x).cumsum(0).cast(F32)),
    ("extremes", |x| joined(&[x.argmax(1), x.round().argmin(1), classes(x).argmax(1)])),
    ("sorting", |x| {
        joined(&[x.sort(1).0, x.round().argsort(1).cast(F32), classes(x).sort_descending(2).1.cast(F32)])
    }),
    ("topk", |x| x.topk(2, 2).0),
    ("softmax", |x| x.softmax(1) + x.log_softmax(2)),
    ("norms", |x| joined(&[x.layer_norm(None, None, 1e-3), x.rms_norm(Some(&weights(&[4])), 1e-3)])),
    ("rows", |x| {
        x.to_rows().linear(&weights(&[3, 4]), None, Fused::NONE).reshape(&[x.raw_size(0), x.raw_size(1), 3])
    }),
    ("fused", |x| x.linear(&weights(&[4, 4]), Some(&weights(&[4])), Fused::NONE.residual(x).relu())),
    ("flatten", |x| x.swap_axes(0, 1).flatten()),
    ("heads", |x| x.split_heads(2).flip(1).merge_heads()),
    ("last", |x| x.select(1, x.raw_size(1) - 1)),
    ("shifted", |x| x.narrow(1, 1, x.raw_size(1) - 1) - x.narrow(1, 0, x.raw_size(1) - 1)),
    ("half", |x| x.narrow(1, 0, x.raw_size(1) / 2)),
    ("every_other", |x| x.slice(1, 0, x.raw_size(1).div_ceil(2), 2)),
    ("flip", |x| x.flip(1).flip(0)),
    ("repeat", |x| x.repeat(1, 2) + x.repeat_interleave(1, 2)),
    ("repeat_by_size", |x| x.repeat(0, x.raw_size(1))),
    ("pad", |x| x.pad(1, 2, x.raw_size(0), -1.0)),
    ("edges", |x| x.pad_reflect(1, 2, 1) + x.pad_replicate(1, 1, 2)),
    ("concat", |x| DynTensor::concat(&[x, &x.ones_like(), &x.mean_keep(1)], 1)),
    ("blocks", |x| {
        let mut y = x.clone();
        y.set_slice(1, x.raw_size(1) - 1, &x.narrow(1, 0, 1));
        y.add_block(&[0, 0, 1], &x.narrow(2, 0, 2));
        y
    }),
    ("gather", |x| x.gather(2, &classes(x)) + x.gather(2, &classes(&x.narrow(1, 0, 1)))),
    ("scatter", |x| x.scatter_add(2, &classes(x), x).index_add(2, &classes(&weights(&[4])), x)),
    ("one_hot", |x| classes(x).one_hot(4) * classes(x).embedding(&weights(&[4, 4]))),
    ("by_sizes", |x| {
        let [batch, seq] = [0, 1].map(|axis| x.raw_size(axis) as f32);
        joined(&[
            x / seq,
            x * seq.sqrt(),
            x * seq.sqrt().recip(),
            x * (1.0 / (batch * seq)),
            x + (batch + seq),
            x + (batch - seq),
        ])
    }),
    ("made", |x| {
        DynTensor::eye(x.raw_size(0), x.raw_size(1), F32, CPU) + DynTensor::arange(x.raw_size(1), F32, CPU)
    }),
    ("positions", |x| {
        x.rotary(3, Rotary::new().interleaved(true)) + DynTensor::sinusoidal(0, x.raw_size(1), 4, 1e4, CPU)
    }),
    ("cached_attention", |x| {
        let (all, options) = (x.split_heads(2), AttentionOptions::new().causal(true).scale(0.3));
        all.narrow(2, 2, x.raw_size(1) - 2).attention(&all, &all.tanh(), None, options)
    }),
    ("blind_attention", |x| {
        let (all, visible) =
            (x.split_heads(2), x.narrow(2, 0, 1).gt(0.3).reshape(&[x.raw_size(0), 1, 1, x.raw_size(1)]));
        all.attention(
            &all.narrow(1, 0, 1),
            &all.narrow(1, 1, 1),
            Some(&visible),
            AttentionOptions::new().causal(true),
        )
    }),
    ("nan_padded_attention", |x| {
        let (all, is_real) = (x.split_heads(2), x.narrow(2, 0, 1).gt(0.3).unsqueeze(1));
        let padded = is_real.where_(&all, f32::NAN);
        all.attention(&padded, &padded, Some(&is_real.transpose()), AttentionOptions::new())
    }),
    ("windowed_attention", |x| {
        let (all, options) = (x.split_heads(2), AttentionOptions::new().sliding_window(3));
        all.attention(&all, &all, None, options) + all.attention(&all, &all, None, options.causal(true))
    }),
    ("biased_attention", |x| {
        let (all, scores) = (x.split_heads(2), x.matmul(&x.tanh().transpose()).unsqueeze(1));
        let bias = scores.masked_fill(&scores.lt(-0.5), f64::NEG_INFINITY);
        all.biased_attention(&all, &all, &bias, None, AttentionOptions::new().causal(true))
    }),
    ("attention_to_narrower_values", |x| {
        let (all, options) = (x.split_heads(2), AttentionOptions::new().causal(true).sliding_window(3));
        all.attention(&all, &all.narrow(3, 0, 1), None, options)
    }),
    ("loss", |x| {
        let labels = classes(&x.select(2, 0)).into_typed::<shape![Batch, Seq], u32>().unwrap();
        cross_entropy(&x.clone().into_typed::<shape![Batch, Seq, 4], f32>().unwrap(), &labels).into_dyn()
    }),
    ("custom", |x| Cubed.apply(&[x])),
    ("conv1d", |x| x.transpose().conv1d(&weights(&[2, 4, 3]), None, WIDE.padding([1]))),
    ("conv_transpose1d", |x| x.transpose().conv_transpose1d(&weights(&[4, 2, 3]), None, WIDE, [1])),
    ("pools1d", |x| {
        x.transpose().max_pool1d(PoolOptions::new([2]))
            + x.transpose().avg_pool(PoolOptions::new([2]), PoolPadding::Counted)
    }),
    ("interpolate1d", |x| x.transpose().interpolate(&[7], Interpolation::Linear)),
];

const WIDE: ConvOptions<1> = ConvOptions::new().stride([2]);
const ODD: ConvOptions = ConvOptions::new().stride([2, 3]).padding([2, 1]).dilation([2, 1]).groups(2);
const DEEP: ConvOptions<3> = ConvOptions::new().stride([2, 1, 1]).padding([1; 3]);
const WINDOWS: PoolOptions = PoolOptions::new([3, 2]).stride([2, 1]).padding([1, 1]);

fn volumes(x: &DynTensor) -> DynTensor {
    x.permute(&[0, 2, 3, 1]).unsqueeze(1)
}

/// Of `[Batch, 4, Height, Width]`.
const ON_IMAGES: Table = &[
    ("conv2d", |x| x.conv2d(&weights(&[6, 2, 3, 2]), Some(&weights(&[6])), ODD, Fused::NONE)),
    ("conv_transpose2d", |x| x.conv_transpose2d(&weights(&[4, 3, 3, 3]), Some(&weights(&[6])), ODD, [1, 2])),
    ("conv3d", |x| volumes(x).conv3d(&weights(&[2, 1, 3, 3, 3]), Some(&weights(&[2])), DEEP)),
    ("conv_transpose3d", |x| volumes(x).conv_transpose3d(&weights(&[1, 2, 3, 3, 3]), None, DEEP, [1, 0, 0])),
    ("pools", |x| {
        joined(&[
            x.max_pool2d(WINDOWS),
            x.avg_pool(WINDOWS, PoolPadding::Counted),
            x.avg_pool(WINDOWS, PoolPadding::Skipped),
        ])
    }),
    ("pooled_rows", |x| x.max_pool2d(WINDOWS).permute(&[0, 2, 3, 1]).to_rows()),
    ("adaptive", |x| x.adaptive_avg_pool(&[3, 7]) + x.adaptive_avg_pool(&[1, 1])),
    ("adaptive_even", |x| x.repeat(2, 2).adaptive_avg_pool(&x.raw_dims()[2..])),
    ("upsample", |x| {
        let modes = [Interpolation::Nearest, Interpolation::Linear, Interpolation::LinearAlignCorners];
        joined(&modes.map(|mode| x.interpolate(&[3 * x.raw_size(2), 2 * x.raw_size(3)], mode)))
    }),
    ("resize", |x| {
        joined(&[Interpolation::Nearest, Interpolation::Linear].map(|mode| x.interpolate(&[10, 3], mode)))
    }),
    ("back_up", |x| x + x.max_pool2d(WINDOWS).interpolate(&x.raw_dims()[2..], Interpolation::Nearest)),
    ("group_norm", |x| {
        x.group_norm(2, Some(&weights(&[4])), Some(&weights(&[4])), 1e-5) + x.instance_norm(None, None, 1e-5)
    }),
    ("batch_norm", |x| {
        let params = BatchNormParams { weight: None, bias: None, eps: 0.1 };
        x.batch_norm_with(&weights(&[4]), &weights(&[4]).exp(), params, Fused::NONE.residual(x).relu())
    }),
];

#[test]
fn ops_on_sequences_export_for_any_size() {
    let input = |[batch, seq, _]: [usize; 3]| Tensor::<shape![Batch, Seq, 4]>::normal(&[batch, seq], 1);
    for (name, function) in ON_SEQUENCES {
        case(&format!("op_{name}"), &Relu, input, |_, x, _| function(x.as_dyn()));
    }
}

#[test]
fn ops_on_images_export_for_any_size() {
    let input = |sizes: [usize; 3]| Tensor::<shape![Batch, 4, Height, Width]>::normal(&sizes, 1);
    for (name, function) in ON_IMAGES {
        case(&format!("op_{name}"), &Relu, input, |_, x, _| function(x.as_dyn()));
    }
}
