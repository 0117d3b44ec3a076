//! Pictures as batches: [`Images`] holds them with their classes, and a [`Transform`] sizes and augments them.
//!
//! ```no_run
//! use omega::data::image::{Images, Transform};
//! use omega::prelude::*;
//!
//! let (train, _test) = Images::cifar10("cifar-10-batches-bin")?;
//! let augment = Transform::new().pad(4).random_crop(32, 32).random_flip().normalize(&[0.5], &[0.25]);
//! let loader = train.transformed::<shape![Batch, 3, 32, 32]>(augment)?.batches(128).shuffled(0);
//! # Ok::<(), omega::Error>(())
//! ```

mod cifar;
mod color;
#[cfg(feature = "image")]
mod decode;
#[cfg(feature = "image")]
mod encode;
#[cfg(feature = "image")]
mod folder;
mod grid;
mod images;
mod mixup;
mod picture;
mod resize;
mod step;
mod transform;

pub use color::Jitter;
#[cfg(feature = "image")]
pub use decode::read_image;
#[cfg(feature = "image")]
pub use encode::write_image;
pub use grid::image_grid;
pub use images::{Images, Transformed};
pub use mixup::mixup;
pub use transform::Transform;

/// The most pixels that a picture may have, in a file or after a resize: 16,384 by 16,384.
pub const MAX_PIXELS: usize = 1 << 28;
