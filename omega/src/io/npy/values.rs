//! NumPy's element types as omega's.

use std::io::{self, Read};

use super::header::Header;
use super::invalid;
use crate::{DynTensor, Element};

/// Capacity grows as values arrive, so a header that claims too much costs no memory.
const BLOCK_VALUES: usize = 1 << 14;

pub(super) fn read(reader: &mut dyn Read, header: &Header) -> io::Result<DynTensor> {
    let mut values = Values { reader, dims: &header.dims, is_big_endian: header.kind.starts_with('>') };
    match header.kind.trim_start_matches(['<', '>', '|', '=']) {
        "b1" => values.read(|[byte]| byte != 0),
        "u1" => values.read(u8::from_le_bytes),
        "u2" => values.read(|bytes| u32::from(u16::from_le_bytes(bytes))),
        "u4" => values.read(u32::from_le_bytes),
        "u8" => match values.read(i64::from_le_bytes)? {
            signed if signed.to_vec::<i64>().iter().all(|&value| value >= 0) => Ok(signed),
            _ => Err(invalid("a uint64 value is too large for i64, the widest integer of a tensor")),
        },
        "i1" => values.read(|bytes| i64::from(i8::from_le_bytes(bytes))),
        "i2" => values.read(|bytes| i64::from(i16::from_le_bytes(bytes))),
        "i4" => values.read(|bytes| i64::from(i32::from_le_bytes(bytes))),
        "i8" => values.read(i64::from_le_bytes),
        "f2" => values.read(|bytes| omega_kernels::f16::from_bits(u16::from_le_bytes(bytes)).to_f32()),
        "f4" => values.read(f32::from_le_bytes),
        "f8" => values.read(f64::from_le_bytes),
        other => {
            let what = match other.chars().next() {
                Some('O') => "pickled Python objects",
                Some('U' | 'S') => "text",
                Some('c') => "complex numbers",
                Some('M' | 'm') => "times",
                _ => "values",
            };
            Err(invalid(format!("the array holds {what} of type `{}`, which a tensor cannot", header.kind)))
        }
    }
}

struct Values<'a> {
    reader: &'a mut dyn Read,
    dims: &'a [usize],
    is_big_endian: bool,
}

impl Values<'_> {
    fn read<const SIZE: usize, E: Element>(
        &mut self,
        value: impl Fn([u8; SIZE]) -> E,
    ) -> io::Result<DynTensor> {
        let count = self.dims.iter().fold(1, |count: usize, &dim| count.saturating_mul(dim));
        let (mut values, mut block) = (Vec::new(), vec![[0; SIZE]; count.min(BLOCK_VALUES)]);
        while values.len() < count {
            block.truncate(count - values.len());
            self.reader.read_exact(block.as_flattened_mut())?;
            if self.is_big_endian {
                block.iter_mut().for_each(|bytes| bytes.reverse());
            }
            values.extend(block.iter().map(|&bytes| value(bytes)));
        }
        DynTensor::from_vec(values, self.dims).map_err(|error| invalid(error.to_string()))
    }
}
