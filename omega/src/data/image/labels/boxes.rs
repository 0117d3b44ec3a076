//! A folder of pictures with YOLO's or Pascal VOC's labels.

use std::collections::BTreeSet;
use std::path::Path;

use super::layout::Layout;
use super::{ending, read_labels, voc, yolo};
use crate::data::image::annotated::check_class;
use crate::data::image::decode::measure;
use crate::data::image::transform::in_parallel;
use crate::data::image::{BoundingBox, BoxedImages, Object};
use crate::{Error, Result};

/// A larger number is a mistake rather than a class, unless a list says otherwise.
const MOST_UNLISTED: u32 = 10_000;

/// An object as its file gives it.
pub(super) struct Labelled {
    pub line: usize,
    pub class: Class,
    pub bounds: BoundingBox,
}

pub(super) enum Class {
    Number(u32),
    Name(String),
}

impl BoxedImages {
    /// Lists the pictures under `root`, and reads and checks their labels. It needs the feature `image`.
    ///
    /// A picture's labels are Pascal VOC's `.xml` or else YOLO's `.txt` of the same name, beside it or in a parallel
    /// folder such as `labels` to its `images`. A picture without either has no objects. The classes are those of a
    /// `classes.txt`, a `.names` file or a YAML file's `names`; or else the names in use, sorted, or the numbers.
    pub fn from_folder(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        let mut layout = Layout::read(root, "Main", |_| false)?;
        let xml = layout.take_labels(|entry| ending(&entry.path) == "xml")?;
        let text = layout.take_labels(|entry| ending(&entry.path) == "txt")?;
        let files: Vec<_> = xml.into_iter().zip(text).map(|(xml, text)| xml.or(text)).collect();
        let found = in_parallel(files.len(), usize::MAX, &|row| {
            let size = measure(&layout.pictures[row].path)?;
            Ok((files[row].as_deref().map(|file| read(file, size)).transpose()?.unwrap_or_default(), size))
        })?;
        if files.iter().all(Option::is_none) {
            return Err(Error::format(
                root,
                "no picture has a .txt or .xml file of its name, beside it or in `labels` or `Annotations`",
            ));
        }
        let (classes, origin) = match layout.names.take() {
            Some(names) => (names.list, format!("{} lists them", names.path.display())),
            None => {
                (in_use(found.iter().flat_map(|(objects, _)| objects)), "list them in a classes.txt".into())
            }
        };
        let mut labels = Vec::new();
        for ((objects, size), file) in found.into_iter().zip(&files) {
            let checked = |Labelled { line, class, bounds }| {
                let class = class.among(&classes).map_err(|problem| format!("{problem} ({origin})"));
                let object = class.and_then(|class| Ok(Object { bounds: bounds.within(size)?, class }));
                object.map_err(|problem| {
                    Error::format(file.as_deref().unwrap_or(root), format!("line {line}: {problem}"))
                })
            };
            labels.push(objects.into_iter().map(checked).collect::<Result<_>>()?);
        }
        Ok(layout.into_images(labels, classes))
    }
}

fn read(file: &Path, size: (usize, usize)) -> Result<Vec<Labelled>> {
    let parse = if ending(file) == "xml" { voc::parse } else { yolo::parse };
    parse(&read_labels(file)?, size).map_err(|problem| Error::format(file, problem))
}

/// The classes of a folder that lists none. Where some objects have names and others numbers, there are none.
fn in_use<'a>(objects: impl Iterator<Item = &'a Labelled>) -> Vec<String> {
    let (mut names, mut count) = (BTreeSet::new(), 0);
    for object in objects {
        match &object.class {
            Class::Name(name) => _ = names.insert(name),
            Class::Number(number) => count = count.max(number.saturating_add(1).min(MOST_UNLISTED)),
        }
    }
    match (names.is_empty(), count) {
        (true, _) => (0..count).map(|number| number.to_string()).collect(),
        (false, 0) => names.into_iter().cloned().collect(),
        (false, _) => Vec::new(),
    }
}

impl Class {
    fn among(&self, classes: &[String]) -> Result<u32, String> {
        match self {
            Self::Number(number) => check_class(*number, classes.len()).map(|()| *number),
            Self::Name(name) => match classes.iter().position(|known| known == name) {
                Some(number) => Ok(number as u32),
                None => Err(format!("the class `{name}` is unknown: there are {} classes", classes.len())),
            },
        }
    }
}
