//! Images with their classes.

use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Transform;
use super::classes::{Classes, Renumbering};
use super::planes::Image;
use super::source::{Source, preload, transformed};
use crate::data::{Dataset, Fingerprint, Samples, split_rows};
use crate::{Batch, Element, Error, Result, Shape, Tensor};

/// Images with their classes, in files or in memory. [`transformed`](Self::transformed) makes them a data set.
///
/// Clones and parts share the pixels.
#[derive(Clone)]
pub struct Images {
    pub(super) sources: Vec<Source>,
    pub(super) labels: Vec<u32>,
    pub(super) classes: Classes,
    pub(super) skipped: Vec<PathBuf>,
    pub(super) notes: Vec<String>,
}

impl Images {
    /// Takes `[batch, channels, height, width]` of bytes, or of floats from 0 to 1. Each class is named by its number.
    pub fn from_tensors(
        images: &Tensor<impl Shape, impl Element>,
        labels: &Tensor<(Batch,), u32>,
    ) -> Result<Self> {
        let (images, labels) = (Image::unstack(images.as_dyn()).map_err(Error::Invalid)?, labels.to_vec());
        let count = labels.iter().max().map_or(0, |&last| last as usize + 1);
        Self::in_memory(images, labels, Classes::numbered(count)?)
    }

    pub(super) fn in_memory(images: Vec<Image>, labels: Vec<u32>, classes: Classes) -> Result<Self> {
        if images.len() != labels.len() {
            return Err(Error::Invalid(format!(
                "there are {} labels for {} images",
                labels.len(),
                images.len()
            )));
        }
        let sources = images.into_iter().map(|image| Source::Memory(image.into(), None)).collect();
        Ok(Self { sources, labels, classes, skipped: Vec::new(), notes: Vec::new() })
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

    /// The class of each image.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The file of an image that came from a folder.
    #[track_caller]
    pub fn path(&self, row: usize) -> Option<&Path> {
        self.sources[row].path()
    }

    /// The files of a folder that are not hidden and yet were left out: those in no class, and those that are no
    /// image of a kind that can be read.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    /// What the reader guessed or left out.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Numbers the classes as in `classes`, such as those that a model was trained on. It is an error if an image's
    /// class is not among them.
    pub fn with_classes(self, classes: &[String]) -> Result<Self> {
        let matched = self.classes.matched(&self.labels.iter().copied().collect(), classes)?;
        Ok(self.renumbered(matched))
    }

    pub(super) fn renumbered(self, (classes, numbers): (Classes, Renumbering)) -> Self {
        Self { labels: self.labels.iter().map(|label| numbers[label]).collect(), classes, ..self }
    }

    /// Deals the images of each class at random into parts with these shares, which must add up to 1.
    #[track_caller]
    pub fn split<const N: usize>(&self, shares: [f64; N], seed: u64) -> [Self; N] {
        let mut by_class = vec![Vec::new(); self.classes().len()];
        self.labels.iter().enumerate().for_each(|(row, &label)| by_class[label as usize].push(row));
        let mut parts = [const { Vec::new() }; N];
        for rows in by_class {
            for (part, picked) in parts.iter_mut().zip(split_rows(rows.len(), shares, seed)) {
                part.extend(picked.into_iter().map(|i| rows[i]));
            }
        }
        parts.map(|rows| self.part(rows))
    }

    fn part(&self, mut rows: Vec<usize>) -> Self {
        rows.sort_unstable();
        let (sources, labels) = rows.iter().map(|&row| (self.sources[row].clone(), self.labels[row])).unzip();
        Self { sources, labels, classes: self.classes.clone(), skipped: Vec::new(), notes: Vec::new() }
    }

    /// Reads every image now, in parallel, and keeps it in memory as `transform` leaves it in evaluation.
    ///
    /// Epochs then decode nothing, and a broken file shows before training starts. Bytes stay bytes unless
    /// `transform` normalises them.
    pub fn preload(&self, transform: &Transform) -> Result<Self> {
        Ok(Self { sources: preload(&self.sources, transform)?.0, ..self.clone() })
    }

    /// A data set of `(images, labels)`, in which the images have been through `transform` and must fit `S`.
    pub fn transformed<S: Shape>(&self, transform: Transform) -> Result<Transformed<S>> {
        let data = Transformed { images: Arc::new(self.clone()), transform, shape: PhantomData };
        if !self.is_empty() {
            transformed::<S>(&self.sources, &data.transform, &Samples::eval([0]))?;
        }
        Ok(data)
    }
}

impl fmt::Debug for Images {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Images({} in {} classes)", self.len(), self.classes().len())
    }
}

/// A data set of `(images, labels)`. See [`Images::transformed`].
#[derive(Clone, Debug)]
pub struct Transformed<S> {
    images: Arc<Images>,
    transform: Transform,
    shape: PhantomData<fn() -> S>,
}

impl<S: Shape + 'static> Dataset for Transformed<S> {
    type Batch = (Tensor<S>, Tensor<(Batch,), u32>);

    fn len(&self) -> usize {
        self.images.len()
    }

    fn batch(&self, samples: &Samples) -> Result<Self::Batch> {
        let labels: Vec<u32> = samples.rows().iter().map(|&row| self.images.labels[row]).collect();
        let (images, _) = transformed(&self.images.sources, &self.transform, samples)?;
        Ok((images, Tensor::from_vec(labels, &[samples.rows().len()])?))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        for &row in rows {
            self.images.sources[row].fingerprint(into);
            into.ids(&[self.images.labels[row]]);
        }
    }

    fn class_names(&self) -> Option<&[String]> {
        self.images.classes.of_data_set()
    }
}
