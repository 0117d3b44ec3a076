//! Fetching one file from the hub into the cache, with the layout and the locks of Hugging Face's own client.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use ring::digest::{Context, SHA256};

use super::client::{About, Client, Failure, persistently};
use super::hub::Repository;
use crate::io::write_file;
use crate::notes::note;
use crate::{Error, Result};

/// A smaller file gets no progress bar.
const SHOWN_BYTES: u64 = 1 << 23;
const CHUNK_BYTES: usize = 1 << 18;

/// The file's path in the cache, or `None` if the hub has no such file.
pub(super) fn download(repository: &Repository, file: &str) -> Result<Option<PathBuf>> {
    let (client, folder) = (Client::new(repository, file), repository.folder());
    let About { commit, etag, size } =
        persistently(|| client.about()).map_err(|problem| repository.error(problem))?;
    // Both become parts of paths.
    let is_name = |name: &String| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    let (commit, etag) = match (commit.filter(is_name), etag) {
        (Some(commit), Some(etag)) if is_name(&etag) => (commit, etag),
        (commit, None) => {
            // Only so that an offline run knows it too. A cache that cannot be written still serves.
            let _ = commit.map(|commit| write_file(folder.join(".no_exist").join(commit).join(file), ""));
            return Ok(None);
        }
        _ => {
            let endpoint = &repository.hub.endpoint;
            return Err(
                repository.error(format!("{endpoint} is no hub: it gives {file} no commit or no ETag"))
            );
        }
    };

    let path = folder.join("snapshots").join(&commit).join(file);
    if !path.exists() {
        let blob = folder.join("blobs").join(&etag);
        let locks = repository.hub.cache.join(".locks").join(folder.file_name().unwrap_or_default());
        let lock =
            lock(&locks.join(format!("{etag}.lock")), file).map_err(|cause| Error::io(&locks, cause))?;
        if !path.exists() && !blob.exists() {
            // Without a lock, no other process may go on with this part.
            let owner = if lock.is_some() { String::new() } else { format!(".{}", std::process::id()) };
            let part = blob.with_file_name(format!("{etag}{owner}.incomplete"));
            let mut transfer =
                Transfer { client, file, commit: &commit, etag: &etag, part: &part, size, furthest: 0 };
            persistently(|| transfer.attempt()).map_err(|problem| repository.error(problem))?;
            fs::rename(&part, &blob).map_err(|cause| Error::io(&blob, cause))?;
        }
        link(&blob, &path, file).map_err(|cause| Error::io(&path, cause))?;
    }
    let reference = folder.join("refs").join(&repository.revision);
    if repository.revision != commit && fs::read_to_string(&reference).ok().as_ref() != Some(&commit) {
        write_file(reference, commit)?;
    }
    Ok(Some(path))
}

/// Waits for as long as another process has the lock. It is `None` on a file system that has no locks.
fn lock(path: &Path, file: &str) -> io::Result<Option<File>> {
    fs::create_dir_all(path.with_file_name(""))?;
    let lock = File::options().append(true).create(true).open(path)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => {
            note(format!("another program is downloading {file}; waiting for it"));
            lock.lock().map(|()| Some(lock))
        }
        Err(TryLockError::Error(_)) => Ok(None),
    }
}

/// Makes `path`, a snapshot's `file`, stand for `blob`.
fn link(blob: &Path, path: &Path, file: &str) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    fs::create_dir_all(path.with_file_name(""))?;
    // A link to a blob that is gone.
    let _ = fs::remove_file(path);
    let relative = Path::new(&"../".repeat(1 + file.split('/').count())).join("blobs");
    let relative = relative.join(blob.file_name().unwrap_or_default());
    #[cfg(unix)]
    let linked = std::os::unix::fs::symlink(relative, path);
    #[cfg(windows)]
    let linked = std::os::windows::fs::symlink_file(relative, path);
    linked.or_else(|_| fs::rename(blob, path))
}

struct Transfer<'a> {
    client: Client<'a>,
    file: &'a str,
    commit: &'a str,
    etag: &'a str,
    /// What has come so far, in this run or an earlier one.
    part: &'a Path,
    size: Option<u64>,
    furthest: u64,
}

impl Transfer<'_> {
    fn attempt(&mut self) -> Result<(), Failure> {
        let (file, part) = (self.file, self.part);
        let unwritable =
            |cause| Failure::Final(format!("cannot download {file} to {}: {cause}", part.display()));
        fs::create_dir_all(part.with_file_name("")).map_err(unwritable)?;
        let had = fs::metadata(part).map_or(0, |about| about.len());
        self.furthest = self.furthest.max(had);
        let (body, start) = self.client.bytes_from(self.commit, had)?;
        let size = self.size.or(body.content_length().map(|rest| start + rest));

        let mut options = File::options();
        options.create(true).write(true).append(start > 0).truncate(start == 0);
        let mut output = options.open(part).map_err(unwritable)?;
        let (mut input, mut chunk, mut done) = (body.into_reader(), vec![0; CHUNK_BYTES], start);
        let bar = progress_bar(file, size.unwrap_or(0)).with_position(start);
        let ending = loop {
            match input.read(&mut chunk) {
                Ok(0) => break Ok(()),
                Ok(count) => {
                    output.write_all(&chunk[..count]).map_err(unwritable)?;
                    done += count as u64;
                    bar.set_position(done);
                }
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => break Err(ureq::Error::from(cause)),
            }
            if size.is_some_and(|size| done > size) {
                break Ok(());
            }
        };
        bar.finish_and_clear();
        output.sync_all().map_err(unwritable)?;

        let size = size.unwrap_or(done + u64::from(ending.is_err()));
        if done > size || (done == size && start > 0 && !self.is_sound().map_err(unwritable)?) {
            fs::remove_file(part).map_err(unwritable)?;
            return Err(Failure::Passing(format!("what came of {file} is not what the hub announced"), None));
        }
        let is_further = done > self.furthest;
        self.furthest = self.furthest.max(done);
        match ending {
            _ if done == size => Ok(()),
            _ if is_further => Err(Failure::Progressed),
            Err(ureq::Error::Timeout(_)) => Err(Failure::Final(self.client.silence())),
            _ => Err(Failure::Passing(
                format!(
                    "the download of {file} was cut off ({done} of {size} bytes came); the next try goes on"
                ),
                None,
            )),
        }
    }

    /// Whether parts that came apart make the file. The ETag of a large one is its SHA-256.
    fn is_sound(&self) -> io::Result<bool> {
        if self.etag.len() != 64 || !self.etag.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(true);
        }
        let (mut input, mut chunk, mut digest) =
            (File::open(self.part)?, vec![0; CHUNK_BYTES], Context::new(&SHA256));
        while let count @ 1.. = input.read(&mut chunk)? {
            digest.update(&chunk[..count]);
        }
        let found: String = digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(found.eq_ignore_ascii_case(self.etag))
    }
}

fn progress_bar(file: &str, total: u64) -> ProgressBar {
    if total < SHOWN_BYTES {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
    ProgressBar::new(total).with_style(style.expect("the template is valid")).with_message(file.to_owned())
}
