//! Trains a generative model on Fashion-MNIST, and measures its samples.

mod denoisers;
mod judge;
mod recipes;
mod variety;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use omega::data::InMemory;
use omega::data::image::{image_grid, write_image};
use omega::models::generative::{Labels, Squares};
use omega::prelude::*;
use omega::{Error, Random, Result};
use omega_examples::fashion_mnist::{self, CLASSES, Raw, SHIPPED};
use omega_examples::{Common, Training, count_in};
use serde_json::{Value, json};

use denoisers::Sampling;
use judge::Judge;
use recipes::{Run, Trained};

/// How many images a trained model takes or makes at once.
const CHUNK: usize = 100;
/// The rows of the image that is written. It has a column for each class.
const ROWS: usize = 8;

/// Pixels from -1 to 1.
type ImageBatch = Squares<1, 28>;
type Labelled = (ImageBatch, Labels);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Model {
    /// A variational autoencoder
    Vae,
    /// An autoencoder with discrete codes, which is measured on its reconstructions of test images
    Vqvae,
    /// A DCGAN
    Gan,
    /// A diffusion U-Net
    Diffusion,
    /// A diffusion transformer, trained by flow matching
    Dit,
}

/// Trains a model to draw garments of a given class, and writes samples.png to --out.
///
/// class_agreement is the share of fresh samples that a separately trained classifier puts in the class that was
/// asked for.
#[derive(Parser)]
#[command(name = "generate_images")]
struct Args {
    /// What to train
    #[arg(long)]
    model: Model,
    /// A folder with the four IDX files, plain or gzipped [default: the 6,000 images that ship]
    #[arg(long, value_name = "DIR", default_value = SHIPPED, hide_default_value = true)]
    data: PathBuf,
    /// Training steps, of 64 images each [default: depends on the model]
    #[arg(long, value_parser = count_in(1..=1_000_000_000))]
    steps: Option<usize>,
    /// How many samples to measure
    #[arg(long, default_value_t = 500, value_parser = count_in(20..=10_000))]
    samples: usize,
    /// Training steps of each classifier
    #[arg(long, value_name = "STEPS", default_value_t = 1000, value_parser = count_in(1..=1_000_000_000))]
    classifier_steps: usize,
    /// Train another classifier on only this many samples, and report student_accuracy on the real test images
    #[arg(long, value_name = "SAMPLES", value_parser = count_in(1..=1_000_000))]
    student: Option<usize>,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let Common { seed, device, .. } = args.common;
    args.sampling.check(args.model)?;
    if args.model == Model::Vqvae && args.student.is_some() {
        return Err(Error::Invalid("--student needs new samples, but vqvae only reconstructs".into()));
    }
    let (train, test) = (fashion_mnist::train(&args.data)?.all(), fashion_mnist::test(&args.data)?.all());
    let (train, test) = (centred(train), centred(test));
    let run = Run {
        data: InMemory::new(train.clone())?,
        steps: args.steps,
        training: &args.training,
        seed,
        device,
    };

    let start = Instant::now();
    let trained = match args.model {
        Model::Vae => recipes::vae(&run)?,
        Model::Vqvae => recipes::vq_vae(&run)?,
        Model::Gan => recipes::gan(&run)?,
        Model::Diffusion => denoisers::diffusion(&run, args.sampling)?,
        Model::Dit => denoisers::dit(&run, args.sampling)?,
    };
    let seconds = start.elapsed().as_secs_f64();

    let real = first(&test, args.samples);
    let mut random = Random::new(seed).fork(1);
    let mut make = |count: usize| match &trained {
        Trained::Sampler(sample) => {
            let labels = Labels::from_vec((0..count).map(|at| (at % CLASSES) as u32).collect(), &[count])?;
            Ok::<_, Error>((in_chunks(&labels, device, |labels| sample(&labels, random.next_key())), labels))
        }
        Trained::Rebuilder(rebuild) => Ok((in_chunks(&real.0, device, rebuild), real.1.clone())),
    };
    let samples = make(args.samples)?;
    if let Some(out) = &args.training.out {
        let shown = (first(&samples, ROWS * CLASSES).0 + 1.0) / 2.0;
        write_image(out.join("samples.png"), &image_grid(&shown, CLASSES))?;
    }

    let judge = Judge::trained_on(train.clone(), args.classifier_steps, seed, device)?;
    let mut report = json!({
        "class_agreement": rounded(judge.accuracy(&samples)),
        "judge_accuracy": rounded(judge.accuracy(&test)),
        "samples": variety::describe(&samples, &train.0),
        "test_images": variety::describe(&real, &train.0),
        "train_seconds": rounded(seconds),
        "train_images": train.1.len(),
        "device": device.to_string(),
    });
    if let Some(count) = args.student {
        let student = Judge::trained_on(make(count)?, args.classifier_steps, seed, device)?;
        report["student_accuracy"] = rounded(student.accuracy(&test)).into();
    }
    Ok(report)
}

fn centred((pixels, labels): Raw) -> Labelled {
    ((pixels.cast::<f32>() / 127.5 - 1.0).reshape(), labels)
}

/// The first `count` examples, or all if there are fewer.
fn first((images, labels): &Labelled, count: usize) -> Labelled {
    let count = count.min(labels.len());
    (images.narrow(Batch, 0, count), labels.narrow(Batch, 0, count))
}

/// Runs `work` on the device for a few rows at a time, and joins the results on the CPU.
fn in_chunks<S: Shape, E: omega::Element, T: Shape, F: omega::Element>(
    rows: &Tensor<S, E>,
    device: Device,
    mut work: impl FnMut(Tensor<S, E>) -> Tensor<T, F>,
) -> Tensor<T, F> {
    let count = rows.dims()[0];
    let results: Vec<DynTensor> = (0..count)
        .step_by(CHUNK)
        .map(|start| rows.as_dyn().narrow(0, start, CHUNK.min(count - start)).to(device))
        .map(|chunk| work(chunk.into_typed().expect("the first axis is named")).to(Device::CPU).into_dyn())
        .collect();
    DynTensor::concat(&results.iter().collect::<Vec<_>>(), 0).into_typed().expect("the first axis is named")
}

fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
