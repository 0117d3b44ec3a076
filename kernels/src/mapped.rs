//! Files read through the system's page cache.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};

/// The bytes of a file, which the system loads as they are read and may drop again.
///
/// The file must not be cut or overwritten while it is mapped, so omega maps only nameless copies.
#[derive(Debug)]
pub struct Mapped(memmap2::Mmap);

impl Mapped {
    /// Maps the whole of `file`. The bytes start on a page boundary.
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the map is read-only, and the file does not change under it, as the type's docs require.
        unsafe { memmap2::Mmap::map(file) }.map(Self)
    }

    /// Stops counting `range` as this process's memory. Reading it again gives the same bytes.
    pub fn release(&self, range: Range<usize>) {
        let len = self[range.clone()].len();
        #[cfg(unix)]
        // SAFETY: the range was checked, and dropped pages of a read-only file map are read again from the file.
        let _ =
            unsafe { self.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, len) };
        #[cfg(not(unix))]
        let _ = len;
    }
}

impl Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
