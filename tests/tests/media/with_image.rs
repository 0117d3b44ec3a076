//! Image files, and folders of them.

use std::fs;

use omega::Result;
use omega::data::Samples;
use omega::data::image::{Images, Transform, read_image};
use omega::prelude::*;
use tempfile::tempdir;

use crate::{assert_says, stored, write};

type ImageBatch = shape![Batch, 3, Height, Width];

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(stored("folder/coat").join(name)).unwrap()
}

/// `plain.png`, with a header that claims another size.
fn png_claiming(height: u32, width: u32) -> Vec<u8> {
    let (mut bytes, mut checksum) = (bytes_of("plain.png"), flate2::Crc::new());
    bytes[16..24].copy_from_slice(&[width.to_be_bytes(), height.to_be_bytes()].concat());
    checksum.update(&bytes[12..29]);
    bytes[29..33].copy_from_slice(&checksum.sum().to_be_bytes());
    bytes
}

#[test]
fn every_way_of_storing_an_image_gives_upright_rgb() -> Result<()> {
    let images = Images::from_folder(stored("folder"))?;
    assert_eq!(
        (images.classes().join(" "), images.labels()),
        ("coat shoe".into(), &[0, 0, 0, 0, 1, 1, 1, 1][..])
    );
    assert_eq!(images.skipped(), [stored("folder/shoe/notes.txt")]);
    let others = fs::read_dir(stored("formats")).unwrap().map(|entry| entry.unwrap().path());
    for path in (0..8).map(|row| images.path(row).unwrap().into()).chain(others) {
        let image = read_image(&path)?;
        assert_eq!(image.dims(), [3, 24, 16], "{path:?}");
        let is_grey = path.file_name().unwrap().to_str().unwrap().starts_with("grey");
        for (i, value) in image.to_vec().into_iter().enumerate() {
            let (expected, slack) = match (i / (24 * 16), i / 16 % 24) {
                _ if is_grey => (128, 0),
                // JPEG blurs the border.
                (_, 8..16) => continue,
                (0, ..8) | (2, 16..) => (255, 8),
                _ => (0, 8),
            };
            assert!(value.abs_diff(expected) <= slack, "{path:?} has {value} at {i}");
        }
    }
    Ok(())
}

#[test]
fn a_folder_may_be_untidy() -> Result<()> {
    let (root, png) = (tempdir().unwrap(), bytes_of("plain.png"));
    for name in [
        "猫/really a png.jpg",
        "猫/2024/june/no ending",
        "b/1.PNG",
        "b/.hidden.png",
        ".git/1.png",
        "loose.png",
    ] {
        write(root.path(), name, &png);
    }
    for name in ["b/._1.PNG", "b/Thumbs.db", "b/notes", "__MACOSX/b/._1.PNG", ".DS_Store"] {
        write(root.path(), name, "BMW, Audi and other words");
    }
    let images = Images::from_folder(&root)?.preload(&Transform::new().resize(4, 4))?;
    assert_eq!((images.classes().join(" "), images.labels()), ("b 猫".into(), &[0, 1, 1][..]));
    assert_eq!(images.skipped(), ["loose.png", "b/notes"].map(|name| root.path().join(name)));

    let known = ["猫", "a", "b"].map(String::from);
    assert_says(images.clone().with_classes(&known[..2]), &["`b` is not among"]);
    let data = images.with_classes(&known)?.transformed::<shape![Batch, 3, 4, 4]>(Transform::new())?;
    assert_eq!(data.batch(&Samples::eval(0..3))?.1.to_vec(), [2, 0, 0]);
    Ok(())
}

#[test]
fn a_folder_without_classes_or_images_is_refused() {
    let root = tempdir().unwrap();
    assert_says(Images::from_folder(root.path().join("absent")), &["absent"]);
    assert_says(Images::from_folder(&root), &["a folder of images for each class"]);
    write(root.path(), "cats/1.heic", "");
    assert_says(Images::from_folder(&root), &["cats", "has no JPEG"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&root, root.path().join("cats/up")).unwrap();
        assert_says(Images::from_folder(&root), &["up", "links to a folder that holds it"]);
    }
}

#[test]
fn a_broken_image_is_named() -> Result<()> {
    let (root, png, jpeg) = (tempdir().unwrap(), bytes_of("plain.png"), bytes_of("rotated.jpg"));
    write(root.path(), "a/1.png", &png);
    for (bytes, problem) in [
        (&png[..60], "cannot be read"),
        (&jpeg[..jpeg.len() - 20], "cut off"),
        (&jpeg[..100], "cannot be read"),
        (b"<html>Not found</html>", "not a JPEG"),
        (b"", "not a JPEG"),
        (&png_claiming(9_000_000, 1), "131072 on a side"),
        (&png_claiming(20_000, 20_000), "20000 by 20000 is past the limit"),
    ] {
        write(root.path(), "a/2.jpg", bytes);
        let images = Images::from_folder(&root)?;
        assert_says(images.preload(&Transform::new()), &["2.jpg", problem]);
        assert_says(
            images.transformed::<ImageBatch>(Transform::new())?.batch(&Samples::eval(0..2)),
            &["2.jpg", problem],
        );
    }
    // Phones append a video to the image.
    assert!(read_image(write(root.path(), "motion.jpg", [&jpeg[..], b"ftypmp42"].concat())).is_ok());
    Ok(())
}

#[test]
fn an_image_of_another_size_is_named() -> Result<()> {
    let root = tempdir().unwrap();
    write(root.path(), "a/1.png", bytes_of("plain.png"));
    write(root.path(), "a/2.png", png_claiming(12, 16));
    let images = Images::from_folder(&root)?;
    assert_says(images.transformed::<shape![Batch, 3, 8, 8]>(Transform::new()), &["1.png", "[1, 3, 24, 16]"]);
    let batch = images.transformed::<ImageBatch>(Transform::new())?.batch(&Samples::eval(0..2));
    assert_says(batch, &["2.png", "[3, 12, 16]", "resize or crop"]);
    Ok(())
}
