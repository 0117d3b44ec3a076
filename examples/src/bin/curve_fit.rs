//! Fits a curve to noisy points.

use std::process::ExitCode;

use clap::Parser;
use omega::Key;
use omega::data::InMemory;
use omega::metrics::{R2, Rmse};
use omega::optim::OneCycle;
use omega::prelude::*;
use omega::report::Plot;
use omega_examples::{Common, Training};
use serde_json::{Value, json};

const POINTS: usize = 256;
const NOISE: f32 = 0.1;
const PEAK_LR: f64 = 2e-2;

type Column = Tensor<shape![Batch, 1]>;

network! {
    struct Curve: [Batch, 1] -> [Batch, 1] {
        fc1: Linear<_, 32>, Tanh, fc2: Linear<_, 32>, Tanh, fc3: Linear<_, 1>,
    }
}

/// Fits sin(2x) + 0.3x from noisy samples, and reports the error on fresh ones. The noise alone gives an RMSE of 0.1.
#[derive(Parser)]
#[command(name = "curve_fit")]
struct Args {
    /// Training steps
    #[arg(long, default_value_t = 1000)]
    steps: usize,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn curve(x: &Column) -> Column {
    (x * 2.0).sin() + x * 0.3
}

fn run(args: &Args) -> omega::Result<Value> {
    let Common { seed, device, .. } = args.common;
    let x: Column = Tensor::<shape![Batch]>::linspace(-3.0, 3.0, &[POINTS]).reshape();
    let [seen, fresh] =
        [0, 1].map(|stream| curve(&x) + Column::normal(&[POINTS], Key { seed, stream }) * NOISE);
    let train = InMemory::new((x.clone(), seen.clone()))?.batches(64).shuffled(seed);
    let test = InMemory::new((x.clone(), fresh))?.batches(POINTS);
    let mut model: Curve = Init::seed(seed).device(device).build()?;

    let history = args
        .training
        .apply(Trainer::new(&mut model, Adam::new(PEAK_LR), mse))
        .steps(args.steps)
        .schedule(OneCycle::new(PEAK_LR, args.steps))
        .metric(Rmse::new())
        .metric(R2::new())
        .validate(&test)
        .validate_every(100)
        .fit(&train)?;

    args.training.save_history(&history)?;
    if let Some(out) = &args.training.out {
        let along = |y: Column| x.to_vec().into_iter().zip(y.to_vec());
        Plot::new("A curve fitted to noisy points")
            .x_label("x")
            .y_label("y")
            .scatter("samples", along(seen))
            .line("true curve", along(curve(&x)))
            .line("model", along(model.predict(x.to(device))))
            .save(out.join("fit.svg"))?;
    }
    Ok(json!({ "test_rmse": history.last("val_rmse"), "test_r2": history.last("val_r2") }))
}
