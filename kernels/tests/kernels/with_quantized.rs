//! Quantised matrices. The tests of GGUF files check each format's values against the `gguf` package's.

use crate::support::*;
use omega_kernels::ops::index::gather;
use omega_kernels::ops::matmul::{Epilogue, matmul_by_weight};
use omega_kernels::ops::quantized::{from_blocks, quantize, stack, to_blocks};
use omega_kernels::{Array, BlockFormat, DType, Device, Error, Precision, f16};

/// Any bits at all, but for moderate scales. The first row has the highest codes and the second the lowest.
fn random_blocks(rng: &mut Rng, format: BlockFormat, dims: [usize; 2]) -> Vec<u8> {
    let mut bytes: Vec<_> = (0..format.matrix_bytes(dims).unwrap()).map(|_| rng.word() as u8).collect();
    for (row, byte) in bytes.chunks_mut(format.matrix_bytes([1, dims[1]]).unwrap()).zip([0xFF, 0x80]) {
        row.fill(byte);
    }
    let scales: &[_] = match format {
        BlockFormat::Q6_K => &[208],
        BlockFormat::Q8_0 | BlockFormat::Q4_0 | BlockFormat::Q5_0 => &[0],
        _ => &[0, 2],
    };
    for block in bytes.chunks_mut(format.block_bytes()) {
        for &at in scales {
            let scale = f16::from_f32(rng.real() as f32 / (4 * format.block_len()) as f32);
            block[at..at + 2].copy_from_slice(&scale.to_bits().to_le_bytes());
        }
    }
    bytes
}

fn on_the_cpu(format: BlockFormat, dims: [usize; 2], mut bytes: &[u8]) -> Array {
    from_blocks::<Error>(format, dims, &mut |_, to| {
        to.copy_from_slice(bytes.split_off(..to.len()).unwrap());
        Ok(())
    })
    .unwrap()
}

/// A matrix on the device, with runs of rows in these formats, and its values.
fn matrix(rng: &mut Rng, runs: &[(BlockFormat, usize)], columns: usize) -> (Array, Plain) {
    let (mut parts, mut blocks, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for &(format, rows) in runs {
        let bytes = random_blocks(rng, format, [rows, columns]);
        let part = on_the_cpu(format, [rows, columns], &bytes);
        values.extend(Plain::of(&part.cast(DType::F32).unwrap()).values);
        parts.push(part.to_device(device()).unwrap());
        blocks.extend(bytes);
    }
    let whole = stack(&parts).unwrap();
    assert!(to_blocks(&whole).unwrap() == blocks && whole.bytes() == blocks.len(), "{runs:?}");
    let values = Plain::new(whole.dims(), values);
    (whole, values)
}

/// Values that 8 bits hold exactly, with another scale in each group. The first row is all at the limit.
fn input(rng: &mut Rng, dims: [usize; 2]) -> Plain {
    Plain::from_fn(&dims, |index| {
        let code = if index[0] == 0 || index[1] % 32 == 5 { -127.0 } else { rng.below(255) as f64 - 127.0 };
        code / f64::from(128 << ((index[0] + index[1] / 32) % 3))
    })
}

fn product(x: &Array, weight: &Array, epilogue: Epilogue<'_>) -> Array {
    matmul_by_weight(x, &weight.transpose(0, 1).unwrap(), epilogue, Precision::F32).unwrap()
}

/// Every use of the rows from `start`.
fn check(rng: &mut Rng, (whole, values): &(Array, Plain), start: usize, count: usize) {
    let (weight, columns) = (whole.narrow(0, start, count).unwrap(), whole.dims()[1]);
    let at = |row: usize, column: usize| values.at(&[start + row, column]);
    let case = (weight.block_formats(), start);
    let own = Plain::from_fn(&[count, columns], |index| at(index[0], index[1]));
    assert_close(&weight.cast(DType::F32).unwrap(), &own, 1e-6, &case);
    let picks = Plain::from_fn(&[5, 1], |_| rng.below(count) as f64);
    let picked = Plain::from_fn(&[5, columns], |index| at(picks.values[index[0]] as usize, index[1]));
    assert_close(&gather(&weight, 0, &picks.to_array(DType::U32)).unwrap(), &picked, 1e-6, &case);

    for rows in sized([1, 3, 70], [1, 3, 5]) {
        let (x, bias, residual) =
            (input(rng, [rows, columns]), rng.plain(&[count]), rng.plain(&[rows, count]));
        let sums = Plain::from_fn(&[rows, count], |index| {
            (0..columns).map(|term| x.at(&[index[0], term]) * at(index[1], term)).sum()
        });
        let finished = Plain::from_fn(&[rows, count], |index| {
            (sums.at(index) + bias.values[index[1]] + residual.at(index)).max(0.0)
        });
        let [x, bias, residual] = [x, bias, residual].map(|plain| plain.to_array(DType::F32));
        let epilogue =
            Epilogue { bias: Some(&bias), residual: Some(&residual), relu: true, ..Epilogue::default() };
        assert_within(&product(&x, &weight, Epilogue::default()), &sums, 1e-3, 1e-5, (&case, rows));
        assert_within(&product(&x, &weight, epilogue), &finished, 1e-3, 1e-5, (&case, rows));
    }

    let dy = rng.plain(&[3, count]);
    let dx = Plain::from_fn(&[3, columns], |index| {
        (0..count).map(|row| dy.at(&[index[0], row]) * at(row, index[1])).sum()
    });
    let got =
        matmul_by_weight(&dy.to_array(DType::F32), &weight, Epilogue::default(), Precision::F32).unwrap();
    assert_within(&got, &dx, 1e-4, 1e-5, &case);
}

#[test]
fn each_format_multiplies_and_looks_up() {
    let mut rng = Rng(1);
    for &format in BlockFormat::ALL {
        let matrix = matrix(&mut rng, &[(format, 37)], 3 * format.block_len());
        check(&mut rng, &matrix, 0, 37);
        check(&mut rng, &matrix, 19, 14);
    }
}

#[test]
fn rows_of_several_formats() {
    use BlockFormat::*;
    let mut rng = Rng(2);
    let matrix = matrix(&mut rng, &[(Q4_K, 32), (Q4_K, 5), (Q4_K, 3), (Q6_K, 17), (Q8_0, 1)], 256);
    assert_eq!(matrix.0.block_formats().unwrap(), [(Q4_K, 37), (Q4_K, 3), (Q6_K, 17), (Q8_0, 1)]);
    for (start, count) in [(0, 58), (35, 9), (40, 17), (57, 1)] {
        check(&mut rng, &matrix, start, count);
    }
    let corner = matrix.0.narrow(1, 7, 3).unwrap().transpose(0, 1).unwrap().cast(DType::F32).unwrap();
    assert_close(&corner, &Plain::from_fn(&[3, 58], |at| matrix.1.at(&[at[1], 7 + at[0]])), 1e-6, "a view");
    let beyond = Plain::new(&[1, 1], [58.0]).to_array(DType::U32);
    assert_refused(gather(&matrix.0, 0, &beyond).and_then(|rows| rows.to_bytes()), "58 is out of range");
}

/// It is converted in pieces, and so is summed the input's gradient.
#[test]
fn a_large_matrix() {
    if small() {
        return;
    }
    let (rows, columns) = (2100, 2048);
    let value = |row: usize, column: usize| {
        if column.is_multiple_of(32) { 127.0 } else { ((row + column) % 100) as f32 }
    };
    let values: Vec<_> = (0..rows * columns).map(|at| value(at / columns, at % columns)).collect();
    let weight =
        quantize(&Array::from_slice(&values, &[rows, columns], device()).unwrap(), BlockFormat::Q8_0)
            .unwrap();
    assert!(weight.cast(DType::F32).unwrap().to_vec::<f32>().unwrap() == values);
    let ones = Plain::full(&[1, rows], 1.0).to_array(DType::F32);
    let sums = Plain::from_fn(&[1, columns], |at| (0..rows).map(|row| f64::from(value(row, at[1]))).sum());
    assert_same(
        &matmul_by_weight(&ones, &weight, Epilogue::default(), Precision::F32).unwrap(),
        &sums,
        "sums",
    );
}

#[test]
fn a_row_does_not_depend_on_the_others() {
    let mut rng = Rng(3);
    for &format in BlockFormat::ALL.iter().filter(|_| device().is_cpu()) {
        let weight = matrix(&mut rng, &[(format, 20)], 256).0;
        let mut x = rng.plain(&[40, 256]);
        (*x.at_mut(&[1, 9]), *x.at_mut(&[2, 200])) = (f64::NAN, f64::INFINITY);
        let x = x.to_array(DType::F32);
        let all = product(&x, &weight, Epilogue::default()).to_vec::<f32>().unwrap();
        let alone = product(&x.narrow(0, 35, 1).unwrap(), &weight, Epilogue::default());
        assert_eq!(alone.to_vec::<f32>().unwrap(), all[700..720]);
        assert!(all.iter().enumerate().all(|(at, sum)| sum.is_finite() != (20..60).contains(&at)));
    }
}

#[test]
fn rounding_is_within_a_step() {
    let values = Rng(4).plain(&[18, 512]);
    let largest = values.values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    for (&format, steps) in BlockFormat::ALL.iter().zip([127.0, 8.0, 7.5, 16.0, 15.5, 7.5, 15.5, 25.0]) {
        let rounded = |values: &Plain| quantize(&values.to_array(DType::F32), format)?.cast(DType::F32);
        assert_within(&rounded(&values).unwrap(), &values, largest / steps, 0.0, format);
        let zeros = Plain::full(&[1, 256], 0.0);
        assert_close(&rounded(&zeros).unwrap(), &zeros, 0.0, format);
        for beyond in [f64::NAN, f64::INFINITY, 1e30] {
            assert_refused(rounded(&Plain::full(&[1, 256], beyond)), "cannot hold");
        }
        assert_refused(rounded(&Plain::full(&[2, 48], 1.0)), "whose rows are blocks of");
    }
    assert_refused(
        values.to_array(DType::F32).to_device(Device::CPU).unwrap().cast(DType::Quantized),
        "`quantize`",
    );
}
