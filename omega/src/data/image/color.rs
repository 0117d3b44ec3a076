//! Random changes of colour.

use std::ops::RangeInclusive;

use super::planes::{Planes, Value};
use crate::Random;

#[derive(Clone, Copy, Debug)]
enum Quality {
    Brightness,
    Contrast,
    Saturation,
    Hue,
}

/// The ranges of [`Transform::color_jitter`](super::Transform::color_jitter).
///
/// Each image draws an amount from each range, and the order in which they act. A factor of 1 changes nothing.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Jitter(Vec<(Quality, RangeInclusive<f64>)>);

impl Jitter {
    /// Changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Scales the distance from black.
    #[track_caller]
    pub fn brightness(self, factors: RangeInclusive<f64>) -> Self {
        self.with(Quality::Brightness, factors, 0.0..=f64::INFINITY)
    }

    /// Scales the distance from the image's mean grey.
    #[track_caller]
    pub fn contrast(self, factors: RangeInclusive<f64>) -> Self {
        self.with(Quality::Contrast, factors, 0.0..=f64::INFINITY)
    }

    /// Scales the distance from each pixel's own grey.
    #[track_caller]
    pub fn saturation(self, factors: RangeInclusive<f64>) -> Self {
        self.with(Quality::Saturation, factors, 0.0..=f64::INFINITY)
    }

    /// Turns the colour wheel by a share of a full turn, from -0.5 to 0.5.
    #[track_caller]
    pub fn hue(self, turns: RangeInclusive<f64>) -> Self {
        self.with(Quality::Hue, turns, -0.5..=0.5)
    }

    #[track_caller]
    fn with(mut self, quality: Quality, amounts: RangeInclusive<f64>, allowed: RangeInclusive<f64>) -> Self {
        assert!(
            !amounts.is_empty() && allowed.contains(amounts.start()) && allowed.contains(amounts.end()),
            "color_jitter: {quality:?} must be a range within {allowed:?}, but is {amounts:?}"
        );
        self.0.push((quality, amounts));
        self
    }

    /// The image has one channel or three.
    pub(super) fn apply<T: Value>(&self, image: &mut Planes<T>, random: &mut Random) {
        let mut changes: Vec<_> = self.0.iter().collect();
        random.shuffle(&mut changes);
        for (quality, amounts) in changes {
            let amount = random.between(*amounts.start()..*amounts.end()) as f32;
            let area = image.area();
            match quality {
                Quality::Brightness => image.scale_from(&vec![T::default(); area], amount),
                Quality::Contrast => {
                    let total: f64 = image.grey().values.iter().map(|&grey| f64::from(grey.into())).sum();
                    image.scale_from(&vec![T::rounded((total / area as f64) as f32); area], amount);
                }
                Quality::Saturation => image.scale_from(&image.grey().values, amount),
                Quality::Hue => image.turn_hue(amount),
            }
        }
    }
}

impl<T: Value> Planes<T> {
    /// The image has one channel or three.
    pub fn grey(&self) -> Self {
        let [red, green, blue] = self.values.chunks(self.area()).collect::<Vec<_>>()[..] else {
            return self.clone();
        };
        let values = red.iter().zip(green).zip(blue).map(|((&r, &g), &b)| T::grey(r, g, b)).collect();
        Self { values, height: self.height, width: self.width }
    }

    fn scale_from(&mut self, origins: &[T], factor: f32) {
        for plane in self.values.chunks_mut(origins.len()) {
            for (value, &origin) in plane.iter_mut().zip(origins) {
                *value = T::clamped(origin.into() + factor * ((*value).into() - origin.into()));
            }
        }
    }

    fn turn_hue(&mut self, turns: f32) {
        let area = self.area();
        let [red, green, blue] = &mut self.values.chunks_mut(area).collect::<Vec<_>>()[..] else { return };
        for ((red, green), blue) in red.iter_mut().zip(green.iter_mut()).zip(blue.iter_mut()) {
            [*red, *green, *blue] = turned([*red, *green, *blue].map(T::into), turns).map(T::rounded);
        }
    }
}

/// The colour with the same largest and smallest channel, further round the wheel.
#[inline]
fn turned([red, green, blue]: [f32; 3], turns: f32) -> [f32; 3] {
    let top = red.max(green).max(blue);
    let chroma = top - red.min(green).min(blue);
    let (corner, lean) = if top == red {
        (0.0, green - blue)
    } else if top == green {
        (2.0, blue - red)
    } else {
        (4.0, red - green)
    };
    // In sixths of a turn, from -4 to 8.
    let hue = corner + lean / chroma.max(f32::MIN_POSITIVE) + 6.0 * turns;
    [0.0, 2.0, 4.0].map(|own: f32| {
        let distance = ((hue - own).abs() - 6.0).abs().min((hue - own).abs());
        top - chroma * (distance - 1.0).clamp(0.0, 1.0)
    })
}
