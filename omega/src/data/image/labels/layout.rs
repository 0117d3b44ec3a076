//! Which file of a folder labels which picture, and which pictures are for training.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::names::Names;
use super::read_labels;
use crate::data::image::annotated::{Annotated, Part};
use crate::data::image::listing::{files_in, is_picture};
use crate::data::image::source::Source;
use crate::{Error, Result};

const PICTURE_FOLDERS: [&str; 6] = ["images", "image", "imgs", "img", "img_dir", "jpegimages"];
const LABEL_FOLDERS: [&str; 8] =
    ["labels", "label", "annotations", "annotation", "ann_dir", "masks", "mask", "segmentationclass"];
const MASK_SUFFIX: &str = "_mask";

/// A file, with what its place in the folder says about it.
pub(super) struct Entry {
    pub path: PathBuf,
    /// What a picture and its labels have in common: their path, less the ending and the folders that tell them apart.
    key: String,
    in_picture_folder: bool,
    in_label_folder: bool,
    has_mask_suffix: bool,
    part: Option<Part>,
}

impl Entry {
    fn new(root: &Path, path: PathBuf) -> Self {
        // macOS stores an accent apart from its letter.
        let spelled = |name: &std::ffi::OsStr| name.to_string_lossy().nfc().collect::<String>();
        let inside = path.strip_prefix(root).ok().and_then(Path::parent);
        let mut names: Vec<_> =
            inside.into_iter().flatten().map(|name| spelled(name).to_lowercase()).collect();
        let mut take =
            |known: &[&str]| names.extract_if(.., |name| known.contains(&name.as_str())).count() > 0;
        let (in_picture_folder, in_label_folder) = (take(&PICTURE_FOLDERS), take(&LABEL_FOLDERS));
        let (part, stem) =
            (names.iter().find_map(|name| part_named(name)), spelled(path.file_stem().unwrap_or_default()));
        let bare = stem.strip_suffix(MASK_SUFFIX);
        names.push(bare.unwrap_or(&stem).into());
        Self {
            key: names.join("/"),
            in_picture_folder,
            in_label_folder,
            has_mask_suffix: bare.is_some(),
            part,
            path,
        }
    }

    pub fn is_mask(&self) -> bool {
        (self.in_label_folder || self.has_mask_suffix) && is_picture(&self.path)
    }
}

/// Years may follow, as in `train2017`.
fn part_named(name: &str) -> Option<Part> {
    match name.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
        "train" | "training" => Some(Part::Train),
        "val" | "valid" | "validation" => Some(Part::Validation),
        "test" | "testing" => Some(Part::Test),
        _ => None,
    }
}

/// The files of a labelled folder. Each is taken out once its use is known, and the rest are skipped.
pub(super) struct Layout {
    pub names: Option<Names>,
    pub pictures: Vec<Entry>,
    pub rest: Vec<Entry>,
}

impl Layout {
    /// `is_label` tells pictures that are masks. `task` is the folder in Pascal VOC's `ImageSets`.
    pub fn read(root: &Path, task: &str, is_label: fn(&Entry) -> bool) -> Result<Self> {
        let mut files = files_in(root, &[])?;
        let (names, listed) = (Names::take(&mut files)?, take_image_sets(&mut files, task)?);
        let mut rest: Vec<_> = files.into_iter().map(|path| Entry::new(root, path)).collect();
        // Beside a folder of pictures there may be previews and masks.
        let has_folder = rest.iter().any(|entry| entry.in_picture_folder);
        let is_example = |entry: &mut Entry| {
            entry.in_picture_folder == has_folder && !is_label(entry) && is_picture(&entry.path)
        };
        let mut pictures: Vec<_> = rest.extract_if(.., is_example).collect();
        if pictures.is_empty() {
            return Err(Error::format(
                root,
                "there is no JPEG, PNG, WebP, GIF, TIFF or BMP picture to be labelled",
            ));
        }
        for picture in &mut pictures {
            let stem = picture.path.file_stem().unwrap_or_default().to_string_lossy();
            picture.part = listed.get(&*stem).copied().or(picture.part);
        }
        Ok(Self { names, pictures, rest })
    }

    /// Takes out each picture's label file, among those that are `wanted`.
    pub fn take_labels(&mut self, wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Option<PathBuf>>> {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        self.pictures
            .iter()
            .enumerate()
            .for_each(|(row, picture)| rows.entry(&picture.key).or_default().push(row));
        let mut labels: Vec<Option<PathBuf>> = vec![None; self.pictures.len()];
        for Entry { path, key, .. } in
            self.rest.extract_if(.., |entry| rows.contains_key(&entry.key) && wanted(entry))
        {
            let shown = |row: usize| self.pictures[row].path.display();
            let row = rows[&key][0];
            if let Some(&second) = rows[&key].get(1) {
                return Err(Error::format(
                    &path,
                    format!("this could label {} or {}", shown(row), shown(second)),
                ));
            }
            if let Some(first) = labels[row].replace(path.clone()) {
                return Err(Error::format(&path, format!("{} labels {} too", first.display(), shown(row))));
            }
        }
        Ok(labels)
    }

    pub fn into_images<A>(self, labels: Vec<A>, classes: Vec<String>) -> Annotated<A> {
        let (sources, parts) =
            self.pictures.into_iter().map(|own| (Source::File(own.path.into()), own.part)).unzip();
        Annotated {
            sources,
            labels,
            parts,
            classes,
            skipped: self.rest.into_iter().map(|entry| entry.path).collect(),
        }
    }
}

/// Takes out Pascal VOC's lists, and gives the part of each picture that those of `task` name.
fn take_image_sets(files: &mut Vec<PathBuf>, task: &str) -> Result<HashMap<String, Part>> {
    let is_named = |path: Option<&Path>, wanted: &str| {
        path.and_then(Path::file_name).is_some_and(|name| name.eq_ignore_ascii_case(wanted))
    };
    let mut parts = HashMap::new();
    for list in files.extract_if(.., |path| is_named(path.ancestors().nth(2), "ImageSets")) {
        let part = part_named(&list.file_stem().unwrap_or_default().to_string_lossy());
        if let Some(part) = part.filter(|_| is_named(list.parent(), task)) {
            parts.extend(read_labels(&list)?.lines().map(|stem| (stem.trim().to_owned(), part)));
        }
    }
    Ok(parts)
}
