//! NumPy's `.npy` files, and the `.npz` archives that hold several.

mod archive;
mod header;
mod values;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

pub use archive::Npz;
use header::Header;

use super::atomic::replace;
use crate::{DType, DynTensor, Element, Error, Result, Shape, Tensor};

/// Reads a `.npy` file that must hold this shape.
///
/// Floats are rounded to a narrower `E`, unless they are too large for it. Any other value is converted only if `E` holds it exactly.
pub fn read_npy<S: Shape, E: Element>(path: impl AsRef<Path>) -> Result<Tensor<S, E>> {
    let typed = converted(read_npy_dyn(&path)?, E::DTYPE).and_then(DynTensor::into_typed);
    typed.map_err(|error| Error::format(path.as_ref(), error.to_string()))
}

/// Reads a `.npy` file of any shape. A type that tensors lack is widened to `f32`, `u32` or `i64`.
pub fn read_npy_dyn(path: impl AsRef<Path>) -> Result<DynTensor> {
    let path = path.as_ref();
    let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
    read(&mut BufReader::new(file)).map_err(|cause| explain(path, "", cause))
}

/// Writes a tensor as a `.npy` file. `bf16`, which NumPy lacks, is written as `f32`.
pub fn write_npy(path: impl AsRef<Path>, tensor: &DynTensor) -> Result<()> {
    fn bytes<E: Element>(tensor: &DynTensor) -> Vec<u8> {
        bytemuck::cast_slice(&tensor.cast(E::DTYPE).to_vec::<E>()).into()
    }
    let (kind, values) = match tensor.dtype() {
        DType::Bool => ("|b1", bytes::<bool>(tensor)),
        DType::U8 => ("|u1", bytes::<u8>(tensor)),
        DType::U32 => ("<u4", bytes::<u32>(tensor)),
        DType::I64 => ("<i8", bytes::<i64>(tensor)),
        DType::F64 => ("<f8", bytes::<f64>(tensor)),
        _ => ("<f4", bytes::<f32>(tensor)),
    };
    let (path, header) = (path.as_ref(), header::bytes(kind, tensor.dims()));
    replace(path, |file| {
        file.write_all(&header).and_then(|()| file.write_all(&values)).map_err(|cause| Error::io(path, cause))
    })
}

fn read(reader: &mut dyn Read) -> io::Result<DynTensor> {
    let mut header = Header::read(reader)?;
    if header.is_fortran {
        header.dims.reverse();
    }
    let tensor = values::read(reader, &header)?;
    // Reading to the end is also what makes an archive compare its checksum.
    if reader.read(&mut [0])? > 0 {
        return Err(invalid("there is more after the array's last value"));
    }
    let reversed: Vec<usize> = (0..tensor.rank()).rev().collect();
    Ok(if header.is_fortran { tensor.permute(&reversed).contiguous() } else { tensor })
}

fn converted(tensor: DynTensor, dtype: DType) -> Result<DynTensor> {
    let other = DynTensor::from_array(tensor.array.cast_unchecked(dtype)?);
    let changed = match tensor.dtype() {
        own if own == dtype => return Ok(other),
        own if own.is_float() && dtype.is_float() => other.is_finite().ne(&tensor.is_finite()),
        own => DynTensor::from_array(other.array.cast_unchecked(own)?).ne(&tensor),
    };
    let changed = changed.to_vec::<bool>();
    let Some(position) = changed.iter().position(|&changed| changed) else { return Ok(other) };
    let value = tensor.reshape(&[tensor.len()]).narrow(0, position, 1).cast(DType::F64).item::<f64>();
    Err(Error::Invalid(format!("the {} value {value} at position {position} is no {dtype}", tensor.dtype())))
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

fn explain(path: &Path, place: &str, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => Error::format(path, format!("{place}the array is cut off")),
        _ if cause.raw_os_error().is_none() => Error::format(path, format!("{place}{cause}")),
        _ => Error::io(path, cause),
    }
}
