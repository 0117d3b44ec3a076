//! Fashion-MNIST: 28×28 grey images of ten kinds of garment.

use std::path::{Path, PathBuf};

use omega::data::{InMemory, Samples};
use omega::io::read_idx;
use omega::prelude::*;
use omega::{Error, Result};

/// The number of kinds of garment.
pub const CLASSES: usize = 10;

/// What each class is.
pub const NAMES: [&str; CLASSES] =
    ["T-shirt", "Trousers", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"];

/// The folder with the first 6,000 training and 1,000 test images.
pub const SHIPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/fashion-mnist");

/// The mean and the standard deviation of the training pixels, on a scale of 0 to 1.
const PIXEL_MEAN: f32 = 0.286;
const PIXEL_DEVIATION: f32 = 0.353;

/// Images with pixels from 0 to 255, and their classes.
pub type Raw = (Tensor<shape![Batch, 28, 28], u8>, Tensor<shape![Batch], u32>);

/// Normalised images and their classes.
pub type Normalised = (Tensor<shape![Batch, 1, 28, 28]>, Tensor<shape![Batch], u32>);

/// Reads the `train-` files of `folder`.
pub fn train(folder: &Path) -> Result<InMemory<Raw>> {
    read(folder, "train")
}

/// Reads the `t10k-` files of `folder`.
pub fn test(folder: &Path) -> Result<InMemory<Raw>> {
    read(folder, "t10k")
}

/// Gives the pixels a mean of 0 and a variance of 1, as [`Dataset::map`] takes it.
pub fn normalise((pixels, labels): Raw, _: &Samples) -> Normalised {
    (((pixels.cast::<f32>() / 255.0 - PIXEL_MEAN) / PIXEL_DEVIATION).reshape(), labels)
}

fn read(folder: &Path, prefix: &str) -> Result<InMemory<Raw>> {
    let (image_path, label_path) = (locate(folder, prefix, "images", 3), locate(folder, prefix, "labels", 1));
    let pixels = read_idx::<shape![Batch, 28, 28], u8>(&image_path)?;
    let labels = read_idx::<shape![Batch], u8>(&label_path)?;
    let (count, classes) = (pixels.size(Batch), labels.to_vec());
    let problem = if classes.len() != count {
        format!("holds {} labels, but {} holds {count} images", classes.len(), image_path.display())
    } else if let Some(at) = classes.iter().position(|&class| usize::from(class) >= CLASSES) {
        format!("label {at} is {}, but there are only {CLASSES} classes", classes[at])
    } else if count == 0 {
        "holds no labels".into()
    } else {
        return InMemory::new((pixels, labels.cast()));
    };
    Err(Error::Format { path: label_path, problem })
}

/// The file as it is published, or as it is named once unpacked.
fn locate(folder: &Path, prefix: &str, kind: &str, rank: usize) -> PathBuf {
    let names = [
        format!("{prefix}-{kind}-idx{rank}-ubyte.gz"),
        format!("{prefix}-{kind}-idx{rank}-ubyte"),
        format!("{prefix}-{kind}.idx{rank}-ubyte"),
    ];
    folder.join(names.iter().find(|name| folder.join(name).is_file()).unwrap_or(&names[0]))
}
