//! Fetching one file from the hub into the cache.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::{fs, thread};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, split_id};
use indicatif::{ProgressBar, ProgressStyle};

use super::hub::Repository;
use crate::Result;

/// A smaller file gets no progress bar.
const SHOWN_BYTES: u64 = 1 << 23;

enum News {
    Bytes { done: u64, total: u64 },
    Ended(Result<Option<PathBuf>, String>),
}

struct Watcher {
    news: Sender<News>,
    /// The size that the hub announced, or 0.
    total: AtomicU64,
}

impl ProgressHandler for Watcher {
    fn on_progress(&self, event: &ProgressEvent) {
        let done = match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                self.total.store(*total_bytes, Relaxed);
                0
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().map(|file| file.bytes_completed).sum()
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, .. }) => {
                *bytes_completed
            }
            _ => return,
        };
        let _ = self.news.send(News::Bytes { done, total: self.total.load(Relaxed) });
    }
}

/// The file's path in the cache, or `None` if the hub has no such file.
pub(super) fn download(repository: &Repository, file: &str) -> Result<Option<PathBuf>> {
    let (news, received) = mpsc::channel();
    let watcher = Arc::new(Watcher { news, total: AtomicU64::new(0) });
    // The client has no timeout and cannot run inside an async runtime. A thread of its own solves both.
    let (own, name) = (repository.clone(), file.to_owned());
    thread::spawn(move || watcher.news.send(News::Ended(transfer(&own, &name, &watcher))).is_ok());

    let (hub, mut bar) = (&repository.hub, None);
    let outcome = loop {
        match received.recv_timeout(hub.timeout) {
            Ok(News::Bytes { done, total }) if total >= SHOWN_BYTES => {
                bar.get_or_insert_with(|| progress_bar(file, total)).set_position(done);
            }
            Ok(News::Bytes { .. }) => {}
            Ok(News::Ended(outcome)) => break outcome,
            Err(_) => break Err(format!("{} sent nothing of {file} for {:?}", hub.endpoint, hub.timeout)),
        }
    };
    bar.inspect(ProgressBar::finish_and_clear);
    outcome.map_err(|problem| repository.error(problem))
}

fn progress_bar(file: &str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
    ProgressBar::new(total).with_style(style.expect("the template is valid")).with_message(file.to_owned())
}

fn transfer(repository: &Repository, file: &str, watcher: &Arc<Watcher>) -> Result<Option<PathBuf>, String> {
    let Repository { hub, name, revision } = repository;
    let (owner, name) = split_id(name);
    let client = HFClient::builder().endpoint(&hub.endpoint).cache_dir(&hub.cache).retry_max_attempts(2);
    let outcome = client.build_sync().and_then(|client| {
        let model = client.model(owner, name);
        model.download_file().filename(file).revision(revision).progress(Arc::clone(watcher)).send()
    });
    let (endpoint, total) = (&hub.endpoint, watcher.total.load(Relaxed));
    match outcome {
        Ok(path) => check_size(&path, total).map(|()| Some(path)).map_err(|cause| cut_off(file, &cause)),
        Err(HFError::EntryNotFound { .. } | HFError::RepoNotFound { .. }) => Ok(None),
        Err(HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => Err(format!(
            "{endpoint} refuses {file}: there is no such model, or it is private or gated and needs your HF_TOKEN"
        )),
        Err(HFError::Request { source, .. }) if total > 0 => Err(cut_off(file, &root_cause(&source))),
        Err(HFError::Request { source, .. }) => {
            Err(format!("cannot reach {endpoint}, and {file} is not in the cache: {}", root_cause(&source)))
        }
        Err(HFError::CacheLockTimeout { .. }) => Err(format!("another program is still downloading {file}")),
        Err(other) => Err(format!("cannot download {file} to {}: {other}", hub.cache.display())),
    }
}

/// The client keeps whatever body it is sent, be it half a file or an error page. This takes that out again.
fn check_size(path: &Path, announced: u64) -> Result<(), String> {
    let size = fs::metadata(path).map_err(|cause| cause.to_string())?.len();
    if announced == 0 || size == announced {
        return Ok(());
    }
    let removed = fs::canonicalize(path).and_then(fs::remove_file);
    // The link to it is left, unless the system has no links.
    let _ = fs::remove_file(path);
    removed.map_err(|cause| format!("cannot remove {}: {cause}", path.display()))?;
    Err(format!("{size} of {announced} bytes came"))
}

fn cut_off(file: &str, cause: &str) -> String {
    format!("the download of {file} was cut off ({cause}); try again")
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
