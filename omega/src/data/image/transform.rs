//! A list of steps that size, augment and normalise images.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::Jitter;
use super::placement::Placement;
use super::planes::{Image, Planes, check_pixels};
use super::resize::Filter;
use super::transform_op::{Size, TransformOp};
use crate::data::Samples;
use crate::error::OrPanic;
use crate::{DynTensor, Element, Error, Random, Result, Shape, Tensor};

/// Less than this is not worth another thread.
const VALUES_PER_TASK: usize = 1 << 17;

#[derive(Clone, Debug)]
enum PipelineOp {
    Op(TransformOp),
    Normalize { means: Vec<f32>, deviations: Vec<f32> },
}

/// What is done to each image, in order. The result is `f32`, with bytes scaled to run from 0 to 1.
///
/// Random steps act only in training, so one transform serves evaluation too. Their numbers depend on the seed, the
/// epoch and the row, and on nothing else. Sizes are a height and then a width.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Transform {
    stages: Vec<PipelineOp>,
    filter: Filter,
}

#[track_caller]
fn size(step: &str, height: usize, width: usize) -> Size {
    check_pixels(height, width).or_panic(step);
    (height, width)
}

impl Transform {
    /// No steps.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, step: TransformOp) -> Self {
        self.stages.push(PipelineOp::Op(step));
        self
    }

    /// Makes every resize bicubic instead of bilinear. Both smooth what they shrink, as Pillow's do.
    pub fn bicubic(self) -> Self {
        Self { filter: Filter::Bicubic, ..self }
    }

    /// Stretches the image to this size.
    #[track_caller]
    pub fn resize(self, height: usize, width: usize) -> Self {
        self.then(TransformOp::Resize(size("resize", height, width)))
    }

    /// Scales the image so that its shorter side has this length. The longer one is rounded down.
    #[track_caller]
    pub fn resize_shorter(self, side: usize) -> Self {
        self.then(TransformOp::ResizeShorter(size("resize_shorter", side, side).0))
    }

    /// Scales the image, undistorted, until it just fits this size, and centres it on zeros.
    #[track_caller]
    pub fn letterbox(self, height: usize, width: usize) -> Self {
        self.then(TransformOp::Letterbox(size("letterbox", height, width)))
    }

    /// Scales the image by one of `factors`, and moves it at random, within a frame of its old size.
    #[track_caller]
    pub fn random_zoom(self, factors: RangeInclusive<f64>) -> Self {
        assert!(
            !factors.is_empty() && *factors.start() > 0.0 && factors.end().is_finite(),
            "random_zoom: the factors must be finite and above 0, but are {factors:?}"
        );
        self.then(TransformOp::RandomZoom(factors))
    }

    /// Keeps the middle. An image that is too small gets a margin of zeros.
    #[track_caller]
    pub fn center_crop(self, height: usize, width: usize) -> Self {
        self.then(TransformOp::CenterCrop(size("center_crop", height, width)))
    }

    /// [`center_crop`](Self::center_crop) as transformers does it: an odd margin is rounded down, where torchvision
    /// rounds it to an even number.
    #[track_caller]
    pub fn center_crop_floor(self, height: usize, width: usize) -> Self {
        self.then(TransformOp::CenterCropFloor(size("center_crop_floor", height, width)))
    }

    /// Keeps a part at a random place; in evaluation, the middle. An image that is too small gets a margin of zeros.
    #[track_caller]
    pub fn random_crop(self, height: usize, width: usize) -> Self {
        self.then(TransformOp::RandomCrop(size("random_crop", height, width)))
    }

    /// Stretches a random part to this size. The part has a share of the area from `areas`, and proportions from
    /// 3:4 to 4:3. In evaluation it is the largest middle part that needs no distortion.
    #[track_caller]
    pub fn random_resized_crop(self, height: usize, width: usize, areas: RangeInclusive<f64>) -> Self {
        assert!(
            !areas.is_empty() && *areas.start() > 0.0 && *areas.end() <= 1.0,
            "random_resized_crop: the areas must be above 0 and at most 1, but are {areas:?}"
        );
        self.then(TransformOp::RandomResizedCrop(size("random_resized_crop", height, width), areas))
    }

    /// Adds a margin of zeros on every side.
    pub fn pad(self, margin: usize) -> Self {
        self.then(TransformOp::Pad(margin))
    }

    /// Adds a margin that mirrors the image on every side.
    pub fn pad_reflect(self, margin: usize) -> Self {
        self.then(TransformOp::PadReflect(margin))
    }

    /// Swaps left and right in half of the images.
    pub fn random_flip(self) -> Self {
        self.then(TransformOp::RandomFlip)
    }

    /// Swaps top and bottom in half of the images.
    pub fn random_vertical_flip(self) -> Self {
        self.then(TransformOp::RandomVerticalFlip)
    }

    /// Turns red, green and blue into one channel.
    pub fn grayscale(self) -> Self {
        self.then(TransformOp::Grayscale)
    }

    /// Changes the colours at random. It must come before [`normalize`](Self::normalize).
    #[track_caller]
    pub fn color_jitter(self, jitter: Jitter) -> Self {
        assert!(
            self.stages.iter().all(|stage| matches!(stage, PipelineOp::Op(_))),
            "color_jitter: it needs colours from 0 to 1, so it must come before `normalize`"
        );
        self.then(TransformOp::Jitter(jitter))
    }

    /// Sets a square around a random pixel to zero, which after [`normalize`](Self::normalize) is the mean colour.
    pub fn cutout(self, side: usize) -> Self {
        self.then(TransformOp::Cutout(side))
    }

    /// Subtracts each channel's mean and divides by its standard deviation, both on the scale from 0 to 1. A single
    /// pair serves all channels.
    #[track_caller]
    pub fn normalize(mut self, means: &[f32], deviations: &[f32]) -> Self {
        assert!(
            !means.is_empty()
                && means.len() == deviations.len()
                && deviations.iter().all(|&spread| spread > 0.0),
            "normalize: each of the means {means:?} needs a positive deviation, but those are {deviations:?}"
        );
        self.stages.push(PipelineOp::Normalize { means: means.into(), deviations: deviations.into() });
        self
    }

    /// One `[channels, height, width]` image of bytes or floats, as in evaluation. The result must fit `S`.
    pub fn apply<S: Shape>(&self, image: &Tensor<impl Shape, impl Element>) -> Result<Tensor<S>> {
        self.on_tensor(&image.as_dyn().unsqueeze(0), &Samples::eval([0]))?.squeeze(0).into_typed()
    }

    /// [`apply`](Self::apply), and where the image went, which leads a model's boxes or mask back to it.
    pub fn apply_placed<S: Shape>(
        &self,
        image: &Tensor<impl Shape, impl Element>,
    ) -> Result<(Tensor<S>, Placement)> {
        let placed = Image::single(image.as_dyn()).and_then(|own| self.on_image(own, None));
        let (result, place) = placed.map_err(Error::Invalid)?;
        let stacked = stack(vec![result], &|_, problem| Error::Invalid(problem))?;
        Ok((stacked.squeeze(0).to(image.device()).into_typed()?, place))
    }

    /// A `[batch, channels, height, width]` tensor, in [`Dataset::map`](crate::data::Dataset::map). Panics if the
    /// result does not fit `S`.
    #[track_caller]
    pub fn apply_to_batch<S: Shape>(
        &self,
        batch: &Tensor<impl Shape, impl Element>,
        samples: &Samples,
    ) -> Tensor<S> {
        self.on_tensor(batch.as_dyn(), samples).and_then(DynTensor::into_typed).or_panic("apply_to_batch")
    }

    fn on_tensor(&self, batch: &DynTensor, samples: &Samples) -> Result<DynTensor> {
        let images = Image::unstack(batch).map_err(Error::Invalid)?;
        let rows = samples.rows().len();
        if images.len() != rows {
            return Err(Error::Invalid(format!("there are {} images for {rows} rows", images.len())));
        }
        let values = batch.len() / rows.max(1);
        let blame = |_, problem| Error::Invalid(problem);
        Ok(self.on_batch(samples, values, &|i| Ok(images[i].clone()), &blame)?.0.to(batch.device()))
    }

    /// Transforms and stacks `fetch(i)` for each of the samples. An image has about this many `values`.
    pub(super) fn on_batch(
        &self,
        samples: &Samples,
        values: usize,
        fetch: &(dyn Fn(usize) -> Result<Image> + Sync),
        blame: &(dyn Fn(usize, String) -> Error + Sync),
    ) -> Result<(DynTensor, Vec<Placement>)> {
        let rows = samples.rows();
        let placed = in_parallel(rows.len(), values, &|i| {
            let random = samples.is_train().then(|| samples.random(rows[i]));
            self.on_image(fetch(i)?, random).map_err(|problem| blame(i, problem))
        })?;
        let (images, places) = placed.into_iter().unzip();
        Ok((stack(images, blame)?, places))
    }

    pub(super) fn on_image(
        &self,
        image: Image,
        mut random: Option<Random>,
    ) -> Result<(Image, Placement), String> {
        let [_, height, width] = image.dims();
        let mut place = Placement::whole(height, width);
        let image = self.stages.iter().try_fold(image, |image, stage| match (stage, image) {
            (PipelineOp::Op(step), Image::Bytes(planes)) => {
                step.apply(planes, &mut place, self.filter, random.as_mut()).map(Image::Bytes)
            }
            (PipelineOp::Op(step), Image::Floats(planes)) => {
                step.apply(planes, &mut place, self.filter, random.as_mut()).map(Image::Floats)
            }
            (PipelineOp::Normalize { means, deviations }, image) => {
                normalized(&image, means, deviations).map(Image::Floats)
            }
        })?;
        Ok((image, place))
    }

    /// Whether a step shows parts of the image twice.
    pub(super) fn reflects(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, PipelineOp::Op(TransformOp::PadReflect(_))))
    }
}

fn stack(images: Vec<Image>, blame: &dyn Fn(usize, String) -> Error) -> Result<DynTensor> {
    let dims = images.first().ok_or_else(|| Error::Invalid("there are no images".into()))?.dims();
    if let Some(i) = images.iter().position(|image| image.dims() != dims) {
        let own = images[i].dims();
        return Err(blame(
            i,
            format!("it is {own:?} but others are {dims:?}; resize or crop them to one size"),
        ));
    }
    let count = images.len();
    let mut all = Vec::with_capacity(count * dims.iter().product::<usize>());
    images.into_iter().for_each(|image| all.append(&mut image.into_floats().values));
    DynTensor::from_vec(all, &[count, dims[0], dims[1], dims[2]])
}

fn normalized(image: &Image, means: &[f32], deviations: &[f32]) -> Result<Planes<f32>, String> {
    let [channels, ..] = image.dims();
    match image {
        _ if means.len() != 1 && means.len() != channels => {
            Err(format!("there are {} means to normalize {channels} channels", means.len()))
        }
        Image::Bytes(planes) => Ok(planes.normalized(means, deviations)),
        Image::Floats(planes) => Ok(planes.normalized(means, deviations)),
    }
}

/// `make(i)` for each `i` below `count`, or the error of the lowest, whichever thread came first.
pub(super) fn in_parallel<T: Send>(
    count: usize,
    values: usize,
    make: &(dyn Fn(usize) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let tasks = (0..count).into_par_iter().with_min_len(VALUES_PER_TASK.div_ceil(values.max(1)));
    tasks.map(make).collect::<Vec<_>>().into_iter().collect()
}
