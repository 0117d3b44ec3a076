//! A folder for each class.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use image::ImageFormat;

use super::Images;
use super::decode::FORMATS;
use super::images::Source;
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
        let mut ancestors = vec![real(root)?];
        for (label, folder) in (0..).zip(folders) {
            images.add_pictures(&folder, &mut ancestors)?;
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

    fn add_pictures(&mut self, folder: &Path, ancestors: &mut Vec<PathBuf>) -> Result<()> {
        let real = real(folder)?;
        if ancestors.contains(&real) {
            return Err(Error::format(folder, "this links to a folder that holds it"));
        }
        ancestors.push(real);
        for path in visible_in(folder)? {
            if path.is_dir() {
                self.add_pictures(&path, ancestors)?;
            } else if is_picture(&path) {
                self.sources.push(Source::File(path.into()));
            } else {
                self.skipped.push(path);
            }
        }
        ancestors.pop();
        Ok(())
    }
}

fn real(folder: &Path) -> Result<PathBuf> {
    folder.canonicalize().map_err(|cause| Error::io(folder, cause))
}

/// Sorted, and without what operating systems and editors leave behind.
fn visible_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let (failed, mut names) = (|cause| Error::io(folder, cause), Vec::new());
    for entry in fs::read_dir(folder).map_err(failed)? {
        names.push(entry.map_err(failed)?.file_name());
    }
    names.retain(|name| {
        !name.as_encoded_bytes().starts_with(b".")
            && !["__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"].iter().any(|litter| name == litter)
    });
    names.sort_unstable();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// By its name, so that a broken picture is reported rather than skipped, or else by its first bytes.
fn is_picture(path: &Path) -> bool {
    if ImageFormat::from_path(path).is_ok_and(|format| FORMATS.contains(&format)) {
        return true;
    }
    let mut start = [0; 16];
    // BMP's signature is two letters, with which any text might start.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && image::guess_format(&start)
            .is_ok_and(|format| format != ImageFormat::Bmp && FORMATS.contains(&format))
}
