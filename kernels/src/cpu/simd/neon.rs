//! Four lanes, with NEON.

use super::Simd;
use crate::bf16;
use std::arch::aarch64::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Neon(());

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Vector(float32x4_t);

operators!(Vector: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Neon {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

impl Simd for Neon {
    type V = Vector;
    type Mask = uint32x4_t;
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon")]
        #[inline(never)]
        fn with_neon<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves that the processor has this feature.
        unsafe { with_neon(body) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> Vector {
        // SAFETY: the caller's promise.
        Vector(unsafe { vld1q_f32(from) })
    }

    #[inline(always)]
    unsafe fn read_bf16(self, from: *const bf16) -> Vector {
        // SAFETY: the caller's promise.
        Vector(unsafe { vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from.cast()))) })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, v: Vector) {
        // SAFETY: the caller's promise.
        unsafe { vst1q_f32(to, v.0) }
    }

    #[inline(always)]
    unsafe fn read_partial(self, from: *const f32, n: usize) -> Vector {
        // SAFETY: each arm reads `n` values.
        Vector(unsafe {
            let zeros = vdup_n_f32(0.0);
            match n {
                0 => vcombine_f32(zeros, zeros),
                1 => vcombine_f32(vld1_lane_f32::<0>(from, zeros), zeros),
                2 => vcombine_f32(vld1_f32(from), zeros),
                3 => vcombine_f32(vld1_f32(from), vld1_lane_f32::<0>(from.add(2), zeros)),
                _ => vld1q_f32(from),
            }
        })
    }

    #[inline(always)]
    unsafe fn write_partial(self, to: *mut f32, n: usize, v: Vector) {
        // SAFETY: each arm writes `n` values.
        unsafe {
            match n {
                0 => {}
                1 => vst1q_lane_f32::<0>(to, v.0),
                2 => vst1_f32(to, vget_low_f32(v.0)),
                3 => {
                    vst1_f32(to, vget_low_f32(v.0));
                    vst1q_lane_f32::<2>(to.add(2), v.0);
                }
                _ => vst1q_f32(to, v.0),
            }
        }
    }

    in_registers! {
        fn splat(value: f32) -> Vector { Vector(vdupq_n_f32(value)) }
        fn mul_add(a: Vector, b: Vector, c: Vector) -> Vector { Vector(vfmaq_f32(c.0, a.0, b.0)) }
        fn sqrt(v: Vector) -> Vector { Vector(vsqrtq_f32(v.0)) }
        fn max(a: Vector, b: Vector) -> Vector { Vector(vbslq_f32(vcgtq_f32(a.0, b.0), a.0, b.0)) }
        fn min(a: Vector, b: Vector) -> Vector { Vector(vbslq_f32(vcltq_f32(a.0, b.0), a.0, b.0)) }
        fn maximum(a: Vector, b: Vector) -> Vector { Vector(vmaxq_f32(a.0, b.0)) }
        fn minimum(a: Vector, b: Vector) -> Vector { Vector(vminq_f32(a.0, b.0)) }
        fn relu(v: Vector) -> Vector { Vector(vmaxq_f32(vdupq_n_f32(0.0), v.0)) }
        fn lt(a: Vector, b: Vector) -> uint32x4_t { vcltq_f32(a.0, b.0) }
        fn le(a: Vector, b: Vector) -> uint32x4_t { vcleq_f32(a.0, b.0) }
        fn eq(a: Vector, b: Vector) -> uint32x4_t { vceqq_f32(a.0, b.0) }
        fn select(mask: uint32x4_t, a: Vector, b: Vector) -> Vector { Vector(vbslq_f32(mask, a.0, b.0)) }
        fn sum(v: Vector) -> f32 { vaddvq_f32(v.0) }
        fn largest(v: Vector) -> f32 { vmaxvq_f32(v.0) }

        fn and_bits(a: Vector, b: Vector) -> Vector {
            Vector(vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a.0), vreinterpretq_u32_f32(b.0))))
        }

        fn xor_bits(a: Vector, b: Vector) -> Vector {
            Vector(vreinterpretq_f32_u32(veorq_u32(vreinterpretq_u32_f32(a.0), vreinterpretq_u32_f32(b.0))))
        }

        fn same_bits(a: Vector, b: Vector) -> uint32x4_t {
            vceqq_u32(vreinterpretq_u32_f32(a.0), vreinterpretq_u32_f32(b.0))
        }

        fn shift_into_exponent(v: Vector) -> Vector {
            Vector(vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(v.0))))
        }

        fn shift_out_of_exponent(v: Vector) -> Vector {
            Vector(vreinterpretq_f32_u32(vshrq_n_u32::<23>(vreinterpretq_u32_f32(v.0))))
        }

        fn transpose(rows: &mut [Vector]) -> () {
            let (a, b, c, d) = (rows[0].0, rows[1].0, rows[2].0, rows[3].0);
            let (ac_low, ac_high) = (vzip1q_f32(a, c), vzip2q_f32(a, c));
            let (bd_low, bd_high) = (vzip1q_f32(b, d), vzip2q_f32(b, d));
            rows[0].0 = vzip1q_f32(ac_low, bd_low);
            rows[1].0 = vzip2q_f32(ac_low, bd_low);
            rows[2].0 = vzip1q_f32(ac_high, bd_high);
            rows[3].0 = vzip2q_f32(ac_high, bd_high);
        }
    }
}
