//! Models that make images, and the processes that train and sample the denoisers among them.
//!
//! Images are square, and their pixels run from -1 to 1. With one class and labels of 0, a model is unconditional.
//!
//! | Model | Trained by | Sampled by |
//! |---|---|---|
//! | [`Vae`], [`Dcgan`] | Its `loss` | Its `sample` |
//! | [`VqVae`], [`GridVae`] | Its `loss` | Decoding what another model made |
//! | [`DiffusionUNet`], [`Dit`], or any other [`Denoiser`] | [`Diffusion`] or [`FlowMatching`] | The same, with [`guided`] |

mod coders;
mod conditioning;
mod dcgan;
mod denoiser;
mod diffusion;
mod dit;
mod flow;
mod gaussian;
mod grid_vae;
mod unet;
mod vae;
mod vq_vae;

pub use coders::{Decoder, Encoder};
pub use conditioning::{Condition, Conditioning};
pub use dcgan::{Dcgan, DcganOf, Discriminator, Generator};
pub use denoiser::{Denoiser, NO_CLASS, Timesteps, guided};
pub use diffusion::{Diffusion, NoiseSchedule, Prediction};
pub use dit::{Dit, DitOf, DitWith};
pub use flow::FlowMatching;
pub use gaussian::Gaussian;
pub use grid_vae::GridVae;
pub use unet::{DiffusionUNet, DiffusionUNetOf};
pub use vae::{Vae, VaeOf};
pub use vq_vae::{Quantizer, VqVae};

use crate::prelude::*;

/// A batch of square images, or of their latents.
pub type Squares<const CHANNELS: usize, const SIZE: usize> = Tensor<shape![Batch, CHANNELS, SIZE, SIZE]>;

/// The class of each example.
pub type Labels = Tensor<shape![Batch], u32>;
