//! NEON with the dot product extension.

use super::{Dot, Floats};
use crate::cpu::simd::{Neon, in_registers};
use std::arch::aarch64::*;
use std::mem::transmute;

#[derive(Clone, Copy)]
pub(in crate::cpu::quantized) struct DotProd(Neon);

impl DotProd {
    pub fn detect(simd: Neon) -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(simd))
    }
}

/// Adds the products of four words of codes with the four of `x`. Stable Rust has no intrinsic for it.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn dot_four(mut sums: int32x4_t, codes: &[uint32x4_t; 4], x: int8x16_t) -> int32x4_t {
    // SAFETY: it touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {sums:v}.4s, {a:v}.16b, {x:v}.4b[0]",
            "sdot {sums:v}.4s, {b:v}.16b, {x:v}.4b[1]",
            "sdot {sums:v}.4s, {c:v}.16b, {x:v}.4b[2]",
            "sdot {sums:v}.4s, {d:v}.16b, {x:v}.4b[3]",
            sums = inout(vreg) sums,
            a = in(vreg) codes[0],
            b = in(vreg) codes[1],
            c = in(vreg) codes[2],
            d = in(vreg) codes[3],
            x = in(vreg) x,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl Dot for DotProd {
    type Simd = Neon;
    type Words = uint32x4_t;

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        #[inline(never)]
        fn with_dotprod<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves that the processor has these features.
        unsafe { with_dotprod(body) }
    }

    in_registers! {
        fn splat(word: u32) -> uint32x4_t { vdupq_n_u32(word) }

        fn words(from: &[u8]) -> uint32x4_t { transmute::<[u8; 16], uint32x4_t>(from.as_chunks().0[0]) }

        fn bytes(from: &[u8]) -> Floats<Self> {
            let bytes = vreinterpret_s8_u32(vdup_n_u32(u32::from_le_bytes(from.as_chunks().0[0])));
            transmute::<float32x4_t, Floats<Self>>(vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes)))))
        }

        fn field(words: uint32x4_t, shift: i32, mask: u32) -> uint32x4_t {
            vandq_u32(vshlq_u32(words, vdupq_n_s32(shift)), vdupq_n_u32(mask))
        }

        fn or(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t { vorrq_u32(a, b) }

        fn dot(_bits: usize, start: uint32x4_t, codes: &[uint32x4_t], x: &[i8]) -> Floats<Self> {
            let mut sums = vreinterpretq_s32_u32(start);
            for (codes, &x) in codes.as_chunks().0.iter().zip(x.as_chunks().0) {
                sums = dot_four(sums, codes, transmute::<[i8; 16], int8x16_t>(x));
            }
            transmute::<float32x4_t, Floats<Self>>(vcvtq_f32_s32(sums))
        }
    }
}
