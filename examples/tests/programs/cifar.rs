//! `cifar`, on files in CIFAR's form in which an image's colour tells its class.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::{report, run};

const PROGRAM: &str = env!("CARGO_BIN_EXE_cifar");
const CIFAR_10: [&str; 6] =
    ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"];

/// Each file holds a red image of class 0 and a green one of class 1.
fn folder(stems: &[&str], label_bytes: usize) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let record = |class: u8| {
        let planes = (0..3).flat_map(move |channel| [if channel == class { 220 } else { 30 }; 32 * 32]);
        std::iter::repeat_n(class, label_bytes).chain(planes)
    };
    for stem in stems {
        fs::write(folder.path().join(format!("{stem}.bin")), Vec::from_iter(record(0).chain(record(1))))
            .unwrap();
    }
    folder
}

#[test]
fn alexnet_learns_the_colours() {
    let data = folder(&CIFAR_10, 1);
    let report = report(
        PROGRAM,
        &[data.path().to_str().unwrap(), "--json", "--model", "alexnet", "--epochs", "10", "--batch", "2"],
    );
    assert_eq!(
        json!([report["train_images"], report["test_images"], report["classes"], report["test_accuracy"]]),
        json!([10, 2, 10, 1.0])
    );
}

#[test]
fn the_other_models_train_with_as_many_classes_as_the_files_have() {
    let data = folder(&["train", "test"], 2);
    // Counted by hand: the convolutions, and then the head.
    for (model, parameters) in
        [("resnet18", 11_168_832 + 513 * 100), ("vgg", 9_220_480 + 513 * (2 * 512 + 100))]
    {
        let report =
            report(PROGRAM, &[data.path().to_str().unwrap(), "--json", "--model", model, "--epochs", "1"]);
        assert_eq!(json!([report["classes"], report["parameters"]]), json!([100, parameters]));
        assert!(report["train_loss"].is_number(), "{report}");
    }
}

#[test]
fn a_file_that_is_cut_off_is_named() {
    let data = folder(&CIFAR_10, 1);
    fs::write(data.path().join("data_batch_3.bin"), [0; 3000]).unwrap();
    let output = run(PROGRAM, &[data.path().to_str().unwrap()]);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && message.contains("data_batch_3.bin"), "{message}");
}
