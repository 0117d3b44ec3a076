//! Encoders, their task heads and image classifiers of any family. `tools/tiny_encoders.py` makes the stored files.

mod with_classifiers;
mod with_encoders;

use std::fs;
use std::path::{Path, PathBuf};

use omega::DType;
use omega::io::load_tensors;
use omega::models::{Architecture, Pretrained};
use omega::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/encoders/stored").join(name)
}

fn files(name: &str) -> Pretrained {
    Pretrained::open(stored(name)).unwrap()
}

fn load<M: Architecture>(name: &str) -> M {
    files(name).load(Device::CPU).unwrap()
}

fn expected(name: &str) -> Vec<f32> {
    load_tensors(stored("expected.safetensors")).unwrap()[name].cast(DType::F32).to_vec()
}

/// A copy of a stored model, with these settings in one of its files.
fn changed(name: &str, file: &str, settings: Value) -> (TempDir, Pretrained) {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(stored(name)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let path = folder.path().join(file);
    let mut all: serde_json::Map<String, Value> =
        fs::read(&path).map_or_else(|_| Default::default(), |text| serde_json::from_slice(&text).unwrap());
    all.extend(settings.as_object().unwrap().clone());
    fs::write(path, Value::from(all).to_string()).unwrap();
    let files = Pretrained::open(&folder).unwrap();
    (folder, files)
}

/// Saves `model` and loads it again. Its tensors must have the names and shapes of the stored model `like`.
#[track_caller]
fn reloaded<M: Architecture>(model: &M, like: &str) -> M {
    let folder = tempfile::tempdir().unwrap();
    model.save_pretrained(&folder).unwrap();
    let layout = |folder: &Path| -> Vec<_> {
        let tensors = load_tensors(folder.join("model.safetensors")).unwrap().into_iter();
        tensors.map(|(name, value)| (name, value.dims().to_vec())).collect()
    };
    assert_eq!(layout(folder.path()), layout(&stored(like)), "{like}");
    let saved = Pretrained::open(&folder).unwrap();
    let class = |files: &Pretrained| files.config().get::<Value>("architectures").unwrap();
    assert_eq!(class(&saved), class(&files(like)));
    saved.load(Device::CPU).unwrap()
}

/// The losses of three steps of gradient descent.
fn losses<M: Module>(model: &mut M, loss: impl Fn(&M) -> Tensor<()>) -> Vec<f32> {
    let mut optimizer = Sgd::new(0.02);
    let step = |_| {
        let loss = loss(model);
        let value = loss.item();
        optimizer.step(model, &loss.backward());
        value
    };
    (0..3).map(step).collect()
}

#[track_caller]
fn assert_close(found: &[f32], wanted: &[f32], what: &str) {
    assert_eq!(found.len(), wanted.len(), "{what}");
    for (at, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!(
            (found - wanted).abs() <= 2e-5 * (1.0 + wanted.abs()),
            "{what}: {found} is not {wanted}, at {at}"
        );
    }
}

#[track_caller]
fn assert_stored(found: &[f32], name: &str) {
    assert_close(found, &expected(name), name);
}

#[track_caller]
fn assert_error<T>(outcome: omega::Result<T>, part: &str) {
    let message = outcome.map(drop).expect_err("this must be refused").to_string();
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}
