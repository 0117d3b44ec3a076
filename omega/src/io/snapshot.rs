//! A file's bytes for good. A map of the file itself would change with it, and kill the process if it were cut.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use omega_kernels::Mapped;

/// Bytes that no other program can reach.
pub(crate) enum Snapshot {
    Held(Arc<Vec<u8>>),
    Mapped(Mapped),
}

impl Snapshot {
    /// Maps a nameless copy of `file`, beside its `path` if possible, where some file systems can share its blocks.
    /// With no space for a copy, it reads the file into memory.
    pub fn of(mut file: &File, path: &Path) -> io::Result<Self> {
        let mut copy_in = |folder: &Path| {
            let mut copy = tempfile::tempfile_in(folder)?;
            file.rewind()?;
            io::copy(&mut file, &mut copy)?;
            Mapped::new(&copy)
        };
        let beside = path.canonicalize().and_then(|full| copy_in(full.parent().unwrap_or(&full)));
        if let Ok(map) = beside.or_else(|_| copy_in(&std::env::temp_dir())) {
            return Ok(Self::Mapped(map));
        }
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(Self::Held(Arc::new(bytes)))
    }

    /// Stops counting `range` as this process's memory, if it can be read again.
    pub fn release(&self, range: Range<usize>) {
        if let Self::Mapped(file) = self {
            file.release(range);
        }
    }
}

impl Deref for Snapshot {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Held(bytes) => bytes,
            Self::Mapped(file) => file,
        }
    }
}
