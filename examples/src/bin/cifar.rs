//! Trains ResNet-18, VGG or AlexNet on CIFAR-10 or CIFAR-100.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use omega::Result;
use omega::data::image::{Images, Transform};
use omega::metrics::Accuracy;
use omega::models::resnet::Depth18;
use omega::models::vgg::Features11;
use omega::models::{AlexNetOf, ResNetOf, VggOf};
use omega::optim::OneCycle;
use omega::prelude::*;
use omega_examples::{Common, Training, classes, count_in};
use serde_json::{Value, json};

dims!(Classes);
type ImageBatch = shape![Batch, 3, 32, 32];

// `CifarResNet`, `CifarVgg` and `CifarAlexNet`, with as many classes as the files have.
type ResNet = ResNetOf<Depth18, Classes, 3, 3, 1, 1, Identity>;
type Vgg = VggOf<Features11, Classes, 1, Const<512>, 512>;
type AlexNet = AlexNetOf<Classes, 3, 5, 1, 3, Const<2304>, 512>;

/// Of CIFAR-10's training pixels. CIFAR-100's are close to them.
const MEANS: [f32; 3] = [0.491, 0.482, 0.447];
const DEVIATIONS: [f32; 3] = [0.247, 0.243, 0.262];

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    Resnet18,
    Vgg,
    Alexnet,
}

/// Trains a classifier on CIFAR with random crops, flips and cutout, and reports its test accuracy.
#[derive(Parser)]
#[command(name = "cifar")]
struct Args {
    /// The unpacked binary version: cifar-10-batches-bin, or cifar-100-binary
    dir: PathBuf,
    /// What to train. The VGG is that of 11 layers
    #[arg(long, default_value = "resnet18")]
    model: Model,
    /// Passes over the training images
    #[arg(long, default_value_t = 30, value_parser = count_in(1..=1_000_000))]
    epochs: usize,
    /// Images in each step
    #[arg(long, default_value_t = 128, value_parser = count_in(1..=1_000_000))]
    batch: usize,
    /// The side of the square that is blanked in each image; 0 for none
    #[arg(long, value_name = "PIXELS", default_value_t = 8, value_parser = count_in(0..=32))]
    cutout: usize,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    // The two without batch norm need smaller steps.
    args.common.finish(match args.model {
        Model::Resnet18 => run::<ResNet>(&args, 0.1),
        Model::Vgg => run::<Vgg>(&args, 0.02),
        Model::Alexnet => run::<AlexNet>(&args, 0.02),
    })
}

fn run<M>(args: &Args, peak_lr: f64) -> Result<Value>
where
    M: Layer<Tensor<ImageBatch>, Out = Tensor<shape![Batch, Classes]>>,
{
    let Common { seed, device, .. } = args.common;
    let has_100 = ["train.bin", "train"].iter().any(|name| args.dir.join(name).is_file());
    let (train, test) = if has_100 { Images::cifar100(&args.dir)? } else { Images::cifar10(&args.dir)? };
    let names = train.classes().to_vec();

    let mut transform =
        Transform::new().pad(4).random_crop(32, 32).random_flip().normalize(&MEANS, &DEVIATIONS);
    if args.cutout > 0 {
        transform = transform.cutout(args.cutout);
    }
    // A GPU would wait for the images, where a CPU has no core to spare for them.
    let workers = if device.is_cpu() { 0 } else { 4 };
    let train = train
        .transformed::<ImageBatch>(transform.clone())?
        .batches(args.batch)
        .shuffled(seed)
        .workers(workers);
    let test = test.transformed::<ImageBatch>(transform)?.batches(args.batch);

    let mut model: M = Init::seed(seed).device(device).size(Classes, names.len()).build()?;
    let optimizer = Sgd::new(peak_lr).nesterov(0.9).weight_decay(5e-4);
    let start = Instant::now();
    let history = args
        .training
        .apply(Trainer::new(&mut model, optimizer, cross_entropy))
        .epochs(args.epochs)
        .schedule(OneCycle::new(peak_lr, args.epochs * train.len()))
        .clip_norm(5.0)
        .metric(Accuracy::new())
        // Only for the curves: nothing is chosen by the test images.
        .validate(&test)
        .fit(&train)?;
    let seconds = start.elapsed().as_secs_f64();

    if let Some(out) = &args.training.out {
        model.save(out.join("model.safetensors"))?;
        classes::save(out, &names)?;
        args.training.save_history(&history)?;
    }
    Ok(json!({
        "test_accuracy": history.last("val_accuracy"),
        "train_loss": history.last("train_loss"),
        "train_seconds": (seconds * 100.0).round() / 100.0,
        "train_images": train.examples(),
        "test_images": test.examples(),
        "classes": names.len(),
        "parameters": model.param_count(),
        "device": device.to_string(),
    }))
}
