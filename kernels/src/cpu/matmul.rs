//! Matrix products of arrays.

use super::gemm::{
    Finish, Matrix, Product, Right, Target, blocks, multiply_streamed, products, suits_streaming,
};
use super::simd::with_simd;
use super::{Cpu, threads};
use crate::ops::matmul::{Epilogue, Kernels};
use crate::{Array, DType, Precision, Result};

impl Kernels for Cpu {
    fn matmul(
        &self,
        out: &mut Array,
        a: &Array,
        b: &Array,
        epilogue: Epilogue<'_>,
        precision: Precision,
    ) -> Result<()> {
        if out.dtype() == DType::F64 {
            multiply_f64(out, a, b);
            return Ok(());
        }
        if precision == Precision::Bf16 {
            return super::bf16::matmul(out, a, b, epilogue);
        }
        let (count, rows) = (a.dims()[0], a.dims()[1]);
        let dims = [count * rows, b.dims()[2]];
        let product = |index| Product {
            left: Matrix::of(a, index),
            right: Right::of(b, index),
            corner: [index * rows, 0],
        };
        let (mut target, finish) = (Target::packed(out.host_mut(), dims), Finish::new(epilogue, dims));
        if count == 1 && suits_streaming(Matrix::of(a, 0), Right::of(b, 0)) {
            multiply_streamed(&mut target, Matrix::of(a, 0), Right::of(b, 0), &finish);
            return Ok(());
        }
        // SAFETY: each product has its own rows.
        unsafe { products(&mut target, &finish, [count, rows], product) }
    }

    fn finish(&self, out: &mut Array, x: &Array, channels: usize, epilogue: Epilogue<'_>) -> Result<()> {
        let dims = [x.len() / channels, channels];
        let (x, finish) = (Matrix::by_rows(x.host(), dims, channels), Finish::new(epilogue, dims));
        threads::for_rows([out.host_mut()], dims[0], channels, |rows, [out]| {
            let x = x.block(rows.clone(), 0..channels);
            finish.block(rows, 0..channels).apply(&mut Target::packed(out, x.dims()), Some(x));
        });
        Ok(())
    }
}

/// A plain loop over blocks of `b`, which the compiler vectorises.
fn multiply_f64(out: &mut Array, a: &Array, b: &Array) {
    const BLOCK: usize = 64;
    let (rows, depth, columns) = (a.dims()[1], a.dims()[2], b.dims()[2]);
    let (a_values, b_values) = (a.host::<f64>(), b.host::<f64>());
    let place =
        |strides: &[usize], batch, row, column| batch * strides[0] + row * strides[1] + column * strides[2];
    threads::for_rows([out.host_mut::<f64>()], a.dims()[0] * rows, depth * columns / 4 + 1, |own, [out]| {
        out.fill(0.0);
        let mut block = [[0.0; BLOCK]; BLOCK];
        for batch in own.start / rows..own.end.div_ceil(rows) {
            for across in blocks(columns, BLOCK, 1).iter() {
                for terms in blocks(depth, BLOCK, 1).iter() {
                    for (line, term) in block.iter_mut().zip(terms.clone()) {
                        for (value, column) in line.iter_mut().zip(across.clone()) {
                            *value = b_values[place(b.strides(), batch, term, column)];
                        }
                    }
                    with_simd!(
                        |_s| for row in own.start.max(batch * rows)..own.end.min((batch + 1) * rows) {
                            let sums = &mut out[(row - own.start) * columns..][across.clone()];
                            for (line, term) in block.iter().zip(terms.clone()) {
                                let factor = a_values[place(a.strides(), batch, row - batch * rows, term)];
                                for (sum, value) in sums.iter_mut().zip(line) {
                                    *sum += factor * value;
                                }
                            }
                        }
                    );
                }
            }
        }
    });
}
