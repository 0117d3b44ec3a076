//! The two models that make an image from noise in many passes, on pixels or on an autoencoder's latents.

use clap::ValueEnum;
use omega::models::generative::*;
use omega::optim::{LinearLr, Muon, OneCycle};
use omega::prelude::*;
use omega::{Error, Random, Result};
use omega_examples::count_in;
use omega_examples::fashion_mnist::CLASSES;

use crate::recipes::{BATCH, Run, Trained};
use crate::{ImageBatch, Labelled, Model};

const DIFFUSION_STEPS: usize = 1000;
const GUIDANCE: f32 = 2.0;
const LR: f64 = 5e-3;

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    Ddim,
    Ddpm,
    Euler,
    Heun,
}

/// The flags of `diffusion` and `dit`.
#[derive(clap::Args, Clone, Copy)]
pub struct Sampling {
    /// ddim or ddpm for diffusion, and euler or heun for dit [default: the first]
    #[arg(long)]
    sampler: Option<Method>,
    /// Steps from noise to an image [default: 20]
    #[arg(long, value_name = "STEPS", value_parser = count_in(1..=DIFFUSION_STEPS as u64))]
    sampling_steps: Option<usize>,
    /// The scale of classifier-free guidance; 1 turns it off [default: 2]
    #[arg(long, value_name = "SCALE")]
    guidance: Option<f32>,
    /// First train an autoencoder, and then diffusion or dit on its latents
    #[arg(long)]
    latent: bool,
}

impl Sampling {
    /// Refuses flags that mean nothing for `model`, before any time goes into training.
    pub fn check(&self, model: Model) -> Result<()> {
        let is_used =
            self.sampler.is_some() || self.sampling_steps.is_some() || self.guidance.is_some() || self.latent;
        let problem = match (model, self.sampler) {
            (Model::Vae | Model::Vqvae | Model::Gan, _) if is_used => {
                "--sampler, --sampling-steps, --guidance and --latent are only for diffusion and dit"
            }
            (Model::Diffusion, Some(Method::Euler | Method::Heun)) => {
                "the --sampler of diffusion is ddim or ddpm"
            }
            (Model::Dit, Some(Method::Ddim | Method::Ddpm)) => "the --sampler of dit is euler or heun",
            _ if self.guidance.is_some_and(|scale| !scale.is_finite()) => {
                "--guidance must be a finite number"
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(problem.into()))
    }
}

pub fn diffusion(run: &Run, sampling: Sampling) -> Result<Trained> {
    let steps = run.steps.unwrap_or(1500);
    let process = Diffusion::new(NoiseSchedule::Cosine, DIFFUSION_STEPS, Prediction::Velocity);
    if sampling.latent {
        let (process, space) = (Process::Diffusion(process), Latents::trained(run, steps)?);
        return train::<DiffusionUNet<CLASSES, 4, 8, 48, 64, 64>, _, _>(run, steps, process, space, sampling);
    }
    let process = Process::Diffusion(process.clip(1.0));
    train::<DiffusionUNet<CLASSES, 1, 28, 16, 32, 64>, _, _>(run, steps, process, Pixels, sampling)
}

pub fn dit(run: &Run, sampling: Sampling) -> Result<Trained> {
    let (steps, process) = (run.steps.unwrap_or(1500), Process::Flow(FlowMatching::new().logit_normal()));
    if sampling.latent {
        let space = Latents::trained(run, steps)?;
        return train::<Dit<CLASSES, 4, 8, 2, 96, 3, 4>, _, _>(run, steps, process, space, sampling);
    }
    train::<Dit<CLASSES, 1, 28, 4, 96, 3, 4>, _, _>(run, steps, process, Pixels, sampling)
}

enum Process {
    Diffusion(Diffusion),
    Flow(FlowMatching),
}

fn train<
    M: Denoiser<shape![Batch, CHANNELS, SIZE, SIZE]> + 'static,
    const CHANNELS: usize,
    const SIZE: usize,
>(
    run: &Run,
    steps: usize,
    process: Process,
    space: impl Space<CHANNELS, SIZE> + 'static,
    sampling: Sampling,
) -> Result<Trained> {
    // Muon needs far fewer steps than AdamW, but suits only the matrices between the first layer and the last.
    let is_hidden = |name: &str, dims: &[usize]| {
        dims.len() > 1
            && !["stem", "patch_embed", "class", "modulation", "head"].iter().any(|end| name.contains(end))
    };
    let muon = Muon::new(LR).match_rms_adamw(true).weight_decay(0.01).only(is_hidden);
    let adam = AdamW::new(LR / 2.0).betas(0.9, 0.99).only(move |name, dims| !is_hidden(name, dims));
    let schedule = LinearLr::warmup(steps / 50 + 1, LinearLr::new(LR, LR / 10.0, steps));
    let loss = |model: &M, (images, labels): &Labelled, cx: &Ctx| match &process {
        Process::Diffusion(diffusion) => diffusion.loss(model, &space.enter(images), labels, cx),
        Process::Flow(flow) => flow.loss(model, &space.enter(images), labels, cx),
    };
    let model = run.fit(run.build()?, steps, muon.and(adam), schedule, loss)?;

    Ok(Trained::Sampler(Box::new(move |labels, key| {
        let (steps, mut random) = (sampling.sampling_steps.unwrap_or(20), Random::new(key));
        let predict = guided(&model, labels, sampling.guidance.unwrap_or(GUIDANCE));
        let noise = Tensor::normal(&[labels.len()], random.next_key()).to(labels.device());
        space.leave(&match (&process, sampling.sampler) {
            (Process::Diffusion(diffusion), Some(Method::Ddpm)) => {
                diffusion.ddpm(predict, noise, steps, random.next_key())
            }
            (Process::Diffusion(diffusion), _) => diffusion.ddim(predict, noise, steps),
            (Process::Flow(flow), Some(Method::Heun)) => flow.heun(predict, noise, steps),
            (Process::Flow(flow), _) => flow.euler(predict, noise, steps),
        })
    })))
}

/// Where a denoiser works.
trait Space<const CHANNELS: usize, const SIZE: usize> {
    fn enter(&self, images: &ImageBatch) -> Squares<CHANNELS, SIZE>;
    fn leave(&self, samples: &Squares<CHANNELS, SIZE>) -> ImageBatch;
}

struct Pixels;

impl Space<1, 28> for Pixels {
    fn enter(&self, images: &ImageBatch) -> ImageBatch {
        images.clone()
    }

    fn leave(&self, samples: &ImageBatch) -> ImageBatch {
        samples.clamp(-1.0, 1.0)
    }
}

/// Images get a black margin first, since a U-Net could not halve the 7 cells that 28 pixels would leave.
struct Latents(GridVae<1, 32, 8>);

fn with_margin(images: &ImageBatch) -> Squares<1, 32> {
    images.pad_to(At::<2>, 2, Const::<32>, -1.0).pad_to(At::<3>, 2, Const::<32>, -1.0)
}

impl Latents {
    /// It has no checkpoints: a resumed run loads it if it was finished, and otherwise trains it again.
    fn trained(run: &Run, denoiser_steps: usize) -> Result<Self> {
        let (mut vae, steps) = (run.build::<GridVae<1, 32, 8>>()?, denoiser_steps.div_ceil(2));
        let file = run.training.out.as_ref().map(|out| out.join("autoencoder.safetensors"));
        if let Some(file) = file.as_ref().filter(|file| run.training.resume && file.exists()) {
            vae.load(file)?;
            return Ok(Self(vae));
        }
        let loss =
            |vae: &GridVae<1, 32, 8>, (images, _): &Labelled, cx: &Ctx| vae.loss(&with_margin(images), cx);
        Trainer::custom(&mut vae, AdamW::new(LR), loss)
            .steps(steps)
            .schedule(OneCycle::new(LR, steps))
            .fit(&run.data.clone().batches(BATCH).shuffled(run.seed))?;
        if let Some(file) = file {
            vae.save(file)?;
        }
        Ok(Self(vae))
    }
}

impl Space<4, 8> for Latents {
    fn enter(&self, images: &ImageBatch) -> Squares<4, 8> {
        self.0.to_latents(&with_margin(images))
    }

    fn leave(&self, samples: &Squares<4, 8>) -> ImageBatch {
        self.0.to_images(samples).narrow(At::<2>, 2, Const::<28>).narrow(At::<3>, 2, Const::<28>)
    }
}
