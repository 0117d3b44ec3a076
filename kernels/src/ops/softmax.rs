//! Softmax over the last axis, alone and fused with cross-entropy.

use super::{as_rows, companion, holds, same_device, shaped};
use crate::device::on;
use crate::{Array, DType, Result, ensure};

/// Matrices are contiguous `[rows, columns]` of `f32`, and `labels` contiguous `[rows]` of `u32`. On a GPU, `x`, or
/// the logits and their gradient, may be bf16.
pub(crate) trait Kernels {
    /// With `log`, the logarithm of the softmax. A row of nothing but minus infinity gives NaN.
    fn softmax(&self, y: &mut Array, x: &Array, log: bool) -> Result<()>;

    /// From the output `y`.
    fn softmax_grad(&self, dx: &mut Array, dy: &Array, y: &Array, log: bool) -> Result<()>;

    /// `losses` is `[rows]`. `stats` is `[rows, 2]`: each row's largest logit, and the logarithm of its sum of
    /// `exp(logit - largest)`. An ignored row's loss is 0; any other label past the end is [`bad_label`].
    fn cross_entropy(
        &self,
        losses: &mut Array,
        stats: &mut Array,
        logits: &Array,
        labels: Labels<'_>,
    ) -> Result<()>;

    /// `dlosses` is `[rows]` with a stride of 1 or 0. An ignored row gets zeros. Labels are only compared.
    fn cross_entropy_grad(
        &self,
        dlogits: &mut Array,
        dlosses: &Array,
        logits: &Array,
        stats: &Array,
        labels: Labels<'_>,
    ) -> Result<()>;
}

/// The right class of each row.
#[derive(Clone, Copy, Debug)]
pub struct Labels<'a> {
    /// One `u32` per row.
    pub classes: &'a Array,
    /// The value that marks a row to leave out.
    pub ignore: Option<u32>,
}

pub(crate) fn bad_label(label: u32, classes: usize) -> crate::Error {
    crate::Error::Invalid(format!("the label {label} is out of range for {classes} classes"))
}

/// The softmax of the last axis or, with `log`, its logarithm.
pub fn softmax(x: &Array, log: bool) -> Result<Array> {
    holds(x, DType::F32, "input")?;
    let rows = as_rows(&x.stored())?;
    let mut y = rows.allocate_alike_as(DType::F32)?;
    if !y.is_empty() {
        on!(x.device()).softmax(&mut y, &rows, log)?;
    }
    y.reshape(x.dims())
}

/// The gradient of [`softmax`], from its output `y`.
pub fn softmax_grad(dy: &Array, y: &Array, log: bool) -> Result<Array> {
    holds(y, DType::F32, "input")?;
    let (dy, rows) = (as_rows(&companion(dy, y, y.dims(), "gradient")?)?, as_rows(&y.widened()?)?);
    let mut dx = rows.allocate_alike()?;
    if !dx.is_empty() {
        on!(y.device()).softmax_grad(&mut dx, &dy, &rows, log)?;
    }
    dx.reshape(y.dims())
}

/// The logits as rows, and one label for each.
fn labelled_rows(logits: &Array, classes: &Array) -> Result<(Array, Array)> {
    holds(logits, DType::F32, "logits")?;
    holds(classes, DType::U32, "labels")?;
    same_device(logits, classes)?;
    let rows = as_rows(&logits.stored())?;
    ensure!(
        classes.dims() == &logits.dims()[..logits.rank() - 1],
        "the logits {:?} need one label per row, but the labels are {:?}",
        logits.dims(),
        classes.dims()
    );
    ensure!(classes.is_empty() || !rows.is_empty(), "the logits {:?} have no classes", logits.dims());
    Ok((rows, classes.contiguous()?.reshape(&[classes.len()])?))
}

/// The loss of each row of `[.., classes]`, and the statistics that [`cross_entropy_grad`] needs.
pub fn cross_entropy(logits: &Array, labels: Labels<'_>) -> Result<(Array, Array)> {
    let (rows, classes) = labelled_rows(logits, labels.classes)?;
    let mut losses = logits.allocate_beside(classes.dims(), DType::F32)?;
    let mut stats = logits.allocate_beside(&[classes.len(), 2], DType::F32)?;
    if !rows.is_empty() {
        on!(logits.device()).cross_entropy(
            &mut losses,
            &mut stats,
            &rows,
            Labels { classes: &classes, ..labels },
        )?;
    }
    Ok((losses.reshape(labels.classes.dims())?, stats))
}

/// The gradient of [`cross_entropy`] for the logits.
pub fn cross_entropy_grad(
    dlosses: &Array,
    logits: &Array,
    stats: &Array,
    labels: Labels<'_>,
) -> Result<Array> {
    let (rows, classes) = labelled_rows(logits, labels.classes)?;
    let stats = companion(stats, logits, &[classes.len(), 2], "statistics")?;
    super::alike(logits, dlosses)?;
    shaped(dlosses, labels.classes.dims(), "gradient")?;
    let dlosses = dlosses.as_widened()?.reshape(classes.dims())?;
    let dlosses = if dlosses.strides()[0] > 1 { dlosses.copy()? } else { dlosses };
    let mut dlogits = rows.allocate_alike()?;
    if !rows.is_empty() {
        let labels = Labels { classes: &classes, ..labels };
        on!(logits.device()).cross_entropy_grad(&mut dlogits, &dlosses, &rows, &stats, labels)?;
    }
    dlogits.into_f32().reshape(logits.dims())
}
