//! The blocks of a transformer.

use super::kit::*;
use super::{AttentionMask, KvCache, LayerNormOf, LinearOf, MultiheadAttentionWith, PerHead};
use crate::module::run::Call;
use crate::ops::{Masks, Rotary};
use crate::shape::{HasFeatures, Over};

/// Self-attention and a feed-forward layer of `HIDDEN` units over `[_, Seq, WIDTH]`. See
/// [`TransformerEncoderLayerWith`].
pub type TransformerEncoderLayer<
    const WIDTH: usize,
    const HEADS: usize,
    const HIDDEN: usize,
    const KEY_HEADS: usize = HEADS,
> = TransformerEncoderLayerOf<Const<WIDTH>, Const<HIDDEN>, HEADS, KEY_HEADS>;

/// Self-attention, attention to a memory, and a feed-forward layer of `HIDDEN` units. See
/// [`TransformerDecoderLayerWith`].
pub type TransformerDecoderLayer<
    const WIDTH: usize,
    const HEADS: usize,
    const HIDDEN: usize,
    const KEY_HEADS: usize = HEADS,
> = TransformerDecoderLayerOf<Const<WIDTH>, Const<HIDDEN>, HEADS, KEY_HEADS>;

/// [`TransformerEncoderLayer`] with axis types for its widths.
pub type TransformerEncoderLayerOf<Width, Hidden, const HEADS: usize, const KEY_HEADS: usize = HEADS> =
    TransformerEncoderLayerWith<Width, Const<HEADS>, Hidden, Const<KEY_HEADS>>;

/// [`TransformerDecoderLayer`] with axis types for its widths.
pub type TransformerDecoderLayerOf<Width, Hidden, const HEADS: usize, const KEY_HEADS: usize = HEADS> =
    TransformerDecoderLayerWith<Width, Const<HEADS>, Hidden, Const<KEY_HEADS>>;

/// The function inside a transformer's feed-forward layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// As [`Relu`](super::Relu).
    #[default]
    Relu,
    /// As [`Gelu`](super::Gelu).
    Gelu,
    /// As [`GeluTanh`](super::GeluTanh).
    GeluTanh,
    /// As [`Silu`](super::Silu).
    Silu,
}

impl Activation {
    #[track_caller]
    pub(super) fn of(self, x: DynTensor) -> DynTensor {
        match self {
            Self::Relu => x.relu(),
            Self::Gelu => x.gelu(),
            Self::GeluTanh => x.gelu_tanh(),
            Self::Silu => x.silu(),
        }
    }
}

/// An activation that an option chooses: `Activate(function = activation)`.
///
/// Options: `function = Activation::Relu`.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct Activate {
    /// The function.
    #[option(Activation::Relu)]
    pub function: Activation,
}

impl UntypedLayer for Activate {
    const RULE: ShapeRule = ShapeRule::ELEMENTWISE;

    fn run(&self, x: DynTensor, _: &Ctx) -> DynTensor {
        self.function.of(x)
    }

    fn as_epilogue(&self, _: &Ctx) -> Option<EpilogueOp<'_>> {
        (self.function == Activation::Relu).then_some(EpilogueOp::Relu)
    }
}

impl<S: Shape> Layer<Tensor<S>> for Activate {
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}

/// How one pass joins a block's parts.
#[derive(Clone, Copy)]
struct Wiring<'a> {
    norm_first: bool,
    dropout: f32,
    activation: Activation,
    cx: &'a Ctx,
}

impl Wiring<'_> {
    /// What a part takes. A part is not passed in as a closure, since that would lose the caller's line.
    #[track_caller]
    fn enter(self, x: &DynTensor, norm: &impl UntypedLayer) -> DynTensor {
        if self.norm_first { norm.call(x.clone(), self.cx, Epilogue::NONE) } else { x.clone() }
    }

    fn drops(self) -> bool {
        self.cx.is_train() && self.dropout != 0.0
    }

    /// What a part does last: it adds `x`, unless dropout comes between.
    fn epilogue(self, x: &DynTensor) -> Epilogue<'_> {
        Epilogue { rest: Fused { residual: (!self.drops()).then_some(x), relu: false }, ..Epilogue::NONE }
    }

    /// Finishes the `output` of a part that did its [`epilogue`](Self::epilogue).
    #[track_caller]
    fn leave(self, x: DynTensor, output: DynTensor, norm: &impl UntypedLayer) -> DynTensor {
        let sum = if self.drops() { dropped(output, self.dropout, self.cx) + x } else { output };
        if self.norm_first { sum } else { norm.call(sum, self.cx, Epilogue::NONE) }
    }

    #[track_caller]
    fn feed_forward(
        self,
        x: DynTensor,
        norm: &impl UntypedLayer,
        up: &impl UntypedLayer,
        down: &impl UntypedLayer,
    ) -> DynTensor {
        let relu = Fused { residual: None, relu: self.activation == Activation::Relu };
        let hidden = up.call(self.enter(&x, norm), self.cx, Epilogue { rest: relu, ..Epilogue::NONE });
        let hidden = if relu.relu { hidden } else { self.activation.of(hidden) };
        let output = down.call(dropped(hidden, self.dropout, self.cx), self.cx, self.epilogue(&x));
        self.leave(x, output, norm)
    }
}

/// Declares a block, whose `causal` option has this default. Its fields are in PyTorch's order.
macro_rules! block {
    ($(#[$doc:meta])* $name:ident, causal = $causal:literal, $(cross = $cross:ident,)? norms = $($norm:ident)*) => {
        $(#[$doc])*
        ///
        #[doc = concat!("Options: `causal = ", stringify!($causal), "`, `dropout = 0.1`,")]
        /// `activation = Activation::Relu`, `norm_first = false`, `eps = 1e-5`, `bias = true`, `rotary = None` and
        /// `sliding_window = None`.
        #[model(options(
            causal: bool = $causal,
            sliding_window: Option<usize> = None,
            rotary: Option<Rotary> = None,
            eps: f32 = 1e-5,
            bias: bool = true,
        ))]
        #[derive(Debug)]
        #[non_exhaustive]
        pub struct $name<
            Width: Dim,
            Heads: Dim,
            Hidden: Dim,
            KeyHeads: Dim = Heads,
            HeadWidth: PerHead<Heads> = Over<Width, Heads>,
        > {
            /// Attention among the input's positions.
            #[init(causal = causal, sliding_window = sliding_window, rotary = rotary, dropout = dropout, bias = bias)]
            pub self_attn: MultiheadAttentionWith<Width, Heads, KeyHeads, HeadWidth>,
            $(
                /// Attention to the memory.
                #[init(dropout = dropout, bias = bias)]
                pub $cross: MultiheadAttentionWith<Width, Heads, KeyHeads, HeadWidth>,
            )?
            /// The first half of the feed-forward layer.
            #[init(bias = bias)]
            pub linear1: LinearOf<Width, Hidden>,
            /// Its second half.
            #[init(bias = bias)]
            pub linear2: LinearOf<Hidden, Width>,
            $(
                /// The norm of the part with this number.
                #[init(eps = eps, bias = bias)]
                pub $norm: LayerNormOf<Width>,
            )*
            /// The rate of dropout on each part's output, and inside the feed-forward layer.
            #[option(0.1)]
            pub dropout: f32,
            /// The feed-forward layer's function.
            #[option(Activation::Relu)]
            pub activation: Activation,
            /// Whether each norm comes before its part, rather than after the sum.
            #[option(false)]
            pub norm_first: bool,
        }

        impl<Width: Dim, Heads: Dim, Hidden: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>>
            $name<Width, Heads, Hidden, KeyHeads, HeadWidth>
        {
            fn wiring<'a>(&self, cx: &'a Ctx) -> Wiring<'a> {
                Wiring { norm_first: self.norm_first, dropout: self.dropout, activation: self.activation, cx }
            }
        }
    };
}

block! {
    /// [`TransformerEncoderLayer`] with an axis type for every size. With `causal` and `norm_first`, it is a
    /// block of GPT.
    TransformerEncoderLayerWith, causal = false, norms = norm1 norm2
}

block! {
    /// [`TransformerDecoderLayer`] with an axis type for every size. Its input is a pair: the target, and the
    /// encoder's memory. Unlike PyTorch's, it hides later positions with no mask.
    TransformerDecoderLayerWith, causal = true, cross = multihead_attn, norms = norm1 norm2 norm3
}

impl<Width: Dim, Heads: Dim, Hidden: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>>
    TransformerEncoderLayerWith<Width, Heads, Hidden, KeyHeads, HeadWidth>
{
    /// `forward` with a mask, or for the positions that follow those in a cache, or both.
    #[track_caller]
    pub fn forward_with<B: Extent, T: Extent>(
        &self,
        x: Tensor<(B, T, Width)>,
        mask: Option<&AttentionMask<B, T, T>>,
        cache: Option<&mut KvCache>,
        cx: &Ctx,
    ) -> Tensor<(B, T, Width)> {
        let _cut = cx.cut();
        let mask = AttentionMask::for_self(mask, x.as_dyn(), cache.as_deref(), cx);
        let call = Call::of(self, x.as_dyn());
        Tensor::wrap(call.finish(self.encode(x.into_dyn(), mask, cache, cx), Epilogue::NONE))
    }

    #[track_caller]
    fn encode(&self, x: DynTensor, mask: Masks<'_>, cache: Option<&mut KvCache>, cx: &Ctx) -> DynTensor {
        let wiring = self.wiring(cx);
        let attended =
            self.self_attn.attend(&wiring.enter(&x, &self.norm1), mask, cache, cx, wiring.epilogue(&x));
        let x = wiring.leave(x, attended, &self.norm1);
        wiring.feed_forward(x, &self.norm2, &self.linear1, &self.linear2)
    }
}

impl<Width: Dim, Heads: Dim, Hidden: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>> UntypedLayer
    for TransformerEncoderLayerWith<Width, Heads, Hidden, KeyHeads, HeadWidth>
{
    const RULE: ShapeRule = ShapeRule::keeps(sequences_of(Width::EXPR));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        self.encode(x, Masks::default(), None, cx)
    }
}

impl<
    B: Extent,
    T: Extent,
    F: Extent,
    Width: Dim,
    Heads: Dim,
    Hidden: Dim,
    KeyHeads: Dim,
    HeadWidth: PerHead<Heads>,
> Layer<Tensor<(B, T, F)>> for TransformerEncoderLayerWith<Width, Heads, Hidden, KeyHeads, HeadWidth>
where
    (B, T, F): HasFeatures<Width>,
{
    type Out = Tensor<(B, T, F)>;
    forward_untyped!(Tensor<(B, T, F)>);
}

impl<Width: Dim, Heads: Dim, Hidden: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>>
    TransformerDecoderLayerWith<Width, Heads, Hidden, KeyHeads, HeadWidth>
{
    /// `forward` with masks for the target and the memory, or for the positions that follow those in a cache.
    ///
    /// A cache also keeps the memory's keys and values, for as long as it is given the same tensor.
    #[track_caller]
    pub fn forward_with<B: Extent, T: Extent, M: Extent>(
        &self,
        x: Tensor<(B, T, Width)>,
        memory: &Tensor<(B, M, Width)>,
        mask: Option<&AttentionMask<B, T, T>>,
        memory_mask: Option<&AttentionMask<B, T, M>>,
        cache: Option<&mut KvCache>,
        cx: &Ctx,
    ) -> Tensor<(B, T, Width)> {
        let _cut = cx.cut();
        let mut carried =
            if cache.is_none() && self.self_attn.causal { cx.carried::<KvCache>() } else { None };
        let mut cache = cache.or(carried.as_deref_mut());
        let (x, memory, wiring) = (x.into_dyn(), memory.as_dyn(), self.wiring(cx));
        let call = Call::of(self, &x);
        let mask = AttentionMask::for_self(mask, &x, cache.as_deref(), cx);
        let memory_mask = AttentionMask::checked(memory_mask, &x, memory.raw_size(1));
        let is_same = |source: &DynTensor| {
            source.identity() == memory.identity()
                && (source.raw_dims(), source.array.strides()) == (memory.raw_dims(), memory.array.strides())
        };
        let kept = cache.as_ref().filter(|cache| cache.source.as_ref().is_some_and(is_same));
        let (source, memory) = match kept.and_then(|cache| cache.memory.clone()) {
            Some(kept) => (memory, kept),
            None => (memory, self.multihead_attn.keys_and_values(memory, cx)),
        };
        if let Some(cache) = &mut cache {
            (cache.source, cache.memory) = (Some(source.clone()), Some(memory.clone()));
        }

        let input = wiring.enter(&x, &self.norm1);
        let attended = self.self_attn.attend(&input, mask, cache, cx, wiring.epilogue(&x));
        let x = wiring.leave(x, attended, &self.norm1);
        let input = wiring.enter(&x, &self.norm2);
        let attended = self.multihead_attn.attend_to(&input, &memory, memory_mask, cx, wiring.epilogue(&x));
        let x = wiring.leave(x, attended, &self.norm2);
        let y = wiring.feed_forward(x, &self.norm3, &self.linear1, &self.linear2);
        Tensor::wrap(call.finish(y, Epilogue::NONE))
    }
}

impl<
    B: Extent,
    T: Extent,
    M: Extent,
    Width: Dim,
    Heads: Dim,
    Hidden: Dim,
    KeyHeads: Dim,
    HeadWidth: PerHead<Heads>,
> Layer<(Tensor<(B, T, Width)>, Tensor<(B, M, Width)>)>
    for TransformerDecoderLayerWith<Width, Heads, Hidden, KeyHeads, HeadWidth>
{
    type Out = Tensor<(B, T, Width)>;

    #[track_caller]
    fn forward(&self, (x, memory): (Tensor<(B, T, Width)>, Tensor<(B, M, Width)>), cx: &Ctx) -> Self::Out {
        self.forward_with(x, &memory, None, None, None, cx)
    }
}
