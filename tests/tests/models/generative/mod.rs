//! The generative models and their samplers, against what `tools/generative_models.py` stored.

mod autoencoders;
mod denoisers;
mod gan;
mod learning;
mod samplers;

use omega::models::generative::Labels;
use omega::prelude::*;

use crate::vision::{assert_close, noise, stored_in};

/// The tool's seed.
const SEED: u64 = 7;

/// The tool's values for `name`.
fn given<S: Shape>(name: &str, dims: &[usize]) -> Tensor<S> {
    noise(name, dims).into_typed().unwrap()
}

fn labels(classes: &[u32]) -> Labels {
    Tensor::from_vec(classes.to_vec(), &[classes.len()]).unwrap()
}

/// Within 1e-4 of the largest stored value.
#[track_caller]
fn assert_stored(name: &str, found: &Tensor<impl Shape>) {
    let expected = stored_in(include_bytes!("../stored/generative.safetensors"), name);
    let largest = expected.iter().fold(0.0f32, |largest, value| largest.max(value.abs()));
    println!("{name}");
    assert_close(&found.to_vec(), &expected, |_| 1e-4 * largest);
}

fn mean(values: impl IntoIterator<Item = f32>) -> f32 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f32>() / values.len() as f32
}
