//! Writes that a crash or a full disk cannot leave half done.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tempfile::NamedTempFile;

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
    let failed = |cause| Error::io(path, cause);
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file() && !old.is_dir()) {
        // A rename would put a plain file in the place of a pipe or a device.
        let file = File::options().write(true).open(path).map_err(failed)?;
        let mut writer = BufWriter::new(&file);
        return write(&mut writer).and_then(|written| writer.flush().map(|()| written).map_err(failed));
    }
    let temporary = temporary_in(folder).map_err(failed)?;
    if let Some(old) = old.filter(|old| cfg!(unix) && old.is_file()) {
        // Some file systems have no permissions to set.
        let _ = temporary.as_file().set_permissions(old.permissions());
    }
    let mut writer = BufWriter::new(temporary.as_file());
    let written = write(&mut writer)?;
    writer.into_inner().map_err(|error| failed(error.into_error()))?;
    commit(temporary, folder, path).map_err(failed)?;
    Ok(written)
}

/// A new file, locked for as long as its writer lives.
fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    sweep_once(folder);
    loop {
        // `create_new` gives the usual permissions, where a plain temporary file would be private.
        let file = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(SUFFIX)
            .make_in(folder, |at| File::create_new(at))?;
        // Where a file system has no locks, nothing is swept either. Another process may have swept before the lock.
        let _ = file.as_file().lock();
        if file.path().exists() {
            return Ok(file);
        }
    }
}

fn commit(temporary: NamedTempFile, folder: &Path, path: &Path) -> io::Result<()> {
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    // The rename itself lasts only once the folder is synced, which Windows does not offer.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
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
