//! Environments, bandits and agents.

mod bandits;
mod environments;
mod formulas;
mod learning;
mod mazes;
mod misuse;
mod runs;

use std::path::{Path, PathBuf};

use omega::prelude::*;

network! {
    struct Mlp<const IN: usize, const OUT: usize>: [Batch, IN] -> [Batch, OUT] {
        fc: Linear<_, 16>, Tanh, out: Linear<_, OUT>,
    }
}

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rl/stored").join(name)
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close =
        |(found, expected): (&f64, &f64)| (found - expected).abs() <= tolerance * expected.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "found {found:?}, but expected {expected:?}"
    );
}

#[track_caller]
fn assert_refused<T>(outcome: omega::Result<T>, part: &str) {
    let Err(error) = outcome else { panic!("expected an error with {part:?}") };
    assert!(error.to_string().contains(part), "{error:?} lacks {part:?}");
}
