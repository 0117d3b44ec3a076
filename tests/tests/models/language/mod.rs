//! GPT-2, Llama and BERT. `tools/tiny_transformers.py` makes the stored models and values.

mod any_model;
mod architectures;
mod batches;
mod cache;
mod fine_tuning;
mod frozen_base;
mod generation;
mod instructions;
mod loading;
mod peft;
mod resuming;
mod settings;
mod sizes;
#[cfg(feature = "decoders")]
mod with_decoders;
#[cfg(feature = "gguf")]
mod with_gguf;
#[cfg(feature = "hub")]
mod with_hub;
#[cfg(feature = "tokenizers")]
mod with_tokenizers;

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use omega::DType;
use omega::data::text::Ids;
use omega::io::load_tensors;
use omega::models::{Architecture, Bert, Gpt2, Llama, Pretrained};
use omega::prelude::*;

type TinyGpt2 = Gpt2<24, 16, 8, 2, 2>;
type TinyLlama = Llama<24, 16, 16, 10, 2, 1, 2>;
type TinyBert = Bert<24, 16, 8, 12, 2, 2>;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/language/stored").join(name)
}

fn load<M: Architecture>(name: &str) -> M {
    Pretrained::open(stored(name)).unwrap().load(Device::CPU).unwrap()
}

fn tokens() -> Ids {
    Ids::from_vec(vec![3, 7, 1, 20, 9, 4, 4, 11, 2, 23, 5, 8, 0, 13], &[2, 7]).unwrap()
}

fn expected(name: &str) -> Vec<f32> {
    load_tensors(stored("transformers.safetensors")).unwrap()[name].cast(DType::F32).to_vec()
}

/// Copies a stored model's files into `folder`.
fn copy(name: &str, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    for file in fs::read_dir(stored(name)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.join(file.file_name())).unwrap();
    }
}

#[track_caller]
fn assert_close(found: &[f32], wanted: &[f32]) {
    assert_eq!(found.len(), wanted.len());
    for (at, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!((found - wanted).abs() <= 2e-5 * (1.0 + wanted.abs()), "{found} is not {wanted}, at {at}");
    }
}

/// Asserts an error that holds each of `parts`.
#[track_caller]
fn assert_error<T>(outcome: Result<T, impl Debug>, parts: &[&str]) {
    let message = format!("{:?}", outcome.map(drop).expect_err("this must be refused"));
    for part in parts {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
}
