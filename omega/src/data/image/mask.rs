//! A class for each pixel.

use std::fmt;
use std::sync::Arc;

use super::planes::check_pixels;
use crate::data::Fingerprint;
use crate::error::OrPanic;
use crate::loss::IGNORE;
use crate::{Batch, Error, Height, Result, Tensor, Width};

/// The class of each pixel of each image, or [`IGNORE`].
pub type MaskBatch<Ht = Height, Wd = Width> = Tensor<(Batch, Ht, Wd), u32>;

/// Stands for [`IGNORE`].
pub(super) const UNLABELLED: u16 = u16::MAX;

/// A class for each pixel of one image. It is held as runs of equal pixels, so a data set's masks fit in memory.
#[derive(Clone, PartialEq)]
pub struct Mask {
    /// A class and its length, row by row. No run passes the end of a row.
    runs: Arc<[(u16, u16)]>,
    size: [usize; 2],
}

impl Mask {
    /// Takes classes row by row. Each is below 65,535, or [`IGNORE`].
    pub fn new(classes: &[u32], height: usize, width: usize) -> Result<Self> {
        check_pixels(height, width).map_err(Error::Invalid)?;
        if classes.len() != height * width {
            return Err(Error::Invalid(format!(
                "{} classes do not fill a mask of {height} by {width}",
                classes.len()
            )));
        }
        if let Some(class) = classes.iter().find(|&&class| class >= UNLABELLED.into() && class != IGNORE) {
            return Err(Error::Invalid(format!(
                "a mask's classes must be below {UNLABELLED}, but one is {class}"
            )));
        }
        Ok(Self::of_pixels(&classes.iter().map(|&class| class as u16).collect::<Vec<_>>(), width))
    }

    pub(super) fn of_pixels(pixels: &[u16], width: usize) -> Self {
        let equal = pixels.chunks(width).flat_map(|row| row.chunk_by(u16::eq));
        let runs = equal.flat_map(|run| run.chunks(u16::MAX.into())).map(|run| (run[0], run.len() as u16));
        Self { runs: runs.collect(), size: [pixels.len() / width, width] }
    }

    /// The height and the width.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The classes, row by row.
    pub fn to_vec(&self) -> Vec<u32> {
        self.pixels()
            .into_iter()
            .map(|class| if class == UNLABELLED { IGNORE } else { class.into() })
            .collect()
    }

    /// The classes as a tensor.
    pub fn to_tensor(&self) -> Tensor<(Height, Width), u32> {
        Tensor::from_vec(self.to_vec(), &self.size).or_panic("to_tensor")
    }

    fn pixels(&self) -> Vec<u16> {
        let mut pixels = Vec::with_capacity(self.size[0] * self.size[1]);
        self.runs.iter().for_each(|&(class, len)| pixels.resize(pixels.len() + usize::from(len), class));
        pixels
    }

    /// Each class that occurs, at least once.
    pub(super) fn classes(&self) -> impl Iterator<Item = u16> {
        self.runs.iter().map(|&(class, _)| class).filter(|&class| class != UNLABELLED)
    }

    pub(super) fn fingerprint(&self, into: &mut Fingerprint) {
        into.ids(
            &self
                .runs
                .iter()
                .map(|&(class, len)| u32::from(class) << 16 | u32::from(len))
                .collect::<Vec<_>>(),
        );
    }

    pub(super) fn mapped(&self, number: &mut dyn FnMut(u16) -> u16) -> Self {
        let run = |&(class, len)| (if class == UNLABELLED { class } else { number(class) }, len);
        Self { runs: self.runs.iter().map(run).collect(), size: self.size }
    }

    /// The pixels where these rows and columns cross.
    pub(super) fn sampled(&self, rows: &[Option<usize>], columns: &[Option<usize>]) -> Self {
        let (old, width) = (self.pixels(), self.size[1]);
        let places = rows.iter().flat_map(|row| columns.iter().map(|&column| row.zip(column)));
        let pixels = places.map(|place| place.map_or(UNLABELLED, |(row, column)| old[row * width + column]));
        Self::of_pixels(&pixels.collect::<Vec<_>>(), columns.len())
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mask{:?}", self.size)
    }
}
