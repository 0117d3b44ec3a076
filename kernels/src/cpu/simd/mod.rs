//! Vectors of `f32`, so that one source serves every instruction set.
//!
//! A kernel is an `#[inline(always)]` function that is generic over [`Simd`], and [`with_simd!`] compiles it
//! once per [`Level`]. Whatever stands between the two must be inlined as well, or it is compiled without
//! the level's instructions and runs many times slower: mark closures `#[inline(always)]`, and write plain
//! loops rather than passing vectors through `map` or `fold`.

/// Implements the arithmetic operators of a vector type with one intrinsic each.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),+) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: only a token makes vectors, and it proves that the processor has the instruction.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )+};
}

/// Implements methods whose bodies are intrinsics that touch no memory.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! in_registers {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $out:ty $body:block)+) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $out {
            // SAFETY: the token proves that the processor has the instructions.
            unsafe { $body }
        }
    )+};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod level;
mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod stored;
#[cfg(test)]
mod tests;

pub(crate) use level::Level;
pub use level::cpu_level;
pub(crate) use math::Math;
#[cfg(feature = "quantized")]
pub(crate) use portable::Portable;
pub(crate) use stored::{Stored, widen};
#[cfg(all(feature = "quantized", target_arch = "x86_64"))]
pub(crate) use {avx2::Avx2, avx512::Avx512, in_registers};
#[cfg(all(feature = "quantized", target_arch = "aarch64"))]
pub(crate) use {in_registers, neon::Neon};

use crate::{bf16, f16};
use std::ops::{Add, Div, Mul, Sub};

/// The most lanes that any level has.
pub(crate) const MAX_LANES: usize = 16;

/// Evaluates `with_simd!(|s| body)` with the token of the current level, or
/// `with_simd!(level, |s| body)` with that of a given one.
macro_rules! with_simd {
    (|$s:ident| $body:expr) => {
        $crate::cpu::simd::with_simd!($crate::cpu::simd::Level::current(), |$s| $body)
    };
    ($level:expr, |$s:ident| $body:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Level::Avx512($s) => $crate::cpu::simd::Simd::enter(
                $s,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Level::Avx2($s) => $crate::cpu::simd::Simd::enter(
                $s,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::cpu::simd::Level::Neon($s) => $crate::cpu::simd::Simd::enter(
                $s,
                #[inline(always)]
                || $body,
            ),
            $crate::cpu::simd::Level::Portable($s) => $crate::cpu::simd::Simd::enter(
                $s,
                #[inline(always)]
                || $body,
            ),
        }
    };
}
pub(crate) use with_simd;

/// Runs `body` for each vector of `len` elements, with `at` as its first element and `n` as its count of
/// lanes. Where vectors are registers, the body is compiled once for whole vectors and once for the rest.
macro_rules! for_lanes {
    ($s:ident, $len:expr, |$at:ident, $n:ident| $body:expr) => {{
        let (len, lanes): (usize, usize) = ($len, $crate::cpu::simd::Simd::lanes($s));
        let mut $at = 0;
        if $crate::cpu::simd::is_native($s) {
            while $at + lanes <= len {
                let $n = lanes;
                $body;
                $at += lanes;
            }
        }
        while $at < len {
            let $n = if $crate::cpu::simd::is_native($s) { len - $at } else { lanes.min(len - $at) };
            $body;
            if $crate::cpu::simd::is_native($s) {
                break;
            }
            $at += lanes;
        }
    }};
}
pub(crate) use for_lanes;

#[inline(always)]
pub(crate) fn is_native<S: Simd>(_: S) -> bool {
    S::IS_NATIVE
}

/// A token with no size, whose existence proves that the processor has an instruction set.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    /// [`LANES`](Self::LANES) values of `f32`.
    type V: Copy
        + Add<Output = Self::V>
        + Sub<Output = Self::V>
        + Mul<Output = Self::V>
        + Div<Output = Self::V>;
    /// One truth value per lane.
    type Mask: Copy;

    const LANES: usize;
    /// How many vectors fit in the registers.
    const REGISTERS: usize;
    /// Whether a vector is one register. If not, unrolling a loop by hand only makes it larger.
    const IS_NATIVE: bool = true;

    /// Runs an `#[inline(always)]` closure in a function of its own that may use this level's instructions.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, value: f32) -> Self::V;

    /// # Safety
    /// `LANES` values must be readable at `from`.
    unsafe fn read(self, from: *const f32) -> Self::V;

    /// # Safety
    /// `LANES` values must be writable at `to`.
    unsafe fn write(self, to: *mut f32, v: Self::V);

    /// The other lanes are 0.
    ///
    /// # Safety
    /// `n` must be at most `LANES`, and `n` values readable at `from`.
    unsafe fn read_partial(self, from: *const f32, n: usize) -> Self::V;

    /// # Safety
    /// `n` must be at most `LANES`, and `n` values writable at `to`.
    unsafe fn write_partial(self, to: *mut f32, n: usize, v: Self::V);

    /// # Safety
    /// `LANES` values must be readable at `from`.
    #[inline(always)]
    unsafe fn read_bf16(self, from: *const bf16) -> Self::V {
        // SAFETY: the caller's promise.
        unsafe { stored::read_each(self, from, Self::LANES) }
    }

    /// # Safety
    /// `LANES` values must be readable at `from`.
    #[inline(always)]
    unsafe fn read_f16(self, from: *const f16) -> Self::V {
        // SAFETY: the caller's promise.
        unsafe { stored::read_each(self, from, Self::LANES) }
    }

    /// `a * b + c`, rounded once where the processor can.
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    fn sqrt(self, v: Self::V) -> Self::V;
    /// `if a > b { a } else { b }`: a NaN gets through as `b` only.
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    /// `if a < b { a } else { b }`: a NaN gets through as `b` only.
    fn min(self, a: Self::V, b: Self::V) -> Self::V;

    fn and_bits(self, a: Self::V, b: Self::V) -> Self::V;
    fn xor_bits(self, a: Self::V, b: Self::V) -> Self::V;
    /// Shifts the bits left by the 23 of a significand.
    fn shift_into_exponent(self, v: Self::V) -> Self::V;
    /// Shifts the bits right by the 23 of a significand, and fills with zeros.
    fn shift_out_of_exponent(self, v: Self::V) -> Self::V;

    fn lt(self, a: Self::V, b: Self::V) -> Self::Mask;
    fn le(self, a: Self::V, b: Self::V) -> Self::Mask;
    fn eq(self, a: Self::V, b: Self::V) -> Self::Mask;
    /// Compares lanes as integers.
    fn same_bits(self, a: Self::V, b: Self::V) -> Self::Mask;
    /// The bits of `a` where `mask` holds, and those of `b` elsewhere.
    fn select(self, mask: Self::Mask, a: Self::V, b: Self::V) -> Self::V;

    /// The sum of the lanes.
    fn sum(self, v: Self::V) -> f32;
    /// The largest lane, if none is NaN.
    fn largest(self, v: Self::V) -> f32;
    /// Transposes the square that the first `LANES` vectors form.
    fn transpose(self, rows: &mut [Self::V]);

    #[inline(always)]
    fn lanes(self) -> usize {
        Self::LANES
    }

    #[inline(always)]
    fn zero(self) -> Self::V {
        self.splat(0.0)
    }

    /// [`read_partial`](Self::read_partial) for an `n` that is often known to be `LANES`.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    unsafe fn read_some(self, from: *const f32, n: usize) -> Self::V {
        // SAFETY: the caller's promise.
        unsafe { if n == Self::LANES { self.read(from) } else { self.read_partial(from, n) } }
    }

    /// [`write_partial`](Self::write_partial) for an `n` that is often known to be `LANES`.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    unsafe fn write_some(self, to: *mut f32, n: usize, v: Self::V) {
        // SAFETY: the caller's promise.
        unsafe { if n == Self::LANES { self.write(to, v) } else { self.write_partial(to, n, v) } }
    }

    /// The first `LANES` values.
    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::V {
        // SAFETY: the slicing checks the length.
        unsafe { self.read(from[..Self::LANES].as_ptr()) }
    }

    /// Overwrites the first `LANES` values.
    #[inline(always)]
    fn store(self, to: &mut [f32], v: Self::V) {
        // SAFETY: the slicing checks the length.
        unsafe { self.write(to[..Self::LANES].as_mut_ptr(), v) }
    }

    /// As many values as fit, then zeros.
    #[inline(always)]
    fn load_partial(self, from: &[f32]) -> Self::V {
        if from.len() >= Self::LANES {
            return self.load(from);
        }
        // SAFETY: the slice has that many values, and fewer than `LANES`.
        unsafe { self.read_partial(from.as_ptr(), from.len()) }
    }

    /// Stores as many lanes as fit.
    #[inline(always)]
    fn store_partial(self, to: &mut [f32], v: Self::V) {
        if to.len() >= Self::LANES {
            return self.store(to, v);
        }
        // SAFETY: the slice has that many values, and fewer than `LANES`.
        unsafe { self.write_partial(to.as_mut_ptr(), to.len(), v) }
    }

    /// `n` values from `at`, then zeros: the load for [`for_lanes!`].
    #[inline(always)]
    fn get(self, from: &[f32], at: usize, n: usize) -> Self::V {
        self.load_partial(&from[at..at + n])
    }

    /// Stores `n` lanes from `at`: the store for [`for_lanes!`].
    #[inline(always)]
    fn set(self, to: &mut [f32], at: usize, n: usize, v: Self::V) {
        self.store_partial(&mut to[at..at + n], v);
    }

    /// The lanes, then zeros.
    #[inline(always)]
    fn to_array(self, v: Self::V) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        self.store(&mut lanes, v);
        lanes
    }

    /// Each lane's position.
    #[inline(always)]
    fn positions(self) -> Self::V {
        self.load(&[0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.])
    }

    /// The first `n` lanes of `v`, then those of `rest`.
    #[inline(always)]
    fn first(self, n: usize, v: Self::V, rest: Self::V) -> Self::V {
        if n >= Self::LANES {
            return v;
        }
        self.select(self.lt(self.positions(), self.splat(n as f32)), v, rest)
    }

    #[inline(always)]
    fn neg(self, v: Self::V) -> Self::V {
        self.xor_bits(v, self.splat(-0.0))
    }

    #[inline(always)]
    fn abs(self, v: Self::V) -> Self::V {
        self.and_bits(v, self.splat(f32::from_bits(u32::MAX >> 1)))
    }

    /// Keeps NaN.
    #[inline(always)]
    fn relu(self, v: Self::V) -> Self::V {
        self.max(self.zero(), v)
    }

    /// NaN if either is.
    #[inline(always)]
    fn maximum(self, a: Self::V, b: Self::V) -> Self::V {
        self.select(self.eq(a, a), self.max(a, b), a)
    }

    /// NaN if either is.
    #[inline(always)]
    fn minimum(self, a: Self::V, b: Self::V) -> Self::V {
        self.select(self.eq(a, a), self.min(a, b), a)
    }
}
