//! How a model is trained, and the three that make an image in one pass.

use omega::data::InMemory;
use omega::models::generative::{Dcgan, Labels, Vae, VqVae};
use omega::optim::{OneCycle, WeightAverage};
use omega::prelude::*;
use omega::{Key, Result};
use omega_examples::Training;
use omega_examples::fashion_mnist::CLASSES;

use crate::{ImageBatch, Labelled};

pub const BATCH: usize = 64;
/// The share of a run's steps over which its weights are averaged.
const AVERAGED_SHARE: f64 = 0.04;

/// Draws an image of each of some classes.
pub type Sampler = Box<dyn Fn(&Labels, Key) -> ImageBatch>;

pub enum Trained {
    Sampler(Sampler),
    /// Passes images through an autoencoder.
    Rebuilder(Box<dyn Fn(ImageBatch) -> ImageBatch>),
}

pub struct Run<'a> {
    pub data: InMemory<Labelled>,
    pub steps: Option<usize>,
    pub training: &'a Training,
    pub seed: u64,
    pub device: Device,
}

impl Run<'_> {
    pub fn build<M: Module>(&self) -> Result<M> {
        Init::seed(self.seed).device(self.device).build()
    }

    /// Trains a model, and saves and gives the moving average of its weights.
    pub fn fit<M: Module>(
        &self,
        mut model: M,
        steps: usize,
        optimizer: impl Optimizer,
        schedule: impl Schedule,
        loss: impl Fn(&M, &Labelled, &Ctx) -> Tensor<()>,
    ) -> Result<M> {
        let mut average = WeightAverage::new(&model, 1.0 - 1.0 / (steps as f64 * AVERAGED_SHARE).max(1.0));
        let history = self
            .training
            .apply(Trainer::custom(&mut model, optimizer, loss))
            .steps(steps)
            .schedule(schedule)
            .callback(&mut average)
            .fit(&self.data.clone().batches(BATCH).shuffled(self.seed))?;
        self.training.save_history(&history)?;
        if let Some(out) = &self.training.out {
            average.model().save(out.join("model.safetensors"))?;
        }
        Ok(average.into_model())
    }
}

pub fn vae(run: &Run) -> Result<Trained> {
    let (steps, lr) = (run.steps.unwrap_or(2000), 3e-3);
    let mut vae: Vae<CLASSES, 1, 28, 7> = run.build()?;
    // A costlier code leaves the kind of garment to the label, so that a random code does not contradict it.
    vae.kl_weight = 3.0;
    let vae =
        run.fit(vae, steps, AdamW::new(lr), OneCycle::new(lr, steps), |vae, (images, labels), cx| {
            vae.loss(images, labels, cx)
        })?;
    Ok(Trained::Sampler(Box::new(move |labels, key| vae.sample(labels, key))))
}

pub fn vq_vae(run: &Run) -> Result<Trained> {
    let (steps, lr) = (run.steps.unwrap_or(800), 5e-3);
    let loss = |model: &VqVae<1, 28, 7>, (images, _): &Labelled, cx: &Ctx| model.loss(images, cx);
    let model = run.fit(run.build()?, steps, AdamW::new(lr), OneCycle::new(lr, steps), loss)?;
    Ok(Trained::Rebuilder(Box::new(move |images| model.decode(&model.encode(&images)))))
}

pub fn gan(run: &Run) -> Result<Trained> {
    let (steps, lr) = (run.steps.unwrap_or(2000), 3e-4);
    let half = |prefix: &'static str, lr| {
        Adam::new(lr).betas(0.5, 0.999).only(move |name, _| name.starts_with(prefix))
    };
    let optimizers = half("generator.", lr).and(half("discriminator.", 2.0 * lr));
    let loss =
        |gan: &Dcgan<CLASSES, 1, 28, 7>, (images, labels): &Labelled, cx: &Ctx| gan.loss(images, labels, cx);
    let gan = run.fit(run.build()?, steps, optimizers, lr, loss)?;
    Ok(Trained::Sampler(Box::new(move |labels, key| gan.sample(labels, key))))
}
