//! A folder that holds a run's latest checkpoints.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::Checkpoint;
use super::lock::FolderLock;
use crate::notes::note;
use crate::sort::DynSort;
use crate::{Error, Result};

/// Where a run's checkpoints go, how often, and whether it resumes from them.
///
/// Files are named `step-00000120.safetensors`. Only the run's own older ones are ever deleted: those of an earlier
/// run, and those that were refused, move to a folder `set-aside-N` inside this one.
///
/// From its first use until it is dropped or its run ends, it locks the folder against other runs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Checkpoints {
    folder: PathBuf,
    interval: Option<u64>,
    kept: usize,
    resumes: bool,
    /// Whether all that is in the folder belongs to this run.
    owns_files: bool,
    lock: Option<Arc<FolderLock>>,
}

impl Checkpoints {
    /// Checkpoints in `folder`, which is made when needed. A trainer saves after each epoch, at the end and on Ctrl-C.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), interval: None, kept: 2, resumes: false, owns_files: false, lock: None }
    }

    /// Saves after every so many steps, in place of after each epoch.
    #[track_caller]
    pub fn every(self, steps: u64) -> Self {
        assert!(steps > 0, "every: there must be at least one step between checkpoints");
        Self { interval: Some(steps), ..self }
    }

    /// How many of the newest files stay. It is 2 unless set, so that one may be damaged.
    #[track_caller]
    pub fn keep(self, count: usize) -> Self {
        assert!(count > 0, "keep: at least one checkpoint must stay");
        Self { kept: count, ..self }
    }

    /// Whether to resume from the newest checkpoint, if there is one. Otherwise a run starts afresh.
    pub fn resume(self, resumes: bool) -> Self {
        Self { resumes, ..self }
    }

    /// Where the files go.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What [`every`](Self::every) set.
    pub fn interval(&self) -> Option<u64> {
        self.interval
    }

    /// Whether [`every`](Self::every) asks for a checkpoint once this many steps are done.
    pub fn is_due(&self, step: u64) -> bool {
        self.interval.is_some_and(|interval| step.is_multiple_of(interval))
    }

    /// Writes a checkpoint, and only then deletes those that are too old. It gives the file's path.
    ///
    /// A model that training has left with a NaN or an infinity is refused, so it displaces no good one.
    pub fn save(&mut self, checkpoint: &Checkpoint) -> Result<PathBuf> {
        checkpoint.check_finite()?;
        self.lock()?;
        let mut foreign = self.files()?;
        foreign.retain(|&(step, _)| !self.owns_files || step > checkpoint.step());
        self.set_aside(&foreign)?;
        self.owns_files = true;
        let path = self.folder.join(format!("step-{:08}.safetensors", checkpoint.step()));
        checkpoint.save(&path)?;
        self.prune()?;
        Ok(path)
    }

    /// If the run [resumes](Self::resume), hands `apply` the newest checkpoint, and gives what it returns.
    ///
    /// A file that is damaged, is of a later format or that `apply` refuses is named on standard error, and the one
    /// before it is tried. If there are files and none will do, that is an error, and they stay as they are.
    /// `None` means that the run starts afresh.
    pub fn restore<T>(&mut self, mut apply: impl FnMut(&Checkpoint) -> Result<T>) -> Result<Option<T>> {
        let mut restored = None;
        self.restore_newest(&mut |checkpoint| apply(checkpoint).map(|value| restored = Some(value)))?;
        Ok(restored)
    }

    fn restore_newest(&mut self, apply: &mut dyn FnMut(&Checkpoint) -> Result<()>) -> Result<()> {
        self.owns_files = false;
        // Now, so that a folder that cannot be made costs no training.
        self.lock()?;
        let (files, mut refusals) = (self.files()?, Vec::new());
        if !self.resumes {
            // Now too, or a run that is killed before its first checkpoint would resume from the earlier run's.
            return self.set_aside(&files);
        }
        for (at, (_, path)) in files.iter().enumerate().rev() {
            match Checkpoint::load(path).and_then(|found| apply(&found).map_err(|error| found.blame(error))) {
                Ok(()) => {
                    for refusal in refusals {
                        eprintln!("warning: {refusal}; resuming from {}", path.display());
                    }
                    self.set_aside(&files[at + 1..])?;
                    self.owns_files = true;
                    return self.prune();
                }
                Err(refusal @ Error::Format { .. }) => refusals.push(refusal),
                Err(failure) => return Err(failure),
            }
        }
        match refusals.into_iter().next() {
            Some(Error::Format { path, problem }) => {
                Err(Error::format(&path, format!("{problem}. No earlier checkpoint will do either")))
            }
            _ => Ok(()),
        }
    }

    fn lock(&mut self) -> Result<()> {
        if self.lock.is_none() {
            self.lock = Some(FolderLock::take(&self.folder)?);
        }
        Ok(())
    }

    pub(super) fn unlock(&mut self) {
        self.lock = None;
    }

    /// The checkpoints in the folder with their steps, oldest first.
    fn files(&self) -> Result<Vec<(u64, PathBuf)>> {
        let entries = match fs::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(|cause| Error::io(&self.folder, cause))?,
        };
        let numbered = |entry: &fs::DirEntry| {
            let step =
                entry.file_name().to_str()?.strip_prefix("step-")?.strip_suffix(".safetensors")?.parse();
            Some((step.ok()?, entry.path()))
        };
        let mut files: Vec<_> = entries.iter().filter_map(numbered).collect();
        files.dyn_sort_by(Ord::cmp);
        Ok(files)
    }

    fn prune(&self) -> Result<()> {
        let remove =
            |(_, path): &(u64, PathBuf)| fs::remove_file(path).map_err(|cause| Error::io(path, cause));
        self.files()?.iter().rev().skip(self.kept).try_for_each(remove)
    }

    fn set_aside(&self, files: &[(u64, PathBuf)]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let mut names = (1..).map(|number| self.folder.join(format!("set-aside-{number}")));
        let aside = names.find(|name| !name.exists()).expect("the numbers do not end");
        fs::create_dir(&aside).map_err(|cause| Error::io(&aside, cause))?;
        for (_, path) in files {
            fs::rename(path, aside.join(path.file_name().unwrap_or_default()))
                .map_err(|cause| Error::io(path, cause))?;
        }
        let list = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = list(self.folder.clone())
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("set-aside-"));
        let sizes: Vec<_> =
            folders.flat_map(|folder| list(folder.path())).filter_map(|file| file.metadata().ok()).collect();
        note(format!(
            "moved the checkpoints that this run does not use to {}; {} files of {:.1} MB in all are set aside, and stay \
             until you delete them",
            aside.display(),
            sizes.len(),
            sizes.iter().map(|file| file.len() as f64 / 1e6).sum::<f64>()
        ));
        Ok(())
    }
}
