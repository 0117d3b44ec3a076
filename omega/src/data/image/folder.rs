//! A folder for each class.

use std::path::Path;

use super::Images;
use super::listing::{files_in, is_picture, visible_in};
use super::source::Source;
use crate::{Error, Result};

impl Images {
    /// Lists the pictures under each folder in `root`, at any depth. It needs the feature `image`.
    ///
    /// The folders' names are the classes, numbered in sorted order. Hidden files and folders are left out. Each picture
    /// is read when a batch needs it, as [`read_image`](super::read_image) reads it.
    pub fn from_folder(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        let (folders, skipped): (Vec<_>, _) = visible_in(root)?.into_iter().partition(|path| path.is_dir());
        if folders.is_empty() {
            return Err(Error::format(
                root,
                "there must be a folder of pictures for each class, but there is none",
            ));
        }
        let mut images = Self { sources: Vec::new(), labels: Vec::new(), classes: Vec::new(), skipped };
        for (label, folder) in (0..).zip(folders) {
            let (pictures, others): (Vec<_>, _) =
                files_in(&folder, &[root])?.into_iter().partition(|path| is_picture(path));
            images.sources.extend(pictures.into_iter().map(|path| Source::File(path.into())));
            images.skipped.extend(others);
            if images.sources.len() == images.labels.len() {
                return Err(Error::format(
                    &folder,
                    "this class has no JPEG, PNG, WebP, GIF, TIFF or BMP picture",
                ));
            }
            images.labels.resize(images.sources.len(), label);
            images.classes.push(folder.file_name().unwrap_or_default().to_string_lossy().into());
        }
        Ok(images)
    }
}
