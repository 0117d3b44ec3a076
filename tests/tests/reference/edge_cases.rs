//! Inputs that are easy to get wrong, with answers worked out by hand.

use omega::DType;
use omega::loss::{CrossEntropy, bce_with_logits};
use omega::ops::{AttentionOptions, BatchNormParams, ConvOptions, Fused, PoolOptions, RunningStats};
use omega::prelude::*;

use crate::support::{assert_each_close, assert_refused, device, small, tensor, values, wave};

#[track_caller]
fn assert_near(actual: &DynTensor, expected: &[f64]) {
    assert_each_close("the result", &values(actual), expected, 1e-6, |_| true);
}

/// The gradient of the sum of `function`'s result.
fn gradient_of(x: &DynTensor, function: impl FnOnce(&DynTensor) -> DynTensor) -> DynTensor {
    let x = x.requires_grad();
    function(&x).sum_all().backward().get(&x).unwrap()
}

fn ones(dims: &[usize]) -> DynTensor {
    DynTensor::ones(dims, DType::F32, device())
}

const NO_PARAMS: BatchNormParams<'_> = BatchNormParams { weight: None, bias: None, eps: 1e-5 };

#[test]
fn a_tensor_used_twice_gets_both_gradients_in_either_order() {
    for [first, second] in [[2.0, 5.0], [5.0, 2.0]] {
        let both = |x: &DynTensor| {
            let h = x * 3.0;
            &h * first + &h * second
        };
        assert_near(&gradient_of(&ones(&[]), both), &[21.0]);
    }
    // Each level doubles the paths, so a pass that walked them all would never end.
    assert_near(&gradient_of(&ones(&[]), |x| (0..60).fold(x.clone(), |h, _| &h + &h)), &[2f64.powi(60)]);
}

#[test]
fn a_broadcast_gives_gradients_in_the_inputs_shapes() {
    let column = Tensor::<shape![2, One]>::ones(&[]).to(device()).requires_grad();
    let row = Tensor::<shape![One, 3]>::ones(&[]).to(device()).requires_grad();
    let grads = (&column + &row).sum_all().backward();
    let (column, row) = (grads.get(&column).unwrap(), grads.get(&row).unwrap());
    assert_eq!((column.dims(), column.to_vec()), (&[2, 1][..], vec![3.0; 2]));
    assert_eq!((row.dims(), row.to_vec()), (&[1, 3][..], vec![2.0; 3]));
}

#[test]
fn a_row_that_is_looked_up_twice_gets_both_gradients() {
    let table = ones(&[2, 1]).requires_grad();
    let rows = tensor(&[0.0; 2], &[2]).cast(DType::U32).embedding(&table);
    assert_near(&rows.backward_with(&tensor(&[0.2, 0.3], &[2, 1])).get(&table).unwrap(), &[0.5, 0.0]);

    let (table, many) = (ones(&[2, 3]), DynTensor::ones(&[5000], DType::U32, device()));
    assert_near(
        &gradient_of(&table, |table| many.embedding(table)),
        &[0.0, 0.0, 0.0, 5000.0, 5000.0, 5000.0],
    );
}

#[test]
fn cells_that_a_stride_leaves_over_get_no_gradient() {
    for (image, kernel) in [([1, 1, 1, 7], [1, 1, 1, 4]), ([1, 1, 7, 1], [1, 1, 4, 1])] {
        let options = ConvOptions::new().stride([4, 4]);
        let grad = gradient_of(&ones(&image), |x| x.conv2d(&ones(&kernel), None, options, Fused::NONE));
        assert_near(&grad, &[1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0]);
    }
}

#[test]
fn the_first_of_equal_cells_gets_a_pools_whole_gradient() {
    for channels in [1, 7, 16, 33] {
        for value in [-1.0, 0.0, f64::NEG_INFINITY] {
            let grad = gradient_of(&(ones(&[1, channels, 2, 2]) * value), |x| {
                x.max_pool2d(PoolOptions::new([2, 2]))
            });
            assert_near(&grad, &[1.0, 0.0, 0.0, 0.0].repeat(channels));
        }
    }
}

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_finite_gradients() {
    for (dtype, keys) in [(DType::F32, 3), (DType::F32, 150), (DType::F64, 3)] {
        let [q, k, v] =
            [2, keys, keys].map(|len| wave(&ones(&[1, 2, len, 8]), len).cast(dtype).requires_grad());
        let mask = tensor(&[0.0, 1.0], &[2, 1]).cast(DType::Bool);
        let out = q.attention(&k, &v, Some(&mask), AttentionOptions::new());
        assert_near(&out.select(2, 0), &[0.0; 16]);
        let grads = out.backward_with(&wave(&out, 0));
        assert_near(&grads.get(&q).unwrap().select(2, 0), &[0.0; 16]);
        assert!([q, k, v].iter().flat_map(|x| values(&grads.get(x).unwrap())).all(f64::is_finite));
    }
}

#[test]
fn slopes_are_right_at_zero_and_in_the_far_tails() {
    type Function = fn(&DynTensor) -> DynTensor;
    assert_near(&gradient_of(&tensor(&[0.0], &[]), DynTensor::silu), &[0.5]);
    assert_near(&gradient_of(&tensor(&[0.0], &[]), |x| x.powf(0.0)), &[0.0]);
    let far = tensor(&[-3e38, -1e20, -200.0, 200.0, 1e20, 3e38], &[6]);
    let levelling: [Function; 3] = [DynTensor::sigmoid, DynTensor::tanh, DynTensor::erf];
    let rising: [Function; 5] =
        [DynTensor::silu, DynTensor::gelu, DynTensor::gelu_tanh, DynTensor::softplus, |x| x.elu(1.0)];
    for function in levelling {
        assert_near(&gradient_of(&far, function), &[0.0; 6]);
    }
    for function in rising {
        assert_near(&gradient_of(&far, function), &[0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
    }
    for function in levelling.into_iter().chain(rising) {
        assert_near(&gradient_of(&far.narrow(0, 2, 2), |x| function(x).derivative(x)), &[0.0; 2]);
    }
}

/// Each value's distance from the mean in standard deviations, in `f64`.
fn standardised(values: &[f64]) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let variance = values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / values.len() as f64;
    values.iter().map(|x| (x - mean) / (variance + 1e-5).sqrt()).collect()
}

#[test]
fn norms_keep_their_digits_far_from_zero_and_on_constant_data() {
    let ramp = |len, start: f32, step: f32| (0..len).map(|i| start + step * i as f32).collect::<Vec<_>>();
    let first = tensor(&ramp(16, 100.0, 0.001), &[16]).layer_norm(None, None, 1e-5).select(0, 0);
    assert!((first.item::<f32>() + 1.341).abs() < 1e-3, "{first}");
    for data in [ramp(16, 100.0, 0.001), ramp(1001, -3e4, 0.01), ramp(37, 12345.678, 0.0)] {
        let x = tensor(&data, &[data.len()]);
        let by_batch = x.unsqueeze(1).batch_norm(NO_PARAMS, None, Fused::NONE);
        for normalised in [x.layer_norm(None, None, 1e-5), by_batch] {
            assert_each_close("the norm", &values(&normalised), &standardised(&values(&x)), 1e-4, |_| true);
        }
    }
}

#[test]
fn batch_norm_divides_by_the_biased_variance_and_stores_the_unbiased() {
    let (mut mean, mut variance) = (ones(&[1]), ones(&[1]));
    let running = RunningStats { mean: &mut mean, variance: &mut variance, momentum: 1.0 };
    let y = tensor(&[2.0, 2.0, -4.0], &[3, 1]).batch_norm(NO_PARAMS, Some(running), Fused::NONE);
    assert_near(&y, &[2.0, 2.0, -4.0].map(|x| x / 8f64.sqrt()));
    assert_near(&mean, &[0.0]);
    assert_near(&variance, &[12.0]);
}

#[test]
fn ignored_targets_count_for_nothing() {
    let logits = Tensor::from([[0.0f32; 2]; 2]).to(device()).requires_grad();
    for (labels, loss, grad) in [([1, 9], 2f64.ln(), [0.5, -0.5, 0.0, 0.0]), ([9, 9], 0.0, [0.0; 4])] {
        let mean = CrossEntropy::new().ignore(9).of(&logits, &Tensor::from(labels).to(device())).mean();
        assert_near(mean.as_dyn(), &[loss]);
        assert_near(mean.backward().get(&logits).unwrap().as_dyn(), &grad);
    }
}

#[test]
fn losses_of_huge_logits_are_exact() {
    let logits = Tensor::from([[1000.0f32, -1000.0]]).to(device()).requires_grad();
    let loss = cross_entropy(&logits, &Tensor::from([1u32]).to(device()));
    assert_near(loss.as_dyn(), &[2000.0]);
    assert_near(loss.backward().get(&logits).unwrap().as_dyn(), &[1.0, -1.0]);
    for (logit, target, grad) in [(-200.0f32, 1.0f32, -1.0), (200.0, 0.0, 1.0)] {
        let logit = Tensor::from([logit]).to(device()).requires_grad();
        let loss = bce_with_logits(&logit, &Tensor::from([target]).to(device()));
        assert_near(loss.as_dyn(), &[200.0]);
        assert_near(loss.backward().get(&logit).unwrap().as_dyn(), &[grad]);
    }
}

#[test]
fn long_sums_lose_nothing_along_a_packed_or_a_strided_axis() {
    let len = if small() { 1 << 14 } else { 1 << 25 };
    let pairs = ones(&[len, 2]);
    assert_eq!(values(&pairs.mean(0)), [1.0; 2]);
    assert_eq!(values(&pairs.reshape(&[2, len]).mean(1)), [1.0; 2]);
    assert_eq!(values(&pairs.select(1, 1).mean_all()), [1.0]);
    drop(pairs);

    // A tenth is not exact, so a plain running sum is off by percents long before it stalls.
    let len = len / 16;
    let (tenths, total) = (ones(&[len, 1]) * 0.1, 0.1 * len as f64);
    assert_near(&tenths.sum_all(), &[total]);
    assert_near(&tenths.cumsum(0).select(0, len - 1), &[total]);
    assert_near(&gradient_of(&ones(&[1]), |bias| bias * &tenths), &[total]);
    assert_near(&tenths.logsumexp_all(), &[0.1 + (len as f64).ln()]);
    assert_near(&(tenths.softmax(0).select(0, 0) * len as f64), &[1.0]);
    assert_near(&tenths.transpose().rms_norm(None, 0.0).select(1, 0), &[1.0]);
    assert_near(&tenths.cast(DType::Bf16).ones_like().mean_all(), &[1.0]);
}

network! {
    struct Cnn: [Batch, 1, 4, 4] -> [Batch, 2] {
        conv: Conv2d<_, 3, 3, 1, 1>, bn: BatchNorm2d<_>, Relu, MaxPool2d<2>,
        Flatten, norm: LayerNorm<_>, Dropout, fc: Linear<_, 2>,
    }
}

#[test]
fn empty_tensors_give_zeros_or_empty_results() {
    let product = ones(&[2, 0]).matmul(&ones(&[0, 3]));
    assert_eq!((product.dims(), values(&product)), (&[2, 3][..], vec![0.0; 6]));

    let (model, none) = (Cnn::new().to(device()).unwrap(), Tensor::zeros(&[0]).to(device()));
    assert_eq!(model.predict(none.clone()).dims(), [0, 2]);
    let grads = model.forward(none, &Ctx::train(0)).sum_all().backward();
    assert!(grads.iter().flat_map(|(_, grad)| values(grad)).all(|x| x == 0.0));
    assert_eq!(model.bn.running_var.value().to_vec(), [1.0; 3]);
}

#[test]
fn the_first_of_equal_extremes_wins_and_a_nan_spreads_at_any_length() {
    assert_eq!(tensor(&[-3.0, -1.0, -1.0], &[3]).argmax(0).item::<u32>(), 1);
    let lengths = if small() { vec![1, 33] } else { (1..=35).chain([64, 65, 1000, 70_001]).collect() };
    for len in lengths {
        for at in [0, len / 2, len - 1] {
            let data: Vec<_> = (0..len).map(|i| if i < at { -3.0 } else { -1.0 }).collect();
            assert_eq!(tensor(&data, &[len]).argmax(0).item::<u32>(), at as u32);
            let mut x = tensor(&data, &[len]);
            x.set_slice(0, at, &tensor(&[f32::NAN], &[1]));
            let through =
                [x.relu(), x.maximum(0.0), x.minimum(0.0), x.clamp(0.0, 1.0)].map(|y| y.select(0, at));
            let columns = DynTensor::stack(&[&x, &x], 1);
            let reduced = [x.max(0), x.min(0), columns.max(0), columns.min(0)];
            assert!(through.iter().chain(&reduced).flat_map(values).all(f64::is_nan), "at {at} of {len}");
        }
    }
}

#[test]
fn a_fused_relu_passes_a_nan_on() {
    let (x, relu) = (ones(&[2, 3, 2, 2]) * f64::NAN, Fused::NONE.relu());
    for y in [
        x.linear(&ones(&[5, 2]), None, relu),
        x.conv2d(&ones(&[5, 3, 1, 1]), None, ConvOptions::default(), relu),
        x.batch_norm(NO_PARAMS, None, relu),
        x.batch_norm_with(&ones(&[3]), &ones(&[3]), NO_PARAMS, relu),
    ] {
        assert!(values(&y).into_iter().all(f64::is_nan));
    }
}

#[test]
fn a_block_changes_only_its_slice_on_each_axis() {
    const DIMS: [usize; 4] = [2, 3, 4, 5];
    for axis in 0..4 {
        let (mut whole, mut part) = (ones(&DIMS), DIMS);
        part[axis] -= 1;
        whole.add_slice(axis, 1, &(ones(&part) * 6.0));
        let stride: usize = DIMS[axis + 1..].iter().product();
        let expected: Vec<_> =
            (0..120).map(|i| if (i / stride).is_multiple_of(DIMS[axis]) { 1.0 } else { 7.0 }).collect();
        assert_eq!(values(&whole), expected);
        for start in [2, usize::MAX] {
            assert_refused("add_slice: .. overhangs [2, 3, 4, 5]", || {
                whole.add_slice(axis, start, &ones(&part))
            });
        }
        assert_eq!(values(&whole), expected);
    }
}

#[test]
fn a_nan_in_padding_does_not_pass_an_attention_mask() {
    let mask = tensor(&[1.0, 0.0, 1.0], &[3]).cast(DType::Bool);
    for dtype in [DType::F32, DType::F64] {
        let column = |values: &[f32]| tensor(values, &[1, 1, values.len(), 1]).cast(dtype).requires_grad();
        let [queries, keys, values] = [&[0.0][..], &[1.0, f32::NAN, 2.0], &[3.0, f32::NAN, 5.0]].map(column);
        let mixed = queries.attention(&keys, &values, Some(&mask), AttentionOptions::new());
        assert_near(&mixed, &[4.0]);
        let grads = mixed.sum_all().backward();
        assert_near(&grads.get(&queries).unwrap(), &[0.5]);
        assert_near(&grads.get(&values).unwrap(), &[0.5, 0.0, 0.5]);
    }
}
