//! A file's bytes, which another program may overwrite or cut at any time. So the file itself is never mapped.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rawzip::{FileReader, ReaderAt};
use rayon::prelude::*;

use crate::io::snapshot::Snapshot;
use crate::{Error, Result};

/// A file up to this size is read at once.
pub(super) const SMALL: usize = 1 << 22;
/// Each thread reads this much of a window at a time.
const PIECE: usize = 1 << 19;

/// What a write to a file changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp(u64, Option<SystemTime>);

impl Stamp {
    fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|about| Self(about.len(), about.modified().ok()))
    }
}

#[derive(Clone)]
pub(super) enum Source {
    /// A small file, a pipe, or text made from a file.
    Held(Arc<Vec<u8>>),
    Open(Arc<OpenFile>),
}

pub(super) struct OpenFile {
    file: File,
    reader: FileReader,
    pub stamp: Stamp,
}

fn changed(path: &Path) -> Error {
    Error::format(path, "the file changed while it was being read. Read it again once it is whole")
}

impl From<Vec<u8>> for Source {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Held(Arc::new(bytes))
    }
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let (mut file, mut bytes) = (File::open(path)?, Vec::new());
            let (stamp, is_file) = (Stamp::of(&file)?, file.metadata()?.is_file());
            if is_file && stamp.0 > SMALL as u64 {
                let reader = file.try_clone()?.into();
                return Ok(Some(Self::Open(Arc::new(OpenFile { file, reader, stamp }))));
            }
            file.read_to_end(&mut bytes)?;
            Ok((!is_file || Stamp::of(&file)? == stamp).then(|| bytes.into()))
        };
        open().map_err(|cause| Error::io(path, cause))?.ok_or_else(|| changed(path))
    }

    /// The outcome of reading this, unless the file has changed since it was opened. That explains any other error.
    pub fn checked<T>(&self, path: &Path, outcome: Result<T>) -> Result<T> {
        match self {
            Self::Open(open) if Stamp::of(&open.file).ok() != Some(open.stamp) => Err(changed(path)),
            _ => outcome,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Held(bytes) => bytes.len(),
            Self::Open(open) => open.stamp.0 as usize,
        }
    }

    pub fn read_at(&self, at: usize, into: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Held(bytes) => bytes.get(at..).unwrap_or_default().read_exact(into),
            Self::Open(open) => open.reader.read_exact_at(into, at as u64),
        }
    }

    pub fn has_at(&self, at: usize, bytes: &[u8]) -> bool {
        let mut found = vec![0; bytes.len()];
        self.read_at(at, &mut found).is_ok() && found == bytes
    }

    pub fn whole(&self) -> io::Result<Arc<Vec<u8>>> {
        if let Self::Held(bytes) = self {
            return Ok(Arc::clone(bytes));
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.len())?;
        bytes.resize(self.len(), 0);
        self.read_at(0, &mut bytes).map(|()| Arc::new(bytes))
    }

    /// The bytes as they are now, for good.
    pub fn snapshot(&self, path: &Path) -> Result<Snapshot> {
        let taken = match self {
            Self::Held(bytes) => Ok(Snapshot::Held(Arc::clone(bytes))),
            Self::Open(open) => Snapshot::of(&open.file, path),
        };
        self.checked(path, taken.map_err(|cause| Error::io(path, cause)))
    }
}

/// A part of a source that moves along it.
pub(super) struct Window<'a> {
    source: &'a Source,
    buffer: Vec<u8>,
    held: Range<usize>,
}

impl<'a> Window<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, buffer: Vec::new(), held: 0..0 }
    }

    /// At least `least` bytes from `at` on, or all that are left, and whether they are the last.
    pub fn at(&mut self, at: usize, least: usize) -> io::Result<(&[u8], bool)> {
        let source = self.source;
        if let Source::Held(bytes) = source {
            return Ok((&bytes[at..], true));
        }
        let end = source.len().min(at + least);
        if at < self.held.start || end > self.held.end {
            self.held = 0..0;
            self.buffer.resize(end - at, 0);
            let pieces = self.buffer.par_chunks_mut(PIECE).enumerate();
            pieces.try_for_each(|(index, piece)| source.read_at(at + index * PIECE, piece))?;
            self.held = at..end;
        }
        Ok((&self.buffer[at - self.held.start..], self.held.end == source.len()))
    }
}
