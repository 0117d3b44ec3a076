//! `detect` and `segment`, on scenes and on folders of their own.

use std::path::Path;

use omega::data::image::{read_image, write_image};
use omega::io::write_file;
use omega::prelude::*;
use omega_examples::fashion_mnist::{self, SHIPPED};
use omega_examples::scenes::{SIDE, Scenes};
use serde_json::{Value, json};

use crate::{report, run};

const DETECT: &str = env!("CARGO_BIN_EXE_detect");
const SEGMENT: &str = env!("CARGO_BIN_EXE_segment");

/// Twelve images 64 wide and 32 high, each with a white square of 24 pixels, its box and its mask.
fn write_squares(root: &Path) {
    for (i, left) in (0..12).map(|i| (i, 2 + 3 * i)) {
        let level = |at: usize| {
            if (4..28).contains(&(at / 64)) && (left..left + 24).contains(&(at % 64)) { 255 } else { 0 }
        };
        let image =
            Tensor::<shape![1, 32, 64], u8>::from_vec((0..32 * 64).map(level).collect(), &[]).unwrap();
        for folder in ["images", "masks"] {
            write_image(root.join(format!("{folder}/{i}.png")), &image).unwrap();
        }
        write_file(
            root.join(format!("labels/{i}.txt")),
            format!("1 {} 0.5 0.375 0.75", (left + 12) as f32 / 64.0),
        )
        .unwrap();
    }
    write_file(root.join("classes.txt"), "dark\nsquare\n").unwrap();
}

/// Trains on the squares, and gives the report and what the saved model makes of image 6.
fn learn_squares(program: &str, steps: &str) -> (Value, Value) {
    let root = tempfile::tempdir().unwrap();
    write_squares(&root.path().join("data"));
    let [data, out, image] =
        ["data", "out", "data/images/6.png"].map(|name| root.path().join(name).display().to_string());
    let common = ["--json", "--out", &out, "--predict", &image];
    let trained =
        report(program, &[&["--folder", &data, "--size", "32", "--steps", steps], &common[..]].concat());
    let loaded = report(program, &[&["--model", &out], &common[..]].concat());
    assert_eq!(json!([trained["train_images"], trained["test_images"]]), json!([10, 2]));
    assert_eq!(loaded["predictions"], trained["predictions"]);
    let prediction = loaded["predictions"][0].clone();
    assert_eq!(read_image(prediction["drawing"].as_str().unwrap()).unwrap().dims(), [3, 32, 64]);
    (trained, prediction)
}

#[test]
fn detect_learns_a_folder_and_gives_boxes_in_the_images_own_pixels() {
    let (trained, prediction) = learn_squares(DETECT, "60");
    let found = &prediction["objects"][0];
    assert!(trained["map50"].as_f64().unwrap() > 0.9 && found["class"] == "square", "{trained}");
    let is_near = |(i, edge): (usize, f64)| (found["box"][i].as_f64().unwrap() - edge).abs() < 4.0;
    assert!([20.0, 4.0, 44.0, 28.0].into_iter().enumerate().all(is_near), "{found}");
}

#[test]
fn segment_learns_a_folder_and_counts_the_images_own_pixels() {
    let (trained, prediction) = learn_squares(SEGMENT, "40");
    assert!(trained["mean_iou"].as_f64().unwrap() > 0.8, "{trained}");
    assert!(prediction["pixels"]["square"].as_u64().unwrap().abs_diff(24 * 24) < 120, "{prediction}");
}

#[test]
fn both_report_on_scenes_and_draw_them() {
    for (program, metric, by_class, classes) in
        [(DETECT, "map50", "ap50", 10), (SEGMENT, "mean_iou", "iou", 11)]
    {
        let out = tempfile::tempdir().unwrap();
        let found = report(
            program,
            &["--json", "--steps", "1", "--test-scenes", "1", "--out", out.path().to_str().unwrap()],
        );
        assert!(found[metric].is_f64() && found[by_class].as_object().unwrap().len() == classes, "{found}");
        assert_eq!(read_image(out.path().join("test.png")).unwrap().dims(), [3, 256, 256]);
    }
}

#[test]
fn a_bad_label_is_named_before_training() {
    let root = tempfile::tempdir().unwrap();
    write_squares(root.path());
    write_file(root.path().join("labels/7.txt"), "1 1.2 0.5 0.375 0.75").unwrap();
    write_image(root.path().join("masks/7.png"), &Tensor::<shape![1, 8, 8], u8>::zeros(&[])).unwrap();
    for (program, says) in [(DETECT, "7.txt: line 1: the box"), (SEGMENT, "7.png: the mask is 8 wide")] {
        let output = run(program, &["--folder", root.path().to_str().unwrap()]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && errors.starts_with("error: ") && errors.contains(says),
            "{errors}"
        );
    }
}

#[test]
fn a_scene_has_one_to_four_garments_in_tight_boxes() {
    let scenes = Scenes {
        garments: fashion_mnist::test(Path::new(SHIPPED)).unwrap(),
        count: 60,
        seed: 0,
        label: |_| (),
    };
    let (mut counts, mut overlapping) = ([0; 5], 0);
    for scene in (0..scenes.count).map(|row| scenes.scene(row).unwrap()) {
        let (top, under) = scene.objects.split_last().unwrap();
        counts[scene.objects.len()] += 1;
        overlapping += usize::from(under.iter().any(|other| other.bounds.iou(&top.bounds) > 0.0));
        let mask = scene.mask.to_vec();
        assert!(mask.iter().zip(&scene.pixels).all(|(&class, &level)| (class > 0) == (level > 0.0)));
        // Nothing hides the last garment, so it touches each side of its box.
        let [left, upper, right, lower] = top.bounds.edges().map(|edge| edge as usize);
        let is_own = |x: usize, y: usize| mask[y * SIDE + x] == top.class + 1;
        assert!([left, right - 1].iter().all(|&x| (upper..lower).any(|y| is_own(x, y))));
        assert!([upper, lower - 1].iter().all(|&y| (left..right).any(|x| is_own(x, y))));
    }
    assert!(
        counts[1..].iter().all(|&count| count > 5) && (5..50).contains(&overlapping),
        "{counts:?} {overlapping}"
    );
}
