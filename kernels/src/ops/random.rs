//! Random numbers as a function of a key and a position, the same on every device.
//!
//! Element `i`, counted with the last axis changing fastest, takes word `i % 4` of the Philox4x32-10 block
//! whose key is the seed and whose counter is `i / 4` followed by the stream, low halves first.

use super::holds;
use crate::array::Layout;
use crate::device::on;
use crate::items::MapItems;
use crate::{Array, DType, Device, Result, ensure};

/// Arrays are contiguous `f32`. Below, `unit(word)` is `(word >> 8) / 2^24`.
pub(crate) trait Kernels {
    /// `unit` of each element's word.
    fn uniform(&self, out: &mut Array, key: Key) -> Result<()>;

    /// Words `2j` and `2j + 1` give `r * cos(a)` and `r * sin(a)`, with `r = sqrt(-2 ln(1 - unit(first)))` and
    /// `a = 2 pi unit(second)`.
    fn normal(&self, out: &mut Array, key: Key) -> Result<()>;

    /// 0 where `unit(word) < rate`, and `x * (1 / (1 - rate))` elsewhere. On a GPU, both arrays may be bf16.
    fn dropout(&self, out: &mut Array, x: &Array, rate: f32, key: Key) -> Result<()>;
}

/// Names one endless sequence of random numbers. The same key always gives the same numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// The run's or the step's seed.
    pub seed: u64,
    /// Which of the seed's sequences.
    pub stream: u64,
}

impl From<u64> for Key {
    fn from(seed: u64) -> Self {
        Self { seed, stream: 0 }
    }
}

/// Philox's two multipliers, and the two steps of its key between rounds.
pub(crate) const PHILOX_MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
pub(crate) const PHILOX_KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

impl Key {
    /// The four random words at `position` of this sequence.
    #[doc(hidden)]
    #[inline]
    pub fn words(self, position: u64) -> [u32; 4] {
        let halves = |n: u64| [n as u32, (n >> 32) as u32];
        let (mut key, [a, b], [c, d]) = (halves(self.seed), halves(position), halves(self.stream));
        let mut words = [a, b, c, d];
        for _ in 0..10 {
            let [low0, high0] = halves(u64::from(PHILOX_MULTIPLIERS[0]) * u64::from(words[0]));
            let [low1, high1] = halves(u64::from(PHILOX_MULTIPLIERS[1]) * u64::from(words[2]));
            words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0];
            key = [0, 1].map_items(|i| key[i].wrapping_add(PHILOX_KEY_STEPS[i]));
        }
        words
    }
}

fn drawn(dims: &[usize], device: Device, draw: impl FnOnce(&mut Array) -> Result<()>) -> Result<Array> {
    let mut out = Array::allocate(Layout::contiguous(dims), DType::F32, device)?;
    if !out.is_empty() {
        draw(&mut out)?;
    }
    Ok(out)
}

/// Draws from 0 up to but not including 1.
pub fn uniform(dims: &[usize], key: Key, device: Device) -> Result<Array> {
    drawn(dims, device, |out| on!(device).uniform(out, key))
}

/// Draws with mean 0 and variance 1.
pub fn normal(dims: &[usize], key: Key, device: Device) -> Result<Array> {
    drawn(dims, device, |out| on!(device).normal(out, key))
}

/// Zeroes each element with probability `rate`, and scales the rest so that the mean stays.
pub fn dropout(x: &Array, rate: f32, key: Key) -> Result<Array> {
    holds(x, DType::F32, "input")?;
    ensure!((0.0..=1.0).contains(&rate), "the rate must lie between 0 and 1, but is {rate}");
    let mut out = x.allocate_beside(x.dims(), x.stored)?;
    if !out.is_empty() {
        on!(x.device()).dropout(&mut out, &x.stored().contiguous()?, rate, key)?;
    }
    Ok(out.into_f32())
}
