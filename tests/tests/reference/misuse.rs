//! Calls that could go wrong in silence: each is right, or is refused at the caller's line.

use omega::loss::CrossEntropy;
use omega::nn::KvCache;
use omega::optim::{RmsProp, clip_grad_norm, clip_grad_value};
use omega::prelude::*;

use crate::support::assert_refused;

/// A gradient of 1 for the parameter.
fn unit_gradient(param: &Param<()>) -> Gradients {
    param.get(&Ctx::eval()).backward()
}

#[test]
fn requires_grad_keeps_a_graph_and_get_refuses_its_middle() {
    let x = Tensor::scalar(3.0f32).requires_grad();
    let middle = (&x * 2.0).requires_grad();
    let grads = middle.square().backward();
    assert_eq!(grads.get(&x).unwrap().item(), 24.0);
    assert_refused("`loss.derivative .. detach().requires_grad()", || grads.get(&middle));
}

#[test]
fn an_untracked_output_is_refused_but_a_constant_derivative_is_not() {
    let x = Tensor::scalar(3.0f32).requires_grad();
    assert_refused("nothing that is tracked", || x.detach().backward_with(&x));
    assert_refused("nothing that is tracked", || x.detach().derivative(&x));
    let orders = std::iter::successors(Some(&x * 2.0), |y| Some(y.derivative(&x)));
    assert_eq!(orders.take(4).map(|y| y.item()).collect::<Vec<_>>(), [6.0, 2.0, 0.0, 0.0]);
    assert_refused("keeps no tape", || Relu.pullback(Tensor::from([1.0f32]), &Ctx::eval().no_grad()).0);
}

#[test]
fn an_optimizer_follows_a_clone_but_refuses_a_second_model() {
    let (mut first, mut optimizer) = (Param::<()>::new(), Adam::new(0.1));
    let mut second = first.clone();
    let [for_first, for_second] = [&first, &second].map(unit_gradient);
    assert_refused("none of these gradients", || optimizer.step(&mut first, &for_second));
    optimizer.step(&mut first, &for_first);
    optimizer.step(&mut second, &for_second);
    assert_refused("its own optimizer", || optimizer.step(&mut first, &for_first));
    first.freeze();
    optimizer.step(&mut first, &for_second);
}

#[test]
fn a_setting_that_changes_after_a_step_starts_its_state() {
    let (mut param, mut sgd) = (Param::<()>::new(), Sgd::new(1.0));
    let grads = unit_gradient(&param);
    sgd.step(&mut param, &grads);
    sgd = sgd.momentum(0.5);
    sgd.load_state(&param, sgd.state()).unwrap();
    sgd.step(&mut param, &grads);
    sgd.step(&mut param, &grads);
    assert_eq!(param.value().item(), -3.5);

    let mut rms = RmsProp::new(1.0).alpha(0.5);
    rms.step(&mut param, &grads);
    rms = rms.centered(true);
    rms.step(&mut param, &grads);
    let part = |name| rms.state().into_iter().find(|(key, _)| key.ends_with(name)).unwrap().1.item::<f32>();
    assert_eq!([part("square_avg"), part("grad_avg")], [0.75, 0.5]);
}

#[test]
fn gradients_add_up_and_an_infinite_limit_clips_nothing() {
    let param = Param::<()>::new();
    let mut grads = (0..3).map(|_| unit_gradient(&param)).sum::<Gradients>() + unit_gradient(&param);
    assert_eq!(clip_grad_norm(&param, &mut grads, f64::INFINITY).item(), 4.0);
    clip_grad_value(&param, &mut grads, f64::INFINITY);
    assert_eq!(grads.get(&param).unwrap().item(), 4.0);
}

#[test]
fn an_ignored_row_of_minus_infinity_has_no_gradient_under_smoothing() {
    let logits = Tensor::from([[0.0f32; 2], [f32::NEG_INFINITY; 2]]).requires_grad();
    let loss = CrossEntropy::new().ignore(9).smoothing(0.5).of(&logits, &Tensor::from([0u32, 9])).mean();
    let grad = loss.backward().get(&logits).unwrap();
    assert!((grad - Tensor::from([[-0.25, 0.25], [0.0, 0.0]])).abs().sum_all().item() < 1e-6);
}

#[test]
fn an_empty_input_gives_a_loss_of_zero_that_is_on_the_tape() {
    let (rows, steps) = (Tensor::<shape![Batch, 2]>::zeros(&[0]), Tensor::<shape![3, Seq, 2]>::zeros(&[0]));
    let cx = Ctx::train(0);
    let losses = [
        mse(&MixtureOfExperts::<2, Linear<2, 2>, 3, 2>::new().forward(rows.clone(), &cx), &rows),
        mse(&Rnn::<2, 2>::new().forward(steps.clone(), &cx), &steps),
        mse(&Gru::<2, 2>::new().forward(steps.clone(), &cx), &steps),
        mse(&Lstm::<2, 2>::new().forward(steps.clone(), &cx), &steps),
    ];
    for loss in losses {
        assert_eq!(loss.item(), 0.0);
        assert!(loss.backward().iter().all(|(_, grad)| grad.abs().sum_all().item::<f32>() == 0.0));
    }
}

#[test]
fn a_transformer_refuses_another_batch_at_the_callers_line() {
    let (batch, cx) = (|size| Tensor::<shape![Batch, Seq, 4]>::zeros(&[size, 2]), Ctx::eval());
    assert_refused("attention", || {
        TransformerDecoderLayer::<4, 2, 4>::new().forward((batch(2), batch(3)), &cx)
    });
    let (encoder, mut cache) = (TransformerEncoderLayer::<4, 2, 4>::new(), KvCache::new());
    let _ = encoder.forward_with(batch(2), None, Some(&mut cache), &cx);
    assert_refused("KvCache", || encoder.forward_with(batch(3), None, Some(&mut cache), &cx));
}

#[test]
fn a_float_label_that_is_no_class_cannot_be_cast() {
    assert_refused("u32 cannot hold -1", || Tensor::from([1.0f32, -1.0]).cast::<u32>());
    assert_refused("u32 cannot hold NaN", || Tensor::from([f32::NAN, 2.0]).cast::<u32>());
    assert_eq!(Tensor::from([0.0f32, 2.0]).cast::<u32>().to_array(), [0, 2]);
}
