//! Rounding values to a block. Blocks of 32 come out as GGUF's reference quantiser makes them.

use super::block::Block;
use crate::array::quantized::GROUP;
use crate::{BlockFormat, f16};

fn inverse(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}

/// The first value of the largest magnitude.
fn extreme(values: &[f32]) -> f32 {
    values.iter().fold(values[0], |best, &value| if value.abs() > best.abs() { value } else { best })
}

/// The scale and the minimum with which the codes just span `values`.
fn span(format: BlockFormat, values: &[f32]) -> (f32, f32) {
    if format.has_minimum() {
        // A K format can only subtract its minimum.
        let low =
            values.iter().fold(if format.is_nested() { 0.0 } else { f32::MAX }, |low, &value| value.min(low));
        let high = values.iter().fold(low, |high, &value| value.max(high));
        return ((high - low) / ((1 << format.bits()) - 1) as f32, low);
    }
    // The lowest code has no positive twin, so it goes to the extreme.
    let extreme = extreme(values);
    (if format.bits() == 8 { extreme.abs() / 127.0 } else { extreme / -format.zero_point() as f32 }, 0.0)
}

fn fill(format: BlockFormat, codes: &mut [u8], values: &[f32], scale: f32, minimum: f32) {
    let (inverse, middle) = (inverse(scale), format.zero_point() as f32 + 0.5);
    for (code, value) in codes.iter_mut().zip(values) {
        let steps = (value - minimum) * inverse;
        *code = match format.bits() {
            8 => (steps + 0.5f32.next_down().copysign(steps)) as i8 as u8,
            bits => ((steps + middle) as u8).min((1 << bits) - 1),
        };
    }
}

/// `None` if the format cannot hold the values.
pub(super) fn round(format: BlockFormat, values: &[f32]) -> Option<Block> {
    let mut block = Block::ZERO;
    let head = match format.is_nested() {
        true => round_nested(&mut block, format, values),
        false => {
            let (scale, minimum) = span(format, values);
            let head = [scale, minimum].map(f16::from_f32);
            block.set_head(head[0], head[1]);
            fill(format, block.codes_mut(0), values, scale, minimum);
            head
        }
    };
    head.map(f16::to_f32).iter().chain(values).all(|value| value.is_finite()).then_some(block)
}

/// Rounds the scales, and then the values by the scales as they are stored. It gives the block's scale and minimum.
fn round_nested(block: &mut Block, format: BlockFormat, values: &[f32]) -> [f16; 2] {
    let groups = values.as_chunks::<GROUP>().0;
    let wanted: [[f32; 2]; 8] = std::array::from_fn(|group| match format.has_minimum() {
        true => {
            let (scale, minimum) = span(format, &groups[group]);
            [scale, -minimum]
        }
        false => [0, 16].map(|start| span(format, &groups[group][start..][..16]).0),
    });
    let (head, limit) = match format.has_minimum() {
        true => ([0, 1].map(|kind| extreme(&wanted.map(|pair| pair[kind])) / 63.0), 63.0),
        false => ([extreme(wanted.as_flattened()) / 127.0; 2], 127.0),
    };
    let head = head.map(f16::from_f32);
    block.set_head(head[0], head[1]);
    for (group, values) in groups.iter().enumerate() {
        let factor =
            |kind: usize| (wanted[group][kind] * inverse(head[kind].to_f32())).round().clamp(-limit, limit);
        block.set_factors(group, [0, 1].map(|kind| factor(kind) as i8 as u8));
        let (scales, minimum) = block.steps(format, group);
        for (start, scale) in [0, 16].into_iter().zip(scales) {
            fill(format, &mut block.codes_mut(group)[start..][..16], &values[start..], scale, minimum);
        }
    }
    head
}
