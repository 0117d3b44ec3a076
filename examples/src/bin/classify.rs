//! Says what a photograph shows, with a pretrained ResNet-18.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use omega::data::image::read_image;
use omega::models::{Pretrained, ResNet18};
use omega::prelude::*;
use omega_examples::Common;
use serde_json::{Value, json};

/// Gives the top five of ImageNet's 1,000 classes for an image, by their numbers.
#[derive(Parser)]
#[command(name = "classify")]
struct Args {
    /// The image's file
    image: PathBuf,
    /// A ResNet-18 in timm's form: its name on the Hugging Face hub, or a folder
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: PathBuf,
    /// Read and classify the image this many times, and report the median time
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> omega::Result<Value> {
    let files = Pretrained::open(&args.model)?;
    let (transform, device) = (files.image_transform()?, args.common.device);
    let model: ResNet18 = files.load(device)?;

    let (mut best, mut times) = (Default::default(), Vec::new());
    for _ in 0..args.runs {
        let start = Instant::now();
        let image: Tensor<shape![3, Height, Width]> = transform.apply(&read_image(&args.image)?)?;
        let logits = model.predict(image.to(device).unsqueeze(At::<0>));
        let (probabilities, classes) = logits.softmax(Last).topk(Last, Const::<5>);
        best = (classes.to_vec(), probabilities.to_vec());
        times.push(start.elapsed());
    }
    times.sort_unstable();
    Ok(
        json!({ "top5": best.0, "probabilities": best.1, "median_ms": times[times.len() / 2].as_secs_f64() * 1e3 }),
    )
}
