//! Arrays of `f32` that a GPU stores as bf16. Every entry must give what the CPU gives for the same values, and store
//! its results as the manual says.

use crate::support::*;
use omega_kernels::ops::batch_norm::{BatchNorm, Saved, batch_norm, batch_norm_grad};
use omega_kernels::ops::conv::{Conv, Window, conv, conv_input_grad, conv_weight_grad};
use omega_kernels::ops::elementwise::{Operand, binary, compare, select, unary};
use omega_kernels::ops::functions::{Binary, Comparison, Unary};
use omega_kernels::ops::index::{gather, scatter_add};
use omega_kernels::ops::layer_norm::{LayerNorm, layer_norm, layer_norm_grad};
use omega_kernels::ops::lstm::{Lstm, lstm};
use omega_kernels::ops::matmul::{Epilogue, finish_channels, linear_grads, matmul};
use omega_kernels::ops::moves::{Block, concat};
use omega_kernels::ops::optimizer::{Slot, descend};
use omega_kernels::ops::pool::{Pool, Taps, max_pool, max_pool_grad, resample};
use omega_kernels::ops::random::dropout;
use omega_kernels::ops::reduce::{Reduction, argsort, cumulative_sum, find_extreme, reduce};
use omega_kernels::ops::softmax::{Labels, cross_entropy, cross_entropy_grad, softmax, softmax_grad};
use omega_kernels::{Array, DType, Device, Precision, Result};
use std::fmt::Debug;

const BF16: bool = true;
const F32: bool = false;

/// The values rounded to bf16, by a product with 1.
fn multiplied(array: &Array, keeps_f32: bool) -> Array {
    let one = Array::from_slice(&[1f32], &[1, 1], array.device()).unwrap();
    let (column, epilogue) =
        (array.reshape(&[array.len(), 1]).unwrap(), Epilogue { keeps_f32, ..Epilogue::default() });
    matmul(&column, &one, epilogue, Precision::Bf16).unwrap().reshape(array.dims()).unwrap()
}

/// Runs on random inputs of the given sizes and forms. `run` gives each result with the form that it should have.
fn check<const N: usize>(
    case: impl Debug,
    inputs: [(&[usize], bool); N],
    run: impl Fn([&Array; N]) -> Result<Vec<(Array, bool)>>,
) {
    let mut rng = Rng(3);
    let inputs = inputs.map(|(dims, is_bf16)| multiplied(&rng.plain(dims).to_array(DType::F32), !is_bf16));
    let on_cpu = inputs.each_ref().map(|input| input.to_device(Device::CPU).unwrap());
    let (results, expected) = (run(inputs.each_ref()).unwrap(), run(on_cpu.each_ref()).unwrap());
    for (index, ((result, is_bf16), (expected, _))) in results.iter().zip(expected).enumerate() {
        assert_eq!(
            (result.dtype(), result.is_stored_as_bf16()),
            (expected.dtype(), *is_bf16),
            "{case:?} {index}"
        );
        let expected = Plain::of(&expected);
        let largest = expected.values.iter().fold(0.1, |most, x| x.abs().max(most));
        assert_within(result, &expected, 1e-2 * largest, 0.0, (&case, index));
    }
}

fn has_bf16() -> bool {
    multiplied(&Plain::full(&[1], 1.0).to_array(DType::F32), false).is_stored_as_bf16()
}

#[test]
fn activations_stay_bf16_and_f32_promotes() {
    for dims in [&[3, 16][..], &[5, 7]].into_iter().filter(|_| has_bf16()) {
        check(dims, [(dims, BF16), (dims, BF16), (dims, F32), (&dims[1..], BF16)], |[a, b, wide, row]| {
            let (of, number) = (
                |function, a: &Array, b: &Array| binary(function, a.into(), b.into()),
                Operand::Scalar(0.3.into()),
            );
            let is_larger = compare(Comparison::Greater, a, b.into())?;
            Ok(vec![
                (unary(Unary::GeluTanh, a)?, BF16),
                (unary(Unary::Sigmoid, &a.transpose(0, 1)?)?, F32),
                (of(Binary::Add, a, row)?, BF16),
                (of(Binary::Add, wide, b)?, F32),
                (of(Binary::GeluTanhGrad, a, b)?, BF16),
                (of(Binary::ReluGrad, wide, b)?, BF16),
                (binary(Binary::Mul, number, a.into())?, BF16),
                (binary(Binary::Add, a.into(), number)?, F32),
                (select(&is_larger, a.into(), wide.into())?, F32),
                (dropout(a, 0.4, 7.into())?, BF16),
            ])
        });
    }
}

#[test]
fn moves_keep_the_form_and_writes_lose_nothing() {
    if !has_bf16() {
        return;
    }
    check("moves", [(&[4, 8], BF16), (&[4, 8], BF16), (&[4, 8], F32)], |[a, b, wide]| {
        let rows = Array::from_slice(&[3u32, 0, 3, 1], &[4, 1], a.device())?;
        let added = |to: &Array, source| {
            let mut sum = to.clone();
            sum.add_block(&Block::at(&[0, 0]), source).map(|()| sum)
        };
        let mut assigned = a.clone();
        assigned.assign_block(&Block::at(&[1, 0]), &wide.narrow(0, 0, 2)?)?;
        Ok(vec![
            (a.transpose(0, 1)?.contiguous()?, BF16),
            (concat(&[a, b], 1)?, BF16),
            (concat(&[a, wide], 0)?, F32),
            (gather(a, 0, &rows)?, BF16),
            (scatter_add(a, 0, &rows, 5)?, F32),
            (added(a, b)?, BF16),
            (added(a, wide)?, F32),
            (added(wide, a)?, F32),
            (assigned, F32),
            (a.cast(DType::F32)?, F32),
            (a.cast(DType::I64)?, F32),
        ])
    });
}

#[test]
fn sums_and_losses_are_f32() {
    for dims @ [rows, columns] in [[9, 2056], [70, 13]].into_iter().filter(|_| has_bf16()) {
        check(dims, [(&dims, BF16), (&dims, BF16), (&[rows], BF16)], |[x, dy, dlosses]| {
            let classes: Vec<_> = (0..rows).map(|row| (row * 97 % columns) as u32).collect();
            let labels =
                Labels { classes: &Array::from_slice(&classes, &[rows], x.device())?, ignore: Some(0) };
            let ((losses, stats), y) = (cross_entropy(x, labels)?, softmax(x, false)?);
            let head = x.narrow(1, 0, 9)?;
            Ok(vec![
                (losses, F32),
                (cross_entropy_grad(dlosses, x, &stats, labels)?, BF16),
                (softmax_grad(dy, &y, false)?, F32),
                (y, F32),
                (reduce(Reduction::Sum, x, &[0])?, F32),
                (reduce(Reduction::Sum, x, &[0, 1])?, F32),
                (cumulative_sum(&head, 1)?, F32),
                (find_extreme(&head, 1, true)?, F32),
                (argsort(&head, 1, false)?, F32),
            ])
        });
    }
}

#[test]
fn norms_read_and_write_either_form() {
    let cases =
        [([21, 72], [F32, F32]), ([5, 4500], [F32, F32]), ([21, 72], [BF16, BF16]), ([21, 7], [BF16, F32])];
    for case @ (dims, [input, other]) in cases.into_iter().filter(|_| has_bf16()) {
        let row = (&dims[1..], F32);
        check(
            case,
            [(&dims, input), (&dims, other), (&dims, BF16), row, row],
            |[x, other_array, dy, weight, bias]| {
                let (weight, bias) = (Some(weight), Some(bias));
                let norm =
                    LayerNorm { weight, bias, epsilon: 1e-5, centred: true, precision: Precision::Bf16 };
                let (y, stats) = layer_norm(x, norm)?;
                let grads = layer_norm_grad(dy, x, &stats, norm, Some(other_array))?;
                // This reads the bf16 copy that the kernel leaves beside a gradient of `f32`.
                let factor = multiplied(&grads.input, false);
                let mut results = vec![(y, BF16), (grads.input, input && other), (factor, BF16)];
                results.extend(grads.weight.into_iter().chain(grads.bias).map(|grad| (grad, F32)));

                let norm = BatchNorm { weight, bias, epsilon: 1e-5, relu: true };
                let (y, stats) = batch_norm(x, Some(other_array), norm, None)?;
                let saved = Saved { input: x, output: Some(&y), stats: &stats };
                let (grads, dresidual) = batch_norm_grad(dy, saved, norm, true)?;
                results.extend(
                    [y, grads.input].into_iter().chain(dresidual).map(|array| (array, input && other)),
                );
                results.extend(grads.weight.into_iter().chain(grads.bias).map(|grad| (grad, F32)));
                Ok(results)
            },
        );
    }
}

#[test]
fn products_give_bf16_unless_promoted() {
    if !has_bf16() {
        return;
    }
    let (x, y) = (&[2, 9, 24][..], &[2, 9, 16][..]);
    let inputs = [(x, BF16), (&[24, 16], F32), (&[16], F32), (y, BF16), (y, F32), (&[16, 4], F32)];
    check("products", inputs, |[x, weight, bias, residual, wide, recurrent]| {
        let product = |epilogue| matmul(x, weight, epilogue, Precision::Bf16);
        let biased = Epilogue { bias: Some(bias), ..Epilogue::default() };
        let initial = Array::full(&[2, 9, 4], 0.into(), DType::F32, x.device())?;
        let settings = Lstm { weight: recurrent, lengths: None, reverse: false, precision: Precision::Bf16 };
        let [dweight, dbias] =
            linear_grads(&wide.reshape(&[18, 16])?, &x.reshape(&[18, 24])?, Precision::Bf16)?;
        Ok(vec![
            (dweight, F32),
            (dbias, F32),
            (product(biased)?, BF16),
            (product(Epilogue { residual: Some(residual), relu: true, ..biased })?, BF16),
            (product(Epilogue { residual: Some(wide), ..biased })?, F32),
            (product(Epilogue { keeps_f32: true, ..biased })?, F32),
            (matmul(x, weight, biased, Precision::F32)?, F32),
            (matmul(&x.transpose(1, 2)?, residual, Epilogue::default(), Precision::Bf16)?, BF16),
            (lstm(residual, &initial, settings)?.0, F32),
        ])
    });
}

#[test]
fn images_stay_bf16_and_weight_gradients_are_f32() {
    let cases = [
        ([2, 8, 6, 5], 16, 1),
        ([2, 3, 6, 5], 5, 1),
        ([2, 8, 6, 5], 8, 8),
        (sized([64, 64, 16, 16], [1, 4, 2, 2]), 64, 1),
    ];
    for case @ (x @ [batch, ins, height, width], outs, groups) in cases.into_iter().filter(|_| has_bf16()) {
        let (y, weight) = (&[batch, outs, height, width][..], &[outs, ins / groups, 3, 3][..]);
        check(
            case,
            [(&x, BF16), (weight, F32), (y, BF16), (y, F32), (&[outs], F32)],
            |[x, weight, dy, wide, bias]| {
                let settings = Conv { window: Window { padding: [1; 2], ..Window::default() }, groups };
                let scaled =
                    Epilogue { scale: Some(bias), bias: Some(bias), relu: true, ..Epilogue::default() };
                let (pool, size) =
                    (Pool { kernel: [2; 2], stride: [2; 2], padding: [0; 2] }, [height, width]);
                let (pooled, winners) = max_pool(x, pool, true)?;
                Ok(vec![
                    (conv(x, weight, settings, scaled, Precision::Bf16)?, BF16),
                    (
                        conv(
                            x,
                            weight,
                            settings,
                            Epilogue { residual: Some(wide), ..scaled },
                            Precision::Bf16,
                        )?,
                        F32,
                    ),
                    (conv_input_grad(dy, weight, settings, size, Precision::Bf16)?, BF16),
                    (conv_weight_grad(x, dy, settings, [3; 2], Precision::Bf16)?, F32),
                    (finish_channels(dy, scaled)?, BF16),
                    (max_pool_grad(&pooled, &winners.unwrap(), pool, size)?, BF16),
                    (pooled, BF16),
                    (resample(x, 2, &Taps::new(height, [(0, vec![0.25, 0.75])])?)?, BF16),
                ])
            },
        );
    }
}

#[test]
fn a_weights_bf16_copy_follows_every_write() {
    let filled = |value| Plain::full(&[3, 7], value).to_array(DType::F32);
    let mut weight = filled(8.0);
    let step = |weight: &mut Array| {
        descend(vec![Slot { param: weight, grad: filled(1.0), state: [] }], 1.0, 0.0, None).unwrap()
    };
    let expect =
        |weight: &Array, value| assert_same(&multiplied(weight, false), &Plain::full(&[3, 7], value), value);
    expect(&weight, 8.0);
    step(&mut weight);
    expect(&weight, 7.0);
    (0..2).for_each(|_| step(&mut weight));
    expect(&weight, 5.0);
    weight.assign(&filled(-2.0)).unwrap();
    expect(&weight, -2.0);
    let shared = weight.clone();
    step(&mut weight);
    expect(&shared, -2.0);
    expect(&weight, -3.0);

    // A part's copy does not stand for the whole.
    let mut weight = Plain::from_fn(&[3, 7], |at| at[0] as f64).to_array(DType::F32);
    assert_same(&multiplied(&weight.narrow(0, 1, 1).unwrap(), false), &Plain::full(&[1, 7], 1.0), "a row");
    step(&mut weight);
    assert_same(&multiplied(&weight, false), &Plain::from_fn(&[3, 7], |at| at[0] as f64 - 1.0), "the whole");
    assert_same(
        &multiplied(&weight.narrow(0, 2, 1).unwrap(), false),
        &Plain::full(&[1, 7], 1.0),
        "a later row",
    );
}
