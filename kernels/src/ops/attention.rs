//! Scaled dot-product attention that never stores the matrix of scores.

use super::random::Key;
use super::reduce::{Reduction, reduce};
use super::{alike, companion, holds, ranked, same_device, shaped};
use crate::array::Layout;
use crate::device::on;
use crate::{Array, DType, Precision, Result, Scalar, ensure};

/// Queries, keys, values, the output and their gradients are `f32`, `[batch, heads, positions, width]`, with
/// any strides but that each row is packed. Query head `h` reads key head `h / (heads / key_heads)`. The
/// mask and the bias, which is `f32`, have the sizes `[batch, heads, queries, keys]` and any strides, 0 included.
///
/// `log_sums` is contiguous `[batch, heads, queries]`: the logarithm of each row's sum of `exp(score)`. A
/// row that may see no key has the output 0, a log sum of infinity, and passes on no gradient.
pub(crate) trait Kernels {
    /// Whether those arrays may all be bf16 instead, with rows that are 16-byte aligned.
    fn attention_takes_bf16(&self, _width: usize) -> bool {
        false
    }

    fn attention(&self, out: &mut Array, log_sums: &mut Array, inputs: Attention<'_>) -> Result<()>;

    /// `grads` are for queries, keys and values. They may be disjoint views of one fresh buffer, so they are
    /// written through pointers. Deterministic.
    fn attention_grad(
        &self,
        grads: &mut [Array; 3],
        backward: Backward<'_>,
        inputs: Attention<'_>,
    ) -> Result<()>;

    /// The gradient of a bias that had `dims`, with a term for each key, before it was broadcast. Where `dims` has 1,
    /// the result may have partial sums. Deterministic.
    fn attention_bias_grad(
        &self,
        dims: [usize; 4],
        backward: Backward<'_>,
        inputs: Attention<'_>,
    ) -> Result<Array>;
}

/// What the backward pass has besides the inputs.
#[derive(Clone, Copy)]
pub(crate) struct Backward<'a> {
    pub dout: &'a Array,
    pub out: &'a Array,
    pub log_sums: &'a Array,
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
    /// Added to the scaled scores. It broadcasts as the mask does, and minus infinity hides a key.
    pub bias: Option<&'a Array>,
    /// Whether query `i` sees only the keys up to `i + keys - queries`: the last query sees the last key.
    pub causal: bool,
    /// If given, query `i` sees only the keys that are fewer than this many positions from `i + keys - queries`.
    pub window: Option<usize>,
    /// The rate and the key with which [`dropout`](super::random::dropout) would be called on all the weights.
    pub dropout: Option<(f32, Key)>,
    /// The factor of each score.
    pub scale: f32,
    /// How exactly to multiply.
    pub precision: Precision,
}

/// `array` as a kernel takes it.
fn operand(array: &Array, dtype: DType) -> Result<Array> {
    let array = array.stored_as(dtype)?;
    let (dims, strides) = (array.dims(), array.strides());
    let is_aligned = || {
        array.layout.offset.is_multiple_of(8) && (0..3).all(|i| dims[i] == 1 || strides[i].is_multiple_of(8))
    };
    if (dims[3] == 1 || strides[3] == 1) && (dtype == DType::F32 || is_aligned()) {
        return Ok(array);
    }
    let mut packed = array.allocate_beside(dims, dtype)?;
    packed.assign(&array)?;
    Ok(packed)
}

/// Allocates `[batch, heads, positions, width]` with the heads inside the positions, so merging them is free.
fn allocate_heads(dims: &[usize], beside: &Array) -> Result<Array> {
    Array::allocate(Layout::ordered(dims, &[0, 2, 1, 3]), beside.dtype, beside.device())
}

impl<'a> Attention<'a> {
    /// Every query sees every key, with the scale 1 and in `f32`.
    pub fn new(queries: &'a Array, keys: &'a Array, values: &'a Array) -> Self {
        let (mask, bias, window, dropout) = (None, None, None, None);
        Self {
            queries,
            keys,
            values,
            mask,
            bias,
            causal: false,
            window,
            dropout,
            scale: 1.0,
            precision: Precision::F32,
        }
    }

    /// The least and the most `key - query` of the pairs that `causal` and `window` leave visible.
    pub fn offsets(&self) -> [isize; 2] {
        let (queries, keys) = (self.queries.dims()[2], self.keys.dims()[2]);
        let longest = queries.max(keys);
        let reach = self.window.map_or(longest, |window| window.min(longest)) as isize - 1;
        let own = keys as isize - queries as isize;
        [own - reach, if self.causal { own } else { own + reach }]
    }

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
        if let Some(bias) = self.bias {
            alike(self.queries, bias)?;
        }
        ensure!(self.window != Some(0), "a window must hold at least one position");
        let rate = self.dropout.map_or(0.0, |(rate, _)| rate);
        ensure!((0.0..=1.0).contains(&rate), "the rate of dropout must lie between 0 and 1, but is {rate}");
        Ok(())
    }

    /// The type in which the kernel gets its operands.
    fn operand_type(&self) -> DType {
        // Rounding a long cache would cost more than a few queries' attention to it.
        const FEW_QUERIES: usize = 16;
        let (q, device) = (self.queries.dims(), self.queries.device());
        let is_decoding = q[2] <= FEW_QUERIES && q[2] < self.keys.dims()[2] && !self.keys.is_stored_as_bf16();
        let takes_bf16 =
            device.stores_bf16(self.precision) && !is_decoding && on!(device).attention_takes_bf16(q[3]);
        if takes_bf16 { DType::Bf16 } else { DType::F32 }
    }

    fn prepared<T>(self, run: impl FnOnce(Attention<'_>) -> Result<T>) -> Result<T> {
        self.check()?;
        holds(self.queries, DType::F32, "queries")?;
        shaped(self.values, self.keys.dims(), "values")?;
        let (q, k, dtype) = (self.queries.dims(), self.keys.dims(), self.operand_type());
        let for_pairs = |array: &Array| array.widened()?.broadcast_to(&[q[0], q[1], q[2], k[2]]);
        let (mask, bias) = (self.mask.map(for_pairs).transpose()?, self.bias.map(for_pairs).transpose()?);
        let factor = |array| operand(array, dtype)?.into_factor(self.precision);
        let (queries, keys, values) = (&factor(self.queries)?, &factor(self.keys)?, &factor(self.values)?);
        run(Attention { queries, keys, values, mask: mask.as_ref(), bias: bias.as_ref(), ..self })
    }

    /// For inputs that are prepared, calls `run` with the rest prepared too, unless there are no scores.
    fn backward(&self, given: Backward<'_>, run: &mut dyn FnMut(Backward<'_>) -> Result<()>) -> Result<()> {
        let (queries, dtype) = (&self.queries.clone().into_f32(), self.queries.dtype);
        for (array, role) in [(given.dout, "gradient"), (given.out, "output")] {
            alike(queries, array)?;
            shaped(array, queries.dims(), role)?;
        }
        let log_sums = &companion(given.log_sums, queries, &queries.dims()[..3], "log sums")?;
        if self.has_no_scores() {
            return Ok(());
        }
        let dout = &operand(given.dout, dtype)?.into_factor(self.precision)?;
        run(Backward { dout, out: &operand(given.out, dtype)?, log_sums })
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
            let out = out.filled(Scalar::Int(0))?.into_f32();
            return Ok((out, log_sums.filled(Scalar::Float(f64::INFINITY))?));
        }
        on!(queries.device()).attention(&mut out, &mut log_sums, inputs)?;
        Ok((out.into_f32(), log_sums))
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
        write_grads(&mut grads, Backward { dout, out, log_sums }, inputs)?;
        Ok(grads.map(Array::into_f32))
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
            return Ok(joined.filled(Scalar::Int(0))?.into_f32());
        }
        write_grads(&mut grads, Backward { dout, out, log_sums }, inputs)?;
        Ok(joined.into_f32())
    })
}

fn write_grads(grads: &mut [Array; 3], given: Backward<'_>, inputs: Attention<'_>) -> Result<()> {
    inputs
        .backward(given, &mut |backward| on!(inputs.queries.device()).attention_grad(grads, backward, inputs))
}

/// The gradient for the bias, in its own shape.
pub fn attention_bias_grad(
    dout: &Array,
    out: &Array,
    log_sums: &Array,
    inputs: Attention<'_>,
) -> Result<Array> {
    let own = inputs.bias.map_or(&[][..], Array::dims);
    inputs.prepared(|inputs| {
        let dims = std::array::from_fn(|axis| (own.len() + axis).checked_sub(4).map_or(1, |axis| own[axis]));
        let (mut sums, device) = (None, inputs.queries.device());
        inputs.backward(Backward { dout, out, log_sums }, &mut |backward| {
            // A term that all keys share does not change the softmax.
            if dims[3] > 1 {
                sums = Some(on!(device).attention_bias_grad(dims, backward, inputs)?);
            }
            Ok(())
        })?;
        let Some(sums) = sums else { return Array::full(own, Scalar::Int(0), DType::F32, device) };
        let partial: Vec<_> = (0..3).filter(|&axis| dims[axis] == 1).collect();
        reduce(Reduction::Sum, &sums, &partial)?.reshape(own)
    })
}
