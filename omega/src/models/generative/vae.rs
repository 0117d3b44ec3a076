//! A variational autoencoder (Kingma and Welling, 2013) that is told each image's class.

use super::coders::{Decoder, Encoder};
use super::{Gaussian, Labels, Squares};
use crate::Key;
use crate::prelude::*;

/// [`VaeOf`] with a fixed number of classes.
pub type Vae<
    const CLASSES: usize,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const CODE: usize = 16,
    const WIDTH: usize = 64,
> = VaeOf<Const<CLASSES>, CHANNELS, SIZE, GRID, CODE, WIDTH>;

/// A VAE whose code is `CODE` numbers. Convolutions `WIDTH` wide halve the image, twice or more, down to `GRID`.
///
/// Options: `depth = 0` residual blocks on each side, and `kl_weight = 1.0`.
#[model(options(depth: usize = 0))]
#[derive(Debug)]
pub struct VaeOf<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const CODE: usize = 16,
    const WIDTH: usize = 64,
> {
    #[init(depth = depth)]
    encoder: Encoder<CHANNELS, SIZE, GRID, WIDTH>,
    gather: LinearOf<dim![WIDTH * GRID * GRID], dim![2 * WIDTH]>,
    encoder_class: EmbeddingOf<Classes, dim![2 * WIDTH]>,
    to_code: LinearOf<dim![2 * WIDTH], dim![2 * CODE]>,
    from_code: LinearOf<dim![CODE], dim![2 * WIDTH]>,
    decoder_class: EmbeddingOf<Classes, dim![2 * WIDTH]>,
    spread: LinearOf<dim![2 * WIDTH], dim![WIDTH * GRID * GRID]>,
    #[init(depth = depth)]
    decoder: Decoder<CHANNELS, SIZE, GRID, WIDTH>,
    /// The weight of a code's divergence from the prior, against its image's summed squared error.
    #[option(1.0)]
    pub kl_weight: f32,
}

impl<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const CODE: usize,
    const WIDTH: usize,
> VaeOf<Classes, CHANNELS, SIZE, GRID, CODE, WIDTH>
{
    /// The distribution of each image's code.
    pub fn encode(
        &self,
        images: &Squares<CHANNELS, SIZE>,
        labels: &Labels,
        cx: &Ctx,
    ) -> Gaussian<shape![Batch, CODE]> {
        let features =
            self.encoder.forward(images.clone(), cx).reshape_as::<shape![Batch, WIDTH * GRID * GRID]>();
        let hidden = self.gather.forward(features, cx) + self.encoder_class.forward(labels.clone(), cx);
        let [mean, log_variance] = self.to_code.forward(hidden.silu(), cx).chunks();
        Gaussian { mean, log_variance }
    }

    /// The images of these codes and classes.
    pub fn decode(
        &self,
        codes: &Tensor<shape![Batch, CODE]>,
        labels: &Labels,
        cx: &Ctx,
    ) -> Squares<CHANNELS, SIZE> {
        let hidden =
            self.from_code.forward(codes.clone(), cx) + self.decoder_class.forward(labels.clone(), cx);
        self.decoder.forward(self.spread.forward(hidden.silu(), cx).reshape_as(), cx)
    }

    /// The squared error of the reconstruction plus the weighted divergence, for each value of an image.
    pub fn loss(&self, images: &Squares<CHANNELS, SIZE>, labels: &Labels, cx: &Ctx) -> Tensor<()> {
        let posterior = self.encode(images, labels, cx);
        let rebuilt = self.decode(&posterior.sample(cx.next_key()), labels, cx);
        mse(&rebuilt, images) + posterior.divergence().sum_all() * (self.kl_weight / images.len() as f32)
    }

    /// A new image of each of these classes.
    pub fn sample(&self, labels: &Labels, key: impl Into<Key>) -> Squares<CHANNELS, SIZE> {
        let codes = Tensor::normal(&[labels.len()], key).to(labels.device());
        self.decode(&codes, labels, &Ctx::eval().no_grad())
    }
}
