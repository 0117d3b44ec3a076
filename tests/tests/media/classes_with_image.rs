//! One class has one number, however its folders are read and its name is spelled.

use std::fs;

use omega::Result;
use omega::data::Fingerprint;
use omega::data::image::{BoxedImages, Folder, Images, MaskedImages, Transform};
use omega::loss::IGNORE;
use omega::prelude::*;

use crate::labels_with_image::{DOG, folder, grey, objects, voc};
use crate::{assert_notes, assert_says, stored, write};

#[test]
fn a_test_folder_is_numbered_as_the_training_folder_beside_it() -> Result<()> {
    let test = Images::from_folder(stored("labelled/class_missing/test"))?;
    assert_eq!((test.classes().join(" "), test.labels()), ("cat dog fox".into(), &[0, 2][..]));
    assert_notes(test.notes(), &["numbered as in"]);

    let test = BoxedImages::from_folder(stored("labelled/voc_apart/test"))?;
    assert_eq!(test.classes(), ["brown dog", "tabby cat"]);
    assert_eq!(test.labels()[0].iter().map(|own| own.class).collect::<Vec<_>>(), [1; 3]);

    let names = ["seg_train/b/1.png", "seg_train/c/1.png", "seg_test/a/1.png", "seg_test/c/1.png"];
    let root = folder(&names.map(|name| (name, "")));
    fs::create_dir(root.path().join("seg_test/b")).unwrap();
    let test = Images::from_folder(root.path().join("seg_test"))?;
    assert_eq!((test.classes().join(" "), test.labels()), ("b c a".into(), &[2, 1][..]));
    assert_says(Images::from_folder(&root), &["splits, not classes"]);
    Ok(())
}

#[test]
fn white_in_test_masks_means_what_it_does_in_training() -> Result<()> {
    let root = folder(&[]);
    for (split, levels) in [("train", [0, 1, 255]), ("val", [0, 0, 255])] {
        grey(root.path(), &format!("{split}/a.png"), &[0; 3], 3);
        grey(root.path(), &format!("{split}/a_mask.png"), &levels, 3);
    }
    assert_eq!(MaskedImages::from_folder(root.path().join("val"))?.labels()[0].to_vec(), [0, 0, IGNORE]);
    Ok(())
}

#[test]
fn loaders_keep_the_names_of_folders_that_lie_apart() -> Result<()> {
    let root = folder(&["monday/cat/1.png", "monday/fox/1.png", "friday/fox/1.png"].map(|name| (name, "")));
    let [train, test] = ["monday", "friday"].map(|name| Images::from_folder(root.path().join(name)).unwrap());
    let names = |images: &Images| {
        let data = images.transformed::<shape![Batch, 3, 20, 40]>(Transform::new()).unwrap();
        data.subset([0]).map(|batch, _| batch).batches(1).class_names().map(|names| names.join(" "))
    };
    assert_eq!([names(&train).unwrap(), names(&test).unwrap()], ["cat fox", "fox"]);
    assert_eq!(names(&test.with_classes(train.classes())?), names(&train));
    // Bare numbers mean the same in any data set, however many of them it uses.
    assert_eq!(
        names(&Images::from_tensors(&Tensor::<shape![1, 3, 20, 40]>::zeros(&[]), &Tensor::zeros(&[1]))?),
        None
    );
    Ok(())
}

#[test]
fn boxes_and_masks_take_another_list_of_classes() -> Result<()> {
    let list = ["leaf", "tabby cat", "_background_", "cat"].map(String::from);
    let boxed = BoxedImages::from_folder(stored("labelled/voc_difficult"))?;
    assert_says(boxed.clone().with_classes(&list[..3]), &["`cat` is not among"]);
    let boxed = boxed.with_classes(&list)?;
    assert_eq!([boxed.labels()[0][0].class, boxed.ignored()[0][0].object().class], [3, 3]);
    let masked = MaskedImages::from_folder(stored("labelled/labelme_masks"))?.with_classes(&list)?;
    assert_eq!(masked.labels()[0].to_vec(), [0; 200]);
    let numbered = BoxedImages::from_folder(folder(&[("a.png", ""), ("a.txt", DOG)]))?.with_classes(&list)?;
    assert_eq!(objects(&numbered, 0)[0].0, "tabby cat");
    Ok(())
}

#[test]
fn classes_that_differ_only_in_spelling_need_a_decision() -> Result<()> {
    let [odd, usual] = ["Cat", "cat"].map(|name| voc(name, [6, 6, 15, 15]));
    let images = ["x/a.png", "x/b.png", "y/c.png"].map(|name| (name, ""));
    let root =
        folder(&[&images[..], &[("x/a.xml", &usual), ("x/b.xml", &usual), ("y/c.xml", &odd)]].concat());
    assert_says(BoxedImages::from_folder(&root), &["c.xml", "`Cat` differs from `cat`", "merge_spellings"]);
    assert_eq!(Folder::new(&root).merge_spellings(true).boxes()?.classes(), ["cat"]);
    assert_eq!(Folder::new(&root).merge_spellings(false).boxes()?.classes(), ["Cat", "cat"]);

    let root = folder(
        &["train/ant/1.png", "train/big cat/1.png", "test/ant/1.png", "test/Big_Cat/1.png"]
            .map(|name| (name, "")),
    );
    let test = Folder::new(root.path().join("test"));
    assert_says(test.images(), &["`Big_Cat` differs from `big cat`"]);
    assert_eq!(test.merge_spellings(true).images()?.labels(), [1, 0]);
    Ok(())
}

#[test]
fn label_files_may_be_in_a_named_encoding() -> Result<()> {
    let root = folder(&[("a.png", ""), ("a.txt", DOG)]);
    write(root.path(), "classes.txt", b"th\xe9\r\ncaf\xe9\r\n");
    assert_says(BoxedImages::from_folder(&root), &["classes.txt", "`encoding`"]);
    assert_eq!(Folder::new(&root).encoding("windows-1252").boxes()?.classes(), ["thé", "café"]);
    Ok(())
}

#[test]
fn a_folder_is_known_by_its_files_wherever_it_lies() -> Result<()> {
    let of = |level: u8| -> Result<_> {
        let (root, mut print) = (folder(&[("cat/1.png", "")]), Fingerprint::default());
        grey(root.path(), "cat/2.png", &[level; 800], 40);
        let data = Images::from_folder(&root)?.transformed::<shape![Batch, 3, 20, 40]>(Transform::new())?;
        data.fingerprint(&[0, 1], &mut print);
        Ok(print)
    };
    assert!(of(1)? == of(1)? && of(1)? != of(2)?);
    Ok(())
}
