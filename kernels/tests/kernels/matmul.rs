use crate::products::*;
use crate::support::*;
use omega_kernels::ops::matmul::{Epilogue, finish_channels, matmul};
use omega_kernels::{DType, Precision};

/// `[batch, m, k]` times the transposes of `[batch, n, k]`, where either batch may be 1.
fn expected(a: &Plain, b: &Plain) -> Plain {
    Plain::from_fn(&[a.dims[0].max(b.dims[0]), a.dims[1], b.dims[1]], |index| {
        let (row, column) =
            (line_of(a, &[index[0] % a.dims[0], index[1]]), line_of(b, &[index[0] % b.dims[0], index[2]]));
        dot(&a.values[row], &b.values[column])
    })
}

#[test]
fn random_shapes_layouts_and_epilogues() {
    for mut rng in cases(300) {
        let [m, k, n] = rng.dims(3, sized(60_000, 10_000))[..] else { unreachable!() };
        let batch = rng.pick(&[1, 1, 2, 5]);
        let (a_batch, b_batch) = rng.pick(&[(batch, batch), (batch, 1), (1, batch)]);
        let ((a, left), (b, right)) = (rng.array(&[a_batch, m, k]), rng.array(&[b_batch, n, k]));
        let epilogue = RandomEpilogue::new(&mut rng, &[batch, m, n], 2);
        let (wanted, precision) = (epilogue.apply(&expected(&a, &b)), rng.pick(precisions()));
        let product =
            matmul(&left, &right.transpose(1, 2).unwrap(), epilogue.on_device(), precision).unwrap();
        assert_sums(
            &product,
            &wanted,
            (k as f64).sqrt() / 3.0,
            precision,
            (&left, &right, epilogue.on_device()),
        );
    }
}

/// Sizes past every block size, and of each kind that threads divide differently, in all four transpositions.
#[test]
fn large_and_skinny_products() {
    let full = [
        [1, 130, 333, 70],
        [1, 20, 300, 700],
        [1, 1100, 40, 48],
        [1, 9, 9000, 33],
        [1, 1, 257, 1003],
        [1, 5, 200, 512],
        [1, 2, 6, 300],
        [1, 1500, 130, 1],
        [1, 700, 64, 2],
        [1, 300, 4, 300],
        [1, 7, 130, 530],
        [1, 70, 1700, 150],
        [1, 3, 260, 300],
        [3, 50, 70, 130],
        [70, 16, 32, 24],
    ];
    for (seed, &[batch, m, k, n]) in sized(&full[..], &[[1, 70, 40, 66], [2, 1, 130, 35]]).iter().enumerate()
    {
        let mut rng = Rng(seed as u64);
        let (a, b) = (rng.plain(&[batch, m, k]), rng.plain(&[batch, n, k]));
        let epilogue = RandomEpilogue::new(&mut rng, &[batch, m, n], 2);
        let wanted = epilogue.apply(&expected(&a, &b));
        let [lefts, rights] = [&a, &b].map(|plain| {
            let by_columns = permuted(plain, &[0, 2, 1]).to_array(DType::F32).transpose(1, 2).unwrap();
            [plain.to_array(DType::F32), by_columns]
        });
        on_several_thread_counts(|| {
            for (left, right) in lefts.iter().flat_map(|left| rights.iter().map(move |right| (left, right))) {
                for &precision in precisions() {
                    let run = || {
                        matmul(left, &right.transpose(1, 2).unwrap(), epilogue.on_device(), precision)
                            .unwrap()
                    };
                    let (product, case) = (run(), ([batch, m, k, n], left.strides(), right.strides()));
                    assert_sums(&product, &wanted, 1.0, precision, case);
                    assert_eq!(product.to_bytes().unwrap(), run().to_bytes().unwrap(), "{case:?}");
                }
            }
        });
    }
}

#[test]
fn doubles_keep_their_digits() {
    for mut rng in cases(30) {
        let [batch, m, k, n] = rng.dims(4, sized(400_000, 10_000))[..] else { unreachable!() };
        let mut third = |dims: &[usize]| rng.array_of(dims, DType::F64, |rng| rng.real() / 3.0);
        let ((a, left), (b, right)) = (third(&[batch, m, k]), third(&[batch, n, k]));
        let product =
            matmul(&left, &right.transpose(1, 2).unwrap(), Epilogue::default(), Precision::F32).unwrap();
        assert_close(&product, &expected(&a, &b), 1e-11, (&left, &right));
    }
}

#[test]
fn a_sum_of_no_terms_is_zero() {
    let zeros = |dims: &[usize]| Plain::full(dims, 0.0).to_array(DType::F32);
    let bias = Plain::new(&[3], [1.0, -2.0, 3.0]).to_array(DType::F32);
    let run = |m, epilogue| matmul(&zeros(&[m, 0]), &zeros(&[0, 3]), epilogue, Precision::F32).unwrap();
    assert_same(&run(2, Epilogue::default()), &Plain::full(&[2, 3], 0.0), "plain");
    assert_same(&run(0, Epilogue::default()), &Plain::full(&[0, 3], 0.0), "no rows");
    let epilogue = Epilogue { bias: Some(&bias), relu: true, ..Epilogue::default() };
    assert_same(&run(1, epilogue), &Plain::new(&[1, 3], [1.0, 0.0, 3.0]), "finished");
}

#[test]
fn nan_stays_in_its_row_and_passes_relu() {
    for n in [1, 7, 16, 70] {
        let a = Plain::from_fn(&[9, 3], |index| if index == [4, 1] { f64::NAN } else { -1.0 });
        let [a, b] = [a, Plain::full(&[3, n], 1.0)].map(|plain| plain.to_array(DType::F32));
        let product = matmul(&a, &b, Epilogue { relu: true, ..Epilogue::default() }, Precision::F32).unwrap();
        assert_same(
            &product,
            &Plain::from_fn(&[9, n], |index| if index[0] == 4 { f64::NAN } else { 0.0 }),
            n,
        );
    }
}

#[test]
fn the_epilogue_alone() {
    for mut rng in cases(60) {
        let rank = rng.between(2, 4);
        let dims = rng.shape(rank);
        let ((plain, x), epilogue) = (rng.array(&dims), RandomEpilogue::new(&mut rng, &dims, 1));
        let finished = finish_channels(&x, epilogue.on_device()).unwrap();
        assert_close(&finished, &epilogue.apply(&plain), 1e-6, epilogue.on_device());
    }
}
