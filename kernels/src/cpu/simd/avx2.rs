//! Eight lanes, with AVX2, FMA and F16C.

use super::Simd;
use crate::{bf16, f16};
use std::arch::x86_64::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2(());

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Vector(__m256);

operators!(Vector: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c"))
        .then_some(Self(()))
    }
}

impl Simd for Avx2 {
    type V = Vector;
    type Mask = __m256;
    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        #[inline(never)]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves that the processor has these features.
        unsafe { with_avx2(body) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> Vector {
        // SAFETY: the caller's promise.
        Vector(unsafe { _mm256_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn read_bf16(self, from: *const bf16) -> Vector {
        // SAFETY: the caller's promise.
        Vector(unsafe {
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))))
        })
    }

    #[inline(always)]
    unsafe fn read_f16(self, from: *const f16) -> Vector {
        // SAFETY: the caller's promise.
        Vector(unsafe { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, v: Vector) {
        // SAFETY: the caller's promise.
        unsafe { _mm256_storeu_ps(to, v.0) }
    }

    #[inline(always)]
    unsafe fn read_partial(self, from: *const f32, n: usize) -> Vector {
        // SAFETY: only the first `n` lanes touch memory.
        unsafe {
            let mask =
                _mm256_cmpgt_epi32(_mm256_set1_epi32(n as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
            Vector(_mm256_maskload_ps(from, mask))
        }
    }

    /// In pieces of four, two and one, because AMD's masked stores are slow.
    #[inline(always)]
    unsafe fn write_partial(self, mut to: *mut f32, n: usize, v: Vector) {
        // SAFETY: the pieces add up to `n` values.
        unsafe {
            if n == 8 {
                return self.write(to, v);
            }
            let mut rest = _mm256_castps256_ps128(v.0);
            if n & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(v.0));
            }
            if n & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
            }
            if n & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }

    in_registers! {
        fn splat(value: f32) -> Vector { Vector(_mm256_set1_ps(value)) }
        fn mul_add(a: Vector, b: Vector, c: Vector) -> Vector { Vector(_mm256_fmadd_ps(a.0, b.0, c.0)) }
        fn sqrt(v: Vector) -> Vector { Vector(_mm256_sqrt_ps(v.0)) }
        fn max(a: Vector, b: Vector) -> Vector { Vector(_mm256_max_ps(a.0, b.0)) }
        fn min(a: Vector, b: Vector) -> Vector { Vector(_mm256_min_ps(a.0, b.0)) }
        fn and_bits(a: Vector, b: Vector) -> Vector { Vector(_mm256_and_ps(a.0, b.0)) }
        fn xor_bits(a: Vector, b: Vector) -> Vector { Vector(_mm256_xor_ps(a.0, b.0)) }
        fn lt(a: Vector, b: Vector) -> __m256 { _mm256_cmp_ps::<_CMP_LT_OQ>(a.0, b.0) }
        fn le(a: Vector, b: Vector) -> __m256 { _mm256_cmp_ps::<_CMP_LE_OQ>(a.0, b.0) }
        fn eq(a: Vector, b: Vector) -> __m256 { _mm256_cmp_ps::<_CMP_EQ_OQ>(a.0, b.0) }
        fn select(mask: __m256, a: Vector, b: Vector) -> Vector { Vector(_mm256_blendv_ps(b.0, a.0, mask)) }

        fn same_bits(a: Vector, b: Vector) -> __m256 {
            _mm256_castsi256_ps(_mm256_cmpeq_epi32(_mm256_castps_si256(a.0), _mm256_castps_si256(b.0)))
        }

        fn shift_into_exponent(v: Vector) -> Vector {
            Vector(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(v.0))))
        }

        fn shift_out_of_exponent(v: Vector) -> Vector {
            Vector(_mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(v.0))))
        }

        fn sum(v: Vector) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(v.0), _mm256_extractf128_ps::<1>(v.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }

        fn largest(v: Vector) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(v.0), _mm256_extractf128_ps::<1>(v.0));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }

        fn transpose(rows: &mut [Vector]) -> () {
            let rows = &mut rows[..8];
            // Transpose each 4 x 4 block, then swap the two blocks off the diagonal.
            for i in [0, 4] {
                let (a, b, c, d) = (rows[i].0, rows[i + 1].0, rows[i + 2].0, rows[i + 3].0);
                let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                rows[i].0 = _mm256_shuffle_ps::<0x44>(ab_low, cd_low);
                rows[i + 1].0 = _mm256_shuffle_ps::<0xEE>(ab_low, cd_low);
                rows[i + 2].0 = _mm256_shuffle_ps::<0x44>(ab_high, cd_high);
                rows[i + 3].0 = _mm256_shuffle_ps::<0xEE>(ab_high, cd_high);
            }
            for i in 0..4 {
                let (upper, lower) = (rows[i].0, rows[i + 4].0);
                rows[i].0 = _mm256_permute2f128_ps::<0x20>(upper, lower);
                rows[i + 4].0 = _mm256_permute2f128_ps::<0x31>(upper, lower);
            }
        }
    }
}
