//! Named tensors in a safetensors file.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use omega_kernels::Array;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::write_file;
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
    save(path.as_ref(), tensors.into_iter().collect())
}

fn save(path: &Path, tensors: Vec<(&String, &DynTensor)>) -> Result<()> {
    let refuse = |error: SafeTensorError| Error::format(path, format!("cannot be written: {error}"));
    let contents =
        tensors.iter().map(|(_, tensor)| tensor.array.to_bytes()).collect::<Result<Vec<_>, _>>()?;
    let mut views = BTreeMap::new();
    for ((name, tensor), bytes) in tensors.into_iter().zip(&contents) {
        let Some(&(_, stored)) = TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
            return Err(Error::format(
                path,
                format!("`{name}` holds {}, which cannot be stored", tensor.dtype()),
            ));
        };
        let view = TensorView::new(stored, tensor.dims().to_vec(), bytes).map_err(refuse)?;
        if name == "__metadata__" || views.insert(name, view).is_some() {
            return Err(Error::format(path, format!("cannot be written: the name `{name}` is taken")));
        }
    }
    write_file(path, safetensors::serialize(views, None).map_err(refuse)?)
}

/// Reads every tensor of a safetensors file onto the CPU. `f16` is widened to `f32`.
pub fn load_tensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, DynTensor>> {
    load(path.as_ref())
}

fn load(path: &Path) -> Result<BTreeMap<String, DynTensor>> {
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let file =
        SafeTensors::deserialize(&bytes).map_err(|error| Error::format(path, explain(&error, &bytes)))?;
    let named = |(name, view): (&str, TensorView<'_>)| match decode(&view) {
        Ok(tensor) => Ok((name.to_owned(), tensor)),
        Err(error) => Err(Error::format(path, format!("`{name}`: {error}"))),
    };
    file.iter().map(named).collect()
}

fn decode(view: &TensorView<'_>) -> Result<DynTensor> {
    if view.dtype() == Dtype::F16 {
        let halves = view.data().as_chunks().0.iter();
        return DynTensor::from_vec(
            halves.map(|&pair| half::f16::from_le_bytes(pair).to_f32()).collect(),
            view.shape(),
        );
    }
    let Some(&(dtype, _)) = TYPES.iter().find(|(_, stored)| *stored == view.dtype()) else {
        return Err(Error::Invalid(format!("omega has no element type for {:?}", view.dtype())));
    };
    Ok(DynTensor::from_array(Array::from_bytes(view.data(), view.shape(), dtype, Device::CPU)?))
}

fn explain(error: &SafeTensorError, bytes: &[u8]) -> String {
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
