//! One stable sort for every list that is short or seldom sorted.
//!
//! The standard library's sorts are compiled anew for each comparison, at a quarter of a second each.

use std::cmp::Ordering;

/// As the slice's own stable sorts, but with the comparison behind a pointer.
pub(crate) trait DynSort<T> {
    fn dyn_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn dyn_sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.dyn_sort_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> DynSort<T> for [T] {
    fn dyn_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let swaps = sorting_swaps(self.len(), &|a, b| compare(&self[a], &self[b]));
        for (at, &other) in swaps.iter().enumerate() {
            self.swap(at, other);
        }
    }
}

/// For each position in turn, the one to swap it with.
fn sorting_swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<_> = (0..len).collect();
    // Where each item is now, and which item is at each position.
    let (mut positions, mut items) = (order.clone(), order.clone());
    order.sort_by(|&a, &b| compare(a, b));
    for (at, wanted) in order.iter_mut().enumerate() {
        let (from, displaced) = (positions[*wanted], items[at]);
        (items[from], positions[displaced]) = (displaced, from);
        *wanted = from;
    }
    order
}

#[cfg(test)]
mod tests {
    use super::DynSort;

    #[test]
    fn it_sorts_as_the_standard_stable_sort() {
        for len in 0..200 {
            let mut own: Vec<_> = (0..len).map(|at| (at * at * 31 % 17, at)).collect();
            let mut expected = own.clone();
            expected.sort_by_key(|&(key, _)| key);
            own.dyn_sort_by_key(|&(key, _)| key);
            assert_eq!(own, expected);
        }
    }
}
