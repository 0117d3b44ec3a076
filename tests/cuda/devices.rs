//! Models on the device that `OMEGA_TEST_DEVICE` names: their files, and steps that are replayed.

mod decoding;
mod generators;
mod locators;
mod memory;
mod mixed_precision;
mod replicas;
mod storage_forms;
mod trainer;
mod waits;

use omega::prelude::*;
use omega::{Key, Precision, StepGraph};
use std::cell::Cell;

network! {
    struct Net: [Batch, 2, 6, 6] -> [Batch, 3] {
        conv: Conv2d<_, 4, 3>, bn: BatchNorm2d<_>, Relu, Flatten,
        fc1: Linear<_, 8>, Dropout(p = 0.3), Gelu,
        fc2: Linear<_, 3>,
    }
}

type Examples = (Tensor<shape![Batch, 2, 6, 6]>, Tensor<shape![Batch], u32>);

fn device() -> Device {
    std::env::var("OMEGA_TEST_DEVICE").map_or(Device::CPU, |name| name.parse().unwrap())
}

fn net() -> Net {
    Net::seeded(1).to(device()).unwrap()
}

fn examples(count: usize, seed: u64, device: Device) -> Examples {
    let pixels = (0..count as u64 * 72).map(|i| (Key::from(seed).words(i)[0] % 100) as f32 / 50.0 - 1.0);
    let labels = (0..count as u32).map(|i| (i + seed as u32) % 3);
    let images = Tensor::from_vec(pixels.collect(), &[count]).unwrap();
    (images.to(device), Tensor::from_vec(labels.collect(), &[count]).unwrap().to(device))
}

fn loss(net: &Net, (images, labels): &Examples, cx: &Ctx) -> Tensor<()> {
    cross_entropy(&net.forward(images.clone(), cx), labels)
}

fn state(net: &Net) -> Vec<Vec<f32>> {
    let params = net.named_params().into_iter().map(|(_, param)| param.value());
    let buffers = net.named_buffers().into_iter().map(|(_, buffer)| buffer.value());
    params.chain(buffers).map(|value| value.cast(omega::DType::F32).to_vec()).collect()
}

/// How many replays a GPU makes, where the CPU makes none.
fn on_gpu(count: usize) -> usize {
    if device().is_cpu() { 0 } else { count }
}

/// Trains one model through a `StepGraph` and another without, and gives the number of replays. `prepare` may
/// change the model before each step, and gives the batch size and the context.
fn replays_with_equal_bits(
    steps: u64,
    function: impl Fn(&Net, &Examples, &Ctx) -> Tensor<()>,
    mut prepare: impl FnMut(u64, &mut Net) -> (usize, Ctx),
) -> usize {
    let mut graph = StepGraph::new(&function);
    let [(plain, plain_losses), (replayed, replayed_losses)] = [false, true].map(|uses_graph| {
        let (mut net, mut optimizer, mut losses) = (net(), AdamW::new(0.01), Vec::new());
        for step in 0..steps {
            let (count, cx) = prepare(step, &mut net);
            let batch = examples(count, step, device());
            let (loss, gradients) = if uses_graph {
                graph.run(&net, &batch, &cx)
            } else {
                let loss = function(&net, &batch, &cx);
                (loss.detach(), loss.backward())
            };
            optimizer.step(&mut net, &gradients);
            // The losses are read only at the end, so a replay that overwrote an earlier one would show.
            losses.push((loss, cx.next_key()));
        }
        (net, losses.iter().map(|(loss, key)| (loss.item(), *key)).collect::<Vec<_>>())
    });
    assert_eq!(replayed_losses, plain_losses);
    assert_eq!(state(&replayed), state(&plain));
    graph.replays()
}

#[test]
fn replayed_steps_have_the_bits_of_plain_ones() {
    assert_eq!(replays_with_equal_bits(5, loss, |step, _| (4, Ctx::train(step))), on_gpu(4));
}

#[test]
fn each_shape_and_setting_gets_its_own_graph() {
    let prepare = |step, _: &mut Net| match step % 4 {
        0 => (4, Ctx::train(step)),
        1 => (3, Ctx::train(step)),
        2 => (4, Ctx::eval()),
        _ => (4, Ctx::train(step).with_precision(Precision::Tf32)),
    };
    assert_eq!(replays_with_equal_bits(12, loss, prepare), on_gpu(8));
}

#[test]
fn parameters_that_move_or_freeze_are_recorded_anew() {
    let prepare = |step, net: &mut Net| {
        match step {
            3 => net.fc2.weight.set(&(net.fc2.weight.value() * 0.5)).unwrap(),
            6 => net.conv.freeze(),
            _ => {}
        }
        (4, Ctx::train(step))
    };
    assert_eq!(replays_with_equal_bits(9, loss, prepare), on_gpu(6));
}

#[test]
fn a_snapshot_keeps_its_values_while_replays_go_on() {
    let mut snapshots = Vec::new();
    replays_with_equal_bits(7, loss, |step, net| {
        if step == 3 {
            snapshots.push((net.clone(), state(net)));
        }
        (4, Ctx::train(step))
    });
    snapshots.iter().for_each(|(snapshot, values)| assert_eq!(&state(snapshot), values));
}

#[test]
fn steps_that_depend_on_the_host_are_not_replayed() {
    let reads = |net: &Net, batch: &Examples, cx: &Ctx| {
        let loss = loss(net, batch, cx);
        &loss / loss.item()
    };
    let draws =
        |net: &Net, batch: &Examples, cx: &Ctx| loss(net, batch, cx) * (cx.next_key().words(0)[0] % 9) as f32;
    assert_eq!(replays_with_equal_bits(3, reads, |step, _| (4, Ctx::train(step))), 0);
    assert_eq!(replays_with_equal_bits(3, loss, |step, _| (4, Ctx::train(step).collecting())), 0);
    assert_eq!(replays_with_equal_bits(3, draws, |step, _| (4, Ctx::train(step))), 0);
}

#[test]
fn a_replay_gives_every_output_without_calling_the_function() {
    let (net, calls) = (net(), Cell::new(0));
    let mut graph = StepGraph::new(|net: &Net, (images, labels): &Examples, cx: &Ctx| {
        calls.set(calls.get() + 1);
        let logits = net.forward(images.clone(), cx);
        (cross_entropy(&logits, labels), logits)
    });
    for seed in 0..4 {
        let batch = examples(2, seed, device());
        let ((_, logits), _) = graph.run(&net, &batch, &Ctx::eval());
        assert_eq!(logits.to_vec(), net.forward(batch.0, &Ctx::eval()).to_vec());
    }
    assert_eq!(calls.get(), 4 - on_gpu(2));
}

#[test]
fn training_follows_the_cpu_with_the_same_dropout() {
    let [on_cpu, on_device] = [Device::CPU, device()].map(|device| {
        let (mut net, mut optimizer) = (Net::seeded(1).to(device).unwrap(), Sgd::new(0.1));
        let mut graph = StepGraph::new(loss);
        let step = |step| {
            let (loss, gradients) = graph.run(&net, &examples(4, step, device), &Ctx::train(step));
            optimizer.step(&mut net, &gradients);
            loss.item()
        };
        (0..5).map(step).collect::<Vec<f32>>()
    });
    assert!(on_cpu.iter().zip(&on_device).all(|(a, b)| (a - b).abs() < 1e-4), "{on_cpu:?} {on_device:?}");
}

#[test]
fn weights_saved_on_one_device_load_on_the_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("net.safetensors");
    for (from, to) in [(device(), Device::CPU), (Device::CPU, device())] {
        let (saved, mut loaded) = (Net::seeded(1).to(from).unwrap(), Net::seeded(2).to(to).unwrap());
        // A training pass moves the batch norm's buffers off their defaults.
        _ = loss(&saved, &examples(4, 0, from), &Ctx::train(0));
        saved.save(&path).unwrap();
        loaded.load(&path).unwrap();
        assert_eq!(state(&loaded), state(&saved));
        assert!(loaded.named_params().iter().all(|(_, param)| param.device() == to));
    }
}

#[test]
fn a_batch_on_another_device_is_refused_with_the_remedy() {
    if !device().is_cpu() {
        let panic = std::panic::catch_unwind(|| net().predict(examples(2, 0, Device::CPU).0)).unwrap_err();
        let message = panic.downcast::<String>().unwrap();
        assert!(
            message.contains("on cpu and another on cuda") && message.contains(".to(device)"),
            "{message}"
        );
    }
}
