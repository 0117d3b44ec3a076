//! A folder of images with a box around each object.

use std::path::Path;

use super::layout::Layout;
use super::objects::Objects;
use crate::data::image::decode::measure;
use crate::data::image::transform::in_parallel;
use crate::data::image::{BoundingBox, BoxedImages, Folder, Object};
use crate::{Error, Result};

impl BoxedImages {
    /// Lists the images under `root`, and reads and checks their labels. It needs the feature `image`, and [`Folder`]
    /// has options.
    ///
    /// An image's labels are Pascal VOC's `.xml`, YOLO's `.txt` or LabelMe's `.json` of the same name, or are in a COCO
    /// file. The classes are those of a `classes.txt`, a `.names` file, a YAML file or COCO's categories; or else the
    /// names in use, sorted, or the numbers. A `test` or `val` beside a `train` is numbered as that is.
    pub fn from_folder(root: impl AsRef<Path>) -> Result<Self> {
        Folder::new(root.as_ref()).boxes()
    }
}

impl Folder {
    /// Reads images with boxes. See [`BoxedImages::from_folder`].
    pub fn boxes(&self) -> Result<BoxedImages> {
        let (mut layout, Objects { labels, classes, numbers }) = self.objects()?;
        let sizes = in_parallel(labels.len(), usize::MAX, &|row| measure(&layout.images[row].path))?;
        let (mut counted, mut ignored) = (vec![Vec::new(); labels.len()], vec![Vec::new(); labels.len()]);
        let (mut cut, mut empty) = (Vec::new(), Vec::new());
        for (row, (labels, &size)) in labels.iter().zip(&sizes).enumerate() {
            let scale = labels.scale(&layout.images[row].path, size)?;
            for (object, &class) in labels.objects.iter().zip(&numbers[row]) {
                let whole =
                    BoundingBox::from([0, 1, 2, 3].map(|edge| (object.edges[edge] * scale[edge % 2]) as f32));
                let place = || format!("{}, {}", labels.file().display(), object.at);
                let bounds = inside(whole, size, labels.stated_size.is_some());
                let bounds = bounds.map_err(|problem| labels.blame(object, problem))?;
                if bounds.area() == 0.0 {
                    empty.push(place());
                    continue;
                } else if whole.within(size).is_err() {
                    cut.push(place());
                }
                match object.ignored_as {
                    None => counted[row].push(Object { bounds, class }),
                    Some(kind) => ignored[row].push(kind(Object { bounds, class })),
                }
            }
        }
        layout.notes.count(&self.root, "boxes that reach outside their image, and were cut to it", cut);
        layout.notes.count(&self.root, "objects left out, since they cover nothing of their image", empty);
        let (images, notes) = layout.into_images(counted, classes);
        let known = |train: &Self| train.objects().ok()?.1.classes.of_data_set().map(Vec::from);
        self.finish(BoxedImages { ignored, ..images }, notes, known)
    }

    fn objects(&self) -> Result<(Layout<'_>, Objects)> {
        let mut layout = Layout::read(self, "Main", |_| false)?;
        let none = || {
            Error::format(
                &self.root,
                "no image has a .txt, .xml or .json file of its name, or is in a COCO file",
            )
        };
        let objects = layout.take_objects()?.ok_or_else(none)?;
        Ok((layout, objects))
    }
}

/// The part of a box that is in its image. One whose centre is outside was more likely measured on another image,
/// unless the labels state the right size.
fn inside(
    whole: BoundingBox,
    (height, width): (usize, usize),
    is_size_known: bool,
) -> Result<BoundingBox, String> {
    const ROUNDING: f32 = 2.0;
    let BoundingBox { left, top, right, bottom } = whole;
    let is_on = |start: f32, end: f32, side: usize| {
        (-ROUNDING..=side as f32 + ROUNDING).contains(&start.midpoint(end))
    };
    let fault = if !(left <= right && top <= bottom) {
        "has its edges crossed".into()
    } else if is_size_known || is_on(left, right, width) && is_on(top, bottom, height) {
        return Ok(whole.intersection(&[0.0, 0.0, width as f32, height as f32].into()));
    } else {
        format!("lies mostly outside the image, which is {width} wide and {height} high")
    };
    Err(format!("the box from ({left:.1}, {top:.1}) to ({right:.1}, {bottom:.1}) {fault}"))
}
