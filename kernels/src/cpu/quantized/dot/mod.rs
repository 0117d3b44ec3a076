//! Dot products of bytes, in the lanes of a vector. The advice in `simd/mod.rs` on inlining holds here too.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::cpu::simd::{Level, Simd};
use std::sync::LazyLock;

type Floats<D> = <<D as Dot>::Simd as Simd>::V;

/// A token whose existence proves that the processor has an instruction set. A method that takes a slice reads as much
/// from its start as fills a vector.
pub(super) trait Dot: Copy {
    type Simd: Simd;
    /// 32 bits for each lane.
    type Words: Copy;

    /// What [`dot`](Self::dot) adds to each code of 8 bits, where the instruction takes no signed ones.
    const BYTE_BIAS: i32 = 0;

    fn simd(self) -> Self::Simd;

    /// As [`Simd::enter`].
    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        self.simd().enter(body)
    }

    fn splat(self, word: u32) -> Self::Words;
    fn words(self, from: &[u8]) -> Self::Words;
    /// Signed bytes.
    fn bytes(self, from: &[u8]) -> Floats<Self>;

    /// Values of `f16`.
    #[inline(always)]
    fn halves(self, from: &[u8]) -> Floats<Self> {
        let from = &from[..2 * Self::Simd::LANES];
        // SAFETY: the slicing checks the length. Tiles start on a cache line and their fields have even sizes.
        unsafe { self.simd().read_f16(from.as_ptr().cast()) }
    }

    /// `words << shift & mask`, where a negative shift goes right.
    fn field(self, words: Self::Words, shift: i32, mask: u32) -> Self::Words;
    fn or(self, a: Self::Words, b: Self::Words) -> Self::Words;

    /// For each lane, `start` plus the products of its bytes in `codes` with those of `x`, none of which is -128. There are
    /// four or eight words of codes, which are signed if they have 8 `bits`.
    fn dot(self, bits: usize, start: Self::Words, codes: &[Self::Words], x: &[i8]) -> Floats<Self>;
}

/// The best instructions that the current [`Level`] allows.
#[derive(Clone, Copy)]
pub(super) enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Vnni(x86::Vnni),
    #[cfg(target_arch = "x86_64")]
    Avx2(crate::cpu::simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    DotProd(neon::DotProd),
    Portable(crate::cpu::simd::Portable),
}

pub(super) static INSTRUCTIONS: LazyLock<Instructions> = LazyLock::new(|| {
    let best = match Level::current() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(s) => {
            let avx2 = crate::cpu::simd::Avx2::detect().map(Instructions::Avx2);
            x86::Vnni::detect(s).map(Instructions::Vnni).or(avx2)
        }
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(s) => Some(Instructions::Avx2(s)),
        #[cfg(target_arch = "aarch64")]
        Level::Neon(s) => neon::DotProd::detect(s).map(Instructions::DotProd),
        Level::Portable(_) => None,
    };
    best.unwrap_or(Instructions::Portable(crate::cpu::simd::Portable))
});

/// Evaluates `with_dot!(|d| body)` with the token of the [`INSTRUCTIONS`].
macro_rules! with_dot {
    (|$d:ident| $body:expr) => {{
        use $crate::cpu::quantized::dot::{INSTRUCTIONS, Instructions};
        match *INSTRUCTIONS {
            #[cfg(target_arch = "x86_64")]
            Instructions::Vnni($d) => with_dot!(@enter $d $body),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2($d) => with_dot!(@enter $d $body),
            #[cfg(target_arch = "aarch64")]
            Instructions::DotProd($d) => with_dot!(@enter $d $body),
            Instructions::Portable($d) => with_dot!(@enter $d $body),
        }
    }};
    (@enter $d:ident $body:expr) => {
        Dot::enter(
            $d,
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use with_dot;
