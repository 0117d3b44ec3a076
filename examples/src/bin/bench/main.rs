//! Times one step of a workload. `tools/compare.py` runs it beside PyTorch.

mod assorted;
mod models;
mod overhead;
mod steps;
mod workloads;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, ValueEnum};
use omega::{Device, Precision};
use omega_examples::Common;
use serde_json::{Value, json};

use crate::steps::{Setup, Step};
use crate::workloads::Workload;

const WARM_UP_STEPS: usize = 3;
const LEAST_STEPS: usize = 5;

/// Times one step of a workload on fixed random data, and prints one line of JSON.
///
/// A training step is the forward pass, cross-entropy, the backward pass and an AdamW update.
#[derive(Parser)]
#[command(name = "bench")]
struct Args {
    workload: Workload,
    /// How long to keep timing steps
    #[arg(long, default_value = "4", value_parser = parse_seconds)]
    seconds: Duration,
    /// Make the batch this many times as large
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    batches: u16,
    /// Multiply in TF32 on a GPU
    #[arg(long)]
    tf32: bool,
    /// Multiply in bf16, with f32 weights and sums
    #[arg(long, conflicts_with = "tf32")]
    bf16: bool,
    /// On a GPU, launch each kernel of a small workload instead of replaying its step as a graph
    #[arg(long)]
    no_graph: bool,
    /// Make each block's activations again in the backward pass of `gpt`, in place of keeping them
    #[arg(long)]
    recompute: bool,
    /// For `mlp`, report what the trainer adds to a hand-written loop
    #[arg(long, conflicts_with_all = ["batches", "tf32", "bf16"])]
    trainer: bool,
    #[command(flatten)]
    common: Common,
}

fn parse_seconds(text: &str) -> Result<Duration, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn main() -> ExitCode {
    let mut args = Args::parse();
    args.common.json = true;
    args.common.finish(run(&args))
}

fn run(args: &Args) -> omega::Result<Value> {
    let Common { seed, device, .. } = args.common;
    match (args.trainer, args.workload) {
        (true, Workload::Mlp) => return overhead::of_trainer(seed, device, args.seconds),
        (true, _) => return Err(omega::Error::Invalid("--trainer times only the workload `mlp`".into())),
        (false, _) => {}
    }
    let precision = match (args.bf16, args.tf32) {
        (true, _) => Precision::Bf16,
        (_, true) => Precision::Tf32,
        _ => Precision::F32,
    };
    // A large step gains nothing from a graph.
    let is_large = matches!(args.workload, Workload::ResnetLarge | Workload::GptLarge);
    let setup =
        Setup { seed, device, precision, replays: !is_large && !args.no_graph, batches: args.batches.into() };
    let step = match (args.recompute, args.workload) {
        (false, workload) => workload.step(setup)?,
        (true, Workload::Gpt) => setup.predict_tokens::<models::RecomputedGpt, 256>(16, 128)?,
        (true, _) => Args::command().error(ErrorKind::ArgumentConflict, "--recompute is for `gpt`").exit(),
    };
    let median = median_time(step, device, args.seconds)?;
    let ceiling = device.is_cpu().then(|| omega::cpu_peak_flops(args.seconds / 8) / 1e9);
    Ok(json!({
        "workload": args.workload.to_possible_value().map(|value| value.get_name().to_owned()),
        "median_ms": median.as_nanos() as f64 / 1e6,
        "peak_rss_mb": peak_rss_mb(),
        "peak_gpu_mb": device.memory()?.map(|memory| memory.peak >> 20),
        "device": device.name(),
        "cpu_level": omega::cpu_level()?,
        "ceiling_gflops": ceiling,
        "tf32": args.tf32,
        "bf16": args.bf16,
    }))
}

fn median_time(mut step: Step, device: Device, budget: Duration) -> omega::Result<Duration> {
    let mut timed = || {
        let start = Instant::now();
        step();
        device.synchronize().map(|()| start.elapsed())
    };
    for _ in 0..WARM_UP_STEPS {
        timed()?;
    }
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < budget || times.len() < LEAST_STEPS {
        times.push(timed()?);
    }
    times.sort_unstable();
    Ok(times[times.len() / 2])
}

/// The most memory that the process has held, where Linux tells it.
fn peak_rss_mb() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kilobytes.parse::<u64>().ok()? / 1024)
}
