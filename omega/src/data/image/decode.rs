//! Image files.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Pixel, RgbImage};

use super::MAX_PIXELS;
use super::palette_tiff::PaletteTiff;
use super::planes::{Planes, check_pixels};
use crate::{Const, Error, Height, Result, Tensor, Width};

pub(super) const FORMATS: [ImageFormat; 6] = [
    ImageFormat::Jpeg,
    ImageFormat::Png,
    ImageFormat::WebP,
    ImageFormat::Gif,
    ImageFormat::Tiff,
    ImageFormat::Bmp,
];

/// Reads a JPEG, PNG, WebP, GIF, TIFF or BMP file as red, green and blue. It needs the feature `image`.
///
/// The content tells the format, whatever the name says. The image is turned upright by its EXIF orientation, alpha
/// is dropped unless it holds the whole drawing, and 16 bits are scaled to 8.
pub fn read_image(path: impl AsRef<Path>) -> Result<Tensor<(Const<3>, Height, Width), u8>> {
    let Planes { values, height, width } = decode(path.as_ref())?;
    Tensor::from_vec(values, &[height, width])
}

pub(super) fn decode(path: &Path) -> Result<Planes<u8>> {
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let rgb = opaque(upright(&bytes).map_err(|problem| Error::format(path, problem))?);
    let (pixels, mut values) = (rgb.as_raw().as_chunks::<3>().0, Vec::with_capacity(rgb.as_raw().len()));
    for channel in 0..3 {
        values.extend(pixels.iter().map(|pixel| pixel[channel]));
    }
    Ok(Planes { values, height: rgb.height() as usize, width: rgb.width() as usize })
}

/// Drops alpha, as Pillow does. But a drawing in one ink on a clear ground would vanish so, and is put on white, or
/// on black if the ink is light.
fn opaque(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let mut image = image.into_rgba8();
    let [red, green, blue, alpha] = image[(0, 0)].0;
    if image.pixels().all(|pixel| pixel.0[..3] == [red, green, blue])
        && image.pixels().any(|pixel| pixel[3] != alpha)
    {
        let ground = if red.min(green).min(blue) < 128 { 255 } else { 0 };
        for pixel in image.pixels_mut() {
            let alpha = u32::from(pixel[3]);
            pixel.apply_without_alpha(|ink| {
                ((u32::from(ink) * alpha + ground * (255 - alpha) + 127) / 255) as u8
            });
        }
    }
    DynamicImage::from(image).into_rgb8()
}

/// The height and the width that [`decode`] would give, without decoding.
pub(super) fn measure(path: &Path) -> Result<(usize, usize)> {
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let header = PaletteTiff::read(&bytes).and_then(|tiff| match tiff {
        Some(tiff) => Ok((tiff.size, tiff.orientation)),
        None => open(&bytes).map(|(decoder, orientation)| (decoder.dimensions(), orientation)),
    });
    let ((width, height), orientation) = header.map_err(|problem| Error::format(path, problem))?;
    Ok(match orientation {
        Orientation::Rotate90
        | Orientation::Rotate270
        | Orientation::Rotate90FlipH
        | Orientation::Rotate270FlipH => (width as usize, height as usize),
        _ => (height as usize, width as usize),
    })
}

pub(super) fn broken(error: impl ToString) -> String {
    format!("the image cannot be read: {}", error.to_string().trim_end())
}

pub(super) fn upright(bytes: &[u8]) -> Result<DynamicImage, String> {
    if let Some(tiff) = PaletteTiff::read(bytes)? {
        return tiff.colours();
    }
    let (decoder, orientation) = open(bytes)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(broken)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn open(bytes: &[u8]) -> Result<(impl ImageDecoder, Orientation), String> {
    let format = image::guess_format(bytes).ok().filter(|format| FORMATS.contains(format));
    let format = format.ok_or("not a JPEG, PNG, WebP, GIF, TIFF or BMP image")?;
    let (mut reader, mut limits) = (ImageReader::with_format(Cursor::new(bytes), format), Limits::default());
    // Enough for four channels of 32 bits, so that the limit that users meet is the one on pixels.
    limits.max_alloc = Some(16 * MAX_PIXELS as u64);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(broken)?;
    let (width, height) = decoder.dimensions();
    check_pixels(height as usize, width as usize)?;
    if format == ImageFormat::Jpeg && !has_jpeg_end(bytes) {
        return Err("the image is cut off".into());
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((decoder, orientation))
}

/// Whether an end marker follows the pixels. The decoder would fill in what a cut-off file lacks.
fn has_jpeg_end(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END: u8 = 0xd9;
    // Segments are skipped whole, since a thumbnail in one has an end of its own.
    let mut rest = &bytes[2..];
    loop {
        rest = match rest {
            [0xff, START_OF_SCAN, scan @ ..] => return scan.windows(2).rev().any(|pair| pair == [0xff, END]),
            [0xff, 0xc0..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, later @ ..] => later,
            [] => return false,
        };
    }
}
