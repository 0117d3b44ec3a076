//! Finding the files in a folder of images.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use image::ImageFormat;

use crate::data::image::decode::FORMATS;
use crate::{Error, Result};

/// The visible files at any depth, in sorted order. No link may lead back to `folder`, or to those `above` it.
pub fn files_in(folder: &Path, above: &[&Path]) -> Result<Vec<PathBuf>> {
    let (mut files, mut ancestors) =
        (Vec::new(), above.iter().map(|path| real(path)).collect::<Result<_>>()?);
    add_files(folder, &mut ancestors, &mut files)?;
    Ok(files)
}

fn add_files(folder: &Path, ancestors: &mut Vec<PathBuf>, files: &mut Vec<PathBuf>) -> Result<()> {
    let real = real(folder)?;
    if ancestors.contains(&real) {
        return Err(Error::format(folder, "this links to a folder that holds it"));
    }
    ancestors.push(real);
    for path in visible_in(folder)? {
        if path.is_dir() {
            add_files(&path, ancestors, files)?;
        } else {
            files.push(path);
        }
    }
    ancestors.pop();
    Ok(())
}

fn real(folder: &Path) -> Result<PathBuf> {
    folder.canonicalize().map_err(|cause| Error::io(folder, cause))
}

/// Sorted, and without what operating systems and editors leave behind.
pub fn visible_in(folder: &Path) -> Result<Vec<PathBuf>> {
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

/// By its name, so that a broken image is reported rather than skipped, or else by its first bytes.
pub fn is_image(path: &Path) -> bool {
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
