//! ONNX's type codes and attributes. Field numbers are those of `onnx.proto`.

use omega_kernels::DType;

pub(super) use crate::io::protobuf::Message;

/// ONNX's number for 32-bit integers, which omega has no type for.
pub(super) const INT32: i64 = 6;

/// ONNX's number for an element type.
pub(super) fn type_code(dtype: DType) -> i64 {
    match dtype {
        DType::F32 => 1,
        DType::U8 => 2,
        DType::I64 => 7,
        DType::Bool => 9,
        DType::F64 => 11,
        DType::U32 => 12,
        DType::Bf16 => 16,
        // The undefined type, which readers refuse.
        _ => 0,
    }
}

/// A setting of a node.
pub(super) enum Attribute<'a> {
    Float(f32),
    Int(i64),
    Text(&'a str),
    Sizes(&'a [usize]),
    Texts(&'a [&'a str]),
}

impl Attribute<'_> {
    pub fn named(&self, name: &str) -> Message {
        let message = Message::default().bytes(1, name);
        let (message, kind) = match *self {
            Self::Float(number) => (message.float(2, number), 1),
            Self::Int(number) => (message.int(3, number), 2),
            Self::Text(text) => (message.bytes(4, text), 3),
            Self::Sizes(sizes) => (message.ints(8, sizes.iter().map(|&size| size as i64)), 7),
            Self::Texts(texts) => (texts.iter().fold(message, |message, text| message.bytes(9, text)), 8),
        };
        message.int(20, kind)
    }
}
