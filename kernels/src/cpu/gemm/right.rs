//! The right side of a product, which may be a weight of 16 bits.
//!
//! Each method widens such a weight in registers or a cache-sized block at a time, and sums in its usual order. So
//! the result is bit-identical to that of the weight in `f32`.

use super::{Matrix, Scratch, blocks};
use crate::cpu::simd::{widen, with_simd};
use crate::{Array, DType, Result, bf16, f16};
use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) enum Right<'a> {
    F32(Matrix<'a>),
    Bf16(Matrix<'a, bf16>),
    F16(Matrix<'a, f16>),
}

/// Evaluates `body` with `matrix` as the [`Matrix`] inside a [`Right`].
macro_rules! by_form {
    ($right:expr, |$matrix:ident| $body:expr) => {
        match $right {
            Right::F32($matrix) => $body,
            Right::Bf16($matrix) => $body,
            Right::F16($matrix) => $body,
        }
    };
}
pub(super) use by_form;

impl<'a> Right<'a> {
    /// Matrix `index` of `[count, rows, columns]`.
    pub fn of(batch: &'a Array, index: usize) -> Self {
        match batch.dtype() {
            DType::Bf16 => Self::Bf16(Matrix::of(batch, index)),
            DType::F16 => Self::F16(Matrix::of(batch, index)),
            _ => Self::F32(Matrix::of(batch, index)),
        }
    }

    #[inline]
    pub fn dims(&self) -> [usize; 2] {
        by_form!(self, |matrix| matrix.dims())
    }

    #[inline]
    pub fn steps(&self) -> [usize; 2] {
        by_form!(self, |matrix| matrix.steps())
    }

    #[inline]
    pub fn has_packed_rows(&self) -> bool {
        self.steps()[1] == 1
    }

    /// The address of the first element.
    #[inline]
    pub fn start(&self) -> usize {
        by_form!(self, |matrix| matrix.address(0, 0).addr())
    }

    #[inline]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        match self {
            Self::F32(matrix) => Self::F32(matrix.block(rows, columns)),
            Self::Bf16(matrix) => Self::Bf16(matrix.block(rows, columns)),
            Self::F16(matrix) => Self::F16(matrix.block(rows, columns)),
        }
    }

    /// As `f32` in the same order: in place, or else in `scratch` with packed lines that lie `pitch` apart.
    pub fn widened(self, scratch: &'a mut [f32], pitch: usize) -> Matrix<'a> {
        let (dims, by_rows) = (self.dims(), self.has_packed_rows());
        macro_rules! widen_lines {
            ($matrix:ident) => {{
                let lines = if by_rows { $matrix } else { $matrix.transposed() };
                let [count, len] = lines.dims();
                with_simd!(|s| for line in 0..count {
                    widen(s, &mut scratch[line * pitch..][..len], lines.row(line));
                })
            }};
        }
        match self {
            Self::F32(matrix) => return matrix,
            Self::Bf16(matrix) => widen_lines!(matrix),
            Self::F16(matrix) => widen_lines!(matrix),
        }
        Matrix::new(scratch, dims, if by_rows { [pitch, 1] } else { [1, pitch] })
    }

    /// Calls `run` with `f32` blocks of about `most` positions of `axis`, or once with the whole if that is `f32`.
    pub fn for_widened(
        self,
        axis: usize,
        most: usize,
        run: &mut dyn FnMut(Range<usize>, Matrix<'_>) -> Result<()>,
    ) -> Result<()> {
        let dims = self.dims();
        if let Self::F32(matrix) = self {
            return run(0..dims[axis], matrix);
        }
        let parts = blocks(dims[axis], most, most);
        let mut scratch = Scratch::new(parts.size() * dims[1 - axis])?;
        for part in parts.iter() {
            let block = if axis == 0 {
                self.block(part.clone(), 0..dims[1])
            } else {
                self.block(0..dims[0], part.clone())
            };
            run(part, block.widened(&mut scratch, block.dims()[usize::from(block.has_packed_rows())]))?;
        }
        Ok(())
    }
}

impl<'a, T: bytemuck::Pod> Matrix<'a, T> {
    /// Matrix `index` of `[count, rows, columns]`.
    pub fn of(batch: &'a Array, index: usize) -> Self {
        let (dims, strides) = (batch.dims(), batch.strides());
        Self::new(&batch.host()[index * strides[0]..], [dims[1], dims[2]], [strides[1], strides[2]])
    }
}
