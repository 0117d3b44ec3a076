//! Writes that a crash or a full disk cannot leave half done.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::{Error, Result};

const PREFIX: &str = ".omega-";
const SUFFIX: &str = ".partial";

/// Writes a file so that an old one stays whole until the new one is. Missing folders are made.
pub fn write_file(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let path = path.as_ref();
    replace(path, |file| file.write_all(contents.as_ref()).map_err(|cause| Error::io(path, cause)))
}

/// Lets `write` fill a temporary file beside `path`, syncs it, and renames it. Missing folders are made.
///
/// The new file gets the old one's permissions, so that a private file stays private.
pub(crate) fn replace<T>(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
    let (mut write, mut written) = (Some(write), None);
    replace_with(path, &mut |file| {
        written = write.take().map(|write| write(file)).transpose()?;
        Ok(())
    })?;
    Ok(written.expect("the file was written"))
}

/// Not generic, so that it is compiled once.
fn replace_with(path: &Path, write: &mut dyn FnMut(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let failed = |cause| Error::io(path, cause);
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file() && !old.is_dir()) {
        // A rename would put a plain file in the place of a pipe or a device.
        let file = File::options().write(true).open(path).map_err(failed)?;
        let mut writer = BufWriter::new(&file);
        return write(&mut writer).and_then(|()| writer.flush().map_err(failed));
    }
    let temporary = Temporary::new_in(folder).map_err(failed)?;
    if let Some(old) = old.filter(|old| cfg!(unix) && old.is_file()) {
        // Some file systems have no permissions to set.
        let _ = temporary.file.set_permissions(old.permissions());
    }
    let mut writer = BufWriter::new(&temporary.file);
    write(&mut writer)?;
    writer.into_inner().map_err(|error| failed(error.into_error()))?;
    temporary.commit(folder, path).map_err(failed)
}

/// A new file, locked for as long as its writer lives, and removed unless it is committed.
///
/// The `tempfile` crate would add a twentieth to the core's build time.
struct Temporary {
    file: File,
    path: Option<PathBuf>,
}

impl Temporary {
    fn new_in(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        sweep_once(folder);
        // The working folder may change before the commit.
        let folder = std::path::absolute(folder)?;
        loop {
            let path = folder.join(format!("{PREFIX}{:016x}{SUFFIX}", RandomState::new().hash_one(())));
            let file = match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                created => created?,
            };
            // Where a file system has no locks, nothing is swept either. Another process may have swept before the lock.
            let _ = file.lock();
            if path.exists() {
                return Ok(Self { file, path: Some(path) });
            }
        }
    }

    fn commit(mut self, folder: &Path, path: &Path) -> io::Result<()> {
        self.file.sync_all()?;
        fs::rename(self.path.as_ref().expect("only this takes the path"), path)?;
        self.path = None;
        // The rename itself lasts only once the folder is synced, which Windows does not offer.
        if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = fs::remove_file(path);
        }
    }
}

/// Removes the temporary files of killed writers, which are those that nobody has locked.
fn sweep_once(folder: &Path) {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if !SWEPT.lock().unwrap_or_else(PoisonError::into_inner).insert(folder.into()) {
        return;
    }
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
