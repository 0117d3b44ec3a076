//! The files that label pictures.

use std::fs;
use std::path::Path;

use omega::Result;
use omega::data::image::{BoxedImages, MaskedImages, Transform, write_image};
use omega::prelude::*;

use crate::{fuzz, mutate};

const YOLO: &str = "1 0.25 0.5 0.25 0.5\n0 0.7 0.5 0.5 0.9\n";

fn write_picture(path: &Path) -> Result<()> {
    write_image(path, &Tensor::<shape![1, Height, Width], u8>::ones(&[20, 40]))
}

fn use_boxes(path: &Path) -> Result<()> {
    if !path.with_file_name("a.png").exists() {
        write_picture(&path.with_file_name("a.png"))?;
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
    fuzz("data.yaml", b"nc: 2\nnames:\n  0: cat\n  1: dog\n", mutate::anywhere, |path| {
        fs::write(path.with_file_name("a.txt"), YOLO).unwrap();
        use_boxes(path)
    });
}

#[test]
fn masks() {
    let folder = tempfile::tempdir().unwrap();
    let picture = folder.path().join("a.png");
    write_picture(&picture).unwrap();
    fuzz("a_mask.png", &fs::read(&picture).unwrap(), mutate::anywhere, |path| {
        fs::copy(&picture, path.with_file_name("a.png")).unwrap();
        MaskedImages::from_folder(path.with_file_name("")).map(drop)
    });
}
