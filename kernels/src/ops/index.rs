//! Reading and adding at positions that an array gives.

use super::{Around, holds, same_device};
use crate::device::on;
use crate::{Array, DType, Result, Scalar, ensure};

/// `table` is contiguous `[outer, len, inner]`, and `picked` contiguous `[outer, count, inner]`. `index`
/// holds `u32`, with the sizes of `picked` and any strides: `[0, 1, 0]` when whole rows are picked, as in an
/// embedding. An index of `len` or more is the error [`out_of_range`], never a read.
pub(crate) trait Kernels {
    /// `picked[o, j, i] = table[o, index[o, j, i], i]`. Any type.
    fn gather(&self, picked: &mut Array, table: &Array, index: &Array) -> Result<()>;

    /// `table[o, index[o, j, i], i] += picked[o, j, i]`, deterministically. `f32`, `f64` or
    /// `i64`. `table` arrives zeroed.
    fn scatter_add(&self, table: &mut Array, picked: &Array, index: &Array) -> Result<()>;
}

pub(crate) fn out_of_range(index: u32, len: usize) -> crate::Error {
    crate::Error::Invalid(format!("the index {index} is out of range for an axis of {len}"))
}

/// Broadcasts `index` over the other axes of `like`, and folds it as `around` folds the values.
fn folded_index(around: &Around, index: &Array, like: &Array) -> Result<Array> {
    holds(index, DType::U32, "index")?;
    same_device(like, index)?;
    let fits = |axis: usize| axis == around.axis || [1, like.dims()[axis]].contains(&index.dims()[axis]);
    ensure!(
        index.rank() == like.rank() && (0..like.rank()).all(fits),
        "the index {:?} and the tensor {:?} must agree on every axis but {}",
        index.dims(),
        like.dims(),
        around.axis
    );
    let mut dims = crate::Dims::from_slice(like.dims());
    dims[around.axis] = index.dims()[around.axis];
    index.broadcast_to(&dims)?.permute(&around.order)?.reshape(&around.folded_dims(&dims))
}

/// Picks along `axis` of `table`. On each other axis, `index` has the table's size or 1. A quantised table gives `f32`.
pub fn gather(table: &Array, axis: usize, index: &Array) -> Result<Array> {
    if table.dtype == DType::Quantized {
        return super::quantized::gather(table, axis, index);
    }
    let around = Around::new(table, axis)?;
    let index = folded_index(&around, index, table)?;
    ensure!(
        index.is_empty() || !table.is_empty(),
        "cannot pick from the empty axis {axis} of {:?}",
        table.dims()
    );
    let folded = around.fold(&table.stored())?;
    let pick = |out: &mut Array| on!(table.device()).gather(out, &folded, &index);
    Ok(Array { dtype: table.dtype, ..around.produce(table, index.dims()[1], folded.dtype, pick)? })
}

/// The adjoint of [`gather`]: adds `picked` into zeros that have size `len` along `axis`.
pub fn scatter_add(picked: &Array, axis: usize, index: &Array, len: usize) -> Result<Array> {
    let around = Around::new(picked, axis)?;
    let (given, index) = (index.dims(), folded_index(&around, index, picked)?);
    ensure!(
        given[axis] == picked.dims()[axis],
        "the index {given:?} does not match the values {:?}",
        picked.dims()
    );
    ensure!(picked.is_empty() || len > 0, "cannot add {:?} into an empty axis", picked.dims());
    let folded = around.fold(&picked.cast(picked.dtype.widened())?)?;
    let table = around.produce(picked, len, folded.dtype, |out| {
        out.fill(Scalar::Int(0))?;
        if picked.is_empty() { Ok(()) } else { on!(picked.device()).scatter_add(out, &folded, &index) }
    })?;
    table.into_type(picked.dtype)
}
