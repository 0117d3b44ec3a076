//! The register tile for pairs: two bf16 factors of neighbouring terms, held in the bits of one `f32`.

#![allow(clippy::needless_range_loop, reason = "the loops index several arrays of registers")]

use crate::Precision;
use crate::cpu::simd::Level;
use crate::items::from_fn;

pub(super) const LANES: usize = 16;
pub(super) const ROWS: usize = 6;
pub(super) const VECTORS: usize = 4;

type Vector = [f32; LANES];

/// A row of vectors for each pair of terms.
type Panel<'a> = std::slice::ChunksExact<'a, Vector>;

/// A tile's results. Those beyond its panel's width are 0.
pub(super) type Sums = [[Vector; VECTORS]; ROWS];

/// A proof that there is something to multiply pairs with.
#[derive(Clone, Copy)]
pub(crate) struct PairUnit(Instruction);

#[derive(Clone, Copy)]
enum Instruction {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    /// The same arithmetic in plain Rust, so that every machine can test all that surrounds the instruction.
    Twin,
}

impl PairUnit {
    /// The unit for a product of this precision, if it should take one and the current level has one.
    pub fn for_product(precision: Precision) -> Option<Self> {
        match Level::current() {
            _ if precision != Precision::Bf16 => None,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) if is_x86_feature_detected!("avx512bf16") => Some(Self(Instruction::Avx512)),
            Level::Portable(_) if cfg!(feature = "wide-portable") => Some(Self(Instruction::Twin)),
            _ => None,
        }
    }

    /// Multiplies rows of pairs by the first `width` vectors of a panel's rows, which have `pitch` vectors.
    pub(super) fn multiply(self, rows: [&[f32]; ROWS], panel: &[f32], pitch: usize, width: usize) -> Sums {
        let panel = panel.as_chunks().0.chunks_exact(pitch);
        match width {
            1 => self.multiply_by::<1>(rows, panel),
            2 => self.multiply_by::<2>(rows, panel),
            3 => self.multiply_by::<3>(rows, panel),
            _ => self.multiply_by::<VECTORS>(rows, panel),
        }
    }

    fn multiply_by<const WIDTH: usize>(self, rows: [&[f32]; ROWS], panel: Panel<'_>) -> Sums {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this unit is made only where the processor has the features.
            Instruction::Avx512 => unsafe { tile_with_avx512::<WIDTH>(rows, panel) },
            Instruction::Twin if cfg!(feature = "wide-portable") => tile::<WIDTH>(rows, panel, add_pairs),
            Instruction::Twin => unreachable!("only the feature makes this unit"),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bf16")]
fn tile_with_avx512<const WIDTH: usize>(rows: [&[f32]; ROWS], panel: Panel<'_>) -> Sums {
    use std::arch::x86_64::{__m512, __m512bh, _mm512_dpbf16_ps};
    use std::mem::transmute;
    // SAFETY: all three types are 64 bytes, of which any bits are valid.
    tile::<WIDTH>(rows, panel, |sums, a, b| unsafe {
        let (a, b) = (transmute::<Vector, __m512bh>(a), transmute::<Vector, __m512bh>(b));
        transmute::<__m512, Vector>(_mm512_dpbf16_ps(transmute::<Vector, __m512>(sums), a, b))
    })
}

/// What `vdpbf16ps` does: each sum gains the product of the upper halves, and then that of the lower ones.
#[inline(never)]
fn add_pairs(sums: Vector, a: Vector, b: Vector) -> Vector {
    let upper = |pair: f32| f32::from_bits(pair.to_bits() & 0xFFFF_0000);
    let lower = |pair: f32| f32::from_bits(pair.to_bits() << 16);
    from_fn(|i| sums[i] + upper(a[i]) * upper(b[i]) + lower(a[i]) * lower(b[i]))
}

#[inline(always)]
fn tile<const WIDTH: usize>(
    mut rows: [&[f32]; ROWS],
    panel: Panel<'_>,
    add_pairs: impl Fn(Vector, Vector, Vector) -> Vector,
) -> Sums {
    // One check of each length here saves one for each pair.
    for row in &mut rows {
        *row = &row[..panel.len()];
    }
    let mut sums = [[[0.0; LANES]; VECTORS]; ROWS];
    for (pair, across) in (0..panel.len()).zip(panel) {
        let across = &across[..WIDTH];
        for row in 0..ROWS {
            let factor = [rows[row][pair]; LANES];
            for vector in 0..WIDTH {
                sums[row][vector] = add_pairs(sums[row][vector], factor, across[vector]);
            }
        }
    }
    sums
}
