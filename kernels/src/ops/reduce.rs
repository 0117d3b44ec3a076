//! Sums, extremes, running sums and orderings along axes.

use super::{Around, as_rows};
use crate::array::Layout;
use crate::device::on;
use crate::{Array, DType, Dims, Result, Scalar, ensure};

/// Arrays are contiguous `[outer, len, inner]` of `f32`, `f64` or `i64`, unless a method says otherwise.
/// The error of a float sum must not grow with `len`. NaN counts as the most extreme value in either
/// direction, and as the largest in a sort.
pub(crate) trait Kernels {
    /// `out` is `[outer, 1, inner]`. Only floats have a mean. On a GPU, `x` may be bf16 for an `out` of `f32`.
    fn reduce(&self, out: &mut Array, reduction: Reduction, x: &Array) -> Result<()>;

    /// `out` is `[outer, 1, inner]` of `u32`: the first position of the largest or smallest value.
    fn find_extreme(&self, out: &mut Array, x: &Array, largest: bool) -> Result<()>;

    /// `out` has the sizes of `x`.
    fn cumulative_sum(&self, out: &mut Array, x: &Array) -> Result<()>;

    /// `x` and `out` are `[rows, len]`; `out` gets the `u32` positions in order. Equal values keep their order.
    fn argsort(&self, out: &mut Array, x: &Array, descending: bool) -> Result<()>;
}

/// How many values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// Their sum, which is 0 for none.
    Sum,
    /// Their mean, which is NaN for none.
    Mean,
    /// The largest.
    Max,
    /// The smallest.
    Min,
}

/// Reduces `axes` to size 1.
pub fn reduce(reduction: Reduction, x: &Array, axes: &[usize]) -> Result<Array> {
    ensure!(x.dtype.is_float() || reduction != Reduction::Mean, "a mean needs a float type, not {}", x.dtype);
    let mut dims = Dims::from_slice(x.dims());
    for (i, &axis) in axes.iter().enumerate() {
        x.check_axis(axis)?;
        ensure!(!axes[..i].contains(&axis), "axis {axis} is named twice");
        if matches!(reduction, Reduction::Max | Reduction::Min) {
            check_searchable(x, axis)?;
        }
        dims[axis] = 1;
    }
    if x.is_empty() {
        let of_nothing = if reduction == Reduction::Mean { f64::NAN } else { 0.0 };
        return Array::full(&dims, Scalar::Float(of_nothing), x.dtype, x.device());
    }
    // One pass per run of reduced axes that are neighbours in memory, innermost first.
    let order = x.memory_order();
    let wide = x.dtype.widened();
    let mut values = if x.is_stored_as_bf16() { x.stored() } else { x.cast(wide)? }.packed_in(&order)?;
    let (mut len, mut inner) = (1, 1);
    for axis in order.iter().rev().map(Some).chain([None]) {
        match axis {
            Some(axis) if axes.contains(axis) || x.dims()[*axis] == 1 => len *= x.dims()[*axis],
            _ => {
                if len > 1 {
                    let outer = values.len() / (len * inner);
                    let mut out = values.allocate_beside(&[outer, 1, inner], wide)?;
                    let folded = values.repacked(Layout::contiguous(&[outer, len, inner]));
                    on!(x.device()).reduce(&mut out, reduction, &folded)?;
                    (values, len) = (out, 1);
                }
                inner *= axis.map_or(1, |&axis| x.dims()[axis]);
            }
        }
    }
    values.repacked(Layout::ordered(&dims, &order)).into_type(x.dtype)
}

fn check_searchable(x: &Array, axis: usize) -> Result<()> {
    ensure!(x.dims()[axis] > 0, "axis {axis} of {:?} is empty, so it has no extreme", x.dims());
    Ok(())
}

fn check_countable(len: usize) -> Result<()> {
    ensure!(u32::try_from(len).is_ok(), "an axis of {len} is too long for `u32` positions");
    Ok(())
}

/// The first position of the largest or the smallest value along `axis`, which keeps size 1.
pub fn find_extreme(x: &Array, axis: usize, largest: bool) -> Result<Array> {
    let around = Around::new(x, axis)?;
    check_searchable(x, axis)?;
    check_countable(x.dims()[axis])?;
    let folded = around.fold(&x.cast(x.dtype.widened())?)?;
    around.produce(x, 1, DType::U32, |out| on!(x.device()).find_extreme(out, &folded, largest))
}

/// The running sum along `axis`.
pub fn cumulative_sum(x: &Array, axis: usize) -> Result<Array> {
    let around = Around::new(x, axis)?;
    let folded = around.fold(&x.cast(x.dtype.widened())?)?;
    let sums = around
        .produce(x, x.dims()[axis], folded.dtype, |out| on!(x.device()).cumulative_sum(out, &folded))?;
    sums.into_type(x.dtype)
}

/// The positions that would sort `x` along `axis`. Equal values keep their order.
pub fn argsort(x: &Array, axis: usize, descending: bool) -> Result<Array> {
    x.check_axis(axis)?;
    check_countable(x.dims()[axis])?;
    let last = x.rank() - 1;
    let turned = x.cast(x.dtype.widened())?.transpose(axis, last)?;
    let rows = as_rows(&turned)?;
    let mut out = x.allocate_beside(rows.dims(), DType::U32)?;
    if !out.is_empty() {
        on!(x.device()).argsort(&mut out, &rows, descending)?;
    }
    out.reshape(turned.dims())?.transpose(axis, last)
}
