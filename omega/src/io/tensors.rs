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
use crate::{DType, Device, DynTensor, Error, Result};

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

/// Reads every tensor of a safetensors file onto the CPU. `f16` is widened to `f32`.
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
    if view.dtype() == Dtype::F16 {
        let halves = view.data().as_chunks().0.iter();
        return DynTensor::from_vec(halves.map(|&pair| super::half::widen(pair)).collect(), view.shape());
    }
    let Some(&(dtype, _)) = TYPES.iter().find(|(_, stored)| *stored == view.dtype()) else {
        return Err(Error::Invalid(format!("omega has no element type for {:?}", view.dtype())));
    };
    Ok(DynTensor::from_array(Array::from_bytes(view.data(), view.shape(), dtype, Device::CPU)?))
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
