//! Scaled dot-product attention.

mod plain;

use omega_kernels::ops::attention::{self, Attention};
use omega_kernels::ops::random::Key;
use omega_kernels::{Array, DType, Precision};

use crate::shape::{Extent, StretchTo, check_broadcast};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::{DynTensor, Float, Tensor};

/// The settings of attention. The default lets every query see every key.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct AttentionOptions {
    causal: bool,
    window: Option<usize>,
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

    /// A sliding window: a query sees only the keys that are fewer than `size` positions away. With
    /// [`causal`](Self::causal), those are its own and the `size - 1` before it. Time then grows with the length
    /// times the window.
    pub fn sliding_window(self, size: impl Into<Option<usize>>) -> Self {
        Self { window: size.into(), ..self }
    }

    /// The factor of each score, in place of one over the root of the width.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Dropout on the weights. It drops those that [`DynTensor::dropout`] would, without storing them.
    pub fn dropout(self, rate: f32, key: Key) -> Self {
        Self { dropout: (rate != 0.0).then_some((rate, key)), ..self }
    }

    fn for_kernel<'a>(
        &self,
        [queries, keys, values]: &'a [Array; 3],
        [mask, bias]: [Option<&'a Array>; 2],
        precision: Precision,
    ) -> Attention<'a> {
        let scale = self.scale.unwrap_or_else(|| {
            (queries.dims().last().map_or(1, |&width| width.max(1)) as f32).sqrt().recip()
        });
        let Self { causal, window, dropout, .. } = *self;
        Attention { queries, keys, values, mask, bias, causal, window, dropout, scale, precision }
    }

    /// The window, as a number that can be added to positions.
    fn reach(&self) -> Option<i64> {
        self.window.map(|window| (window as u64).min(1 << 60) as i64)
    }
}

/// What is given for each pair of a query and a key. Both broadcast to `[batch, heads, queries, keys]`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Masks<'a> {
    pub visible: Option<&'a DynTensor>,
    pub bias: Option<&'a DynTensor>,
}

/// The inputs are the queries, the keys, the values, the mask and the bias.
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
        let (causal, window) = (self.options.causal, self.options.reach());
        let kind = OpKind::Attention { causal, window, joined: self.joined };
        // An export has no dropout from a key.
        self.options.dropout.is_none().then(|| kind.with(self.options.scale.map(Into::into)))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let parts = self.parts(|i| pass.optional(i))?;
        let (out, log_sums) = attention::attention(self.options.for_kernel(
            &parts,
            [3, 4].map(|i| pass.optional(i)),
            pass.precision(),
        ))?;
        pass.save_inputs();
        pass.save_output();
        pass.save_extra(&log_sums);
        Ok(out)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        if pass.is_recorded() {
            return pass.through(grad, |inputs| {
                let masks = Masks { visible: inputs.optional(3), bias: inputs.optional(4) };
                match self.joined {
                    Some(heads) => inputs.required(0).plain_joined_attention(heads, masks, self.options),
                    None => self.options.plain([0, 1, 2].map(|i| inputs.required(i)), masks),
                }
            });
        }
        let (parts, out) = (self.parts(|i| pass.array(i))?, pass.output().array);
        let inputs = self.options.for_kernel(&parts, [3, 4].map(|i| pass.array(i)), pass.precision());
        if pass.wants(4) {
            pass.give_array(4, attention::attention_bias_grad(&grad.array, &out, pass.extra(), inputs)?);
        }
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
        self.attend(keys, values, Masks { visible: mask, bias: None }, options)
    }

    /// [`attention`](Self::attention) with `bias` added to the scaled scores, as for ALiBi or relative positions. It
    /// broadcasts as the mask does and takes a gradient. Minus infinity hides a key.
    #[must_use]
    #[track_caller]
    pub fn biased_attention(
        &self,
        keys: &Self,
        values: &Self,
        bias: &Self,
        mask: Option<&Self>,
        options: AttentionOptions,
    ) -> Self {
        self.attend(keys, values, Masks { visible: mask, bias: Some(bias) }, options)
    }

    #[track_caller]
    pub(crate) fn attend(
        &self,
        keys: &Self,
        values: &Self,
        masks: Masks<'_>,
        options: AttentionOptions,
    ) -> Self {
        let (key_dims, value_dims) = (keys.ranked::<4>("attention"), values.ranked::<4>("attention"));
        assert!(
            key_dims[..3] == value_dims[..3],
            "attention: the keys {key_dims:?} and the values {value_dims:?} may differ only in width"
        );
        if self.dtype() != DType::F32 || key_dims != value_dims {
            return options.plain([self, keys, values], masks);
        }
        apply(
            Attend { options, joined: None },
            &[Some(self), Some(keys), Some(values), masks.visible, masks.bias],
        )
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
        self.attend_to_self([heads, key_heads], Masks { visible: mask, bias: None }, options)
    }

    #[track_caller]
    pub(crate) fn attend_to_self(
        &self,
        [heads, key_heads]: [usize; 2],
        masks: Masks<'_>,
        options: AttentionOptions,
    ) -> Self {
        let [_, _, width] = self.ranked("self_attention");
        assert!(
            key_heads > 0 && width.is_multiple_of(heads + 2 * key_heads),
            "self_attention: cannot split {:?} into {heads} heads of queries and {key_heads} each of keys and values",
            self.raw_dims()
        );
        let (split, joined) = (self.split_heads(heads + 2 * key_heads), [heads, key_heads, key_heads]);
        if self.dtype() != DType::F32 {
            return split.plain_joined_attention(joined, masks, options).merge_heads();
        }
        apply(
            Attend { options, joined: Some(joined) },
            &[Some(&split), None, None, masks.visible, masks.bias],
        )
        .merge_heads()
    }

    #[track_caller]
    fn plain_joined_attention(&self, heads: [usize; 3], masks: Masks<'_>, options: AttentionOptions) -> Self {
        let parts = self.split(1, &heads);
        options.plain([&parts[0], &parts[1], &parts[2]], masks)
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
        self.check_pairs::<Keys, Mask>(&keys.inner, &mask.inner);
        Tensor::wrap(self.inner.attention(&keys.inner, &values.inner, Some(&mask.inner), options))
    }

    /// [`attention`](Self::attention) with `bias` added to the scaled scores, as for ALiBi or relative positions. It
    /// takes a gradient. Minus infinity hides a key.
    #[track_caller]
    pub fn biased_attention<KeyHeads: Extent, Keys: Extent, Out: Extent, Bias>(
        &self,
        keys: &Tensor<(B, KeyHeads, Keys, Width), E>,
        values: &Tensor<(B, KeyHeads, Keys, Out), E>,
        bias: &Tensor<Bias, E>,
        options: AttentionOptions,
    ) -> Tensor<(B, Heads, Queries, Out), E>
    where
        Bias: StretchTo<(B, Heads, Queries, Keys)>,
    {
        self.check_pairs::<Keys, Bias>(&keys.inner, &bias.inner);
        Tensor::wrap(self.inner.biased_attention(&keys.inner, &values.inner, &bias.inner, None, options))
    }

    #[track_caller]
    fn check_pairs<Keys: Extent, S: StretchTo<(B, Heads, Queries, Keys)>>(
        &self,
        keys: &DynTensor,
        pairs: &DynTensor,
    ) {
        let scores = [self.raw_dims()[0], self.raw_dims()[1], self.raw_dims()[2], keys.raw_dims()[2]];
        check_broadcast::<(B, Heads, Queries, Keys), S>("attention", &scores, pairs.raw_dims());
    }
}
