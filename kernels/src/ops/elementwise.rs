//! Functions of each element, with broadcasting.

use super::functions::{Binary, Comparison, Unary};
use super::{alike, holds, same_device};
use crate::array::Layout;
use crate::device::on;
use crate::{Array, DType, Dims, Result, Scalar, ensure};

/// `out` is packed in any axis order. Operands have its sizes and any strides, 0 included.
///
/// On a GPU, any array of `unary` and `binary` may be bf16 in place of `f32`.
pub(crate) trait Kernels {
    /// `f32` or `f64`.
    fn unary(&self, out: &mut Array, function: Unary, x: &Array) -> Result<()>;

    /// `f32`, `f64`, or `i64` where the function takes integers. An integer division by zero is an error.
    fn binary(&self, out: &mut Array, function: Binary, a: Operand<'_>, b: Operand<'_>) -> Result<()>;

    /// [`binary`](Self::binary) with the result in place of `a`, if the back end can. Both are `f32`, and packed
    /// in one order.
    fn binary_in_place(&self, _a: &mut Array, _function: Binary, _b: &Array) -> bool {
        false
    }

    /// `out` holds `bool` and `a` holds `f32`, `f64` or `i64`.
    fn compare(&self, out: &mut Array, test: Comparison, a: &Array, b: Operand<'_>) -> Result<()>;

    /// `a` where `mask` is true and `b` elsewhere. Any type.
    fn select(&self, out: &mut Array, mask: &Array, a: Operand<'_>, b: Operand<'_>) -> Result<()>;
}

/// One side of an elementwise function. A scalar is converted to the type of the arrays beside it.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// An array.
    Array(&'a Array),
    /// The same number everywhere.
    Scalar(Scalar),
}

impl<'a> From<&'a Array> for Operand<'a> {
    fn from(array: &'a Array) -> Self {
        Self::Array(array)
    }
}

impl<'a> Operand<'a> {
    pub(crate) fn array(self) -> Option<&'a Array> {
        match self {
            Self::Array(array) => Some(array),
            Self::Scalar(_) => None,
        }
    }

    /// Whether it is an array that is [stored as bf16](Array::is_stored_as_bf16).
    fn is_bf16(self) -> bool {
        self.array().is_some_and(Array::is_stored_as_bf16)
    }

    /// [`prepared`](Self::prepared) for a kernel that reads bf16 too.
    fn prepared_as_stored(self, dims: &[usize], dtype: DType, slot: &'a mut Option<Array>) -> Result<Self> {
        self.prepared(dims, if self.is_bf16() { DType::Bf16 } else { dtype }, slot)
    }

    /// Converts and broadcasts an array, keeping the result in `slot`.
    fn prepared(self, dims: &[usize], dtype: DType, slot: &'a mut Option<Array>) -> Result<Self> {
        match self {
            Self::Array(array) if array.dims() != dims || array.dtype != dtype || self.is_bf16() => {
                Ok(Self::Array(slot.insert(array.cast(dtype)?.broadcast_to(dims)?)))
            }
            Self::Scalar(Scalar::Float(value)) if !dtype.is_float() => {
                ensure!(
                    value.fract() == 0.0,
                    "{value} is not an integer; `cast` the tensor to a float type first"
                );
                Ok(self)
            }
            _ => Ok(self),
        }
    }
}

/// The sizes that two shapes broadcast to: matched from the right, with missing axes and 1s broadcast.
pub fn broadcast_dims(a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims = Dims::from_slice(long);
    for (dim, &other) in dims.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*dim == other || *dim == 1 || other == 1, "cannot broadcast {a:?} with {b:?}");
        if *dim == 1 {
            *dim = other;
        }
    }
    Ok(dims)
}

/// The result's layout: the broadcast sizes, in the memory order of the first operand that has them all.
fn joint_layout(operands: &[Option<&Array>]) -> Result<Layout> {
    let mut arrays = operands.iter().flatten();
    let dims = arrays.clone().try_fold(Dims::new(), |dims, array| broadcast_dims(&dims, array.dims()))?;
    Ok(match arrays.find(|array| array.dims() == &dims[..] && !array.layout.is_broadcast()) {
        Some(lead) if !lead.is_contiguous() => Layout::ordered(&dims, &lead.memory_order()),
        _ => Layout::contiguous(&dims),
    })
}

/// The operand whose type and device the result takes.
fn typed_operand<'a>(a: Operand<'a>, b: Operand<'a>) -> Result<&'a Array> {
    match (a.array(), b.array()) {
        (Some(a), Some(b)) => alike(a, b).map(|()| a),
        (a, b) => a.or(b).ok_or_else(|| crate::Error::Invalid("one operand must be a tensor".into())),
    }
}

/// Applies `function` to each element.
pub fn unary(function: Unary, x: &Array) -> Result<Array> {
    ensure!(x.dtype.is_float(), "the input must hold a float type, not {}", x.dtype);
    let input = if x.dtype.is_half() { x.cast(DType::F32)? } else { x.stored() };
    let stays_bf16 = x.is_stored_as_bf16() && function.keeps_bf16();
    let stored = if stays_bf16 { DType::Bf16 } else { x.dtype.widened() };
    let mut out = input.allocate_alike_as(stored)?;
    if !out.is_empty() {
        on!(x.device()).unary(&mut out, function, &input)?;
    }
    if stays_bf16 { Ok(out.into_f32()) } else { out.into_type(x.dtype) }
}

/// Applies `function` to each pair of elements.
pub fn binary(function: Binary, a: Operand<'_>, b: Operand<'_>) -> Result<Array> {
    let lead = typed_operand(a, b)?;
    ensure!(
        lead.dtype.is_float() || function.takes_integers(),
        "the input must hold a float type, not {}",
        lead.dtype
    );
    let (wide, stays_bf16) = (lead.dtype.widened(), keeps_bf16(function, a, b));
    let stored = if stays_bf16 { DType::Bf16 } else { wide };
    let mut out = Array::allocate(joint_layout(&[a.array(), b.array()])?, stored, lead.device())?;
    let (mut a_slot, mut b_slot) = (None, None);
    let a = a.prepared_as_stored(out.dims(), wide, &mut a_slot)?;
    let b = b.prepared_as_stored(out.dims(), wide, &mut b_slot)?;
    if !out.is_empty() {
        on!(lead.device()).binary(&mut out, function, a, b)?;
    }
    if stays_bf16 { Ok(out.into_f32()) } else { out.into_type(lead.dtype) }
}

/// Whether the result is stored as bf16. An operand of `f32` promotes it, so a residual stream keeps its digits.
fn keeps_bf16(function: Binary, a: Operand<'_>, b: Operand<'_>) -> bool {
    use Binary::*;
    match function {
        Mul if a.array().is_none() || b.array().is_none() => a.is_bf16() || b.is_bf16(),
        Add | Sub | Mul | Minimum | Maximum => a.is_bf16() && b.is_bf16(),
        ReluGrad | GeluGrad | GeluTanhGrad | SigmoidGrad | TanhGrad | SiluGrad => b.is_bf16(),
        _ => false,
    }
}

/// [`binary`] for an `a` that is no longer needed, whose memory the result takes over where it can.
pub fn binary_over(function: Binary, mut a: Array, b: &Array) -> Result<Array> {
    alike(&a, b)?;
    let is_twin = a.dims() == b.dims() && a.strides() == b.strides() && a.layout.span() == a.len();
    let may_overwrite = is_twin && a.dtype == DType::F32 && a.is_writable() && !a.is_empty();
    if may_overwrite && on!(b.device()).binary_in_place(&mut a, function, b) {
        return Ok(a);
    }
    binary(function, (&a).into(), b.into())
}

/// Tests each pair of elements.
pub fn compare(test: Comparison, a: &Array, b: Operand<'_>) -> Result<Array> {
    let wide = typed_operand(a.into(), b)?.dtype.widened();
    let mut out = Array::allocate(joint_layout(&[Some(a), b.array()])?, DType::Bool, a.device())?;
    let mut slot = None;
    let (a, b) = (a.cast(wide)?.broadcast_to(out.dims())?, b.prepared(out.dims(), wide, &mut slot)?);
    if !out.is_empty() {
        on!(a.device()).compare(&mut out, test, &a, b)?;
    }
    Ok(out)
}

/// Takes `a` where `mask` is true and `b` elsewhere.
pub fn select(mask: &Array, a: Operand<'_>, b: Operand<'_>) -> Result<Array> {
    holds(mask, DType::Bool, "mask")?;
    let lead = typed_operand(a, b)?;
    same_device(lead, mask)?;
    if let (Operand::Scalar(value), _) | (_, Operand::Scalar(value)) = (a, b) {
        lead.dtype.check_holds(value)?;
    }
    let mut out =
        Array::allocate(joint_layout(&[a.array(), b.array(), Some(mask)])?, lead.dtype, lead.device())?;
    let (mut a_slot, mut b_slot) = (None, None);
    let a = a.prepared(out.dims(), lead.dtype, &mut a_slot)?;
    let b = b.prepared(out.dims(), lead.dtype, &mut b_slot)?;
    let mask = mask.broadcast_to(out.dims())?;
    if !out.is_empty() {
        on!(lead.device()).select(&mut out, &mask, a, b)?;
    }
    Ok(out)
}
