//! A convolutional GAN (Radford et al., 2015) with a projection discriminator (Miyato and Koyama, 2018).

use super::coders::{Decoder, Encoder};
use super::{Labels, Squares};
use crate::Key;
use crate::prelude::*;

const SMALL: Initializer = Initializer::Normal(0.02);

/// The half of a [`Dcgan`] that turns `(noise, labels)` into images.
#[model]
#[derive(Debug)]
pub struct Generator<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const NOISE: usize,
    const WIDTH: usize,
> {
    /// Small at first: a generator whose class is as loud as its noise learns one image for each class.
    #[init(init = Initializer::Normal(0.1))]
    class: EmbeddingOf<Classes, dim![NOISE]>,
    #[init(init = SMALL, bias = false)]
    spread: LinearOf<dim![2 * NOISE], dim![WIDTH * GRID * GRID]>,
    decoder: Decoder<CHANNELS, SIZE, GRID, WIDTH>,
}

#[model]
impl<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const NOISE: usize,
    const WIDTH: usize,
> Generator<Classes, CHANNELS, SIZE, GRID, NOISE, WIDTH>
{
    fn forward(
        &self,
        (noise, labels): (Tensor<shape![Batch, NOISE]>, Labels),
        cx: &Ctx,
    ) -> Squares<CHANNELS, SIZE> {
        let both: Tensor<shape![Batch, 2 * NOISE]> = noise.concat_as(&self.class.forward(labels, cx), Last);
        self.decoder.forward(self.spread.forward(both, cx).reshape_as(), cx)
    }
}

/// The half of a [`Dcgan`] that gives each of `(images, labels)` a logit of being a real image of that class.
#[model]
#[derive(Debug)]
pub struct Discriminator<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const WIDTH: usize,
> {
    #[init(slope = 0.2)]
    encoder: Encoder<CHANNELS, SIZE, GRID, WIDTH>,
    real: LinearOf<dim![WIDTH * GRID * GRID], dim![1]>,
    #[init(init = Initializer::Normal(0.01))]
    class: EmbeddingOf<Classes, dim![WIDTH * GRID * GRID]>,
}

#[model]
impl<Classes: Dim, const CHANNELS: usize, const SIZE: usize, const GRID: usize, const WIDTH: usize>
    Discriminator<Classes, CHANNELS, SIZE, GRID, WIDTH>
{
    fn forward(
        &self,
        (images, labels): (Squares<CHANNELS, SIZE>, Labels),
        cx: &Ctx,
    ) -> Tensor<shape![Batch]> {
        let features: Tensor<shape![Batch, WIDTH * GRID * GRID]> =
            self.encoder.forward(images, cx).reshape_as();
        (self.class.forward(labels, cx) * &features).sum(Last) + self.real.forward(features, cx).squeeze(Last)
    }
}

/// [`DcganOf`] with a fixed number of classes.
pub type Dcgan<
    const CLASSES: usize,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const NOISE: usize = 64,
    const WIDTH: usize = 64,
> = DcganOf<Const<CLASSES>, CHANNELS, SIZE, GRID, NOISE, WIDTH>;

/// A generator, which starts from `NOISE` numbers, and its discriminator. Convolutions `WIDTH` wide double a
/// grid of `GRID`, twice or more, up to the image, and halve it again.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct DcganOf<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const NOISE: usize = 64,
    const WIDTH: usize = 64,
> {
    /// Makes images.
    pub generator: Generator<Classes, CHANNELS, SIZE, GRID, NOISE, WIDTH>,
    /// Tells them from real ones.
    pub discriminator: Discriminator<Classes, CHANNELS, SIZE, GRID, WIDTH>,
}

impl<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const NOISE: usize,
    const WIDTH: usize,
> DcganOf<Classes, CHANNELS, SIZE, GRID, NOISE, WIDTH>
{
    /// The losses of the generator and of the discriminator. Each reaches only its own half's parameters.
    pub fn losses(
        &self,
        real: &Squares<CHANNELS, SIZE>,
        labels: &Labels,
        cx: &Ctx,
    ) -> (Tensor<()>, Tensor<()>) {
        let fake = self.generate(labels, cx.next_key(), cx);
        let real_scores = self.discriminator.forward((real.clone(), labels.clone()), cx);
        let fake_scores = self.discriminator.forward((fake.detach(), labels.clone()), cx);
        let telling = (-real_scores).softplus().mean_all() + fake_scores.softplus().mean_all();

        let scores = self.discriminator.forward((fake, labels.clone()), &cx.detach_params());
        let fooling = (-scores).softplus().mean_all();
        (fooling, telling)
    }

    /// The sum of the [`losses`](Self::losses), with which one step moves both halves.
    pub fn loss(&self, real: &Squares<CHANNELS, SIZE>, labels: &Labels, cx: &Ctx) -> Tensor<()> {
        let (generator, discriminator) = self.losses(real, labels, cx);
        generator + discriminator
    }

    /// A new image of each of these classes.
    pub fn sample(&self, labels: &Labels, key: impl Into<Key>) -> Squares<CHANNELS, SIZE> {
        self.generate(labels, key.into(), &Ctx::eval().no_grad())
    }

    fn generate(&self, labels: &Labels, key: Key, cx: &Ctx) -> Squares<CHANNELS, SIZE> {
        let noise = Tensor::normal(&[labels.len()], key).to(labels.device());
        self.generator.forward((noise, labels.clone()), cx)
    }
}
