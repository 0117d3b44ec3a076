//! Reading a folder of images: the options, and what the readers of classes, boxes and masks share.

mod by_class;
pub(super) mod listing;
pub(super) mod numbering;
pub(super) mod parts;

use std::fs;
use std::path::{Path, PathBuf};

use crate::io::read_text_as;
use crate::io::text::UTF_8;
use crate::{Error, Result};

/// The largest file of class names, or of one image's labels.
const MAX_TEXT_BYTES: u64 = 1 << 24;

/// A folder of images, with options for reading it. It needs the feature `image`.
///
/// ```no_run
/// # use omega::data::image::Folder;
/// let images = Folder::new("photos").encoding("windows-1252").merge_spellings(true).boxes()?;
/// # Ok::<(), omega::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Folder {
    pub(super) root: PathBuf,
    encoding: String,
    merges_spellings: Option<bool>,
}

impl Folder {
    /// With the options that each `from_folder` uses.
    pub fn new(root: impl AsRef<Path>) -> Self {
        Self { root: root.as_ref().into(), encoding: UTF_8.into(), merges_spellings: None }
    }

    /// The encoding of the label files and the lists, as for [`read_text_as`]. The default is UTF-8.
    pub fn encoding(self, encoding: &str) -> Self {
        Self { encoding: encoding.into(), ..self }
    }

    /// Whether classes that differ only by case, width, spacing or a final period are one, named as most of their
    /// labels are. Until this says so, such classes are an error.
    pub fn merge_spellings(self, merge: bool) -> Self {
        Self { merges_spellings: Some(merge), ..self }
    }

    pub(super) fn text(&self, path: &Path) -> Result<String> {
        self.text_up_to(path, MAX_TEXT_BYTES)
    }

    pub(super) fn text_up_to(&self, path: &Path, limit: u64) -> Result<String> {
        let bytes = fs::metadata(path).map_err(|cause| Error::io(path, cause))?.len();
        if bytes > limit {
            return Err(Error::format(
                path,
                format!("{bytes} bytes are past the limit of {limit} for labels"),
            ));
        }
        read_text_as(path, &self.encoding)
    }

    /// The folder for training, if this is the one for validation or testing beside it.
    pub(super) fn training_sibling(&self) -> Option<Self> {
        Some(Self { root: parts::training_sibling(&self.root)?, ..self.clone() })
    }
}

/// What a reader has guessed or left out so far.
#[derive(Default)]
pub(super) struct Notes(Vec<String>);

impl Notes {
    pub fn add(&mut self, place: &Path, text: impl AsRef<str>) {
        self.0.push(format!("{}: {}", place.display(), text.as_ref()));
    }

    /// Says how many `cases` there are of `what`, and names the first, if there is any.
    pub fn count(&mut self, place: &Path, what: &str, cases: impl IntoIterator<Item = impl ToString>) {
        let mut cases = cases.into_iter();
        if let Some(first) = cases.next() {
            self.add(place, format!("{what}: {}, such as {}", 1 + cases.count(), first.to_string()));
        }
    }

    /// Shows them, once the reading has succeeded.
    pub fn shown(self) -> Vec<String> {
        self.0.iter().for_each(crate::notes::note);
        self.0
    }
}
