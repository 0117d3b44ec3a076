//! Attention, positions and transformer blocks against PyTorch, and their caches against a full pass.

use omega::nn::{Activation, AttentionMask, KvCache};
use omega::ops::Rotary;
use omega::prelude::*;

use crate::support::{
    Stored, assert_close, assert_refused, check_layer, check_training, device, layers, stored, typed, with,
};

type Tokens<const D: usize> = shape![Batch, Seq, D];
type Mask = AttentionMask<Batch, Seq, Seq>;
type Attention = MultiheadAttention<6, 2>;
type Encoder = TransformerEncoderLayer<6, 2, 5>;
type Decoder = TransformerDecoderLayer<6, 2, 5>;

pub fn stored() -> Stored {
    stored!("transformer")
}

fn tokens<const D: usize>(x: &DynTensor) -> Tensor<Tokens<D>> {
    typed(x)
}

fn random<const D: usize>(batch: usize, len: usize) -> Tensor<Tokens<D>> {
    tokens(&DynTensor::normal(&[batch, len, D], len as u64, device()))
}

fn keys(visible: &DynTensor) -> Mask {
    Mask::visible_keys(&typed(visible))
}

fn grouped() -> MultiheadAttention<16, 4, 2> {
    with::<MultiheadAttention<16, 4, 2>>(|options| {
        options.causal(true).bias(false).rotary(Some(Rotary::new()))
    })
}

#[test]
fn attention_and_positions_match_pytorch() {
    layers! {
        "attention": Tokens<6> => Attention::new();
        "causal": Tokens<6> => with::<Attention>(|options| options.causal(true));
        "grouped": Tokens<16> => grouped();
        "learned": Tokens<6> => LearnedPositions::<7, 6>::new();
        "sinusoidal": Tokens<6> => SinusoidalPositions::new();
        "rotary": shape![Batch, 2, Seq, 6] => RotaryPositions::<6>::new();
    }
    check_layer(&stored(), "rotary", Identity::new(), |_, x, _| {
        typed::<shape![Batch, 2, Seq, 6], f32>(&x[0]).rotary(0, Rotary::new()).into()
    });
}

#[test]
fn masked_and_cross_attention_match_pytorch() {
    check_layer(&stored(), "masked", Attention::new(), |layer, x, cx| {
        let mask = keys(&x[1]).and(&Mask::visible_pairs(&typed::<shape![Seq, Seq], _>(&x[2])));
        layer.forward_with(tokens(&x[0]), Some(&mask), None, cx).into()
    });
    check_layer(&stored(), "cross", Attention::new(), |layer, x, cx| {
        layer.forward_cross(tokens(&x[0]), &tokens(&x[1]), Some(&keys(&x[2])), cx).into()
    });
    check_layer(&stored(), "grouped cross", grouped(), |layer, x, cx| {
        layer.forward_cross(tokens(&x[0]), &tokens(&x[1]), None, cx).into()
    });
}

#[test]
fn blocks_match_pytorch() {
    // PyTorch cannot be made to drop the same attention weights.
    let mut dropping = with::<Encoder>(|options| options.dropout(0.25));
    dropping.self_attn.dropout = 0.0;
    layers! {
        "encoder": Tokens<6> => with::<Encoder>(|options| options.dropout(0.0));
        "encoder with dropout": Tokens<6> => dropping;
    }
    let block = with::<Encoder>(|options| {
        options.dropout(0.0).causal(true).activation(Activation::Gelu).norm_first(true).eps(0.1).bias(false)
    });
    check_layer(&stored(), "encoder with options", block, |block, x, cx| {
        block.forward_with(tokens(&x[0]), Some(&keys(&x[1])), None, cx).into()
    });
    for (name, norm_first) in [("decoder", false), ("decoder with norms first", true)] {
        let block = with::<Decoder>(|options| options.dropout(0.0).norm_first(norm_first));
        check_layer(&stored(), name, block, |block, x, cx| {
            block.forward_with(tokens(&x[0]), &tokens(&x[1]), None, Some(&keys(&x[2])), None, cx).into()
        });
    }
}

network! {
    struct Gpt<const D: usize, const HEADS: usize>: [Batch, Seq] of u32 -> [Batch, Seq, 11] {
        tokens: Embedding<11, D>,
        positions: LearnedPositions<6, _>,
        blocks: [TransformerEncoderLayer<_, HEADS, 12>; 2](
            dropout = 0.0, causal = true, norm_first = true, activation = Activation::Gelu,
        ),
        norm: LayerNorm<_>,
        head: Linear<_, 11>,
    }
}

#[test]
fn a_transformer_has_pytorchs_loss_for_ten_steps() {
    check_training(&stored(), "gpt", Gpt::<8, 2>::new(), |model, inputs, cx| {
        cross_entropy(&model.forward(typed(&inputs[0]), cx), &typed::<shape![Batch, Seq], u32>(&inputs[1]))
    });
}

/// `step` gets the pieces of `x` in turn, and must give those of `whole`, with a tape and without.
fn check_pieces<const D: usize>(
    x: &Tensor<Tokens<D>>,
    whole: &Tensor<Tokens<D>>,
    step: impl Fn(Tensor<Tokens<D>>, &mut KvCache, &Ctx) -> Tensor<Tokens<D>>,
) {
    for cx in [Ctx::eval(), Ctx::eval().no_grad()] {
        let mut cache = KvCache::new();
        // The last piece goes over positions that the cache has held before.
        for (start, len) in [(0, 3), (3, 1), (4, 0), (4, 1), (5, 4), (2, 3)] {
            cache.truncate(start);
            let piece = step(x.narrow(Seq, start, len), &mut cache, &cx);
            assert_close("a piece", piece.as_dyn(), whole.narrow(Seq, start, len).as_dyn(), 1e-5);
            assert_eq!(cache.len(), start + len);
        }
    }
}

#[test]
fn a_cache_gives_what_the_full_pass_gives() {
    let (attention, x) = (grouped().to(device()).unwrap(), random::<16>(2, 9));
    check_pieces(&x, &attention.predict(x.clone()), |x, cache, cx| {
        attention.forward_with(x, None, Some(cache), cx)
    });

    let (x, memory) = (random::<6>(2, 9), random::<6>(2, 4));
    let decoder = Decoder::new().to(device()).unwrap();
    check_pieces(&x, &decoder.predict((x.clone(), memory.clone())), |x, cache, cx| {
        decoder.forward_with(x, &memory, None, None, Some(cache), cx)
    });

    let encoder = with::<Encoder>(|options| options.causal(true)).to(device()).unwrap();
    let (learned, waves) =
        (LearnedPositions::<9, 6>::new().to(device()).unwrap(), SinusoidalPositions::new());
    let visible = DynTensor::uniform(&[2, 9], 0, device()).lt(0.7);
    let step = |x: Tensor<Tokens<6>>, cache: &mut KvCache, cx: &Ctx| {
        let mask = keys(&visible.narrow(1, 0, cache.len() + x.size(Seq)));
        let x = waves.forward_from(learned.forward_from(x, cache.len(), cx), cache.len(), cx);
        encoder.forward_with(x, Some(&mask), Some(cache), cx)
    };
    let placed = waves.predict(learned.predict(x.clone()));
    check_pieces(&x, &encoder.forward_with(placed, Some(&keys(&visible)), None, &Ctx::eval()), step);
}

#[test]
fn gradients_flow_through_a_cache_and_its_rows_can_be_picked() {
    let (attention, x, cx) =
        (grouped().to(device()).unwrap(), random::<16>(2, 5).requires_grad(), Ctx::eval());
    let (mut cache, rows) = (KvCache::new(), DynTensor::from_slice(&[1u32, 1, 0], &[3], device()).unwrap());
    let picked = tokens::<16>(&x.as_dyn().index_select(0, &rows));
    attention.forward_with(x.narrow(Seq, 0, 3), None, Some(&mut cache), &cx);
    cache.select_rows(&rows);
    let cached = attention.forward_with(picked.narrow(Seq, 3, 2), None, Some(&mut cache), &cx);
    let whole = attention.forward(tokens::<16>(&x.as_dyn().index_select(0, &rows)), &cx).narrow(Seq, 3, 2);
    let [cached, whole] = [cached, whole].map(|y| y.square().sum_all().backward().get(&x).unwrap());
    assert_close("the gradient", cached.as_dyn(), whole.as_dyn(), 1e-5);
}

#[test]
fn attention_drops_weights_only_in_training() {
    let (layer, x) =
        (with::<Attention>(|options| options.dropout(0.5)).to(device()).unwrap(), random::<6>(2, 4));
    let trained = |seed| layer.forward(x.clone(), &Ctx::train(seed)).to_vec();
    assert_eq!(trained(0), trained(0));
    assert_ne!(trained(0), trained(1));
    assert_eq!(layer.predict(x.clone()).to_vec(), Attention::new().to(device()).unwrap().predict(x).to_vec());
}

#[test]
fn masks_caches_and_positions_that_do_not_fit_are_refused() {
    let (layer, cx, mut cache) = (Attention::new().to(device()).unwrap(), Ctx::eval(), KvCache::new());
    let mask = keys(&DynTensor::uniform(&[1, 4], 0, device()).lt(2.0));
    assert_refused("the mask is [1, 1, 4] .. [2, 4, 4]", || {
        layer.forward_with(random(2, 4), Some(&mask), None, &cx)
    });
    assert_refused("the mask is [1, 1, 4] .. [1, 2, 3]", || {
        layer.forward_cross(random(1, 2), &random(1, 3), Some(&mask), &cx)
    });
    assert_refused("[2, 2, 4, 3] .. [1, 2, 4, 3]", || {
        layer.forward_cross(random(2, 4), &random(1, 4), None, &cx)
    });
    layer.forward_with(random(2, 4), None, Some(&mut cache), &cx);
    assert_refused("KvCache: it holds a batch of 2 .. [1, 2, 1, 3]", || {
        layer.forward_with(random(1, 1), None, Some(&mut cache), &cx)
    });
    let positions = LearnedPositions::<3, 6>::new().to(device()).unwrap();
    assert_refused("LearnedPositions: the table is [3, 6] .. [1, 4, 6]", || {
        positions.predict(random::<6>(1, 4))
    });
}
