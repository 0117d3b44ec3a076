//! What `network!` and `#[model]` generate, used as a user would. The macros must cause no warning here.

mod fusion;
mod generics;
mod hooks;
mod models;
mod networks;
mod precision;
mod recompute;
mod resnet50;
mod sizes;
mod state;
mod threads;
mod trees;

use omega::prelude::*;

/// Normal values that depend only on the shape and the seed.
fn sample<S: Shape>(named: &[usize], seed: u64) -> Tensor<S> {
    Tensor::normal(named, seed)
}

fn names(model: &impl Module) -> Vec<String> {
    model.named_params().into_iter().map(|(name, _)| name).collect()
}

fn weights(model: &impl Module) -> Vec<Vec<f32>> {
    model.named_params().iter().map(|(_, param)| param.value().to_vec()).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * (1.0 + b.abs());
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "{found:?} is not {expected:?}"
    );
}
