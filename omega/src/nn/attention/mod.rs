//! Multi-head attention.

mod cache;
mod mask;

pub use cache::KvCache;
pub use mask::AttentionMask;

use super::kit::*;
use super::{LinearOf, RmsNormOf};
use crate::error::require;
use crate::module::ParamOptions;
use crate::module::run::Call;
use crate::ops::{AttentionOptions, Masks, Rotary};
use crate::shape::{Dyn, HasFeatures, Named, Over, Text, Times};

/// Attention over `[_, Seq, WIDTH]` in `HEADS` heads. See [`MultiheadAttentionWith`] for its options and methods.
///
/// With fewer `KEY_HEADS`, a group of queries shares each head of keys and values.
pub type MultiheadAttention<const WIDTH: usize, const HEADS: usize, const KEY_HEADS: usize = HEADS> =
    MultiheadAttentionOf<Const<WIDTH>, HEADS, KEY_HEADS>;

/// [`MultiheadAttention`] with an axis type for its width.
pub type MultiheadAttentionOf<Width, const HEADS: usize, const KEY_HEADS: usize = HEADS> =
    MultiheadAttentionWith<Width, Const<HEADS>, Const<KEY_HEADS>>;

/// [`MultiheadAttention`] with an axis type for every size, and with heads of any width. `forward` is
/// self-attention, and the batch comes first.
///
/// Options: `causal = false`, `sliding_window = None`, `rotary = None` (or `Some(Rotary::new())`), `dropout = 0.0`,
/// `scale = None`, `qk_norm = false`, `bias = true`, `out_bias = None` (which follows `bias`),
/// `init = Initializer::XavierUniform(1.0)` and `out_init = Initializer::FanInUniform`.
#[model(
    problem = heads_problem(HeadWidth::Merged::EXPR.fixed(), Heads::EXPR.fixed(), KeyHeads::EXPR.fixed()),
    options(
        bias: bool = true,
        out_bias: Option<bool> = None,
        qk_norm: bool = false,
        init: Initializer = Initializer::XavierUniform(1.0),
        out_init: Initializer = Initializer::FanInUniform,
    )
)]
#[derive(Debug)]
#[non_exhaustive]
pub struct MultiheadAttentionWith<
    Width: Dim,
    Heads: Dim,
    KeyHeads: Dim = Heads,
    HeadWidth: PerHead<Heads> = Over<Width, Heads>,
> {
    /// The rows that make the queries, then the keys, then the values.
    #[init(|start| {
        let dims = [Self::rows(start, rotary), start.size_of::<Width>()];
        Param::with_dims(start, &dims, ParamOptions::default().init(init))
    })]
    pub in_proj_weight: Param<(Dyn, Width)>,
    /// One term for each of those rows.
    #[init(|start| bias.then(|| Param::with_dims(start, &[Self::rows(start, rotary)], ParamOptions::default())))]
    pub in_proj_bias: Option<Param<(Dyn,)>>,
    /// From the merged heads to the output.
    #[init(bias = out_bias.unwrap_or(bias), init = out_init, bias_init = Initializer::Zeros)]
    pub out_proj: LinearOf<HeadWidth::Merged, Width>,
    /// The norm of each head's queries, before they are rotated.
    #[init(if = qk_norm)]
    pub q_norm: Option<RmsNormOf<HeadWidth>>,
    /// That of its keys.
    #[init(if = qk_norm)]
    pub k_norm: Option<RmsNormOf<HeadWidth>>,
    /// The factor of each score, in place of one over the root of a head's width.
    #[option(None)]
    pub scale: Option<f32>,
    /// Whether self-attention hides later positions.
    #[option(false)]
    pub causal: bool,
    /// If given, self-attention sees only the positions that are fewer than this many away.
    #[option(None)]
    pub sliding_window: Option<usize>,
    /// How self-attention rotates its queries and keys by their positions, if it does.
    #[option(None)]
    pub rotary: Option<Rotary>,
    /// The rate of dropout on the weights.
    #[option(0.0)]
    pub dropout: f32,
    #[size(Heads)]
    heads: usize,
    #[size(KeyHeads)]
    key_heads: usize,
    #[size(HeadWidth)]
    head_width: usize,
}

/// The width of each of `Heads` heads: a fixed size, a named axis, or `dim![Width / Heads]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the width of each of `{Heads}` heads",
    note = "a head's width is a fixed size, a named axis, or a width divided by the same heads"
)]
pub trait PerHead<Heads: Dim>: Dim {
    /// The width of all the heads side by side.
    type Merged: Dim;
}

#[diagnostic::do_not_recommend]
impl<Width: Dim, Heads: Dim> PerHead<Heads> for Over<Width, Heads> {
    type Merged = Width;
}

#[diagnostic::do_not_recommend]
impl<Heads: Dim, const WIDTH: usize> PerHead<Heads> for Const<WIDTH> {
    type Merged = Times<Heads, Self>;
}

#[diagnostic::do_not_recommend]
impl<Heads: Dim, Width: Named> PerHead<Heads> for Width {
    type Merged = Times<Heads, Self>;
}

/// What is wrong with the sizes, of which the compiler may not know all.
const fn heads_problem(merged: Option<usize>, heads: Option<usize>, key_heads: Option<usize>) -> Text {
    match (merged, heads, key_heads) {
        (Some(width), Some(heads), _) if heads == 0 || width == 0 || !width.is_multiple_of(heads) => {
            Text::new("cannot split a width of ").number(width).str(" into ").number(heads).str(" heads")
        }
        (_, Some(heads), Some(key_heads)) if key_heads == 0 || !heads.is_multiple_of(key_heads) => {
            Text::new("cannot share ").number(key_heads).str(" key heads among ").number(heads).str(" heads")
        }
        _ => Text::EMPTY,
    }
}

impl<Width: Dim, Heads: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>>
    MultiheadAttentionWith<Width, Heads, KeyHeads, HeadWidth>
{
    /// The number of query heads.
    pub fn heads(&self) -> usize {
        self.heads
    }

    /// The number of heads of keys, and of values.
    pub fn key_heads(&self) -> usize {
        self.key_heads
    }

    /// The width of each head.
    pub fn head_width(&self) -> usize {
        self.head_width
    }

    /// `forward` with a mask or a bias, or for the positions that follow those in a cache, which then holds these too.
    ///
    /// The keys of `mask` are the cached positions and then the new ones. A query that sees no key gives the
    /// output's bias.
    #[track_caller]
    pub fn forward_with<B: Extent, T: Extent>(
        &self,
        x: Tensor<(B, T, Width)>,
        mask: Option<&AttentionMask<B, T, T>>,
        cache: Option<&mut KvCache>,
        cx: &Ctx,
    ) -> Tensor<(B, T, Width)> {
        let _cut = cx.cut();
        let masks = AttentionMask::for_self(mask, x.as_dyn(), cache.as_deref(), cx);
        Tensor::wrap(self.attend(x.as_dyn(), masks, cache, cx, Epilogue::NONE))
    }

    /// Cross-attention: the queries come from `x`, and the keys and values from `memory`.
    #[track_caller]
    pub fn forward_cross<B: Extent, T: Extent, M: Extent>(
        &self,
        x: Tensor<(B, T, Width)>,
        memory: &Tensor<(B, M, Width)>,
        mask: Option<&AttentionMask<B, T, M>>,
        cx: &Ctx,
    ) -> Tensor<(B, T, Width)> {
        let _cut = cx.cut();
        let masks = AttentionMask::checked(mask, x.as_dyn(), memory.raw_dims()[1]);
        let memory = self.keys_and_values(memory.as_dyn(), cx);
        Tensor::wrap(self.attend_to(x.as_dyn(), &memory, masks, cx, Epilogue::NONE))
    }

    /// The rows of the input projection. It refuses run-time sizes that do not suit each other.
    #[track_caller]
    fn rows(init: &Init, rotary: Option<Rotary>) -> usize {
        let merged = init.size_of::<HeadWidth::Merged>();
        let (heads, key_heads) = (init.size_of::<Heads>(), init.size_of::<KeyHeads>());
        let problem = heads_problem(Some(merged), Some(heads), Some(key_heads));
        require!(problem.is_empty(), "{}", problem.as_str());
        let width = merged / heads;
        require!(
            rotary.is_none() || width.is_multiple_of(2),
            "rotary positions rotate pairs of features, but each of the {heads} heads has a width of {width}"
        );
        (width * key_heads).saturating_mul(2).saturating_add(merged)
    }

    fn options_for(&self, cx: &Ctx) -> AttentionOptions {
        let options = self.scale.into_iter().fold(AttentionOptions::new(), AttentionOptions::scale);
        match cx.is_train() && self.dropout != 0.0 {
            true => options.dropout(self.dropout, cx.next_key()),
            false => options,
        }
    }

    /// The input projection, after the norms of its queries and keys.
    #[track_caller]
    fn normalised(&self, projected: DynTensor, cx: &Ctx) -> DynTensor {
        if self.q_norm.is_none() && self.k_norm.is_none() {
            return projected;
        }
        let ([batch, len, _], heads, key_heads) = (projected.ranked("attention"), self.heads, self.key_heads);
        let all = projected.reshape(&[batch, len, heads + 2 * key_heads, self.head_width]);
        let queries = self.q_norm.run(all.narrow(2, 0, heads), cx);
        let keys = self.k_norm.run(all.narrow(2, heads, key_heads), cx);
        let values = all.narrow(2, heads + key_heads, key_heads);
        DynTensor::concat(&[&queries, &keys, &values], 2).reshape(projected.raw_dims())
    }

    /// `count` heads of the input projection, from the head `start`.
    #[track_caller]
    fn project(&self, x: &DynTensor, start: usize, count: usize, cx: &Ctx) -> DynTensor {
        let (weight, head) = (self.in_proj_weight.as_dyn(), self.head_width);
        let rows = start * head..(start + count) * head;
        let bias = self.in_proj_bias.as_ref().map(|bias| bias.as_dyn().rows(rows.clone(), cx));
        weight.linear_rows(rows, x, bias.as_ref(), Fused::NONE, cx)
    }

    #[track_caller]
    pub(super) fn attend(
        &self,
        x: &DynTensor,
        masks: Masks<'_>,
        cache: Option<&mut KvCache>,
        cx: &Ctx,
        epilogue: Epilogue<'_>,
    ) -> DynTensor {
        let call = Call::of(self, x);
        if !self.causal {
            cx.note_stateless_attention();
        }
        let bias = optional(&self.in_proj_bias, cx);
        let projected = self.in_proj_weight.as_dyn().linear(x, bias.as_ref(), Fused::NONE, cx);
        let projected = self.normalised(projected, cx);
        let heads = SelfAttention {
            heads: self.heads,
            key_heads: self.key_heads,
            rotary: self.rotary,
            options: self.options_for(cx).causal(self.causal).sliding_window(self.sliding_window),
        };
        let mixed = match cache {
            None if self.causal && cx.continues_past() => cx.by_sequence(&projected, |projected, cx| {
                let mut cache = cx.carried::<KvCache>();
                cache.iter_mut().for_each(|cache| cache.options = cx.cache_options());
                heads.mix(projected, masks, cache.as_deref_mut())
            }),
            cache => heads.mix(&projected, masks, cache),
        };
        let y = self.out_proj.call(mixed, cx, call.share(epilogue));
        call.finish(y, epilogue)
    }

    #[track_caller]
    pub(super) fn keys_and_values(&self, memory: &DynTensor, cx: &Ctx) -> [DynTensor; 2] {
        let both = self.project(memory, self.heads, 2 * self.key_heads, cx);
        let [keys, values] = both.chunks().map(|part| part.split_heads(self.key_heads));
        [self.k_norm.run(keys, cx), values]
    }

    #[track_caller]
    pub(super) fn attend_to(
        &self,
        x: &DynTensor,
        [keys, values]: &[DynTensor; 2],
        masks: Masks<'_>,
        cx: &Ctx,
        epilogue: Epilogue<'_>,
    ) -> DynTensor {
        let call = Call::of(self, x);
        let queries = self.q_norm.run(self.project(x, 0, self.heads, cx).split_heads(self.heads), cx);
        let mixed = queries.attend(keys, values, masks, self.options_for(cx));
        let y = self.out_proj.call(mixed.merge_heads(), cx, call.share(epilogue));
        call.finish(y, epilogue)
    }
}

/// What lies between the two projections.
#[derive(Clone, Copy)]
struct SelfAttention {
    heads: usize,
    key_heads: usize,
    rotary: Option<Rotary>,
    options: AttentionOptions,
}

impl SelfAttention {
    #[track_caller]
    fn mix(self, projected: &DynTensor, masks: Masks<'_>, mut cache: Option<&mut KvCache>) -> DynTensor {
        let Self { heads, key_heads, rotary, options } = self;
        if rotary.is_none() && cache.is_none() {
            return projected.attend_to_self([heads, key_heads], masks, options);
        }
        let all = projected.split_heads(heads + 2 * key_heads);
        let mut placed = all.narrow(1, 0, heads + key_heads);
        if let Some(rotary) = rotary {
            let start = cache.as_ref().map_or(0, |cache| cache.len());
            let whole = cache.as_ref().map_or(0, |cache| cache.options.sequence_len);
            let rotary = rotary.for_length(whole, placed.raw_size(3));
            placed = placed.rotary_with(start, rotary, cache.as_mut().map(|cache| &mut cache.waves));
        }
        let new = [placed.narrow(1, heads, key_heads), all.narrow(1, heads + key_heads, key_heads)];
        let [keys, values] = match cache {
            Some(cache) => cache.extend(new),
            None => new,
        };
        placed.narrow(1, 0, heads).attend(&keys, &values, masks, options).merge_heads()
    }
}

impl<Width: Dim, Heads: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>> UntypedLayer
    for MultiheadAttentionWith<Width, Heads, KeyHeads, HeadWidth>
{
    const RULE: ShapeRule = ShapeRule::keeps(sequences_of(Width::EXPR));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        self.run_fused(x, cx, Epilogue::NONE)
    }

    fn run_fused(&self, x: DynTensor, cx: &Ctx, epilogue: Epilogue<'_>) -> DynTensor {
        self.attend(&x, Masks::default(), None, cx, epilogue)
    }
}

impl<B: Extent, T: Extent, F: Extent, Width: Dim, Heads: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>>
    Layer<Tensor<(B, T, F)>> for MultiheadAttentionWith<Width, Heads, KeyHeads, HeadWidth>
where
    (B, T, F): HasFeatures<Width>,
{
    type Out = Tensor<(B, T, F)>;
    forward_untyped!(Tensor<(B, T, F)>);
}
