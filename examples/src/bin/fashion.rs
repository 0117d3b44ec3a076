//! Trains a small convolutional network on Fashion-MNIST.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::RangedU64ValueParser;
use omega::inspect::Summary;
use omega::metrics::{Accuracy, ConfusionMatrix, Metric};
use omega::onnx::Export;
use omega::optim::OneCycle;
use omega::parallel::Replica;
use omega::prelude::*;
use omega_examples::fashion_mnist::{self, CLASSES, NAMES, SHIPPED, normalise};
use omega_examples::{Common, Training};
use serde_json::{Value, json};

const BATCH: usize = 128;
const PEAK_LR: f64 = 3e-3;

network! {
    struct ConvBlock<const IN: usize, const OUT: usize> {
        conv: Conv2d<IN, OUT, 3, 1, 1>(bias = false), bn: BatchNorm2d<OUT>, Relu,
    }
}

network! {
    struct Classifier: [Batch, 1, 28, 28] -> [Batch, CLASSES] {
        block1: ConvBlock<_, 32>, MaxPool2d<2>,
        block2: ConvBlock<_, 64>, block3: ConvBlock<_, 64>, MaxPool2d<2>,
        Flatten, Dropout(p = 0.25),
        fc1: Linear<_, 128>, Relu,
        fc2: Linear<_, CLASSES>,
    }
}

/// Trains a small convolutional network on Fashion-MNIST, and reports its test accuracy.
///
/// Built with the feature `mpi`, it also runs as several processes: `mpirun -n 2 fashion`.
#[derive(Parser)]
#[command(name = "fashion")]
struct Args {
    /// A folder with the four IDX files, plain or gzipped [default: the 6,000 images that ship]
    #[arg(long, value_name = "DIR", default_value = SHIPPED, hide_default_value = true)]
    data: PathBuf,
    /// Passes over the training images
    #[arg(long, default_value_t = 5, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    epochs: usize,
    /// Train as this many replicas on threads, which share each batch. With --device cuda, each takes a GPU
    #[arg(long, value_name = "N", default_value_t = 1)]
    replicas: usize,
    /// Export the trained network, which takes normalised pixels
    #[arg(long, value_name = "FILE")]
    onnx: Option<PathBuf>,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(Replica::mpi(|process| match (process.count(), args.replicas) {
        (_, 1) => run(&args, &process),
        (1, count) => Ok(Replica::threads(count, |replica| run(&args, &replica))?.swap_remove(0)),
        _ => Err(omega::Error::Invalid(
            "under mpirun each process is one replica; leave out --replicas".into(),
        )),
    }))
}

fn run(args: &Args, replica: &Replica) -> omega::Result<Value> {
    let Common { seed, device, .. } = args.common;
    let device = if device.is_cpu() || replica.count() == 1 { device } else { replica.gpu()? };
    let train = fashion_mnist::train(&args.data)?.map(normalise).batches(BATCH).shuffled(seed);
    let test = fashion_mnist::test(&args.data)?.map(normalise).batches(BATCH);
    let mut model: Classifier = Init::seed(seed).device(device).build()?;

    let start = Instant::now();
    let history = args
        .training
        .apply(Trainer::new(&mut model, AdamW::new(PEAK_LR).weight_decay(0.05), cross_entropy))
        .epochs(args.epochs)
        .schedule(OneCycle::new(PEAK_LR, args.epochs * train.len()))
        .metric(Accuracy::new())
        // Only for the curves: nothing is chosen by the test images.
        .validate(&test)
        .replica(replica.clone())
        .fit(&train)?;
    let seconds = start.elapsed().as_secs_f64();
    if replica.rank() > 0 {
        return Ok(Value::Null);
    }

    if let Some(out) = &args.training.out {
        model.save(out.join("model.safetensors"))?;
        args.training.save_history(&history)?;
        let summary = Summary::new(&model, Tensor::zeros(&[1]).to(device));
        args.training.save_summary(&summary.history(&history).property("seed", seed))?;
        history.plot(&["val_accuracy"]).save(out.join("accuracy.svg"))?;
        let mut confusion = ConfusionMatrix::new().class_names(NAMES);
        for batch in &test {
            let (images, labels) = batch?;
            confusion.add(&model.predict(images.to(device)), &labels.to(device));
        }
        confusion.plot().save(out.join("confusion.svg"))?;
    }
    if let Some(path) = &args.onnx {
        let example = Tensor::<shape![Batch, 1, 28, 28]>::zeros(&[1]).to(device);
        Export::new(&model, example).inputs(["pixels"]).outputs(["logits"]).trace()?.save(path)?;
    }
    Ok(json!({
        "test_accuracy": history.last("val_accuracy"),
        "train_seconds": (seconds * 100.0).round() / 100.0,
        "train_images": train.examples(),
        "test_images": test.examples(),
        "replicas": replica.count(),
        "device": device.to_string(),
    }))
}
