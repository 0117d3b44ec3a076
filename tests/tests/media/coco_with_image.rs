//! COCO's JSON. tests/tools/coco.py stores what pycocotools makes of one file.

use std::fs;

use omega::Result;
use omega::data::Samples;
use omega::data::image::{BoxedImages, Detection, MaskedImages, Transform};
use omega::loss::IGNORE;
use omega::metrics::{MeanAveragePrecision, Metric};
use omega::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::labels_with_image::{DOG_EDGES, boxed, folder, grey, objects};
use crate::{assert_notes, assert_says, stored, write};

/// The stored file in COCO's own layout, and pycocotools' answers.
fn instances() -> (TempDir, Value) {
    let (root, text) = (folder(&[]), fs::read_to_string(stored("instances.json")).unwrap());
    (100..112).for_each(|id| grey(root.path(), &format!("val2017/{id}.png"), &[0; 17 * 23], 23));
    write(root.path(), "annotations/instances_val2017.json", &text);
    write(root.path(), "annotations/person_keypoints_val2017.json", text.replace("leaf", "person"));
    (root, serde_json::from_str::<Value>(&text).unwrap()["expected"].take())
}

/// One dog in each of these images.
fn dogs(files: &[&str]) -> Value {
    let image = |(id, name)| json!({ "id": id, "file_name": name, "width": 40, "height": 20 });
    let dog = |id| json!({ "id": id, "image_id": id, "category_id": 18, "bbox": [5, 5, 10, 10], "segmentation": [] });
    json!({
        "categories": [{ "id": 18, "name": "dog", "supercategory": "pets" }, { "id": 3, "name": "cat" }],
        "images": files.iter().enumerate().map(image).collect::<Value>(),
        "annotations": (0..files.len()).map(dog).collect::<Value>(),
    })
}

#[test]
fn roboflows_layout_is_read() -> Result<()> {
    let images = BoxedImages::from_folder(stored("labelled/coco"))?;
    assert_eq!((objects(&images, 0), images.notes()), (vec![("leaf", [2.0, 3.0, 10.0, 7.0])], &[][..]));
    Ok(())
}

#[test]
fn masks_are_pycocotools() -> Result<()> {
    let (root, expected) = instances();
    let images = MaskedImages::from_folder(&root)?;
    assert_eq!((images.len(), images.classes().join(" ")), (12, "background leaf stone twig".into()));
    for (mask, digits) in images.labels().iter().zip(expected["masks"].as_array().unwrap()) {
        let classes = digits.as_str().unwrap().chars().map(|digit| digit.to_digit(10).unwrap_or(IGNORE));
        assert_eq!(mask.to_vec(), classes.collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn average_precision_with_crowds_is_pycocotools() -> Result<()> {
    let ((root, expected), mut found) = (instances(), vec![Vec::new(); 12]);
    for own in expected["detections"].as_array().unwrap() {
        let [x, y, width, height]: [f32; 4] = serde_json::from_value(own["bbox"].clone()).unwrap();
        found[own["image_id"].as_u64().unwrap() as usize - 100].push(Detection {
            bounds: [x, y, x + width, y + height].into(),
            class: [2, 5, 90].iter().position(|&id| own["category_id"] == id).unwrap() as u32,
            score: own["score"].as_f64().unwrap() as f32,
        });
    }
    let data = BoxedImages::from_folder(&root)?.transformed::<shape![Batch, 3, 17, 23]>(Transform::new())?;
    let (_, labels) = data.batch(&Samples::eval(0..12))?;
    for mut metric in [MeanAveragePrecision::at(0.5), MeanAveragePrecision::coco()] {
        metric.update(Detection::stack(&found).as_dyn(), labels.as_dyn());
        assert!(
            (metric.value() - expected[metric.name()].as_f64().unwrap()).abs() < 1e-9,
            "{}",
            metric.value()
        );
    }
    Ok(())
}

#[test]
fn every_usual_layout_gives_the_same_boxes_and_split() -> Result<()> {
    for [train_json, train, train_name, val_json, val, val_name] in [
        [
            "annotations/instances_train2017.json",
            "train2017/a.png",
            "a.png",
            "annotations/instances_val2017.json",
            "val2017/a.png",
            "a.png",
        ],
        [
            "train/_annotations.coco.json",
            "train/a.png",
            "a.png",
            "valid/_annotations.coco.json",
            "valid/a.png",
            "a.png",
        ],
        ["train.json", "images/x/a.png", "x\\a.png", "val.json", "images/y/a.png", "/mnt/upload/y/a.png"],
    ] {
        let mut val_labels = dogs(&[val_name]);
        // Roboflow's heading, and numbers as text.
        val_labels["categories"].as_array_mut().unwrap().push(json!({ "id": 0, "name": "pets" }));
        val_labels["annotations"][0] =
            json!({ "image_id": "0", "category_id": 18.0, "bbox": ["5", 5, 10, "10.0"] });
        let [train_text, val_text] =
            [dogs(&[train_name]), val_labels].map(|labels| format!("\u{feff}{labels:#}"));
        let all = boxed(&[(train, ""), (val, ""), (train_json, &train_text), (val_json, &val_text)])?;
        assert_eq!((all.classes().join(" "), all.notes()), ("cat dog".into(), &[][..]));
        for (part, name) in all.own_split().unwrap().iter().zip([train, val]) {
            assert!(part.len() == 1 && part.path(0).unwrap().ends_with(name), "{name}");
            assert_eq!(objects(part, 0), [("dog", DOG_EDGES)]);
        }
    }
    Ok(())
}

#[test]
fn what_a_file_and_its_folder_do_not_share_is_counted() -> Result<()> {
    let mut labels = dogs(&["a.png", "b.png", "gone.png"]);
    labels["annotations"][1]["bbox"][3] = 0.into();
    labels["annotations"][2]["image_id"] = 77.into();
    let all = boxed(&[("a.png", ""), ("b.png", ""), ("new.png", ""), ("all.json", &labels.to_string())])?;
    assert_eq!(all.labels().iter().map(Vec::len).collect::<Vec<_>>(), [1, 0]);
    assert_notes(all.notes(), &["gone.png", "annotation id 2", "new.png", "cover nothing of their image: 1"]);
    Ok(())
}

#[test]
fn a_bad_file_names_its_annotation() {
    for (place, value, says) in [
        ("/annotations/0/category_id", json!(4), "annotation id 0: no category has the id 4"),
        ("/annotations/0/bbox", json!([1, 2]), "annotation id 0: `bbox` must be four"),
        ("/annotations/0/segmentation", json!({ "size": [20, 40], "counts": [5, 5] }), "do not add up"),
        ("/annotations/0/segmentation", json!({ "size": [40, 20], "counts": [800] }), "20 high and 40 wide"),
        ("/annotations/0/segmentation", json!([[1, 1, 1e9, 1, 1, 9]]), "far outside"),
        ("/annotations/0/segmentation", json!([]), "no image has a mask"),
        ("/categories/0/name", json!(null), "the id 18 has no name"),
        ("/images/0/file_name", json!("b.png"), "none of its images"),
        ("/images/0/file_name", json!(null), "not COCO's JSON"),
    ] {
        let mut labels = dogs(&["a.png"]);
        *labels.pointer_mut(place).unwrap() = value;
        assert_says(
            MaskedImages::from_folder(folder(&[("a.png", ""), ("all.json", &labels.to_string())])),
            &[says],
        );
    }
}
