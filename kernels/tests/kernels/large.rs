//! Sizes at which a GPU takes another path: several passes, several launches, or a library.

use crate::support::{Plain, Rng, assert_close, assert_same, device, small};
use omega_kernels::ops::elementwise::binary;
use omega_kernels::ops::functions::Binary;
use omega_kernels::ops::index::scatter_add;
use omega_kernels::ops::matmul::{Epilogue, matmul};
use omega_kernels::ops::moves::Block;
use omega_kernels::ops::optimizer::{Slot, descend};
use omega_kernels::ops::reduce::{Reduction, argsort, cumulative_sum, find_extreme, reduce};
use omega_kernels::{Array, DType, Precision, Scalar};

/// Whole numbers below `end`, whose sums are exact in any order.
fn counts(rng: &mut Rng, dims: &[usize], end: usize) -> Plain {
    Plain::from_fn(dims, |_| rng.below(end) as f64)
}

#[test]
fn long_axes_are_reduced_and_scanned() {
    let rng = &mut Rng(1);
    for dims in [[1, 70_001, 1], [2, 4500, 12], [1, 1100, 70], [300, 3, 2], [5, 17_000, 1]] {
        let plain = counts(rng, &dims, 100);
        let x = plain.to_array(DType::F32);
        let sums = plain.along(1, 1, |line| vec![line.iter().sum()]);
        assert_same(&reduce(Reduction::Sum, &x, &[1]).unwrap(), &sums, dims);
        assert_close(
            &reduce(Reduction::Mean, &x, &[1]).unwrap(),
            &sums.map(|sum| sum / dims[1] as f64),
            1e-6,
            dims,
        );
        let first_largest =
            |line: &[f64]| (0..line.len()).fold(0, |best, i| if line[i] > line[best] { i } else { best });
        let positions = plain.along(1, 1, |line| vec![first_largest(line) as f64]);
        assert_same(&find_extreme(&x, 1, true).unwrap(), &positions, dims);
        let running = plain.along(1, dims[1], |line| {
            let mut sums = line.to_vec();
            (1..sums.len()).for_each(|i| sums[i] += sums[i - 1]);
            sums
        });
        assert_same(&cumulative_sum(&x, 1).unwrap(), &running, dims);
    }
}

#[test]
fn long_rows_are_sorted_stably() {
    for (len, descending) in [(129, false), (1000, true), (5003, false)] {
        let plain = counts(&mut Rng(2), &[2, len], 50);
        let expected = plain.along(1, len, |line| {
            let mut order: Vec<_> = (0..len).collect();
            order.sort_by_key(|&i| if descending { -line[i] } else { line[i] } as i64);
            order.into_iter().map(|i| i as f64).collect()
        });
        assert_same(&argsort(&plain.to_array(DType::F32), 1, descending).unwrap(), &expected, len);
    }
}

#[test]
fn many_rows_are_added_into_few_or_many() {
    let rng = &mut Rng(3);
    for (count, len, width) in [(5000, 1, 3), (3000, 7, 8), (2000, 3000, 5)] {
        let (picked, index) = (counts(rng, &[count, width], 100), counts(rng, &[count, 1], len));
        let mut expected = Plain::full(&[len, width], 0.0);
        for (i, value) in picked.values.iter().enumerate() {
            *expected.at_mut(&[index.values[i / width] as usize, i % width]) += value;
        }
        let table = scatter_add(&picked.to_array(DType::F32), 0, &index.to_array(DType::U32), len).unwrap();
        assert_same(&table, &expected, (count, len));
    }
}

#[test]
fn copies_turn_tiles_and_take_many_axes() {
    for (dims, order) in [
        (&[3, 45, 70][..], &[0, 2, 1][..]),
        (&[33, 2, 64], &[2, 1, 0]),
        (&[2, 3, 2, 3, 2, 3, 2, 3], &[7, 6, 5, 4, 3, 2, 1, 0]),
    ] {
        let plain = counts(&mut Rng(4), dims, 256);
        let turned_dims: Vec<_> = order.iter().map(|&axis| dims[axis]).collect();
        // Each of these orders is its own inverse.
        let expected = Plain::from_fn(&turned_dims, |index| {
            plain.at(&order.iter().map(|&axis| index[axis]).collect::<Vec<_>>())
        });
        for dtype in [DType::U8, DType::F32, DType::F64] {
            assert_same(
                &plain.to_array(dtype).permute(order).unwrap().contiguous().unwrap(),
                &expected,
                dims,
            );
        }
    }
}

#[test]
fn a_long_array_with_an_odd_tail_is_mapped() {
    let plain = Plain::new(&[300_003], (0..300_003).map(f64::from));
    let x = plain.to_array(DType::F32);
    assert_same(&binary(Binary::Add, (&x).into(), (&x).into()).unwrap(), &plain.map(|x| x + x), "odd");
}

#[test]
fn more_than_four_billion_elements_are_reached() {
    if device().is_cpu() || small() {
        return;
    }
    let dims = [(1 << 16) + 1, 1 << 16];
    let mut all = Array::full(&dims, Scalar::Int(7), DType::U8, device()).unwrap();
    let last = Plain::new(&[1, 2], [8.0, 9.0]).to_array(DType::U8);
    all.assign_block(&Block::at(&[dims[0] - 1, dims[1] - 2]), &last).unwrap();
    let turned = all.copy().unwrap().transpose(0, 1).unwrap().contiguous().unwrap();
    let corner = turned.block(&Block::at(&[dims[1] - 3, dims[0] - 2]), &[3, 2]).unwrap();
    assert_same(&corner, &Plain::new(&[3, 2], [7.0, 7.0, 7.0, 8.0, 7.0, 9.0]), "corner");
}

#[test]
fn a_hundred_parameters_are_updated_together() {
    let rng = &mut Rng(5);
    let plains: Vec<_> =
        (0..100).map(|i| [counts(rng, &[1 + i * 23], 100), counts(rng, &[1 + i * 23], 100)]).collect();
    let mut params: Vec<_> = plains.iter().map(|[param, _]| param.to_array(DType::F32)).collect();
    let slots = params.iter_mut().zip(&plains).map(|(param, [_, grad])| Slot {
        param,
        grad: grad.to_array(DType::F32),
        state: [],
    });
    descend(slots.collect(), 0.5, 0.0, None).unwrap();
    for (updated, [param, grad]) in params.iter().zip(&plains) {
        assert_same(updated, &param.zip(grad, |param, grad| param - 0.5 * grad), &param.dims);
    }
}

#[test]
fn a_wide_weight_gets_its_gradient_in_tf32() {
    let (rng, rows) = (&mut Rng(7), 1024);
    for [m, n] in [[2, 1536], [1536, 2]] {
        let (dy, x) = (counts(rng, &[rows, m], 9), counts(rng, &[rows, n], 9));
        let expected = Plain::from_fn(&[m, n], |at| {
            (0..rows).map(|i| dy.values[i * m + at[0]] * x.values[i * n + at[1]]).sum()
        });
        let (dy, x) = (dy.to_array(DType::F32).transpose(0, 1).unwrap(), x.to_array(DType::F32));
        assert_same(&matmul(&dy, &x, Epilogue::default(), Precision::Tf32).unwrap(), &expected, [m, n]);
    }
}

/// Small whole numbers are exact in TF32 too.
#[test]
fn deep_products_take_every_form_and_epilogue() {
    let rng = &mut Rng(6);
    for case in 0..48 {
        let [batch, m, n, k] =
            [[1, 24, 40, 320], [1, 19, 33, 301], [1, 1, 20, 300], [3, 9, 12, 260]][case / 12];
        let mut draw = |dims: &[usize]| rng.array_of(dims, DType::F32, |rng| rng.below(9) as f64 - 4.0);
        let (a, b) = (draw(&[batch, m, k]), draw(&[batch, k, n]));
        let (bias, residual) = (draw(&[n]), draw(&[batch, m, n]));
        let (has_bias, has_residual, relu) = (case % 2 == 0, case % 3 == 0, case % 12 > 8);
        let expected = Plain::from_fn(&[batch, m, n], |at| {
            let product: f64 = (0..k).map(|i| a.0.at(&[at[0], at[1], i]) * b.0.at(&[at[0], i, at[2]])).sum();
            let sum =
                product + f64::from(has_bias) * bias.0.at(at) + f64::from(has_residual) * residual.0.at(at);
            if relu { sum.max(0.0) } else { sum }
        });
        let (bias, residual) = (has_bias.then_some(&bias.1), has_residual.then_some(&residual.1));
        for precision in [Precision::F32, Precision::Tf32] {
            let product = matmul(
                &a.1,
                &b.1,
                Epilogue { scale: None, bias, residual, relu, keeps_f32: false },
                precision,
            )
            .unwrap();
            assert_same(&product, &expected, (case, precision));
        }
    }
}
