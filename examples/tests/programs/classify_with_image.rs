use omega::models::{Architecture, ResNet18};
use omega::prelude::*;
use serde_json::json;

use crate::{report, run};

const CLASSIFY: &str = env!("CARGO_BIN_EXE_classify");
const IMAGE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tests/media/stored/formats/progressive.jpg");

#[test]
fn classify_gives_the_five_likeliest_classes_or_names_the_bad_file() {
    // With no weights in its head, the logits are the bias, which peaks just above class 400.
    let (model, folder) = (ResNet18::<1000>::new(), tempfile::tempdir().unwrap());
    let bias = (0..1000).map(|class| -0.01 * (class as f32 - 400.25).abs()).collect();
    model.fc.weight.set(&Tensor::zeros(&[])).unwrap();
    model.fc.bias.as_ref().unwrap().set(&Tensor::from_vec(bias, &[]).unwrap()).unwrap();
    model.save_pretrained(&folder).unwrap();
    let preprocessing = json!({ "input_size": [3, 32, 32], "mean": [0.5], "std": [0.5] });
    let config = json!({ "architecture": "resnet18", "num_classes": 1000, "pretrained_cfg": preprocessing });
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();

    let folder = folder.path().to_str().unwrap();
    assert_eq!(
        report(CLASSIFY, &[IMAGE, "--model", folder, "--json"])["top5"],
        json!([400, 401, 399, 402, 398])
    );
    let refusal = run(CLASSIFY, &["absent.jpg", "--model", folder]);
    assert_eq!(refusal.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("absent.jpg"));
}
