//! Each step against Pillow and torchvision, and the random ones against what they must do.

use std::collections::BTreeSet;

use omega::data::image::{Images, Jitter, Transform, mixup};
use omega::data::{InMemory, Samples};
use omega::prelude::*;
use omega::{DType, Result};

use crate::{assert_says, stored};

type Image = shape![Dyn, Height, Width];
type ImageBatch = shape![Batch, Dyn, Height, Width];

fn expected(name: &str) -> DynTensor {
    omega::io::load_tensors(stored("transforms.safetensors")).unwrap()[name].clone()
}

fn source() -> Tensor<Image, u8> {
    expected("source").into_typed().unwrap()
}

fn bytes(floats: &DynTensor) -> Vec<u8> {
    floats.to_vec::<f32>().iter().map(|value| (value * 255.0).round() as u8).collect()
}

/// `count` draws of `transform` on one image, in training.
fn draws(transform: &Transform, image: &DynTensor, count: usize) -> Vec<Vec<u8>> {
    let batch: Tensor<ImageBatch, u8> = image.unsqueeze(0).repeat(0, count).into_typed().unwrap();
    let all = transform.apply_to_batch::<ImageBatch>(&batch, &Samples::train(0..count, 0, 0));
    bytes(all.as_dyn()).chunks(all.len() / count).map(<[u8]>::to_vec).collect()
}

#[track_caller]
fn assert_near(found: &DynTensor, name: &str, tolerance: f32) {
    let expected = expected(name).cast(DType::F32);
    assert_eq!(found.dims(), expected.dims(), "{name}");
    let error = (found - expected).abs().max_all().item::<f32>();
    assert!(error <= tolerance, "{name} is off by {error}");
}

#[test]
fn sizing_gives_pillows_bytes_exactly() -> Result<()> {
    let new = Transform::new;
    let mut cases = vec![
        ("shorter".to_owned(), new().resize_shorter(8)),
        ("crop".into(), new().center_crop(6, 5)),
        ("crop_larger".into(), new().center_crop(16, 9)),
        ("pad".into(), new().pad(2)),
        ("reflect".into(), new().pad_reflect(2)),
        ("grey".into(), new().grayscale()),
    ];
    for (height, width) in [(4, 5), (20, 23), (13, 7), (1, 1)] {
        cases.push((format!("bilinear_{height}x{width}"), new().resize(height, width)));
        cases.push((format!("bicubic_{height}x{width}"), new().bicubic().resize(height, width)));
    }
    for (name, transform) in cases {
        assert_near((transform.apply::<Image>(&source())? * 255.0).as_dyn(), &name, 1e-3);
    }
    let pretrained = new().bicubic().resize_shorter(7).center_crop(6, 6);
    let pretrained = pretrained.normalize(&[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225]);
    assert_near(pretrained.apply::<shape![3, 6, 6]>(&source())?.as_dyn(), "pipeline", 1e-6);
    Ok(())
}

#[test]
fn floats_are_resized_as_torchvision_does() -> Result<()> {
    let floats: Tensor<Image> = (source().cast::<f32>() / 255.0).as_dyn().narrow(0, 0, 1).into_typed()?;
    let resize = Transform::new().resize(5, 22);
    assert_near(resize.apply::<Image>(&floats)?.as_dyn(), "float_bilinear", 1e-5);
    assert_near(resize.bicubic().apply::<Image>(&floats)?.as_dyn(), "float_bicubic", 1e-5);
    Ok(())
}

#[test]
fn colours_change_as_in_torchvision() {
    let mut cases = Vec::from([-0.5, 0.1].map(|by| (format!("hue_{by}"), Jitter::new().hue(by..=by), 1.01)));
    for by in [0.6, 1.4] {
        cases.push((format!("brightness_{by}"), Jitter::new().brightness(by..=by), 1e-3));
        cases.push((format!("contrast_{by}"), Jitter::new().contrast(by..=by), 1e-3));
        cases.push((format!("saturation_{by}"), Jitter::new().saturation(by..=by), 1e-3));
    }
    let (batch, samples) = (source().unsqueeze(At::<0>), Samples::train([0], 0, 0));
    for (name, jitter, tolerance) in cases {
        let jitter = Transform::new().color_jitter(jitter);
        let changed = |images: Tensor<ImageBatch>| images.as_dyn().squeeze(0) * 255.0;
        assert_near(&changed(jitter.apply_to_batch(&batch, &samples)), &name, tolerance);
        // Floats are not rounded on the way.
        assert_near(&changed(jitter.apply_to_batch(&(batch.cast::<f32>() / 255.0), &samples)), &name, 1.5);
    }
}

#[test]
fn half_of_the_images_are_flipped() {
    let (plain, new) = (source().to_vec(), Transform::new);
    for (name, transform) in [("flip", new().random_flip()), ("vertical_flip", new().random_vertical_flip())]
    {
        let (all, flipped) = (draws(&transform, source().as_dyn(), 100), expected(name).to_vec::<u8>());
        assert!(all.iter().all(|draw| *draw == plain || *draw == flipped));
        assert!((35..=65).contains(&all.iter().filter(|draw| **draw == flipped).count()));
    }
}

#[test]
fn crops_and_cutouts_reach_every_place() {
    let row = Tensor::from([[[1u8, 2, 3, 4]]]).into_dyn();
    let all = |transform| Vec::from_iter(BTreeSet::from_iter(draws(&transform, &row, 60)));
    assert_eq!(all(Transform::new().random_crop(1, 2)), [[1, 2], [2, 3], [3, 4]]);
    assert_eq!(all(Transform::new().random_crop(1, 5)), [[0, 1, 2, 3, 4], [1, 2, 3, 4, 0]]);
    assert_eq!(all(Transform::new().cutout(2)), [[0, 0, 3, 4], [0, 2, 3, 4], [1, 0, 0, 4], [1, 2, 0, 0]]);
}

#[test]
fn a_random_resized_crop_has_the_asked_area_and_proportions() {
    // Each pixel holds its own row and column, so a crop's corners tell where it was.
    let pixels = (0..2 * 1600).map(|i| (if i < 1600 { i / 40 } else { i % 40 }) as u8).collect();
    let image = DynTensor::from_vec(pixels, &[2, 40, 40]).unwrap();
    let mut areas = Vec::new();
    for draw in draws(&Transform::new().random_resized_crop(32, 32, 0.1..=0.4), &image, 24) {
        let [height, width] =
            [&draw[..1024], &draw[1024..]].map(|plane| f64::from(plane[1023] - plane[0] + 1));
        assert!((0.7..1.43).contains(&(width / height)), "{height} by {width}");
        areas.push(height * width / 1600.0);
    }
    areas.sort_by(f64::total_cmp);
    assert!((0.09..0.16).contains(&areas[0]) && (0.34..0.42).contains(&areas[23]), "{areas:?}");
}

fn augment() -> Transform {
    let jitter = Jitter::new().brightness(0.5..=1.5).hue(-0.1..=0.1);
    Transform::new().pad(2).random_crop(13, 18).random_flip().color_jitter(jitter).cutout(3)
}

#[test]
fn evaluation_is_not_augmented() -> Result<()> {
    assert_eq!(bytes(augment().apply::<Image>(&source())?.as_dyn()), source().to_vec());
    let fitted = Transform::new().random_resized_crop(4, 4, 0.1..=0.2).apply::<Image>(&source())?;
    assert_eq!(
        fitted.to_vec(),
        Transform::new().center_crop(13, 13).resize(4, 4).apply::<Image>(&source())?.to_vec()
    );
    Ok(())
}

#[test]
fn an_image_depends_on_its_row_and_epoch_but_not_on_its_batch_or_thread() -> Result<()> {
    let images: Tensor<ImageBatch, u8> = source().as_dyn().unsqueeze(0).repeat(0, 6).into_typed()?;
    let data = Images::from_tensors(&images, &Tensor::zeros(&[6]))?.transformed::<ImageBatch>(augment())?;
    let run = |size, workers, epoch| -> Vec<f32> {
        let loader = data.clone().batches(size).shuffled(3).workers(workers);
        loader.epoch(epoch).flat_map(|batch| batch.unwrap().0.to_vec()).collect()
    };
    assert!((0..3).all(|epoch| run(6, 0, epoch) == run(2, 4, epoch)));
    let row = |row, epoch| data.batch(&Samples::train([row], 3, epoch)).unwrap().0.to_vec();
    assert!(row(0, 0) != row(1, 0) && row(0, 0) != row(0, 1));
    Ok(())
}

#[test]
fn mixup_blends_inputs_and_targets_alike() -> Result<()> {
    let labels = Tensor::<shape![Batch], u32>::arange(&[8]);
    let data = InMemory::new((labels.cast::<f32>().unsqueeze(Last), labels))?;
    let data = data.map(|(x, labels), samples| mixup(&x, &labels.one_hot(Const::<8>), 1.0, samples));
    let (x, shares) = data.batch(&Samples::train(0..8, 0, 0))?;
    for (row, (x, shares)) in x.to_vec().into_iter().zip(shares.to_vec().chunks(8)).enumerate() {
        let blend: f32 = shares.iter().enumerate().map(|(class, share)| class as f32 * share).sum();
        assert!(
            (blend - x).abs() < 1e-5 && (shares.iter().sum::<f32>() - 1.0).abs() < 1e-6 && shares[row] > 0.0
        );
    }
    assert!(shares.to_vec().iter().filter(|&&share| share > 0.0).count() > 12);
    assert_eq!(data.batch(&Samples::eval([5, 2]))?.0.to_vec(), [5.0, 2.0]);
    Ok(())
}

#[test]
fn an_image_that_does_not_suit_the_transform_is_refused() {
    let thread = Tensor::<Image, u8>::zeros(&[2, 1, 9000]);
    assert_says(Transform::new().resize_shorter(256).apply::<Image>(&thread), &["256 by 2304000", "limit"]);
    assert_says(Transform::new().grayscale().apply::<Image>(&thread), &["1 or 3 channels"]);
    assert_says(
        Transform::new().normalize(&[0.5; 3], &[1.0; 3]).apply::<Image>(&thread),
        &["3 means", "2 channels"],
    );
    assert_says(Transform::new().apply::<shape![3, 8, 8]>(&source()), &["[3, 8, 8]", "[3, 13, 18]"]);
    assert_says(Transform::new().apply::<Image>(&source().cast::<u32>()), &["not u32"]);
}
