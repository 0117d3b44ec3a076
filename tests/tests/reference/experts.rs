//! The mixture of experts against a plain loop in PyTorch, and its counts against hand calculations.

use omega::nn::{Routing, load_balance};
use omega::prelude::*;

use crate::support::{assert_refused, check_layer, device, typed, values, with};
use crate::transformer::stored;

type Mixture<const EXPERTS: usize, const TOP: usize> = MixtureOfExperts<4, SwiGlu<4, 3>, EXPERTS, TOP>;

fn rows(count: usize) -> Tensor<shape![Batch, 4]> {
    typed(&DynTensor::normal(&[count, 4], 0, device()))
}

fn check<const EXPERTS: usize, const TOP: usize>(name: &str) {
    check_layer(
        &stored(),
        name,
        with::<Mixture<EXPERTS, TOP>>(|options| options.noisy(false)),
        |layer, x, cx| {
            let (y, routing) = layer.forward_routed(typed::<shape![Batch, Seq, 4], _>(&x[0]), cx);
            DynTensor::concat(
                &[&y.as_dyn().reshape(&[y.len()]), &routing.load_balance().as_dyn().unsqueeze(0)],
                0,
            )
        },
    );
}

#[test]
fn outputs_balance_and_gradients_match_a_plain_loop() {
    check::<4, 2>("two of four experts");
    check::<5, 1>("one of five experts");
}

/// Reports how many rows it is given.
#[model]
struct Counter;

#[model]
impl Counter {
    fn forward(&self, x: Tensor<shape![Batch, 4]>, cx: &Ctx) -> Tensor<shape![Batch, 4]> {
        cx.report(x.size(Batch));
        x
    }
}

#[test]
fn an_expert_runs_once_on_the_rows_that_chose_it() {
    let layer = MixtureOfExperts::<4, Counter, 16, 2>::new().to(device()).unwrap();
    for count in [5, 0] {
        let cx = Ctx::eval().collecting();
        assert_eq!(layer.forward(rows(count), &cx).dims(), [count, 4]);
        let routing = cx.take_reports::<Routing>().remove(0);
        let used: Vec<_> = routing.usage().iter().copied().filter(|&rows| rows > 0).collect();
        assert_eq!(cx.take_reports::<usize>(), used);
        assert_eq!([used.iter().sum(), routing.choices().len()], [2 * count; 2]);
        assert!(routing.load_balance().item().is_finite());
    }
}

#[test]
fn noise_is_seeded_learned_and_only_in_training() {
    let layer = Mixture::<4, 2>::new().to(device()).unwrap();
    let choices = |cx: Ctx| layer.forward_routed(rows(32), &cx).1.choices().to_vec();
    assert_eq!(choices(Ctx::train(1)), choices(Ctx::train(1)));
    assert_ne!(choices(Ctx::train(1)), choices(Ctx::train(2)));
    assert_eq!(choices(Ctx::train(1).in_eval()), choices(Ctx::train(2).in_eval()));
    let grads = layer.forward(rows(32), &Ctx::train(1)).square().sum_all().backward();
    let grad = grads.get(&layer.noise.as_ref().unwrap().weight).unwrap();
    assert!(values(grad.as_dyn()).iter().all(|&grad| grad != 0.0));
}

network! {
    struct Sparse: [Batch, 4] -> [Batch, 2] {
        layers: repeat 2 { residual { mixture: MixtureOfExperts<_, network![Linear<4, 3>, Relu, Linear<3, 4>], 5, 2> } },
        head: Linear<_, 2>,
    }
}

#[test]
fn a_model_reports_each_layer_and_sums_their_balance() {
    let (model, cx) = (Sparse::new().to(device()).unwrap(), Ctx::train(0).collecting());
    model.forward(rows(7), &cx);
    let routings = cx.take_reports::<Routing>();
    let [first, second] = [0, 1].map(|i| routings[i].load_balance().item());
    assert_eq!((routings.len(), load_balance(&routings).item()), (2, first + second));
    let grads = load_balance(&routings).backward();
    assert!(model.layers.iter().all(|layer| grads.get(&layer.mixture.router.weight).is_some()));
    assert_refused("no routings", || load_balance(&cx.take_reports()));
    assert_refused("cx.collecting()", || Ctx::train(0).take_reports::<Routing>());
}

#[test]
fn active_parameters_are_those_of_the_chosen_experts_and_tied_ones_count_once() {
    let (expert, router, head) = (4 * 3 + 3 + 3 * 4 + 4, 2 * 5 * 4, 4 * 2 + 2);
    let model = Sparse::new();
    assert_eq!(model.param_count(), 2 * (router + 5 * expert) + head);
    assert_eq!(model.active_param_count(), 2 * (router + 2 * expert) + head);

    let mut tied = Mixture::<5, 2>::new();
    for i in 1..5 {
        tied.experts[i].down_proj.weight = tied.experts[0].down_proj.weight.share();
    }
    let tied = tied.clone();
    assert_eq!(tied.param_count(), router + 12 + 5 * 24);
    assert_eq!(tied.active_param_count(), router + 12 + 2 * 24);

    let nested = MixtureOfExperts::<4, Mixture<5, 2>, 5, 3>::new();
    assert_eq!(nested.active_param_count(), router + 3 * (router + 2 * 36));
}
