//! From an element type as a value to the code for it.

use crate::{DType, Element, Scalar};
use bytemuck::Pod;

/// Evaluates `body` with `T` as the Rust type of `dtype`.
macro_rules! by_type {
    ($dtype:expr, |$T:ident| $body:expr) => {
        $crate::cpu::types::by_type!($dtype, $T, $body, F32 => f32, F64 => f64, Bf16 => $crate::bf16, F16 => $crate::f16, U32 => u32, I64 => i64, U8 => u8, Bool => bool)
    };
    ($dtype:expr, $T:ident, $body:expr, $($($variant:ident)|+ => $type:ty),+) => {
        match $dtype {
            $($($crate::DType::$variant)|+ => {
                type $T = $type;
                $body
            })+
            $crate::DType::Quantized => $crate::array::quantized::has_no_elements(),
        }
    };
}
pub(super) use by_type;

/// Evaluates `body` with `T` as an integer of the size of `dtype`, for code that only moves elements.
macro_rules! by_size {
    ($dtype:expr, |$T:ident| $body:expr) => {
        $crate::cpu::types::by_type!($dtype, $T, $body, F64 | I64 => u64, F32 | U32 => u32, Bf16 | F16 => u16, U8 | Bool => u8)
    };
}
pub(super) use by_size;

/// Evaluates `body` with `T` as the [`Number`] that `dtype` is computed in.
macro_rules! by_number {
    ($dtype:expr, |$T:ident| $body:expr) => {
        $crate::cpu::types::by_type!($dtype, $T, $body, F32 | Bf16 | F16 => f32, F64 => f64, I64 | U32 | U8 | Bool => i64)
    };
}
pub(super) use by_number;

/// The bits of `value` as an element of `dtype`, which has the size of `Bits`.
pub(super) fn scalar_bits<Bits: Pod>(value: Scalar, dtype: DType) -> Bits {
    by_type!(dtype, |T| bytemuck::pod_read_unaligned(bytemuck::bytes_of(&T::from_scalar(value))))
}

/// A type that kernels compute in.
pub(super) trait Number: Element + Pod {
    /// Integers wrap around.
    fn plus(self, other: Self) -> Self;

    /// An integer in the order of the numbers, with the two zeros equal and every NaN last.
    fn sort_key(self) -> u64;

    #[inline]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

impl Number for f32 {
    #[inline]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline]
    fn sort_key(self) -> u64 {
        f64::from(self).sort_key()
    }
}

impl Number for f64 {
    #[inline]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline]
    fn sort_key(self) -> u64 {
        match self {
            _ if self.is_nan() => u64::MAX,
            ..0.0 => !self.to_bits(),
            _ => self.to_bits() | (1 << 63),
        }
    }
}

impl Number for i64 {
    #[inline]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline]
    fn sort_key(self) -> u64 {
        self.cast_unsigned() ^ (1 << 63)
    }
}
