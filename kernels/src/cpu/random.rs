//! Random numbers, drawn a batch of Philox blocks at a time.

use super::simd::{Math, Simd, for_lanes, with_simd};
use super::{Cpu, threads};
use crate::items::MapItems;
use crate::ops::random::{Kernels, Key, PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS};
use crate::{Array, Result};

const BLOCKS: usize = 32;
const BATCH: usize = 4 * BLOCKS;

impl Kernels for Cpu {
    fn uniform(&self, out: &mut Array, key: Key) -> Result<()> {
        draw(out, key, &|out, _, units| out.copy_from_slice(&units[..out.len()]));
        Ok(())
    }

    fn normal(&self, out: &mut Array, key: Key) -> Result<()> {
        draw(out, key, &|out, _, units| {
            // A cosine is the sine of a quarter turn more.
            let (mut sizes, mut turns) = ([0.0; BATCH], [0.0; BATCH]);
            for (pair, &[size, turn]) in units.as_chunks().0.iter().enumerate() {
                sizes[2 * pair..][..2].fill(1.0 - size);
                turns[2 * pair..][..2].copy_from_slice(&[turn - 0.75, turn]);
            }
            with_simd!(|s| for_lanes!(s, out.len(), |at, n| {
                let radius = s.sqrt(s.splat(-2.0) * s.ln(s.load(&sizes[at..])));
                s.set(out, at, n, radius * s.sin_of_turns(s.load(&turns[at..])));
            }));
        });
        Ok(())
    }

    fn dropout(&self, out: &mut Array, x: &Array, rate: f32, key: Key) -> Result<()> {
        let (x, gain) = (x.host::<f32>(), 1.0 / (1.0 - rate));
        draw(out, key, &|out, start, units| {
            with_simd!(|s| for_lanes!(s, out.len(), |at, n| {
                let kept = s.get(x, start + at, n) * s.splat(gain);
                s.set(out, at, n, s.select(s.lt(s.load(&units[at..]), s.splat(rate)), s.zero(), kept));
            }));
        });
        Ok(())
    }
}

/// What dropout multiplies each element by, from the one numbered `first` on.
pub(super) fn dropout_factors(mut factors: &mut [f32], mut first: u64, rate: f32, key: Key) {
    let (mut units, gain) = ([0.0; BATCH], 1.0 / (1.0 - rate));
    with_simd!(|_s| while !factors.is_empty() {
        draw_units(&mut units, key, first / 4);
        let units = &units[first as usize % 4..];
        let batch = factors.split_off_mut(..units.len().min(factors.len())).unwrap_or_default();
        batch
            .iter_mut()
            .zip(units)
            .for_each(|(factor, &unit)| *factor = if unit < rate { 0.0 } else { gain });
        first += units.len() as u64;
    });
}

/// Takes a batch of the result, the position of its first element, and its uniform draws.
type Shape<'a> = dyn Fn(&mut [f32], usize, &[f32; BATCH]) + Sync + 'a;

fn draw(out: &mut Array, key: Key, shape: &Shape<'_>) {
    threads::for_elements(out.host_mut(), BATCH, 8, |range, out| {
        let mut units = [0.0; BATCH];
        for (out, start) in out.chunks_mut(BATCH).zip(range.step_by(BATCH)) {
            with_simd!(|_s| draw_units(&mut units, key, start as u64 / 4));
            shape(out, start, &units);
        }
    });
}

/// [`Key::words`] of many blocks side by side, in a form that the compiler vectorises.
#[inline(always)]
fn draw_units(units: &mut [f32; BATCH], key: Key, first_block: u64) {
    const LOW: u64 = u32::MAX as u64;
    // Each word sits in the low half of 64 bits, as vector multiplications want it; the high half is noise.
    let mut words = [[0; BLOCKS], [0; BLOCKS], [key.stream; BLOCKS], [key.stream >> 32; BLOCKS]];
    let [a, b, c, d] = &mut words;
    for i in 0..BLOCKS {
        (a[i], b[i]) = (first_block + i as u64, (first_block + i as u64) >> 32);
    }
    let mut keys = [key.seed, key.seed >> 32];
    for _ in 0..10 {
        for i in 0..BLOCKS {
            let first = (a[i] & LOW) * u64::from(PHILOX_MULTIPLIERS[0]);
            let second = (c[i] & LOW) * u64::from(PHILOX_MULTIPLIERS[1]);
            (a[i], b[i], c[i], d[i]) =
                (second >> 32 ^ b[i] ^ keys[0], second, first >> 32 ^ d[i] ^ keys[1], first);
        }
        keys = [0, 1].map_items(|i| keys[i].wrapping_add(PHILOX_KEY_STEPS[i].into()));
    }
    let mut pairs = [[0u64; 2]; BLOCKS];
    for i in 0..BLOCKS {
        pairs[i] = [a[i] & LOW | b[i] << 32, c[i] & LOW | d[i] << 32];
    }
    for (units, &pair) in units.as_chunks_mut().0.iter_mut().zip(pairs.as_flattened()) {
        *units = [pair as u32, (pair >> 32) as u32].map_items(|word| (word >> 8) as f32 / (1 << 24) as f32);
    }
}
