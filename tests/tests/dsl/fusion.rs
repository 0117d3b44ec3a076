//! A network, whose layers fuse, against the same layers called one at a time.

use omega::inspect::Profiler;
use omega::prelude::*;

use crate::{assert_close, sample};

type Images = Tensor<shape![Batch, 3, 6, 5]>;

network! {
    struct ConvNorm<const I: usize, const O: usize> { conv: Conv2d<I, O, 3, 1, 1>, norm: BatchNorm2d<O> }
}

network! {
    struct Net: [Batch, 3, 6, 5] -> [Batch, 4] {
        residual { first: ConvNorm<_, 4>, Relu, second: ConvNorm<_, 4> } + { skip: ConvNorm<_, 4> },
        Relu,
        pool: MaxPool2d<2>, norm: BatchNorm2d<_>, Relu,
        mean: GlobalAvgPool,
        residual { up: Linear<_, 7>, Relu, down: Linear<_, 4> },
        residual { last: Linear<_, 4>, flat_norm: BatchNorm1d<_> },
    }
}

fn one_at_a_time(net: &Net, x: Images, cx: &Ctx) -> Tensor<shape![Batch, 4]> {
    let first = net.first.norm.forward(net.first.conv.forward(x.clone(), cx), cx).relu();
    let second = net.second.norm.forward(net.second.conv.forward(first, cx), cx);
    let skip = net.skip.norm.forward(net.skip.conv.forward(x, cx), cx);
    let pooled = net.norm.forward(net.pool.forward((second + skip).relu(), cx), cx).relu();
    let x = net.mean.forward(pooled, cx);
    let x = net.down.forward(net.up.forward(x.clone(), cx).relu(), cx) + x;
    net.flat_norm.forward(net.last.forward(x.clone(), cx), cx) + x
}

/// A network whose norms are far from doing nothing.
fn trained() -> Net {
    let net = Net::new();
    for (seed, (_, param)) in (0..).zip(net.named_params()) {
        param.set(&(param.value() + DynTensor::normal(&param.dims(), seed, Device::CPU) * 0.3)).unwrap();
    }
    net.forward(sample(&[4], 1) * 3.0 + 1.0, &Ctx::train(0));
    net
}

#[test]
fn fused_layers_give_the_same_outputs_and_gradients() {
    let (net, seed) = (trained(), sample::<shape![Batch, 4]>(&[5], 3));
    for cx in [Ctx::train(0), Ctx::eval()] {
        let x: Images = sample(&[5], 2).requires_grad();
        let (fused, plain) = (net.forward(x.clone(), &cx), one_at_a_time(&net, x.clone(), &cx));
        assert_close(&fused.to_vec(), &plain.to_vec());
        let (fused, plain) = (fused.backward_with(&seed), plain.backward_with(&seed));
        assert_close(&fused.get(&x).unwrap().to_vec(), &plain.get(&x).unwrap().to_vec());
        for (_, param) in net.named_params() {
            assert_close(&fused.get(&param).unwrap().to_vec(), &plain.get(&param).unwrap().to_vec());
        }
    }
}

#[test]
fn folded_norms_follow_every_change_to_their_layer() {
    let (mut net, x): (_, Images) = (trained(), sample(&[2], 2));
    let changes: [fn(&mut Net); 5] = [
        |_| (),
        |net| drop(net.forward(sample(&[4], 7) * 5.0, &Ctx::train(0))),
        |net| net.second.norm.bias.set(&Tensor::ones(&[])).unwrap(),
        |net| net.second.norm.weight = net.skip.norm.weight.share(),
        |net| net.second.norm.eps = 1.0,
    ];
    for change in changes {
        change(&mut net);
        assert_close(
            &net.predict(x.clone()).to_vec(),
            &one_at_a_time(&net, x.clone(), &Ctx::eval()).to_vec(),
        );
    }
}

/// A network's outputs and gradients, against its two layers called in turn.
macro_rules! check_table_before {
    ($layer:ty) => {{
        network! { struct Net { table: Embedding<5, 4>, Dropout(p = 0.0), layer: $layer } }
        let net = Net::new();
        // The last row of the table is not used.
        let ids =
            Tensor::<shape![Batch, Seq], u32>::from_vec((0..21).map(|n| n * n % 7 % 4).collect(), &[3, 7])
                .unwrap();
        let cx = Ctx::train(0);
        let profiler = Profiler::start(&net);
        let fused = net.forward(ids.clone(), &cx);
        assert!(
            profiler.finish().op("embedding").unwrap().calls > 1,
            "the projected table was not looked up"
        );
        let plain = net.layer.forward(net.table.forward(ids, &cx), &cx);
        assert_close(&fused.to_vec(), &plain.to_vec());
        let seed = fused.normal_like(1);
        let (fused, plain) = (fused.backward_with(&seed), plain.backward_with(&seed));
        for (_, param) in net.named_params() {
            assert_close(&fused.get(&param).unwrap().to_vec(), &plain.get(&param).unwrap().to_vec());
        }
    }};
}

#[test]
fn a_small_table_is_projected_before_it_is_looked_up() {
    check_table_before!(Lstm<4, 6>);
    check_table_before!(BiLstm<4, 6, 2>);
    check_table_before!(Gru<4, 6, 2>);
    check_table_before!(Rnn<4, 6>);
}
