//! Element types, as values and as Rust types.

use super::{bf16, f16};
use crate::{Error, Result};
use std::fmt;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// The upper half of an `f32`.
    Bf16,
    /// `u32`, the type of labels and indices.
    U32,
    /// `i64`.
    I64,
    /// `u8`.
    U8,
    /// One byte that is 0 or 1.
    Bool,
    /// IEEE 754's half precision, in which files may hold weights. `cast` it to read its values.
    F16,
    /// The blocks of a quantised weight, as it is stored. `cast` it to read its values.
    Quantized,
}

impl DType {
    /// Bytes per element. For quantised ones, which share their bytes, it is 1.
    pub const fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::U32 => 4,
            Self::Bf16 | Self::F16 => 2,
            Self::U8 | Self::Bool | Self::Quantized => 1,
        }
    }

    /// The Rust type's name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::Bool => "bool",
            Self::Quantized => "quantized",
        }
    }

    /// Whether values of this type can have gradients.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64) || self.is_compact()
    }

    /// Whether it stores values of `f32` in fewer bits, as a weight may.
    pub const fn is_compact(self) -> bool {
        self.is_half() || matches!(self, Self::Quantized)
    }

    /// Whether it is a float of 16 bits, whose arithmetic runs in `f32`.
    pub const fn is_half(self) -> bool {
        matches!(self, Self::Bf16 | Self::F16)
    }

    /// Whether `value`, less its fraction, is in the range of an integer type. Any other type takes all values.
    #[inline]
    pub(crate) fn can_hold(self, value: Scalar) -> bool {
        let highest = match self {
            Self::U8 => u8::MAX.into(),
            Self::U32 => u32::MAX.into(),
            Self::I64 => i64::MAX,
            _ => return true,
        };
        match value {
            Scalar::Int(n) => self == Self::I64 || (0..=highest).contains(&n),
            Scalar::Float(x) if self == Self::I64 => (i64::MIN as f64..-(i64::MIN as f64)).contains(&x),
            Scalar::Float(x) => x > -1.0 && x < highest as f64 + 1.0,
        }
    }

    /// Refuses a value that this type [cannot hold](Self::can_hold).
    pub(crate) fn check_holds(self, value: Scalar) -> Result<()> {
        match value {
            _ if self.can_hold(value) => Ok(()),
            Scalar::Int(n) => Err(self.cannot_hold(n)),
            Scalar::Float(x) => Err(self.cannot_hold(x)),
        }
    }

    pub(crate) fn cannot_hold(self, value: impl fmt::Debug) -> Error {
        Error::Invalid(format!("{self} cannot hold {value:?}; replace or `clamp` such values first"))
    }

    /// Whether this type has values that `other` cannot hold.
    pub(crate) fn overflows(self, other: Self) -> bool {
        matches!(other, Self::U8 | Self::U32 | Self::I64) && (self.is_float() || self.size() > other.size())
    }

    /// The type that arithmetic on this one runs in. Back ends compute in these three only.
    pub(crate) const fn widened(self) -> Self {
        match self {
            Self::F32 | Self::Bf16 | Self::F16 | Self::Quantized => Self::F32,
            Self::F64 => Self::F64,
            Self::U32 | Self::I64 | Self::U8 | Self::Bool => Self::I64,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One number of any element type, held exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// A floating-point number.
    Float(f64),
    /// An integer or a truth value.
    Int(i64),
}

impl<T: Element> From<T> for Scalar {
    fn from(value: T) -> Self {
        value.to_scalar()
    }
}

impl From<i32> for Scalar {
    fn from(value: i32) -> Self {
        Self::Int(value.into())
    }
}

mod sealed {
    /// How an element lies in memory, where any bit pattern may turn up.
    pub trait Stored: bytemuck::NoUninit {
        type Bits: bytemuck::Pod;
        fn from_stored(bits: Self::Bits) -> Self;
    }
}

/// A Rust type that arrays can hold: `f32`, `f64`, `bf16`, `u32`, `i64`, `u8` or `bool`.
pub trait Element: sealed::Stored + Default + PartialOrd + fmt::Debug + fmt::Display + Send + Sync {
    /// This type as a value.
    const DTYPE: DType;

    /// `Yes` for a floating-point type, and `No` for any other.
    #[doc(hidden)]
    type IfFloat<Yes, No>;

    /// The value, without loss.
    fn to_scalar(self) -> Scalar;

    /// Converts as Rust's `as` does: floats saturate, integers wrap. Anything but zero is `true`.
    fn from_scalar(value: Scalar) -> Self;
}

macro_rules! element {
    (@Float $yes:ident $no:ident) => {
        $yes
    };
    (@Int $yes:ident $no:ident) => {
        $no
    };
    ($type:ty as $bits:ty, $dtype:ident, $kind:ident, $load:expr, $from_float:expr, $from_int:expr) => {
        impl sealed::Stored for $type {
            type Bits = $bits;
            #[inline]
            fn from_stored(bits: $bits) -> Self {
                $load(bits)
            }
        }

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            type IfFloat<Yes, No> = element!(@$kind Yes No);
            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::$kind(self.into())
            }
            #[inline]
            fn from_scalar(value: Scalar) -> Self {
                match value {
                    Scalar::Float(x) => $from_float(x),
                    Scalar::Int(n) => $from_int(n),
                }
            }
        }
    };
    ($type:ty, $dtype:ident, $kind:ident) => {
        element!($type as $type, $dtype, $kind, std::convert::identity, |x| x as $type, |n| n as $type);
    };
}

element!(f32, F32, Float);
element!(f64, F64, Float);
element!(u32, U32, Int);
element!(i64, I64, Int);
element!(u8, U8, Int);
element!(bool as u8, Bool, Int, |byte| byte != 0, |x| x != 0.0, |n| n != 0);
// Through `f32`, as every back end rounds.
element!(bf16 as u16, Bf16, Float, bf16::from_bits, |x| bf16::from_f32(x as f32), |n| bf16::from_f32(
    n as f32
));
element!(f16 as u16, F16, Float, f16::from_bits, |x| f16::from_f32(x as f32), |n| f16::from_f32(n as f32));
