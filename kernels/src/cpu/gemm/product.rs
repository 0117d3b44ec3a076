//! Whole products: each gets the method that suits its shape, and is shared among threads.

use super::blocked::Blocking;
use super::panels::Job;
use super::split::{Split, Task};
use super::swapped::{self, multiply_swapped, suits_swapping};
use super::{
    Finish, Matrix, Right, Scratch, Target, multiply_by_dots, multiply_by_rows, suits_dots, sum_parts,
    try_run,
};
use crate::Result;
use crate::cpu::bf16::{self, PairUnit};
use std::ops::Range;

/// How many columns of a 16-bit weight are widened at a time, for a method that reads only `f32`.
const WIDENED_COLUMNS: usize = 256;

/// The left side of a product, which need not exist in memory as a whole.
pub(crate) trait Left: Sync {
    /// The whole, if it exists.
    fn stored(&self) -> Option<Matrix<'_>>;

    /// A block, made in `scratch` if need be. That has a [`LINE`](super::LINE) to spare along each axis.
    fn gather<'a>(&'a self, rows: Range<usize>, columns: Range<usize>, scratch: &'a mut [f32]) -> Matrix<'a>;

    /// What multiplies it, if the product is to be made in pairs of bf16.
    fn pair_unit(&self) -> Option<PairUnit> {
        None
    }
}

impl Left for Matrix<'_> {
    fn stored(&self) -> Option<Matrix<'_>> {
        Some(*self)
    }

    fn gather<'a>(&'a self, rows: Range<usize>, columns: Range<usize>, _: &'a mut [f32]) -> Matrix<'a> {
        self.block(rows, columns)
    }
}

/// One of several products of equal sizes and strides.
pub(crate) struct Product<'a, L> {
    pub left: L,
    pub right: Right<'a>,
    /// The first row and column of its results in the common target.
    pub corner: [usize; 2],
}

#[derive(Clone, Copy)]
enum Method {
    Dots,
    Rows,
    Swapped,
    Blocked(Blocking),
    Pairs(PairUnit),
}

impl Method {
    /// For one thread's part of a product.
    fn choose(left: Option<Matrix<'_>>, right: Right<'_>, rows: usize) -> Self {
        let is_by_rows = |left: Matrix<'_>| left.has_packed_rows() && right.has_packed_rows();
        match left {
            Some(left) if suits_dots(left, right) => Self::Dots,
            Some(left) if rows <= 2 && right.dims()[1] >= 256 && is_by_rows(left) => Self::Rows,
            Some(left) if suits_swapping(left, right) => Self::Swapped,
            _ => Self::Blocked(Blocking::new(left, right, rows)),
        }
    }

    /// How many pieces the rows and the columns of a thread's part can be cut into at next to no cost.
    fn pieces(self, sizes: [usize; 3]) -> [usize; 2] {
        match self {
            Self::Dots | Self::Rows => [1, 1],
            Self::Pairs(_) => [(sizes[0] / 512).clamp(1, 4), (sizes[1] / 512).clamp(1, 4)],
            Self::Swapped => [1, swapped::pieces(sizes)],
            Self::Blocked(blocking) => blocking.pieces(sizes),
        }
    }

    fn run(
        self,
        target: &mut Target<'_>,
        (left, right): (&dyn Left, Right<'_>),
        task: &Task,
        finish: &Finish<'_>,
        job: Job,
    ) -> Result<()> {
        let own_left = || left.gather(task.rows.clone(), task.terms.clone(), &mut []);
        let own_right = || right.block(task.terms.clone(), task.columns.clone());
        match self {
            Self::Blocked(blocking) => {
                return job
                    .with_packed(|packed| blocking.multiply(target, (left, right), task, finish, packed));
            }
            Self::Swapped => {
                return job
                    .with_packed(|packed| multiply_swapped(target, own_left(), own_right(), finish, packed));
            }
            Self::Pairs(unit) => {
                return own_right().for_widened(1, WIDENED_COLUMNS, &mut |columns, right| {
                    let (rows, corner) = (0..task.rows.len(), [task.rows.start, task.terms.start]);
                    let finish = finish.block(rows.clone(), columns.clone());
                    bf16::blocked(unit, &mut target.block(rows, columns), left, corner, right, &finish)
                });
            }
            Self::Dots => multiply_by_dots(target, own_left(), own_right()),
            Self::Rows => {
                target.fill(0.0);
                own_right().for_widened(1, WIDENED_COLUMNS, &mut |columns, right| {
                    multiply_by_rows(&mut target.block(0..task.rows.len(), columns), own_left(), right);
                    Ok(())
                })?;
            }
        }
        finish.apply(target, None);
        Ok(())
    }
}

/// Computes `count` products with `rows` rows each.
///
/// # Safety
/// Their blocks must cover `target`, and not overlap.
pub(crate) unsafe fn products<'a, L: Left>(
    target: &mut Target<'_>,
    finish: &Finish<'_>,
    [count, rows]: [usize; 2],
    product: impl Fn(usize) -> Product<'a, L> + Sync,
) -> Result<()> {
    let first = product(0);
    let [depth, columns] = first.right.dims();
    let mut split = Split::choose(count, [rows, columns, depth]);
    let part @ [own_rows, own_columns, own_depth] = split.largest_part();
    let own_left = first.left.stored().map(|left| left.block(0..own_rows, 0..own_depth));
    let method = match first.left.pair_unit() {
        Some(unit) => Method::Pairs(unit),
        None => Method::choose(own_left, first.right.block(0..own_depth, 0..own_columns), own_rows),
    };
    if split.is_shared() {
        split.pieces = method.pieces(part);
    }

    let [all_rows, all_columns] = target.dims();
    // The first part of the depth goes to the target, and each other to a layer of its own.
    let mut layers = Scratch::new((split.depth - 1) * all_rows * all_columns)?;
    let layer_targets = Target::packed(&mut layers, [(split.depth - 1) * all_rows, all_columns]);
    let job = Job::new();
    try_run(count * split.tasks(), |index| {
        let Product { left, right, corner } = product(index / split.tasks());
        let Some(task) = split.task(index % split.tasks()) else { return Ok(()) };
        let shift = |range: &Range<usize>, by: usize| range.start + by..range.end + by;
        let (rows, columns) = (shift(&task.rows, corner[0]), shift(&task.columns, corner[1]));
        let finish =
            if split.depth == 1 { finish.block(rows.clone(), columns.clone()) } else { Finish::default() };
        // SAFETY: the tasks of a product differ in layer, rows or columns, and the products do not overlap.
        let mut own = unsafe {
            match task.layer {
                0 => target.claim(rows, columns),
                layer => layer_targets.claim(shift(&rows, (layer - 1) * all_rows), columns),
            }
        };
        method.run(&mut own, (&left, right), &task, &finish, job)
    })?;
    if split.depth > 1 {
        sum_parts(target, &layers, finish);
    }
    Ok(())
}
