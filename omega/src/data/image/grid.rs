//! Many pictures on one sheet.

use super::picture::{Picture, Planes, check_pixels};
use crate::error::OrPanic;
use crate::{Const, Element, Height, Shape, Tensor, Width};

const GAP: usize = 2;
const GAP_LEVEL: u8 = 128;

/// Lays `[batch, channels, height, width]` out in rows of `columns` pictures, with grey lines between them.
///
/// The pictures have one channel or three, of bytes or of floats that are kept between 0 and 1.
#[track_caller]
pub fn image_grid(
    pictures: &Tensor<impl Shape, impl Element>,
    columns: usize,
) -> Tensor<(Const<3>, Height, Width), u8> {
    let sheet = Picture::unstack(pictures.as_dyn()).and_then(|pictures| lay_out(pictures, columns));
    let Planes { values, height, width } = sheet.or_panic("image_grid");
    Tensor::from_vec(values, &[height, width]).or_panic("image_grid")
}

fn lay_out(pictures: Vec<Picture>, columns: usize) -> Result<Planes<u8>, String> {
    let columns = columns.min(pictures.len());
    let [_, height, width] = match pictures.first() {
        Some(first) if columns > 0 => first.dims(),
        _ => return Err("there must be at least one picture and one column".into()),
    };
    let span = |count: usize, side: usize| count * (side + GAP) - GAP;
    let (sheet_height, sheet_width) = (span(pictures.len().div_ceil(columns), height), span(columns, width));
    check_pixels(sheet_height, sheet_width)?;
    let values = vec![GAP_LEVEL; 3 * sheet_height * sheet_width];
    let mut sheet = Planes { values, height: sheet_height, width: sheet_width };
    for (i, picture) in pictures.into_iter().enumerate() {
        sheet.paste(
            &picture.into_bytes().coloured()?,
            i / columns * (height + GAP),
            i % columns * (width + GAP),
        );
    }
    Ok(sheet)
}
