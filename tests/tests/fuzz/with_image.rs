//! The files that label images.

use std::fs;
use std::path::Path;

use omega::Result;
use omega::data::image::{BoxedImages, MaskedImages, Transform, read_image, write_image};
use omega::prelude::*;

use crate::{fuzz, mutate};

const YOLO: &str = "1 0.25 0.5 0.25 0.5\n0 0.7 0.5 0.5 0.9\n";

fn write_sample(path: &Path) -> Result<()> {
    write_image(path, &Tensor::<shape![1, Height, Width], u8>::ones(&[20, 40]))
}

fn use_boxes(path: &Path) -> Result<()> {
    if !path.with_file_name("a.png").exists() {
        write_sample(&path.with_file_name("a.png"))?;
    }
    let images = BoxedImages::from_folder(path.with_file_name(""))?;
    let data = images.transformed::<shape![Batch, 3, 8, 8]>(Transform::new().letterbox(8, 8))?;
    data.batches(1).epoch(0).try_for_each(|batch| batch.map(drop))
}

#[test]
fn boxes() {
    let voc = "<annotation><size><width>40</width><height>20</height></size><object><name>dog</name>\
        <bndbox><xmin>6</xmin><ymin>6</ymin><xmax>15</xmax><ymax>15</ymax></bndbox></object></annotation>";
    fuzz("a.xml", voc.as_bytes(), mutate::anywhere, use_boxes);
    fuzz("a.txt", YOLO.as_bytes(), mutate::anywhere, use_boxes);
}

#[test]
fn lists_of_classes() {
    fuzz(
        "data.yaml",
        b"path: /x\ntrain: [a.png]\nval: ../val.txt\nnc: 2\nnames:\n  0: cat\n  1: dog\n",
        mutate::anywhere,
        |path| {
            fs::write(path.with_file_name("a.txt"), YOLO).unwrap();
            use_boxes(path)
        },
    );
}

#[test]
fn json_labels() {
    let coco = r#"{"categories": [{"id": 1, "name": "a"}], "images": [{"id": 7, "file_name": "a.png"}], "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [2, 3, 8, 4], "segmentation": [[2, 3, 10, 3, 9, 7]]},
        {"image_id": 7, "category_id": 1, "segmentation": {"size": [20, 40], "counts": [45, 5, 750]}},
        {"image_id": 7, "category_id": 1, "iscrowd": 1, "segmentation": {"size": [20, 40], "counts": "]15^g0"}}]}"#;
    let labelme = r#"{"shapes": [{"label": "a", "points": [[9, 9], [5, 7]], "shape_type": "circle"}]}"#;
    for text in [coco, labelme] {
        fuzz("a.json", text.as_bytes(), mutate::anywhere, |path| {
            use_boxes(path)?;
            MaskedImages::from_folder(path.with_file_name("")).map(drop)
        });
    }
}

#[test]
fn palette_tiffs() {
    let file =
        fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/media/stored/masks/palette_lzw.tif")).unwrap();
    fuzz("a.tif", &file, mutate::anywhere, |path| read_image(path).map(drop));
}

#[test]
fn masks() {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("a.png");
    write_sample(&image).unwrap();
    fuzz("a_mask.png", &fs::read(&image).unwrap(), mutate::anywhere, |path| {
        fs::copy(&image, path.with_file_name("a.png")).unwrap();
        MaskedImages::from_folder(path.with_file_name("")).map(drop)
    });
}
