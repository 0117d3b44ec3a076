//! Heads, head width and depth that are chosen when the program runs.

use omega::ops::Rotary;

use super::*;

dims!(Features, Heads, KeyHeads, HeadWidth, Depth);

network! {
    #[model(require(Layers > 0))]
    struct Encoder<Heads: Dim, Layers: Dim>: [Batch, Seq, 12] -> [Batch, Seq, 12] {
        blocks: repeat Layers {
            residual { norm: LayerNorm<12>, attention: MultiheadAttentionWith<dim![12], Heads> },
        },
        #[size(2 * Heads)]
        twice_the_heads: usize,
    }
}

network! {
    struct FixedEncoder: [Batch, Seq, 12] -> [Batch, Seq, 12] {
        blocks: repeat 2 { residual { norm: LayerNorm<_>, attention: MultiheadAttention<_, 3> } },
    }
}

#[track_caller]
fn assert_refused<M: Module>(mut init: Init, problem: &str) {
    let message = init.build::<M>().map(drop).unwrap_err().to_string();
    assert!(message.contains(problem) && !message.contains("omega/src"), "{message}");
}

#[test]
fn named_sizes_give_the_model_that_fixed_ones_do() {
    let named: Encoder<Heads, Depth> = Init::seed(5).size(Heads, 3).size(Depth, 2).build().unwrap();
    let (fixed, x) = (FixedEncoder::seeded(5), sample::<shape![Batch, Seq, 12]>(&[2, 5], 1));
    assert_eq!((names(&named), weights(&named)), (names(&fixed), weights(&fixed)));
    assert_eq!(named.predict(x.clone()).to_vec(), fixed.predict(x).to_vec());
    assert_eq!(weights(&Encoder::<dim![3], dim![2]>::seeded(5)), weights(&fixed));
    assert_eq!((named.blocks[1].attention.head_width(), named.clone().twice_the_heads), (4, 6));
}

#[test]
fn a_count_may_be_an_option_or_arithmetic_on_an_axis() {
    network! {
        #[model(options(depth: usize = 2), require(depth <= Depth))]
        struct Net: [Batch, 3] -> [Batch, 1] {
            first: repeat depth { fc: Linear<_, 3>, Relu },
            rest: repeat Depth - depth { fc: Linear<_, 3> },
            Linear<_, 1>,
        }
    }
    let build = |depth| Init::seed(0).size(Depth, 3).build_with::<Net>(Net::options().depth(depth));
    for depth in 0..=3 {
        let net = build(depth).unwrap();
        assert_eq!((net.first.len(), net.rest.len(), net.param_count()), (depth, 3 - depth, 3 * 12 + 4));
        assert_eq!(net.predict(sample(&[2], 0)).dims(), [2, 1]);
    }
    let message = build(4).map(drop).unwrap_err().to_string();
    assert!(
        message.starts_with("`Net` requires `depth <= Depth`, but has depth = 4, Depth = 3"),
        "{message}"
    );
}

#[test]
fn sizes_that_do_not_suit_are_errors_with_the_numbers() {
    type Model = Encoder<Heads, Depth>;
    let sized = |heads, depth| Init::seed(0).size(Heads, heads).size(Depth, depth);
    assert_refused::<Model>(sized(5, 1), "cannot split a width of 12 into 5 heads");
    assert_refused::<Model>(sized(0, 1), "cannot split a width of 12 into 0 heads");
    assert_refused::<Model>(sized(3, 0), "`Encoder` requires `Layers > 0`, but has Layers = 0");
    assert_refused::<Model>(sized(3, usize::MAX), "there is no memory for");
    assert_refused::<Model>(Init::seed(0).size(Heads, 3), "needs a size for `Depth`");

    type Grouped = MultiheadAttentionWith<Features, Heads, KeyHeads, HeadWidth>;
    let grouped =
        |key_heads, width| sized(4, 1).size(Features, 5).size(KeyHeads, key_heads).size(HeadWidth, width);
    assert_refused::<Grouped>(grouped(3, 2), "cannot share 3 key heads among 4 heads");
    assert_refused::<Grouped>(grouped(0, 2), "cannot share 0 key heads among 4 heads");
    assert_refused::<Grouped>(grouped(2, 0), "cannot split a width of 0 into 4 heads");
    assert!(grouped(2, 1 << 61).build::<Grouped>().is_err());
    let odd = grouped(2, 3).build_with::<Grouped>(Grouped::options().rotary(Some(Rotary::new())));
    assert!(odd.unwrap_err().to_string().contains("each of the 4 heads has a width of 3"));
}

#[test]
fn heads_of_their_own_width_attend_to_a_memory_as_to_the_input() {
    let attention = MultiheadAttentionWith::<dim![5], dim![4], dim![2], dim![3]>::new();
    assert_eq!(attention.in_proj_weight.value().dims(), [(4 + 2 + 2) * 3, 5]);
    assert_eq!(attention.out_proj.weight.value().dims(), [5, 4 * 3]);
    let x = sample::<shape![Batch, Seq, 5]>(&[2, 3], 1);
    let crossed = attention.forward_cross(x.clone(), &x, None, &Ctx::eval());
    assert_close(&crossed.to_vec(), &attention.predict(x).to_vec());
}
