//! What tells one data set from another.

use std::fs::File;
use std::hash::Hasher;
use std::io::Read;
use std::path::Path;

use twox_hash::XxHash64;

use crate::debug::partial_debug;
use crate::{DType, DynTensor};

/// How much of a file is read. Reading all of a large image set would delay each run by most of an epoch.
const FILE_HEAD: u64 = 1 << 14;

/// A digest of a data set's content, by which a resumed run knows its own data. See
/// [`Dataset::fingerprint`](super::Dataset::fingerprint).
#[derive(Clone, Default, PartialEq)]
pub struct Fingerprint {
    exact: XxHash64,
    /// Apart from the rest, since another processor may round computed data differently.
    floats: XxHash64,
    /// A sum of the floats that depends on their order, and the sum of their magnitudes.
    sums: [f64; 2],
    count: u64,
}

partial_debug!(Fingerprint {});

impl Fingerprint {
    /// Adds bytes or text.
    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.count(bytes.len());
        self.exact.write(bytes);
    }

    /// Adds a size or a setting.
    pub fn count(&mut self, count: usize) {
        self.exact.write(&(count as u64).to_le_bytes());
    }

    /// Adds labels or token ids.
    pub fn ids(&mut self, ids: &[u32]) {
        self.bytes(bytemuck::cast_slice(ids));
    }

    /// Adds measurements.
    pub fn floats(&mut self, values: &[f32]) {
        self.count(values.len());
        self.floats.write(bytemuck::cast_slice(values));
        for &value in values.iter().filter(|value| value.is_finite()) {
            // A Weyl sequence: factors that never repeat in step with rows or columns.
            self.count = self.count.wrapping_add(0x9e37_79b9_7f4a_7c15);
            self.sums[0] += f64::from(value) * (self.count.cast_signed() as f64 / i64::MAX as f64);
            self.sums[1] += f64::from(value.abs());
        }
    }

    /// Adds a tensor's values.
    pub fn tensor(&mut self, tensor: &DynTensor) {
        match tensor.dtype() {
            DType::U8 => self.bytes(tensor.to_vec::<u8>()),
            float if float.is_float() => self.floats(&tensor.cast(DType::F32).to_vec()),
            _ => self.bytes(bytemuck::cast_slice(&tensor.cast(DType::I64).to_vec::<i64>())),
        }
    }

    /// Adds a file by its length and its first 16 KiB. One that cannot be read adds nothing; its batch will say why.
    pub fn file(&mut self, path: &Path) {
        let mut head = Vec::new();
        if let Ok(file) = File::open(path)
            && let Ok(about) = file.metadata()
            && file.take(FILE_HEAD).read_to_end(&mut head).is_ok()
        {
            self.exact.write(&about.len().to_le_bytes());
            self.bytes(head);
        }
    }

    /// The hash of all but the floats, and that of the floats.
    pub(crate) fn hashes(&self) -> [u64; 2] {
        [self.exact.finish(), self.floats.finish()]
    }

    pub(crate) fn sums(&self) -> [f64; 2] {
        self.sums
    }
}
