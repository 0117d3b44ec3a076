//! The 16-bit floats. They only store numbers: arithmetic runs in `f32`, which holds each of them exactly.

use std::cmp::Ordering;
use std::fmt;

macro_rules! half_float {
    ($(#[$docs:meta])* $name:ident) => {
        $(#[$docs])*
        ///
        /// It only stores a number. Compute with tensors of it, or with [`to_f32`](Self::to_f32).
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        #[allow(non_camel_case_types, reason = "as the built-in floats are named")]
        pub struct $name(u16);

        // SAFETY: it is a `u16`, and any bits are a value.
        unsafe impl bytemuck::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $name {}

        impl $name {
            /// 0.
            pub const ZERO: Self = Self(0);
            /// 1.
            pub const ONE: Self = Self::from_f32(1.0);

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

        impl From<$name> for f32 {
            #[inline]
            fn from(value: $name) -> Self {
                value.to_f32()
            }
        }

        impl From<$name> for f64 {
            #[inline]
            fn from(value: $name) -> Self {
                value.to_f32().into()
            }
        }

        impl PartialEq for $name {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    };
}

half_float! {
    /// A float with the range of an `f32` and 8 bits of precision: the upper half of one.
    bf16
}

half_float! {
    /// IEEE 754's half precision: 11 bits of it, and values up to 65,504.
    f16
}

impl bf16 {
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
}

impl f16 {
    /// The difference between the two types' exponent biases, in an `f32`'s exponent field.
    const REBIAS: u32 = (127 - 15) << 23;

    /// The nearest value, or the even one of two. NaN stays NaN.
    pub const fn from_f32(value: f32) -> Self {
        let (sign, bits) = (value.to_bits() >> 16 & 0x8000, value.abs().to_bits());
        let magnitude = match value.abs() {
            65520.0.. => 0x7C00,
            // Subnormal: the last bit of a number near 0.5 is worth 2^-24, so the sum does the rounding.
            small @ ..6.103_515_6e-5 => (small + 0.5).to_bits() - 0.5f32.to_bits(),
            nan if nan.is_nan() => 0x7E00,
            _ => (bits - Self::REBIAS + 0xFFF + (bits >> 13 & 1)) >> 13,
        };
        Self((sign | magnitude) as u16)
    }

    /// The same number.
    #[inline(always)]
    pub const fn to_f32(self) -> f32 {
        let (sign, bits) = (self.0 as u32 & 0x8000, self.0 as u32 & 0x7FFF);
        let magnitude = match bits {
            ..0x400 => (bits as f32 / (1 << 24) as f32).to_bits(),
            0x7C00.. => 0xFF << 23 | bits << 13,
            _ => (bits << 13) + Self::REBIAS,
        };
        f32::from_bits(sign << 16 | magnitude)
    }
}

#[cfg(test)]
mod tests {
    use super::{bf16, f16};

    #[test]
    fn f16_widens_exactly_and_rounds_to_even() {
        let cases = [(0x0001, 5.960_464_5e-8), (0x3C00, 1.0), (0xC100, -2.5), (0x7BFF, 65504.0)];
        for (bits, value) in cases {
            assert_eq!(f16::from_bits(bits).to_f32(), value);
        }
        for bits in 0..0x7BFF {
            let [low, high] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32());
            let middle = low.midpoint(high);
            let rounded = [low, middle.next_down(), middle, middle.next_up()].map(|x| f16::from_f32(x).0);
            assert_eq!(rounded, [bits, bits, bits + bits % 2, bits + 1]);
        }
        assert_eq!(f16::from_f32(-65520.0).to_f32(), f32::NEG_INFINITY);
        assert!(f16::from_f32(f32::NAN).to_f32().is_nan());
    }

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
