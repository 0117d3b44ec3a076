//! Pictures with labels that move as they do: boxes or a mask.

use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::picture::Picture;
use super::source::{Source, preload, transformed};
use super::{Mask, MaskBatch, Object, ObjectBatch, Placement, Transform};
use crate::data::{Dataset, Samples, split_rows};
use crate::{Batch, Dim, DynTensor, Element, Error, Result, Shape, Tensor, Tensors};

/// Pictures with a box around each object.
pub type BoxedImages = Annotated<Vec<Object>>;

/// Pictures with a class for each pixel.
pub type MaskedImages = Annotated<Mask>;

/// What one picture is labelled with: its objects, or a mask.
pub trait Annotation: Clone + Send + Sync + 'static {
    /// The labels of a batch of pictures with this height and width.
    type Batch<Ht: Dim, Wd: Dim>: Tensors + Send + 'static;

    /// The labels after their picture went through a transform.
    fn moved(&self, place: &Placement) -> Self;

    /// The labels, if they suit a picture of this height and width and so many classes; or else what is wrong.
    fn checked(self, size: (usize, usize), classes: usize) -> Result<Self, String>;

    /// The labels of several pictures, as one batch.
    fn stack<Ht: Dim, Wd: Dim>(labels: &[Self]) -> Result<Self::Batch<Ht, Wd>>;
}

pub(super) fn check_class(class: u32, classes: usize) -> Result<(), String> {
    match (class as usize) < classes {
        true => Ok(()),
        false => Err(format!("the class {class} is unknown: there are {classes} classes, numbered from 0")),
    }
}

impl Annotation for Vec<Object> {
    type Batch<Ht: Dim, Wd: Dim> = ObjectBatch;

    fn moved(&self, place: &Placement) -> Self {
        self.iter().filter_map(|own| Some(Object { bounds: place.move_box(own.bounds)?, ..*own })).collect()
    }

    fn checked(self, size: (usize, usize), classes: usize) -> Result<Self, String> {
        let check = |Object { bounds, class }| {
            check_class(class, classes)?;
            Ok(Object { bounds: bounds.within(size)?, class })
        };
        self.into_iter().map(check).collect()
    }

    fn stack<Ht: Dim, Wd: Dim>(labels: &[Self]) -> Result<ObjectBatch> {
        Ok(Object::stack(labels))
    }
}

impl Annotation for Mask {
    type Batch<Ht: Dim, Wd: Dim> = MaskBatch<Ht, Wd>;

    fn moved(&self, place: &Placement) -> Self {
        place.move_mask(self)
    }

    fn checked(self, (height, width): (usize, usize), classes: usize) -> Result<Self, String> {
        let [own_height, own_width] = self.size();
        if (own_height, own_width) != (height, width) {
            return Err(format!(
                "the mask is {own_width} wide and {own_height} high, but its picture is {width} wide and {height} high"
            ));
        }
        self.classes().try_for_each(|class| check_class(class.into(), classes))?;
        Ok(self)
    }

    fn stack<Ht: Dim, Wd: Dim>(labels: &[Self]) -> Result<MaskBatch<Ht, Wd>> {
        let [height, width] = labels.first().map_or([0; 2], Self::size);
        let classes: Vec<u32> = labels.iter().flat_map(Self::to_vec).collect();
        DynTensor::from_vec(classes, &[labels.len(), height, width])?.into_typed()
    }
}

/// What a folder sets a picture aside for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    Train,
    Validation,
    Test,
}

/// Pictures with their [`Annotation`]s. [`transformed`](Self::transformed) makes them a data set.
///
/// Clones and parts share the pixels.
#[derive(Clone)]
pub struct Annotated<A> {
    pub(super) sources: Vec<Source>,
    pub(super) labels: Vec<A>,
    pub(super) parts: Vec<Option<Part>>,
    pub(super) classes: Vec<String>,
    pub(super) skipped: Vec<PathBuf>,
}

impl<A: Annotation> Annotated<A> {
    /// Takes `[batch, channels, height, width]` of bytes, or of floats from 0 to 1, and each picture's labels.
    pub fn from_tensor(
        pictures: &Tensor<impl Shape, impl Element>,
        labels: Vec<A>,
        classes: &[impl AsRef<str>],
    ) -> Result<Self> {
        let pictures = Picture::unstack(pictures.as_dyn()).map_err(Error::Invalid)?;
        let count = pictures.len();
        if labels.len() != count {
            return Err(Error::Invalid(format!("there are labels for {} of {count} pictures", labels.len())));
        }
        let checked = |(row, (picture, labels)): (usize, (Picture, A))| {
            let [_, height, width] = picture.dims();
            let source = Source::Memory(picture.into(), None);
            let labels = labels.checked((height, width), classes.len());
            Ok((source.clone(), labels.map_err(|problem| source.blame(row, problem))?))
        };
        let (sources, labels) =
            pictures.into_iter().zip(labels).enumerate().map(checked).collect::<Result<_>>()?;
        let classes = classes.iter().map(|name| name.as_ref().into()).collect();
        Ok(Self { sources, labels, parts: vec![None; count], classes, skipped: Vec::new() })
    }

    /// The number of pictures.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Whether there are no pictures.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name of each class.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The labels of each picture.
    pub fn labels(&self) -> &[A] {
        &self.labels
    }

    /// The file of a picture that came from a folder.
    #[track_caller]
    pub fn path(&self, row: usize) -> Option<&Path> {
        self.sources[row].path()
    }

    /// The files of a folder that are not hidden and yet were left out, such as labels without a picture.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    /// Deals the pictures at random into parts with these shares, which must add up to 1.
    #[track_caller]
    pub fn split<const N: usize>(&self, shares: [f64; N], seed: u64) -> [Self; N] {
        split_rows(self.len(), shares, seed).map(|rows| self.part(&rows))
    }

    /// The pictures that their folder sets aside for training, and those for validation or else for testing; or
    /// `None` if it lacks one of the two. If none is set aside for training, those that are in no part serve.
    pub fn own_split(&self) -> Option<[Self; 2]> {
        let part = |wanted| {
            let rows: Vec<_> = (0..self.len()).filter(|&row| self.parts[row] == wanted).collect();
            (!rows.is_empty()).then(|| self.part(&rows))
        };
        let test = part(Some(Part::Validation)).or_else(|| part(Some(Part::Test)))?;
        Some([part(Some(Part::Train)).or_else(|| part(None))?, test])
    }

    fn part(&self, rows: &[usize]) -> Self {
        fn pick<T: Clone>(all: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| all[row].clone()).collect()
        }
        let (sources, labels, parts) =
            (pick(&self.sources, rows), pick(&self.labels, rows), pick(&self.parts, rows));
        Self { sources, labels, parts, classes: self.classes.clone(), skipped: Vec::new() }
    }

    /// Reads every picture now, in parallel, and keeps it and its labels as `transform` leaves them in evaluation.
    pub fn preload(&self, transform: &Transform) -> Result<Self> {
        check_movable(transform)?;
        let (sources, places) = preload(&self.sources, transform)?;
        let labels = self.labels.iter().zip(&places).map(|(labels, place)| labels.moved(place)).collect();
        Ok(Self { sources, labels, ..self.clone() })
    }

    /// A data set of `(pictures, labels)`, which have both been through `transform`. The pictures must fit `S`.
    pub fn transformed<S: Shape>(&self, transform: Transform) -> Result<AnnotatedSet<A, S>> {
        check_movable(&transform)?;
        if !self.is_empty() {
            transformed::<S>(&self.sources, &transform, &Samples::eval([0]))?;
        }
        Ok(AnnotatedSet { images: Arc::new(self.clone()), transform, shape: PhantomData })
    }
}

fn check_movable(transform: &Transform) -> Result<()> {
    match transform.reflects() {
        true => Err(Error::Invalid("`pad_reflect` would show objects that have no labels; use `pad`".into())),
        false => Ok(()),
    }
}

impl<A> fmt::Debug for Annotated<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Annotated({} pictures, {} classes)", self.labels.len(), self.classes.len())
    }
}

/// A data set of `(pictures, labels)`. See [`Annotated::transformed`].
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
        let (pictures, places) = transformed(&self.images.sources, &self.transform, samples)?;
        let moved =
            samples.rows().iter().zip(&places).map(|(&row, place)| self.images.labels[row].moved(place));
        Ok((pictures, A::stack(&moved.collect::<Vec<_>>())?))
    }
}
