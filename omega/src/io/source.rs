//! Where named tensors come from: safetensors in files, in bytes or from a reader, or tensors in memory.
//!
//! A file is read one tensor at a time, straight into that tensor's memory. It is never mapped, so nothing that
//! happens to it can change a tensor or kill the process.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use omega_kernels::Array;

use super::header::{Header, TensorInfo};
use super::tensors::{decode, differ, same_type};
use super::text::printable;
use crate::sort::DynSort;
use crate::{DType, DynTensor, Error, Result};

/// The format's own limit.
const MOST_HEADER_BYTES: u64 = 100_000_000;

/// How much of two tensors in files is compared at a time.
const COMPARED_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct Source {
    /// What errors call it, unless it is tensors in memory.
    pub path: Option<PathBuf>,
    pub entries: Vec<Entry>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// A tied tensor has several.
    pub names: Vec<String>,
    values: Values,
}

#[derive(Clone)]
enum Values {
    InMemory(DynTensor),
    InFile(InFile),
    Lazy { dims: Vec<usize>, dtype: DType, read: Arc<dyn Fn() -> Result<DynTensor> + Send + Sync> },
}

/// A tensor that has not been read yet, of a type that needs no conversion.
#[derive(Clone)]
struct InFile {
    file: Arc<OpenFile>,
    start: u64,
    dims: Vec<usize>,
    dtype: DType,
}

pub(crate) struct OpenFile {
    path: PathBuf,
    file: Mutex<File>,
    /// Its length and time of change when it was opened.
    stamp: (u64, Option<SystemTime>),
}

impl Source {
    pub fn from_tensors(tensors: impl IntoIterator<Item = (Vec<String>, DynTensor)>) -> Self {
        let entry = |(names, tensor)| Entry { names, values: Values::InMemory(tensor) };
        Self { path: None, entries: tensors.into_iter().map(entry).collect() }
    }

    /// Reads the header, and leaves the tensors for [`Entry::read`].
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io(path, cause);
        let mut file = File::open(path).map_err(failed)?;
        if !file.metadata().map_err(failed)?.is_file() {
            return Self::from_reader(path, &mut file, None);
        }
        let opened = OpenFile::new(path, file.try_clone().map_err(failed)?)?;
        let (data_start, header) = read_header(path, &mut file, Some(opened.len()))?;
        let file = Arc::new(opened);
        Self::from_header(path, &header, &mut |info| {
            let (start, end) = info.data_offsets;
            let (start, len) = (data_start + start as u64, end - start);
            if let Some(dtype) = same_type(info.dtype).filter(|_| len > 0) {
                return Ok(Values::InFile(InFile {
                    file: Arc::clone(&file),
                    start,
                    dims: info.shape.clone(),
                    dtype,
                }));
            }
            let bytes = Array::from_fill(&[len], DType::U8, &mut |bytes| file.read_at(start, bytes))?;
            decode(info.dtype, &info.shape, &bytes.to_bytes()?).map(Values::InMemory)
        })
    }

    /// Several files as one source, which errors call `path`.
    pub fn open_shards(path: &Path, shards: &[PathBuf]) -> Result<Self> {
        let mut entries = Vec::new();
        for shard in shards {
            entries.extend(Self::open(shard)?.entries);
        }
        entries.dyn_sort_by(|a, b| a.names.cmp(&b.names));
        Ok(Self { path: Some(path.into()), entries })
    }

    pub fn from_bytes(path: &Path, mut bytes: &[u8]) -> Result<Self> {
        let len = bytes.len() as u64;
        Self::from_reader(path, &mut bytes, Some(len))
    }

    /// Reads every tensor, and nothing after the last. `len` is the size of the whole, if that is known.
    pub fn from_reader(path: &Path, reader: &mut dyn Read, len: Option<u64>) -> Result<Self> {
        let (_, header) = read_header(path, reader, len)?;
        let mut bytes = Vec::new();
        Self::from_header(path, &header, &mut |info| {
            let wanted = info.data_offsets.1 - info.data_offsets.0;
            if let Some(dtype) = same_type(info.dtype).filter(|_| len.is_some()) {
                let fill =
                    &mut |bytes: &mut [u8]| reader.read_exact(bytes).map_err(|cause| Error::io(path, cause));
                return Ok(Values::InMemory(DynTensor::from_array(Array::from_fill(
                    &info.shape,
                    dtype,
                    fill,
                )?)));
            }
            bytes.clear();
            if !read_more(path, reader, wanted as u64, &mut bytes)? {
                return Err(Error::Invalid(format!(
                    "the data is cut off after {} of its {wanted} bytes",
                    bytes.len()
                )));
            }
            decode(info.dtype, &info.shape, &bytes).map(Values::InMemory)
        })
    }

    /// Calls `values` for each tensor, in the order of their data.
    fn from_header(
        path: &Path,
        header: &Header,
        values: &mut dyn FnMut(&TensorInfo) -> Result<Values>,
    ) -> Result<Self> {
        let mut entries = Vec::new();
        for info in &header.tensors {
            let name = info.name.clone();
            let values = values(info).map_err(|error| match error {
                Error::Invalid(problem) => Error::format(path, format!("`{name}`: {problem}")),
                other => other,
            })?;
            entries.push(Entry { names: vec![name], values });
        }
        entries.dyn_sort_by(|a, b| a.names.cmp(&b.names));
        super::quantized::restore(&mut entries, &header.metadata)
            .map_err(|problem| Error::format(path, printable(&problem)))?;
        Ok(Self { path: Some(path.into()), entries })
    }

    /// With every tensor read, so that it no longer depends on its files.
    pub fn in_memory(mut self) -> Result<Self> {
        for entry in &mut self.entries {
            entry.values = Values::InMemory(entry.read()?);
        }
        Ok(self)
    }
}

impl Entry {
    /// A tensor that `read` makes when it is needed.
    pub fn lazy(
        name: String,
        dims: Vec<usize>,
        dtype: DType,
        read: impl Fn() -> Result<DynTensor> + Send + Sync + 'static,
    ) -> Self {
        Self { names: vec![name], values: Values::Lazy { dims, dtype, read: Arc::new(read) } }
    }

    pub fn dims(&self) -> &[usize] {
        match &self.values {
            Values::InMemory(tensor) => tensor.raw_dims(),
            Values::InFile(InFile { dims, .. }) | Values::Lazy { dims, .. } => dims,
        }
    }

    pub fn dtype(&self) -> DType {
        match &self.values {
            Values::InMemory(tensor) => tensor.dtype(),
            Values::InFile(InFile { dtype, .. }) | Values::Lazy { dtype, .. } => *dtype,
        }
    }

    pub fn read(&self) -> Result<DynTensor> {
        match &self.values {
            Values::InMemory(tensor) => Ok(DynTensor::from_array(tensor.array.clone())),
            Values::InFile(InFile { file, start, dims, dtype }) => {
                Array::from_fill(dims, *dtype, &mut |bytes| file.read_at(*start, bytes))
                    .map(DynTensor::from_array)
            }
            Values::Lazy { read, .. } => read(),
        }
    }

    /// Whether the two hold the same values. Large tensors in files take no memory for this.
    pub fn equals(&self, other: &Self) -> Result<bool> {
        let (one, other) = match (&self.values, &other.values) {
            _ if std::ptr::eq(self, other) || self.dims() != other.dims() => {
                return Ok(std::ptr::eq(self, other));
            }
            (Values::InFile(one), Values::InFile(other)) if one.dtype == other.dtype => (one, other),
            _ => return Ok(!differ(&self.read()?, &other.read()?)),
        };
        let len = one.dims.iter().product::<usize>() * one.dtype.size();
        let mut chunks = [(); 2].map(|()| vec![0; len.min(COMPARED_BYTES)]);
        for at in (0..len).step_by(COMPARED_BYTES) {
            for (place, chunk) in [one, other].into_iter().zip(&mut chunks) {
                chunk.truncate(len - at);
                place.file.read_at(place.start + at as u64, chunk)?;
            }
            if chunks[0] != chunks[1] {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl OpenFile {
    pub fn new(path: &Path, file: File) -> Result<Self> {
        let stamp = stamp(&file).map_err(|cause| Error::io(path, cause))?;
        Ok(Self { path: path.into(), file: file.into(), stamp })
    }

    pub fn len(&self) -> u64 {
        self.stamp.0
    }

    /// Refuses a file that has changed since it was opened, whose tensors would be from two versions.
    pub fn read_at(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(bytes));
        if stamp(&file).is_ok_and(|now| now != self.stamp) {
            return Err(Error::format(&self.path, "the file changed while it was being read"));
        }
        outcome.map_err(|cause| Error::io(&self.path, cause))
    }
}

fn stamp(file: &File) -> io::Result<(u64, Option<SystemTime>)> {
    file.metadata().map(|about| (about.len(), about.modified().ok()))
}

/// Appends `count` bytes, and says whether there were so many. Memory grows as they arrive, whatever a header claims.
fn read_more(path: &Path, reader: &mut dyn Read, count: u64, bytes: &mut Vec<u8>) -> Result<bool> {
    let got = reader.take(count).read_to_end(bytes).map_err(|cause| Error::io(path, cause))?;
    Ok(got as u64 == count)
}

/// The entry `key` of the metadata in a file's `bytes`.
pub(crate) fn metadata(path: &Path, mut bytes: &[u8], key: &str) -> Result<Option<String>> {
    Ok(read_header(path, &mut bytes, None)?.1.metadata[key].as_str().map(Into::into))
}

/// Where the tensors' data starts, and the header, whose sizes have been checked against `len`.
fn read_header(path: &Path, reader: &mut dyn Read, len: Option<u64>) -> Result<(u64, Header)> {
    let refuse = |problem: String| Err(Error::format(path, problem));
    let mut bytes = Vec::new();
    read_more(path, reader, 8, &mut bytes)?;
    if bytes.starts_with(b"PK\x03\x04") {
        return refuse(
            "this is a zip archive, as `torch.save` writes; write safetensors with `safetensors.torch.save_file`".into(),
        );
    }
    if bytes == b"version " {
        return refuse("this is a Git LFS pointer; fetch the file with `git lfs pull`".into());
    }
    let claimed = bytes.first_chunk().map_or(u64::MAX, |&start| u64::from_le_bytes(start));
    if claimed > MOST_HEADER_BYTES || !read_more(path, reader, claimed, &mut bytes)? {
        let size = len.map_or(String::new(), |len| format!("{len} "));
        return refuse(format!(
            "the file is cut off or is not safetensors: its {size}bytes cannot hold the header that it claims"
        ));
    }
    let header = match Header::parse(&bytes[8..]) {
        Ok(header) => header,
        Err(error) => return refuse(format!("not a valid safetensors file: {error}")),
    };
    let start = bytes.len() as u64;
    match len.filter(|&len| Some(len) != start.checked_add(header.data_len() as u64)) {
        Some(len) => refuse(format!(
            "the file is cut off or has extra bytes: its tensors do not end at its {len} bytes"
        )),
        None => Ok((start, header)),
    }
}
