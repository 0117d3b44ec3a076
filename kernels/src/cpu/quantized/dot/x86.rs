//! AVX2, and AVX-512 with VNNI. Both multiply unsigned bytes by signed ones.

use super::{Dot, Floats};
use crate::cpu::simd::{Avx2, Avx512, in_registers};
use std::arch::x86_64::*;
use std::mem::transmute;

/// Four of the input's codes.
#[inline(always)]
fn quad(x: &[i8], index: usize) -> i32 {
    bytemuck::cast(x.as_chunks::<4>().0[index])
}

impl Dot for Avx2 {
    type Simd = Self;
    type Words = __m256i;

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    fn words(self, from: &[u8]) -> __m256i {
        bytemuck::pod_read_unaligned(&from[..32])
    }

    in_registers! {
        fn splat(word: u32) -> __m256i { _mm256_set1_epi32(word as i32) }

        fn bytes(from: &[u8]) -> Floats<Self> {
            let bytes = _mm_cvtsi64_si128(bytemuck::pod_read_unaligned(&from[..8]));
            transmute::<__m256, Floats<Self>>(_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes)))
        }

        fn field(words: __m256i, shift: i32, mask: u32) -> __m256i {
            let count = _mm_cvtsi32_si128(shift.abs());
            let moved = if shift < 0 { _mm256_srl_epi32(words, count) } else { _mm256_sll_epi32(words, count) };
            _mm256_and_si256(moved, _mm256_set1_epi32(mask as i32))
        }

        fn or(a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }

        fn dot(bits: usize, start: __m256i, codes: &[__m256i], x: &[i8]) -> Floats<Self> {
            // So many pairs of products fit in 16 bits.
            let run = 128 >> bits.min(7);
            let (mut sums, mut pairs) = (start, _mm256_setzero_si256());
            for (index, &codes) in codes.iter().enumerate() {
                let x = _mm256_set1_epi32(quad(x, index));
                let products = match bits {
                    8 => _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(x, codes)),
                    _ => _mm256_maddubs_epi16(codes, x),
                };
                pairs = _mm256_add_epi16(pairs, products);
                if (index + 1) % run == 0 {
                    sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
                    pairs = _mm256_setzero_si256();
                }
            }
            transmute::<__m256, Floats<Self>>(_mm256_cvtepi32_ps(sums))
        }
    }
}

#[derive(Clone, Copy)]
pub(in crate::cpu::quantized) struct Vnni(Avx512);

impl Vnni {
    pub fn detect(simd: Avx512) -> Option<Self> {
        is_x86_feature_detected!("avx512vnni").then_some(Self(simd))
    }
}

impl Dot for Vnni {
    type Simd = Avx512;
    type Words = __m512i;

    const BYTE_BIAS: i32 = 128;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,avx512vnni")]
        #[inline(never)]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves that the processor has these features.
        unsafe { with_vnni(body) }
    }

    in_registers! {
        fn splat(word: u32) -> __m512i { _mm512_set1_epi32(word as i32) }

        fn words(from: &[u8]) -> __m512i { transmute::<[u8; 64], __m512i>(from.as_chunks().0[0]) }

        fn bytes(from: &[u8]) -> Floats<Self> {
            let bytes = bytemuck::pod_read_unaligned(&from[..16]);
            transmute::<__m512, Floats<Self>>(_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes)))
        }

        fn field(words: __m512i, shift: i32, mask: u32) -> __m512i {
            let count = _mm_cvtsi32_si128(shift.abs());
            let moved = if shift < 0 { _mm512_srl_epi32(words, count) } else { _mm512_sll_epi32(words, count) };
            _mm512_and_si512(moved, _mm512_set1_epi32(mask as i32))
        }

        fn or(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }

        fn dot(bits: usize, start: __m512i, codes: &[__m512i], x: &[i8]) -> Floats<Self> {
            let (mut sums, bias) = (start, _mm512_set1_epi8(if bits == 8 { i8::MIN } else { 0 }));
            for (index, &codes) in codes.iter().enumerate() {
                sums = _mm512_dpbusd_epi32(sums, _mm512_xor_si512(codes, bias), _mm512_set1_epi32(quad(x, index)));
            }
            transmute::<__m512, Floats<Self>>(_mm512_cvtepi32_ps(sums))
        }
    }
}
