//! How a product is divided among threads.

use super::{TILE_ROWS, Tiling, share, threads_for};
use crate::items::MapItems;
use std::ops::Range;

/// The number of parts along each axis. Threads share nothing, so each packs its own part of the right side.
#[derive(Clone, Copy)]
pub(super) struct Split {
    rows: usize,
    columns: usize,
    pub depth: usize,
    /// Further cuts of each part's rows and columns, which let a fast thread help a slow one.
    pub pieces: [usize; 2],
    /// The product's rows, columns and depth.
    sizes: [usize; 3],
}

pub(super) struct Task {
    /// The number of its part of the depth.
    pub layer: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub terms: Range<usize>,
}

impl Split {
    /// For each of `count` products of `[rows, columns, depth]`.
    pub fn choose(count: usize, sizes: [usize; 3]) -> Self {
        let [rows, columns, depth] = sizes;
        let whole = Self { rows: 1, columns: 1, depth: 1, pieces: [1, 1], sizes };
        // A product with few rows or columns takes the time of reading its other side.
        let threads = threads_for(count * (rows + 8) * (columns + 8) * depth);
        if threads == 1 || count >= 4 * threads {
            return whole;
        }
        let parts = (1..=threads).find(|parts| (parts * count).is_multiple_of(threads)).unwrap_or(threads);
        let divisors = |n: usize| (1..=n).filter(move |&divisor| n.is_multiple_of(divisor));
        let splits = divisors(parts).flat_map(|depth| {
            divisors(parts / depth).map(move |columns| Self {
                rows: parts / depth / columns,
                columns,
                depth,
                ..whole
            })
        });
        splits.filter(|split| split.depth <= depth).min_by_key(Self::cost).unwrap_or(whole)
    }

    pub fn is_shared(&self) -> bool {
        self.rows * self.columns * self.depth > 1
    }

    /// The rows, columns and depth of the first part.
    pub fn largest_part(&self) -> [usize; 3] {
        self.part(0).map_items(|range| range.len())
    }

    fn part(&self, index: usize) -> [Range<usize>; 3] {
        let [rows, columns, depth] = self.sizes;
        if !self.is_shared() {
            return [0..rows, 0..columns, 0..depth];
        }
        [
            share(rows, self.rows, index / self.columns % self.rows, 2),
            share(columns, self.columns, index % self.columns, Tiling::current().width),
            share(depth, self.depth, index / (self.rows * self.columns), 1),
        ]
    }

    /// One part's time, in multiply-adds of a vector.
    fn cost(&self) -> usize {
        let ([rows, columns, _], [own_rows, own_columns, own_depth]) = (self.sizes, self.largest_part());
        let arithmetic = own_rows * own_columns.div_ceil(Tiling::current().lanes) * own_depth;
        let reading = own_depth * (own_columns + own_rows * own_columns.div_ceil(256));
        let summing = if self.depth > 1 { rows * columns / 2 + 10_000 } else { 0 };
        arithmetic + reading + summing
    }

    pub fn tasks(&self) -> usize {
        self.rows * self.columns * self.depth * self.pieces[0] * self.pieces[1]
    }

    /// A task, unless it has nothing to do. Neighbours have the same part, and where they can the same columns.
    pub fn task(&self, index: usize) -> Option<Task> {
        let [down, across] = self.pieces;
        let (part, piece) = (index / (down * across), index % (down * across));
        let [rows, columns, terms] = self.part(part);
        let cut = |range: Range<usize>, pieces, piece, unit| {
            let own = share(range.len(), pieces, piece, unit);
            range.start + own.start..range.start + own.end
        };
        let task = Task {
            layer: part / (self.rows * self.columns),
            rows: cut(rows, down, piece % down, 2 * TILE_ROWS),
            columns: cut(columns, across, piece / down, Tiling::current().width),
            terms,
        };
        [&task.rows, &task.columns, &task.terms].iter().all(|range| !range.is_empty()).then_some(task)
    }
}
