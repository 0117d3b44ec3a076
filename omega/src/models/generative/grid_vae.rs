//! The autoencoder of latent diffusion (Rombach et al., 2021).

use super::coders::{Decoder, Encoder};
use super::{Gaussian, Squares};
use crate::prelude::*;

/// How much of the tracked spread stays in each training pass.
const SPREAD_DECAY: f32 = 0.9;

/// A VAE whose code is a small image, `[LATENT, GRID, GRID]`, on which a [`Denoiser`](super::Denoiser) can work.
/// Convolutions `WIDTH` wide halve the image, twice or more, down to `GRID`.
///
/// Options: `depth = 1` residual blocks on each side, and `kl_weight = 0.01`.
#[model(options(depth: usize = 1))]
#[derive(Debug)]
pub struct GridVae<
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const LATENT: usize = 4,
    const WIDTH: usize = 64,
> {
    #[init(depth = depth)]
    encoder: Encoder<CHANNELS, SIZE, GRID, WIDTH>,
    to_mean: Conv2d<WIDTH, LATENT, 1>,
    to_log_variance: Conv2d<WIDTH, LATENT, 1>,
    #[init(bias = false)]
    from_code: Conv2d<LATENT, WIDTH, 3, 1, 1>,
    #[init(depth = depth)]
    decoder: Decoder<CHANNELS, SIZE, GRID, WIDTH>,
    /// The root mean square of the codes' means, which training tracks.
    #[init(constant = 1.0)]
    spread: Buffer<shape![]>,
    /// The weight of a code's divergence from the prior, against its image's summed squared error.
    #[option(0.01)]
    pub kl_weight: f32,
}

impl<const CHANNELS: usize, const SIZE: usize, const GRID: usize, const LATENT: usize, const WIDTH: usize>
    GridVae<CHANNELS, SIZE, GRID, LATENT, WIDTH>
{
    /// The distribution of each image's code.
    pub fn encode(
        &self,
        images: &Squares<CHANNELS, SIZE>,
        cx: &Ctx,
    ) -> Gaussian<shape![Batch, LATENT, GRID, GRID]> {
        let features = self.encoder.forward(images.clone(), cx);
        Gaussian {
            mean: self.to_mean.forward(features.clone(), cx),
            log_variance: self.to_log_variance.forward(features, cx),
        }
    }

    /// The images of these codes.
    pub fn decode(&self, codes: &Squares<LATENT, GRID>, cx: &Ctx) -> Squares<CHANNELS, SIZE> {
        self.decoder.forward(self.from_code.forward(codes.clone(), cx), cx)
    }

    /// The squared error of the reconstruction plus the weighted divergence, for each value of an image.
    pub fn loss(&self, images: &Squares<CHANNELS, SIZE>, cx: &Ctx) -> Tensor<()> {
        let posterior = self.encode(images, cx);
        if cx.is_train() {
            let seen = posterior.mean.detach().square().mean_all().sqrt();
            self.spread.update(cx, |spread| spread * SPREAD_DECAY + seen * (1.0 - SPREAD_DECAY));
        }
        let rebuilt = self.decode(&posterior.sample(cx.next_key()), cx);
        mse(&rebuilt, images) + posterior.divergence().sum_all() * (self.kl_weight / images.len() as f32)
    }

    /// What a denoiser trains on: the codes' means, scaled to the size of standard noise. It keeps no tape.
    pub fn to_latents(&self, images: &Squares<CHANNELS, SIZE>) -> Squares<LATENT, GRID> {
        self.encode(images, &Ctx::eval().no_grad()).mean / self.spread.value()
    }

    /// The way back from [`to_latents`](Self::to_latents).
    pub fn to_images(&self, latents: &Squares<LATENT, GRID>) -> Squares<CHANNELS, SIZE> {
        self.decode(&(latents * self.spread.value()), &Ctx::eval().no_grad())
    }
}
