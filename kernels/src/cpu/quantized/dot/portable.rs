//! Plain loops, which say what the other instruction sets must give.

use super::{Dot, Floats};
use crate::cpu::simd::{Portable, Simd};
use crate::items::from_fn;

const LANES: usize = Portable::LANES;

impl Dot for Portable {
    type Simd = Self;
    type Words = [u32; LANES];

    /// With the geometry of AVX-512 comes its unsigned form of Q8_0.
    const BYTE_BIAS: i32 = if cfg!(feature = "wide-portable") { 128 } else { 0 };

    fn simd(self) -> Self {
        self
    }

    fn splat(self, word: u32) -> Self::Words {
        [word; LANES]
    }

    #[inline]
    fn words(self, from: &[u8]) -> Self::Words {
        bytemuck::pod_read_unaligned(&from[..4 * LANES])
    }

    #[inline]
    fn bytes(self, from: &[u8]) -> Floats<Self> {
        let values: [f32; LANES] = from_fn(|lane| f32::from(from[lane] as i8));
        self.load(&values)
    }

    #[inline]
    fn field(self, words: Self::Words, shift: i32, mask: u32) -> Self::Words {
        from_fn(|lane| mask & if shift < 0 { words[lane] >> -shift } else { words[lane] << shift })
    }

    #[inline]
    fn or(self, a: Self::Words, b: Self::Words) -> Self::Words {
        from_fn(|lane| a[lane] | b[lane])
    }

    fn dot(self, bits: usize, start: Self::Words, codes: &[Self::Words], x: &[i8]) -> Floats<Self> {
        let (bias, mut sums) = (if bits == 8 { Self::BYTE_BIAS } else { 0 }, start.map(|start| start as i32));
        for (codes, x) in codes.iter().zip(x.as_chunks::<4>().0) {
            for (sum, word) in sums.iter_mut().zip(codes) {
                for (code, &x) in word.to_le_bytes().into_iter().zip(x) {
                    *sum += (i32::from(code as i8) + bias) * i32::from(x);
                }
            }
        }
        self.load(&sums.map(|sum| sum as f32))
    }
}
