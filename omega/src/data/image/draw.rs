//! Boxes and masks drawn over an image.

use font8x8::legacy::{BASIC_LEGACY, LATIN_LEGACY};

use super::planes::{Image, Planes};
use super::{Detection, Mask};
use crate::error::OrPanic;
use crate::loss::IGNORE;
use crate::{Const, Element, Height, Shape, Tensor, Width};

type Drawing = Tensor<(Const<3>, Height, Width), u8>;
type Colour = [u8; 3];

/// Easy to tell apart, and light enough for black letters.
const PALETTE: [Colour; 10] = [
    [255, 70, 70],
    [60, 220, 60],
    [170, 90, 255],
    [255, 235, 40],
    [40, 230, 240],
    [255, 90, 220],
    [255, 150, 20],
    [70, 130, 255],
    [190, 140, 100],
    [200, 255, 180],
];
const GLYPH_SIDE: usize = 8;
/// Lines and letters grow by a pixel for each so many of the image's longer side.
const PIXELS_PER_STROKE: usize = 600;

/// An image with a frame around each detection, and its class's name and its score. It needs the feature `image`.
///
/// The image is `[channels, height, width]`, grey or coloured, of bytes or of floats from 0 to 1. A class goes by its
/// number if it has no name in Latin-1.
#[track_caller]
pub fn draw_detections(
    image: &Tensor<impl Shape, impl Element>,
    detections: &[Detection],
    names: &[impl AsRef<str>],
) -> Drawing {
    let mut canvas = canvas(image).or_panic("draw_detections");
    let stroke = 1 + canvas.height.max(canvas.width) / PIXELS_PER_STROKE;
    for Detection { bounds, class, score } in detections.iter().rev() {
        let (colour, (height, width)) = (colour_of(*class), (canvas.height, canvas.width));
        let [left, right] = [bounds.left, bounds.right].map(|x| width.min(x.round() as usize));
        let [top, bottom] = [bounds.top, bounds.bottom].map(|y| height.min(y.round() as usize));
        for y in [top, bottom.saturating_sub(stroke)] {
            fill(&mut canvas, [left, y], [right.saturating_sub(left), stroke], colour);
        }
        for x in [left, right.saturating_sub(stroke)] {
            fill(&mut canvas, [x, top], [stroke, bottom.saturating_sub(top)], colour);
        }
        let name = names
            .get(*class as usize)
            .map(AsRef::as_ref)
            .filter(|name| name.chars().all(|c| glyph(c).is_some()));
        let text = format!("{} {score:.2}", name.map_or(class.to_string(), str::to_owned));
        caption(&mut canvas, [left, top], &text, stroke, colour);
    }
    finished(canvas)
}

/// An image in which each pixel is tinted by its class, unless that is 0 or ignored. It needs the feature `image`.
///
/// The image is as for [`draw_detections`]. Panics unless the mask is as large.
#[track_caller]
pub fn draw_mask(image: &Tensor<impl Shape, impl Element>, mask: &Mask) -> Drawing {
    let mut canvas = canvas(image).or_panic("draw_mask");
    let (size, area) = ([canvas.height, canvas.width], canvas.area());
    assert!(mask.size() == size, "draw_mask: the mask is {:?}, but the image is {size:?}", mask.size());
    for (pixel, class) in
        mask.to_vec().into_iter().enumerate().filter(|(_, class)| ![0, IGNORE].contains(class))
    {
        for (channel, tint) in colour_of(class - 1).into_iter().enumerate() {
            let value = &mut canvas.values[channel * area + pixel];
            *value = ((2 * u16::from(*value) + 3 * u16::from(tint)) / 5) as u8;
        }
    }
    finished(canvas)
}

fn canvas(image: &Tensor<impl Shape, impl Element>) -> Result<Planes<u8>, String> {
    Image::single(image.as_dyn())?.into_bytes().coloured()
}

fn finished(Planes { values, height, width }: Planes<u8>) -> Drawing {
    Tensor::from_vec(values, &[height, width]).expect("a canvas has three channels")
}

/// After the palette's last colour, it starts again in a darker shade.
fn colour_of(class: u32) -> Colour {
    let (round, position) = (class as usize / PALETTE.len(), class as usize % PALETTE.len());
    PALETTE[position].map(|level| (f32::from(level) * [1.0, 0.8, 0.6][round % 3]) as u8)
}

fn glyph(letter: char) -> Option<[u8; GLYPH_SIDE]> {
    let code = letter as usize;
    BASIC_LEGACY.get(code).or_else(|| LATIN_LEGACY.get(code.checked_sub(0xa0)?)).copied()
}

fn fill(canvas: &mut Planes<u8>, [left, top]: [usize; 2], [width, height]: [usize; 2], colour: Colour) {
    let (area, whole) = (canvas.area(), canvas.width);
    for (plane, value) in canvas.values.chunks_mut(area).zip(colour) {
        for row in plane.chunks_mut(whole).skip(top).take(height) {
            row[left.min(whole)..whole.min(left + width)].fill(value);
        }
    }
}

/// Writes `text` above a corner, or as near to it as the image allows.
fn caption(canvas: &mut Planes<u8>, [x, y]: [usize; 2], text: &str, stroke: usize, ground: Colour) {
    let (width, height) = ((text.chars().count() * GLYPH_SIDE + 1) * stroke, (GLYPH_SIDE + 2) * stroke);
    let (left, top) = (x.min(canvas.width.saturating_sub(width)), y.saturating_sub(height));
    fill(canvas, [left, top], [width, height], ground);
    for (position, rows) in text.chars().filter_map(glyph).enumerate() {
        let dots = (0..GLYPH_SIDE).flat_map(|row| (0..GLYPH_SIDE).map(move |column| (row, column)));
        for (row, column) in dots.filter(|&(row, column)| rows[row] >> column & 1 == 1) {
            let corner = [left + (position * GLYPH_SIDE + column + 1) * stroke, top + (row + 1) * stroke];
            fill(canvas, corner, [stroke; 2], [0; 3]);
        }
    }
}
