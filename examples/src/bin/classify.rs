//! Says what a photograph shows, with a pretrained ResNet or vision transformer.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use omega::data::image::read_image;
use omega::models::{AutoImageClassifier, Pretrained};
use omega::prelude::*;
use omega_examples::Common;
use serde_json::{Value, json};

/// Gives an image's five most probable classes.
#[derive(Parser)]
#[command(name = "classify")]
struct Args {
    /// The image's file
    image: PathBuf,
    /// A ResNet or a ViT in timm's or transformers' form: its name on the Hugging Face hub, or a folder
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: PathBuf,
    /// Read and classify the image this many times, and report the median time
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Report the logits of all classes too
    #[arg(long)]
    logits: bool,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> omega::Result<Value> {
    let files = Pretrained::open(&args.model)?;
    let model: AutoImageClassifier = files.load(args.common.device)?;
    let transform = files.image_transform()?;

    let (mut logits, mut classes, mut probabilities, mut times) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for _ in 0..args.runs {
        let start = Instant::now();
        let all = model.classify(&transform, &read_image(&args.image)?)?;
        let (values, indices) = all.softmax(Last).topk(Last, model.labels().len().min(5));
        (logits, classes, probabilities) = (all.to_vec(), indices.to_vec(), values.to_vec());
        times.push(start.elapsed());
    }
    times.sort_unstable();
    let labels: Vec<_> = classes.iter().map(|&class| &model.labels()[class as usize]).collect();
    let mut report = json!({
        "top5": classes, "labels": labels, "probabilities": probabilities,
        "median_ms": times[times.len() / 2].as_secs_f64() * 1e3,
    });
    if args.logits {
        report["logits"] = json!(logits);
    }
    Ok(report)
}
