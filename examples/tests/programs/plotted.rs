//! The short examples that plot their results.

use std::fs;

use crate::report;

#[test]
fn curve_fit_comes_down_to_the_noise_and_plots_its_curve() {
    let out = tempfile::tempdir().unwrap();
    let report = report(env!("CARGO_BIN_EXE_curve_fit"), &["--json", "--out", out.path().to_str().unwrap()]);
    assert!((0.08..0.125).contains(&report["test_rmse"].as_f64().unwrap()), "{report}");
    assert!(report["test_r2"].as_f64().unwrap() > 0.97, "{report}");
    assert!(fs::read_to_string(out.path().join("fit.svg")).unwrap().matches("<circle").count() > 250);
}

#[test]
fn spiral_learns_its_arms_and_describes_its_model() {
    let out = tempfile::tempdir().unwrap();
    let args = ["--json", "--steps", "400", "--seed", "3", "--out", out.path().to_str().unwrap()];
    let report = report(env!("CARGO_BIN_EXE_spiral"), &args);
    assert!(report["test_accuracy"].as_f64().unwrap() > 0.97, "{report}");

    let read = |name| fs::read_to_string(out.path().join(name)).unwrap();
    assert!(read("regions.svg").contains(">third arm<") && read("model.svg").contains(">fc3<"));
    let model: serde_json::Value = serde_json::from_str(&read("model.json")).unwrap();
    assert_eq!(model["training"]["series"]["val_accuracy"]["last"]["value"], report["test_accuracy"]);
    assert_eq!(model["properties"]["seed"], 3);
}
