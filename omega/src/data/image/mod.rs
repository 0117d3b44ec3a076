//! Images as batches: [`Images`] holds them with their classes, and a [`Transform`] sizes and augments them.
//! [`BoxedImages`] and [`MaskedImages`] hold them with boxes or masks, which move as the images do.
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

mod annotated;
mod annotation;
mod boxes;
mod cifar;
mod classes;
mod color;
#[cfg(feature = "image")]
mod decode;
#[cfg(feature = "image")]
mod draw;
#[cfg(feature = "image")]
mod encode;
#[cfg(feature = "image")]
mod folder;
mod grid;
mod images;
#[cfg(feature = "image")]
mod labels;
mod mask;
mod mixup;
#[cfg(feature = "image")]
mod palette_tiff;
mod placement;
mod planes;
mod resize;
mod source;
mod transform;
mod transform_op;

pub use annotated::{Annotated, AnnotatedSet, BoxedImages, MaskedImages};
pub use annotation::Annotation;
pub use boxes::{BoundingBox, Detection, DetectionBatch, Ignored, Object, ObjectBatch, Slots};
pub use color::Jitter;
#[cfg(feature = "image")]
pub use decode::read_image;
#[cfg(feature = "image")]
pub use draw::{draw_detections, draw_mask};
#[cfg(feature = "image")]
pub use encode::write_image;
#[cfg(feature = "image")]
pub use folder::Folder;
pub use grid::image_grid;
pub use images::{Images, Transformed};
pub use mask::{Mask, MaskBatch};
pub use mixup::mixup;
pub use placement::Placement;
pub use transform::Transform;

/// The most pixels that an image may have, in a file or after a resize: 16,384 by 16,384.
pub const MAX_PIXELS: usize = 1 << 28;
