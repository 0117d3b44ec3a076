//! An autoencoder with discrete codes (van den Oord et al., 2017).

use super::Squares;
use super::coders::{Decoder, Encoder};
use crate::prelude::*;

/// A codebook of `CODES` vectors. `forward` replaces each cell of an image by the nearest of them, passes the
/// gradient straight through, and also gives the loss that draws the cells and the vectors together.
///
/// Options: `commitment = 0.25`.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct Quantizer<const CODES: usize, const LATENT: usize> {
    /// The vectors.
    pub embedding: Embedding<CODES, LATENT>,
    /// The pull on the cells, where that on the vectors is 1.
    #[option(0.25)]
    pub commitment: f32,
}

#[model]
impl<const CODES: usize, const LATENT: usize> Quantizer<CODES, LATENT> {
    fn forward<Ht: Dim, Wd: Dim>(
        &self,
        cells: Tensor<shape![Batch, LATENT, Ht, Wd]>,
        cx: &Ctx,
    ) -> (Tensor<shape![Batch, LATENT, Ht, Wd]>, Tensor<()>) {
        let vectors = self.vectors(&self.nearest(&cells), cx);
        let loss = mse(&vectors, &cells.detach()) + mse(&cells, &vectors.detach()) * self.commitment;
        ((vectors - &cells).detach() + cells, loss)
    }

    /// The number of the vector that is nearest to each cell.
    pub fn nearest<Ht: Dim, Wd: Dim>(
        &self,
        cells: &Tensor<shape![Batch, LATENT, Ht, Wd]>,
    ) -> Tensor<shape![Batch, Ht, Wd], u32> {
        let book = self.embedding.weight.value();
        // The squared distance, less the cell's own squared length, which is the same for every vector.
        let products = cells.detach().permute::<0, 2, 3, 1>().matmul(&book.transpose());
        (products * -2.0 + book.square().sum(Last)).argmin(Last)
    }

    /// The vectors with these numbers.
    pub fn vectors<Ht: Dim, Wd: Dim>(
        &self,
        codes: &Tensor<shape![Batch, Ht, Wd], u32>,
        cx: &Ctx,
    ) -> Tensor<shape![Batch, LATENT, Ht, Wd]> {
        self.embedding.forward(codes.clone(), cx).permute::<0, 3, 1, 2>()
    }
}

/// A VQ-VAE, which describes an image by `GRID` by `GRID` numbers below `CODES`. Each stands for a vector of
/// `LATENT`. Convolutions `WIDTH` wide halve the image, twice or more, down to `GRID`.
///
/// Options: `depth = 1` residual blocks on each side, and `commitment = 0.25`.
#[model(options(depth: usize = 1, commitment: f32 = 0.25))]
#[derive(Debug)]
pub struct VqVae<
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const CODES: usize = 256,
    const LATENT: usize = 8,
    const WIDTH: usize = 64,
> {
    #[init(depth = depth)]
    encoder: Encoder<CHANNELS, SIZE, GRID, WIDTH>,
    #[init(bias = false)]
    to_cells: Conv2d<WIDTH, LATENT, 1>,
    /// Spreads the cells as the vectors start, so that few vectors go unused.
    norm: BatchNorm2d<LATENT>,
    /// The codebook.
    #[init(commitment = commitment)]
    pub quantizer: Quantizer<CODES, LATENT>,
    #[init(bias = false)]
    from_vectors: Conv2d<LATENT, WIDTH, 3, 1, 1>,
    #[init(depth = depth)]
    decoder: Decoder<CHANNELS, SIZE, GRID, WIDTH>,
}

impl<
    const CHANNELS: usize,
    const SIZE: usize,
    const GRID: usize,
    const CODES: usize,
    const LATENT: usize,
    const WIDTH: usize,
> VqVae<CHANNELS, SIZE, GRID, CODES, LATENT, WIDTH>
{
    /// The codes of these images.
    pub fn encode(&self, images: &Squares<CHANNELS, SIZE>) -> Tensor<shape![Batch, GRID, GRID], u32> {
        self.quantizer.nearest(&self.cells(images, &Ctx::eval().no_grad()))
    }

    /// The images of these codes.
    pub fn decode(&self, codes: &Tensor<shape![Batch, GRID, GRID], u32>) -> Squares<CHANNELS, SIZE> {
        let cx = Ctx::eval().no_grad();
        self.images(self.quantizer.vectors(codes, &cx), &cx)
    }

    /// The mean squared error of the reconstruction, plus the [`Quantizer`]'s loss.
    pub fn loss(&self, images: &Squares<CHANNELS, SIZE>, cx: &Ctx) -> Tensor<()> {
        let (vectors, pull) = self.quantizer.forward(self.cells(images, cx), cx);
        mse(&self.images(vectors, cx), images) + pull
    }

    fn cells(&self, images: &Squares<CHANNELS, SIZE>, cx: &Ctx) -> Squares<LATENT, GRID> {
        self.norm.forward(self.to_cells.forward(self.encoder.forward(images.clone(), cx), cx), cx)
    }

    fn images(&self, vectors: Squares<LATENT, GRID>, cx: &Ctx) -> Squares<CHANNELS, SIZE> {
        self.decoder.forward(self.from_vectors.forward(vectors, cx), cx)
    }
}
