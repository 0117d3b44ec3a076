//! Tells the three arms of a spiral apart.

use std::f64::consts::TAU;
use std::process::ExitCode;

use clap::Parser;
use omega::Random;
use omega::data::InMemory;
use omega::inspect::Summary;
use omega::metrics::{Accuracy, ConfusionMatrix, Metric};
use omega::optim::OneCycle;
use omega::prelude::*;
use omega::report::Plot;
use omega_examples::{Common, Training};
use serde_json::{Value, json};

const ARMS: usize = 3;
const POINTS: usize = 600;
const PEAK_LR: f64 = 2e-2;

type Points = Tensor<shape![Batch, 2]>;
type Labels = Tensor<shape![Batch], u32>;

network! {
    struct Classifier: [Batch, 2] -> [Batch, ARMS] {
        fc1: Linear<_, 64>, Relu, fc2: Linear<_, 64>, Relu, fc3: Linear<_, ARMS>,
    }
}

/// Learns which arm of a spiral a point lies on, and reports the accuracy on fresh points.
#[derive(Parser)]
#[command(name = "spiral")]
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

fn spiral(random: &mut Random) -> omega::Result<(Points, Labels)> {
    let arms: Vec<_> = (0..ARMS as u32).cycle().take(POINTS).collect();
    let place = |&arm: &u32| {
        let radius = random.between(0.1..1.0);
        let angle = TAU * (radius + f64::from(arm) / ARMS as f64) + 0.3 * random.normal();
        [angle.cos(), angle.sin()].map(|side| (radius * side) as f32)
    };
    Ok((
        Points::from_vec(arms.iter().flat_map(place).collect(), &[POINTS])?,
        Labels::from_vec(arms, &[POINTS])?,
    ))
}

fn run(args: &Args) -> omega::Result<Value> {
    let Common { seed, device, .. } = args.common;
    let mut random = Random::new(seed);
    let train = InMemory::new(spiral(&mut random)?)?.batches(100).shuffled(seed);
    let (points, labels) = spiral(&mut random)?;
    let test = InMemory::new((points.clone(), labels.clone()))?.batches(POINTS);
    let mut model: Classifier = Init::seed(seed).device(device).build()?;
    let summary = |model: &Classifier| Summary::new(model, points.to(device));
    eprintln!("{}\n", summary(&model));

    let history = args
        .training
        .apply(Trainer::new(&mut model, AdamW::new(PEAK_LR), cross_entropy))
        .steps(args.steps)
        .schedule(OneCycle::new(PEAK_LR, args.steps))
        .metric(Accuracy::new())
        .validate(&test)
        .validate_every(100)
        .fit(&train)?;

    args.training.save_history(&history)?;
    args.training.save_summary(&summary(&model).history(&history).property("seed", seed))?;
    if let Some(out) = &args.training.out {
        Plot::new("Test points on the model's regions")
            .classes(&points, &labels)
            .class_names(["first arm", "second arm", "third arm"])
            .regions(|grid| model.predict(grid.to(device)).argmax(Last))
            .save(out.join("regions.svg"))?;
        let mut confusion = ConfusionMatrix::new();
        confusion.add(&model.predict(points.to(device)), &labels);
        confusion.plot().save(out.join("confusion.svg"))?;
    }
    Ok(json!({ "test_accuracy": history.last("val_accuracy") }))
}
