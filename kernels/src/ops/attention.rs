//! Scaled dot-product attention that never stores the matrix of scores.

use super::{alike, companion, holds, ranked, same_device, shaped};
use crate::array::Layout;
use crate::device::on;
use crate::{Array, DType, Precision, Result, Scalar, ensure};

/// Queries, keys, values, the output and their gradients are `f32`, `[batch, heads, positions, width]`, with
/// any strides but that each row is packed. Query head `h` reads key head `h / (heads / key_heads)`. The
/// mask has the sizes `[batch, heads, queries, keys]` and any strides, 0 included.
///
/// `log_sums` is contiguous `[batch, heads, queries]`: the logarithm of each row's sum of `exp(score)`. A
/// row that may see no key has the output 0, a log sum of infinity, and passes on no gradient.
pub(crate) trait Kernels {
    fn attention(&self, out: &mut Array, log_sums: &mut Array, inputs: Attention<'_>) -> Result<()>;

    /// `grads` are for queries, keys and values. They may be disjoint views of one fresh buffer, so they are
    /// written through pointers. Deterministic.
    fn attention_grad(
        &self,
        grads: &mut [Array; 3],
        dout: &Array,
        out: &Array,
        log_sums: &Array,
        inputs: Attention<'_>,
    ) -> Result<()>;
}

/// The inputs and settings of attention.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// `[batch, heads, queries, width]`.
    pub queries: &'a Array,
    /// `[batch, key_heads, keys, width]`, where `key_heads` divides `heads`.
    pub keys: &'a Array,
    /// The sizes of the keys.
    pub values: &'a Array,
    /// True where a query may see a key. It broadcasts to `[batch, heads, queries, keys]`.
    pub mask: Option<&'a Array>,
    /// Whether query `i` sees only the keys up to `i + keys - queries`: the last query sees the last key.
    pub causal: bool,
    /// The factor of each score.
    pub scale: f32,
    /// How exactly to multiply.
    pub precision: Precision,
}

fn with_packed_rows(array: &Array) -> Result<Array> {
    let array = array.widened()?;
    if array.dims()[3] == 1 || array.strides()[3] == 1 { Ok(array) } else { array.contiguous() }
}

/// Allocates `[batch, heads, positions, width]` with the heads inside the positions, so merging them is free.
fn allocate_heads(dims: &[usize], beside: &Array) -> Result<Array> {
    Array::allocate(Layout::ordered(dims, &[0, 2, 1, 3]), DType::F32, beside.device())
}

impl Attention<'_> {
    /// Refuses inputs that do not fit one another.
    pub fn check(&self) -> Result<()> {
        let [batch, heads, _, width] = ranked(self.queries, "queries")?;
        let [key_batch, key_heads, _, key_width] = ranked(self.keys, "keys")?;
        ensure!(
            (batch, width) == (key_batch, key_width) && key_heads > 0 && heads % key_heads == 0,
            "the queries {:?} and the keys {:?} must agree in batch and width, and the keys' heads must divide the queries'",
            self.queries.dims(),
            self.keys.dims()
        );
        alike(self.queries, self.keys)?;
        alike(self.queries, self.values)?;
        if let Some(mask) = self.mask {
            holds(mask, DType::Bool, "mask")?;
            same_device(self.queries, mask)?;
        }
        Ok(())
    }

    fn prepared<T>(self, run: impl FnOnce(Attention<'_>) -> Result<T>) -> Result<T> {
        self.check()?;
        holds(self.queries, DType::F32, "queries")?;
        shaped(self.values, self.keys.dims(), "values")?;
        let (q, k) = (self.queries.dims(), self.keys.dims());
        let mask = self.mask.map(|mask| mask.broadcast_to(&[q[0], q[1], q[2], k[2]])).transpose()?;
        let factor = |operand| with_packed_rows(operand)?.into_factor(self.precision);
        let (queries, keys, values) = (&factor(self.queries)?, &factor(self.keys)?, &factor(self.values)?);
        run(Attention { queries, keys, values, mask: mask.as_ref(), ..self })
    }

    fn has_no_scores(&self) -> bool {
        self.queries.is_empty() || self.keys.is_empty()
    }
}

/// The mixed values, and the log sums that [`attention_grad`] needs.
pub fn attention(inputs: Attention<'_>) -> Result<(Array, Array)> {
    inputs.prepared(|inputs| {
        let queries = inputs.queries;
        let mut out = allocate_heads(queries.dims(), queries)?;
        let mut log_sums = queries.allocate_beside(&queries.dims()[..3], DType::F32)?;
        if inputs.has_no_scores() {
            return Ok((out.filled(Scalar::Int(0))?, log_sums.filled(Scalar::Float(f64::INFINITY))?));
        }
        on!(queries.device()).attention(&mut out, &mut log_sums, inputs)?;
        Ok((out, log_sums))
    })
}

/// The gradients for queries, keys and values.
pub fn attention_grad(
    dout: &Array,
    out: &Array,
    log_sums: &Array,
    inputs: Attention<'_>,
) -> Result<[Array; 3]> {
    inputs.prepared(|inputs| {
        let allocate = |like: &Array| allocate_heads(like.dims(), like);
        let mut grads = [allocate(inputs.queries)?, allocate(inputs.keys)?, allocate(inputs.values)?];
        if inputs.has_no_scores() {
            grads.iter_mut().try_for_each(|grad| grad.fill(Scalar::Int(0)))?;
        }
        write_grads(&mut grads, dout, out, log_sums, inputs)?;
        Ok(grads)
    })
}

/// [`attention_grad`] for as many keys as queries, joined along the heads as one projection made them.
pub fn joined_attention_grad(
    dout: &Array,
    out: &Array,
    log_sums: &Array,
    inputs: Attention<'_>,
) -> Result<Array> {
    inputs.prepared(|inputs| {
        let (q, k) = (inputs.queries.dims(), inputs.keys.dims());
        ensure!(q[2] == k[2], "the queries {q:?} and the keys {k:?} must have as many positions");
        let joined = allocate_heads(&[q[0], q[1] + 2 * k[1], q[2], q[3]], inputs.queries)?;
        let mut grads =
            [joined.narrow(1, 0, q[1])?, joined.narrow(1, q[1], k[1])?, joined.narrow(1, q[1] + k[1], k[1])?];
        if inputs.has_no_scores() {
            drop(grads);
            return joined.filled(Scalar::Int(0));
        }
        write_grads(&mut grads, dout, out, log_sums, inputs)?;
        Ok(joined)
    })
}

fn write_grads(
    grads: &mut [Array; 3],
    dout: &Array,
    out: &Array,
    log_sums: &Array,
    inputs: Attention<'_>,
) -> Result<()> {
    let queries = inputs.queries;
    for (array, role) in [(dout, "gradient"), (out, "output")] {
        alike(queries, array)?;
        shaped(array, queries.dims(), role)?;
    }
    let log_sums = companion(log_sums, queries, &queries.dims()[..3], "log sums")?;
    if inputs.has_no_scores() {
        return Ok(());
    }
    on!(queries.device()).attention_grad(
        grads,
        &with_packed_rows(dout)?.into_factor(inputs.precision)?,
        &with_packed_rows(out)?,
        &log_sums,
        inputs,
    )
}
