//! Matrix products in bf16. Convolution, attention and the LSTM have their own such tests.

use crate::products::*;
use crate::support::*;
use omega_kernels::ops::matmul::{Epilogue, matmul};
use omega_kernels::{DType, Precision};

fn check(rng: &mut Rng, [a_batch, b_batch]: [usize; 2], [m, k, n]: [usize; 3]) {
    let ((a, left), (b, right)) = (rng.array(&[a_batch, m, k]), rng.array(&[b_batch, n, k]));
    let [a, b] = [a, b].map(|plain| as_factor(&plain, Precision::Bf16));
    let product = Plain::from_fn(&[a_batch.max(b_batch), m, n], |at| {
        let (row, column) = (line_of(&a, &[at[0] % a_batch, at[1]]), line_of(&b, &[at[0] % b_batch, at[2]]));
        dot(&a.values[row], &b.values[column])
    });
    let epilogue = RandomEpilogue::new(rng, &product.dims, 2);
    let (wanted, right) = (epilogue.apply(&product), right.transpose(1, 2).unwrap());
    on_several_thread_counts(|| {
        let product = matmul(&left, &right, epilogue.on_device(), Precision::Bf16).unwrap();
        let case = (&left, left.strides(), &right, right.strides());
        assert_sums(&product, &wanted, (k as f64).sqrt() / 3.0, Precision::Bf16, case);
    });
}

#[test]
fn random_shapes_layouts_and_epilogues() {
    for mut rng in cases(60) {
        let sizes = [rng.between(1, 20), rng.between(1, 40), rng.between(1, 80)];
        let batches = rng.pick(&[[1, 1], [3, 3], [3, 1], [1, 3]]);
        check(&mut rng, batches, sizes);
    }
}

#[test]
fn sizes_past_every_block() {
    let full = [[101, 33, 70], [9, 801, 17], [8, 21, 600], [10, 5000, 9], [55, 391, 67]];
    for (seed, &sizes) in sized(&full[..], &[[9, 301, 17]]).iter().enumerate() {
        (0..3).for_each(|layout| check(&mut Rng(3 * seed as u64 + layout), [1, 1], sizes));
    }
}

#[test]
fn factors_round_to_nearest_even_and_keep_nan_and_infinity() {
    if !device().is_cpu() {
        return;
    }
    let (step, low_nan) = (2f32.powi(-8), f32::from_bits(0x7F80_0001));
    let given =
        [1.0 + step, 1.0 + 3.0 * step, -1.0 - 1.1 * step, f32::MAX, f32::NEG_INFINITY, low_nan, 0.0, 3.0];
    let nearest =
        [1.0, 1.0 + 4.0 * step, -1.0 - 2.0 * step, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 0.0, 3.0];
    let left = omega_kernels::Array::from_slice(&given, &[8, 1], device()).unwrap();
    for columns in [1, 8] {
        let ones = Plain::full(&[1, columns], 1.0).to_array(DType::F32);
        let product = matmul(&left, &ones, Epilogue::default(), Precision::Bf16).unwrap();
        assert_same(&product, &Plain::from_fn(&[8, columns], |at| nearest[at[0]].into()), columns);
    }
}
