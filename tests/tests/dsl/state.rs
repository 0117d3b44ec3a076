//! Parameters, buffers, ties, seeds and the context of a pass.

use omega::Key;
use omega::prelude::*;

use crate::{assert_close, names, sample, weights};

network! {
    #[model(tie(head.weight = embed.weight))]
    struct Lm: [Batch] of u32 -> [Batch, 5] { embed: Embedding<5, 3>, head: Linear<_, 5>(bias = false) }
}

#[test]
fn a_tied_weight_is_one_parameter_and_gets_both_gradients() {
    let (lm, ids) = (Lm::new(), Tensor::<shape![Batch], u32>::from_vec(vec![1, 4], &[2]).unwrap());
    assert_eq!((names(&lm), lm.param_count()), (vec!["embed.weight".to_owned()], 15));

    let mut untied = lm.clone();
    untied.head.weight = untied.head.weight.clone();
    let gradients = |lm: &Lm| cross_entropy(&lm.forward(ids.clone(), &Ctx::eval()), &ids).backward();
    let (tied, apart) = (gradients(&lm), gradients(&untied));
    let sum = apart.get(&untied.embed.weight).unwrap() + apart.get(&untied.head.weight).unwrap();
    assert_close(&tied.get(&lm.head.weight).unwrap().to_vec(), &sum.to_vec());
}

#[test]
fn a_clone_has_its_own_values_and_keeps_its_ties() {
    let lm = Lm::new();
    let (before, copy) = (weights(&lm), lm.clone().to(Device::CPU).unwrap());
    assert_eq!(weights(&copy), before);
    copy.embed.weight.set(&Tensor::ones(&[])).unwrap();
    assert_eq!(copy.head.weight.value().to_vec(), [1.0; 15]);
    assert_eq!(weights(&lm), before);
}

#[test]
fn the_seed_decides_the_weights() {
    type Twins = [Linear<4, 4>; 2];
    assert_eq!(weights(&Twins::new()), weights(&Twins::seeded(0)));
    assert_eq!(weights(&Twins::seeded(3)), weights(&Init::seed(3).build::<Twins>().unwrap()));
    assert_ne!(weights(&Twins::new()), weights(&Twins::seeded(1)));
    let [first, second] = Twins::new();
    assert_ne!(weights(&first), weights(&second));
}

#[test]
fn first_values_follow_pytorchs_defaults_unless_told_otherwise() {
    #[model]
    struct Layers {
        conv: Conv2d<8, 300, 5, 1, 0, 2>,
        embed: Embedding<100, 100>,
        #[init(init = Initializer::Normal(0.02), bias_init = Initializer::Zeros)]
        linear: Linear<100, 100>,
        #[init(uniform = 3.0)]
        bare: Param<shape![10000]>,
    }
    let deviation = |values: &[f32]| (values.iter().map(|x| x * x).sum::<f32>() / values.len() as f32).sqrt();
    // The convolution has 4 * 25 inputs for each output, and a uniform draw has a deviation of bound / sqrt(3).
    let expected = [0.1 / 3f32.sqrt(), 0.1 / 3f32.sqrt(), 1.0, 0.02, 0.0, 3f32.sqrt()];
    for (values, expected) in weights(&Layers::new()).iter().zip(expected) {
        assert!(
            (deviation(values) - expected).abs() <= 0.08 * expected,
            "{} is not {expected}",
            deviation(values)
        );
    }
}

#[test]
fn only_recording_passes_give_unfrozen_parameters_gradients() {
    let (layers, x) = (<network![Linear<2, 2>, Linear<2, 2>]>::new(), sample::<shape![Batch, 2]>(&[3], 0));
    let trained = || {
        let grads = layers.forward(x.clone(), &Ctx::eval()).sum_all().backward();
        [&layers.0, &layers.1].map(|layer| grads.get(&layer.weight).is_some())
    };
    layers.0.freeze();
    assert_eq!(trained(), [false, true]);
    assert!(layers.clone().0.weight.is_frozen());
    layers.unfreeze();
    assert_eq!(trained(), [true, true]);
    assert!(!layers.predict(x.clone()).is_tracked());
    assert!(!layers.forward(x, &Ctx::train(0).no_grad()).is_tracked());
}

#[test]
fn each_write_raises_the_version() {
    let param = Param::<shape![2]>::new();
    let before = param.as_dyn().version();
    param.value();
    assert_eq!(param.as_dyn().version(), before);
    param.set(&Tensor::ones(&[])).unwrap();
    assert!(param.as_dyn().version() > before);
}

#[test]
#[should_panic(expected = "set: expected [2] of f32 but found [3] of f32")]
fn a_value_of_another_size_is_refused() {
    let _ = Param::<shape![2]>::new().as_dyn().set(Tensor::<shape![3]>::ones(&[]).as_dyn());
}

#[test]
fn a_replay_draws_the_same_numbers_and_changes_no_buffer() {
    let (layers, x) = (<network![BatchNorm1d<40>, Dropout]>::new(), sample::<shape![Batch, 40]>(&[3], 0));
    let cx = Ctx::train(5);
    let earlier = layers.forward(x.clone(), &cx).to_vec();
    let replay = cx.replay();
    let original = layers.forward(x.clone(), &cx).to_vec();
    let averages = layers.0.running_mean.value().to_vec();
    assert_ne!(earlier, original);
    for _ in 0..2 {
        assert_eq!(layers.forward(x.clone(), &replay.replay()).to_vec(), original);
    }
    assert_eq!(layers.0.running_mean.value().to_vec(), averages);
}

#[test]
fn a_context_made_from_another_continues_its_stream() {
    let cx = Ctx::train(5);
    let keys = [cx.next_key(), cx.no_grad().next_key(), cx.in_eval().next_key(), cx.next_key()];
    assert_eq!(keys.map(|key| (key.seed, key.stream - (1 << 62))), [(5, 0), (5, 1), (5, 2), (5, 3)]);
    assert!(!keys.contains(&Key::from(5)));
}

#[test]
fn passes_on_several_threads_lose_no_update_of_a_buffer() {
    let count = Buffer::<shape![], u32>::new();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let count = &count;
            scope.spawn(move || (0..50).for_each(|_| count.update(&Ctx::train(seed), |n| n + 1)));
        }
    });
    count.update(&Ctx::train(0).replay(), |n| n + 1);
    assert_eq!(count.value().item(), 200);
}

#[test]
fn a_buffer_can_be_read_inside_its_own_update() {
    let total = Buffer::from(Tensor::scalar(2.0f32));
    total.update(&Ctx::train(0), |old| old * total.value() + 1.0);
    assert_eq!(total.value().item(), 5.0);
}

#[test]
#[should_panic = "inside its own `update`"]
fn a_buffer_refuses_a_change_inside_its_own_update() {
    let total = Buffer::from(Tensor::scalar(2.0f32));
    total.update(&Ctx::train(0), |old| total.set(&old).map(|()| old).unwrap());
}

#[model(tie(b.bias = a.bias))]
struct OneBias {
    a: Linear<2, 2>,
    b: Linear<2, 2>,
}

#[model]
struct Containers<A, B, C> {
    #[init(repeat = 2)]
    list: Vec<A>,
    maybe: Option<Box<B>>,
    pairs: [(C, Relu); 1],
}

#[test]
fn optional_parameters_tie_and_containers_hold_generic_layers() {
    assert_eq!(names(&OneBias::new()), ["a.weight", "a.bias", "b.weight"]);
    assert_eq!(Containers::<Linear<1, 1>, Linear<2, 1>, Linear<3, 1>>::new().param_count(), 2 * 2 + 3 + 4);
}

type Rows = Tensor<shape![Batch, 2]>;

#[model]
struct Sum {
    inner: Linear<2, 2>,
}

#[model]
impl Sum {
    fn forward(&self, (x, y): (Rows, Rows), cx: &Ctx) -> Rows {
        self.inner.forward(x, cx) + y.tanh()
    }
}

network! {
    struct Plain: [Batch, 2] -> [Batch, 2] { Dropout, Relu }
}

#[test]
fn a_pass_with_no_tape_ignores_that_its_input_is_tracked() {
    let (h, cx) = (sample::<shape![Batch, 2]>(&[3], 0).requires_grad(), Ctx::eval().no_grad());
    let (sum, pair) = (Sum::new(), (h.clone(), h.clone()));
    let targets = [
        sum.predict(pair.clone()),
        sum.forward(pair, &cx),
        sum.inner.predict(h.clone()),
        sum.inner.forward(h.clone(), &cx),
        Dropout::new().predict(h.clone()),
        Plain::new().predict(h.clone()),
        Plain::new().forward(h.clone(), &cx),
    ];
    for target in targets {
        assert!(!target.is_tracked());
        let grads = (&h * &target).sum_all().backward();
        assert_eq!(grads.get(&h).unwrap().to_vec(), target.to_vec());
    }
}
