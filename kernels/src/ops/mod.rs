//! One safe entry per kernel.
//!
//! An entry checks its arguments, brings them into the form that its module's `Kernels` trait describes,
//! allocates the results and calls the device's implementation of that trait. So a back end checks
//! nothing but the values of indices, and never sees an empty array. It overwrites every element of each
//! `&mut Array`, which nobody else holds.

pub mod attention;
pub mod batch_norm;
pub mod conv;
pub mod elementwise;
pub mod functions;
pub mod gradients;
pub mod index;
pub mod layer_norm;
pub mod lstm;
pub mod matmul;
pub mod moves;
pub mod optimizer;
pub mod pool;
pub mod quantized;
pub mod random;
pub mod reduce;
pub mod sampling;
pub mod softmax;

use crate::array::Layout;
use crate::items::from_fn;
use crate::{Array, DType, Dims, Result, ensure};

fn same_device(a: &Array, b: &Array) -> Result<()> {
    ensure!(
        a.device() == b.device(),
        "one tensor is on {} and another on {}; move one of them with `.to(device)`",
        a.device(),
        b.device()
    );
    Ok(())
}

/// The same device and element type.
fn alike(a: &Array, b: &Array) -> Result<()> {
    same_device(a, b)?;
    ensure!(a.dtype == b.dtype, "one tensor holds {} and another {}; `cast` one of them", a.dtype, b.dtype);
    Ok(())
}

fn holds(array: &Array, dtype: DType, role: &str) -> Result<()> {
    ensure!(array.dtype == dtype, "the {role} must hold {dtype}, not {}", array.dtype);
    Ok(())
}

fn shaped(array: &Array, dims: &[usize], role: &str) -> Result<()> {
    ensure!(array.dims() == dims, "the {role} must have the shape {dims:?}, not {:?}", array.dims());
    Ok(())
}

fn ranked<const RANK: usize>(array: &Array, role: &str) -> Result<[usize; RANK]> {
    ensure!(array.rank() == RANK, "the {role} must have {RANK} axes, but has the shape {:?}", array.dims());
    Ok(from_fn(|axis| array.dims()[axis]))
}

/// Checks an `f32` companion of `main`, and packs and widens it.
fn companion(array: &Array, main: &Array, dims: &[usize], role: &str) -> Result<Array> {
    alike(main, array)?;
    shaped(array, dims, role)?;
    array.as_widened()?.contiguous()
}

fn optional_companion(
    array: Option<&Array>,
    main: &Array,
    dims: &[usize],
    role: &str,
) -> Result<Option<Array>> {
    array.map(|array| companion(array, main, dims, role)).transpose()
}

/// Checks a companion of `main` with its very sizes, and gives it `main`'s memory order and the type that `main` is
/// stored in.
fn twin(array: &Array, main: &Array, role: &str) -> Result<Array> {
    alike(main, array)?;
    shaped(array, main.dims(), role)?;
    array.stored_as(main.stored)?.packed_in(&main.memory_order())
}

/// A contiguous `[rows, columns]` with the last axis as columns.
fn as_rows(array: &Array) -> Result<Array> {
    ensure!(array.rank() > 0, "the input must have at least one axis");
    let (leading, columns) = array.dims().split_at(array.rank() - 1);
    Ok(array.contiguous()?.repacked(Layout::contiguous(&[leading.iter().product(), columns[0]])))
}

/// Sees arrays as contiguous `[outer, len, inner]` around one axis, in a given memory order, so that work
/// along any axis of a packed array needs no copy.
struct Around {
    order: Dims,
    axis: usize,
}

impl Around {
    fn new(array: &Array, axis: usize) -> Result<Self> {
        array.check_axis(axis)?;
        Ok(Self { order: array.memory_order(), axis })
    }

    fn folded_dims(&self, dims: &[usize]) -> [usize; 3] {
        let outer = self.order.iter().take_while(|&&axis| axis != self.axis);
        let inner = self.order.iter().rev().take_while(|&&axis| axis != self.axis);
        [outer.map(|&axis| dims[axis]).product(), dims[self.axis], inner.map(|&axis| dims[axis]).product()]
    }

    fn fold(&self, array: &Array) -> Result<Array> {
        Ok(array.packed_in(&self.order)?.repacked(Layout::contiguous(&self.folded_dims(array.dims()))))
    }

    /// Runs `fill` on a fresh folded array, unless it is empty, and gives it the sizes of `like` with `len`
    /// along the axis.
    fn produce(
        &self,
        like: &Array,
        len: usize,
        dtype: DType,
        fill: impl FnOnce(&mut Array) -> Result<()>,
    ) -> Result<Array> {
        let mut dims = Dims::from_slice(like.dims());
        dims[self.axis] = len;
        let mut out = like.allocate_beside(&self.folded_dims(&dims), dtype)?;
        if !out.is_empty() {
            fill(&mut out)?;
        }
        Ok(out.repacked(Layout::ordered(&dims, &self.order)))
    }
}
