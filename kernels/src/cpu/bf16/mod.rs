//! Products of `f32` arrays whose factors are rounded to bf16, and whose sums are `f32`.
//!
//! Such a product is exact in `f32`. So the `f32` kernels on rounded copies give what an instruction for bf16
//! gives, but for the order of the sums. Where the processor has one, kernels use it instead.

mod pairs;
mod product;
mod tile;

pub(super) use product::{PackedRight, blocked};
pub(super) use tile::PairUnit;

use super::Cpu;
use super::gemm::{Finish, Left, Matrix, Product, Right, Target, products};
use super::simd::with_simd;
use super::strided::{Repeats, map};
use crate::ops::matmul::{Epilogue, Kernels};
use crate::{Array, DType, Precision, Result};
use std::ops::Range;

/// With fewer rows or columns, a product is bound by reading its operands, and its tiles would be mostly empty.
const LEAST_LINES: usize = 8;

/// The bits of the nearest bf16, or of the even one of two, in the upper half of an `f32`.
#[inline(always)]
fn rounded_bits(value: f32) -> u32 {
    crate::bf16::from_f32(value).to_f32().to_bits()
}

/// Rounds factors that a kernel has made itself, if `precision` says so.
#[inline]
pub(super) fn round_in_place(precision: Precision, values: &mut [f32]) {
    fn round(values: &mut [f32]) {
        with_simd!(|_s| for value in values {
            *value = f32::from_bits(rounded_bits(*value));
        });
    }
    if precision == Precision::Bf16 {
        round(values);
    }
}

/// `values`, or if `precision` says so a rounded copy of them in `buffer`.
pub(super) fn as_factors<'a>(precision: Precision, values: &'a [f32], buffer: &'a mut [f32]) -> &'a [f32] {
    if precision != Precision::Bf16 {
        return values;
    }
    let buffer = &mut buffer[..values.len()];
    round_into(buffer, values);
    buffer
}

fn round_into(out: &mut [f32], values: &[f32]) {
    with_simd!(|_s| for (out, &value) in out.iter_mut().zip(values) {
        *out = f32::from_bits(rounded_bits(value));
    });
}

impl Array {
    /// This array of `f32` as a kernel's factor: on the CPU and for bf16, a rounded copy in the same memory order.
    pub(crate) fn into_factor(self, precision: Precision) -> Result<Self> {
        if precision != Precision::Bf16 || !self.device().is_cpu() || self.is_empty() {
            return Ok(self);
        }
        let mut distinct = self.clone();
        for axis in (0..self.rank()).filter(|&axis| self.strides()[axis] == 0) {
            distinct = distinct.narrow(axis, 0, 1)?;
        }
        let mut rounded = distinct.allocate_alike()?;
        let operands = [(&distinct).into()];
        map::<f32, f32, 1>(&mut rounded, operands, 1, Repeats::InFull, &|out, _, [x]| round_into(out, x))?;
        rounded.broadcast_to(self.dims())
    }
}

/// [`Kernels::matmul`] of `f32` in [`Precision::Bf16`].
pub(super) fn matmul(out: &mut Array, a: &Array, b: &Array, epilogue: Epilogue<'_>) -> Result<()> {
    let (count, rows, columns) = (a.dims()[0], a.dims()[1], b.dims()[2]);
    let Some(unit) = PairUnit::for_product(Precision::Bf16).filter(|_| rows.min(columns) >= LEAST_LINES)
    else {
        let rounded = |side: &Array| side.cast(DType::F32)?.into_factor(Precision::Bf16);
        let b = if b.dtype() == DType::Bf16 { b.clone() } else { rounded(b)? };
        return Cpu.matmul(out, &rounded(a)?, &b, epilogue, Precision::F32);
    };
    let dims = [count * rows, columns];
    let product = |index| Product {
        left: InPairs(Matrix::of(a, index), unit),
        right: Right::of(b, index),
        corner: [index * rows, 0],
    };
    let mut target = Target::packed(out.host_mut(), dims);
    // SAFETY: each product has its own rows.
    unsafe { products(&mut target, &Finish::new(epilogue, dims), [count, rows], product) }
}

/// A left side that asks for its product to be made by a [`PairUnit`].
struct InPairs<'a>(Matrix<'a>, PairUnit);

impl Left for InPairs<'_> {
    fn stored(&self) -> Option<Matrix<'_>> {
        Some(self.0)
    }

    fn gather<'a>(&'a self, rows: Range<usize>, columns: Range<usize>, _: &'a mut [f32]) -> Matrix<'a> {
        self.0.block(rows, columns)
    }

    fn pair_unit(&self) -> Option<PairUnit> {
        Some(self.1)
    }
}
