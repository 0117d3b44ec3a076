//! The 16-bit element type.

use std::cmp::Ordering;
use std::fmt;

/// A float with the range of an `f32` and 8 bits of precision: the upper half of one.
///
/// It only stores a number. Compute with tensors of it, or with [`to_f32`](Self::to_f32).
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
#[allow(non_camel_case_types, reason = "as the built-in floats are named")]
pub struct bf16(u16);

// SAFETY: it is a `u16`, and any bits are a value.
unsafe impl bytemuck::Zeroable for bf16 {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for bf16 {}

impl bf16 {
    /// 0.
    pub const ZERO: Self = Self(0);
    /// 1.
    pub const ONE: Self = Self::from_f32(1.0);

    /// The nearest value, or the even one of two. NaN stays NaN.
    #[inline(always)]
    pub const fn from_f32(value: f32) -> Self {
        const QUIET: u32 = 1 << 22;
        let bits = value.to_bits();
        let nudged = if value.is_nan() { bits | QUIET } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) };
        Self((nudged >> 16) as u16)
    }

    /// The same number.
    #[inline(always)]
    pub const fn to_f32(self) -> f32 {
        f32::from_bits((self.0 as u32) << 16)
    }

    /// The value with these bits.
    #[inline]
    pub const fn from_bits(bits: u16) -> Self {
        Self(bits)
    }

    /// The value's bits.
    #[inline]
    pub const fn to_bits(self) -> u16 {
        self.0
    }
}

impl From<bf16> for f32 {
    #[inline]
    fn from(value: bf16) -> Self {
        value.to_f32()
    }
}

impl From<bf16> for f64 {
    #[inline]
    fn from(value: bf16) -> Self {
        value.to_f32().into()
    }
}

impl PartialEq for bf16 {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.to_f32() == other.to_f32()
    }
}

impl PartialOrd for bf16 {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.to_f32().partial_cmp(&other.to_f32())
    }
}

impl fmt::Debug for bf16 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_f32(), f)
    }
}

impl fmt::Display for bf16 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.to_f32(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::bf16;

    #[test]
    fn rounding_goes_to_the_nearest_and_ties_to_even() {
        let step = 1.0 / 128.0;
        let cases = [
            (1.0 + 0.5 * step, 1.0),
            (1.0 + 0.51 * step, 1.0 + step),
            (-1.0 - 1.5 * step, -1.0 - 2.0 * step),
            (f32::MAX, f32::INFINITY),
            (f32::NEG_INFINITY, f32::NEG_INFINITY),
        ];
        for (value, rounded) in cases {
            assert_eq!(bf16::from_f32(value).to_f32(), rounded);
        }
        assert!(bf16::from_f32(f32::from_bits(0x7F80_0001)).to_f32().is_nan());
        assert_eq!(bf16::from_f32(-0.0), bf16::ZERO);
    }
}
