//! Resizing as Pillow does it: across and then down, with a filter that widens as the image shrinks.

use super::planes::{Planes, Value};

/// How many rows are resized across together, so that one weight serves a whole vector of pixels.
const LANES: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Filter {
    #[default]
    Bilinear,
    Bicubic,
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
        }
    }

    fn at(self, offset: f64) -> f64 {
        match (self, offset.abs()) {
            (Self::Bilinear, x) if x < 1.0 => 1.0 - x,
            // Keys' cubic, with a = -1/2.
            (Self::Bicubic, x) if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            (Self::Bicubic, x) if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            _ => 0.0,
        }
    }

    /// For each of `to` positions, the first of the `from` positions that it blends, and their weights.
    fn taps<T: Value>(self, from: usize, to: usize) -> Vec<(usize, Vec<T::Sum>)> {
        let scale = from as f64 / to as f64;
        let stretch = scale.max(1.0);
        let taps = |position: usize| {
            let (centre, reach) = ((position as f64 + 0.5) * scale, self.radius() * stretch);
            let sources = (centre - reach + 0.5) as usize..from.min((centre + reach + 0.5) as usize);
            let weights = sources.clone().map(|source| self.at((source as f64 - centre + 0.5) / stretch));
            let total: f64 = weights.clone().sum();
            (sources.start, weights.map(|weight| T::weight(weight / total)).collect())
        };
        (0..to).map(taps).collect()
    }
}

impl<T: Value> Planes<T> {
    pub fn resized(self, height: usize, width: usize, filter: Filter) -> Self {
        let across = if width == self.width { self } else { self.resized_across(width, filter) };
        if height == across.height { across } else { across.resized_down(height, filter) }
    }

    fn resized_across(&self, width: usize, filter: Filter) -> Self {
        let taps = filter.taps::<T>(self.width, width);
        let mut values = vec![T::default(); self.channels() * self.height * width];
        let mut columns = vec![[T::default(); LANES]; self.width];
        let mut blended = vec![[T::default(); LANES]; width];
        for (to, from) in values.chunks_mut(LANES * width).zip(self.values.chunks(LANES * self.width)) {
            for (lane, row) in from.chunks(self.width).take(LANES).enumerate() {
                columns.iter_mut().zip(row).for_each(|(column, &value)| column[lane] = value);
            }
            for (result, (first, weights)) in blended.iter_mut().zip(&taps) {
                let mut sums = [T::EMPTY_SUM; LANES];
                for (column, &weight) in columns[*first..].iter().zip(weights) {
                    add_weighted(&mut sums, column, weight);
                }
                *result = sums.map(T::from_sum);
            }
            for (lane, row) in to.chunks_mut(width).take(LANES).enumerate() {
                row.iter_mut().zip(&blended).for_each(|(value, column)| *value = column[lane]);
            }
        }
        Self { values, height: self.height, width }
    }

    fn resized_down(&self, height: usize, filter: Filter) -> Self {
        let (taps, width) = (filter.taps::<T>(self.height, height), self.width);
        let (mut values, mut sums) =
            (Vec::with_capacity(self.channels() * height * width), vec![T::EMPTY_SUM; width]);
        for plane in self.values.chunks(self.area()) {
            for (first, weights) in &taps {
                sums.fill(T::EMPTY_SUM);
                for (row, &weight) in plane[first * width..].chunks(width).zip(weights) {
                    add_weighted(&mut sums, row, weight);
                }
                values.extend(sums.iter().map(|&sum| T::from_sum(sum)));
            }
        }
        Self { values, height, width }
    }
}

#[inline]
fn add_weighted<T: Value>(sums: &mut [T::Sum], values: &[T], weight: T::Sum) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum += T::Sum::from(value) * weight;
    }
}
