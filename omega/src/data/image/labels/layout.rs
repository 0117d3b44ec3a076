//! Which file of a folder labels which image.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::description::Description;
use super::ending;
use super::names::Names;
use crate::data::image::annotated::{Annotated, Part};
use crate::data::image::classes::Classes;
use crate::data::image::folder::Notes;
use crate::data::image::folder::listing::{files_in, is_image};
use crate::data::image::folder::parts::{part_mentioned, part_named};
use crate::data::image::source::Source;
use crate::data::image::{Annotation, Folder};
use crate::{Error, Result};

const IMAGE_FOLDERS: [&str; 6] = ["images", "image", "imgs", "img", "img_dir", "jpegimages"];
const LABEL_FOLDERS: [&str; 12] = [
    "labels",
    "label",
    "annotations",
    "annotation",
    "annots",
    "ann_dir",
    "masks",
    "mask",
    "gt",
    "ground_truth",
    "segmentationclass",
    "segmentationclasspng",
];
const MASK_SUFFIX: &str = "_mask";

/// A path's names as they are compared, whichever system wrote it.
pub(super) fn steps(path: &str) -> Vec<String> {
    let names = path.split(['/', '\\']).filter(|name| !["", "."].contains(name));
    // macOS stores an accent apart from its letter.
    names.map(|name| name.nfc().collect::<String>().to_lowercase()).collect()
}

/// A file, with what its place in the folder says about it.
pub(super) struct Entry {
    pub path: PathBuf,
    /// The [`steps`] from the root to it.
    pub steps: Vec<String>,
    stem: String,
    /// What an image and its labels have in common: their path, less the ending and the folders that tell them apart.
    pub key: String,
    in_image_folder: bool,
    in_label_folder: bool,
    has_mask_suffix: bool,
    pub part: Option<Part>,
    /// Whether a list gave the part, rather than a folder's name.
    pub is_listed: bool,
}

impl Entry {
    pub fn new(root: &Path, path: PathBuf) -> Self {
        let steps = steps(&path.strip_prefix(root).unwrap_or(&path).to_string_lossy());
        let mut names = steps[..steps.len().saturating_sub(1)].to_vec();
        let mut take =
            |known: &[&str]| names.extract_if(.., |name| known.contains(&name.as_str())).count() > 0;
        let (in_image_folder, mut in_label_folder) = (take(&IMAGE_FOLDERS), take(&LABEL_FOLDERS));
        // `train_images` and `train_masks` are parallel folders too.
        for name in names.iter_mut().filter(|name| part_named(name).is_some()) {
            let (kinds, others): (Vec<_>, Vec<_>) = name
                .split(['_', '-', ' '])
                .partition(|word| IMAGE_FOLDERS.contains(word) || LABEL_FOLDERS.contains(word));
            in_label_folder |= kinds.iter().any(|word| LABEL_FOLDERS.contains(word));
            *name = others.join("_");
        }
        let part = names.iter().find_map(|name| part_named(name));
        let stem: String = path.file_stem().unwrap_or_default().to_string_lossy().nfc().collect();
        let bare = stem.strip_suffix(MASK_SUFFIX);
        names.push(bare.unwrap_or(&stem).into());
        let (key, has_mask_suffix) = (names.join("/"), bare.is_some());
        Self {
            path,
            steps,
            stem,
            key,
            in_image_folder,
            in_label_folder,
            has_mask_suffix,
            part,
            is_listed: false,
        }
    }

    pub fn is_mask(&self) -> bool {
        (self.in_label_folder || self.has_mask_suffix) && is_image(&self.path)
    }

    pub fn folders(&self) -> &[String] {
        &self.steps[..self.steps.len().saturating_sub(1)]
    }

    /// How many folders the two have in common, at any depth.
    pub fn shared_folders(&self, other: &Self) -> usize {
        self.folders().iter().filter(|name| other.folders().contains(name)).count()
    }
}

/// The files of a labelled folder. Each is taken out once its use is known, and the rest are skipped.
pub(super) struct Layout<'a> {
    pub folder: &'a Folder,
    pub names: Option<Names>,
    pub has_keypoints: bool,
    pub images: Vec<Entry>,
    pub rest: Vec<Entry>,
    /// Images that have a note of their own.
    left_out: Vec<PathBuf>,
    pub notes: Notes,
}

impl<'a> Layout<'a> {
    /// `is_label` tells images that are masks. `task` is the folder in Pascal VOC's `ImageSets`.
    pub fn read(folder: &'a Folder, task: &str, is_label: fn(&Entry) -> bool) -> Result<Self> {
        let (root, mut descriptions) = (&folder.root, Vec::new());
        let mut files = files_in(root, &[])?;
        for path in files.iter().filter(|path| ["yaml", "yml"].contains(&ending(path).as_str())) {
            descriptions.extend(Description::read(folder, path)?);
        }
        files.retain(|path| descriptions.iter().all(|own| own.path != *path));
        let names = Names::take(folder, &mut files, &descriptions)?;
        let mut rest: Vec<_> = files.into_iter().map(|path| Entry::new(root, path)).collect();
        // Beside a folder of images there may be previews and masks.
        let has_folder = rest.iter().any(|entry| entry.in_image_folder);
        let is_example = |entry: &mut Entry| {
            entry.in_image_folder == has_folder && !is_label(entry) && is_image(&entry.path)
        };
        let images: Vec<_> = rest.extract_if(.., is_example).collect();
        if images.is_empty() {
            return Err(Error::format(
                root,
                "there is no JPEG, PNG, WebP, GIF, TIFF or BMP image to be labelled",
            ));
        }
        let has_keypoints = descriptions.iter().any(|own| own.has_keypoints);
        let mut layout = Self {
            folder,
            names,
            has_keypoints,
            images,
            rest,
            left_out: Vec::new(),
            notes: Notes::default(),
        };
        layout.take_splits(&descriptions, task)?;
        Ok(layout)
    }

    /// Takes out each image's label file, among those that are `wanted`: beside it, or in a parallel folder.
    pub fn take_labels(&mut self, wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Option<PathBuf>>> {
        self.take_by(|entry| &entry.key, wanted)
    }

    /// As [`take_labels`](Self::take_labels), but from folders of any name.
    pub fn take_labels_anywhere(&mut self, wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Option<PathBuf>>> {
        self.take_by(|entry| &entry.stem, wanted)
    }

    fn take_by(
        &mut self,
        key: fn(&Entry) -> &String,
        wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<Option<PathBuf>>> {
        let (rows, images) = (rows_by(&self.images, key), &self.images);
        let mut labels: Vec<Option<PathBuf>> = vec![None; images.len()];
        for file in self.rest.extract_if(.., |entry| rows.contains_key(key(entry)) && wanted(entry)) {
            let part = file.folders().iter().find_map(|name| part_mentioned(name));
            let nearness = |image: &Entry| (image.part == part, image.shared_folders(&file));
            let row = nearest(images, &rows[key(&file)], nearness)
                .map_err(|both| Error::format(&file.path, format!("this could label {both}")))?;
            if let Some(first) = labels[row].replace(file.path.clone()) {
                let problem = format!("{} labels {} too", first.display(), images[row].path.display());
                return Err(Error::format(&file.path, problem));
            }
        }
        Ok(labels)
    }

    /// Keeps the images that have labels, and gives those. The others are left out, since they are `what`.
    pub fn keep_labelled<T>(&mut self, labels: Vec<Option<T>>, what: &str) -> Vec<T> {
        let mut kept = labels.iter().map(Option::is_some);
        let lost: Vec<_> = self.images.extract_if(.., |_| kept.next() == Some(false)).collect();
        let paths = lost.iter().map(|image| image.path.display());
        self.notes.count(&self.folder.root, &format!("images left out, since they {what}"), paths);
        self.left_out.extend(lost.into_iter().map(|image| image.path));
        labels.into_iter().flatten().collect()
    }

    /// The result, whose notes are still to be shown.
    pub fn into_images<A>(mut self, labels: Vec<A>, classes: Classes) -> (Annotated<A>, Notes) {
        let (root, has) =
            (&self.folder.root, |part| self.images.iter().any(|image| image.part == Some(part)));
        if has(Part::Train) && (has(Part::Validation) || has(Part::Test)) {
            let loose =
                self.images.iter().filter(|image| image.part.is_none()).map(|image| image.path.display());
            self.notes.count(root, "images in no split, which `own_split` leaves out", loose);
        }
        let unused = self.rest.iter().map(|entry| entry.path.display());
        self.notes.count(root, "files left out, since they are no image with its labels", unused);
        let skipped = self.rest.into_iter().map(|entry| entry.path).chain(self.left_out).collect();
        let (sources, parts) =
            self.images.into_iter().map(|own| (Source::File(own.path.into()), own.part)).unzip();
        let ignored = vec![Vec::new(); labels.len()];
        (Annotated { sources, labels, ignored, parts, classes, skipped, notes: Vec::new() }, self.notes)
    }
}

pub(super) fn rows_by(images: &[Entry], key: fn(&Entry) -> &String) -> HashMap<&String, Vec<usize>> {
    let mut rows = HashMap::<_, Vec<_>>::new();
    images.iter().enumerate().for_each(|(row, image)| rows.entry(key(image)).or_default().push(row));
    rows
}

/// The one of `rows`, which are not none, whose image is nearest; or else two that are equally near.
pub(super) fn nearest<N: Ord>(
    images: &[Entry],
    rows: &[usize],
    nearness: impl Fn(&Entry) -> N,
) -> Result<usize, String> {
    let best = rows.iter().map(|&row| nearness(&images[row])).max();
    let mut best = rows.iter().copied().filter(|&row| Some(nearness(&images[row])) == best);
    let first = best.next().expect("there is a row");
    match best.next() {
        None => Ok(first),
        Some(second) => Err(format!("{} or {}", images[first].path.display(), images[second].path.display())),
    }
}

impl Folder {
    /// Numbers the classes as `known` finds them in the training folder beside this one, and shows the notes.
    pub(super) fn finish<A: Annotation>(
        &self,
        mut images: Annotated<A>,
        mut notes: Notes,
        known: impl Fn(&Self) -> Option<Vec<String>>,
    ) -> Result<Annotated<A>> {
        if let Some(train) = self.training_sibling()
            && let Some(known) = known(&train)
            && let Some(matched) =
                self.follow(&images.classes, &images.used_classes(), &train, known, &mut notes)?
        {
            images = images.renumbered(matched)?;
        }
        Ok(Annotated { notes: notes.shown(), ..images })
    }
}
