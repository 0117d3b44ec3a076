//! Products with a quantised weight, in integers. The input is rounded to 8 bits with a scale for each group.
//!
//! One kernel serves any number of rows: it unpacks a group's codes into registers, and passes the rows by them. So a
//! row's result does not depend on the rows beside it, or on the thread count.

use super::block::{BYTES, high_bits};
use super::dot::{Dot, with_dot};
use crate::array::quantized::{GROUP, Part, TILE};
use crate::cpu::Buffer;
use crate::cpu::gemm::{Finish, Target, prefetch};
use crate::cpu::simd::Simd;
use crate::cpu::threads::{self, Shared};
use crate::ops::matmul::Epilogue;
use crate::{Array, BlockFormat, Result};

/// The most rows of the input that pass by a tile at a time.
const BATCH: usize = 32;

/// How far ahead the weight is fetched, in bytes.
const AHEAD: usize = 2048;

/// One group of one row of the input. A batch holds its first group for each row, then its second, and so on.
#[derive(Clone, Copy)]
#[repr(C)]
struct Rounded {
    codes: [i8; GROUP],
    scale: f32,
    /// The sum of the values, by which a minimum counts.
    sum: f32,
    /// What the weight's zero point adds to the integer sum: in Q6_K for each half, and else the first for both.
    offsets: [i32; 2],
}

// SAFETY: it holds only numbers, with no padding.
unsafe impl bytemuck::Zeroable for Rounded {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Rounded {}

impl Rounded {
    /// A value that is not finite makes the scale so, and with it every result of its row.
    #[inline(always)]
    fn new<D: Dot>(_: D, values: &[f32; GROUP], format: BlockFormat) -> Self {
        // Adding this leaves a small number's nearest integer in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let mut largest = 0;
        for value in values {
            largest = value.abs().to_bits().max(largest);
        }
        let scale = f32::from_bits(largest) / 127.0;
        let inverse = if scale.is_normal() { 1.0 / scale } else { 0.0 };
        let (mut codes, mut sums) = ([0; GROUP], [0; 2]);
        for (code, value) in codes.iter_mut().zip(values) {
            *code = (value * inverse + ROUNDER).to_bits() as i8;
        }
        for (sum, half) in sums.iter_mut().zip(codes.as_chunks::<16>().0) {
            for &code in half {
                *sum += i32::from(code);
            }
        }
        let (total, zero) =
            (sums[0] + sums[1], if format.bits() == 8 { D::BYTE_BIAS } else { format.zero_point() });
        let offsets =
            if format == BlockFormat::Q6_K { [-zero * sums[0], -zero * sums[1]] } else { [-zero * total, 0] };
        Self { codes, scale, sum: scale * total as f32, offsets }
    }
}

pub(super) fn multiply(out: &mut Array, x: &Array, weight: &[Part], epilogue: Epilogue<'_>) -> Result<()> {
    let (rows, groups) = (x.dims()[0], x.dims()[1] / GROUP);
    let (width, x) = (out.len() / rows, x.host::<f32>().as_chunks::<GROUP>().0);
    let (mut rounded, mut first_column) = (Buffer::of::<Rounded>(rows * groups)?, 0);
    let (rounded, results) = (rounded.as_mut_slice::<Rounded>(), Shared::new(out.host_mut::<f32>()));
    for Part { format, tiles, rows: own } in weight {
        threads::for_elements(rounded, BATCH * groups, GROUP, |range, rounded| {
            let batches = rounded.chunks_mut(BATCH * groups).zip(x[range].chunks(BATCH * groups));
            with_dot!(|d| for (rounded, x) in batches {
                let count = x.len() / groups;
                for (row, x) in x.chunks_exact(groups).enumerate() {
                    for (group, values) in x.iter().enumerate() {
                        rounded[group * count + row] = Rounded::new(d, values, *format);
                    }
                }
            });
        });
        let (first_tile, tile_bytes, tiles) = (own.start / TILE, tiles.dims()[1], tiles.host::<u8>());
        let cost = TILE * GROUP / 8 * groups * rows;
        threads::for_ranges(own.end.div_ceil(TILE) - first_tile, cost, |range| {
            let mut sums = Sums([[0.0; TILE]; BATCH]);
            for (batch, x) in rounded.chunks(BATCH * groups).enumerate() {
                let sums = &mut sums.0[..x.len() / groups];
                for tile in first_tile + range.start..first_tile + range.end {
                    multiply_tile(*format, sums, x, &tiles[tile * tile_bytes..][..tile_bytes]);
                    let (start, end) = (own.start.max(tile * TILE), own.end.min((tile + 1) * TILE));
                    for (row, sums) in (batch * BATCH..).zip(&*sums) {
                        let at = row * width + first_column + start - own.start;
                        // SAFETY: each task has the columns of its own tiles.
                        let results = unsafe { results.slice(at..at + end - start) };
                        results.copy_from_slice(&sums[start % TILE..][..end - start]);
                    }
                }
            }
        });
        first_column += own.len();
    }
    if !epilogue.is_empty() {
        let finish = Finish::new(epilogue, [rows, width]);
        threads::for_rows([out.host_mut()], rows, width, |own, [out]| {
            finish.block(own.clone(), 0..width).apply(&mut Target::packed(out, [own.len(), width]), None);
        });
    }
    Ok(())
}

#[repr(align(64))]
struct Sums([[f32; TILE]; BATCH]);

/// Overwrites `sums` with the product of each row of the batch `x` and each row of `tile`.
fn multiply_tile(format: BlockFormat, sums: &mut [[f32; TILE]], x: &[Rounded], tile: &[u8]) {
    macro_rules! for_formats {
        ($($format:ident),+) => {
            match format {$(
                BlockFormat::$format => with_dot!(|d| match sums {
                    // With a known count, the sums stay in registers.
                    [only] if d.simd().lanes() > 4 => {
                        let mut one = [[0.0; TILE]];
                        accumulate(d, BlockFormat::$format, &mut one, x, tile);
                        *only = one[0];
                    }
                    _ => {
                        sums.fill([0.0; TILE]);
                        accumulate(d, BlockFormat::$format, sums, x, tile);
                    }
                }),
            )+}
        };
    }
    for_formats!(Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K);
}

/// `format` must be a constant where this is inlined.
#[inline(always)]
fn accumulate<D: Dot>(d: D, format: BlockFormat, sums: &mut [[f32; TILE]], mut x: &[Rounded], tile: &[u8]) {
    let (s, bits) = (d.simd(), format.bits());
    for block in tile.chunks_exact(format.tile_block_bytes()) {
        for group in block[format.head_bytes()..].chunks_exact(format.group_bytes()) {
            let rows;
            (rows, x) = x.split_at(sums.len());
            for line in 0..format.group_bytes().div_ceil(64) {
                prefetch(group.as_ptr().wrapping_add(AHEAD + 64 * line).cast::<f32>());
            }
            for vector in 0..TILE / s.lanes() {
                let lane = vector * s.lanes();
                let codes = codes(d, bits, &group[format.factor_bytes() + 4 * lane..]);
                let (mut scale, mut second) = (d.halves(&block[2 * lane..]), s.zero());
                if format.has_minimum() {
                    second = d.halves(&block[2 * (TILE + lane)..]);
                }
                if format.is_nested() {
                    let unit = if format.has_minimum() { s.neg(second) } else { scale };
                    (scale, second) =
                        (scale * d.bytes(&group[lane..]), unit * d.bytes(&group[TILE + lane..]));
                }
                for (x, sums) in rows.iter().zip(&mut *sums) {
                    let start = d.splat(if format.has_minimum() { 0 } else { x.offsets[0] as u32 });
                    let mut sum = s.load(&sums[lane..]);
                    if format == BlockFormat::Q6_K {
                        let low = d.dot(bits, start, &codes[..4], &x.codes[..16]);
                        let high = d.dot(bits, d.splat(x.offsets[1] as u32), &codes[4..], &x.codes[16..]);
                        sum = s.mul_add(s.mul_add(low, scale, high * second), s.splat(x.scale), sum);
                    } else {
                        let start = if bits == 8 && D::BYTE_BIAS == 0 { d.splat(0) } else { start };
                        sum = s.mul_add(d.dot(bits, start, &codes, &x.codes), scale * s.splat(x.scale), sum);
                    }
                    if format.has_minimum() {
                        sum = s.mul_add(second, s.splat(x.sum), sum);
                    }
                    s.store(&mut sums[lane..], sum);
                }
            }
        }
    }
}

/// A group's codes, as a byte each, from the first word of the first lane. The compiler does not always unroll a loop here.
#[inline(always)]
fn codes<D: Dot>(d: D, bits: usize, words: &[u8]) -> [D::Words; 8] {
    macro_rules! quads {
        ($($quad:literal)+) => { [$(quad_of_codes(d, bits, words, $quad)),+] };
    }
    quads!(0 1 2 3 4 5 6 7)
}

#[inline(always)]
fn quad_of_codes<D: Dot>(d: D, bits: usize, words: &[u8], quad: usize) -> D::Words {
    if bits == 8 {
        return d.words(&words[4 * TILE * quad..]);
    }
    let low = d.field(d.words(&words[4 * TILE * (quad % 4)..]), -4 * (quad / 4) as i32, 15 * BYTES);
    if bits == 4 {
        return low;
    }
    let ((index, shift), mask) = (high_bits(bits, quad), (((1 << (bits - 4)) - 1) * BYTES) << 4);
    d.or(low, d.field(d.words(&words[4 * TILE * index..]), 4 - shift as i32, mask))
}
