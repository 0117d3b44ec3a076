//! Sixteen lanes, with the AVX-512 subsets that every processor since Skylake-X and Zen 4 has.

use super::Simd;
use crate::{bf16, f16};
use std::arch::x86_64::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx512(());

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Vector(__m512);

operators!(Vector: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        present.then_some(Self(()))
    }
}

#[inline(always)]
fn first_lanes(n: usize) -> __mmask16 {
    ((1u32 << n) - 1) as __mmask16
}

impl Simd for Avx512 {
    type V = Vector;
    type Mask = __mmask16;
    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl")]
        #[inline(never)]
        fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves that the processor has these features.
        unsafe { with_avx512(body) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> Vector {
        // SAFETY: the caller's promise.
        Vector(unsafe { _mm512_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn read_bf16(self, from: *const bf16) -> Vector {
        // SAFETY: the caller's promise.
        Vector(unsafe {
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(
                from.cast(),
            ))))
        })
    }

    #[inline(always)]
    unsafe fn read_f16(self, from: *const f16) -> Vector {
        // SAFETY: the caller's promise.
        Vector(unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())) })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, v: Vector) {
        // SAFETY: the caller's promise.
        unsafe { _mm512_storeu_ps(to, v.0) }
    }

    #[inline(always)]
    unsafe fn read_partial(self, from: *const f32, n: usize) -> Vector {
        // SAFETY: only the first `n` lanes touch memory.
        Vector(unsafe { _mm512_maskz_loadu_ps(first_lanes(n), from) })
    }

    #[inline(always)]
    unsafe fn write_partial(self, to: *mut f32, n: usize, v: Vector) {
        // SAFETY: only the first `n` lanes touch memory.
        unsafe { _mm512_mask_storeu_ps(to, first_lanes(n), v.0) }
    }

    in_registers! {
        fn splat(value: f32) -> Vector { Vector(_mm512_set1_ps(value)) }
        fn mul_add(a: Vector, b: Vector, c: Vector) -> Vector { Vector(_mm512_fmadd_ps(a.0, b.0, c.0)) }
        fn sqrt(v: Vector) -> Vector { Vector(_mm512_sqrt_ps(v.0)) }
        fn max(a: Vector, b: Vector) -> Vector { Vector(_mm512_max_ps(a.0, b.0)) }
        fn min(a: Vector, b: Vector) -> Vector { Vector(_mm512_min_ps(a.0, b.0)) }
        fn and_bits(a: Vector, b: Vector) -> Vector { Vector(_mm512_and_ps(a.0, b.0)) }
        fn xor_bits(a: Vector, b: Vector) -> Vector { Vector(_mm512_xor_ps(a.0, b.0)) }
        fn lt(a: Vector, b: Vector) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a.0, b.0) }
        fn le(a: Vector, b: Vector) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a.0, b.0) }
        fn eq(a: Vector, b: Vector) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a.0, b.0) }
        fn select(mask: __mmask16, a: Vector, b: Vector) -> Vector { Vector(_mm512_mask_blend_ps(mask, b.0, a.0)) }
        fn sum(v: Vector) -> f32 { _mm512_reduce_add_ps(v.0) }
        fn largest(v: Vector) -> f32 { _mm512_reduce_max_ps(v.0) }

        fn same_bits(a: Vector, b: Vector) -> __mmask16 {
            _mm512_cmpeq_epi32_mask(_mm512_castps_si512(a.0), _mm512_castps_si512(b.0))
        }

        fn shift_into_exponent(v: Vector) -> Vector {
            Vector(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(v.0))))
        }

        fn shift_out_of_exponent(v: Vector) -> Vector {
            Vector(_mm512_castsi512_ps(_mm512_srli_epi32::<23>(_mm512_castps_si512(v.0))))
        }

        fn transpose(rows: &mut [Vector]) -> () {
            let rows = &mut rows[..16];
            // Transpose each 4 x 4 block, then the 4 x 4 arrangement of the blocks.
            for i in [0, 4, 8, 12] {
                let (a, b, c, d) = (rows[i].0, rows[i + 1].0, rows[i + 2].0, rows[i + 3].0);
                let (ab_low, ab_high) = (_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
                rows[i].0 = _mm512_shuffle_ps::<0x44>(ab_low, cd_low);
                rows[i + 1].0 = _mm512_shuffle_ps::<0xEE>(ab_low, cd_low);
                rows[i + 2].0 = _mm512_shuffle_ps::<0x44>(ab_high, cd_high);
                rows[i + 3].0 = _mm512_shuffle_ps::<0xEE>(ab_high, cd_high);
            }
            for i in 0..4 {
                let (a, b, c, d) = (rows[i].0, rows[i + 4].0, rows[i + 8].0, rows[i + 12].0);
                let (ab_even, ab_odd) = (_mm512_shuffle_f32x4::<0x88>(a, b), _mm512_shuffle_f32x4::<0xDD>(a, b));
                let (cd_even, cd_odd) = (_mm512_shuffle_f32x4::<0x88>(c, d), _mm512_shuffle_f32x4::<0xDD>(c, d));
                rows[i].0 = _mm512_shuffle_f32x4::<0x88>(ab_even, cd_even);
                rows[i + 4].0 = _mm512_shuffle_f32x4::<0x88>(ab_odd, cd_odd);
                rows[i + 8].0 = _mm512_shuffle_f32x4::<0xDD>(ab_even, cd_even);
                rows[i + 12].0 = _mm512_shuffle_f32x4::<0xDD>(ab_odd, cd_odd);
            }
        }
    }
}
