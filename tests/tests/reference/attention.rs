//! Attention's bias, sliding window and dropout against a plain loop, in the fused form and the plain one.

use omega::nn::{AttentionMask, KvCache};
use omega::ops::AttentionOptions;
use omega::prelude::*;
use omega::shape::One;
use omega::tape::Backprop;
use omega::{DType, DynTensor};

use crate::support::{assert_close, assert_refused, device, small, tensor, typed, values, wave, with};

const HEADS: usize = 2;
const QUERIES: usize = 5;
const KEYS: usize = 7;
const WIDTH: usize = 3;
const WINDOW: usize = 3;
const RATE: f32 = 0.25;

/// Queries, keys and values, with one head of keys, and a bias that the two items of the batch share.
fn inputs() -> [DynTensor; 4] {
    let keys = [2, 1, KEYS, WIDTH];
    let mut seeds = 0..;
    [[2, HEADS, QUERIES, WIDTH], keys, keys, [1, HEADS, QUERIES, KEYS]]
        .map(|dims| DynTensor::normal(&dims, seeds.next().unwrap(), device()))
}

/// `factors` are dropout's.
fn by_loops([q, k, v, bias]: &[Vec<f64>; 4], factors: &[f64], causal: bool) -> Vec<f64> {
    let mut out = vec![0.0; q.len()];
    for (row, (query, out)) in q.chunks(WIDTH).zip(out.chunks_mut(WIDTH)).enumerate() {
        let (first_key, own) = (row / (HEADS * QUERIES) * KEYS, row % QUERIES + KEYS - QUERIES);
        let seen = (0..KEYS).filter(|&key| key.abs_diff(own) < WINDOW && (!causal || key <= own));
        let power = |key: usize| {
            let product: f64 = (0..WIDTH).map(|i| query[i] * k[(first_key + key) * WIDTH + i]).sum();
            (product / (WIDTH as f64).sqrt() + bias[row % (HEADS * QUERIES) * KEYS + key]).exp()
        };
        let sum: f64 = seen.clone().map(power).sum();
        for key in seen {
            let weight = power(key) / sum * factors[row * KEYS + key];
            out.iter_mut()
                .zip(&v[(first_key + key) * WIDTH..])
                .for_each(|(out, value)| *out += weight * value);
        }
    }
    out
}

fn like(like: &DynTensor, values: impl IntoIterator<Item = f64>) -> DynTensor {
    tensor(&values.into_iter().map(|value| value as f32).collect::<Vec<_>>(), like.dims())
}

#[test]
fn bias_window_and_dropout_match_a_loop_in_every_form() {
    let ones = tensor(&[1.0; 2 * HEADS * QUERIES * KEYS], &[2, HEADS, QUERIES, KEYS]);
    let (factors, numbers) = (values(&ones.dropout(RATE, 9.into())), inputs().each_ref().map(values));
    for causal in [false, true] {
        let options = AttentionOptions::new().causal(causal).sliding_window(WINDOW).dropout(RATE, 9.into());
        let weights = values(&wave(&inputs()[0], 0));
        let difference = |input: usize, at: usize| {
            let loss = |step: f64| -> f64 {
                let mut moved = numbers.clone();
                moved[input][at] += step;
                by_loops(&moved, &factors, causal)
                    .iter()
                    .zip(&weights)
                    .map(|(out, weight)| out * weight)
                    .sum()
            };
            (loss(1e-5) - loss(-1e-5)) / 2e-5
        };
        for (dtype, is_recorded) in [(DType::F32, false), (DType::F32, true), (DType::F64, false)] {
            let all = inputs().map(|input| input.cast(dtype).requires_grad());
            let [q, k, v, bias] = &all;
            let (out, form) =
                (q.biased_attention(k, v, bias, None, options), format!("{dtype} {is_recorded}"));
            assert_close(&form, &out.cast(DType::F32), &like(q, by_loops(&numbers, &factors, causal)), 1e-5);
            let backprop = if is_recorded { Backprop::new().record() } else { Backprop::new() };
            let grads = backprop.gradients_for(&out, &wave(&out, 0), &all.each_ref());
            for (input, grad) in grads.iter().map(|grad| grad.as_ref().unwrap()).enumerate() {
                let expected = like(grad, (0..numbers[input].len()).map(|at| difference(input, at)));
                assert_close(&format!("{form}, input {input}"), &grad.cast(DType::F32), &expected, 1e-4);
            }
        }
    }
}

#[test]
fn a_nan_at_a_later_position_reaches_no_earlier_query() {
    for dtype in [DType::F32, DType::F64] {
        let column = |values: &[f32]| tensor(values, &[1, 1, 3, 1]).cast(dtype).requires_grad();
        for (last_key, last_value) in [(f32::NAN, 7.0), (2.0, f32::NAN)] {
            let [q, k, v] =
                [[0.0; 3], [1.0, 2.0, last_key], [3.0, 5.0, last_value]].map(|values| column(&values));
            let out = q.attention(&k, &v, None, AttentionOptions::new().causal(true));
            let dq = values(&out.sum_all().backward().get(&q).unwrap());
            let out = values(&out);
            assert!(out[2].is_nan() && dq[2].is_nan(), "{dtype}: {out:?} {dq:?}");
            let errors = [out[0] - 3.0, out[1] - 4.0, dq[0], dq[1] - 0.5];
            assert!(errors.iter().all(|error| error.abs() < 1e-5), "{dtype}: {out:?} {dq:?}");
        }
    }
}

/// The scores would take 256 MiB, which dwarfs what the other tests hold meanwhile.
#[test]
fn the_tape_holds_no_scores() {
    if small() {
        return;
    }
    let before = device().used_bytes();
    let [x, bias] =
        [[1, 1, 8192, 4], [1, 1, 1, 8192]].map(|dims| DynTensor::normal(&dims, 0, device()).requires_grad());
    let options = AttentionOptions::new().causal(true).sliding_window(4).dropout(RATE, 9.into());
    let out = x.biased_attention(&x, &x, &bias, None, options);
    assert!(out.is_tracked() && device().used_bytes() < before + (128 << 20));
}

#[test]
fn a_bias_or_window_that_does_not_fit_is_refused() {
    for dtype in [DType::F32, DType::F64] {
        let [q, k, v, bias] = inputs().map(|input| input.cast(dtype));
        let options = AttentionOptions::new();
        assert_refused("attention: .. [1, 2, 7, 5]", || {
            q.biased_attention(&k, &v, &bias.transpose(), None, options)
        });
        assert_refused("attention: a window", || q.attention(&k, &v, None, options.sliding_window(0)));
    }
}

type Mask = AttentionMask<Batch, Seq, Seq>;
type Encoder = TransformerEncoderLayer<6, 2, 5>;

/// A window of 2 over 5 positions, as a mask and as a bias.
fn band() -> (Mask, Mask) {
    let terms: Vec<_> =
        (0..25usize).map(|i| if (i / 5).abs_diff(i % 5) < 2 { 3.0 } else { f32::NEG_INFINITY }).collect();
    let terms = tensor(&terms, &[1, 1, 5, 5]);
    let visible = typed::<shape![Seq, Seq], bool>(&terms.reshape(&[5, 5]).gt(0.0));
    (Mask::visible_pairs(&visible), Mask::bias(&typed::<shape![One, One, Seq, Seq], f32>(&terms)))
}

#[test]
fn a_layers_window_and_bias_equal_their_mask() {
    let x = typed::<shape![Batch, Seq, 6], f32>(&DynTensor::normal(&[2, 5, 6], 1, device()));
    let (mut layer, cx) =
        (with::<Encoder>(|options| options.causal(true)).to(device()).unwrap(), Ctx::eval());
    let (mask, bias) = band();
    let expected = layer.forward_with(x.clone(), Some(&mask), None, &cx).into_dyn();
    for other in [bias.clone(), bias.and(&bias).and(&mask)] {
        assert_close(
            "bias",
            layer.forward_with(x.clone(), Some(&other), None, &cx).as_dyn(),
            &expected,
            1e-5,
        );
    }
    layer.self_attn.sliding_window =
        with::<Encoder>(|options| options.sliding_window(Some(2))).self_attn.sliding_window;
    assert_close("window", layer.forward(x.clone(), &cx).as_dyn(), &expected, 1e-5);
    let mut cache = KvCache::new();
    for at in 0..5 {
        let step = layer.forward_with::<Batch, Seq>(
            typed(&x.as_dyn().narrow(1, at, 1)),
            None,
            Some(&mut cache),
            &cx,
        );
        assert_close("cached", step.as_dyn(), &expected.narrow(1, at, 1), 1e-5);
    }
    assert_refused(
        "attention: the bias is [1, 5, 5], but the batch, queries and keys are [2, 5, 10]",
        || layer.forward_with(x.clone(), Some(&bias), Some(&mut cache), &cx),
    );
}

#[test]
fn a_layers_bias_takes_a_gradient() {
    let x = typed::<shape![Batch, Seq, 6], f32>(&DynTensor::normal(&[2, 5, 6], 1, device()));
    let layer = MultiheadAttention::<6, 2>::new().to(device()).unwrap();
    let loss = |bias: &DynTensor| {
        let mask = Mask::bias(&typed::<shape![One, 2, Seq, Seq], f32>(bias));
        let y = layer.forward_with(x.clone(), Some(&mask), None, &Ctx::train(0)).into_dyn();
        (&y * &wave(&y, 0)).sum_all()
    };
    let bias = DynTensor::normal(&[1, 2, 5, 5], 2, device()).requires_grad();
    let grad = loss(&bias).backward().get(&bias).unwrap();
    let [after, before] = [1e-2, -1e-2].map(|step| values(&loss(&(&bias + &grad * step)))[0]);
    let squared: f64 = values(&grad).iter().map(|x| x * x).sum();
    assert!(
        squared > 0.01 && ((after - before) / 2e-2 / squared - 1.0).abs() < 0.01,
        "{after} {before} {squared}"
    );
}
