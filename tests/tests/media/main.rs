//! Text, images and NumPy's files as data. tests/tools/media.py makes the stored values.

mod annotated;
mod cache;
#[cfg(feature = "image")]
mod classes_with_image;
#[cfg(feature = "image")]
mod coco_with_image;
mod images;
#[cfg(feature = "image")]
mod labels_with_image;
mod npy;
#[cfg(feature = "image")]
mod splits_with_image;
mod text_batches;
mod transforms;
mod vocabulary;
#[cfg(feature = "image")]
mod with_image;
#[cfg(feature = "tokenizers")]
mod with_tokenizers;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/media/stored").join(name)
}

/// Writes a file, and the folders above it.
fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, contents).unwrap();
    path
}

/// Asserts one note for each of `parts`, which holds it.
#[cfg(feature = "image")]
#[track_caller]
fn assert_notes(notes: &[String], parts: &[&str]) {
    let are_held = notes.iter().zip(parts).all(|(note, part)| note.contains(part));
    assert!(are_held && notes.len() == parts.len(), "{notes:#?} are not {parts:?}");
}

/// Asserts an error that holds each of `parts`.
#[track_caller]
fn assert_says<T: Debug>(outcome: omega::Result<T>, parts: &[&str]) {
    let message = outcome.expect_err("this must be refused").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
