//! A folder for each class.

use std::path::{Path, PathBuf};

use super::listing::{files_in, is_image, visible_in};
use super::parts::part_named;
use super::{Folder, Notes};
use crate::data::image::Images;
use crate::data::image::classes::Classes;
use crate::data::image::source::Source;
use crate::{Error, Result};

impl Images {
    /// Lists the images under each folder in `root`, at any depth. It needs the feature `image`, and [`Folder`] has
    /// options.
    ///
    /// The folders' names are the classes, numbered in sorted order; but a `test` or `val` beside a `train` is numbered
    /// as that is. Hidden files and folders are left out. Each image is read when a batch needs it, as
    /// [`read_image`](crate::data::image::read_image) reads it.
    pub fn from_folder(root: impl AsRef<Path>) -> Result<Self> {
        Folder::new(root.as_ref()).images()
    }
}

impl Folder {
    /// Reads a folder for each class. See [`Images::from_folder`].
    pub fn images(&self) -> Result<Images> {
        let (mut images, mut notes) = (self.by_class()?, Notes::default());
        if let Some(train) = self.training_sibling()
            && let Ok(known) = train.classes_of_folders()
        {
            let used = images.labels.iter().copied().collect();
            if let Some(matched) = self.follow(&images.classes, &used, &train, known, &mut notes)? {
                images = images.renumbered(matched);
            }
        }
        let skipped = images.skipped.iter().map(|path| path.display());
        notes.count(&self.root, "files left out, since they are no image or in no class", skipped);
        Ok(Images { notes: notes.shown(), ..images })
    }

    /// The folders of the classes, and the files beside them.
    fn class_folders(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let (folders, files): (Vec<_>, _) =
            visible_in(&self.root)?.into_iter().partition(|path| path.is_dir());
        // A class may be called `train` too, but it holds images and no folders.
        let is_split = |folder: &&PathBuf| {
            part_named(&name_of(folder)).is_some()
                && visible_in(folder).is_ok_and(|inside| inside.iter().any(|path| path.is_dir()))
        };
        let problem = match folders.iter().find(is_split) {
            None if folders.is_empty() => {
                "there must be a folder of images for each class, but there is none".into()
            }
            Some(split) if folders.iter().all(|folder| part_named(&name_of(folder)).is_some()) => {
                format!(
                    "the folders here are splits, not classes; read each on its own, such as {}",
                    split.display()
                )
            }
            _ => return Ok((folders, files)),
        };
        Err(Error::format(&self.root, problem))
    }

    /// The classes that [`by_class`](Self::by_class) would find, without listing the images unless their counts matter.
    fn classes_of_folders(&self) -> Result<Vec<String>> {
        match self.merges_spellings {
            Some(true) => Ok(self.by_class()?.classes.names),
            _ => Ok(self.class_folders()?.0.iter().map(|folder| name_of(folder)).collect()),
        }
    }

    fn by_class(&self) -> Result<Images> {
        let (folders, mut skipped) = self.class_folders()?;
        let (names, mut sources, mut uses) =
            (Vec::from_iter(folders.iter().map(|folder| name_of(folder))), Vec::new(), Vec::new());
        for (folder, name) in folders.iter().zip(&names) {
            let (images, others): (Vec<_>, _) =
                files_in(folder, &[&self.root])?.into_iter().partition(|path| is_image(path));
            // A split that follows another's numbers may lack a class, since none then moves.
            let is_known = || self.training_sibling().is_some_and(|train| train.root.join(name).is_dir());
            if images.is_empty() && !(others.is_empty() && is_known()) {
                return Err(Error::format(
                    folder,
                    "this class has no JPEG, PNG, WebP, GIF, TIFF or BMP image",
                ));
            }
            sources.extend(images.into_iter().map(|path| Source::File(path.into())));
            skipped.extend(others);
            uses.resize(sources.len(), (name.as_str(), folder.as_path()));
        }
        let (names, numbers) = self.number(Vec::new(), uses.iter().copied())?;
        let labels = uses.iter().map(|(name, _)| numbers[name]).collect();
        Ok(Images { sources, labels, classes: Classes::named(names), skipped, notes: Vec::new() })
    }
}

fn name_of(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into()
}
