//! Boxes and masks move as their images do.

use omega::Result;
use omega::data::image::{BoundingBox, BoxedImages, Images, Mask, MaskedImages, Object, Transform};
use omega::data::{Fingerprint, Samples};
use omega::loss::IGNORE;
use omega::prelude::*;

use crate::assert_says;

type ImageBatch = shape![Batch, 1, Height, Width];

const RECTANGLE: [f32; 4] = [6.0, 4.0, 30.0, 20.0];

/// An image 40 high and 60 wide in which only [`RECTANGLE`] is white, with its box and with its mask.
fn rectangle() -> Result<(Tensor<ImageBatch>, BoxedImages, MaskedImages)> {
    let classes: Vec<u32> = (0..40 * 60)
        .map(|at| ((4..20).contains(&(at / 60)) && (6..30).contains(&(at % 60))).into())
        .collect();
    let image = Tensor::<ImageBatch, u32>::from_vec(classes.clone(), &[1, 40, 60])?.cast();
    let boxed = BoxedImages::from_tensor(
        &image,
        vec![vec![Object { bounds: RECTANGLE.into(), class: 0 }]],
        &["white"],
    )?;
    let masked = MaskedImages::from_tensor(&image, vec![Mask::new(&classes, 40, 60)?], &["black", "white"])?;
    Ok((image, boxed, masked))
}

/// The edges of the pixels that are set.
fn around(pixels: impl Iterator<Item = bool>, width: usize) -> Option<[f32; 4]> {
    let set = pixels
        .enumerate()
        .filter(|(_, is_set)| *is_set)
        .map(|(at, _)| ((at % width) as f32, (at / width) as f32));
    set.map(|(x, y)| [x, y, x + 1.0, y + 1.0])
        .reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
}

#[test]
fn boxes_and_masks_stay_on_their_pixels_through_every_step() -> Result<()> {
    let (_, boxed, masked) = rectangle()?;
    let start = Transform::new;
    for transform in [
        start().resize(30, 90).random_flip().random_vertical_flip(),
        start().resize_shorter(25).center_crop(32, 30).pad(3),
        start().random_flip().random_crop(30, 44).letterbox(50, 40),
        start().letterbox(48, 48).random_zoom(0.5..=1.6).random_flip(),
        start().random_resized_crop(32, 32, 0.4..=1.0),
    ] {
        let (boxes, masks) = (
            boxed.transformed::<ImageBatch>(transform.clone())?,
            masked.transformed::<ImageBatch>(transform)?,
        );
        let mut kept = 0;
        for samples in (0..20).map(|epoch| Samples::train([0], 0, epoch)) {
            let ((image, objects), (_, mask)) = (boxes.batch(&samples)?, masks.batch(&samples)?);
            let (width, objects) = (image.size(Width), Object::unstack(&objects).concat());
            let Some(object) = objects.first() else { continue };
            let white = around(image.to_vec().into_iter().map(|level| level > 0.49), width).unwrap();
            let labelled = around(mask.to_vec().into_iter().map(|class| class == 1), width).unwrap();
            for edges in [white, labelled] {
                let is_near = edges.iter().zip(object.bounds.edges()).all(|(a, b)| (a - b).abs() < 0.7);
                assert!(is_near, "{edges:?} and {object:?} after {boxes:?}");
            }
            kept += 1;
        }
        assert!(kept >= 10, "{kept} after {boxes:?}");
    }
    Ok(())
}

#[test]
fn a_letterbox_keeps_proportions_and_can_be_undone() -> Result<()> {
    let ((image, boxed, masked), letterbox) = (rectangle()?, Transform::new().letterbox(120, 120));
    // Twice the size is 80 by 120, which leaves 20 rows above and below.
    let moved = BoundingBox::from([12.0, 28.0, 60.0, 60.0]);
    assert_eq!(boxed.preload(&letterbox)?.labels()[0][0].bounds, moved);
    let mask = masked.preload(&letterbox)?.labels()[0].clone();
    assert_eq!(
        around(mask.to_vec().into_iter().map(|class| class != IGNORE), 120),
        Some([0.0, 20.0, 120.0, 100.0])
    );

    let (_, place) = letterbox.apply_placed::<shape![1, 120, 120]>(&image.select(Batch, 0))?;
    let back = place.reversed();
    assert_eq!((back.move_box(moved), &back.move_mask(&mask)), (Some(RECTANGLE.into()), &masked.labels()[0]));
    assert_eq!(back.move_box([0.0, 0.0, 50.0, 19.0].into()), None);
    Ok(())
}

#[test]
fn a_crop_cuts_a_box_and_drops_a_sliver() -> Result<()> {
    let (_, boxed, _) = rectangle()?;
    let after = |height, width| {
        Ok::<_, omega::Error>(
            boxed.preload(&Transform::new().center_crop(height, width))?.labels()[0].clone(),
        )
    };
    assert_eq!(after(40, 20)?[0].bounds.edges(), [0.0, 4.0, 10.0, 20.0]);
    assert_eq!(after(40, 10)?, []);
    Ok(())
}

#[test]
fn labels_that_do_not_fit_are_refused() -> Result<()> {
    let (image, boxed, _) = rectangle()?;
    let with = |edges: [f32; 4], class| {
        BoxedImages::from_tensor(&image, vec![vec![Object { bounds: edges.into(), class }]], &["a"])
    };
    assert_says(with([0.0, 0.0, 70.0, 9.0], 0), &["image 0", "outside", "60 wide"]);
    assert_says(with([0.0, f32::NAN, 7.0, 9.0], 0), &["image 0", "no area"]);
    assert_says(with(RECTANGLE, 1), &["image 0", "class 1 is unknown"]);
    assert_says(
        MaskedImages::from_tensor(&image, vec![Mask::new(&[0; 6], 2, 3)?], &["a"]),
        &["3 wide", "60 wide"],
    );
    assert_says(Mask::new(&[70_000], 1, 1), &["70000"]);
    assert_says(boxed.transformed::<ImageBatch>(Transform::new().pad_reflect(2)), &["pad_reflect"]);
    Ok(())
}

#[test]
fn a_fingerprint_holds_every_pixel_and_label() -> Result<()> {
    fn of(data: Result<impl Dataset>) -> Fingerprint {
        let mut print = Fingerprint::default();
        data.unwrap().fingerprint(&[0, 1], &mut print);
        print
    }
    type Small = shape![Batch, 1, 2, 2];
    let prints = |level: u8, class: u32| -> Result<_> {
        let images = Tensor::<Small, u8>::from_vec(vec![0, 0, 0, 0, 0, 0, 0, level], &[2])?;
        let objects = [0, class].map(|class| vec![Object { bounds: [0.0, 0.0, 1.0, 1.0].into(), class }]);
        let masks = vec![Mask::new(&[0; 4], 2, 2)?, Mask::new(&[0, 0, 0, class], 2, 2)?];
        let (labels, names) = (Tensor::from_vec(vec![0, class], &[2])?, ["a", "b"]);
        Ok([
            of(Images::from_tensors(&images, &labels)?.transformed::<Small>(Transform::new())),
            of(BoxedImages::from_tensor(&images, objects.into(), &names)?
                .transformed::<Small>(Transform::new())),
            of(MaskedImages::from_tensor(&images, masks, &names)?.transformed::<Small>(Transform::new())),
        ])
    };
    assert_eq!(prints(0, 0)?, prints(0, 0)?);
    for other in [prints(1, 0)?, prints(0, 1)?] {
        assert!(other.iter().zip(&prints(0, 0)?).all(|(other, first)| other != first));
    }
    Ok(())
}
