//! Where a data set's images are kept, and the way from there to a batch.

use std::path::Path;
use std::sync::Arc;

use super::planes::Image;
use super::transform::in_parallel;
use super::{Placement, Transform};
use crate::data::{Fingerprint, Samples};
use crate::{Error, Result, Shape, Tensor};

#[derive(Clone)]
pub(super) enum Source {
    #[cfg(feature = "image")]
    File(Arc<Path>),
    Memory(Arc<Image>, Option<Arc<Path>>),
}

impl Source {
    pub fn path(&self) -> Option<&Path> {
        match self {
            #[cfg(feature = "image")]
            Self::File(path) => Some(path),
            Self::Memory(_, path) => path.as_deref(),
        }
    }

    fn image(&self) -> Result<Image> {
        match self {
            #[cfg(feature = "image")]
            Self::File(path) => super::decode::decode(path).map(Image::Bytes),
            Self::Memory(image, _) => Ok(Image::clone(image)),
        }
    }

    pub fn fingerprint(&self, into: &mut Fingerprint) {
        match self {
            #[cfg(feature = "image")]
            Self::File(path) => into.file(path),
            Self::Memory(image, _) => {
                image.dims().into_iter().for_each(|side| into.count(side));
                match &**image {
                    Image::Bytes(planes) => into.bytes(&planes.values),
                    Image::Floats(planes) => into.floats(&planes.values),
                }
            }
        }
    }

    /// An error that names the image's file, or else its row.
    pub fn blame(&self, row: usize, problem: String) -> Error {
        match self.path() {
            Some(path) => Error::format(path, problem),
            None => Error::Invalid(format!("image {row}: {problem}")),
        }
    }
}

/// A guess at the work of one image. A file is always worth a thread.
pub(super) fn values_per_image(sources: &[Source]) -> usize {
    match sources.first() {
        Some(Source::Memory(image, _)) => image.dims().iter().product(),
        _ => usize::MAX,
    }
}

/// Every image in memory, as `transform` leaves it in evaluation.
pub(super) fn preload(sources: &[Source], transform: &Transform) -> Result<(Vec<Source>, Vec<Placement>)> {
    let loaded = in_parallel(sources.len(), values_per_image(sources), &|row| {
        let source = &sources[row];
        let (image, place) =
            transform.on_image(source.image()?, None).map_err(|problem| source.blame(row, problem))?;
        Ok((Source::Memory(image.into(), source.path().map(Arc::from)), place))
    })?;
    Ok(loaded.into_iter().unzip())
}

/// The images of one batch.
pub(super) fn transformed<S: Shape>(
    sources: &[Source],
    transform: &Transform,
    samples: &Samples,
) -> Result<(Tensor<S>, Vec<Placement>)> {
    let rows = samples.rows();
    let blame = |i: usize, problem| sources[rows[i]].blame(rows[i], problem);
    let (images, places) =
        transform.on_batch(samples, values_per_image(sources), &|i| sources[rows[i]].image(), &blame)?;
    Ok((images.into_typed().map_err(|error| blame(0, format!("after the transform, {error}")))?, places))
}
