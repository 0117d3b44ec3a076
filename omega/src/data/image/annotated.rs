//! Images with labels that move as they do: boxes or a mask.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::classes::{Classes, Renumbering};
use super::planes::Image;
use super::source::{Source, preload, transformed};
use super::{Annotation, Ignored, Mask, Object, Placement, Transform};
use crate::data::{Dataset, Fingerprint, Samples, split_rows};
use crate::{Batch, Dim, Element, Error, Result, Shape, Tensor};

/// Images with a box around each object.
pub type BoxedImages = Annotated<Vec<Object>>;

/// Images with a class for each pixel.
pub type MaskedImages = Annotated<Mask>;

/// What a folder sets an image aside for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Train,
    Validation,
    Test,
}

/// Images with their [`Annotation`]s. [`transformed`](Self::transformed) makes them a data set.
///
/// Clones and parts share the pixels.
#[derive(Clone)]
pub struct Annotated<A> {
    pub(super) sources: Vec<Source>,
    pub(super) labels: Vec<A>,
    pub(super) ignored: Vec<Vec<Ignored>>,
    pub(super) parts: Vec<Option<Part>>,
    pub(super) classes: Classes,
    pub(super) skipped: Vec<PathBuf>,
    pub(super) notes: Vec<String>,
}

impl<A: Annotation> Annotated<A> {
    /// Takes `[batch, channels, height, width]` of bytes, or of floats from 0 to 1, and each image's labels.
    pub fn from_tensor(
        images: &Tensor<impl Shape, impl Element>,
        labels: Vec<A>,
        classes: &[impl AsRef<str>],
    ) -> Result<Self> {
        let images = Image::unstack(images.as_dyn()).map_err(Error::Invalid)?;
        let count = images.len();
        if labels.len() != count {
            return Err(Error::Invalid(format!("there are labels for {} of {count} images", labels.len())));
        }
        let checked = |(row, (image, labels)): (usize, (Image, A))| {
            let [_, height, width] = image.dims();
            let source = Source::Memory(image.into(), None);
            let labels = labels.checked((height, width), classes.len());
            Ok((source.clone(), labels.map_err(|problem| source.blame(row, problem))?))
        };
        let (sources, labels) =
            images.into_iter().zip(labels).enumerate().map(checked).collect::<Result<_>>()?;
        let classes = Classes::named(classes.iter().map(|name| name.as_ref().into()).collect());
        let (ignored, parts) = (vec![Vec::new(); count], vec![None; count]);
        Ok(Self { sources, labels, ignored, parts, classes, skipped: Vec::new(), notes: Vec::new() })
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Whether there are no images.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name of each class.
    pub fn classes(&self) -> &[String] {
        &self.classes.names
    }

    /// The labels of each image.
    pub fn labels(&self) -> &[A] {
        &self.labels
    }

    /// The file of an image that came from a folder.
    #[track_caller]
    pub fn path(&self, row: usize) -> Option<&Path> {
        self.sources[row].path()
    }

    /// The files of a folder that are not hidden and yet were left out, such as labels without an image.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    /// What the reader guessed or left out.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Numbers the classes as in `classes`, such as those that a model was trained on. It is an error if a label's
    /// class is not among them.
    pub fn with_classes(self, classes: &[String]) -> Result<Self> {
        let matched = self.classes.matched(&self.used_classes(), classes)?;
        self.renumbered(matched)
    }

    pub(super) fn used_classes(&self) -> BTreeSet<u32> {
        let mut used: BTreeSet<_> = self.ignored.iter().flatten().map(|own| own.object().class).collect();
        for labels in &self.labels {
            labels.renumbered(&mut |class| {
                used.insert(class);
                class
            });
        }
        used
    }

    pub(super) fn renumbered(mut self, (classes, numbers): (Classes, Renumbering)) -> Result<Self> {
        for labels in &mut self.labels {
            let unfit = || Error::Invalid("these labels cannot hold the new numbers of their classes".into());
            *labels = labels.renumbered(&mut |class| numbers[&class]).ok_or_else(unfit)?;
        }
        self.ignored
            .iter_mut()
            .flatten()
            .map(Ignored::object_mut)
            .for_each(|own| own.class = numbers[&own.class]);
        Ok(Self { classes, ..self })
    }

    /// Deals the images at random into parts with these shares, which must add up to 1.
    #[track_caller]
    pub fn split<const N: usize>(&self, shares: [f64; N], seed: u64) -> [Self; N] {
        split_rows(self.len(), shares, seed).map(|rows| self.part(&rows))
    }

    /// The images that their folder sets aside for training, and those for validation or else for testing; or
    /// `None` if it lacks one of the two. If none is set aside for training, those that are in no part serve.
    pub fn own_split(&self) -> Option<[Self; 2]> {
        let test = self.set_aside(Some(Part::Validation)).or_else(|| self.own_test())?;
        Some([self.set_aside(Some(Part::Train)).or_else(|| self.set_aside(None))?, test])
    }

    /// The images that their folder sets aside for testing, if there are any.
    pub fn own_test(&self) -> Option<Self> {
        self.set_aside(Some(Part::Test))
    }

    fn set_aside(&self, part: Option<Part>) -> Option<Self> {
        let rows: Vec<_> = (0..self.len()).filter(|&row| self.parts[row] == part).collect();
        (!rows.is_empty()).then(|| self.part(&rows))
    }

    fn part(&self, rows: &[usize]) -> Self {
        fn pick<T: Clone>(all: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| all[row].clone()).collect()
        }
        Self {
            sources: pick(&self.sources, rows),
            labels: pick(&self.labels, rows),
            ignored: pick(&self.ignored, rows),
            parts: pick(&self.parts, rows),
            classes: self.classes.clone(),
            skipped: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Reads every image now, in parallel, and keeps it and its labels as `transform` leaves them in evaluation.
    pub fn preload(&self, transform: &Transform) -> Result<Self> {
        check_movable(transform)?;
        let (sources, places) = preload(&self.sources, transform)?;
        let labels = self.labels.iter().zip(&places).map(|(labels, place)| labels.moved(place)).collect();
        let ignored =
            self.ignored.iter().zip(&places).map(|(ignored, place)| moved(ignored, place)).collect();
        Ok(Self { sources, labels, ignored, ..self.clone() })
    }

    /// A data set of `(images, labels)`, which have both been through `transform`. The images must fit `S`.
    pub fn transformed<S: Shape>(&self, transform: Transform) -> Result<AnnotatedSet<A, S>> {
        check_movable(&transform)?;
        if !self.is_empty() {
            transformed::<S>(&self.sources, &transform, &Samples::eval([0]))?;
        }
        Ok(AnnotatedSet { images: Arc::new(self.clone()), transform, shape: PhantomData })
    }
}

impl BoxedImages {
    /// The difficult objects and the crowds of each image, which are not among its [`labels`](Self::labels).
    pub fn ignored(&self) -> &[Vec<Ignored>] {
        &self.ignored
    }
}

fn moved(ignored: &[Ignored], place: &Placement) -> Vec<Ignored> {
    let moved = |mut own: Ignored| {
        own.object_mut().bounds = place.move_box(own.object().bounds)?;
        Some(own)
    };
    ignored.iter().copied().filter_map(moved).collect()
}

fn check_movable(transform: &Transform) -> Result<()> {
    match transform.reflects() {
        true => Err(Error::Invalid("`pad_reflect` would show objects that have no labels; use `pad`".into())),
        false => Ok(()),
    }
}

impl<A> fmt::Debug for Annotated<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Annotated({} images, {} classes)", self.labels.len(), self.classes.names.len())
    }
}

/// A data set of `(images, labels)`. See [`Annotated::transformed`].
#[derive(Clone, Debug)]
pub struct AnnotatedSet<A, S> {
    images: Arc<Annotated<A>>,
    transform: Transform,
    shape: PhantomData<fn() -> S>,
}

impl<A: Annotation, Channels: Dim, Ht: Dim, Wd: Dim> Dataset for AnnotatedSet<A, (Batch, Channels, Ht, Wd)> {
    type Batch = (Tensor<(Batch, Channels, Ht, Wd)>, A::Batch<Ht, Wd>);

    fn len(&self) -> usize {
        self.images.len()
    }

    fn batch(&self, samples: &Samples) -> Result<Self::Batch> {
        let (images, places) = transformed(&self.images.sources, &self.transform, samples)?;
        let Annotated { labels, ignored, .. } = &*self.images;
        let rows = samples.rows().iter().zip(&places);
        let (labels, ignored) =
            rows.map(|(&row, place)| (labels[row].moved(place), moved(&ignored[row], place))).unzip();
        Ok((images, A::stack_with(labels, ignored, samples.is_train())?))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        for &row in rows {
            self.images.sources[row].fingerprint(into);
            self.images.labels[row].fingerprint(into);
            into.bytes(bytemuck::cast_slice(
                &self.images.ignored[row].iter().map(Ignored::row).collect::<Vec<_>>(),
            ));
        }
    }

    fn class_names(&self) -> Option<&[String]> {
        self.images.classes.of_data_set()
    }
}
