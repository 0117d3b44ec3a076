//! Writing Protocol Buffers, for ONNX and TensorBoard files.

/// A message that is being written. Each method appends the field of this number.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Message(pub Vec<u8>);

/// The wire types.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

impl Message {
    fn varint(mut self, mut number: u64) -> Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    fn tag(self, field: u64, wire_type: u64) -> Self {
        self.varint(field << 3 | wire_type)
    }

    pub fn int(self, field: u64, number: i64) -> Self {
        self.tag(field, VARINT).varint(number as u64)
    }

    #[cfg(feature = "onnx")]
    pub fn ints(self, field: u64, numbers: impl IntoIterator<Item = i64>) -> Self {
        numbers.into_iter().fold(self, |message, number| message.int(field, number))
    }

    pub fn float(self, field: u64, number: f32) -> Self {
        self.tag(field, FIXED_32).raw(&number.to_le_bytes())
    }

    pub fn double(self, field: u64, number: f64) -> Self {
        self.tag(field, FIXED_64).raw(&number.to_le_bytes())
    }

    /// Text, bytes or another message.
    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        self.announce(field, bytes.as_ref().len()).raw(bytes.as_ref())
    }

    /// The start of a field whose `len` bytes are written later.
    pub fn announce(self, field: u64, len: usize) -> Self {
        self.tag(field, LENGTH_DELIMITED).varint(len as u64)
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
