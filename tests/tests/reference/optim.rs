//! Optimizers and schedules against PyTorch, step for step.

use omega::optim::*;
use omega::prelude::*;

use crate::support::{
    Failures, Stored, TOLERANCE, assert_close, assert_each_close, assert_refused, loaded, stored, typed,
    values,
};

const LR: f64 = 0.02;

#[model]
struct Mlp {
    tall: Linear<3, 5>,
    wide: Linear<5, 2>,
    spare: Linear<2, 2>,
}

impl Mlp {
    /// `spare` gets a gradient only in odd steps.
    fn gradients(&self, x: &Tensor<shape![7, 3]>, step: usize) -> Gradients {
        let cx = Ctx::train(0);
        let y = self.wide.forward(self.tall.forward(x.clone(), &cx).sin(), &cx);
        let y = if step % 2 == 1 { self.spare.forward(y, &cx) } else { y };
        (y - x.narrow(Last, 0, Const::<2>)).square().sum_all().backward()
    }

    fn weights(&self) -> DynTensor {
        let flat = |(_, param): (_, omega::module::DynParam)| param.value().reshape(&[param.value().len()]);
        let parts: Vec<_> = self.named_params().into_iter().map(flat).collect();
        DynTensor::concat(&parts.iter().collect::<Vec<_>>(), 0)
    }
}

fn stored() -> Stored {
    stored!("optim")
}

/// `step` gives the weights to compare. What counts is how far they have moved, which is the stricter test.
fn follows(name: &str, mut step: impl FnMut(&mut Mlp, Gradients, usize) -> DynTensor) {
    let stored = stored();
    let (mut model, x, trail) =
        (loaded(&stored, "mlp", Mlp::new()), typed(&stored.get("mlp/0")), stored.get(name));
    let start = model.weights();
    for i in 0..trail.size(0) {
        let grads = model.gradients(&x, i);
        let moved = step(&mut model, grads, i) - &start;
        assert_close(&format!("step {i}"), &moved, &(trail.select(0, i) - &start), TOLERANCE);
    }
}

/// Half way, the state moves to a fresh optimizer.
fn optimizer_follows(name: &str, fresh: impl Optimizer + Clone) {
    let mut optimizer = fresh.clone();
    follows(name, |model, grads, step| {
        if step == 3 {
            let state = std::mem::replace(&mut optimizer, fresh.clone()).state();
            optimizer.load_state(model, state).unwrap();
        }
        optimizer.step(model, &grads);
        model.weights()
    });
}

#[test]
fn optimizers_follow_pytorch() {
    let mut failures = Failures::default();
    macro_rules! optimizers {
        ($($name:literal => $optimizer:expr,)*) => { $(failures.check($name, || optimizer_follows($name, $optimizer));)* };
    }
    let is_matrix = |_: &str, dims: &[usize]| dims.len() == 2;
    let biases = Group::of(|name, _| name.ends_with("bias")).lr_factor(3.0).weight_decay(0.0);
    optimizers! {
        "sgd" => Sgd::new(LR),
        "sgd with decay" => Sgd::new(LR).weight_decay(0.3),
        "sgd with momentum" => Sgd::new(LR).momentum(0.8).dampening(0.25).weight_decay(0.3),
        "sgd nesterov" => Sgd::new(LR).nesterov(0.8).weight_decay(0.3),
        "adam" => Adam::new(LR),
        "adam with options" => Adam::new(LR).betas(0.7, 0.9).eps(0.1).weight_decay(0.3),
        "adamw" => AdamW::new(LR),
        "adamw with options" => AdamW::new(LR).betas(0.7, 0.9).eps(0.1).weight_decay(0.3),
        "rmsprop" => RmsProp::new(LR),
        "rmsprop with options" => RmsProp::new(LR).alpha(0.8).eps(0.1).weight_decay(0.3).momentum(0.5).centered(true),
        "adagrad" => Adagrad::new(LR),
        "adagrad with options" => Adagrad::new(LR).lr_decay(0.2).initial_sum(0.5).eps(0.1).weight_decay(0.3),
        "muon" => Muon::new(LR).only(is_matrix),
        "muon with options" =>
            Muon::new(LR).only(is_matrix).weight_decay(0.3).momentum(0.7).nesterov(false).ns_steps(3).match_rms_adamw(true),
        "groups" => AdamW::new(LR).weight_decay(0.3).group(biases),
    }
}

fn descend(model: &mut Mlp, grads: &Gradients) -> DynTensor {
    Sgd::new(LR).step(model, grads);
    model.weights()
}

#[test]
fn a_scheduled_optimizer_follows_pytorch() {
    let mut optimizer = Sgd::new(1.0).momentum(0.8);
    follows("scheduled", |model, grads, step| {
        optimizer.set_lr(ExponentialLr::new(LR, 0.5).lr(step));
        optimizer.step(model, &grads);
        model.weights()
    });
}

#[test]
fn clipping_follows_pytorch() {
    let mut norms = Vec::new();
    follows("clipped by norm", |model, mut grads, _| {
        norms.push(clip_grad_norm(model, &mut grads, 18.0).item());
        descend(model, &grads)
    });
    assert!(norms.iter().any(|&norm| norm > 18.0) && norms.iter().any(|&norm| norm < 18.0), "{norms:?}");
    follows("clipped by value", |model, mut grads, _| {
        clip_grad_value(model, &mut grads, 1.0);
        descend(model, &grads)
    });
}

#[test]
fn a_weight_average_follows_pytorch() {
    let mut average = WeightAverage::new(&loaded(&stored(), "mlp", Mlp::new()), 0.7);
    follows("averaged", |model, grads, _| {
        descend(model, &grads);
        average.update(model);
        average.model().weights()
    });
}

#[test]
fn parameters_without_a_gradient_are_reported_unless_frozen() {
    let (model, x) = (loaded(&stored(), "mlp", Mlp::new()), typed(&stored().get("mlp/0")));
    assert_eq!(params_without_grad(&model, &model.gradients(&x, 0)), ["spare.weight", "spare.bias"]);
    model.spare.freeze();
    assert!(params_without_grad(&model, &model.gradients(&x, 1)).is_empty());
}

fn rates_follow(name: &str, rate: impl FnMut(usize) -> f64) {
    let expected = values(&stored().get(name));
    assert_each_close(name, &(0..expected.len()).map(rate).collect::<Vec<_>>(), &expected, 1e-12, |_| true);
}

#[test]
fn schedules_follow_pytorch() {
    let schedules: [(_, &dyn Schedule); _] = [
        ("step", &StepLr::new(0.5, 3, 0.5)),
        ("milestones", &MultiStepLr::new(0.5, [2, 7, 7, 15], 0.5)),
        ("exponential", &ExponentialLr::new(0.5, 0.9)),
        ("polynomial", &PolynomialLr::new(0.5, 15, 2.5)),
        ("linear", &LinearLr::new(0.125, 0.375, 12)),
        ("cosine", &CosineLr::new(0.5, 0.01, 19)),
        ("warm-up", &LinearLr::warmup(4, CosineLr::new(0.5, 0.0, 15))),
        ("one after another", &StepLr::new(0.5, 2, 0.5).then(7, ExponentialLr::new(0.5, 0.9))),
        ("one cycle", &OneCycle::new(0.5, 20)),
        (
            "one cycle with options",
            &OneCycle::new(0.5, 20).pct_start(0.42).div_factor(4.0).final_div_factor(7.0),
        ),
    ];
    let mut failures = Failures::default();
    for (name, schedule) in schedules {
        failures.check(name, || rates_follow(name, |step| schedule.lr(step)));
    }
}

#[test]
fn plateaus_follow_pytorch() {
    let scores = values(&stored().get("scores"));
    let tuned = |plateau: Plateau| plateau.factor(0.5).threshold(0.1);
    for (name, mut plateau) in [
        ("plateau", Plateau::minimizing(0.5)),
        ("plateau with options", tuned(Plateau::minimizing(0.5)).patience(1).cooldown(2).min_lr(0.02)),
        ("plateau of a rising score", tuned(Plateau::maximizing(0.5)).patience(2)),
    ] {
        rates_follow(name, |step| if step == 0 { plateau.lr(0) } else { plateau.observe(scores[step - 1]) });
    }
}

#[test]
fn a_plateau_treats_negative_scores_as_it_does_positive_ones() {
    for plateau in [Plateau::minimizing(1.0), Plateau::maximizing(1.0)] {
        let rates = |scores: [f64; 5]| {
            let mut plateau = plateau.clone().patience(1).factor(0.5);
            scores.map(|score| plateau.observe(score))
        };
        for score in [2.0, -2.0, 0.0] {
            assert_eq!(rates([score; 5]), [1.0, 1.0, 0.5, 0.5, 0.25], "{score}");
        }
        for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(rates([bad, -2.0, bad, bad, -2.0]), [1.0, 1.0, 1.0, 0.5, 0.5], "{bad}");
        }
    }
    let [mut falling, mut rising] =
        [Plateau::minimizing(1.0), Plateau::maximizing(1.0)].map(|plateau| plateau.patience(0));
    for score in [2.0, 1.0, 0.0, -1.0, -2.0] {
        assert_eq!([falling.observe(score), rising.observe(-score)], [1.0; 2]);
    }
}

#[test]
fn a_schedule_of_no_steps_still_starts_at_its_first_rate() {
    let empty: [&dyn Schedule; 3] = [
        &LinearLr::warmup(3, CosineLr::new(1.0, 0.0, 0)),
        &LinearLr::warmup(3, LinearLr::new(1.0, 0.0, 0)),
        &LinearLr::warmup(3, PolynomialLr::new(1.0, 0, 2.0)),
    ];
    for schedule in empty {
        for (step, rate) in [0.25, 0.5, 0.75, 1.0, 0.0].into_iter().enumerate() {
            assert!((schedule.lr(step) - rate).abs() < 1e-12, "step {step} has {}", schedule.lr(step));
        }
    }
    assert_eq!([0, 1].map(|steps| OneCycle::new(25.0, steps).lr(0)), [1.0; 2]);
    assert_eq!(LinearLr::warmup(0, 0.5).lr(0), 0.5);
}

#[test]
fn a_schedule_refuses_settings_that_give_no_rate() {
    assert_refused("the learning rate .. NaN", || CosineLr::new(1.0, f64::NAN, 5));
    assert_refused("the learning rate .. -1", || LinearLr::new(1.0, -1.0, 5));
    assert_refused("the gamma .. -0.5", || ExponentialLr::new(1.0, -0.5));
    assert_refused("the power .. -1", || PolynomialLr::new(1.0, 5, -1.0));
    assert_refused("the div_factor .. 0", || OneCycle::new(1.0, 5).div_factor(0.0));
}
