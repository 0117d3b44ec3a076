//! One process at a time in a folder of checkpoints.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, ThreadId};

use crate::{Error, Result};

/// The system drops the lock when the process ends, so a file that a killed run leaves behind is harmless.
#[derive(Debug)]
pub(super) struct FolderLock {
    file: File,
    path: PathBuf,
    thread: ThreadId,
}

/// A thread may open its own folder again, since it cannot be in two runs at once.
static HELD: Mutex<Vec<Weak<FolderLock>>> = Mutex::new(Vec::new());

impl FolderLock {
    /// Makes the folder if it is missing.
    pub fn take(folder: &Path) -> Result<Arc<Self>> {
        let made = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let path = made.map_err(|cause| Error::io(folder, cause))?.join(".lock");
        let (thread, mut held) =
            (thread::current().id(), HELD.lock().unwrap_or_else(PoisonError::into_inner));
        held.retain(|lock| lock.strong_count() > 0);
        if let Some(own) =
            held.iter().filter_map(Weak::upgrade).find(|lock| (&lock.path, lock.thread) == (&path, thread))
        {
            return Ok(own);
        }
        let file = loop {
            let file = File::options().append(true).create(true).open(&path);
            let file = file.map_err(|cause| Error::io(&path, cause))?;
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                return Err(Error::Invalid(format!(
                    "{}: another run is using this folder of checkpoints, and holds its lock; stop that run, or give \
                     this one a folder of its own",
                    folder.display()
                )));
            }
            if is_linked(&file) {
                break file;
            }
        };
        let lock = Arc::new(Self { file, path, thread });
        held.push(Arc::downgrade(&lock));
        Ok(lock)
    }
}

/// The last holder may have removed the file between its opening and its locking.
fn is_linked(file: &File) -> bool {
    #[cfg(unix)]
    return file.metadata().map_or(true, |about| std::os::unix::fs::MetadataExt::nlink(&about) > 0);
    #[cfg(not(unix))]
    return file.metadata().is_ok();
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = self.file.unlock();
    }
}
