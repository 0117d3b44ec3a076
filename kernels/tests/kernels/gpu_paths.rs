//! Shapes that reach each of a GPU's kernels for attention, convolution and the norms. Most are too large for
//! plain loops, so they are compared with the CPU, which the other modules check.

use crate::support::{Plain, Rng, assert_same, assert_within, device, sized, small};
use omega_kernels::ops::attention::{Attention, attention, attention_grad};
use omega_kernels::ops::batch_norm::{BatchNorm, Saved, batch_norm, batch_norm_grad};
use omega_kernels::ops::conv::{Conv, Window, conv, conv_input_grad, conv_weight_grad};
use omega_kernels::ops::layer_norm::{LayerNorm, layer_norm, layer_norm_grad};
use omega_kernels::ops::matmul::Epilogue;
use omega_kernels::ops::softmax::{Labels, cross_entropy, cross_entropy_grad};
use omega_kernels::{Array, DType, Device, Precision};
use std::fmt::Debug;

/// Each result must match the CPU's to within `tolerance` times its largest finite value, and a second run's
/// exactly.
fn compare(case: impl Debug, tolerance: f64, inputs: &[Array], run: impl Fn(&[Array]) -> Vec<Array>) {
    let on_cpu: Vec<_> = inputs.iter().map(|input| input.to_device(Device::CPU).unwrap()).collect();
    let (expected, first) = (run(&on_cpu), run(inputs));
    for (index, (expected, first)) in expected.iter().map(Plain::of).zip(&first).enumerate() {
        let largest = expected.values.iter().filter(|x| x.is_finite()).fold(0.1, |most, x| x.abs().max(most));
        assert_within(first, &expected, tolerance * largest, 0.0, (&case, index));
    }
    if !small() {
        first
            .iter()
            .zip(run(inputs))
            .for_each(|(first, second)| assert_same(&second, &Plain::of(first), &case));
    }
}

fn random<const N: usize>(shapes: [&[usize]; N]) -> Vec<Array> {
    let mut rng = Rng(0);
    shapes.iter().map(|dims| rng.plain(dims).to_array(DType::F32)).collect()
}

const PRECISIONS: [(Precision, f64); 2] = [(Precision::F32, 5e-5), (Precision::Tf32, 4e-3)];

#[test]
fn attention_matches_the_cpu() {
    if device() == Device::CPU {
        return;
    }
    // Batch, heads, key heads, queries, keys and width; causal; masked.
    let cases = [
        ([1, 1, 1, 150, 150, 64], true, false),
        ([1, 2, 1, 20, 75, 64], true, false),
        ([1, 1, 1, 140, 9, 32], true, false),
        ([17, 2, 2, 1, 5, 8], false, false),
        ([2, 2, 1, 19, 37, 20], true, true),
        (sized([1, 1, 1, 33, 18, 80], [1, 1, 1, 33, 18, 32]), false, false),
        ([1, 2, 1, 18, 35, 128], true, true),
        ([2, 2, 1, 35, 40, 7], true, true),
        ([1, 1, 1, 37, 3, 136], true, false),
        (sized([1, 2, 1, 300, 270, 256], [1, 1, 1, 2, 3, 131]), true, false),
        (sized([1, 1, 1, 200, 200, 512], [1, 1, 1, 4, 4, 64]), false, false),
        (sized([2, 8, 2, 700, 700, 128], [1, 1, 1, 4, 4, 64]), true, false),
        (sized([3, 12, 12, 1024, 1024, 64], [1, 1, 1, 4, 4, 64]), true, false),
    ];
    for case @ ([batch, heads, key_heads, queries, keys, width], causal, masked) in cases {
        let (q, k) = (&[batch, heads, queries, width], &[batch, key_heads, keys, width]);
        let (mut inputs, mut rng) = (random([q, k, k, q]), Rng(1));
        let mask = Plain::from_fn(&[batch, 1, queries, keys], |at| f64::from(at[2] != 2 && !rng.one_in(3)));
        inputs.push(mask.to_array(DType::Bool));
        for (precision, tolerance) in PRECISIONS.into_iter().chain([(Precision::Bf16, 3e-2)]) {
            compare((case, precision), tolerance, &inputs, |inputs| {
                let [queries, keys, values, dout, mask] = inputs else { unreachable!() };
                let (mask, scale) = (masked.then_some(mask), 4.0 / (width as f32).sqrt());
                let inputs =
                    Attention { mask, causal, scale, precision, ..Attention::new(queries, keys, values) };
                let (out, log_sums) = attention(inputs).unwrap();
                let grads = attention_grad(dout, &out, &log_sums, inputs).unwrap();
                [out, log_sums].into_iter().chain(grads).collect()
            });
        }
    }
}

#[test]
fn convolutions_match_the_cpu() {
    if device() == Device::CPU {
        return;
    }
    // The input; output channels, kernel, stride, padding, dilation and groups.
    let mut cases = vec![
        ([9, 8, 5, 15], [12, 3, 1, 1, 1, 1]),
        ([3, 68, 2, 3], [72, 3, 1, 1, 1, 1]),
        ([2, 4, 9, 10], [4, 3, 1, 1, 1, 1]),
        ([2, 3, 9, 7], [40, 3, 1, 1, 1, 1]),
        ([2, 8, 9, 8], [6, 3, 2, 3, 2, 2]),
        ([2, 6, 8, 7], [12, 3, 2, 1, 1, 6]),
        ([3, 6, 4, 5], [9, 1, 1, 0, 1, 3]),
        ([3, 5, 4, 5], [7, 1, 2, 0, 1, 1]),
        ([2, 4, 7, 6], [5, 2, 1, 3, 2, 1]),
        ([3, 16, 31, 29], [2, 9, 2, 4, 1, 1]),
    ];
    if !small() {
        cases.extend([
            ([36, 64, 32, 32], [64, 3, 1, 1, 1, 1]),
            ([64, 256, 4, 4], [256, 3, 1, 1, 1, 1]),
            ([32, 64, 32, 32], [128, 3, 2, 1, 1, 1]),
            ([7, 32, 99, 101], [4, 7, 2, 3, 1, 1]),
        ]);
    }
    for case @ (x, [outs, size, stride, padding, dilation, groups]) in cases {
        let window = Window { stride: [stride; 2], padding: [padding; 2], dilation: [dilation; 2] };
        let (settings, input, kernel) = (Conv { window, groups }, [x[2], x[3]], [size; 2]);
        let [height, width] = window.output(input, kernel).unwrap();
        let inputs = random([&x, &[outs, x[1] / groups, size, size], &[x[0], outs, height, width], &[outs]]);
        for (precision, tolerance) in PRECISIONS {
            compare((case, precision), tolerance, &inputs, |inputs| {
                let [x, weight, dy, bias] = inputs else { unreachable!() };
                let epilogue = Epilogue { bias: Some(bias), ..Epilogue::default() };
                vec![
                    conv(x, weight, settings, epilogue, precision).unwrap(),
                    conv_input_grad(dy, weight, settings, input, precision).unwrap(),
                    conv_weight_grad(x, dy, settings, kernel, precision).unwrap(),
                ]
            });
        }
    }
}

#[test]
fn long_rows_and_columns_match_the_cpu() {
    if device() == Device::CPU {
        return;
    }
    for dims @ [rows, columns] in [[41, 768], [11, 4500], [11, 1301], [sized(90_000, 900), 132], [3, 50_304]]
    {
        let mut inputs = random([&dims, &dims, &[columns], &[columns], &[rows]]);
        inputs.push(Plain::from_fn(&[rows], |at| (at[0] * 97 % columns) as f64).to_array(DType::U32));
        compare(dims, 5e-5, &inputs, |inputs| {
            let [x, dy, weight, bias, dlosses, classes] = inputs else { unreachable!() };
            let (weight, bias, labels) = (Some(weight), Some(bias), Labels { classes, ignore: Some(0) });
            let (losses, stats) = cross_entropy(x, labels).unwrap();
            let mut results = vec![losses, cross_entropy_grad(dlosses, x, &stats, labels).unwrap()];

            let norm = LayerNorm { weight, bias, epsilon: 1e-5, centred: true, precision: Precision::F32 };
            let (y, stats) = layer_norm(x, norm).unwrap();
            let grads = layer_norm_grad(dy, x, &stats, norm, None).unwrap();
            results.extend([y, grads.input].into_iter().chain(grads.weight).chain(grads.bias));

            if rows > 3 {
                let norm = BatchNorm { weight, bias, epsilon: 1e-5, relu: false };
                let (y, stats) = batch_norm(x, Some(dy), norm, None).unwrap();
                let saved = Saved { input: x, output: None, stats: &stats };
                let (grads, _) = batch_norm_grad(dy, saved, norm, true).unwrap();
                results.extend([y, grads.input].into_iter().chain(grads.weight).chain(grads.bias));
            }
            results
        });
    }
}
