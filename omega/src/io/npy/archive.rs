//! `.npz`: a zip archive of `.npy` files.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipArchiveEntryWayfinder};

use super::{converted, explain, invalid, read};
use crate::{DynTensor, Element, Error, Result, Shape, Tensor};

/// An open `.npz` file, as `numpy.savez` and `numpy.savez_compressed` write. Each array is read when it is asked for.
pub struct Npz {
    path: PathBuf,
    archive: ZipArchive<FileReader>,
    entries: Vec<Entry>,
}

struct Entry {
    name: String,
    method: CompressionMethod,
    place: ZipArchiveEntryWayfinder,
}

impl Npz {
    /// Reads the archive's list of arrays.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
        Self::list(path, file)
            .map_err(|error| Error::format(path, format!("not a whole .npz archive: {error}")))
    }

    fn list(path: &Path, file: File) -> Result<Self, rawzip::Error> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipArchive::from_file(file, &mut buffer)?;
        let (mut listing, mut entries) = (archive.entries(&mut buffer), Vec::new());
        while let Some(entry) = listing.next_entry()? {
            if let Some(name) = String::from_utf8_lossy(entry.file_path().as_bytes()).strip_suffix(".npy") {
                entries.push(Entry {
                    name: name.into(),
                    method: entry.compression_method(),
                    place: entry.wayfinder(),
                });
            }
        }
        Ok(Self { path: path.into(), archive, entries })
    }

    /// The arrays' names, in the archive's order.
    pub fn names(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry.name.as_str()).collect()
    }

    /// One array, as [`read_npy`](super::read_npy) would give it.
    pub fn get<S: Shape, E: Element>(&self, name: &str) -> Result<Tensor<S, E>> {
        let typed = converted(self.get_dyn(name)?, E::DTYPE).and_then(DynTensor::into_typed);
        typed.map_err(|error| Error::format(&self.path, format!("`{name}`: {error}")))
    }

    /// One array, as [`read_npy_dyn`](super::read_npy_dyn) would give it.
    pub fn get_dyn(&self, name: &str) -> Result<DynTensor> {
        let missing = || Error::format(&self.path, format!("there is no `{name}`, only {:?}", self.names()));
        let entry = self.entries.iter().rfind(|entry| entry.name == name).ok_or_else(missing)?;
        self.unpack(entry).map_err(|cause| explain(&self.path, &format!("`{name}`: "), cause))
    }

    fn unpack(&self, entry: &Entry) -> io::Result<DynTensor> {
        let packed = self.archive.get_entry(entry.place).map_err(|error| invalid(error.to_string()))?;
        let bytes: Box<dyn Read> = match entry.method {
            CompressionMethod::STORE => Box::new(packed.reader()),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(packed.reader())),
            other => return Err(invalid(format!("it is packed with {other:?}, not stored or deflated"))),
        };
        read(&mut packed.verifying_reader(bytes))
    }
}

impl fmt::Debug for Npz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Npz({:?})", self.names())
    }
}
