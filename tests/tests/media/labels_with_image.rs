//! Folders with boxes or masks, and drawings of them.

use std::fs;
use std::path::Path;

use omega::Result;
use omega::data::Samples;
use omega::data::image::{
    BoxedImages, Detection, Ignored, Mask, MaskedImages, Object, Transform, draw_detections, draw_mask,
    read_image, write_image,
};
use omega::loss::IGNORE;
use omega::metrics::{MeanAveragePrecision, Metric};
use omega::prelude::*;
use tempfile::{TempDir, tempdir};

use crate::{assert_notes, assert_says, stored, write};

pub fn grey(root: &Path, name: &str, levels: &[u8], width: usize) {
    let image =
        Tensor::<shape![1, Height, Width], u8>::from_vec(levels.into(), &[levels.len() / width, width]);
    write_image(root.join(name), &image.unwrap()).unwrap();
}

/// Writes each file. An image is 40 wide and 20 high.
pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let root = tempdir().unwrap();
    for (name, text) in files {
        match [".png", ".JPG"].iter().any(|ending| name.ends_with(ending)) {
            true => grey(root.path(), name, &[0; 800], 40),
            false => _ = write(root.path(), name, text),
        }
    }
    root
}

pub fn boxed(files: &[(&str, &str)]) -> Result<BoxedImages> {
    BoxedImages::from_folder(folder(files).path())
}

pub fn objects(images: &BoxedImages, row: usize) -> Vec<(&str, [f32; 4])> {
    images.labels()[row]
        .iter()
        .map(|own| (images.classes()[own.class as usize].as_str(), own.bounds.edges()))
        .collect()
}

pub fn voc(name: &str, [xmin, ymin, xmax, ymax]: [i32; 4]) -> String {
    format!(
        "<annotation><size><width>40</width><height>20</height></size>\n<object><name>{name}</name>\
         <part><name>paw</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>\
         <bndbox><ymax>{ymax}</ymax><xmin>{xmin}</xmin><ymin>{ymin}</ymin><xmax> {xmax}.0 </xmax></bndbox></object></annotation>"
    )
}

pub const DOG: &str = "1 0.25 0.5 0.25 0.5\n";
pub const DOG_EDGES: [f32; 4] = [5.0, 5.0, 15.0, 15.0];

#[test]
fn every_usual_layout_gives_the_same_boxes_and_split() -> Result<()> {
    let (dog, lists) = (voc("dog", [6, 6, 15, 15]), ["ImageSets/Main/train.txt", "ImageSets/Main/val.txt"]);
    let layouts: [&[_]; 6] = [
        &[
            ("train_images/a.png", ""),
            ("train_xmls/a.xml", &dog),
            ("val_images/a.png", ""),
            ("val_xmls/a.xml", "<annotation/>"),
        ],
        &[
            ("images/train/a.b.png", ""),
            ("labels/train/a.b.txt", DOG),
            ("images/val/a.b.png", ""),
            ("labels/val/a.b.txt", ""),
            ("preview.png", ""),
            ("data.yaml", "path: .\nnames:\n  1: dog\n  0: cat\n"),
        ],
        &[
            ("train/images/a.JPG", ""),
            ("train/labels/a.txt", "\u{feff}\r\n1.0\t.25  5e-1 0.25 0.5 \r\n\r\n"),
            ("valid/images/b.png", ""),
            ("valid/labels/b.txt", ""),
            ("data.yaml", "nc: 2\nnames: ['cat', \"dog\"]"),
        ],
        &[
            ("Train/caf\u{e9}.png", ""),
            ("Train/cafe\u{301}.TXT", DOG),
            ("Train/classes.txt", "cat \r\ndog\r\n\r\n"),
            ("test/b.png", ""),
            ("test/b.txt", ""),
            ("test/classes.txt", "cat\ndog"),
        ],
        &[
            ("JPEGImages/a.png", ""),
            ("JPEGImages/b.png", ""),
            ("Annotations/a.xml", &dog),
            ("Annotations/b.xml", "<annotation/>"),
            ("SegmentationClass/a.png", ""),
            (lists[0], "a\n"),
            (lists[1], "b\n"),
        ],
        &[
            ("JPEGImages/a.png", ""),
            ("JPEGImages/b.png", ""),
            ("Annotations/a.xml", &dog),
            ("Annotations/b.xml", "<annotation/>"),
            ("ImageSets/Main/trainval.txt", "a\n"),
            ("ImageSets/Main/test.txt", "b\n"),
        ],
    ];
    for files in layouts {
        let all = boxed(files)?;
        let [train, test] = all.own_split().unwrap();
        assert_eq!(
            (all.len(), objects(&train, 0), objects(&test, 0)),
            (2, vec![("dog", DOG_EDGES)], vec![]),
            "{files:?}"
        );
    }
    Ok(())
}

#[test]
fn without_a_list_the_classes_are_those_in_use() -> Result<()> {
    let numbered = boxed(&[("a.png", ""), ("a.txt", DOG), ("lost.txt", DOG)])?;
    assert_eq!((numbered.classes().join(" "), numbered.own_split().is_none()), ("0 1".into(), true));
    assert!(matches!(numbered.skipped(), [lost] if lost.ends_with("lost.txt")));
    // Programs that count pixels from 0, or to one past the end, overstep by a pixel.
    let (whole, cat) = (voc("dog", [0, 0, 41, 21]), voc("c&amp;t", [6, 6, 15, 15]));
    let named = boxed(&[("a.png", ""), ("a.xml", &whole), ("b.png", ""), ("b.xml", &cat)])?;
    assert_eq!(
        (named.classes().join(" "), objects(&named, 0)),
        ("c&t dog".into(), vec![("dog", [0.0, 0.0, 40.0, 20.0])])
    );
    Ok(())
}

#[test]
fn boxes_are_measured_on_the_upright_image() -> Result<()> {
    let root = folder(&[("a.txt", DOG)]);
    fs::copy(stored("folder/coat/rotated.jpg"), root.path().join("a.jpg")).unwrap();
    assert_eq!(objects(&BoxedImages::from_folder(root.path())?, 0), [("1", [2.0, 6.0, 6.0, 18.0])]);
    Ok(())
}

#[test]
fn a_polygon_gives_its_box_or_its_pixels() -> Result<()> {
    let images = BoxedImages::from_folder(stored("labelled/yolo_polygon"))?;
    assert_eq!(objects(&images, 0), [("leaf", [8.0, 3.0, 12.0, 7.0]), ("stone", [2.0, 2.0, 12.0, 8.0])]);

    let labelme = r#"{"shapes": [{"label": "0", "points": [[15, 5], [5, 15]], "shape_type": "rectangle"}]}"#;
    let is_inside = |at: u32| (5..15).contains(&(at % 40)) && (5..15).contains(&(at / 40));
    for file in [("a.txt", "0 0.125 0.25 0.375 0.25 0.375 0.75 0.125 0.75"), ("a.json", labelme)] {
        let root = folder(&[("a.png", ""), file]);
        assert_eq!(objects(&BoxedImages::from_folder(&root)?, 0), [("0", DOG_EDGES)]);
        let pixels = MaskedImages::from_folder(&root)?.labels()[0].to_vec();
        assert_eq!(pixels, (0..800).map(|at| u32::from(is_inside(at))).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn keypoints_are_not_taken_for_a_polygon() -> Result<()> {
    let pose = [
        ("a.png", ""),
        ("a.txt", "0 0.25 0.5 0.25 0.5 0.9 0.9"),
        ("data.yaml", "kpt_shape: [1, 2]\nnames: [dog]"),
    ];
    assert_eq!(objects(&boxed(&pose)?, 0), [("dog", DOG_EDGES)]);
    Ok(())
}

#[test]
fn a_box_that_reaches_outside_is_cut_and_counted() -> Result<()> {
    let images = boxed(&[("a.png", ""), ("a.txt", "0 0.9125 0.5 0.25 0.5\n0 0.5 0.5 0 0.5")])?;
    assert_eq!(objects(&images, 0), [("0", [31.5, 5.0, 40.0, 15.0])]);
    assert_notes(images.notes(), &["cut to it: 1", "cover nothing of their image: 1"]);
    Ok(())
}

#[test]
fn labels_are_found_in_a_folder_of_any_name() -> Result<()> {
    assert_eq!(
        objects(&BoxedImages::from_folder(stored("labelled/voc_annots"))?, 0),
        [("leaf", [2.0, 1.0, 9.0, 8.0])]
    );
    let images = boxed(&[("x/photos/a.png", ""), ("y/photos/a.png", ""), ("y/boxes/a.txt", DOG)])?;
    assert_eq!([objects(&images, 0), objects(&images, 1)], [vec![], vec![("1", DOG_EDGES)]]);
    Ok(())
}

#[test]
fn a_difficult_object_is_trained_on_but_not_scored() -> Result<()> {
    let half = Transform::new().resize(40, 50);
    let images = BoxedImages::from_folder(stored("labelled/voc_difficult"))?.preload(&half)?;
    let data = images.transformed::<shape![Batch, 3, 40, 50]>(Transform::new())?;
    let [plain, difficult] = [[5.0, 5.0, 20.0, 20.0], [25.0, 10.0, 45.0, 35.0]]
        .map(|edges| Object { bounds: edges.into(), class: 0 });
    assert_eq!(Object::unstack(&data.batch(&Samples::train([0], 0, 0))?.1), [[plain, difficult]]);
    let (_, labels) = data.batch(&Samples::eval([0]))?;
    assert_eq!(Ignored::unstack(&labels), [[Ignored::Difficult(difficult)]]);
    let found = |Object { bounds, class }, score| Detection { bounds, class, score };
    for detections in
        [vec![found(plain, 0.5)], vec![found(difficult, 0.9), found(difficult, 0.8), found(plain, 0.5)]]
    {
        let mut map50 = MeanAveragePrecision::at(0.5);
        map50.update(Detection::stack(&[detections]).as_dyn(), labels.as_dyn());
        assert_eq!(map50.value(), 1.0);
    }
    Ok(())
}

#[test]
fn the_lists_of_labelme_and_roboflow_name_a_masks_classes() -> Result<()> {
    assert_eq!(
        MaskedImages::from_folder(stored("labelled/labelme_masks"))?.classes(),
        ["_background_", "leaf", "stone"]
    );
    let with = |list| {
        MaskedImages::from_folder(folder(&[("a.png", ""), ("a_mask.png", ""), ("_classes.csv", list)]))
    };
    for list in
        ["Pixel Value, Class\n0, sky\n1, sea", "\"Class\";\"Pixel Value\";\r\nsky;0;\r\n;;\r\nsea;1.0;"]
    {
        assert_eq!(with(list)?.classes(), ["sky", "sea"]);
    }
    assert_says(with("Pixel Value, Class\n0, sky\n2, sea"), &["_classes.csv", "line 3"]);
    Ok(())
}

#[test]
fn a_tiff_with_a_palette_gives_its_colours() -> Result<()> {
    assert_eq!(read_image(stored("labelled/palette.tif"))?.to_vec(), [0, 10, 128, 255].repeat(3));
    let channel = |index| (0..15).map(move |at| if (at % 5 + at / 5) % 3 == index { 128 } else { 0 });
    for name in ["masks/palette_lzw.tif", "masks/palette_big.tif"] {
        assert_eq!(
            read_image(stored(name))?.to_vec(),
            [1, 2, 3].into_iter().flat_map(channel).collect::<Vec<u8>>()
        );
    }
    Ok(())
}

#[test]
fn a_drawing_on_a_clear_ground_does_not_vanish() -> Result<()> {
    assert_eq!(read_image(stored("masks/ink.png"))?.to_vec(), [255, 127, 0].repeat(3));
    Ok(())
}

#[test]
fn a_bad_label_names_its_file_and_line() {
    let (outside, unknown, crossed) =
        (voc("dog", [36, 6, 65, 15]), voc("fox", [6, 6, 15, 15]), voc("dog", [16, 6, 5, 15]));
    let (resized, partial) = (outside.replace(">40<", ">80<"), outside.replace("ymin", "top"));
    let outside = outside.replace(">40<", ">0<");
    let (huge, deep) = ("\n".repeat((1 << 24) + 1), format!("<annotation>{}", "<a>".repeat(100_000)));
    for (name, text, says) in [
        (
            "a.txt",
            "\n1 1.1 0.5 0.25 0.5",
            "line 2: the box from (39.0, 5.0) to (49.0, 15.0) lies mostly outside",
        ),
        ("a.txt", "2 0.5 0.5 0.25 0.5", "line 1: the class 2 is unknown"),
        ("a.txt", "dog 0.5 0.5 0.25 0.5", "the class must be a number"),
        ("a.txt", "-1 0.5 0.5 0.25 0.5", "whole number"),
        ("a.txt", "1 10 10 10 10", "not in pixels"),
        ("a.txt", "1 0,5 0,5 0,25 0,5", "decimals with a point"),
        ("a.txt", "1 0.5 0.5 0.25 0.5 0.9", "but there are 6"),
        ("a.txt", "1 0.5 nan 0.25 0.5", "the centre's y must be a number"),
        ("a.txt", "1 0.5 0.5 0.2 0.2 0.5 0.5 2 0.4 0.4 2", "`kpt_shape`"),
        ("a.txt", &huge, "past the limit"),
        ("a.xml", &outside, "line 2: the box from (35.0, 5.0) to (65.0, 15.0) lies mostly outside"),
        ("a.xml", &unknown, "line 2: the class `fox` is unknown"),
        ("a.xml", &crossed, "edges crossed"),
        ("a.xml", &resized, "80 wide"),
        ("a.xml", &partial, "<bndbox> has no <ymin>"),
        ("a.xml", &outside[..90], "not XML"),
        ("a.xml", &deep, "not XML"),
        ("a.xml", "<annotations/>", "<annotation>"),
    ] {
        assert_says(boxed(&[("a.png", ""), ("classes.txt", "cat\ndog"), (name, text)]), &[name, says]);
    }
}

#[test]
fn an_unclear_folder_is_refused() {
    let with = |more: &[(&str, &str)]| boxed(&[&[("a.png", ""), ("a.txt", DOG)], more].concat());
    assert_says(with(&[("a.JPG", "")]), &["a.txt", "a.JPG", "a.png"]);
    assert_says(with(&[("labels/a.txt", DOG)]), &["labels", "a.png too"]);
    assert_says(with(&[("classes.txt", "cat\n\ndog")]), &["classes.txt", "class 1 has no name"]);
    assert_says(with(&[("obj.names", "cat\ncat")]), &["obj.names", "twice"]);
    assert_says(with(&[("data.yaml", "names: {0: cat, 2: dog}")]), &["data.yaml", "lacks class 1"]);
    assert_says(
        with(&[("classes.txt", "cat\ndog"), ("data.yml", "names: [dog, cat]")]),
        &["data.yml", "classes.txt"],
    );
    assert_says(with(&[("b.png", ""), ("b.xml", &voc("dog", [6, 6, 15, 15]))]), &["a.txt", "classes.txt"]);
    assert_says(boxed(&[("a.png", ""), ("b.txt", DOG)]), &["no image has a .txt, .xml"]);
    assert_says(boxed(&[("a.txt", DOG)]), &["no JPEG"]);
}

/// An image and its mask, which is one row of these levels.
fn masked(levels: &[u8], names: Option<&str>) -> Result<MaskedImages> {
    let root = folder(&Vec::from_iter(names.map(|names| ("classes.txt", names))));
    grey(root.path(), "a.png", &[0; 3], 3);
    grey(root.path(), "a_mask.png", levels, levels.len());
    MaskedImages::from_folder(root.path())
}

#[test]
fn every_way_of_storing_a_mask_gives_its_classes() -> Result<()> {
    for (name, classes) in [
        ("palette_lzw.tif", 3),
        ("palette_big.tif", 3),
        ("palette2.png", 3),
        ("palette8.png", 3),
        ("grey16.png", 3),
        ("bit.png", 2),
    ] {
        let root = folder(&[("images/unlabelled.png", "")]);
        grey(root.path(), "images/a.jpg", &[0; 15], 5);
        write(root.path(), "masks/a.png", fs::read(stored("masks").join(name)).unwrap());
        let images = MaskedImages::from_folder(root.path())?;
        let expected: Vec<u32> = (0..15).map(|at| (at % 5 + at / 5) % classes).collect();
        assert_eq!(
            (images.labels(), images.classes().len()),
            (&[Mask::new(&expected, 3, 5)?][..], classes as usize),
            "{name}"
        );
        assert!(matches!(images.skipped(), [lost] if lost.ends_with("unlabelled.png")));
    }
    Ok(())
}

#[test]
fn a_folders_name_may_hold_both_its_split_and_its_kind() -> Result<()> {
    let names = ["train/a.png", "train_masks/a_mask.png", "val_images/a.png", "masks-val/a.png"];
    let all = MaskedImages::from_folder(folder(&names.map(|name| (name, ""))))?;
    assert_eq!((all.own_split().unwrap().map(|part| part.len()), all.notes()), ([1, 1], &[][..]));
    Ok(())
}

#[test]
fn white_is_the_second_of_two_classes_and_otherwise_ignored() -> Result<()> {
    assert_eq!(masked(&[0, 255, 0], None)?.labels()[0].to_vec(), [0, 1, 0]);
    assert_eq!(masked(&[0, 255, 0], Some("sky\nsea"))?.labels()[0].to_vec(), [0, 1, 0]);
    assert_eq!(masked(&[0, 255, 0], Some("sky\nsea\nland"))?.labels()[0].to_vec(), [0, IGNORE, 0]);
    assert_eq!(masked(&[0, 255, 1], None)?.labels()[0].to_vec(), [0, IGNORE, 1]);
    Ok(())
}

#[test]
fn a_bad_mask_names_its_file() {
    assert_says(
        masked(&[0, 1], None),
        &["a_mask.png", "the mask is 2 wide and 1 high, but its image is 3 wide"],
    );
    assert_says(masked(&[0, 1, 2], Some("sky\nsea")), &["a_mask.png", "class 2 is unknown", "classes.txt"]);
    assert_says(masked(&[0, 255, 0], Some("crack")), &["a_mask.png", "class 1 is unknown", "classes.txt"]);
    assert_says(masked(&[0, 128, 255], None), &["a_mask.png", "class 128 is unknown"]);
    for (name, says) in [("plain.png", "has the colour"), ("rotated.jpg", "JPEG changes")] {
        let root = folder(&[("images/a.png", "")]);
        write(root.path(), "masks/a.png", fs::read(stored("folder/coat").join(name)).unwrap());
        assert_says(MaskedImages::from_folder(root.path()), &["masks", says]);
    }
    assert_says(MaskedImages::from_folder(folder(&[("a.png", "")]).path()), &["no image has a mask"]);
}

#[test]
fn drawings_mark_the_box_and_the_region() -> Result<()> {
    let black = Tensor::<shape![1, 30, 20], u8>::zeros(&[]);
    let is_lit =
        |drawing: Tensor<shape![3, Height, Width], u8>| drawing.cast::<f32>().max(At::<0>).gt(0.0).to_vec();
    let found = Detection { bounds: [4.0, 15.0, 12.0, 25.0].into(), class: 0, score: 0.5 };
    let lit = is_lit(draw_detections(&black, &[found], &["猫"]));
    // The caption lies above the frame.
    for (at, x, y) in (15 * 20..30 * 20).map(|at| (at, at % 20, at / 20)) {
        let is_frame = (4..12).contains(&x) && y < 25 && (x == 4 || x == 11 || y == 15 || y == 24);
        assert_eq!(lit[at], is_frame, "({x}, {y})");
    }
    let mask = Mask::new(&[0, 1, IGNORE, 7].repeat(150), 30, 20)?;
    assert_eq!(is_lit(draw_mask(&black, &mask)), [false, true, false, true].repeat(150));
    Ok(())
}
