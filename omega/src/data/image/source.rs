//! Where a data set's pictures are kept, and the way from there to a batch.

use std::path::Path;
use std::sync::Arc;

use super::picture::Picture;
use super::transform::in_parallel;
use super::{Placement, Transform};
use crate::data::{Fingerprint, Samples};
use crate::{Error, Result, Shape, Tensor};

#[derive(Clone)]
pub(super) enum Source {
    #[cfg(feature = "image")]
    File(Arc<Path>),
    Memory(Arc<Picture>, Option<Arc<Path>>),
}

impl Source {
    pub fn path(&self) -> Option<&Path> {
        match self {
            #[cfg(feature = "image")]
            Self::File(path) => Some(path),
            Self::Memory(_, path) => path.as_deref(),
        }
    }

    fn picture(&self) -> Result<Picture> {
        match self {
            #[cfg(feature = "image")]
            Self::File(path) => super::decode::decode(path).map(Picture::Bytes),
            Self::Memory(picture, _) => Ok(Picture::clone(picture)),
        }
    }

    pub fn fingerprint(&self, into: &mut Fingerprint) {
        match self {
            #[cfg(feature = "image")]
            Self::File(path) => into.file(path),
            Self::Memory(image, _) => {
                image.dims().into_iter().for_each(|side| into.count(side));
                match &**image {
                    Picture::Bytes(planes) => into.bytes(&planes.values),
                    Picture::Floats(planes) => into.floats(&planes.values),
                }
            }
        }
    }

    /// An error that names the picture's file, or else its row.
    pub fn blame(&self, row: usize, problem: String) -> Error {
        match self.path() {
            Some(path) => Error::format(path, problem),
            None => Error::Invalid(format!("picture {row}: {problem}")),
        }
    }
}

/// A guess at the work of one picture. A file is always worth a thread.
pub(super) fn values_per_picture(sources: &[Source]) -> usize {
    match sources.first() {
        Some(Source::Memory(picture, _)) => picture.dims().iter().product(),
        _ => usize::MAX,
    }
}

/// Every picture in memory, as `transform` leaves it in evaluation.
pub(super) fn preload(sources: &[Source], transform: &Transform) -> Result<(Vec<Source>, Vec<Placement>)> {
    let loaded = in_parallel(sources.len(), values_per_picture(sources), &|row| {
        let source = &sources[row];
        let (picture, place) =
            transform.on_picture(source.picture()?, None).map_err(|problem| source.blame(row, problem))?;
        Ok((Source::Memory(picture.into(), source.path().map(Arc::from)), place))
    })?;
    Ok(loaded.into_iter().unzip())
}

/// The pictures of one batch.
pub(super) fn transformed<S: Shape>(
    sources: &[Source],
    transform: &Transform,
    samples: &Samples,
) -> Result<(Tensor<S>, Vec<Placement>)> {
    let rows = samples.rows();
    let blame = |i: usize, problem| sources[rows[i]].blame(rows[i], problem);
    let (pictures, places) =
        transform.on_batch(samples, values_per_picture(sources), &|i| sources[rows[i]].picture(), &blame)?;
    Ok((pictures.into_typed().map_err(|error| blame(0, format!("after the transform, {error}")))?, places))
}
