//! Semantic segmentation: a class for each pixel.
//!
//! [`MaskedImages`](crate::data::image::MaskedImages) reads the data, and [`MeanIou`](crate::metrics::MeanIou) measures
//! the result.

mod loss;
mod unet;

pub use loss::segmentation_loss;
pub use unet::{UNet, UNetOf};
