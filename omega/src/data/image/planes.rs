//! One image on the host, as the steps of a transform pass it on.

use std::ops::{AddAssign, Mul};

use super::MAX_PIXELS;
use crate::{DType, DynTensor};

/// A pixel's value in one channel. Bytes are rounded as Pillow rounds them, and floats run from 0 to 1.
pub(super) trait Value: Copy + Default + Into<f32> + Send + Sync {
    /// What a resize adds up in.
    type Sum: Copy + AddAssign + Mul<Output = Self::Sum> + From<Self>;
    const EMPTY_SUM: Self::Sum;
    const WHITE: f32;

    fn weight(weight: f64) -> Self::Sum;
    fn from_sum(sum: Self::Sum) -> Self;

    /// Keeps `level` between black and white. A byte drops the fraction.
    fn clamped(level: f32) -> Self;
    fn rounded(level: f32) -> Self;
    fn grey(red: Self, green: Self, blue: Self) -> Self;
}

/// The fraction of a byte's weight: all the bits that a sum with overshoot leaves free.
const WEIGHT_BITS: u32 = 22;

impl Value for u8 {
    type Sum = i32;
    const EMPTY_SUM: i32 = 1 << (WEIGHT_BITS - 1);
    const WHITE: f32 = 255.0;

    fn weight(weight: f64) -> i32 {
        (weight * f64::from(1 << WEIGHT_BITS)).round() as i32
    }

    #[inline]
    fn from_sum(sum: i32) -> Self {
        (sum >> WEIGHT_BITS).clamp(0, 255) as u8
    }

    #[inline]
    fn clamped(level: f32) -> Self {
        level as u8
    }

    #[inline]
    fn rounded(level: f32) -> Self {
        (level + 0.5) as u8
    }

    #[inline]
    fn grey(red: Self, green: Self, blue: Self) -> Self {
        ((19595 * u32::from(red) + 38470 * u32::from(green) + 7471 * u32::from(blue) + 0x8000) >> 16) as u8
    }
}

impl Value for f32 {
    type Sum = f32;
    const EMPTY_SUM: f32 = 0.0;
    const WHITE: f32 = 1.0;

    fn weight(weight: f64) -> f32 {
        weight as f32
    }

    #[inline]
    fn from_sum(sum: f32) -> Self {
        sum
    }

    #[inline]
    fn clamped(level: f32) -> Self {
        level.clamp(0.0, 1.0)
    }

    #[inline]
    fn rounded(level: f32) -> Self {
        level
    }

    #[inline]
    fn grey(red: Self, green: Self, blue: Self) -> Self {
        0.299 * red + 0.587 * green + 0.114 * blue
    }
}

/// One channel after another, each row by row. No side is 0.
#[derive(Clone, Debug)]
pub(super) struct Planes<T> {
    pub values: Vec<T>,
    pub height: usize,
    pub width: usize,
}

/// A resize holds one side of the old image by one side of the new, so a thread of pixels must not be endless.
const MAX_SIDE: usize = 1 << 17;

pub(super) fn check_pixels(height: usize, width: usize) -> Result<(), String> {
    match height.saturating_mul(width) {
        0 => Err(format!("an image of {height} by {width} has no pixels")),
        1..=MAX_PIXELS if height.max(width) <= MAX_SIDE => Ok(()),
        _ => Err(format!(
            "an image of {height} by {width} is past the limit of {MAX_PIXELS} pixels, {MAX_SIDE} on a side"
        )),
    }
}

impl<T: Value> Planes<T> {
    pub fn area(&self) -> usize {
        self.height * self.width
    }

    pub fn channels(&self) -> usize {
        self.values.len() / self.area()
    }

    /// The part of this size at `top` and `left`. What lies outside the image is 0.
    pub fn window(&self, top: isize, left: isize, height: usize, width: usize) -> Self {
        let inside = |start: isize, len: usize, whole: usize| {
            let clip = |position: isize| position.clamp(0, whole as isize) as usize;
            (clip(start)..clip(start + len as isize), (-start).clamp(0, len as isize) as usize)
        };
        let ((rows, first_row), (columns, first_column)) =
            (inside(top, height, self.height), inside(left, width, self.width));
        let mut values = vec![T::default(); self.channels() * height * width];
        for (to, from) in values.chunks_mut(height * width).zip(self.values.chunks(self.area())) {
            for (to, row) in to.chunks_mut(width).skip(first_row).zip(rows.clone()) {
                to[first_column..][..columns.len()]
                    .copy_from_slice(&from[row * self.width..][columns.clone()]);
            }
        }
        Self { values, height, width }
    }

    /// Copies `part`, which must fit, over this image.
    pub fn paste(&mut self, part: &Self, top: usize, left: usize) {
        let area = self.area();
        for (to, from) in self.values.chunks_mut(area).zip(part.values.chunks(part.area())) {
            for (to, from) in to.chunks_mut(self.width).skip(top).zip(from.chunks(part.width)) {
                to[left..][..part.width].copy_from_slice(from);
            }
        }
    }

    /// Red, green and blue, from those or from grey.
    pub fn coloured(self) -> Result<Self, String> {
        match self.channels() {
            1 => Ok(Self { values: self.values.repeat(3), ..self }),
            3 => Ok(self),
            other => Err(format!("colours need 1 or 3 channels, but there are {other}")),
        }
    }

    /// With a margin that mirrors the image about its outermost pixels.
    pub fn reflected(&self, margin: usize) -> Self {
        let sources = |len: usize| -> Vec<usize> {
            let period = (2 * len - 2).max(1);
            let phases = (0..len + 2 * margin).map(|position| position.abs_diff(margin) % period);
            phases.map(|phase| phase.min(period - phase)).collect()
        };
        let (rows, columns) = (sources(self.height), sources(self.width));
        let mut values = Vec::with_capacity(self.channels() * rows.len() * columns.len());
        for plane in self.values.chunks(self.area()) {
            for row in &rows {
                values.extend(columns.iter().map(|column| plane[row * self.width + column]));
            }
        }
        Self { values, height: rows.len(), width: columns.len() }
    }

    /// `(value / white - mean) / deviation`. One mean and deviation may serve all channels.
    pub fn normalized(&self, means: &[f32], deviations: &[f32]) -> Planes<f32> {
        let mut values = Vec::with_capacity(self.values.len());
        for (plane, (mean, deviation)) in
            self.values.chunks(self.area()).zip(means.iter().zip(deviations).cycle())
        {
            values.extend(plane.iter().map(|&value| (value.into() / T::WHITE - mean) / deviation));
        }
        Planes { values, height: self.height, width: self.width }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Image {
    Bytes(Planes<u8>),
    Floats(Planes<f32>),
}

impl Image {
    /// The images of a `[batch, channels, height, width]` tensor.
    pub fn unstack(batch: &DynTensor) -> Result<Vec<Self>, String> {
        fn cut<T: Value>(
            values: Vec<T>,
            [channels, height, width]: [usize; 3],
        ) -> impl Iterator<Item = Planes<T>> {
            let size = channels * height * width;
            (0..values.len() / size).map(move |i| Planes {
                values: values[i * size..][..size].into(),
                height,
                width,
            })
        }
        let &[_, channels @ 1..=usize::MAX, height, width] = batch.dims() else {
            return Err(format!(
                "images must be [batch, channels, height, width], but are {:?}",
                batch.dims()
            ));
        };
        check_pixels(height, width)?;
        let dims = [channels, height, width];
        match batch.dtype() {
            DType::U8 => Ok(cut(batch.to_vec(), dims).map(Self::Bytes).collect()),
            float if float.is_float() => {
                Ok(cut(batch.cast(DType::F32).to_vec(), dims).map(Self::Floats).collect())
            }
            other => Err(format!("images must hold u8 or floats, not {other}")),
        }
    }

    /// The image of a `[channels, height, width]` tensor.
    pub fn single(image: &DynTensor) -> Result<Self, String> {
        match image.dims() {
            [_, _, _] => Ok(Self::unstack(&image.unsqueeze(0))?.remove(0)),
            dims => Err(format!("an image must be [channels, height, width], but is {dims:?}")),
        }
    }

    pub fn into_bytes(self) -> Planes<u8> {
        match self {
            Self::Bytes(planes) => planes,
            Self::Floats(Planes { values, height, width }) => {
                let values = values.into_iter().map(|level| u8::rounded(level * u8::WHITE)).collect();
                Planes { values, height, width }
            }
        }
    }

    pub fn dims(&self) -> [usize; 3] {
        match self {
            Self::Bytes(planes) => [planes.channels(), planes.height, planes.width],
            Self::Floats(planes) => [planes.channels(), planes.height, planes.width],
        }
    }

    pub fn into_floats(self) -> Planes<f32> {
        match self {
            Self::Bytes(planes) => planes.normalized(&[0.0], &[1.0]),
            Self::Floats(planes) => planes,
        }
    }
}
