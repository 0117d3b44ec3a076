//! Up to three rows times a large weight, as in decoding. The time is that of reading the weight from memory, so
//! threads share its columns in many small tasks.

use super::skinny::FEW;
use super::{Finish, Matrix, Right, Target, multiply_by_dots, share, suits_dots, threads_for};
use crate::cpu::threads;

/// The fewest values of a weight that is unlikely to stay in a core's own caches.
const LARGE: usize = 1 << 16;

pub(crate) fn suits_streaming(left: Matrix<'_>, right: Right<'_>) -> bool {
    let ([rows, depth], [_, columns]) = (left.dims(), right.dims());
    rows <= FEW && columns >= 128 && depth * columns >= LARGE && suits_dots(left, right)
}

pub(crate) fn multiply_streamed(
    target: &mut Target<'_>,
    left: Matrix<'_>,
    right: Right<'_>,
    finish: &Finish<'_>,
) {
    let ([rows, depth], [_, columns]) = (left.dims(), right.dims());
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
        multiply_by_dots(&mut target, left, right.block(0..depth, own.clone()));
        finish.block(0..rows, own).apply(&mut target, None);
    });
}
