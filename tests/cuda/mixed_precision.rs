//! Whole models in `Precision::Bf16`, against the CPU in `f32`.

use super::{device, on_gpu, replays_with_equal_bits};
use omega::ops::Rotary;
use omega::prelude::*;
use omega::shape::LogitsFor;
use omega::{Element, Precision};

network! {
    struct Decoder: [Batch, Seq] of u32 -> [Batch, Seq, 24] {
        Embedding<24, 32>, LearnedPositions<9, 32>,
        residual { LayerNorm<32>, MultiheadAttention<32, 2>(causal = true), Dropout(p = 0.1) },
        recompute { residual { LayerNorm<32>, Linear<_, 64>, GeluTanh, Linear<_, 32> } },
        residual { RmsNorm<32>, MultiheadAttention<32, 2, 1>(causal = true, rotary = Some(Rotary::new())) },
        residual { RmsNorm<32>, SwiGlu<32, 40> },
        LayerNorm<32>, Linear<_, 24>(bias = false),
    }
}

network! {
    struct Recurrent: [Batch, Seq] of u32 -> [Batch, Seq, 24] {
        Embedding<24, 8>, Linear<_, 8>, Lstm<_, 8>, Gru<_, 8>, Linear<_, 24>,
    }
}

network! {
    struct Convolutional: [Batch, 3, 8, 8] -> [Batch, 24] {
        Conv2d<_, 8, 3, 1, 1>(bias = false), BatchNorm2d<_>, Gelu,
        residual { Conv2d<_, 8, 3, 1, 1>(bias = false), BatchNorm2d<_> }, Silu,
        AvgPool2d<2>, Conv2d<_, 16, 1>, GlobalAvgPool, Linear<_, 24>,
    }
}

fn classes<S: Shape>(named: &[usize], seed: u64) -> Tensor<S, u32> {
    (Tensor::<S, f64>::uniform(named, seed) * 24.0).cast()
}

/// The loss, and each parameter's gradient as a whole, must be within a few roundings to bf16.
fn check<M, S: Shape, E: Element, Logits: LogitsFor<Labels>, Labels: Shape>(
    x: Tensor<S, E>,
    labels: Tensor<Labels, u32>,
) where
    M: Layer<Tensor<S, E>, Out = Tensor<Logits>>,
{
    let run = |device, precision| {
        let model: M = Init::seed(2).device(device).build().unwrap();
        let logits = model.forward(x.to(device), &Ctx::train(5).with_precision(precision));
        let loss = cross_entropy(&logits, &labels.to(device));
        let grads = loss.backward();
        let params = model.named_params().into_iter();
        let grads: Vec<_> =
            params.map(|(name, param)| (name, grads.get(&param).unwrap().to_vec::<f32>())).collect();
        (loss.item(), grads)
    };
    let ((loss, grads), (expected_loss, expected)) =
        (run(device(), Precision::Bf16), run(Device::CPU, Precision::F32));
    assert!((loss / expected_loss - 1.0).abs() < 5e-3, "{loss} is not {expected_loss}");
    for ((name, grad), (_, expected)) in grads.iter().zip(&expected) {
        let squared_error: f32 = grad.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
        let error = (squared_error / expected.iter().map(|b| b * b).sum::<f32>()).sqrt();
        assert!(error > 0.0 && error < 0.04, "the gradient of {name} is off by {error}");
    }
}

#[test]
fn gradients_agree_with_f32() {
    let [ids, targets] = [0, 1].map(|seed| classes::<shape![Batch, Seq]>(&[2, 9], seed));
    check::<Decoder, _, _, _, _>(ids.clone(), targets.clone());
    check::<Recurrent, _, _, _, _>(ids, targets);
    check::<Convolutional, _, _, _, _>(
        Tensor::<shape![Batch, 3, 8, 8]>::normal(&[4], 0),
        classes::<shape![Batch]>(&[4], 1),
    );
}

/// A replay rounds the weights itself, where a plain run reads the copies that the optimizer wrote.
#[test]
fn replays_give_the_bits_of_plain_runs() {
    let prepare = |step, _: &mut _| (4, Ctx::train(step).with_precision(Precision::Bf16));
    assert_eq!(replays_with_equal_bits(5, super::loss, prepare), on_gpu(4));
}
