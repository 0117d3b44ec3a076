//! The CPU keeps other forms of a weight that is used again. They must give the same bits, and never be stale.

use crate::products::*;
use crate::support::*;
use omega_kernels::ops::conv::{Conv, Window, conv};
use omega_kernels::ops::matmul::{Epilogue, matmul};
use omega_kernels::{Array, DType, Precision};

/// Uses `weight` several times, writes `other` over it, and does so again. `apply` sees a fresh copy only once.
fn check_reuse(mut weight: Array, other: &Array, apply: impl Fn(&Array) -> Array) {
    for _ in 0..2 {
        let wanted = apply(&weight.copy().unwrap()).to_bytes().unwrap();
        for round in 0..3 {
            assert!(apply(&weight).to_bytes().unwrap() == wanted, "{weight:?}, round {round}");
        }
        assert!(weight.is_writable());
        weight.assign(other).unwrap();
    }
}

#[test]
fn weights_that_are_exact_in_bf16() {
    for (seed, [rows, depth, columns]) in
        [[1, 256, 301], [2, 512, 130], [3, 160, 420], [1, 250, 300]].into_iter().enumerate()
    {
        let mut rng = Rng(seed as u64);
        let x = rng.plain(&[rows, depth]);
        let [weight, other] =
            [(); 2].map(|()| rng.plain(&[columns, depth]).map(|value| stored_as(DType::Bf16, value)));
        let multiply = |weight: &Array| {
            let (x, weight) = (x.to_array(DType::F32), weight.transpose(0, 1).unwrap());
            matmul(&x, &weight, Epilogue::default(), Precision::F32).unwrap()
        };
        let wanted = Plain::from_fn(&[rows, columns], |index| {
            dot(&x.values[line_of(&x, &index[..1])], &weight.values[line_of(&weight, &index[1..])])
        });
        assert_sums(&multiply(&weight.to_array(DType::F32)), &wanted, 1.0, Precision::F32, seed);
        check_reuse(weight.to_array(DType::F32), &other.to_array(DType::F32), multiply);

        let mut inexact = weight.clone();
        *inexact.at_mut(&[columns - 1, depth - 1]) = f64::from(0.3f32);
        check_reuse(inexact.to_array(DType::F32), &other.to_array(DType::F32), multiply);
    }
}

/// Many tiles, and few tiles with ragged blocks of channels.
#[test]
fn three_by_three_kernels() {
    for [inputs, outputs, side] in sized([[20, 24, 24], [136, 100, 8]], [[20, 24, 24], [72, 36, 8]]) {
        let mut rng = Rng(side as u64);
        let mut image = |dims: &[usize]| rng.plain(dims).to_array(DType::F32).channels_last().unwrap();
        let x = image(&[1, inputs, side, side]);
        let [weight, other] = [(); 2].map(|()| image(&[outputs, inputs, 3, 3]));
        let settings = Conv { window: Window { padding: [1; 2], ..Window::default() }, groups: 1 };
        on_several_thread_counts(|| {
            check_reuse(weight.copy().unwrap(), &other, |weight| {
                conv(&x, weight, settings, Epilogue::default(), Precision::F32).unwrap()
            });
        });
    }
}
