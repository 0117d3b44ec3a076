//! The objects in each image of a folder, whatever the format of its labels.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout::{Entry, Layout};
use super::region::Region;
use super::{ending, labelme, voc, yolo};
use crate::data::image::annotation::check_class;
use crate::data::image::classes::Classes;
use crate::data::image::transform::in_parallel;
use crate::data::image::{Ignored, Object};
use crate::{Error, Result};

/// A larger number is a mistake rather than a class, unless a list says otherwise.
const MOST_UNLISTED: u32 = 10_000;

/// One image's labels as their file gives them.
#[derive(Default)]
pub(super) struct Labels {
    pub file: Option<Arc<Path>>,
    /// The width and the height that the file says the image has.
    pub stated_size: Option<[f64; 2]>,
    /// Whether places are shares of the image's sides, rather than pixels.
    pub in_shares: bool,
    pub objects: Vec<Labelled>,
}

pub(super) struct Labelled {
    /// Where in the file, such as `line 3`.
    pub at: String,
    pub class: Class,
    /// Left, top, right and bottom.
    pub edges: [f64; 4],
    pub region: Option<Region>,
    pub ignored_as: Option<fn(Object) -> Ignored>,
}

#[derive(PartialEq)]
pub(super) enum Class {
    Number(u32),
    Name(String),
}

impl Labels {
    pub fn file(&self) -> &Path {
        self.file.as_deref().unwrap_or("".as_ref())
    }

    pub fn blame(&self, object: &Labelled, problem: impl AsRef<str>) -> Error {
        Error::format(self.file(), format!("{}: {}", object.at, problem.as_ref()))
    }

    /// What x and y are multiplied by to give pixels, if the labels are for an image of this size.
    pub fn scale(&self, image: &Path, (height, width): (usize, usize)) -> Result<[f64; 2]> {
        let size = [width as f64, height as f64];
        match self.stated_size {
            Some([wide, high]) if [wide, high] != size => Err(Error::format(
                self.file(),
                format!(
                    "the labels are for an image {wide} wide and {high} high, but {} is {width} wide and {height} \
                     high once it is upright",
                    image.display()
                ),
            )),
            _ => Ok(if self.in_shares { size } else { [1.0; 2] }),
        }
    }
}

/// Some labelling programs leave the size out, or at 0.
pub(super) fn stated_size(width: Option<f64>, height: Option<f64>) -> Option<[f64; 2]> {
    Some([width?, height?]).filter(|size| size.iter().all(|&side| side > 0.0))
}

/// The labels of all the images that a [`Layout`] has kept.
pub(super) struct Objects {
    pub labels: Vec<Labels>,
    pub classes: Classes,
    /// The class of each object of each image.
    pub numbers: Vec<Vec<u32>>,
}

impl Layout<'_> {
    /// Reads the labels in the first format that the folder has, if it has any.
    pub(super) fn take_objects(&mut self) -> Result<Option<Objects>> {
        let of = |wanted: &'static str| move |entry: &Entry| ending(&entry.path) == wanted;
        let either =
            |first: Vec<Option<_>>, second| first.into_iter().zip(second).map(|(a, b)| a.or(b)).collect();
        let is_none = |files: &Vec<Option<PathBuf>>| files.iter().all(Option::is_none);
        let mut files = either(self.take_labels(of("xml"))?, self.take_labels(of("txt"))?);
        if is_none(&files) {
            if let Some((labels, categories)) = self.take_coco()? {
                let labels = self.keep_labelled(labels, "are in no COCO file");
                return self.numbered(labels, categories).map(Some);
            }
            for kind in ["xml", "txt", "json"] {
                if is_none(&files) {
                    files = self.take_labels_anywhere(of(kind))?;
                }
            }
        }
        if is_none(&files) {
            return Ok(None);
        }
        // An image without a file is background, unless nobody has labelled its split at all.
        let mut labelled: Vec<_> = self
            .images
            .iter()
            .zip(&files)
            .filter(|(_, file)| file.is_some())
            .map(|(own, _)| own.part)
            .collect();
        labelled.sort_unstable();
        labelled.dedup();
        let kept = |(image, file): (&Entry, _)| {
            (image.part.is_none() || labelled.contains(&image.part)).then_some(file)
        };
        let files = self.images.iter().zip(files).map(kept).collect();
        let files: Vec<Option<PathBuf>> = self.keep_labelled(files, "are in a split that has no labels");
        let bare: Vec<_> = self.images.iter().zip(&files).filter(|(_, file)| file.is_none()).collect();
        if let Some((first, _)) = bare.first() {
            let (count, all, first) = (bare.len(), files.len(), first.path.display());
            let text = format!(
                "{count} of {all} images have no label file and count as background, such as {first}"
            );
            self.notes.add(&self.folder.root, text);
        }
        let read =
            |row: usize| files[row].as_deref().map_or(Ok(Labels::default()), |file| self.labels_in(file));
        let labels = in_parallel(files.len(), usize::MAX, &read)?;
        self.numbered(labels, Vec::new()).map(Some)
    }

    fn labels_in(&self, file: &Path) -> Result<Labels> {
        let labels = match ending(file).as_str() {
            "xml" => voc::parse(&self.folder.text(file)?),
            // These hold a copy of their image.
            "json" => labelme::parse(&self.folder.text_up_to(file, 1 << 30)?),
            _ => yolo::parse(&self.folder.text(file)?, self.has_keypoints),
        };
        Ok(Labels { file: Some(file.into()), ..labels.map_err(|problem| Error::format(file, problem))? })
    }

    /// The classes are those of the folder's list; or else the `categories` and the names in use; or else the numbers.
    fn numbered(&self, labels: Vec<Labels>, categories: Vec<String>) -> Result<Objects> {
        let all =
            || labels.iter().flat_map(|own| own.objects.iter().map(|object| (&object.class, own.file())));
        let uses = all().filter_map(|(class, file)| match class {
            Class::Name(name) => Some((name.as_str(), file)),
            Class::Number(_) => None,
        });
        let known = self.names.as_ref().map_or(categories, |names| names.list.clone());
        let (names, by_name) = self.folder.number(known, uses)?;
        let last = all()
            .filter_map(|(class, _)| if let Class::Number(own) = class { Some(*own) } else { None })
            .max();
        let unlisted = || "list them in a classes.txt".to_owned();
        let (classes, origin) = match (&self.names, last) {
            (Some(names), _) => {
                (Classes::named(names.list.clone()), format!("{} lists them", names.path.display()))
            }
            (None, None) => (Classes::named(names), unlisted()),
            (None, Some(last)) if names.is_empty() => {
                (Classes::numbered(last.min(MOST_UNLISTED - 1) as usize + 1)?, unlisted())
            }
            // Some objects have names and others numbers.
            (None, Some(_)) => (Classes::default(), unlisted()),
        };
        let count = classes.names.len();
        let number = |class: &Class| match class {
            Class::Number(number) => check_class(*number, count).map(|()| *number),
            Class::Name(name) => Some(by_name[name.as_str()])
                .filter(|&number| (number as usize) < count)
                .ok_or_else(|| format!("the class `{name}` is unknown: there are {count} classes")),
        };
        let of_image = |own: &Labels| {
            let blame = |object, problem| own.blame(object, format!("{problem} ({origin})"));
            own.objects
                .iter()
                .map(|object| number(&object.class).map_err(|problem| blame(object, problem)))
                .collect()
        };
        let numbers = labels.iter().map(of_image).collect::<Result<_>>()?;
        Ok(Objects { labels, classes, numbers })
    }
}
