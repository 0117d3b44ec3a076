//! Sharing a kernel's work between the calling thread and rayon's.
//!
//! Work is cut into tasks by its size and the thread count alone, and a task's result must not depend on
//! who runs it. So the same thread count gives bit-identical results.

mod denormals;
mod team;
#[cfg(test)]
mod width;

use crate::items::MapItems;
use denormals::Flushed;
use std::marker::PhantomData;
use std::ops::Range;

/// The least work that is worth a task, counted in elements that are loaded, changed a little and stored.
const TASK_WORK: usize = 1 << 14;

/// More tasks than threads let the others make up for one that starts late.
const TASKS_PER_THREAD: usize = 4;

/// A grain that keeps tasks off each other's cache lines, for elements of any size.
pub(crate) const LINE: usize = 64;

/// How many threads share a kernel, the caller included.
pub(crate) fn count() -> usize {
    rayon_core::current_num_threads()
}

/// How many threads share each CPU kernel that this thread calls. Results are bit-identical only for the same count.
///
/// It is the size of the current rayon pool: `RAYON_NUM_THREADS`, or else the number of cores.
pub fn cpu_threads() -> usize {
    count()
}

/// Calls `task` with each of `0..tasks`, with denormal numbers flushed to zero. Each thread starts with its
/// own even share of neighbouring tasks. One task, or a call from inside a task, stays on this thread.
pub(crate) fn run(tasks: usize, task: impl Fn(usize) + Sync) {
    run_erased(tasks, &task);
}

#[inline(never)]
fn run_erased(tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    #[cfg(test)]
    width::note(tasks);
    let _flushed = Flushed::new();
    if tasks < 2 || !team::share(tasks, task) {
        (0..tasks).for_each(task);
    }
}

/// How many tasks to make of `items` that each cost as much as `cost` plain elements.
pub(crate) fn task_count(items: usize, cost: usize) -> usize {
    let worth = (items.saturating_mul(cost) / TASK_WORK).min(items);
    if worth < 2 {
        return 1;
    }
    match count() {
        1 => 1,
        threads if worth < threads => worth,
        threads => threads * (worth / threads).min(TASKS_PER_THREAD),
    }
}

/// Part `index` of `0..len`, when that is cut into `parts` that differ in length by 1 at most.
pub(crate) fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

/// Shares out `0..items`.
pub(crate) fn for_ranges(items: usize, cost: usize, task: impl Fn(Range<usize>) + Sync) {
    let tasks = task_count(items, cost);
    run(tasks, |index| task(part(items, tasks, index)));
}

/// Shares out `0..rows`, and gives each task those rows of every output. An output's rows may have any
/// width, 0 included.
pub(crate) fn for_rows<T: Send, const N: usize>(
    outputs: [&mut [T]; N],
    rows: usize,
    cost: usize,
    task: impl Fn(Range<usize>, [&mut [T]; N]) + Sync,
) {
    let outputs = outputs.map_items(|output| (output.len() / rows.max(1), Shared::new(output)));
    for_ranges(rows, cost, |rows| {
        // SAFETY: no two tasks have a row in common.
        let own = outputs
            .map_items(|(width, output)| unsafe { output.slice(rows.start * width..rows.end * width) });
        task(rows, own);
    });
}

/// Shares out the elements of `output`, which is cut only at multiples of `grain`. `cost` is per element.
pub(crate) fn for_elements<T: Send>(
    output: &mut [T],
    grain: usize,
    cost: usize,
    task: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    let (len, output) = (output.len(), Shared::new(output));
    for_ranges(len.div_ceil(grain), grain * cost, |grains| {
        let range = grains.start * grain..len.min(grains.end * grain);
        // SAFETY: no two tasks have a grain in common.
        task(range.clone(), unsafe { output.slice(range) });
    });
}

/// A mutable slice of which several tasks each write their own elements.
pub(crate) struct Shared<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T> Clone for Shared<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shared<'_, T> {}

// SAFETY: every access is unsafe, and promises that no other thread uses those elements.
unsafe impl<T: Send> Send for Shared<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// The first element.
    #[inline(always)]
    pub fn as_ptr(self) -> *mut T {
        self.start
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub unsafe fn slice(self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range lies inside the borrowed slice, and the caller alone uses it.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.end - range.start) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rayon::prelude::*;
    use std::hint::black_box;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    fn run_each_task_once() {
        for tasks in (0..300).map(|round| round % 23) {
            let calls: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
            run(tasks, |outer| run(3, |_| _ = calls[outer].fetch_add(1, Relaxed)));
            assert!(calls.iter().all(|calls| calls.load(Relaxed) == 3));
        }
    }

    fn pool(threads: usize) -> rayon::ThreadPool {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
    }

    /// Runs `task` on two threads at once.
    fn on_two_threads(task: impl Fn(usize) + Sync) {
        let both = std::sync::Barrier::new(2);
        run(2, |index| {
            both.wait();
            task(index);
        });
    }

    #[test]
    fn tasks_run_once_for_many_callers_and_inside_rayon() {
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(run_each_task_once)));
        for threads in [1, 5] {
            pool(threads).install(|| (0..8).into_par_iter().for_each(|_| run_each_task_once()));
        }
    }

    #[test]
    fn a_panic_on_either_thread_reaches_the_caller() {
        pool(2).install(|| {
            for failing in 0..2 {
                assert!(
                    std::panic::catch_unwind(|| on_two_threads(|index| assert!(index != failing))).is_err()
                );
                run_each_task_once();
            }
        });
    }

    #[test]
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn denormals_are_flushed_inside_tasks_only() {
        let denormal = || black_box(black_box(f32::MIN_POSITIVE) * black_box(0.5)).to_bits();
        let pool = pool(2);
        pool.install(|| on_two_threads(|_| assert_eq!(denormal(), 0)));
        pool.broadcast(|_| assert_ne!(denormal(), 0));
    }
}
