//! Weights of 16 bits, and packed weights. On the CPU both give bit-identical results, and a packed copy is never stale.

use crate::products::*;
use crate::support::*;
use omega_kernels::ops::conv::{Conv, Window, conv};
use omega_kernels::ops::matmul::{Epilogue, matmul, matmul_by_weight};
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

/// Sizes for each method: streamed, dots, swapped in one pass and in several, blocked, and by rows.
#[test]
fn weights_of_16_bits() {
    let small = [[1, 256, 301], [3, 250, 30], [5, 77, 9], [9, 70, 2], [2, 9, 1], [2, 33, 600], [20, 131, 53]];
    let large = [[1, 1024, 1100], [40, 3001, 200], [300, 700, 150], [7, 1, 300]];
    let sizes = small.into_iter().chain(large.into_iter().filter(|_| sized(true, false)));
    for (seed, [rows, depth, columns]) in sizes.enumerate() {
        for (dtype, is_transposed) in
            [DType::Bf16, DType::F16].into_iter().flat_map(|t| [(t, true), (t, false)])
        {
            let mut rng = Rng(seed as u64);
            let (x, bias) = (rng.plain(&[rows, depth]), rng.plain(&[columns]));
            let lines = rng.plain(&[columns, depth]).map(|value| stored_as(dtype, value));
            let wanted = Plain::from_fn(&[rows, columns], |index| {
                dot(&x.values[line_of(&x, &index[..1])], &lines.values[line_of(&lines, &index[1..])])
                    + bias.values[index[1]]
            });
            let (x, bias) = (x.to_array(DType::F32), bias.to_array(DType::F32));
            let weight = lines.to_array(dtype).transpose(0, 1).unwrap();
            let weight = if is_transposed { weight } else { weight.contiguous().unwrap() };
            let epilogue = Epilogue { bias: Some(&bias), ..Epilogue::default() };
            let product = |precision| matmul_by_weight(&x, &weight, epilogue, precision).unwrap();
            assert_sums(&product(Precision::F32), &wanted, 1.0, Precision::F32, seed);
            for precision in [Precision::F32, Precision::Bf16].into_iter().filter(|_| x.device().is_cpu()) {
                let wide = matmul(&x, &weight.cast(DType::F32).unwrap(), epilogue, precision).unwrap();
                assert!(
                    product(precision).to_bytes().unwrap() == wide.to_bytes().unwrap(),
                    "{x:?} by {weight:?}"
                );
            }
        }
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
