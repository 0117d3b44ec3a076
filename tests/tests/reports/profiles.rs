//! What the profiler charges to whom. No test depends on how long anything takes.

use std::time::Duration;

use omega::inspect::{Profile, Profiler, Summary};
use omega::prelude::*;

use crate::summaries::Net;

network! {
    struct Mlp: [Batch, 4] -> [Batch, 2] {
        body: { fc: Linear<_, 8>, Relu, recompute { inner: Linear<_, 16>, Tanh } }, head: Linear<_, 2>,
    }
}

fn train(model: &mut Mlp, steps: u64) {
    let mut optimizer = Sgd::new(0.1);
    for step in 0..steps {
        let loss = model.forward(Tensor::normal(&[5], step), &Ctx::train(step)).square().mean_all();
        optimizer.step(model, &loss.backward());
    }
}

fn profiled(model: &mut Mlp) -> Profile {
    let profiler = Profiler::start(model);
    train(model, 3);
    profiler.finish()
}

#[test]
fn each_layer_is_charged_its_own_tensors_in_both_directions() {
    let profile = profiled(&mut Mlp::new());
    let floats = |name: &str| {
        let cost = profile.layer(name).unwrap();
        assert_eq!([cost.forward.is_zero(), cost.backward.is_zero()], [cost.calls == 0; 2], "{name}");
        (cost.calls, cost.forward_bytes / (3 * 4), cost.backward_bytes / (3 * 4))
    };
    // The first layer's input needs no gradient, and its ReLU is fused into it.
    assert_eq!(floats("body.fc"), (3, 5 * 8, 8 * 4 + 8));
    assert_eq!(floats("body.1"), (0, 0, 0));
    assert_eq!(floats("body.inner"), (3, 5 * 16, 5 * 8 + 16 * 8 + 16));
    // An activation's gradient is taken in place.
    assert_eq!(floats("body.3"), (3, 5 * 16, 0));
    assert_eq!(floats("body"), (3, 5 * 40, 40 + 184));
    assert_eq!(floats("head"), (3, 5 * 2, 5 * 16 + 2 * 16 + 2));
}

#[test]
fn the_ops_account_for_all_the_time() {
    let profile = profiled(&mut Mlp::new());
    assert_eq!(profile.ops().map(|(_, cost)| cost.time()).sum::<Duration>(), profile.time());
    let calls = ["linear", "tanh", "(optimizer)", "(recompute)"].map(|op| profile.op(op).unwrap().calls);
    assert_eq!(calls, [9, 3, 3, 3]);
    let table = profile.depth(1).to_string();
    assert!(table.contains("\n  head ") && !table.contains("inner"), "{table}");
}

#[test]
fn a_profile_changes_no_bit() {
    let (mut watched, mut plain) = (Mlp::new(), Mlp::new());
    _ = profiled(&mut watched);
    train(&mut plain, 3);
    assert_eq!(watched.body.fc.weight.value().to_vec(), plain.body.fc.weight.value().to_vec());
}

#[test]
fn other_threads_models_and_observers_are_kept_apart() {
    let (model, other) = (Mlp::new(), Net::new());
    let profiler = Profiler::start(&model);
    std::thread::scope(|scope| drop(scope.spawn(|| model.predict(Tensor::ones(&[1])))));
    _ = Summary::new(&model, Tensor::ones(&[1]));
    other.predict(Tensor::ones(&[1]));
    model.head.predict(Tensor::<shape![Batch, 16]>::ones(&[1]));
    let profile = profiler.finish();
    let called: Vec<_> = profile.layers().filter(|(_, cost)| cost.calls > 0).map(|(name, _)| name).collect();
    assert_eq!(called, ["head"]);
    assert_eq!(profile.op("linear").unwrap().calls, 1 + 3);
}

#[test]
fn held_memory_shows_what_recompute_saves() {
    network! {
        struct Twice: [Batch, 4] -> [Batch, 4] {
            plain: { up: Linear<_, 1024>, Tanh, down: Linear<_, 4> },
            lean: { recompute { up: Linear<_, 1024>, Tanh, down: Linear<_, 4> } },
        }
    }
    // The allocator counts the other tests' tensors too, so this one must dwarf them.
    let (model, activation) = (Twice::new(), 4096 * 1024 * 4);
    let profiler = Profiler::start(&model);
    let _output = model.forward(Tensor::ones(&[4096]), &Ctx::train(0));
    let profile = profiler.finish();
    let held = |name| (profile.layer(name).unwrap().held_bytes as f64 / activation as f64).round();
    // `Tanh` keeps its input, and so does `down`.
    assert_eq!([held("plain"), held("lean")], [2.0, 0.0], "{profile}");
    assert!(profile.peak_bytes() >= 4 * activation, "{profile}");
}
