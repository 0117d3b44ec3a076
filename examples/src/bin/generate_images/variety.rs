//! Whether images are new and varied. A distance is the root mean square difference of pixels from 0 to 1.

use omega::prelude::*;
use serde_json::{Value, json};

use crate::{ImageBatch, Labelled, in_chunks, rounded};

dims!(Others);

/// `nearest_least` and `nearest_median` are distances to the closest training image, which are 0 for copies.
/// `class_spread` is the mean distance between two images of one class, which is 0 if each class has one look.
pub fn describe((images, labels): &Labelled, training: &ImageBatch) -> Value {
    let to_training = distances_to(training);
    let mut nearest = in_chunks(images, Device::CPU, |images| to_training(&images).min(Last)).to_vec();
    nearest.sort_by(f32::total_cmp);

    let (to_each_other, mut total, mut pairs) = (distances_to(images), 0.0, 0);
    let classes = labels.to_vec();
    for (at, class) in classes.iter().enumerate() {
        let distances = to_each_other(&images.narrow(Batch, at, 1)).to_vec();
        for earlier in (0..at).filter(|&earlier| classes[earlier] == *class) {
            (total, pairs) = (total + f64::from(distances[earlier]), pairs + 1);
        }
    }
    json!({
        "nearest_least": rounded(nearest[0].into()),
        "nearest_median": rounded(nearest[nearest.len() / 2].into()),
        "class_spread": rounded(total / pairs as f64),
    })
}

fn distances_to(others: &ImageBatch) -> impl Fn(&ImageBatch) -> Tensor<shape![Batch, Others]> {
    let others = others.flatten().rename(Batch, Others);
    let other_lengths = others.square().sum(Last);
    move |images| {
        let rows = images.flatten();
        let squares = rows.matmul(&others.transpose()) * -2.0 + &other_lengths + rows.square().sum_keep(Last);
        // Pixels run from -1 to 1 here, which doubles a distance.
        (squares.relu() / rows.size(Last) as f32).sqrt() / 2.0
    }
}
