//! `image_folder`, on folders made from Fashion-MNIST.

use std::path::Path;

use omega::data::Samples;
use omega::prelude::*;
use omega_examples::fashion_mnist::{self, SHIPPED};
use serde_json::json;

use crate::{report, run};

const PROGRAM: &str = env!("CARGO_BIN_EXE_image_folder");

/// A BMP file of 28 by 28 grey pixels.
fn bitmap(pixels: &[u8]) -> Vec<u8> {
    let header = [54 + 3 * 784, 0, 54, 40, 28, 28, 24 << 16 | 1, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes);
    let rows = pixels.chunks(28).rev().flatten().flat_map(|&grey| [grey; 3]);
    b"BM".iter().chain(header.as_flattened()).copied().chain(rows).collect()
}

/// Writes 30 trousers and 30 sneakers. The last five of each go under `parts[1]`.
fn write_folder(root: &Path, parts: [&str; 2]) {
    let (images, labels) =
        fashion_mnist::train(Path::new(SHIPPED)).unwrap().batch(&Samples::eval(0..600)).unwrap();
    let (pixels, labels) = (images.to_vec(), labels.to_vec());
    for (label, name) in [(1, "trouser"), (7, "运动鞋")] {
        for (i, row) in (0..600).filter(|&row| labels[row] == label).take(30).enumerate() {
            let path = root.join(parts[i / 25]).join(name).join(format!("{i}.bmp"));
            omega::io::write_file(path, bitmap(&pixels[row * 784..][..784])).unwrap();
        }
    }
}

#[test]
fn it_learns_a_folder_and_its_saved_model_names_the_classes() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    write_folder(&folder.path().join("data"), ["train", "val"]);
    let image = at("data/val/运动鞋/29.bmp");
    let args =
        [&at("data"), "--json", "--size", "16", "--epochs", "3", "--out", &at("out"), "--predict", &image];
    let trained = report(PROGRAM, &args);
    assert_eq!(
        json!([trained["train_images"], trained["test_images"], trained["test_accuracy"]]),
        json!([50, 10, 1.0])
    );
    let loaded = report(PROGRAM, &["--json", "--model", &at("out"), "--predict", &image]);
    assert_eq!(
        (&loaded["predictions"], &loaded["predictions"][0]["class"]),
        (&trained["predictions"], &json!("运动鞋"))
    );
}

#[test]
fn a_broken_image_is_named_before_training() {
    let folder = tempfile::tempdir().unwrap();
    write_folder(folder.path(), ["", ""]);
    std::fs::write(folder.path().join("trouser/7.bmp"), &bitmap(&[0; 784])[..500]).unwrap();
    let output = run(PROGRAM, &[folder.path().to_str().unwrap()]);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && errors.starts_with("error: ") && errors.contains("7.bmp"),
        "{errors}"
    );
}
