//! A folder of images with a mask for each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::layout::{Entry, Layout};
use super::mask_file;
use super::objects::{Labels, Objects};
use super::region::Region;
use crate::data::image::classes::Classes;
use crate::data::image::decode::measure;
use crate::data::image::mask::UNLABELLED;
use crate::data::image::transform::in_parallel;
use crate::data::image::{Annotation, Folder, Mask, MaskedImages};
use crate::{Error, Result};

const WHITE: u16 = 255;
/// Without a list, a larger value is more likely a shade of grey than a class.
const MOST_UNLISTED: u16 = 64;
const BACKGROUND: &str = "background";

impl MaskedImages {
    /// Lists the images under `root`, and reads and checks their masks. It needs the feature `image`, and [`Folder`]
    /// has options.
    ///
    /// An image's mask has its name, in a parallel folder such as `masks` to its `images`; or its name and `_mask`.
    /// A pixel's grey level or palette index is its class. 255 marks pixels to ignore, unless that many classes are
    /// listed, or the masks hold only 0 and 255, which are then two classes. Images without a mask are skipped.
    ///
    /// Where there are no such files, masks are drawn from COCO's, YOLO's or LabelMe's regions, on a class 0 called
    /// `background`.
    pub fn from_folder(root: impl AsRef<Path>) -> Result<Self> {
        Folder::new(root.as_ref()).masks()
    }
}

/// Where a folder's masks come from.
enum Origin {
    Files(Vec<PathBuf>),
    Regions(Objects),
}

impl Folder {
    /// Reads images with masks. See [`MaskedImages::from_folder`].
    pub fn masks(&self) -> Result<MaskedImages> {
        let (mut layout, origin) = self.mask_origin()?;
        let sibling = self.training_sibling();
        let train = sibling.as_ref().and_then(|train| train.mask_origin().ok());
        let (masks, classes) = match origin {
            Origin::Files(files) => from_files(&mut layout, &files, train.as_ref())?,
            Origin::Regions(objects) => from_regions(&mut layout, &objects)?,
        };
        let known = match &train {
            Some((_, Origin::Regions(objects))) if objects.classes.are_named => {
                Some(on_background(&objects.classes).0.names)
            }
            Some((Layout { names: Some(names), .. }, Origin::Files(_))) => Some(names.list.clone()),
            _ => None,
        };
        let (images, notes) = layout.into_images(masks, classes);
        self.finish(images, notes, |_| known.clone())
    }

    fn mask_origin(&self) -> Result<(Layout<'_>, Origin)> {
        let mut layout = Layout::read(self, "Segmentation", Entry::is_mask)?;
        let files = layout.take_labels(Entry::is_mask)?;
        if files.iter().any(Option::is_some) {
            let files = layout.keep_labelled(files, "have no mask");
            return Ok((layout, Origin::Files(files)));
        }
        let has_region = |labels: &Labels| labels.objects.iter().any(|object| object.region.is_some());
        match layout.take_objects()? {
            Some(objects) if objects.labels.iter().any(has_region) => Ok((layout, Origin::Regions(objects))),
            _ => Err(Error::format(
                &self.root,
                "no image has a mask of its name in `masks`, one of its name and `_mask` beside it, or a polygon or \
                 mask among its labels",
            )),
        }
    }
}

fn from_files(
    layout: &mut Layout<'_>,
    files: &[PathBuf],
    train: Option<&(Layout<'_>, Origin)>,
) -> Result<(Vec<Mask>, Classes)> {
    let masks = in_parallel(files.len(), usize::MAX, &|row| mask_file::read(&files[row]))?;
    let values: BTreeSet<_> = masks.iter().flat_map(Mask::classes).collect();
    let is_binary = |value: u16| [0, WHITE].contains(&value);
    // White must mean here what it means in the training images.
    let (train_names, train_files) = match train {
        Some((layout, Origin::Files(files))) => (layout.names.as_ref(), &files[..]),
        _ => (None, &[][..]),
    };
    let is_all_binary = || {
        values.iter().copied().all(is_binary)
            && train_files
                .iter()
                .flat_map(|file| mask_file::read(file))
                .all(|mask| mask.classes().all(is_binary))
    };
    let names = layout.names.as_ref().or(train_names);
    if let Some(names) = train_names.filter(|_| layout.names.is_none()) {
        layout.notes.add(&layout.folder.root, format!("the classes are those of {}", names.path.display()));
    }
    let white = match names.map(|names| names.list.len()) {
        Some(count) if count > WHITE.into() => WHITE,
        _ if !values.contains(&WHITE) => UNLABELLED,
        None | Some(1 | 2) if is_all_binary() => 1,
        _ => UNLABELLED,
    };
    let number = |value| if value == WHITE { white } else { value };
    let (classes, origin) = match names {
        Some(names) => (Classes::named(names.list.clone()), format!("{} lists them", names.path.display())),
        None => {
            let last =
                values.iter().copied().map(number).filter(|&class| class < MOST_UNLISTED).max().unwrap_or(0);
            let origin =
                format!("a pixel's value is its class; list more than {MOST_UNLISTED} in a classes.txt");
            (Classes::numbered(usize::from(last) + 1)?, origin)
        }
    };
    if values.contains(&WHITE) && white != WHITE {
        let meaning =
            if white == 1 { "class 1, since the masks hold only 0 and 255" } else { "pixels to ignore" };
        layout.notes.add(&layout.folder.root, format!("255 in a mask is taken for {meaning}"));
    }
    let images = &layout.images;
    let masks = in_parallel(files.len(), usize::MAX, &|row| {
        let (mask, size) = (masks[row].mapped(&mut { number }), measure(&images[row].path)?);
        let hint = if mask.size() == [size.0, size.1] { format!(" ({origin})") } else { String::new() };
        mask.checked(size, classes.names.len()).map_err(|problem| Error::format(&files[row], problem + &hint))
    })?;
    Ok((masks, classes))
}

/// The classes of masks with these objects, and what is added to an object's class.
fn on_background(objects: &Classes) -> (Classes, u32) {
    match objects.names.first() {
        Some(first) if first.trim_matches('_').eq_ignore_ascii_case(BACKGROUND) => (objects.clone(), 0),
        _ => {
            let is_taken = objects.names.iter().any(|name| name == BACKGROUND);
            let first = if is_taken { "_background_" } else { BACKGROUND }.to_owned();
            (Classes { names: [&[first], &objects.names[..]].concat(), ..*objects }, 1)
        }
    }
}

fn from_regions(layout: &mut Layout<'_>, objects: &Objects) -> Result<(Vec<Mask>, Classes)> {
    let ((classes, first), images) = (on_background(&objects.classes), &layout.images);
    if classes.names.len() > UNLABELLED.into() {
        return Err(Error::format(&layout.folder.root, format!("a mask has at most {UNLABELLED} classes")));
    }
    let masks = in_parallel(images.len(), usize::MAX, &|row| {
        let (labels, size @ (height, width)) = (&objects.labels[row], measure(&images[row].path)?);
        let (scale, mut pixels) = (labels.scale(&images[row].path, size)?, vec![0; height * width]);
        let mut order: Vec<_> = labels.objects.iter().zip(&objects.numbers[row]).collect();
        // What is to be ignored lies under the objects, of which the last is on top.
        order.sort_by_key(|(object, _)| object.ignored_as.is_none() && object.region.is_some());
        for (object, class) in order {
            let [left, top, right, bottom] = object.edges;
            let frame = Region::Polygon(vec![left, top, right, top, right, bottom, left, bottom]);
            let (region, class) = match &object.region {
                Some(region) if object.ignored_as.is_none() => (region, (class + first) as u16),
                region => (region.as_ref().unwrap_or(&frame), UNLABELLED),
            };
            let drawn = region.visit(scale, size, &mut |x, y| pixels[y * width + x] = class);
            drawn.map_err(|problem| labels.blame(object, problem))?;
        }
        Ok(Mask::of_pixels(&pixels, width))
    })?;
    let bare = objects.labels.iter().flat_map(|labels| {
        let bare = labels.objects.iter().filter(|object| object.region.is_none());
        bare.map(|object| format!("{}, {}", labels.file().display(), object.at))
    });
    layout.notes.count(&layout.folder.root, "objects with only a box, whose pixels are ignored", bare);
    Ok((masks, classes))
}
