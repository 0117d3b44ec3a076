//! Text, pictures and NumPy's files as data. tests/tools/media.py makes the stored values.

mod annotated;
mod cache;
mod images;
#[cfg(feature = "image")]
mod labels_with_image;
mod npy;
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

/// Asserts an error that holds each of `parts`.
#[track_caller]
fn assert_says<T: Debug>(outcome: omega::Result<T>, parts: &[&str]) {
    let message = outcome.expect_err("this must be refused").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
