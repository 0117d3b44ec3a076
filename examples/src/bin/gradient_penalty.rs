//! A gradient in a loss: the critic of a Wasserstein GAN, held to a gradient norm of 1 by a gradient penalty.

use std::process::ExitCode;

use clap::Parser;
use omega::optim::CosineLr;
use omega::prelude::*;
use omega_examples::Common;
use serde_json::{Value, json};

/// The two clouds differ only by this shift, so its length is their Wasserstein distance.
const SHIFT: [f32; 2] = [1.2, 1.6];
const BATCH: usize = 128;
const PENALTY: f32 = 50.0;
const LR: f64 = 5e-3;

type Points = Tensor<shape![Batch, 2]>;

network! {
    struct Critic: [Batch, 2] -> [Batch, 1] {
        fc1: Linear<_, 32>, Silu, fc2: Linear<_, 32>, Silu, fc3: Linear<_, 1>,
    }
}

/// Measures the Wasserstein distance between two clouds of points, with a critic under a gradient penalty.
#[derive(Parser)]
#[command(name = "gradient_penalty")]
struct Args {
    /// Training steps
    #[arg(long, default_value_t = 300)]
    steps: usize,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> omega::Result<Value> {
    let Common { seed, device, .. } = args.common;
    let mut critic: Critic = Init::seed(seed).device(device).build()?;
    let (mut optimizer, schedule) = (Adam::new(LR), CosineLr::new(LR, 0.0, args.steps));
    for step in 0..args.steps {
        let (gap, norms) = measure(&critic, BATCH, device, &Ctx::train_step(seed, step));
        let loss = (norms - 1.0).relu().square().mean_all() * PENALTY - gap;
        optimizer.set_lr(schedule.lr(step));
        optimizer.step(&mut critic, &loss.backward());
    }
    let (gap, norms) = measure(&critic, 32 * BATCH, device, &Ctx::train_step(seed, args.steps));
    Ok(json!({
        "distance": gap.item(),
        "true_distance": SHIFT[0].hypot(SHIFT[1]),
        "mean_slope": norms.mean_all().item(),
    }))
}

/// How much higher the critic scores one cloud than the other, and how steep it is at points between them.
fn measure(critic: &Critic, count: usize, device: Device, cx: &Ctx) -> (Tensor<()>, Tensor<shape![Batch]>) {
    let cloud = || Points::normal(&[count], cx.next_key()).to(device);
    let (real, fake) = (cloud() + Tensor::from(SHIFT).to(device), cloud());
    let share = Tensor::<shape![Batch, One]>::uniform(&[count], cx.next_key()).to(device);
    let between = (&fake + (&real - &fake) * share).requires_grad();

    // `derivative` is recorded like any op, so the penalty's gradient reaches the critic's weights.
    let norms = critic.forward(between.clone(), cx).derivative(&between).norm(Last);
    (critic.forward(real, cx).mean_all() - critic.forward(fake, cx).mean_all(), norms)
}
