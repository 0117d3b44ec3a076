//! What `detect` and `segment` share: their flags, their data, their training and their files.

use std::path::{Path, PathBuf};
use std::time::Instant;

use omega::data::Loader;
use omega::data::image::{
    Annotated, Annotation, Folder, Jitter, Placement, Transform, image_grid, read_image, write_image,
};
use omega::optim::{Muon, OneCycle};
use omega::prelude::*;
use omega::{Error, Result};
use serde_json::{Value, json};

use crate::scenes::{self, ImageBatch, Scene, Scenes};
use crate::{Common, Training, classes, count_in, fashion_mnist};

dims! {
    /// The classes that the data has.
    pub Classes
}

/// The examples in one step.
pub const BATCH: usize = 16;

const PEAK_LR: f64 = 5e-3;
/// The same for every run, so that their figures can be compared.
const TEST_SEED: u64 = u64::MAX;
/// How many scenes stand for all, where anchors are fitted.
const SAMPLED_SCENES: usize = 1000;
/// The sheet of test images has so many rows and columns, and each image about so many pixels on a side.
const SHEET: [usize; 2] = [2, 4];
const SHOWN_SIDE: usize = 256;

/// One image in red, green and blue.
pub type Image = Tensor<shape![3, Height, Width], u8>;
/// A batch of images with their labels.
pub type Examples<A> = (Tensor<ImageBatch>, <A as Annotation>::Batch<Height, Width>);

/// The flags of both programs.
#[derive(clap::Args, Debug)]
pub struct Locating {
    /// A folder with Fashion-MNIST's four files, from which the scenes are composed [default: the shipped slice]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Train on the labelled images in this folder instead of scenes
    #[arg(long, value_name = "DIR", conflicts_with = "data")]
    pub folder: Option<PathBuf>,
    /// The encoding of the folder's label files, such as windows-1252
    #[arg(long, value_name = "NAME", default_value = "utf-8", requires = "folder")]
    pub encoding: String,
    /// How the folder's classes are read.
    #[command(flatten)]
    pub reading: classes::Reading,
    /// The side of the square that a folder's images are scaled into: a multiple of 16
    #[arg(long, value_name = "PIXELS", default_value_t = 128, requires = "folder", value_parser = side)]
    pub size: usize,
    /// Never mirror a folder's images, as digits and letters need
    #[arg(long, requires = "folder")]
    pub no_flip: bool,
    /// Steps of 16 images [default: what takes a few minutes]
    #[arg(long, value_parser = count_in(1..=10_000_000))]
    pub steps: Option<usize>,
    /// How many scenes to test on
    #[arg(long, value_name = "COUNT", default_value_t = 2000, conflicts_with = "folder", value_parser = count_in(1..=100_000))]
    pub test_scenes: usize,
    /// Use the model that --out saved here, instead of training one
    #[arg(long, value_name = "DIR", conflicts_with_all = ["data", "folder", "steps"], requires = "predict")]
    pub model: Option<PathBuf>,
    /// Images to run the model on. With --out, the results are drawn on copies
    #[arg(long, value_name = "IMAGE", num_args = 1..)]
    pub predict: Vec<PathBuf>,
    /// Where the run writes.
    #[command(flatten)]
    pub training: Training,
    /// The seed, the device and the form of the report.
    #[command(flatten)]
    pub common: Common,
}

fn side(text: &str) -> Result<usize, &'static str> {
    let side = text.parse().ok().filter(|side: &usize| (32..=2048).contains(side) && side.is_multiple_of(16));
    side.ok_or("it must be a multiple of 16 from 32 to 2048")
}

/// Data for one run.
pub struct Task<A: Annotation> {
    /// What is learned from.
    pub train: Loader<Examples<A>>,
    /// What is only measured on.
    pub test: Loader<Examples<A>>,
    /// Labels like those that training will see.
    pub labels: Vec<A>,
    /// The classes' names.
    pub classes: Vec<String>,
    side: usize,
    steps: usize,
}

/// A network with the side of the images that it learned from, so that the two are saved together.
#[model]
pub struct Trained<Net> {
    /// The network.
    pub net: Net,
    side: Buffer<shape![], u32>,
    /// The classes' names.
    #[config]
    pub classes: Vec<String>,
}

impl Locating {
    /// Scenes with this `label` and these `classes`, for `steps` steps unless the flags say otherwise.
    pub fn scenes<A: Annotation>(
        &self,
        label: fn(Scene) -> A,
        classes: &[&str],
        steps: usize,
    ) -> Result<Task<A>> {
        let (folder, seed) =
            (self.data.as_deref().unwrap_or(fashion_mnist::SHIPPED.as_ref()), self.common.seed);
        let steps = self.steps.unwrap_or(steps);
        let train = Scenes { garments: fashion_mnist::train(folder)?, count: steps * BATCH, seed, label };
        let test = Scenes {
            garments: fashion_mnist::test(folder)?,
            count: self.test_scenes,
            seed: TEST_SEED,
            label,
        };
        Ok(Task {
            labels: (0..train.count.min(SAMPLED_SCENES))
                .map(|row| train.scene(row).map(label))
                .collect::<Result<_>>()?,
            train: train.batches(BATCH).shuffled(seed),
            test: test.batches(BATCH),
            classes: classes.iter().map(|&name| name.into()).collect(),
            side: scenes::SIDE,
            steps,
        })
    }

    /// A folder's own split, or else a fifth of it for the test, for `steps` steps unless the flags say otherwise.
    pub fn labelled<A: Annotation>(
        &self,
        folder: &Path,
        read: fn(&Folder) -> Result<Annotated<A>>,
        steps: usize,
    ) -> Result<Task<A>> {
        let all = read(&self.reading.folder(folder).encoding(&self.encoding))?;
        let (side, seed) = (self.size, self.common.seed);
        let [train, test] = all.own_split().unwrap_or_else(|| all.split([0.8, 0.2], seed));
        if test.is_empty() || all.classes().is_empty() {
            let (images, classes) = (all.len(), all.classes().len());
            return Err(Error::Format {
                path: folder.into(),
                problem: format!("it takes three images and a class, but there are {images} and {classes}"),
            });
        }
        let mut augment = Transform::new()
            .random_zoom(0.75..=1.25)
            .color_jitter(Jitter::new().brightness(0.8..=1.2).saturation(0.8..=1.2));
        if !self.no_flip {
            augment = augment.random_flip();
        }
        let (train, test) = (train.preload(&fitted(side))?, test.preload(&fitted(side))?);
        Ok(Task {
            // A last batch of a few images would upset the batch norms.
            train: train
                .transformed::<ImageBatch>(augment)?
                .batches(BATCH.min(train.len()))
                .shuffled(seed)
                .drop_last(),
            test: test.transformed::<ImageBatch>(Transform::new())?.batches(BATCH),
            labels: train.labels().into(),
            classes: all.classes().into(),
            side,
            steps: self.steps.unwrap_or(steps),
        })
    }

    fn build_for<Net: Module>(&self, classes: Vec<String>) -> Result<Trained<Net>> {
        let mut init = Init::seed(self.common.seed).device(self.common.device).size(Classes, classes.len());
        Ok(Trained { classes, ..init.build()? })
    }

    /// An untrained model for `task`.
    pub fn build<Net: Module>(&self, task: &Task<impl Annotation>) -> Result<Trained<Net>> {
        let model = self.build_for(task.classes.clone())?;
        model.side.set(&Tensor::scalar(task.side as u32))?;
        Ok(model)
    }

    /// The model that an earlier run saved in `folder`.
    pub fn load<Net: Module>(&self, folder: &Path) -> Result<Trained<Net>> {
        let mut model = self.build_for(classes::load(folder)?)?;
        model.load(folder.join("model.safetensors"))?;
        Ok(model)
    }

    /// Trains, measures the trainer's metrics on the test images, and reports.
    pub fn fit<Net: Module, A: Annotation>(
        &self,
        trainer: Trainer<'_, Net, Examples<A>>,
        task: &Task<A>,
    ) -> Result<Value> {
        let (start, schedule) = (Instant::now(), OneCycle::new(PEAK_LR, task.steps));
        let mut trainer = self
            .training
            .apply(trainer)
            .steps(task.steps)
            .schedule(schedule)
            .validate_every(task.steps.div_ceil(10));
        let history = trainer.fit(&task.train)?;
        let mut report = json!({
            "train_images": task.train.examples(),
            "test_images": task.test.examples(),
            "steps": task.steps,
            "train_seconds": rounded(start.elapsed().as_secs_f64(), 2),
        });
        for (name, score) in trainer.evaluate(&task.test)?.iter() {
            if score.is_nan() && name != "loss" {
                eprintln!("note: there is no {name}: the test images have no labels, or the model gives NaN");
                continue;
            }
            report[if name == "loss" { "test_loss" } else { name }] = rounded(score, 4).into();
        }
        self.training.save_history(&history)?;
        Ok(report)
    }

    /// Writes the model, a test image as `example.png`, and `test.png`: several, as `draw` marks them.
    pub fn save<Net: Module, A: Annotation>(
        &self,
        model: &Trained<Net>,
        task: &Task<A>,
        draw: impl Fn(Tensor<ImageBatch>, &Placement, &Image) -> Result<(Value, Image)>,
    ) -> Result<()> {
        let Some(out) = &self.training.out else { return Ok(()) };
        model.save(out.join("model.safetensors"))?;
        classes::save(out, &model.classes)?;
        let Some((images, _)) = task.test.iter().next().transpose()? else { return Ok(()) };
        write_image(out.join("example.png"), &images.select(Batch, 0))?;
        let (zoom, mut drawn) = (SHOWN_SIDE.div_ceil(task.side), Vec::new());
        for row in 0..images.size(Batch).min(SHEET[0] * SHEET[1]) {
            let large =
                images.select(Batch, row).repeat_interleave(Height, zoom).repeat_interleave(Width, zoom);
            let large: Image = (large * 255.0).round().cast::<u8>().into_dyn().into_typed()?;
            let (_, place) = fitted(task.side).apply_placed::<shape![3, Height, Width]>(&large)?;
            let own = images.narrow(Batch, row, 1).to(self.common.device);
            drawn.push(draw(own, &place.reversed(), &large)?.1);
        }
        write_image(out.join("test.png"), &image_grid(&Tensor::stack_all(&drawn, At::<0>, Batch), SHEET[1]))
    }

    /// Adds what `find` makes of each image of `--predict` to the report. It gets the image as the model takes
    /// it, the way back from there, and the image itself to draw on.
    pub fn predict<Net>(
        &self,
        model: &Trained<Net>,
        mut report: Value,
        find: impl Fn(Tensor<ImageBatch>, &Placement, &Image) -> Result<(Value, Image)>,
    ) -> Result<Value> {
        let (transform, mut predictions) = (fitted(model.side.value().item() as usize), Vec::new());
        for (number, path) in (1..).zip(&self.predict) {
            let image = read_image(path)?;
            let (input, place) = transform.apply_placed::<shape![3, Height, Width]>(&image)?;
            let batch = input.unsqueeze(At::<0>).rename(At::<0>, Batch).to(self.common.device);
            let (mut found, drawing) = find(batch, &place.reversed(), &image)?;
            found["input"] = path.to_string_lossy().into();
            if let Some(out) = &self.training.out {
                let copy =
                    out.join(format!("{number}-{}.png", path.file_stem().unwrap_or_default().display()));
                write_image(&copy, &drawing)?;
                found["drawing"] = copy.to_string_lossy().into();
            }
            predictions.push(found);
        }
        if !predictions.is_empty() {
            report["predictions"] = predictions.into();
        }
        Ok(report)
    }
}

fn fitted(side: usize) -> Transform {
    Transform::new().letterbox(side, side)
}

/// Muon for the inner convolutions, which it trains in fewer steps, and AdamW for the rest.
pub fn optimizer() -> impl Optimizer {
    fn is_inner(name: &str, dims: &[usize]) -> bool {
        dims.len() == 4 && dims[1] > 3 && !name.contains("head")
    }
    let rest = AdamW::new(PEAK_LR).weight_decay(0.0).only(|name, dims| !is_inner(name, dims));
    Muon::new(PEAK_LR).match_rms_adamw(true).only(is_inner).and(rest)
}

/// A number for a report.
pub fn rounded(value: impl Into<f64>, decimals: i32) -> f64 {
    (value.into() * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}
