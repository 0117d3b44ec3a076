//! CIFAR's batches, and images with their classes.

use omega::Result;
use omega::data::Samples;
use omega::data::image::{Images, Transform};
use omega::prelude::*;
use tempfile::tempdir;

use crate::{assert_says, write};

/// A record that is black but for a green pixel in row 2 and column 5.
fn record(labels: &[u8]) -> Vec<u8> {
    let mut pixels = [0; 3072];
    pixels[1024 + 2 * 32 + 5] = 255;
    [labels, &pixels].concat()
}

#[test]
fn cifar10_is_read_with_its_names() -> Result<()> {
    let folder = tempdir().unwrap();
    for batch in 1..=5 {
        write(folder.path(), &format!("data_batch_{batch}.bin"), [record(&[batch]), record(&[9])].concat());
    }
    write(folder.path(), "test_batch.bin", record(&[7]));
    write(folder.path(), "batches.meta.txt", "a\nb\nc\nd\ne\nf\ng\nhorse\ni\nj\n\n");
    let (train, test) = Images::cifar10(&folder)?;
    assert_eq!((train.labels(), &*test.classes()[7]), (&[1, 9, 2, 9, 3, 9, 4, 9, 5, 9][..], "horse"));
    let (x, labels) =
        test.transformed::<shape![Batch, 3, 32, 32]>(Transform::new())?.batch(&Samples::eval([0]))?;
    let green = x.as_dyn().select(1, 1).select(1, 2).select(1, 5).item::<f32>();
    assert_eq!((green, x.sum_all().item(), labels.to_vec()), (1.0, 1.0, vec![7]));

    write(folder.path(), "test_batch.bin", [record(&[0]), record(&[10])].concat());
    assert_says(Images::cifar10(&folder), &["test_batch.bin", "image 1 has the label 10"]);
    write(folder.path(), "data_batch_3.bin", &record(&[0])[..3000]);
    assert_says(Images::cifar10(&folder), &["data_batch_3.bin", "3000 bytes"]);
    Ok(())
}

#[test]
fn cifar100_has_fine_and_coarse_labels() -> Result<()> {
    let folder = tempdir().unwrap();
    write(folder.path(), "test", "a pickle");
    assert_says(Images::cifar100(&folder), &["Python version"]);
    write(folder.path(), "train.bin", record(&[19, 99]));
    write(folder.path(), "test.bin", record(&[3, 42]));
    let ((train, test), (coarse, _)) = (Images::cifar100(&folder)?, Images::cifar100_coarse(&folder)?);
    assert_eq!([train.labels(), test.labels(), coarse.labels()], [[99], [42], [19]]);
    assert_eq!((train.classes().len(), coarse.classes().len()), (100, 20));
    Ok(())
}

#[test]
fn a_split_keeps_the_shares_of_each_class() -> Result<()> {
    let labels = Tensor::from_vec((0..50).map(|row| u32::from(row % 10 == 0)).collect(), &[50])?;
    let images = Tensor::<shape![Batch], u8>::arange(&[50]).reshape_as::<shape![Batch, 1, 1, 1]>();
    let mut seen = Vec::new();
    for (part, counts) in
        Images::from_tensors(&images, &labels)?.split([0.8, 0.2], 1).iter().zip([(40, 4), (10, 1)])
    {
        let data = part.transformed::<shape![Batch, 1, 1, 1]>(Transform::new())?;
        let (x, labels) = data.batch(&Samples::eval(0..part.len()))?;
        assert_eq!((labels.len(), labels.sum_all().item()), counts);
        seen.extend(x.to_vec().iter().map(|x| (x * 255.0).round() as u32).zip(labels.to_vec()));
    }
    seen.sort_unstable();
    assert!(seen.into_iter().eq((0..50).map(|row| (row, u32::from(row % 10 == 0)))));
    assert_says(Images::from_tensors(&images, &Tensor::zeros(&[3])), &["3 labels for 50 images"]);
    Ok(())
}
