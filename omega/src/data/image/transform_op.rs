//! What each step of a transform does to an image.

use std::ops::RangeInclusive;

use super::Jitter;
use super::placement::Placement;
use super::planes::{Planes, Value, check_pixels};
use super::resize::Filter;
use crate::Random;

/// A height and a width.
pub(super) type Size = (usize, usize);

/// The widths over heights that a random resized crop draws from, and how often it tries to fit one in.
const ASPECTS: RangeInclusive<f64> = 0.75..=4.0 / 3.0;
const ATTEMPTS: usize = 10;

#[derive(Clone, Debug)]
pub(super) enum TransformOp {
    Resize(Size),
    ResizeShorter(usize),
    Letterbox(Size),
    RandomZoom(RangeInclusive<f64>),
    CenterCrop(Size),
    CenterCropFloor(Size),
    RandomCrop(Size),
    RandomResizedCrop(Size, RangeInclusive<f64>),
    Pad(usize),
    PadReflect(usize),
    RandomFlip,
    RandomVerticalFlip,
    Grayscale,
    Jitter(Jitter),
    Cutout(usize),
}

impl TransformOp {
    /// There are random numbers only in training. `place` follows each move of the image.
    pub fn apply<T: Value>(
        &self,
        mut image: Planes<T>,
        place: &mut Placement,
        filter: Filter,
        random: Option<&mut Random>,
    ) -> Result<Planes<T>, String> {
        let (height, width) = (image.height, image.width);
        match (self, random) {
            (&Self::Resize(size), _) => image = resize(image, place, size, filter),
            (&Self::ResizeShorter(side), _) => {
                let [height, width] = [height, width].map(|own| own * side / height.min(width));
                check_pixels(height, width)?;
                image = resize(image, place, (height, width), filter);
            }
            (&Self::Letterbox(size), _) => {
                let fitted = largest(size, width as f64 / height as f64);
                image = centre(&resize(image, place, fitted, filter), place, size);
            }
            (Self::RandomZoom(factors), Some(random)) => {
                let factor = random.between(*factors.start()..*factors.end());
                let [tall, wide] =
                    [height, width].map(|side| (side as f64 * factor).round().max(1.0) as usize);
                check_pixels(tall, wide)?;
                let zoomed = resize(image, place, (tall, wide), filter);
                image = anywhere(&zoomed, place, (height, width), random);
            }
            (&Self::CenterCrop(size), _) | (&Self::RandomCrop(size), None) => {
                image = centre(&image, place, size)
            }
            (&Self::CenterCropFloor(size), _) => {
                let start = |whole: usize, part: usize| (whole as isize - part as isize).div_euclid(2);
                image = window(&image, place, [start(height, size.0), start(width, size.1)], size)
            }
            (&Self::RandomCrop(size), Some(random)) => image = anywhere(&image, place, size, random),
            (Self::RandomResizedCrop(size, areas), random) => {
                let part = match random {
                    Some(random) => {
                        anywhere(&image, place, random_size((height, width), areas, random), random)
                    }
                    None => centre(&image, place, largest((height, width), size.1 as f64 / size.0 as f64)),
                };
                image = resize(part, place, *size, filter);
            }
            (&Self::Pad(margin), _) => {
                image = centre(&image, place, (height + 2 * margin, width + 2 * margin))
            }
            (&Self::PadReflect(margin), _) => {
                place.reflect(margin);
                image = image.reflected(margin);
            }
            (Self::RandomFlip, Some(random)) => {
                if random.chance(0.5) {
                    place.across.flip();
                    image.values.chunks_mut(width).for_each(<[T]>::reverse);
                }
            }
            (Self::RandomVerticalFlip, Some(random)) => {
                if random.chance(0.5) {
                    place.down.flip();
                    image.values.chunks_mut(height * width).for_each(<[T]>::reverse);
                    image.values.chunks_mut(width).for_each(<[T]>::reverse);
                }
            }
            (Self::Grayscale | Self::Jitter(_), _) if !matches!(image.channels(), 1 | 3) => {
                return Err(format!("colours need 1 or 3 channels, but there are {}", image.channels()));
            }
            (Self::Grayscale, _) => image = image.grey(),
            (Self::Jitter(jitter), Some(random)) => jitter.apply(&mut image, random),
            (&Self::Cutout(side), Some(random)) => {
                let [rows, columns] = [height, width].map(|len| {
                    let middle = random.below(len);
                    middle.saturating_sub(side / 2)..len.min(middle + side.div_ceil(2))
                });
                for plane in image.values.chunks_mut(height * width) {
                    rows.clone().for_each(|row| plane[row * width..][columns.clone()].fill(T::default()));
                }
            }
            (
                Self::RandomFlip
                | Self::RandomVerticalFlip
                | Self::Jitter(_)
                | Self::Cutout(_)
                | Self::RandomZoom(_),
                None,
            ) => {}
        }
        Ok(image)
    }
}

fn resize<T: Value>(image: Planes<T>, place: &mut Placement, size: Size, filter: Filter) -> Planes<T> {
    place.down.resize(size.0);
    place.across.resize(size.1);
    image.resized(size.0, size.1, filter)
}

fn window<T: Value>(
    image: &Planes<T>,
    place: &mut Placement,
    [top, left]: [isize; 2],
    size: Size,
) -> Planes<T> {
    place.down.crop(top, size.0);
    place.across.crop(left, size.1);
    image.window(top, left, size.0, size.1)
}

fn centre<T: Value>(image: &Planes<T>, place: &mut Placement, (height, width): Size) -> Planes<T> {
    // An odd pixel goes where torchvision puts it.
    let start = |whole: usize, part: usize| match whole.checked_sub(part) {
        Some(spare) => (spare as f64 / 2.0).round_ties_even() as isize,
        None => -(((part - whole) / 2) as isize),
    };
    window(image, place, [start(image.height, height), start(image.width, width)], (height, width))
}

fn anywhere<T: Value>(
    image: &Planes<T>,
    place: &mut Placement,
    (height, width): Size,
    random: &mut Random,
) -> Planes<T> {
    let mut start = |whole: usize, part: usize| {
        random.below(whole.abs_diff(part) + 1) as isize - part.saturating_sub(whole) as isize
    };
    window(image, place, [start(image.height, height), start(image.width, width)], (height, width))
}

fn random_size(whole: Size, areas: &RangeInclusive<f64>, random: &mut Random) -> Size {
    let (narrowest, widest) = ASPECTS.into_inner();
    let attempt = |_| {
        let area = (whole.0 * whole.1) as f64 * random.between(*areas.start()..*areas.end());
        let aspect = random.between(narrowest.ln()..widest.ln()).exp();
        ((area / aspect).sqrt().round() as usize, (area * aspect).sqrt().round() as usize)
    };
    let fits = |(height, width): &Size| (1..=whole.0).contains(height) && (1..=whole.1).contains(width);
    let nearest_aspect = (whole.1 as f64 / whole.0 as f64).clamp(narrowest, widest);
    (0..ATTEMPTS).map(attempt).find(fits).unwrap_or(largest(whole, nearest_aspect))
}

/// The largest size with this width over height that fits in the image.
fn largest((height, width): Size, aspect: f64) -> Size {
    let fit = |wanted: f64, whole: usize| (wanted.round() as usize).clamp(1, whole);
    (fit(width as f64 / aspect, height), fit(height as f64 * aspect, width))
}
