//! A GPU's memory under training, and graphs that fail. Settings hold for a whole process, so each case has its own.

use crate::{Examples, Net, device, loss, net, replays_with_equal_bits};
use omega::prelude::*;
use omega::{DType, DynTensor, Key, Memory, StepGraph};
use std::cell::Cell;
use std::env;

network! {
    struct Block: [Batch, Seq, 256] -> [Batch, Seq, 256] {
        residual { LayerNorm<256>, MultiheadAttention<256, 4>(causal = true) },
        residual { LayerNorm<256>, Linear<256, 1024>, Gelu, Linear<1024, 256> },
    }
}

network! {
    struct Gpt: [Batch, Seq] of u32 -> [Batch, Seq, 4096] {
        Embedding<4096, 256>, [Block; 3], LayerNorm<256>, Linear<256, 4096>,
    }
}

type Tokens = Tensor<shape![Batch, Seq], u32>;

const MIB: usize = 1 << 20;

/// The emulator computes nothing, and so has time for real sizes.
const DRY: (&str, &str) = ("EMULATOR_DRY", "1");

pub fn is_emulated() -> bool {
    env::var_os("EMULATOR_BUILD").is_some()
}

/// Runs the calling test again with these variables, and there calls `body`. It gives what that printed.
pub fn in_process_with(variables: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
    let case = format!("{variables:?}");
    if let Ok(wanted) = env::var("OMEGA_TEST_CASE") {
        return (wanted == case).then(body).and(None);
    }
    if device().is_cpu() {
        return None;
    }
    let mut command = std::process::Command::new(env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command.envs([("OMEGA_TEST_CASE", &*case), ("OMEGA_CUDA_MEMORY_CACHE", "1")]);
    // What a dry run compiles and finds out must not reach other tests.
    let cache = tempfile::tempdir().unwrap();
    if is_emulated() {
        command.env("OMEGA_CUDA_CACHE", cache.path());
    }
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(printed.contains(" 1 passed"), "{case}: {printed}");
    println!("{printed}");
    Some(printed)
}

fn memory() -> Memory {
    device().memory().unwrap().unwrap()
}

fn reserved() -> usize {
    memory().used + memory().cached
}

fn filled(bytes: usize) -> DynTensor {
    DynTensor::ones(&[bytes / 4], DType::F32, device())
}

fn gpt() -> Gpt {
    Init::seed(1).device(device()).build().unwrap()
}

fn tokens(length: usize) -> Tokens {
    Tokens::from_vec((0..16 * length as u32).map(|i| i % 4096).collect(), &[16, length]).unwrap().to(device())
}

fn gpt_loss(model: &Gpt, tokens: &Tokens, cx: &Ctx) -> Tensor<()> {
    cross_entropy(&model.forward(tokens.clone(), cx), tokens)
}

#[test]
fn batches_of_varying_length_reserve_little_more_than_their_peak() {
    in_process_with(&[DRY], || {
        let (mut model, mut optimizer, mut losses, mut worst) = (gpt(), AdamW::new(1e-4), Vec::new(), 0.0);
        for step in 0..1000 {
            // The longest that a batch can be grows throughout.
            let length = 32 + Key::from(7).words(step)[0] as usize % (64 + step as usize / 2);
            let loss = gpt_loss(&model, &tokens(length), &Ctx::train(step));
            optimizer.step(&mut model, &loss.backward());
            losses.push(loss.detach());
            worst = f64::max(worst, reserved() as f64 / memory().peak as f64);
        }
        println!("reserved: at most {worst:.3} times the peak, and at last {} MiB", reserved() / MIB);
        assert!(worst <= 1.3);
    });
}

#[test]
fn a_warm_step_asks_the_driver_for_no_memory() {
    for virtual_memory in ["1", "0"] {
        in_process_with(&[DRY, ("EMULATOR_VIRTUAL_MEMORY", virtual_memory)], || {
            let (mut model, mut optimizer) = (gpt(), AdamW::new(1e-4));
            let sizes = [0; 12].map(|step| {
                let gradients = gpt_loss(&model, &tokens(200), &Ctx::train(step)).backward();
                optimizer.step(&mut model, &gradients);
                reserved()
            });
            assert_eq!(sizes[2], sizes[11], "{sizes:?}");
        });
    }
}

#[test]
fn freed_blocks_merge_and_split_and_keep_their_neighbours_values() {
    for virtual_memory in ["1", "0"] {
        in_process_with(&[("EMULATOR_VIRTUAL_MEMORY", virtual_memory)], || {
            let kept = filled(MIB) * 2.0;
            drop(filled(6 * MIB));
            let before = reserved();
            drop([0; 3].map(|_| filled(2 * MIB)));
            drop(filled(6 * MIB));
            assert_eq!(reserved(), before);
            device().release_memory().unwrap();
            assert!(reserved() <= before - 4 * MIB);
            assert!(filled(3 * MIB).to_vec::<f32>().iter().all(|&value| value == 1.0));
            assert!(kept.to_vec::<f32>().iter().all(|&value| value == 2.0));
        });
    }
}

#[test]
fn a_graph_keeps_about_the_peak_of_its_step() {
    in_process_with(&[DRY], || {
        let (model, tokens, mut graph) = (gpt(), tokens(300), StepGraph::new(gpt_loss));
        drop(graph.run(&model, &tokens, &Ctx::train(0)));
        let plain = memory().peak;
        (1..4).for_each(|step| drop(graph.run(&model, &tokens, &Ctx::train(step))));
        println!("peak: {} MiB in a plain step, {} MiB with its graph", plain / MIB, memory().peak / MIB);
        assert!(graph.replays() == 3 && memory().peak as f64 <= 1.3 * plain as f64);
    });
}

#[test]
fn a_full_gpu_takes_back_its_cache_and_then_its_graphs() {
    if !is_emulated() {
        return;
    }
    let variables = [DRY, ("EMULATOR_MEMORY_MIB", "1000"), ("EMULATOR_DRIVER_KIB", "100000")];
    let printed = in_process_with(&variables, || {
        // The cache then leaves the driver too little to load a second module.
        drop([filled(4), filled(950 * MIB)]);
        let (model, tokens, mut graph) = (gpt(), tokens(200), StepGraph::new(gpt_loss));
        let mut run = || drop(graph.run(&model, &tokens, &Ctx::train(0)));
        (0..2).for_each(|_| run());
        drop(filled(memory().total - memory().used + 100 * MIB));
        (0..3).for_each(|_| run());
        assert_eq!(graph.replays(), 1);
    });
    assert!(printed.is_none_or(|printed| printed.contains("the graph's memory was needed for tensors")));
}

/// Gives how often the function was called in five steps through a `StepGraph`, whose results must be those of plain steps.
fn calls_without_replays(function: impl Fn(&Net, &Examples, &Ctx, usize) -> Tensor<()>) -> usize {
    let calls = Cell::new(0);
    let counted =
        |net: &Net, batch: &Examples, cx: &Ctx| function(net, batch, cx, calls.replace(calls.get() + 1));
    assert_eq!(replays_with_equal_bits(5, counted, |step, _| (4, Ctx::train(step))), 0);
    calls.get() - 5
}

#[test]
fn a_step_that_the_driver_fails_to_record_runs_plainly() {
    for stage in ["begin", "capture", "instantiate", "launch"].into_iter().filter(|_| is_emulated()) {
        let printed = in_process_with(&[("EMULATOR_GRAPH_FAULT", stage)], || {
            let calls = calls_without_replays(|net, batch, cx, _| loss(net, batch, cx));
            assert_eq!(calls, if stage == "begin" { 5 } else { 6 });
        });
        assert!(printed.is_none_or(|printed| printed.matches("note: ").count() == 1 && !printed.contains("panicked")));
    }
}

#[test]
fn a_step_that_fails_only_while_it_is_recorded_runs_plainly() {
    let too_large = |_: &Tensor<()>| drop(filled(2 * memory().total));
    let faults: [fn(&Tensor<()>); 3] = [too_large, |loss| _ = loss.item(), |_| panic!("on purpose")];
    for fault in faults.into_iter().filter(|_| !device().is_cpu()) {
        // Five plain steps and the rehearsal come first.
        let calls = calls_without_replays(|net, batch, cx, call| {
            let loss = loss(net, batch, cx);
            if call == 6 {
                fault(&loss);
            }
            loss
        });
        assert_eq!(calls, 6);
    }
}

#[test]
fn shapes_that_never_return_are_not_recorded_without_end() {
    in_process_with(&[DRY], || {
        let (net, mut graph) = (net(), StepGraph::new(loss));
        for step in 0..60 {
            graph.run(&net, &crate::examples(2 + step / 2, 0, device()), &Ctx::train(0));
        }
        assert_eq!(graph.replays(), 8);
    });
}

#[test]
fn gradients_that_are_kept_outlive_later_replays() {
    let (net, mut graph) = (net(), StepGraph::new(loss));
    let batches = [0, 1, 2, 3, 4].map(|seed| crate::examples(2, seed, device()));
    let kept = batches.each_ref().map(|batch| graph.run(&net, batch, &Ctx::train(0)).1);
    for (batch, kept) in batches.iter().zip(kept) {
        let plain = loss(&net, batch, &Ctx::train(0)).backward();
        let [kept, plain] = [kept, plain].map(|gradients| gradients.get(&net.fc1.weight).unwrap().to_vec());
        assert_eq!(kept, plain);
    }
    assert_eq!(graph.replays(), crate::on_gpu(4));
}
