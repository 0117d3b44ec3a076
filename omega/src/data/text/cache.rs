//! The files that keep encoded rows. docs/text.md describes them.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{ErrorKind, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytemuck::cast_slice;
use twox_hash::XxHash64;

use super::corpus::Store;
use super::{Corpus, Texts, Tokenizer};
use crate::io::atomic::replace;
use crate::io::snapshot::Snapshot;
use crate::sort::DynSort;
use crate::{Error, Result};

const MAGIC: u64 = u64::from_le_bytes(*b"OMEGAIDS");
const VERSION: u64 = 1;

/// The magic, the version, the key, the number of ids, the number of rows, and a CRC-32 of all that follows.
type Header = [u64; 6];
const HEADER_BYTES: usize = size_of::<Header>();

/// How much of the file is in memory at a time while it is checked.
const CHECKED_BYTES: usize = 1 << 24;

/// A folder of encoded texts, for [`Tokenizer::encode_cached`]. A path converts into one with the default limits.
///
/// When a new file takes it past a limit, those that were used least recently go. Other files are never touched.
#[derive(Clone, Debug)]
#[must_use]
pub struct TokenCache {
    folder: PathBuf,
    max_bytes: u64,
    max_files: usize,
}

impl<P: AsRef<Path>> From<P> for TokenCache {
    fn from(folder: P) -> Self {
        Self::new(folder)
    }
}

impl From<&Self> for TokenCache {
    fn from(cache: &Self) -> Self {
        cache.clone()
    }
}

impl TokenCache {
    /// The cache in `folder`, with at most 64 files and 16 GiB.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self { folder: folder.as_ref().into(), max_bytes: 16 << 30, max_files: 64 }
    }

    /// Keeps at most this many bytes. The newest file stays whatever its size.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: bytes, ..self }
    }

    /// Keeps at most this many files, and at least the newest.
    pub fn max_files(self, count: usize) -> Self {
        Self { max_files: count, ..self }
    }

    /// Removes the cache's files, and gives their size in bytes. A [`Corpus`] that is open keeps its ids.
    pub fn clear(&self) -> Result<u64> {
        let remove = |(path, size): (PathBuf, u64)| match fs::remove_file(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::io(&path, cause)),
            _ => Ok(size),
        };
        self.files().into_iter().map(remove).sum()
    }

    pub(super) fn open_or_build(&self, tokenizer: &Tokenizer, texts: &dyn Texts) -> Result<Corpus> {
        let mut hasher = XxHash64::with_seed(tokenizer.fingerprint());
        texts.visit(&mut |rows| {
            hash_rows(&mut hasher, rows);
            Ok(())
        })?;
        let key = hasher.finish();
        let path = self.folder.join(format!("{key:016x}.ids"));
        if let Some(cached) = Cached::open(&path, key) {
            // A cache that cannot be written still serves.
            let _ =
                File::options().write(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
            return Ok(Corpus::new(Arc::new(cached), Some(tokenizer), true));
        }
        build(tokenizer, texts, &path, key)?;
        let built = Cached::open(&path, key);
        let built =
            built.ok_or_else(|| Error::format(&path, "the cache that was just written cannot be read"))?;
        self.evict(&path, built.bytes.len() as u64);
        Ok(Corpus::new(Arc::new(built), Some(tokenizer), false))
    }

    fn evict(&self, newest: &Path, mut bytes: u64) {
        for (count, (path, size)) in (2..).zip(self.files().into_iter().filter(|(path, _)| path != newest)) {
            bytes += size;
            if count > self.max_files || bytes > self.max_bytes {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Each with its size, the most recently used first.
    fn files(&self) -> Vec<(PathBuf, u64)> {
        let own = |path: PathBuf| {
            let key = path.file_name()?.to_str()?.strip_suffix(".ids").filter(|key| key.len() == 16)?;
            u64::from_str_radix(key, 16).ok()?;
            let (mut file, mut magic) = (File::open(&path).ok()?, [0; 8]);
            let about = file.read_exact(&mut magic).and_then(|()| file.metadata()).ok()?;
            (magic == MAGIC.to_le_bytes()).then(|| (Reverse(about.modified().ok()), path, about.len()))
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.filter_map(|entry| own(entry.path())).collect();
        files.dyn_sort_by(Ord::cmp);
        files.into_iter().map(|(_, path, size)| (path, size)).collect()
    }
}

fn hash_rows(hasher: &mut XxHash64, rows: &[&str]) {
    for row in rows {
        hasher.write(row.as_bytes());
        // No UTF-8 text holds this byte.
        hasher.write(&[0xff]);
    }
}

fn build(tokenizer: &Tokenizer, texts: &dyn Texts, path: &Path, key: u64) -> Result<()> {
    let failed = |cause| Error::io(path, cause);
    replace(path, |file| {
        file.write_all(&[0; HEADER_BYTES]).map_err(failed)?;
        let mut checksum = crc32fast::Hasher::new();
        let mut write = |bytes: &[u8]| {
            checksum.update(bytes);
            file.write_all(bytes).map_err(failed)
        };
        let (mut hasher, mut ends, mut count) = (XxHash64::with_seed(tokenizer.fingerprint()), Vec::new(), 0);
        texts.visit(&mut |rows| {
            hash_rows(&mut hasher, rows);
            let encoded = tokenizer.encode_block(rows, ends.len())?;
            for ids in &encoded {
                count += ids.len() as u64;
                ends.push(count);
            }
            write(cast_slice(&encoded.concat()))
        })?;
        if hasher.finish() != key {
            return Err(Error::Invalid("the text changed while it was being encoded".into()));
        }
        write(&[0; 4][..count as usize % 2 * 4])?;
        write(cast_slice(&ends))?;
        let header: Header = [MAGIC, VERSION, key, count, ends.len() as u64, checksum.finalize().into()];
        file.rewind().and_then(|()| file.write_all(cast_slice(&header))).map_err(failed)
    })
}

struct Cached {
    bytes: Snapshot,
    ids: Range<usize>,
}

impl Cached {
    /// `None` for a file that is missing, of another version, for other data, or damaged.
    fn open(path: &Path, key: u64) -> Option<Self> {
        let bytes = Snapshot::of(&File::open(path).ok()?, path).ok()?;
        let [magic, version, found_key, count, rows, checksum]: Header =
            bytemuck::pod_read_unaligned(bytes.get(..HEADER_BYTES)?);
        let len = count.div_ceil(2).checked_add(rows)?.checked_mul(8)?;
        if (magic, version, found_key, len) != (MAGIC, VERSION, key, (bytes.len() - HEADER_BYTES) as u64) {
            return None;
        }
        let mut found_checksum = crc32fast::Hasher::new();
        for start in (0..bytes.len()).step_by(CHECKED_BYTES) {
            let end = bytes.len().min(start + CHECKED_BYTES);
            found_checksum.update(&bytes[start.max(HEADER_BYTES)..end]);
            bytes.release(start..end);
        }
        let cached = Self { bytes, ids: HEADER_BYTES..HEADER_BYTES + count as usize * 4 };
        let ends_fit = cached.ends().last().copied().unwrap_or(0) == count;
        (u64::from(found_checksum.finalize()) == checksum && ends_fit).then_some(cached)
    }
}

impl Store for Cached {
    fn ids(&self) -> &[u32] {
        cast_slice(&self.bytes[self.ids.clone()])
    }

    fn ends(&self) -> &[u64] {
        cast_slice(&self.bytes[self.ids.end.next_multiple_of(8)..])
    }
}
