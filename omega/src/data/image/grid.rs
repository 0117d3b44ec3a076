//! Many images on one sheet.

use super::planes::{Image, Planes, check_pixels};
use crate::error::OrPanic;
use crate::{Const, Element, Height, Shape, Tensor, Width};

const GAP: usize = 2;
const GAP_LEVEL: u8 = 128;

/// Lays `[batch, channels, height, width]` out in rows of `columns` images, with grey lines between them.
///
/// The images have one channel or three, of bytes or of floats that are kept between 0 and 1.
#[track_caller]
pub fn image_grid(
    images: &Tensor<impl Shape, impl Element>,
    columns: usize,
) -> Tensor<(Const<3>, Height, Width), u8> {
    let sheet = Image::unstack(images.as_dyn()).and_then(|images| lay_out(images, columns));
    let Planes { values, height, width } = sheet.or_panic("image_grid");
    Tensor::from_vec(values, &[height, width]).or_panic("image_grid")
}

fn lay_out(images: Vec<Image>, columns: usize) -> Result<Planes<u8>, String> {
    let columns = columns.min(images.len());
    let [_, height, width] = match images.first() {
        Some(first) if columns > 0 => first.dims(),
        _ => return Err("there must be at least one image and one column".into()),
    };
    let span = |count: usize, side: usize| count * (side + GAP) - GAP;
    let (sheet_height, sheet_width) = (span(images.len().div_ceil(columns), height), span(columns, width));
    check_pixels(sheet_height, sheet_width)?;
    let values = vec![GAP_LEVEL; 3 * sheet_height * sheet_width];
    let mut sheet = Planes { values, height: sheet_height, width: sheet_width };
    for (i, image) in images.into_iter().enumerate() {
        sheet.paste(
            &image.into_bytes().coloured()?,
            i / columns * (height + GAP),
            i % columns * (width + GAP),
        );
    }
    Ok(sheet)
}
