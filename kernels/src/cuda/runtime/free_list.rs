//! Free ranges of addresses, which split when part of one is taken and merge when they meet.

use std::collections::BTreeSet;
use std::ops::Range;

#[derive(Default)]
pub(super) struct FreeList {
    /// Each range's start and length.
    by_start: BTreeSet<(u64, u64)>,
    /// Each range's length and start.
    by_len: BTreeSet<(u64, u64)>,
}

impl FreeList {
    /// The start of the shortest range that has `len` bytes. The highest range comes last, since it alone can grow: so
    /// a step that repeats gets the addresses that it had before the memory grew.
    pub fn take(&mut self, len: u64) -> Option<u64> {
        let (highest, _) = *self.by_start.last()?;
        let mut fitting = self.by_len.range((len, 0)..);
        let best = fitting.next()?;
        let &(whole, start) = if best.1 == highest { fitting.next().unwrap_or(best) } else { best };
        self.cut(start..start + whole, start..start + len);
        Some(start)
    }

    pub fn give(&mut self, Range { mut start, mut end }: Range<u64>) {
        if let Some(before) = self.around(start - 1) {
            start = before.start;
            self.remove(before);
        }
        if let Some(after) = self.around(end) {
            end = after.end;
            self.remove(after);
        }
        self.insert(start..end);
    }

    /// Takes exactly `part`, if all of it is free.
    pub fn claim(&mut self, part: Range<u64>) -> bool {
        let whole = self.around(part.start).filter(|whole| part.end <= whole.end);
        whole.map(|whole| self.cut(whole, part)).is_some()
    }

    /// The free range that holds `address`.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let &(start, len) = self.by_start.range(..(address + 1, 0)).next_back()?;
        (address < start + len).then_some(start..start + len)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.by_start.iter().map(|&(start, len)| start..start + len)
    }

    fn cut(&mut self, whole: Range<u64>, part: Range<u64>) {
        self.remove(whole.clone());
        self.insert(whole.start..part.start);
        self.insert(part.end..whole.end);
    }

    fn insert(&mut self, Range { start, end }: Range<u64>) {
        if start < end {
            self.by_start.insert((start, end - start));
            self.by_len.insert((end - start, start));
        }
    }

    fn remove(&mut self, Range { start, end }: Range<u64>) {
        self.by_start.remove(&(start, end - start));
        self.by_len.remove(&(end - start, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::random::Key;

    #[test]
    fn ranges_follow_a_map_of_every_byte() {
        let (mut list, mut is_free, mut held) = (FreeList::default(), [true; 200], Vec::<Range<u64>>::new());
        is_free[0] = false;
        list.give(1..200);
        for turn in 0..3000 {
            let [choice, len, ..] = Key::from(1).words(turn).map(|word| word as usize);
            let (gives, len) = (choice % 2 == 0 && !held.is_empty(), 1 + len % 24);
            let range = if gives {
                let range = held.swap_remove(choice / 2 % held.len());
                list.give(range.clone());
                range
            } else {
                let start = list.take(len as u64);
                assert_eq!(start.is_some(), is_free.windows(len).any(|run| !run.contains(&false)));
                held.extend(start.map(|start| start..start + len as u64));
                start.map_or(0..0, |start| start..start + len as u64)
            };
            range.for_each(|byte| assert_ne!(std::mem::replace(&mut is_free[byte as usize], gives), gives));
            let runs = is_free.split(|free| !free).map(|run| run.len()).filter(|&len| len > 0);
            assert!(list.ranges().map(|range| range.count()).eq(runs));
        }
    }
}
