//! Up to three rows times a large weight, as in decoding. The time is that of reading the weight from memory.
//!
//! Many published models are stored in `bf16`, so the lower half of each of their weights is zero. Those are read
//! from a copy of the upper halves, which gives the same bits in half the time.

use super::skinny::{FEW, dots_with_halves};
use super::{Finish, Matrix, Target, Tiling, multiply_by_dots, share, suits_dots, threads_for};
use crate::cpu::buffer::Form;
use crate::cpu::{Buffer, threads};
use crate::{Array, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The fewest values of a weight that is unlikely to stay in a core's own caches.
const LARGE: usize = 1 << 16;

pub(crate) fn suits_streaming(left: Matrix<'_>, right: Matrix<'_>) -> bool {
    let ([rows, depth], [_, columns]) = (left.dims(), right.dims());
    rows <= FEW && columns >= 128 && depth * columns >= LARGE && suits_dots(left, right)
}

/// `right` is the one matrix that `weight` holds.
pub(crate) fn multiply_streamed(
    target: &mut Target<'_>,
    left: Matrix<'_>,
    (right, weight): (Matrix<'_>, &Array),
    finish: &Finish<'_>,
) {
    let ([rows, depth], [_, columns]) = (left.dims(), right.dims());
    let halves = weight.kept(Form::Halves, &|| upper_halves(right.transposed()));
    let threads = threads_for(8 * depth * columns);
    let tasks =
        threads * if threads == 1 { 1 } else { (depth * columns / threads / (8 * LARGE)).clamp(1, 8) };
    threads::run(tasks, |task| {
        let own = share(columns, tasks, task, 4);
        if own.is_empty() {
            return;
        }
        // SAFETY: each task has its own columns.
        let mut target = unsafe { target.claim(0..rows, own.clone()) };
        match &halves {
            Some(halves) => {
                let halves = Matrix::by_rows(halves.as_slice(), [columns, depth / 2], depth / 2);
                dots_with_halves(&mut target, left, halves.block(own.clone(), 0..depth / 2));
            }
            None => multiply_by_dots(&mut target, left, right.block(0..depth, own.clone())),
        }
        finish.block(0..rows, own).apply(&mut target, None);
    });
}

/// Each two vectors of a row as one, with the first in the low bits, if that loses nothing.
fn upper_halves(lines: Matrix<'_>) -> Result<Option<Buffer>> {
    let ([rows, depth], lanes) = (lines.dims(), Tiling::current().lanes);
    let is_exact = |row| lines.row(row).iter().fold(0, |bits, value| bits | value.to_bits()) << 16 == 0;
    if !depth.is_multiple_of(2 * lanes) || !is_exact(0) || !is_exact(rows / 2) {
        return Ok(None);
    }
    let (mut halves, all_exact) = (Buffer::of::<u32>(rows * depth / 2)?, AtomicBool::new(true));
    threads::for_rows([halves.as_mut_slice::<u32>()], rows, depth, |own, [halves]| {
        for (row, halves) in own.zip(halves.chunks_exact_mut(depth / 2)) {
            if !is_exact(row) {
                return all_exact.store(false, Relaxed);
            }
            for (halves, pair) in halves.chunks_exact_mut(lanes).zip(lines.row(row).chunks_exact(2 * lanes)) {
                for (half, (low, high)) in halves.iter_mut().zip(pair.iter().zip(&pair[lanes..])) {
                    *half = low.to_bits() >> 16 | high.to_bits();
                }
            }
        }
    });
    Ok(all_exact.into_inner().then_some(halves))
}
