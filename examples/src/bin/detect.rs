//! Trains a detector on scenes of garments or on a labelled folder, and finds objects in new images with it.

use std::process::ExitCode;

use clap::Parser;
use omega::data::image::{Detection, Folder, Placement, draw_detections};
use omega::metrics::MeanAveragePrecision;
use omega::models::detection::{Suppression, YoloLoss, YoloOf};
use omega::prelude::*;
use omega::{Error, Result};
use omega_examples::fashion_mnist::NAMES;
use omega_examples::locating::{Classes, Image, Locating, Trained, optimizer, rounded};
use omega_examples::scenes::ImageBatch;
use serde_json::{Value, json};

/// 96 channels on two grids.
type Net = YoloOf<Classes, 3, 96, 2>;

const SCENE_STEPS: usize = 4000;
const FOLDER_STEPS: usize = 1000;

/// Trains a detector, and reports its mean average precision on images that it has not seen.
///
/// --folder takes images with YOLO's .txt, Pascal VOC's .xml, or COCO's or LabelMe's .json labels.
#[derive(Parser)]
#[command(name = "detect")]
struct Args {
    /// The least score of a box that is reported or drawn
    #[arg(long, default_value_t = 0.25, value_parser = score)]
    min_score: f32,
    #[command(flatten)]
    run: Locating,
}

fn score(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|score| (0.0..=1.0).contains(score)).ok_or("it must be a number from 0 to 1")
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.run.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let (model, report) = match &args.run.model {
        Some(folder) => (args.run.load(folder)?, json!({})),
        None => train(args)?,
    };
    args.run.predict(&model, report, finder(&model, args.min_score))
}

fn train(Args { run, min_score }: &Args) -> Result<(Trained<Net>, Value)> {
    let task = match &run.folder {
        Some(folder) => run.labelled(folder, Folder::boxes, FOLDER_STEPS)?,
        None => run.scenes(|scene| scene.objects, &NAMES, SCENE_STEPS)?,
    };
    let mut model: Trained<Net> = run.build(&task)?;
    let extents: Vec<_> = task.labels.iter().flatten().map(|object| object.bounds.extent()).collect();
    model.net.fit_anchors(&extents, run.common.seed).map_err(|error| match &run.folder {
        Some(folder) => Error::Format { path: folder.clone(), problem: error.to_string() },
        None => error,
    })?;

    let mut map50 = MeanAveragePrecision::at(0.5);
    let trainer = Trainer::custom(&mut model.net, optimizer(), |net, batch, cx| {
        YoloLoss::new().objective(net, batch, cx)
    });
    let mut report = run.fit(trainer.metric(&mut map50).metric(MeanAveragePrecision::coco()), &task)?;
    let by_class = (0..).zip(&task.classes).map(|(class, name)| (name, rounded(map50.of_class(class), 3)));
    report["ap50"] = by_class.collect();
    run.save(&model, &task, finder(&model, *min_score))?;
    Ok((model, report))
}

fn finder(
    model: &Trained<Net>,
    min_score: f32,
) -> impl Fn(Tensor<ImageBatch>, &Placement, &Image) -> Result<(Value, Image)> {
    move |input, back, image| {
        let found = model.net.detect(input, Suppression::new().min_score(min_score)).concat();
        let found: Vec<_> = found
            .into_iter()
            .filter_map(|own| Some(Detection { bounds: back.move_box(own.bounds)?, ..own }))
            .collect();
        let described = found.iter().map(|Detection { bounds, class, score }| {
            let edges = bounds.edges().map(|edge| rounded(edge, 1));
            json!({ "class": model.classes[*class as usize], "score": rounded(*score, 3), "box": edges })
        });
        Ok((
            json!({ "objects": described.collect::<Value>() }),
            draw_detections(image, &found, &model.classes),
        ))
    }
}
