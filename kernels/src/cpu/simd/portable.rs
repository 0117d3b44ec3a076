//! Plain arrays, which the compiler vectorises as far as the target allows.

use super::Simd;
use crate::items::from_fn;
use std::ops::{Add, Div, Mul, Sub};

/// The feature gives this level the geometry of AVX-512, so that every machine can test that. It is no default,
/// since wide arrays double the time that the crate takes to build.
const IS_WIDE: bool = cfg!(feature = "wide-portable");
const LANES: usize = if IS_WIDE { 16 } else { 4 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Portable;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Vector([f32; LANES]);

/// Defines functions of each lane. They are left to the optimiser to inline, which then simplifies each
/// once and not at every use.
macro_rules! lanewise {
    ($(fn $name:ident($($argument:ident),+) $body:block)+) => {$(
        #[inline]
        fn $name(self, $($argument: Vector),+) -> Vector {
            Vector(from_fn(|i| {
                $(let $argument = $argument.0[i];)+
                $body
            }))
        }
    )+};
}

macro_rules! lanewise_operators {
    ($($operator:ident $method:ident),+) => {$(
        impl $operator for Vector {
            type Output = Self;
            #[inline]
            fn $method(self, other: Self) -> Self {
                Self(from_fn(|i| self.0[i].$method(other.0[i])))
            }
        }
    )+};
}

lanewise_operators!(Add add, Sub sub, Mul mul, Div div);

/// All ones or all zeros.
#[inline]
fn mask(holds: bool) -> f32 {
    f32::from_bits(u32::from(holds).wrapping_neg())
}

#[inline]
fn fold_halves(Vector(mut lanes): Vector, join: impl Fn(f32, f32) -> f32) -> f32 {
    for half in (0..LANES.ilog2()).rev().map(|power| 1 << power) {
        for i in 0..half {
            lanes[i] = join(lanes[i], lanes[i + half]);
        }
    }
    lanes[0]
}

impl Simd for Portable {
    type V = Vector;
    type Mask = Vector;
    const LANES: usize = LANES;
    const REGISTERS: usize = if IS_WIDE { 32 } else { 16 };
    const IS_NATIVE: bool = false;

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline]
    fn splat(self, value: f32) -> Vector {
        Vector([value; LANES])
    }

    #[inline]
    unsafe fn read(self, from: *const f32) -> Vector {
        // SAFETY: the caller's promise; a vector is aligned as its lanes are.
        unsafe { from.cast::<Vector>().read() }
    }

    #[inline]
    unsafe fn write(self, to: *mut f32, v: Vector) {
        // SAFETY: the caller's promise; a vector is aligned as its lanes are.
        unsafe { to.cast::<Vector>().write(v) }
    }

    lanewise! {
        fn mul_add(a, b, c) { a * b + c }
        fn sqrt(v) { v.sqrt() }
        fn max(a, b) { if a > b { a } else { b } }
        fn min(a, b) { if a < b { a } else { b } }
        fn and_bits(a, b) { f32::from_bits(a.to_bits() & b.to_bits()) }
        fn xor_bits(a, b) { f32::from_bits(a.to_bits() ^ b.to_bits()) }
        fn shift_into_exponent(v) { f32::from_bits(v.to_bits() << 23) }
        fn shift_out_of_exponent(v) { f32::from_bits(v.to_bits() >> 23) }
        fn lt(a, b) { mask(a < b) }
        fn le(a, b) { mask(a <= b) }
        fn eq(a, b) { mask(a == b) }
        fn same_bits(a, b) { mask(a.to_bits() == b.to_bits()) }
        fn select(mask, a, b) { f32::from_bits(mask.to_bits() & a.to_bits() | !mask.to_bits() & b.to_bits()) }
    }

    #[inline(never)]
    unsafe fn read_partial(self, from: *const f32, n: usize) -> Vector {
        let mut lanes = [0.0; LANES];
        // SAFETY: the caller's promise.
        unsafe { from.copy_to_nonoverlapping(lanes.as_mut_ptr(), n) };
        Vector(lanes)
    }

    #[inline(never)]
    unsafe fn write_partial(self, to: *mut f32, n: usize, v: Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(v.0.as_ptr(), n) }
    }

    #[inline]
    fn sum(self, v: Vector) -> f32 {
        fold_halves(v, |a, b| a + b)
    }

    #[inline]
    fn largest(self, v: Vector) -> f32 {
        fold_halves(v, |a, b| if a > b { a } else { b })
    }

    fn transpose(self, rows: &mut [Vector]) {
        for i in 0..LANES {
            for j in 0..i {
                (rows[i].0[j], rows[j].0[i]) = (rows[j].0[i], rows[i].0[j]);
            }
        }
    }
}
