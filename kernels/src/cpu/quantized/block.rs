//! One row's block with every field in whole bytes. Files, tiles and values are all converted through it.

use crate::BlockFormat::{self, *};
use crate::array::quantized::{GROUP, TILE};
use crate::f16;

/// Where the fields start: the scale, the minimum, two factors for each group, and the codes.
const MINIMUM: usize = 2;
const FACTORS: usize = 4;
const CODES: usize = FACTORS + 16;

/// A 1 in each byte.
pub(super) const BYTES: u32 = 0x0101_0101;

pub(super) struct Block([u8; CODES + 8 * GROUP]);

/// A byte's number, and the lowest bit of a field in it.
type Place = (usize, usize);

/// Calls `visit(in_file, in_block, bits, count)` for each run of `count` bytes that hold a field of `bits` each.
#[inline(always)]
fn file_fields(format: BlockFormat, mut visit: impl FnMut(Place, Place, usize, usize)) {
    let head = format.head_bytes() / TILE;
    match format {
        Q8_0 => visit((head, 0), (CODES, 0), 8, GROUP),
        Q4_0 | Q4_1 | Q5_0 | Q5_1 => {
            let low = format.block_bytes() - 16;
            visit((low, 0), (CODES, 0), 4, 16);
            visit((low, 4), (CODES + 16, 0), 4, 16);
            if format.bits() == 5 {
                (0..GROUP).for_each(|code| visit((head + code / 8, code % 8), (CODES + code, 4), 1, 1));
            }
        }
        Q4_K | Q5_K => {
            for (group, kind) in (0..8).map(|factor| (factor / 2, factor % 2)) {
                let (first, factor) = (head + 4 * kind + group, FACTORS + 2 * group + kind);
                visit((first, 0), (factor, 0), 6, 1);
                visit((first, 6), (factor + 8, 4), 2, 1);
                visit((head + 8 + group, 4 * kind), (factor + 8, 0), 4, 1);
            }
            for group in 0..8 {
                let (low, codes) = (format.block_bytes() - 128, CODES + GROUP * group);
                visit((low + GROUP * (group / 2), 4 * (group % 2)), (codes, 0), 4, GROUP);
                if format == Q5_K {
                    visit((head + 12, group), (codes, 4), 1, GROUP);
                }
            }
        }
        Q6_K => {
            for group in 0..8 {
                let (half, quarter, codes) = (group / 4, group % 4, CODES + GROUP * group);
                visit((64 * half + GROUP * (quarter % 2), 4 * (quarter / 2)), (codes, 0), 4, GROUP);
                visit((128 + GROUP * half, 2 * quarter), (codes, 4), 2, GROUP);
            }
            visit((192, 0), (FACTORS, 0), 8, 16);
        }
    }
    visit((if format == Q6_K { 208 } else { 0 }, 0), (0, 0), 8, head);
}

#[inline(always)]
fn copy_bits(to: &mut [u8], to_place: Place, from: &[u8], from_place: Place, bits: usize, count: usize) {
    for (to, from) in to[to_place.0..][..count].iter_mut().zip(&from[from_place.0..][..count]) {
        *to |= (from >> from_place.1 & u8::MAX >> (8 - bits)) << to_place.1;
    }
}

/// The word of a group that has the bits above the fourth of codes `4 * quad..4 * quad + 4`, and where in each byte.
#[inline(always)]
pub(super) const fn high_bits(bits: usize, quad: usize) -> Place {
    let before = quad * (bits - 4);
    (4 + before / 8, before % 8)
}

impl Block {
    pub const ZERO: Self = Self([0; CODES + 8 * GROUP]);

    pub fn read_file(&mut self, format: BlockFormat, bytes: &[u8]) {
        self.0[..CODES + format.block_len()].fill(0);
        file_fields(
            format,
            #[inline(always)]
            |file, own, bits, count| copy_bits(&mut self.0, own, bytes, file, bits, count),
        );
    }

    pub fn write_file(&self, format: BlockFormat, bytes: &mut [u8]) {
        bytes.fill(0);
        file_fields(
            format,
            #[inline(always)]
            |file, own, bits, count| copy_bits(bytes, file, &self.0, own, bits, count),
        );
    }

    #[inline(always)]
    pub fn read_tile(&mut self, format: BlockFormat, tile: &[u8], lane: usize) {
        let ((head, groups), bits) = (tile.split_at(format.head_bytes()), format.bits());
        for (field, lanes) in head.as_chunks::<{ 2 * TILE }>().0.iter().enumerate() {
            self.0[2 * field..][..2].copy_from_slice(&lanes[2 * lane..][..2]);
        }
        for group in 0..format.block_len() / GROUP {
            let (factors, words) = groups[group * format.group_bytes()..].split_at(format.factor_bytes());
            if format.is_nested() {
                self.set_factors(group, [factors[lane], factors[TILE + lane]]);
            }
            let word = |index: usize| u32::from_le_bytes(words.as_chunks().0[index * TILE + lane]);
            for (quad, codes) in self.codes_mut(group).as_chunks_mut().0.iter_mut().enumerate() {
                let mut four =
                    if bits == 8 { word(quad) } else { word(quad % 4) >> (quad / 4 * 4) & (15 * BYTES) };
                if matches!(bits, 5 | 6) {
                    let (index, shift) = high_bits(bits, quad);
                    four |= (word(index) >> shift & (((1 << (bits - 4)) - 1) * BYTES)) << 4;
                }
                *codes = four.to_le_bytes();
            }
        }
    }

    pub fn write_tile(&self, format: BlockFormat, tile: &mut [u8], lane: usize) {
        let ((head, groups), bits) = (tile.split_at_mut(format.head_bytes()), format.bits());
        for (field, lanes) in head.as_chunks_mut::<{ 2 * TILE }>().0.iter_mut().enumerate() {
            lanes[2 * lane..][..2].copy_from_slice(&self.0[2 * field..][..2]);
        }
        for group in 0..format.block_len() / GROUP {
            let (factors, lanes) = groups[group * format.group_bytes()..].split_at_mut(format.factor_bytes());
            if format.is_nested() {
                [factors[lane], factors[TILE + lane]] = self.factors(group);
            }
            let mut words = [0; 8];
            for (quad, &codes) in self.codes(group).as_chunks().0.iter().enumerate() {
                let four = u32::from_le_bytes(codes);
                if bits == 8 {
                    words[quad] = four;
                } else {
                    let (index, shift) = high_bits(bits, quad);
                    words[quad % 4] |= (four & (15 * BYTES)) << (quad / 4 * 4);
                    words[index] |= (four >> 4 & (15 * BYTES)) << shift;
                }
            }
            for (index, word) in words[..bits].iter().enumerate() {
                lanes.as_chunks_mut().0[index * TILE + lane] = word.to_le_bytes();
            }
        }
    }

    /// Whether the scale and the minimum are. The second byte of an `f16` has its exponent.
    pub fn is_finite(&self) -> bool {
        [1, MINIMUM + 1].iter().all(|&at| self.0[at] & 0x7C != 0x7C)
    }

    pub fn set_head(&mut self, scale: f16, minimum: f16) {
        self.0[..FACTORS].copy_from_slice(bytemuck::cast_slice(&[scale, minimum]));
    }

    #[inline(always)]
    fn factors(&self, group: usize) -> [u8; 2] {
        self.0[FACTORS..].as_chunks().0[group]
    }

    #[inline(always)]
    pub fn set_factors(&mut self, group: usize, factors: [u8; 2]) {
        self.0[FACTORS..].as_chunks_mut().0[group] = factors;
    }

    #[inline(always)]
    fn codes(&self, group: usize) -> &[u8; GROUP] {
        &self.0[CODES..].as_chunks().0[group]
    }

    #[inline(always)]
    pub fn codes_mut(&mut self, group: usize) -> &mut [u8; GROUP] {
        &mut self.0[CODES..].as_chunks_mut().0[group]
    }

    /// The scale of each half of a group, and its minimum.
    #[inline(always)]
    pub fn steps(&self, format: BlockFormat, group: usize) -> ([f32; 2], f32) {
        let half = |at: usize| f16::from_bits(u16::from_le_bytes([self.0[at], self.0[at + 1]])).to_f32();
        let [first, second] = self.factors(group);
        let (scale, first, second) = (half(0), f32::from(first as i8), f32::from(second as i8));
        match format {
            Q8_0 | Q4_0 | Q5_0 => ([scale; 2], -0.0),
            Q4_1 | Q5_1 => ([scale; 2], half(MINIMUM)),
            Q4_K | Q5_K => ([scale * first; 2], -half(MINIMUM) * second),
            Q6_K => ([scale * first, scale * second], -0.0),
        }
    }

    #[inline(always)]
    pub fn values(&self, format: BlockFormat, group: usize) -> [f32; GROUP] {
        let ((scales, minimum), codes) = (self.steps(format, group), self.codes(group));
        let mut values = [0.0; GROUP];
        for (half, scale) in scales.into_iter().enumerate() {
            for at in 16 * half..16 * half + 16 {
                values[at] = scale * (i32::from(codes[at] as i8) - format.zero_point()) as f32 + minimum;
            }
        }
        values
    }
}
