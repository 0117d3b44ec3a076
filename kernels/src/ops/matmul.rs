//! Matrix products, and their fused epilogue.

use super::elementwise::broadcast_dims;
use super::reduce::{Reduction, reduce};
use super::{alike, holds, optional_companion, ranked, same_device, shaped, twin};
use crate::array::Layout;
use crate::device::on;
use crate::{Array, DType, Device, Dims, Precision, Result, Scalar, ensure};
use std::borrow::Cow;

/// An epilogue's arrays are packed `f32`: `scale` and `bias` have one value for each position of the
/// output's innermost axis in memory, and `residual` has the output's layout and type.
pub(crate) trait Kernels {
    /// `a` is `[batch, m, k]`, `b` is `[batch, k, n]` and `out` contiguous `[batch, m, n]`, of `f32` or,
    /// with no epilogue, `f64`. Each operand has a [`matrix_form`], and any batch stride, 0 included.
    ///
    /// If `a` is `f32`, `b` may be a weight of 16 bits. On a GPU, both may be bf16, and then `out` may be too. The sums
    /// stay `f32`.
    fn matmul(
        &self,
        out: &mut Array,
        a: &Array,
        b: &Array,
        epilogue: Epilogue<'_>,
        precision: Precision,
    ) -> Result<()>;

    /// The product of one pair of bf16 matrices, as `[m, n]` of `f32`, and the sum of each of `a`'s rows, if the back
    /// end can make both in one pass.
    fn matmul_and_row_sums(&self, _a: &Array, _b: &Array) -> Result<Option<[Array; 2]>> {
        Ok(None)
    }

    /// The epilogue alone. `x` and `out` share a packed layout with `channels` innermost. On a GPU, either may
    /// be bf16.
    fn finish(&self, out: &mut Array, x: &Array, channels: usize, epilogue: Epilogue<'_>) -> Result<()>;
}

/// Turns a product `y` into `relu(y * scale + bias + residual)`, with each part optional.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One factor per column or channel.
    pub scale: Option<&'a Array>,
    /// One term per column or channel.
    pub bias: Option<&'a Array>,
    /// One term per element.
    pub residual: Option<&'a Array>,
    /// Whether negative results become 0. NaN stays NaN.
    pub relu: bool,
    /// Whether the result keeps all of its digits in mixed precision, as a weight's gradient should.
    pub keeps_f32: bool,
}

impl Epilogue<'_> {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.scale.is_none() && self.bias.is_none() && self.residual.is_none() && !self.relu
    }

    /// Fresh storage for the `f32` result. A residual of `f32` promotes it.
    pub(super) fn allocate(&self, layout: Layout, device: Device, precision: Precision) -> Result<Array> {
        let is_promoted =
            self.keeps_f32 || self.residual.is_some_and(|residual| !residual.is_stored_as_bf16());
        let stored = if is_promoted { DType::F32 } else { device.storage_type(precision) };
        Ok(Array::allocate(layout, stored, device)?.into_f32())
    }

    /// Checks the arrays against `out`, and calls `run` with them in the form that back ends take.
    pub(super) fn prepared(
        &self,
        out: &mut Array,
        channels: usize,
        run: impl FnOnce(&mut Array, Epilogue<'_>) -> Result<()>,
    ) -> Result<()> {
        if !self.is_empty() {
            holds(out, DType::F32, "input")?;
        }
        let scale = optional_companion(self.scale, out, &[channels], "scale")?;
        let bias = optional_companion(self.bias, out, &[channels], "bias")?;
        let residual = self.residual.map(|residual| twin(residual, out, "residual")).transpose()?;
        if out.is_empty() {
            return Ok(());
        }
        let (scale, bias, residual) = (scale.as_ref(), bias.as_ref(), residual.as_ref());
        let dtype = std::mem::replace(&mut out.dtype, out.stored);
        let outcome = run(out, Epilogue { scale, bias, residual, ..*self });
        out.dtype = dtype;
        outcome
    }

    /// Completes a product whose sums have no terms.
    pub(super) fn finish_zeros(self, out: &mut Array, channels: usize) -> Result<()> {
        if self.is_empty() {
            return out.fill(Scalar::Int(0));
        }
        let zeros = out.full_like(Scalar::Int(0))?;
        on!(out.device()).finish(out, &zeros, channels, self)
    }
}

/// How the last two axes of an array lie in memory, as BLAS would describe them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MatrixForm {
    /// Rows are packed, and this many elements apart: at least a row's length.
    Rows(usize),
    /// Columns are packed, and this many elements apart: at least a column's length.
    Columns(usize),
}

pub(crate) fn matrix_form(array: &Array) -> Option<MatrixForm> {
    let (&[rows, columns], &[row_stride, column_stride]) =
        (array.dims().last_chunk()?, array.strides().last_chunk()?);
    let pitch = |count: usize, stride: usize, len: usize, step: usize| {
        let stride = if count == 1 { len } else { stride };
        ((len == 1 || step == 1) && stride >= len).then_some(stride)
    };
    let by_rows = pitch(rows, row_stride, columns, column_stride).map(MatrixForm::Rows);
    by_rows.or_else(|| pitch(columns, column_stride, rows, row_stride).map(MatrixForm::Columns))
}

fn as_matrices(array: &Array, dims: [usize; 3]) -> Result<Array> {
    let matrices = array.reshape(&dims)?;
    if matrix_form(&matrices).is_some() { Ok(matrices) } else { matrices.contiguous() }
}

/// Multiplies `[.., m, k]` by `[.., k, n]`. The leading axes broadcast.
pub fn matmul(a: &Array, b: &Array, epilogue: Epilogue<'_>, precision: Precision) -> Result<Array> {
    alike(a, b)?;
    ensure!(a.dtype.is_float(), "the input must hold a float type, not {}", a.dtype);
    if a.dtype == DType::Bf16 && a.device().stores_bf16(Precision::Bf16) {
        return product(&a.clone().into_f32(), b, epilogue, Precision::Bf16)?.cast(a.dtype);
    }
    if a.dtype.is_half() {
        return product(&a.cast(DType::F32)?, b, epilogue, precision)?.cast(a.dtype);
    }
    product(a, b, epilogue, precision)
}

/// [`matmul`] by a weight as it is stored. One of 16 bits gives the result of its `f32` value, with no lasting copy.
/// For a quantised one, the CPU rounds `a` to 8 bits, unless the sums run over the weight's rows.
pub fn matmul_by_weight(
    a: &Array,
    weight: &Array,
    epilogue: Epilogue<'_>,
    precision: Precision,
) -> Result<Array> {
    if a.dtype == DType::F32 && weight.dtype == DType::Quantized {
        return super::quantized::product(a, weight, epilogue, precision);
    }
    if a.dtype != DType::F32 || !weight.dtype.is_half() {
        return matmul(a, weight, epilogue, precision);
    }
    same_device(a, weight)?;
    // For the few rows of decoding, a GPU reads f16 faster than it could convert it to bf16.
    let reads_f16 = weight.dtype == DType::F16 && !a.device().is_cpu() && a.len() <= 4 * weight.dims()[0];
    let precision = if reads_f16 { precision.min(Precision::Tf32) } else { precision };
    product(a, weight, epilogue, precision)
}

/// The gradients of a linear layer's weight and bias, from `dy`, `[rows, out]`, and `x`, `[rows, in]`.
pub fn linear_grads(dy: &Array, x: &Array, precision: Precision) -> Result<[Array; 2]> {
    alike(dy, x)?;
    let ([rows, outs], [_, ins]) = (ranked(dy, "gradient")?, ranked(x, "input")?);
    shaped(x, &[rows, ins], "input")?;
    let columns = dy.transpose(0, 1)?;
    if dy.dtype == DType::F32 && !dy.is_empty() && !x.is_empty() && dy.device().stores_bf16(precision) {
        let (a, b) =
            (as_matrices(&columns.rounded()?, [1, outs, rows])?, as_matrices(&x.rounded()?, [1, rows, ins])?);
        if let Some(both) = on!(dy.device()).matmul_and_row_sums(&a, &b)? {
            return Ok(both);
        }
    }
    let weight = matmul(&columns, x, Epilogue { keeps_f32: true, ..Epilogue::default() }, precision)?;
    Ok([weight, reduce(Reduction::Sum, dy, &[0])?.reshape(&[outs])?])
}

fn product(a: &Array, b: &Array, epilogue: Epilogue<'_>, precision: Precision) -> Result<Array> {
    let refuse = |rule: &str| {
        crate::Error::Invalid(format!("cannot multiply {:?} by {:?}: {rule}", a.dims(), b.dims()))
    };
    let (Some((a_batch, &[m, k])), Some((b_batch, &[b_rows, n]))) =
        (a.dims().split_last_chunk(), b.dims().split_last_chunk())
    else {
        return Err(refuse("each side needs at least two axes"));
    };
    if k != b_rows {
        return Err(refuse(&format!("the left side has {k} columns but the right side has {b_rows} rows")));
    }
    let batch = broadcast_dims(a_batch, b_batch).map_err(|_| refuse("the leading axes differ"))?;
    let with_batch = |rows, columns| batch.iter().copied().chain([rows, columns]).collect::<Dims>();
    let layout = Layout::contiguous(&with_batch(m, n));
    let mut out = match a.dtype {
        DType::F32 => epilogue.allocate(layout, a.device(), precision)?,
        other => Array::allocate(layout, other, a.device())?,
    };
    let rounds = a.dtype == DType::F32 && a.device().stores_bf16(precision);
    let factor = |side| if rounds { Array::rounded(side).map(Cow::Owned) } else { Array::as_widened(side) };
    let (a, b) = (&*factor(a)?, &*factor(b)?);
    epilogue.prepared(&mut out, n, |out, epilogue| {
        if k == 0 {
            return epilogue.finish_zeros(out, n);
        }
        let count: usize = batch.iter().product();
        // One right side for all: the batch is just more rows.
        let (a, b) = if b.len() == k * n {
            (as_matrices(a, [1, count * m, k])?, as_matrices(b, [1, k, n])?)
        } else {
            let (a, b) = (a.broadcast_to(&with_batch(m, k))?, b.broadcast_to(&with_batch(k, n))?);
            (as_matrices(&a, [count, m, k])?, as_matrices(&b, [count, k, n])?)
        };
        let shaped = std::mem::replace(&mut out.layout, Layout::contiguous(&[a.dims()[0], a.dims()[1], n]));
        let outcome = on!(a.device()).matmul(out, &a, &b, epilogue, precision);
        out.layout = shaped;
        outcome
    })?;
    Ok(out)
}

/// Applies `epilogue` to `[batch, channels, ..]`, with `scale` and `bias` along axis 1.
pub fn finish_channels(x: &Array, epilogue: Epilogue<'_>) -> Result<Array> {
    holds(x, DType::F32, "input")?;
    let precision = if x.is_stored_as_bf16() { Precision::Bf16 } else { Precision::F32 };
    let x = x.stored().channels_last()?;
    let layout = Layout::ordered(x.dims(), &x.memory_order());
    let (mut out, channels) = (epilogue.allocate(layout, x.device(), precision)?, x.dims()[1]);
    epilogue
        .prepared(&mut out, channels, |out, epilogue| on!(x.device()).finish(out, &x, channels, epilogue))?;
    Ok(out)
}
