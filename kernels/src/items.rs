//! Building short arrays, at less cost to the build than the standard library's ways.
//!
//! Those wrap each closure in five functions, which the compiler optimises one by one. They took a tenth of this
//! crate's build time.

use std::mem::{ManuallyDrop, MaybeUninit};

/// As [`std::array::from_fn`], except that a panic leaks the items so far.
#[inline(always)]
pub(crate) fn from_fn<T, const N: usize>(mut item: impl FnMut(usize) -> T) -> [T; N] {
    let (mut items, mut at) = (MaybeUninit::<[T; N]>::uninit(), 0);
    while at < N {
        // SAFETY: `at` lies inside the array.
        unsafe { items.as_mut_ptr().cast::<T>().add(at).write(item(at)) };
        at += 1;
    }
    // SAFETY: the loop has written every item.
    unsafe { items.assume_init() }
}

pub(crate) trait MapItems<T, const N: usize> {
    /// As the array's own `map`, except that a panic leaks the items.
    fn map_items<U>(self, map: impl FnMut(T) -> U) -> [U; N];
}

impl<T, const N: usize> MapItems<T, N> for [T; N] {
    #[inline(always)]
    fn map_items<U>(self, mut map: impl FnMut(T) -> U) -> [U; N] {
        let items = ManuallyDrop::new(self);
        from_fn(
            #[inline(always)]
            // SAFETY: each item is moved out once, and the array is never dropped.
            |at| map(unsafe { std::ptr::read(&items[at]) }),
        )
    }
}
