//! Data feeding, the trainer and checkpoints.

mod checkpoints;
mod cutting;
mod failures;
mod feeding;
mod fit;
mod own_loop;
mod processes;
mod resume;

use std::collections::BTreeMap;
use std::path::Path;

use omega::data::InMemory;
use omega::prelude::*;

type Examples = (Tensor<shape![Batch, 4]>, Tensor<shape![Batch], u32>);

network! {
    /// Has buffers and draws random numbers.
    struct Noisy: [Batch, 4] -> [Batch, 3] {
        hidden: Linear<_, 8>, norm: BatchNorm1d<8>, Relu, Dropout(p = 0.2), out: Linear<_, 3>,
    }
}

network! {
    struct Plain: [Batch, 4] -> [Batch, 3] { hidden: Linear<_, 8>, Tanh, out: Linear<_, 3> }
}

/// Points whose class is the largest of their first three coordinates.
fn points(count: usize, seed: u64) -> InMemory<Examples> {
    let x = Tensor::<shape![Batch, 4]>::normal(&[count], seed);
    let labels = x.narrow(Last, 0, Const::<3>).argmax(Last);
    InMemory::new((x, labels)).unwrap()
}

fn values(model: &impl Module) -> Vec<f32> {
    let params = model.named_params().into_iter().map(|(_, param)| param.value());
    let buffers = model.named_buffers().into_iter().map(|(_, buffer)| buffer.value());
    params.chain(buffers).flat_map(|tensor| tensor.to_vec::<f32>()).collect()
}

fn bits(model: &impl Module) -> Vec<u32> {
    values(model).into_iter().map(f32::to_bits).collect()
}

/// What lies directly in `folder`. A folder within it counts as empty.
fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let read = |path| std::fs::read(path).unwrap_or_default();
    entries.map(|entry| (entry.file_name().into_string().unwrap(), read(entry.path()))).collect()
}

fn names(folder: &Path) -> Vec<String> {
    contents(folder).into_keys().collect()
}

#[track_caller]
fn assert_says(error: omega::Error, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} in: {message}");
}
