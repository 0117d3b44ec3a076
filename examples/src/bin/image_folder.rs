//! Trains a classifier on a folder of images, saves it, and labels new images with it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use omega::data::image::{Images, Jitter, Transform, read_image};
use omega::metrics::Accuracy;
use omega::optim::OneCycle;
use omega::prelude::*;
use omega::{Error, Result};
use omega_examples::{Common, Training, classes, count_in};
use serde_json::{Value, json};

dims!(Classes);
type ImageBatch = shape![Batch, 3, Height, Width];

const PEAK_LR: f64 = 3e-3;

network! {
    struct Block<const IN: usize, const OUT: usize> {
        conv: Conv2d<IN, OUT, 3, 1, 1>(bias = false), bn: BatchNorm2d<OUT>, Relu, MaxPool2d<2>,
    }
}

network! {
    struct Net: [Batch, 3, Height, Width] -> [Batch, Classes] {
        block1: Block<_, 32>, block2: Block<_, 64>, block3: Block<_, 128>,
        AdaptiveAvgPool2d<2>, Flatten, Dropout(p = 0.2),
        head: LinearOf<dim![512], Classes>,
    }
}

/// The network with the side of the images that it learned from, so that the two are saved together.
#[model]
struct Classifier {
    net: Net,
    side: Buffer<shape![], u32>,
}

/// Trains a classifier on a folder of images, and reports its accuracy on images that it has not seen.
#[derive(Parser)]
#[command(name = "image_folder")]
struct Args {
    /// Holds a folder of images for each class; or `train` and `test` (or `val`), each with such folders
    #[arg(required_unless_present = "model")]
    dir: Option<PathBuf>,
    /// Use the classifier that --out saved here, instead of training one
    #[arg(long, value_name = "DIR", conflicts_with_all = ["dir", "out"], requires = "predict")]
    model: Option<PathBuf>,
    /// Images to label
    #[arg(long, value_name = "IMAGE", num_args = 1..)]
    predict: Vec<PathBuf>,
    /// The side that images are scaled and cropped to
    #[arg(long, value_name = "PIXELS", default_value_t = 32, value_parser = count_in(16..=1024))]
    size: usize,
    /// Never mirror an image, as digits and letters need
    #[arg(long)]
    no_flip: bool,
    /// Passes over the training images
    #[arg(long, default_value_t = 10, value_parser = count_in(1..=1_000_000))]
    epochs: usize,
    #[command(flatten)]
    reading: classes::Reading,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn fitted(side: usize) -> Transform {
    Transform::new().resize_shorter(side).center_crop(side, side)
}

fn normalized(transform: Transform) -> Transform {
    transform.normalize(&[0.5], &[0.25])
}

fn build(common: &Common, classes: &[String]) -> Result<Classifier> {
    Init::seed(common.seed).device(common.device).size(Classes, classes.len()).build()
}

fn run(args: &Args) -> Result<Value> {
    let (model, names, mut report) = match &args.model {
        Some(folder) => {
            let names = classes::load(folder)?;
            let mut model = build(&args.common, &names)?;
            model.load(folder.join("model.safetensors"))?;
            (model, names, json!({}))
        }
        None => train(args, args.dir.as_ref().expect("clap requires one of the two"))?,
    };
    let (transform, mut predictions) = (normalized(fitted(model.side.value().item() as usize)), Vec::new());
    for path in &args.predict {
        let image = transform.apply::<shape![3, Height, Width]>(&read_image(path)?)?;
        let batch = image.unsqueeze(At::<0>).rename(At::<0>, Batch).to(args.common.device);
        predictions.push(classes::top_class(&model.net.predict(batch), &names, &path.to_string_lossy()));
    }
    if !predictions.is_empty() {
        report["predictions"] = predictions.into();
    }
    Ok(report)
}

fn train(args: &Args, dir: &Path) -> Result<(Classifier, Vec<String>, Value)> {
    let (side, seed) = (args.size, args.common.seed);
    let [train, test] = train_and_test(&args.reading, dir, seed)?;
    let names = train.classes().to_vec();
    let mut augment = Transform::new().pad_reflect(side / 16).random_crop(side, side);
    augment = augment.color_jitter(Jitter::new().brightness(0.8..=1.2).contrast(0.8..=1.2));
    if !args.no_flip {
        augment = augment.random_flip();
    }
    // A small folder gets small batches, so that it still makes enough steps.
    let size = (train.len() / 16).clamp(8, 64);
    let loader = |images: Images| -> Result<_> {
        Ok(images
            .preload(&fitted(side))?
            .transformed::<ImageBatch>(normalized(augment.clone()))?
            .batches(size))
    };
    let (train, test) = (loader(train)?.shuffled(seed), loader(test)?);

    let mut model = build(&args.common, &names)?;
    model.side.set(&Tensor::scalar(side as u32).to(args.common.device))?;
    let start = Instant::now();
    let history = args
        .training
        .apply(Trainer::new(&mut model.net, AdamW::new(PEAK_LR).weight_decay(0.05), cross_entropy))
        .epochs(args.epochs)
        .schedule(OneCycle::new(PEAK_LR, args.epochs * train.len()))
        .metric(Accuracy::new())
        // Only for the curves: nothing is chosen by the test images.
        .validate(&test)
        .fit(&train)?;
    let report = json!({
        "classes": names,
        "train_images": train.examples(),
        "test_images": test.examples(),
        "test_accuracy": history.last("val_accuracy"),
        "train_seconds": (start.elapsed().as_secs_f64() * 100.0).round() / 100.0,
    });
    if let Some(out) = &args.training.out {
        model.save(out.join("model.safetensors"))?;
        classes::save(out, &names)?;
        args.training.save_history(&history)?;
    }
    Ok((model, names, report))
}

/// The folder's own split, or else a fifth of each class for the test.
fn train_and_test(reading: &classes::Reading, dir: &Path, seed: u64) -> Result<[Images; 2]> {
    // A class may be called `train` too, but it holds images and no folders.
    let has_folders = |folder: &PathBuf| {
        folder.read_dir().into_iter().flatten().flatten().any(|entry| entry.path().is_dir())
    };
    let part = |names: &[&str]| {
        let spellings =
            names.iter().flat_map(|name| [name.to_string(), name[..1].to_uppercase() + &name[1..]]);
        spellings.map(|name| dir.join(name)).find(has_folders)
    };
    let train = part(&["train", "training"]);
    let all = reading.folder(train.as_deref().unwrap_or(dir)).images()?;
    let [train, test] = match train.and(part(&["test", "testing", "val", "valid", "validate", "validation"]))
    {
        Some(folder) => [all.clone(), reading.folder(&folder).images()?.with_classes(all.classes())?],
        None => all.split([0.8, 0.2], seed),
    };
    if train.classes().len() < 2 || test.is_empty() {
        let (images, classes) = (all.len(), all.classes());
        return Err(Error::Invalid(format!(
            "{}: it takes two classes and a few images of each, but there are {images} of {classes:?}",
            dir.display()
        )));
    }
    Ok([train, test])
}
