//! Trains a U-Net on scenes of garments or on a folder with masks, and labels the pixels of new images with it.

use std::process::ExitCode;

use clap::Parser;
use omega::Result;
use omega::data::image::{Folder, Mask, Placement, draw_mask};
use omega::metrics::MeanIou;
use omega::models::segmentation::{UNetOf, segmentation_loss};
use omega::prelude::*;
use omega_examples::fashion_mnist::NAMES;
use omega_examples::locating::{Classes, Image, Locating, Trained, optimizer, rounded};
use omega_examples::scenes::ImageBatch;
use serde_json::{Value, json};

network! {
    struct Net: [Batch, 3, Height, Width] -> [Batch, Height, Width, Classes] {
        unet: UNetOf<Classes, Height, Width, 3, 8>(up_depth = 1),
    }
}

const SCENE_STEPS: usize = 2500;
const FOLDER_STEPS: usize = 600;

/// Trains a U-Net, and reports its mean IoU on images that it has not seen.
///
/// --folder takes `images` and `masks`, in which a pixel's value is its class; or COCO's, YOLO's or LabelMe's polygons.
#[derive(Parser)]
#[command(name = "segment")]
struct Args {
    #[command(flatten)]
    run: Locating,
}

fn main() -> ExitCode {
    let args = Args::parse().run;
    args.common.finish(run(&args))
}

fn run(args: &Locating) -> Result<Value> {
    let (model, report) = match &args.model {
        Some(folder) => (args.load(folder)?, json!({})),
        None => train(args)?,
    };
    args.predict(&model, report, finder(&model))
}

fn train(args: &Locating) -> Result<(Trained<Net>, Value)> {
    let task = match &args.folder {
        Some(folder) => args.labelled(folder, Folder::masks, FOLDER_STEPS)?,
        None => args.scenes(|scene| scene.mask, &[&["Background"][..], &NAMES].concat(), SCENE_STEPS)?,
    };
    let (mut model, mut mean_iou) = (args.build::<Net>(&task)?, MeanIou::new());
    let trainer = Trainer::new(&mut model.net, optimizer(), segmentation_loss).metric(&mut mean_iou);
    let mut report = args.fit(trainer, &task)?;
    report["iou"] =
        task.classes.iter().zip(mean_iou.per_class()).map(|(name, iou)| (name, rounded(iou, 3))).collect();
    args.save(&model, &task, finder(&model))?;
    Ok((model, report))
}

fn finder(model: &Trained<Net>) -> impl Fn(Tensor<ImageBatch>, &Placement, &Image) -> Result<(Value, Image)> {
    |input, back, image| {
        let classes = model.net.predict(input).argmax(Last);
        let mask = back.move_mask(&Mask::new(&classes.to_vec(), classes.size(Height), classes.size(Width))?);
        let mut counts = vec![0usize; model.classes.len()];
        mask.to_vec().into_iter().for_each(|class| counts[class as usize] += 1);
        let pixels: Value = model.classes.iter().zip(counts).filter(|&(_, count)| count > 0).collect();
        Ok((json!({ "pixels": pixels }), draw_mask(image, &mask)))
    }
}
