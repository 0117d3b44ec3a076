//! The types that a weight may be stored in. Each is read as vectors of `f32`, exactly.

use super::{MAX_LANES, Simd, for_lanes};
use crate::{bf16, f16};

pub(crate) trait Stored: bytemuck::Pod + Into<f32> {
    /// `n` values, then zeros.
    ///
    /// # Safety
    /// `n` must be at most `LANES`, and `n` values readable at `from`.
    unsafe fn read<S: Simd>(s: S, from: *const Self, n: usize) -> S::V;
}

impl Stored for f32 {
    #[inline(always)]
    unsafe fn read<S: Simd>(s: S, from: *const Self, n: usize) -> S::V {
        // SAFETY: the caller's promise.
        unsafe { s.read_some(from, n) }
    }
}

impl Stored for bf16 {
    #[inline(always)]
    unsafe fn read<S: Simd>(s: S, from: *const Self, n: usize) -> S::V {
        // SAFETY: the caller's promise.
        unsafe { if n == S::LANES { s.read_bf16(from) } else { read_tail(s, from, n) } }
    }
}

impl Stored for f16 {
    #[inline(always)]
    unsafe fn read<S: Simd>(s: S, from: *const Self, n: usize) -> S::V {
        // SAFETY: the caller's promise.
        unsafe { if n == S::LANES { s.read_f16(from) } else { read_tail(s, from, n) } }
    }
}

/// # Safety
/// As for [`Stored::read`].
#[inline(always)]
pub(super) unsafe fn read_each<S: Simd, T: Stored>(s: S, from: *const T, n: usize) -> S::V {
    // SAFETY: the caller's promise.
    s.load(&to_lanes(unsafe { std::slice::from_raw_parts(from, n) }))
}

/// [`read_each`] with the loop out of line, where it costs no build time in each kernel.
///
/// # Safety
/// As for [`Stored::read`].
#[inline(always)]
unsafe fn read_tail<S: Simd, T: Stored>(s: S, from: *const T, n: usize) -> S::V {
    #[inline(never)]
    fn lanes<T: Stored>(values: &[T]) -> [f32; MAX_LANES] {
        to_lanes(values)
    }
    // SAFETY: the caller's promise.
    s.load(&lanes(unsafe { std::slice::from_raw_parts(from, n) }))
}

#[inline(always)]
fn to_lanes<T: Stored>(values: &[T]) -> [f32; MAX_LANES] {
    let mut lanes = [0.0; MAX_LANES];
    for (lane, &value) in lanes.iter_mut().zip(values) {
        *lane = value.into();
    }
    lanes
}

/// Converts `from` to `f32`.
#[inline(always)]
pub(crate) fn widen<S: Simd, T: Stored>(s: S, to: &mut [f32], from: &[T]) {
    assert!(to.len() == from.len());
    let (len, to, from) = (from.len(), to.as_mut_ptr(), from.as_ptr());
    // Four vectors a turn, so that the stores set the pace.
    let whole = if S::IS_NATIVE { len - len % (4 * S::LANES) } else { 0 };
    for start in (0..whole).step_by(4 * S::LANES) {
        for vector in 0..4 {
            let at = start + vector * S::LANES;
            // SAFETY: both slices have this vector.
            unsafe { s.write(to.add(at), T::read(s, from.add(at), S::LANES)) };
        }
    }
    // SAFETY: both slices have these `n` values.
    for_lanes!(s, len - whole, |at, n| unsafe {
        s.write_some(to.add(whole + at), n, T::read(s, from.add(whole + at), n))
    });
}
