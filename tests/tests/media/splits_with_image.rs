//! Which images of a folder are for training, and what the reader says about it.

use std::path::Path;

use omega::Result;
use omega::data::image::BoxedImages;

use crate::labels_with_image::{DOG, boxed, folder};
use crate::{assert_notes, stored};

/// The last `depth` names of each image's path.
fn names(images: &BoxedImages, depth: usize) -> String {
    let name = |path: &Path| {
        let steps: Vec<_> = path.iter().map(|step| step.to_str().unwrap()).collect();
        steps[steps.len() - depth..].join("/")
    };
    (0..images.len()).map(|row| name(images.path(row).unwrap())).collect::<Vec<_>>().join(" ")
}

/// Three days with one labelled image each.
fn days(more: &[(&str, &str)]) -> Result<BoxedImages> {
    let images = ["images/mon/a.png", "images/tue/b.png", "images/wed/c.png"].map(|name| (name, ""));
    let labels = ["labels/mon/a.txt", "labels/tue/b.txt", "labels/wed/c.txt"].map(|name| (name, DOG));
    boxed(&[&images, &labels, more].concat())
}

#[test]
fn the_yaml_file_names_the_split() -> Result<()> {
    let named = BoxedImages::from_folder(stored("labelled/yolo_named_split"))?.own_split().unwrap();
    assert_eq!(
        named.map(|part| names(&part, 2)),
        ["day1/0.png day1/1.png day1/2.png", "day2/0.png day2/1.png day2/2.png"]
    );
    let all = BoxedImages::from_folder(stored("labelled/yolo_validate"))?;
    assert_eq!(
        all.own_split().unwrap().map(|part| names(&part, 3)),
        ["train/images/a.png", "validate/images/a.png validate/images/b.png"]
    );
    assert_eq!(names(&all.own_test().unwrap(), 3), "test/images/a.png");
    Ok(())
}

#[test]
fn every_way_of_writing_a_split_gives_the_same() -> Result<()> {
    let lists = [
        ("train.txt", "./images/mon/a.png\r\n\r\nC:\\set\\images\\wed\\c.png"),
        ("val.txt", "data/images/tue/b.png"),
    ];
    for (yaml, more) in [
        ("train: [images/mon, images/wed/]\nval: ./images/tue\ntest:", &[][..]),
        ("path: images\ntrain:\n  - mon\n  - wed\nval: tue", &[]),
        ("path: ../datasets/days\ntrain: [images/mon, images/wed]\nval: images/tue", &[]),
        ("train: [../images/mon, ../images/wed]\nvalid: ../images/tue", &[]),
        ("train: [/home/set/images/mon, 'D:\\set\\images\\Wed']\nval: /home/set/images/tue", &[]),
        ("train: images\nval: images/tue", &[]),
        ("val: images/tue", &[]),
        ("path: /elsewhere\ntrain: train.txt\nval: val.txt", &lists),
        ("names: [cat, dog]", &lists),
        ("names: [cat, dog]", &[("splits/train.txt", "a\nc.png"), ("splits/val.txt", "b")]),
    ] {
        let all = days(&[&[("data.yaml", yaml)], more].concat())?;
        assert_eq!(all.own_split().unwrap().map(|part| names(&part, 1)), ["a.png c.png", "b.png"], "{yaml}");
        assert!(all.skipped().is_empty(), "{yaml}");
    }
    Ok(())
}

#[test]
fn a_split_that_cannot_be_followed_is_noted() -> Result<()> {
    let same = days(&[("data.yaml", "train: images\nval: images")])?;
    assert!(same.own_split().is_none());
    assert_notes(same.notes(), &["holds all the training images"]);
    let partial = days(&[("data.yaml", "train: images/mon\nval: images/tue\ntest: images/thu")])?;
    assert_notes(
        partial.notes(),
        &["`images/thu` leads to no image", "in no split, which `own_split` leaves out: 1"],
    );
    Ok(())
}

#[test]
fn missing_label_files_are_counted() -> Result<()> {
    let images: Vec<_> = (0..10).map(|number| format!("{number}.png")).collect();
    let files: Vec<_> = images.iter().map(|name| (name.as_str(), "")).chain([("3.txt", DOG)]).collect();
    assert_notes(boxed(&files)?.notes(), &["9 of 10 images have no label file"]);
    Ok(())
}

#[test]
fn a_split_with_no_labels_is_neither_scored_nor_trained_on() -> Result<()> {
    let root = folder(&[("train/a.png", ""), ("train/a.txt", DOG), ("test/b.png", "")]);
    let all = BoxedImages::from_folder(&root)?;
    assert!(all.own_split().is_none() && all.len() == 1);
    assert_eq!(all.skipped(), [root.path().join("test/b.png")]);
    assert_notes(all.notes(), &["a split that has no labels: 1"]);
    Ok(())
}
