//! Named tensors in a safetensors file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::path::Path;

use omega_kernels::Array;
use safetensors::tensor::{Metadata, TensorInfo, TensorView};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::atomic;
use super::half::{small_float, widen};
use crate::{DType, Device, DynTensor, Element, Error, Result};

const TYPES: [(DType, Dtype); 7] = [
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Bf16, Dtype::BF16),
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
///
/// The metadata is one entry at most, since several would come in an order that changes from run to run.
pub(crate) fn encode(
    path: &Path,
    tensors: Vec<(&String, &DynTensor)>,
    metadata: Option<(&str, &str)>,
    write: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let refuse = |problem: &dyn Display| Error::format(path, format!("cannot be written: {problem}"));
    let (mut ordered, mut names) = (Vec::new(), BTreeSet::from(["__metadata__"]));
    for (name, tensor) in tensors {
        let Some(&(_, stored)) = TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
            return Err(refuse(&format!("`{name}` holds {}", tensor.dtype())));
        };
        if !names.insert(name) {
            return Err(refuse(&format!("the name `{name}` is taken")));
        }
        ordered.push((stored, name, tensor));
    }
    // The widest types first, so that every tensor is aligned.
    ordered.sort_by_key(|&(stored, name, _)| (Reverse(stored), name));
    let mut end = 0;
    let entries = ordered.iter().map(|&(dtype, name, tensor)| {
        let start = end;
        end += tensor.len() * dtype.bitsize() / 8;
        (name.clone(), TensorInfo { dtype, shape: tensor.dims().to_vec(), data_offsets: (start, end) })
    });
    let metadata = metadata.map(|(key, value)| [(key.to_owned(), value.to_owned())].into());
    let header = Metadata::new(metadata, entries.collect()).map_err(|error| refuse(&error))?;
    let mut header = serde_json::to_vec(&header).map_err(|error| refuse(&error))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    write(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())?;
    ordered.iter().try_for_each(|(_, _, tensor)| write(&tensor.array.to_bytes()?))
}

/// Reads every tensor of a safetensors file onto the CPU.
///
/// A type that omega lacks is widened exactly: smaller floats to `f32`, `u16` to `u32` and other integers to `i64`.
/// A complex tensor gets a last axis of two `f32`.
pub fn load_tensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, DynTensor>> {
    load(path.as_ref())
}

fn load(path: &Path) -> Result<BTreeMap<String, DynTensor>> {
    decode_all(path, &fs::read(path).map_err(|cause| Error::io(path, cause))?)
}

/// The tensors in `bytes`, which errors will say are from `path`.
pub(crate) fn decode_all(path: &Path, bytes: &[u8]) -> Result<BTreeMap<String, DynTensor>> {
    let file =
        SafeTensors::deserialize(bytes).map_err(|error| Error::format(path, explain(&error, bytes)))?;
    let named = |(name, view): (&str, TensorView<'_>)| match decode(&view) {
        Ok(tensor) => Ok((name.to_owned(), tensor)),
        Err(error) => Err(Error::format(path, format!("`{name}`: {error}"))),
    };
    file.iter().map(named).collect()
}

pub(crate) fn decode(view: &TensorView<'_>) -> Result<DynTensor> {
    fn each<const N: usize, E: Element>(view: &TensorView<'_>, value: fn([u8; N]) -> E) -> Result<DynTensor> {
        DynTensor::from_vec(
            view.data().as_chunks().0.iter().map(|&bytes| value(bytes)).collect(),
            view.shape(),
        )
    }
    let (data, dims) = (view.data(), view.shape());
    let as_is =
        |dims: &[usize], dtype| Ok(DynTensor::from_array(Array::from_bytes(data, dims, dtype, Device::CPU)?));
    match view.dtype() {
        Dtype::F16 => each(view, widen),
        Dtype::F8_E5M2 => each(view, |[code]| widen([0, code])),
        Dtype::F8_E4M3 => {
            each(view, |[code]| if code & 0x7F == 0x7F { f32::NAN } else { small_float(code, 8, 3, 7) })
        }
        Dtype::F8_E4M3FNUZ => {
            each(view, |[code]| if code == 0x80 { f32::NAN } else { small_float(code, 8, 3, 8) })
        }
        Dtype::F8_E5M2FNUZ => {
            each(view, |[code]| if code == 0x80 { f32::NAN } else { small_float(code, 8, 2, 16) })
        }
        Dtype::F8_E8M0 => {
            each(view, |[code]| if code == 0xFF { f32::NAN } else { 2f64.powi(i32::from(code) - 127) as f32 })
        }
        Dtype::F4 => {
            let codes = data.iter().flat_map(|pair| [pair & 0xF, pair >> 4]);
            DynTensor::from_vec(codes.map(|code| small_float(code, 4, 1, 1)).collect(), dims)
        }
        Dtype::C64 => as_is(&[dims, &[2]].concat(), DType::F32),
        Dtype::I8 => each(view, |bytes| i64::from(i8::from_le_bytes(bytes))),
        Dtype::I16 => each(view, |bytes| i64::from(i16::from_le_bytes(bytes))),
        Dtype::I32 => each(view, |bytes| i64::from(i32::from_le_bytes(bytes))),
        Dtype::U16 => each(view, |bytes| u32::from(u16::from_le_bytes(bytes))),
        Dtype::U64 => match data.as_chunks().0.iter().find(|&&bytes| i64::from_le_bytes(bytes) < 0) {
            Some(&bytes) => {
                Err(Error::Invalid(format!("{} is too large for an i64", u64::from_le_bytes(bytes))))
            }
            None => as_is(dims, DType::I64),
        },
        other => match TYPES.iter().find(|(_, stored)| *stored == other) {
            Some(&(dtype, _)) => as_is(dims, dtype),
            None => Err(Error::Invalid(format!("omega has no element type for {other:?}"))),
        },
    }
}

/// Whether `value` can stand in for a tensor of `dtype`: any float for a float, and integers if each of them fits.
pub(crate) fn converts(value: &DynTensor, dtype: DType) -> bool {
    let own = value.dtype();
    if own == dtype || own.is_float() || dtype.is_float() {
        return own.is_float() == dtype.is_float();
    }
    let range = match dtype {
        DType::Bool => 0..=1,
        DType::U8 => 0..=u8::MAX.into(),
        DType::U32 => 0..=u32::MAX.into(),
        _ => return true,
    };
    value.cast(DType::I64).to_vec::<i64>().iter().all(|number| range.contains(number))
}

pub(crate) fn differ(one: &DynTensor, other: &DynTensor) -> bool {
    let content = |tensor: &DynTensor| (tensor.dims().to_vec(), tensor.dtype(), tensor.array.to_bytes().ok());
    !std::ptr::eq(one, other) && content(one) != content(other)
}

pub(crate) fn explain(error: &SafeTensorError, bytes: &[u8]) -> String {
    let size = bytes.len();
    match error {
        _ if bytes.starts_with(b"PK\x03\x04") => {
            "this is a zip archive, as `torch.save` writes; write safetensors with `safetensors.torch.save_file`".into()
        }
        _ if bytes.starts_with(b"version https://git-lfs") => "this is a Git LFS pointer; fetch the file with `git lfs pull`".into(),
        SafeTensorError::HeaderTooSmall | SafeTensorError::HeaderTooLarge | SafeTensorError::InvalidHeaderLength => {
            format!("the file is cut off or is not safetensors: its {size} bytes cannot hold the header that it claims")
        }
        SafeTensorError::MetadataIncompleteBuffer => {
            format!("the file is cut off or has extra bytes: its tensors do not end at its {size} bytes")
        }
        other => format!("not a valid safetensors file: {other}"),
    }
}
