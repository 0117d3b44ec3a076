//! The little of Protocol Buffers that an ONNX file needs. Field numbers are those of `onnx.proto`.

use omega_kernels::DType;

/// A message that is being written.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut number: u64) -> Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn int(self, field: u64, number: i64) -> Self {
        self.varint(field << 3).varint(number as u64)
    }

    pub fn ints(self, field: u64, numbers: impl IntoIterator<Item = i64>) -> Self {
        numbers.into_iter().fold(self, |message, number| message.int(field, number))
    }

    pub fn float(self, field: u64, number: f32) -> Self {
        self.varint(field << 3 | 5).raw(&number.to_le_bytes())
    }

    /// Text, bytes or another message.
    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        self.announce(field, bytes.as_ref().len()).raw(bytes.as_ref())
    }

    /// The start of a field whose `len` bytes are written later.
    pub fn announce(self, field: u64, len: usize) -> Self {
        self.varint(field << 3 | 2).varint(len as u64)
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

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
