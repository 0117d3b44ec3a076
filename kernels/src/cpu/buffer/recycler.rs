//! Keeps freed memory for the next array of about its size. The system would take large blocks back, and
//! then charge a page fault for every page of every array in every step.

use crate::{Error, Result};
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const CACHE_LINE: usize = 64;

/// Up to this size, the allocator's own caches are faster than a lock.
const SMALL: usize = 896;

/// Each doubling of size has this many classes.
const CLASSES_PER_DOUBLING: usize = 4;

/// What may be kept however little is in use.
const SPARE_BYTES: usize = 16 << 20;

/// A block that nobody has wanted for this long goes back to the system.
const IDLE_LIMIT: Duration = Duration::from_secs(20);

static RECYCLER: Mutex<Recycler> = Mutex::new(Recycler::new());

/// Initialised memory with the spare capacity to start on a cache line.
#[derive(Default)]
pub(super) struct Block(Box<[UnsafeCell<u8>]>);

// SAFETY: through `&self` it is written only by way of `start`, in unsafe code that answers for that.
unsafe impl Sync for Block {}

impl Block {
    fn new(capacity: usize) -> Option<Self> {
        bytemuck::try_zeroed_slice_box(capacity.checked_add(CACHE_LINE)?).ok().map(Self)
    }

    /// Asks for large pages wherever they lie wholly inside the first `bytes`, so that they take no more memory.
    /// A kernel that streams through small pages spends much of its time on translating addresses.
    #[cfg(target_os = "linux")]
    fn prefer_large_pages(&self, bytes: usize) {
        const LARGE_PAGE: usize = 2 << 20;
        let skipped = self.start().addr().wrapping_neg() % LARGE_PAGE;
        let len = bytes.saturating_sub(skipped) / LARGE_PAGE * LARGE_PAGE;
        if len > 0 {
            // SAFETY: the range lies inside the block, and the advice changes none of its contents.
            unsafe { libc::madvise(self.start().add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn prefer_large_pages(&self, _: usize) {}

    /// Tells AddressSanitizer that only the first `bytes` may be touched. It cannot see that a block is reused.
    #[cfg(address_sanitizer)]
    fn allow(&self, bytes: usize) {
        unsafe extern "C" {
            fn __asan_poison_memory_region(start: *const u8, len: usize);
            fn __asan_unpoison_memory_region(start: *const u8, len: usize);
        }
        // SAFETY: both ranges lie inside the block.
        unsafe {
            __asan_poison_memory_region(self.0.as_ptr().cast(), self.0.len());
            __asan_unpoison_memory_region(self.start(), bytes);
        }
    }

    #[cfg(not(address_sanitizer))]
    fn allow(&self, _: usize) {}

    fn capacity(&self) -> usize {
        self.0.len() - CACHE_LINE
    }

    #[inline]
    fn padding(&self) -> usize {
        self.0.as_ptr().addr().wrapping_neg() % CACHE_LINE
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        UnsafeCell::raw_get(self.0[self.padding()..].as_ptr())
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these are the block's bytes, and who writes through `start` rules out other uses.
        unsafe { std::slice::from_raw_parts(self.start(), self.0.len() - self.padding()) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: these are the block's bytes, which are borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.0.len() - self.padding()) }
    }
}

/// A block of at least `bytes`.
pub(super) fn take(bytes: usize) -> Result<Block> {
    let block = if bytes <= SMALL { Block::new(bytes) } else { recycler().take(bytes) };
    block.inspect(|block| block.allow(bytes)).ok_or_else(|| {
        Error::Device(format!("the CPU is out of memory: it could not allocate {bytes} bytes"))
    })
}

/// Takes back a block from [`take`].
pub(super) fn give(block: Block) {
    if block.capacity() > SMALL {
        block.allow(0);
        recycler().give(block);
    }
}

pub(super) fn release_all() {
    recycler().release_all();
    // glibc would keep the smaller blocks for itself.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0)
    };
}

pub(crate) fn used_bytes() -> usize {
    recycler().used_bytes
}

fn recycler() -> MutexGuard<'static, Recycler> {
    RECYCLER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The smallest class that holds `bytes`, and its capacity.
fn class_of(bytes: usize) -> Option<(usize, usize)> {
    let shift = ((bytes - 1) / CLASSES_PER_DOUBLING).ilog2() as usize;
    let steps = ((bytes - 1) >> shift) + 1;
    Some((shift * CLASSES_PER_DOUBLING + steps, steps.checked_mul(1 << shift)?))
}

struct Recycler {
    /// Each class's free blocks, oldest first, with the tick at which each came back.
    classes: Vec<VecDeque<(u64, Block)>>,
    free_bytes: usize,
    used_bytes: usize,
    /// The most that was lately in use at once.
    peak_bytes: usize,
    /// Counts the blocks that have come back.
    tick: u64,
    last_sweep: Option<(Instant, u64)>,
}

impl Recycler {
    const fn new() -> Self {
        Self { classes: Vec::new(), free_bytes: 0, used_bytes: 0, peak_bytes: 0, tick: 0, last_sweep: None }
    }

    fn take(&mut self, bytes: usize) -> Option<Block> {
        let (class, capacity) = class_of(bytes)?;
        // The newest block is most likely to be in a cache. One of up to twice the size will do.
        let mut fitting = self.classes.iter_mut().skip(class).take(CLASSES_PER_DOUBLING + 1);
        let block = match fitting.find_map(VecDeque::pop_back) {
            Some((_, block)) => {
                self.free_bytes -= block.capacity();
                block
            }
            None => self.allocate(capacity).inspect(|block| block.prefer_large_pages(bytes))?,
        };
        self.used_bytes += block.capacity();
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
        Some(block)
    }

    /// Releases free blocks first, so that used and free blocks together stay within half above the peak.
    fn allocate(&mut self, capacity: usize) -> Option<Block> {
        let needed = self.used_bytes.checked_add(capacity)?;
        let peak = self.peak_bytes.max(needed);
        let allowed = peak - needed + (peak / 2).max(SPARE_BYTES);
        while self.free_bytes > allowed && self.release_oldest(u64::MAX) {}
        Block::new(capacity).or_else(|| {
            self.release_all();
            Block::new(capacity)
        })
    }

    fn give(&mut self, block: Block) {
        let capacity = block.capacity();
        let (class, _) = class_of(capacity).expect("the block was made for a class");
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, VecDeque::new);
        }
        self.classes[class].push_back((self.tick, block));
        self.used_bytes -= capacity;
        self.free_bytes += capacity;
        self.tick += 1;
        if self.tick.is_multiple_of(256) {
            self.sweep(Instant::now());
        }
    }

    /// Now and then, releases the blocks that have lain unused since the last time.
    fn sweep(&mut self, now: Instant) {
        let (time, tick) = *self.last_sweep.get_or_insert((now, self.tick));
        if now - time >= IDLE_LIMIT {
            while self.release_oldest(tick) {}
            self.peak_bytes = self.peak_bytes.min(self.used_bytes + self.free_bytes);
            self.last_sweep = Some((now, self.tick));
        }
    }

    fn release_all(&mut self) {
        self.classes.clear();
        (self.free_bytes, self.peak_bytes) = (0, self.used_bytes);
    }

    /// Whether there was a block that came back before `tick`.
    fn release_oldest(&mut self, tick: u64) -> bool {
        let oldest =
            self.classes.iter_mut().min_by_key(|class| class.front().map_or(u64::MAX, |free| free.0));
        let released = oldest.and_then(|class| class.pop_front_if(|free| free.0 < tick));
        released.inspect(|(_, block)| self.free_bytes -= block.capacity()).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(recycler: &mut Recycler, sizes: &[usize]) -> Vec<usize> {
        let blocks: Vec<_> = sizes.iter().map(|&bytes| recycler.take(bytes).unwrap()).collect();
        assert!(blocks.iter().zip(sizes).all(|(block, &bytes)| block.bytes().len() >= bytes));
        let mut addresses: Vec<_> = blocks.iter().map(|block| block.bytes().as_ptr().addr()).collect();
        addresses.sort_unstable();
        blocks.into_iter().for_each(|block| recycler.give(block));
        addresses
    }

    #[test]
    fn a_repeated_step_gets_the_same_aligned_blocks() {
        let (mut recycler, sizes) = (Recycler::new(), [SMALL + 1, 4096, 4097, 70_000, 70_000, 3 << 20]);
        let first = step(&mut recycler, &sizes);
        assert!(first.iter().all(|address| address % CACHE_LINE == 0));
        assert_eq!(step(&mut recycler, &sizes), first);
    }

    #[test]
    fn growing_sizes_keep_memory_near_the_peak() {
        let mut recycler = Recycler::new();
        for megabytes in 1..100 {
            step(&mut recycler, &[megabytes << 20; 2]);
            assert!(recycler.free_bytes <= recycler.peak_bytes * 3 / 2 + SPARE_BYTES);
        }
    }

    #[test]
    fn idle_blocks_go_back_to_the_system() {
        let (mut recycler, start) = (Recycler::new(), Instant::now());
        step(&mut recycler, &[1 << 20]);
        recycler.sweep(start);
        step(&mut recycler, &[4096]);
        recycler.sweep(start + IDLE_LIMIT);
        assert_eq!(recycler.free_bytes, 4096);
    }

    #[test]
    fn too_much_is_an_error() {
        for bytes in [usize::MAX, isize::MAX as usize, usize::MAX / 4] {
            assert!(take(bytes).is_err_and(|error| error.to_string().contains("out of memory")));
        }
    }
}
