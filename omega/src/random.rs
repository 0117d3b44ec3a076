//! Random numbers on the host, one at a time.

use std::ops::Range;

use crate::Key;

/// Draws numbers from the sequence that a [`Key`] names. Its whole state is the key and a [position](Self::position).
///
/// ```
/// let mut random = omega::Random::new(7);
/// let mut order = [0, 1, 2, 3];
/// random.shuffle(&mut order);
/// assert!(random.below(6) < 6 && random.uniform() < 1.0);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Random {
    key: Key,
    position: u64,
}

impl Random {
    /// The start of the sequence of `key`, or of a plain seed.
    pub fn new(key: impl Into<Key>) -> Self {
        Self::at(key, 0)
    }

    /// Carries on from an earlier [`position`](Self::position).
    pub fn at(key: impl Into<Key>, position: u64) -> Self {
        Self { key: key.into(), position }
    }

    /// The sequence that this draws from.
    pub fn key(&self) -> Key {
        self.key
    }

    /// How many draws have been made.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// A separate sequence for each `label`, whatever has been drawn from this one.
    pub fn fork(&self, label: u64) -> Self {
        // Draws count up from 0, so they never meet these positions.
        Self::new(key_from(self.key.words(!label)))
    }

    /// A key for a tensor of random numbers.
    pub fn next_key(&mut self) -> Key {
        self.position += 1;
        key_from(self.key.words(self.position - 1))
    }

    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.next_key().seed
    }

    /// From 0 up to but not including 1.
    pub fn uniform(&mut self) -> f64 {
        unit(self.bits())
    }

    /// Evenly from `range`.
    pub fn between(&mut self, range: Range<f64>) -> f64 {
        range.start + (range.end - range.start) * self.uniform()
    }

    /// One of `0..count`. Panics if `count` is 0.
    #[track_caller]
    pub fn below(&mut self, count: usize) -> usize {
        assert!(count > 0, "below: there is no whole number from 0 that is below 0");
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// `true` with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.uniform() < probability
    }

    /// With mean 0 and variance 1.
    pub fn normal(&mut self) -> f64 {
        let Key { seed, stream } = self.next_key();
        (-2.0 * (1.0 - unit(seed)).ln()).sqrt() * (std::f64::consts::TAU * unit(stream)).cos()
    }

    /// From the beta distribution. Panics unless both shapes are positive and finite.
    #[track_caller]
    pub fn beta(&mut self, a: f64, b: f64) -> f64 {
        assert!(
            a > 0.0 && b > 0.0 && (a + b).is_finite(),
            "beta: the shapes must be positive, but are {a} and {b}"
        );
        let (x, y) = (self.log_gamma_draw(a), self.log_gamma_draw(b));
        1.0 / (1.0 + (y - x).exp())
    }

    /// The logarithm of a gamma draw, by Marsaglia and Tsang's method. The draw itself underflows for small shapes.
    fn log_gamma_draw(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.log_gamma_draw(shape + 1.0) + (1.0 - self.uniform()).ln() / shape;
        }
        let d = shape - 1.0 / 3.0;
        loop {
            let x = self.normal();
            let v = (1.0 + x / (9.0 * d).sqrt()).powi(3);
            if v > 0.0 && (1.0 - self.uniform()).ln() < x * x / 2.0 + d * (1.0 - v + v.ln()) {
                return (d * v).ln();
            }
        }
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

fn key_from(words: [u32; 4]) -> Key {
    let [a, b, c, d] = words.map(u64::from);
    Key { seed: b << 32 | a, stream: d << 32 | c }
}

fn unit(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moments(mut draw: impl FnMut(&mut Random) -> f64) -> (f64, f64) {
        let mut random = Random::new(1);
        let values: Vec<f64> = (0..20_000).map(|_| draw(&mut random)).collect();
        let mean = values.iter().sum::<f64>() / 20_000.0;
        (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 20_000.0)
    }

    #[test]
    fn draws_have_their_distributions_mean_and_variance() {
        for ((mean, variance), (true_mean, true_variance)) in [
            (moments(Random::uniform), (0.5, 1.0 / 12.0)),
            (moments(Random::normal), (0.0, 1.0)),
            (moments(|random| random.below(6) as f64), (2.5, 35.0 / 12.0)),
            (moments(|random| random.beta(2.0, 6.0)), (0.25, 12.0 / 576.0)),
            (moments(|random| random.beta(0.2, 0.2)), (0.5, 0.25 / 1.4)),
        ] {
            assert!((mean - true_mean).abs() < 0.03 * f64::sqrt(true_variance), "{mean} for {true_mean}");
            assert!((variance / true_variance - 1.0).abs() < 0.04, "{variance} for {true_variance}");
        }
    }

    #[test]
    fn a_position_is_all_that_resuming_needs() {
        let mut first = Random::new(3).fork(5);
        first.beta(0.5, 2.0);
        assert_eq!(Random::at(first.key(), first.position()).bits(), first.bits());
        assert_ne!(Random::new(3).fork(5).bits(), Random::new(3).fork(6).bits());
    }
}
