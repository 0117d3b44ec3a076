//! Named tensors in a safetensors file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use omega_kernels::ops::quantized::to_blocks;
use omega_kernels::{Array, f16};
use serde_json::{Map, Value};

use super::header::{Dtype, Header, METADATA, TensorInfo};
use super::source::Source;
use super::{atomic, quantized};
use crate::sort::DynSort;
use crate::{DType, Device, DynTensor, Element, Error, Result};

const TYPES: [(DType, Dtype); 8] = [
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Bf16, Dtype::BF16),
    (DType::F16, Dtype::F16),
    (DType::U32, Dtype::U32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
];

const _: () = assert!(cfg!(target_endian = "little"), "tensors are stored as they lie in memory");

/// Writes named tensors to a safetensors file. The old file stays whole until the new one is.
pub fn save_tensors<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (&'a String, &'a DynTensor)>,
) -> Result<()> {
    save(path.as_ref(), tensors.into_iter().collect(), None)
}

pub(crate) fn save(
    path: &Path,
    tensors: Vec<(&String, &DynTensor)>,
    metadata: Option<(&str, &str)>,
) -> Result<()> {
    atomic::replace(path, |file| {
        encode(path, tensors, metadata, &mut |bytes| {
            file.write_all(bytes).map_err(|cause| Error::io(path, cause))
        })
    })
}

/// Hands `write` the header and then each tensor's bytes, so that only one tensor is copied at a time.
pub(crate) fn encode(
    path: &Path,
    tensors: Vec<(&String, &DynTensor)>,
    metadata: Option<(&str, &str)>,
    write: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let refuse = |problem: &dyn Display| Error::format(path, format!("cannot be written: {problem}"));
    let (mut ordered, mut names) = (Vec::new(), HashSet::from([METADATA]));
    for (name, tensor) in tensors {
        let (own, shape) = match tensor.array.block_formats() {
            Some(_) => (DType::U8, vec![tensor.array.bytes()]),
            None => (tensor.dtype(), tensor.dims().to_vec()),
        };
        let Some(&(_, stored)) = TYPES.iter().find(|(dtype, _)| *dtype == own) else {
            return Err(refuse(&format!("`{name}` holds {}", tensor.dtype())));
        };
        if !names.insert(name) {
            return Err(refuse(&format!("the name `{name}` is taken")));
        }
        ordered.push((stored, name, tensor, shape));
    }
    // The widest types first, so that every tensor is aligned.
    ordered.dyn_sort_by_key(|&(stored, name, ..)| (Reverse(stored), name));
    let mut end = 0;
    let entries = ordered.iter().map(|&(dtype, name, _, ref shape)| {
        let start = end;
        end += shape.iter().product::<usize>() * dtype.bits() / 8;
        TensorInfo { name: name.clone(), dtype, shape: shape.clone(), data_offsets: (start, end) }
    });
    let mut all = Map::from_iter(metadata.map(|(key, value)| (key.into(), value.into())));
    let matrices = quantized::describe(ordered.iter().map(|&(_, name, tensor, _)| (name, &tensor.array)));
    all.extend(matrices.map(|matrices| (quantized::KEY.into(), matrices.into())));
    let metadata = if all.is_empty() { Value::Null } else { all.into() };
    write(&Header { tensors: entries.collect(), metadata }.to_bytes())?;
    ordered.iter().try_for_each(|(_, _, tensor, _)| match tensor.dtype() {
        DType::Quantized => write(&to_blocks(&tensor.array)?),
        _ => write(&tensor.array.to_bytes()?),
    })
}

/// Reads every tensor of a safetensors file onto the CPU.
///
/// Some types are widened exactly: `f16`, smaller floats and quantised matrices to `f32`, `u16` to `u32` and other integers to `i64`.
/// A complex tensor gets a last axis of two `f32`.
pub fn load_tensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, DynTensor>> {
    collect(Source::open(path.as_ref())?, &|tensor| match tensor.dtype() {
        DType::F16 | DType::Quantized => tensor.cast(DType::F32),
        _ => tensor,
    })
}

/// The tensors in `bytes`, which errors will say are from `path`. Unlike [`load_tensors`], it keeps `f16`.
pub(crate) fn decode_all(path: &Path, bytes: &[u8]) -> Result<BTreeMap<String, DynTensor>> {
    collect(Source::from_bytes(path, bytes)?, &|tensor| tensor)
}

fn collect(source: Source, convert: &dyn Fn(DynTensor) -> DynTensor) -> Result<BTreeMap<String, DynTensor>> {
    source.entries.into_iter().map(|entry| Ok((entry.names[0].clone(), convert(entry.read()?)))).collect()
}

/// The element type that omega has for a file's, if it has the very same.
pub(super) fn same_type(stored: Dtype) -> Option<DType> {
    TYPES.iter().find(|(_, other)| *other == stored).map(|&(dtype, _)| dtype)
}

/// A tensor from a file's bytes. A type that omega lacks is widened exactly.
pub(super) fn decode(stored: Dtype, dims: &[usize], data: &[u8]) -> Result<DynTensor> {
    fn each<const N: usize, E: Element>(
        data: &[u8],
        dims: &[usize],
        value: fn([u8; N]) -> E,
    ) -> Result<DynTensor> {
        DynTensor::from_vec(data.as_chunks().0.iter().map(|&bytes| value(bytes)).collect(), dims)
    }
    let as_is =
        |dims: &[usize], dtype| Ok(DynTensor::from_array(Array::from_bytes(data, dims, dtype, Device::CPU)?));
    let floats = |value: fn([u8; 1]) -> f32| each(data, dims, value);
    match stored {
        Dtype::F8_E5M2 => floats(|[code]| f16::from_bits(u16::from(code) << 8).to_f32()),
        Dtype::F8_E4M3 => {
            floats(|[code]| if code & 0x7F == 0x7F { f32::NAN } else { small_float(code, 8, 3, 7) })
        }
        Dtype::F8_E4M3FNUZ => {
            floats(|[code]| if code == 0x80 { f32::NAN } else { small_float(code, 8, 3, 8) })
        }
        Dtype::F8_E5M2FNUZ => {
            floats(|[code]| if code == 0x80 { f32::NAN } else { small_float(code, 8, 2, 16) })
        }
        Dtype::F8_E8M0 => {
            floats(|[code]| if code == 0xFF { f32::NAN } else { 2f64.powi(i32::from(code) - 127) as f32 })
        }
        Dtype::F4 => {
            let codes = data.iter().flat_map(|pair| [pair & 0xF, pair >> 4]);
            DynTensor::from_vec(codes.map(|code| small_float(code, 4, 1, 1)).collect(), dims)
        }
        Dtype::C64 => as_is(&[dims, &[2]].concat(), DType::F32),
        Dtype::I8 => each(data, dims, |bytes| i64::from(i8::from_le_bytes(bytes))),
        Dtype::I16 => each(data, dims, |bytes| i64::from(i16::from_le_bytes(bytes))),
        Dtype::I32 => each(data, dims, |bytes| i64::from(i32::from_le_bytes(bytes))),
        Dtype::U16 => each(data, dims, |bytes| u32::from(u16::from_le_bytes(bytes))),
        Dtype::U64 => match data.as_chunks().0.iter().find(|&&bytes| i64::from_le_bytes(bytes) < 0) {
            Some(&bytes) => {
                Err(Error::Invalid(format!("{} is too large for an i64", u64::from_le_bytes(bytes))))
            }
            None => as_is(dims, DType::I64),
        },
        other => match same_type(other) {
            Some(dtype) => as_is(dims, dtype),
            None => Err(Error::Invalid(format!("omega has no element type for {other:?}"))),
        },
    }
}

/// A float of `bits` bits in all, `fraction` of them after the point, read as if every pattern were a number.
fn small_float(code: u8, bits: u8, fraction: u8, bias: i32) -> f32 {
    let magnitude = code & ((1 << (bits - 1)) - 1);
    let (exponent, digits) = (i32::from(magnitude >> fraction), magnitude & ((1 << fraction) - 1));
    let whole = f32::from(digits | u8::from(exponent > 0) << fraction);
    let size = whole * 2f32.powi(exponent.max(1) - bias - i32::from(fraction));
    if code == magnitude { size } else { -size }
}

/// Whether two tensors differ in their sizes or their values. Floats of two types are compared as `f32`.
pub(crate) fn differ(one: &DynTensor, other: &DynTensor) -> bool {
    let are_mixed = one.dtype() != other.dtype() && one.dtype().is_float() && other.dtype().is_float();
    let are_mixed = are_mixed || one.dtype() == DType::Quantized;
    let content = |tensor: &DynTensor| {
        let dtype = if are_mixed { DType::F32 } else { tensor.dtype() };
        (tensor.dims().to_vec(), dtype, tensor.array.cast(dtype).and_then(|array| array.to_bytes()).ok())
    };
    content(one) != content(other)
}
