//! The work on which each fast path is compared with its plain twin. Sizes leave partial tiles.

use super::{Check, Outputs, Path};
use crate::cuda::{Recording, cudnn};
use crate::device::Backend;
use crate::ops::attention::{Attention, attention, attention_grad};
use crate::ops::conv::{Conv, Window, conv, conv_input_grad, conv_weight_grad};
use crate::ops::elementwise::unary;
use crate::ops::functions::Unary;
use crate::ops::layer_norm::{LayerNorm, layer_norm, layer_norm_grad};
use crate::ops::matmul::{Epilogue, linear_grads, matmul};
use crate::ops::random::{Key, dropout};
use crate::ops::softmax::{Labels, cross_entropy, cross_entropy_grad};
use crate::{Array, Device, Precision, Result};

const PRECISIONS: [Precision; 3] = [Precision::F32, Precision::Tf32, Precision::Bf16];

macro_rules! texts {
    ($($file:literal),*) => {
        &[include_str!("../kernels/common.cuh"), $(include_str!(concat!("../kernels/", $file))),*]
    };
}

const ATTENTION: &[&str] = texts![
    "rows.cuh",
    "attention_tiled.cu",
    "attention.cuh",
    "attention_rows.cuh",
    "attention_f32.cuh",
    "attention_bf16.cuh",
    "tensor_cores.cuh",
    "tensor_cores_bf16.cuh"
];

pub(super) fn of(path: Path) -> Check {
    match path {
        Path::Bf16 => Check {
            name: "bf16 storage",
            applies: |gpu| gpu.architecture >= 80,
            sources: texts![
                "rows.cuh",
                "walk.cuh",
                "elementwise.cu",
                "layer_norm.cu",
                "softmax.cu",
                "conv.cu"
            ],
            run: bf16,
        },
        Path::CublasLt => {
            Check { name: "cuBLASLt's epilogues", applies: |_| true, sources: &[], run: epilogues }
        }
        Path::BiasGrad => Check {
            name: "cuBLASLt's bias gradients",
            applies: |gpu| gpu.architecture >= 90 && gpu.trusts(Path::Bf16),
            sources: &[],
            run: |device, outputs| {
                let (dy, x) = (sample(device, 0, &[264, 24])?, sample(device, 1, &[264, 40])?);
                let [weight, bias] = linear_grads(&dy, &x, Precision::Bf16)?;
                outputs.add("a weight's gradient", Precision::Bf16, &weight)?;
                outputs.add("a bias's gradient", Precision::Bf16, &bias)
            },
        },
        Path::Cudnn => Check {
            name: "cuDNN's convolutions",
            applies: |gpu| cudnn::version(gpu).is_some(),
            sources: &[],
            run: |device, outputs| PRECISIONS.iter().try_for_each(|&each| convolution(device, each, outputs)),
        },
        Path::Conv3x3 => Check {
            name: "3x3 weight gradients on the tensor cores",
            applies: |gpu| gpu.architecture >= 80,
            sources: texts!["rows.cuh", "tensor_cores.cuh", "conv_3x3_weight_grad.cu"],
            run: |device, outputs| convolution(device, Precision::Tf32, outputs),
        },
        Path::AttentionTiles => Check {
            name: "tiled attention in f32",
            applies: |_| true,
            sources: ATTENTION,
            run: |device, outputs| attend(device, Precision::F32, outputs),
        },
        Path::AttentionBf16 => Check {
            name: "attention in bf16",
            applies: |gpu| gpu.architecture >= 80 && gpu.trusts(Path::Bf16),
            sources: ATTENTION,
            run: |device, outputs| attend(device, Precision::Bf16, outputs),
        },
        Path::AttentionWarpgroups => Check {
            name: "attention with Hopper's warpgroups",
            applies: |gpu| {
                gpu.architecture == 90 && gpu.trusts(Path::Bf16) && gpu.trusts(Path::AttentionBf16)
            },
            sources: ATTENTION,
            run: |device, outputs| attend(device, Precision::Bf16, outputs),
        },
        Path::Graphs => {
            Check { name: "CUDA graphs", applies: |_| true, sources: texts!["copy_many.cu"], run: replays }
        }
    }
}

/// Values between -1 and 1 that bf16 holds exactly. No CPU kernel makes them, as its threads may be the ones that wait.
fn sample(device: Device, seed: u64, dims: &[usize]) -> Result<Array> {
    let value = |i| f32::from(Key::from(seed).words(i as u64)[0] as i8) / 128.0;
    Array::from_slice(&(0..dims.iter().product::<usize>()).map(value).collect::<Vec<_>>(), dims, device)
}

/// A layer of a transformer, roughly, and a convolution.
fn bf16(device: Device, outputs: &mut Outputs) -> Result<()> {
    let (precision, rows, width) = (Precision::Bf16, 5, 40);
    let (x, weight) = (sample(device, 0, &[rows, width])?, sample(device, 1, &[width, width])?);
    let scale = sample(device, 2, &[width])?;
    let norm = LayerNorm { weight: Some(&scale), bias: None, epsilon: 1e-5, centred: true, precision };
    let (normed, stats) = layer_norm(&x, norm)?;
    let logits = unary(Unary::Gelu, &matmul(&normed, &weight, Epilogue::default(), precision)?)?;
    outputs.add("a norm, a product and an activation", precision, &logits)?;
    let classes = Array::from_slice(&[3u32, 0, 39, 17, 8], &[rows], device)?;
    let labels = Labels { classes: &classes, ignore: None };
    let (losses, sums) = cross_entropy(&logits, labels)?;
    outputs.add("a cross-entropy", precision, &losses)?;
    let dlogits = cross_entropy_grad(&sample(device, 3, &[rows])?, &logits, &sums, labels)?;
    let dnormed = matmul(&dlogits, &weight.transpose(0, 1)?, Epilogue::default(), precision)?;
    outputs.add("their gradient", precision, &layer_norm_grad(&dnormed, &x, &stats, norm, None)?.input)?;
    convolution(device, precision, outputs)
}

fn epilogues(device: Device, outputs: &mut Outputs) -> Result<()> {
    // Shorter sums would not go to cuBLAS.
    let (rows, terms, columns) = (24, 264, 40);
    let (x, weight) = (sample(device, 0, &[rows, terms])?, sample(device, 1, &[columns, terms])?);
    let (bias, residual) = (sample(device, 2, &[columns])?, sample(device, 3, &[rows, columns])?);
    for precision in PRECISIONS {
        for residual in [None, Some(&residual)] {
            let epilogue = Epilogue { bias: Some(&bias), residual, ..Epilogue::default() };
            outputs.add(
                "a product",
                precision,
                &matmul(&x, &weight.transpose(0, 1)?, epilogue, precision)?,
            )?;
        }
    }
    Ok(())
}

fn convolution(device: Device, precision: Precision, outputs: &mut Outputs) -> Result<()> {
    let settings = Conv { window: Window { padding: [1; 2], ..Window::default() }, groups: 1 };
    let (x, weight) = (sample(device, 0, &[2, 8, 3, 5])?, sample(device, 1, &[16, 8, 3, 3])?);
    let dy = sample(device, 2, &[2, 16, 3, 5])?;
    outputs.add("a convolution", precision, &conv(&x, &weight, settings, Epilogue::default(), precision)?)?;
    outputs.add(
        "an input's gradient",
        precision,
        &conv_input_grad(&dy, &weight, settings, [3, 5], precision)?,
    )?;
    outputs.add("a weight's gradient", precision, &conv_weight_grad(&x, &dy, settings, [3, 3], precision)?)
}

/// Causal and with grouped queries. Each other setting would be three more modules to compile. The work grows with the
/// GPU, since a race shows only among many tiles and blocks.
fn attend(device: Device, precision: Precision, outputs: &mut Outputs) -> Result<()> {
    let scale = match device.0 {
        Backend::Cuda(gpu) => gpu.multiprocessors.div_ceil(12),
        Backend::Cpu => 1,
    };
    let heads = |seed, count, positions| sample(device, seed, &[1, count * scale, positions * scale, 64]);
    let (queries, keys, values) = (&heads(0, 2, 20)?, &heads(1, 1, 70)?, &heads(2, 1, 70)?);
    let (mask, bias, window, dropout) = (None, None, None, None);
    let inputs =
        Attention { queries, keys, values, mask, bias, causal: true, window, dropout, scale: 0.5, precision };
    let (out, log_sums) = attention(inputs)?;
    outputs.add("attention", precision, &out)?;
    let grads = attention_grad(&heads(3, 2, 20)?, &out, &log_sums, inputs)?;
    let names = ["the queries' gradient", "the keys' gradient", "the values' gradient"];
    names.into_iter().zip(&grads).try_for_each(|(name, grad)| outputs.add(name, precision, grad))
}

/// Two steps, with other inputs and seeds.
fn replays(device: Device, outputs: &mut Outputs) -> Result<()> {
    let step = |x: &Array, seed: u64| dropout(&dropout(x, 0.25, Key { seed, stream: 1 })?, 0.5, seed.into());
    let mut recording = None;
    if matches!(device.0, Backend::Cuda(gpu) if gpu.trusts(Path::Graphs)) {
        let record = |inputs: &[Array]| Ok(vec![step(&inputs[0], Recording::SEED)?]);
        recording = Some(Recording::new(device, &[sample(device, 0, &[100])?], record)?);
    }
    for seed in [1, 2] {
        let x = sample(device, seed, &[100])?;
        let y = match &mut recording {
            Some(recording) => recording.replay(&[x], seed)?.swap_remove(0),
            None => step(&x, seed)?,
        };
        outputs.add("a replayed dropout", Precision::F32, &y)?;
    }
    Ok(())
}
