//! Scaled dot-product attention.

use omega_kernels::ops::attention::{self, Attention};
use omega_kernels::ops::random::Key;
use omega_kernels::{Array, DType, Precision};

use crate::error::OrPanic;
use crate::shape::{Extent, StretchTo, check_broadcast};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::{DynTensor, Float, Tensor};

/// The settings of attention. The default lets every query see every key.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct AttentionOptions {
    causal: bool,
    scale: Option<f32>,
    dropout: Option<(f32, Key)>,
}

impl AttentionOptions {
    /// Every query sees every key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether no query sees a later position. With more keys than queries, as from a cache, the last query
    /// stands at the last key.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// The factor of each score, in place of one over the root of the width.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Dropout on the weights. It makes the whole matrix of scores, so memory grows with the length squared.
    pub fn dropout(self, rate: f32, key: Key) -> Self {
        Self { dropout: (rate != 0.0).then_some((rate, key)), ..self }
    }

    fn for_kernel<'a>(
        &self,
        [queries, keys, values]: &'a [Array; 3],
        mask: Option<&'a Array>,
        precision: Precision,
    ) -> Attention<'a> {
        let scale = self.scale.unwrap_or_else(|| {
            (queries.dims().last().map_or(1, |&width| width.max(1)) as f32).sqrt().recip()
        });
        Attention { mask, causal: self.causal, scale, precision, ..Attention::new(queries, keys, values) }
    }

    /// Attention in ordinary ops, for what the kernel does not do.
    #[track_caller]
    fn plain(&self, [queries, keys, values]: [&DynTensor; 3], mask: Option<&DynTensor>) -> DynTensor {
        let arrays = [queries, keys, values].map(|tensor| tensor.array.clone());
        let checked = self.for_kernel(&arrays, mask.map(|mask| &mask.array), Precision::F32);
        checked.check().or_panic("attention");
        let (group, rows, columns) =
            (queries.raw_size(1) / keys.raw_size(1), queries.raw_size(2), keys.raw_size(2));
        let [mut keys, mut values] = [keys, values].map(|tensor| tensor.repeat_interleave(1, group));
        if let Some(mask) = mask {
            // A weight of zero would not hide a NaN in the padding.
            let mask = (mask.rank()..2).fold(mask.clone(), |mask, _| mask.unsqueeze(0));
            let is_padding = mask.cast(DType::U32).sum_keep(mask.rank() - 2).eq(0).transpose();
            [keys, values] = [keys, values].map(|tensor| tensor.masked_fill(&is_padding, 0.0));
        }
        let scores = queries.matmul(&keys.transpose()) * checked.scale;
        let diagonal = if self.causal { columns as i64 - rows as i64 } else { i64::MAX };
        let mut hidden = DynTensor::lower_triangle(rows, columns, diagonal, scores.device()).not();
        if let Some(mask) = mask {
            hidden = hidden.or(&mask.not());
        }
        // A row that sees nothing stays finite through the softmax, and is zeroed after it.
        let blind = hidden.not().cast(DType::U32).sum_keep(hidden.rank() - 1).eq(0);
        let scores = scores.masked_fill(&hidden, f64::NEG_INFINITY).masked_fill(&blind, 0.0);
        let weights = scores.softmax(3).masked_fill(&blind, 0.0);
        let weights = self.dropout.map_or(weights.clone(), |(rate, key)| weights.dropout(rate, key));
        weights.matmul(&values)
    }

    fn needs_plain(&self, queries: &DynTensor) -> bool {
        self.dropout.is_some() || queries.dtype() != DType::F32
    }
}

/// The inputs are the queries, the keys, the values and the mask.
#[derive(Debug)]
struct Attend {
    options: AttentionOptions,
    /// If there, input 0 holds all three side by side, with this many heads each. Their gradient is then written
    /// as one tensor too.
    joined: Option<[usize; 3]>,
}

impl Attend {
    fn parts<'a>(&self, input: impl Fn(usize) -> Option<&'a Array>) -> KernelResult<[Array; 3]> {
        let given = |i| input(i).expect("the op's own method passes this input");
        let Some([queries, keys, values]) = self.joined else {
            return Ok([0, 1, 2].map(|i| given(i).clone()));
        };
        let part = |start, len| given(0).narrow(1, start, len);
        Ok([part(0, queries)?, part(queries, keys)?, part(queries + keys, values)?])
    }
}

impl Op for Attend {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(
            OpKind::Attention { causal: self.options.causal, joined: self.joined }
                .with(self.options.scale.map(Into::into)),
        )
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let parts = self.parts(|i| pass.optional(i))?;
        let (out, log_sums) =
            attention::attention(self.options.for_kernel(&parts, pass.optional(3), pass.precision()))?;
        pass.save_inputs();
        pass.save_output();
        pass.save_extra(&log_sums);
        Ok(out)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        if pass.is_recorded() {
            return pass.through(grad, |inputs| match self.joined {
                Some(heads) => {
                    inputs.required(0).plain_joined_attention(heads, inputs.optional(3), self.options)
                }
                None => self.options.plain([0, 1, 2].map(|i| inputs.required(i)), inputs.optional(3)),
            });
        }
        let (parts, out) = (self.parts(|i| pass.array(i))?, pass.output().array);
        let inputs = self.options.for_kernel(&parts, pass.array(3), pass.precision());
        if self.joined.is_some() {
            pass.give_array(0, attention::joined_attention_grad(&grad.array, &out, pass.extra(), inputs)?);
        } else {
            let grads = attention::attention_grad(&grad.array, &out, pass.extra(), inputs)?;
            grads.into_iter().enumerate().for_each(|(i, grad)| pass.give_array(i, grad));
        }
        Ok(())
    }
}

impl DynTensor {
    /// Mixes `values` by how well `keys` match these queries. All are `[batch, heads, positions, width]`, and
    /// keys and values may have fewer heads, each shared by a group of the queries'.
    ///
    /// `mask` is true where a query may see a key, and broadcasts to `[batch, heads, queries, keys]`. A query
    /// that may see no key gives zeros.
    #[must_use]
    #[track_caller]
    pub fn attention(
        &self,
        keys: &Self,
        values: &Self,
        mask: Option<&Self>,
        options: AttentionOptions,
    ) -> Self {
        let (key_dims, value_dims) = (keys.ranked::<4>("attention"), values.ranked::<4>("attention"));
        assert!(
            key_dims[..3] == value_dims[..3],
            "attention: the keys {key_dims:?} and the values {value_dims:?} may differ only in width"
        );
        if options.needs_plain(self) || key_dims != value_dims {
            return options.plain([self, keys, values], mask);
        }
        apply(Attend { options, joined: None }, &[Some(self), Some(keys), Some(values), mask])
    }

    /// [`attention`](Self::attention) on the output of one projection: `[batch, seq, width]`, where the last
    /// axis holds `heads` of queries, then `key_heads` of keys and as many of values. Gives the merged heads.
    #[must_use]
    #[track_caller]
    pub fn self_attention(
        &self,
        heads: usize,
        key_heads: usize,
        mask: Option<&Self>,
        options: AttentionOptions,
    ) -> Self {
        let [_, _, width] = self.ranked("self_attention");
        assert!(
            key_heads > 0 && width.is_multiple_of(heads + 2 * key_heads),
            "self_attention: cannot split {:?} into {heads} heads of queries and {key_heads} each of keys and values",
            self.raw_dims()
        );
        let (split, joined) = (self.split_heads(heads + 2 * key_heads), [heads, key_heads, key_heads]);
        if options.needs_plain(self) {
            return split.plain_joined_attention(joined, mask, options).merge_heads();
        }
        apply(Attend { options, joined: Some(joined) }, &[Some(&split), None, None, mask]).merge_heads()
    }

    #[track_caller]
    fn plain_joined_attention(
        &self,
        heads: [usize; 3],
        mask: Option<&Self>,
        options: AttentionOptions,
    ) -> Self {
        let parts = self.split(1, &heads);
        options.plain([&parts[0], &parts[1], &parts[2]], mask)
    }
}

impl<B: Extent, Heads: Extent, Queries: Extent, Width: Extent, E: Float>
    Tensor<(B, Heads, Queries, Width), E>
{
    /// Mixes `values` by how well `keys` match these queries, without storing the scores. Keys and values may
    /// have fewer heads, each shared by a group of the queries'.
    #[track_caller]
    pub fn attention<KeyHeads: Extent, Keys: Extent, Out: Extent>(
        &self,
        keys: &Tensor<(B, KeyHeads, Keys, Width), E>,
        values: &Tensor<(B, KeyHeads, Keys, Out), E>,
        options: AttentionOptions,
    ) -> Tensor<(B, Heads, Queries, Out), E> {
        Tensor::wrap(self.inner.attention(&keys.inner, &values.inner, None, options))
    }

    /// [`attention`](Self::attention) in which a query sees only the keys where `mask` is true. One that sees
    /// none gives zeros.
    #[track_caller]
    pub fn masked_attention<KeyHeads: Extent, Keys: Extent, Out: Extent, Mask>(
        &self,
        keys: &Tensor<(B, KeyHeads, Keys, Width), E>,
        values: &Tensor<(B, KeyHeads, Keys, Out), E>,
        mask: &Tensor<Mask, bool>,
        options: AttentionOptions,
    ) -> Tensor<(B, Heads, Queries, Out), E>
    where
        Mask: StretchTo<(B, Heads, Queries, Keys)>,
    {
        let scores = [self.raw_dims()[0], self.raw_dims()[1], self.raw_dims()[2], keys.raw_dims()[2]];
        check_broadcast::<(B, Heads, Queries, Keys), Mask>("attention", &scores, mask.raw_dims());
        Tensor::wrap(self.inner.attention(&keys.inner, &values.inner, Some(&mask.inner), options))
    }
}
