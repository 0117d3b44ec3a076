//! Cutting work into blocks and tasks.

use super::{Finish, Target, Tiling};
use crate::Result;
use crate::cpu::simd::{Simd, for_lanes, with_simd};
use crate::cpu::threads;
use std::ops::Range;
use std::sync::OnceLock;

/// The values in a cache line.
pub(crate) const LINE: usize = 16;

/// Asks for the cache line at `address`, which may be any.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The count of a loop over vectors. Where those are not registers, it is hidden from the compiler, which
/// would spend most of the crate's build on unrolling such loops for no gain.
#[inline(always)]
pub(crate) fn trips<S: Simd>(count: usize) -> usize {
    if S::IS_NATIVE { count } else { std::hint::black_box(count) }
}

/// `0..len` in blocks of one size, but for a shorter last.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    len: usize,
    size: usize,
}

/// The fewest blocks of about `most` or less, as even as a size that is a multiple of `unit` allows.
pub(crate) fn blocks(len: usize, most: usize, unit: usize) -> Blocks {
    if len <= most {
        return Blocks { len, size: len };
    }
    Blocks { len, size: len.div_ceil(len.div_ceil(most.max(1))).next_multiple_of(unit).min(len) }
}

impl Blocks {
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn count(&self) -> usize {
        self.len.div_ceil(self.size)
    }

    pub fn get(&self, index: usize) -> Range<usize> {
        index * self.size..self.len.min((index + 1) * self.size)
    }

    pub fn iter(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count()).map(move |index| self.get(index))
    }
}

/// Part `index` of `0..len`, cut into `parts` at multiples of `unit`. The first is the longest; the last may
/// be empty.
pub(crate) fn share(len: usize, parts: usize, index: usize, unit: usize) -> Range<usize> {
    if parts == 1 {
        return 0..len;
    }
    let units = threads::part(len.div_ceil(unit), parts, index);
    len.min(units.start * unit)..len.min(units.end * unit)
}

/// How many threads are worth calling on for this many multiply-adds.
pub(crate) fn threads_for(work: usize) -> usize {
    match work / (Tiling::current().lanes << 15) {
        ..2 => 1,
        worth => worth.min(threads::count()),
    }
}

/// [`threads::run`] for tasks that can fail.
pub(crate) fn try_run(tasks: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let failure = OnceLock::new();
    threads::run(tasks, |index| _ = task(index).map_err(|error| failure.set(error)));
    failure.into_inner().map_or(Ok(()), Err)
}

/// Adds `parts`, packed matrices of its size, to `target` in their order, and finishes it.
pub(crate) fn sum_parts(target: &mut Target<'_>, parts: &[f32], finish: &Finish<'_>) {
    let [rows, columns] = target.dims();
    threads::for_ranges(rows, parts.len() / rows, |own_rows| {
        // SAFETY: no two tasks have a row in common.
        let mut own = unsafe { target.claim(own_rows.clone(), 0..columns) };
        with_simd!(|s| for part in parts.chunks_exact(rows * columns) {
            for index in own_rows.clone() {
                let (row, terms) = (own.row(index - own_rows.start), &part[index * columns..]);
                for_lanes!(s, columns, |at, n| s.set(row, at, n, s.get(row, at, n) + s.get(terms, at, n)));
            }
        });
        finish.block(own_rows, 0..columns).apply(&mut own, None);
    });
}
