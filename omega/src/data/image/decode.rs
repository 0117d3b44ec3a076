//! Picture files.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use super::MAX_PIXELS;
use super::picture::{Planes, check_pixels};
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
/// The content tells the format, whatever the name says. The picture is turned upright by its EXIF orientation, alpha
/// is dropped, and 16 bits are scaled to 8.
pub fn read_image(path: impl AsRef<Path>) -> Result<Tensor<(Const<3>, Height, Width), u8>> {
    let Planes { values, height, width } = decode(path.as_ref())?;
    Tensor::from_vec(values, &[height, width])
}

pub(super) fn decode(path: &Path) -> Result<Planes<u8>> {
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let rgb = upright(&bytes).map_err(|problem| Error::format(path, problem))?.into_rgb8();
    let (pixels, mut values) = (rgb.as_raw().as_chunks::<3>().0, Vec::with_capacity(rgb.as_raw().len()));
    for channel in 0..3 {
        values.extend(pixels.iter().map(|pixel| pixel[channel]));
    }
    Ok(Planes { values, height: rgb.height() as usize, width: rgb.width() as usize })
}

/// The height and the width that [`decode`] would give, without decoding.
pub(super) fn measure(path: &Path) -> Result<(usize, usize)> {
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let (decoder, orientation) = open(&bytes).map_err(|problem| Error::format(path, problem))?;
    let (width, height) = decoder.dimensions();
    Ok(match orientation {
        Orientation::Rotate90
        | Orientation::Rotate270
        | Orientation::Rotate90FlipH
        | Orientation::Rotate270FlipH => (width as usize, height as usize),
        _ => (height as usize, width as usize),
    })
}

pub(super) fn broken(error: impl ToString) -> String {
    format!("the picture cannot be read: {}", error.to_string().trim_end())
}

pub(super) fn upright(bytes: &[u8]) -> Result<DynamicImage, String> {
    let (decoder, orientation) = open(bytes)?;
    let mut picture = DynamicImage::from_decoder(decoder).map_err(broken)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

fn open(bytes: &[u8]) -> Result<(impl ImageDecoder, Orientation), String> {
    let format = image::guess_format(bytes).ok().filter(|format| FORMATS.contains(format));
    let format = format.ok_or("not a JPEG, PNG, WebP, GIF, TIFF or BMP picture")?;
    let (mut reader, mut limits) = (ImageReader::with_format(Cursor::new(bytes), format), Limits::default());
    // Room for four channels of 32 bits, so that the limit that users meet is the one on pixels.
    limits.max_alloc = Some(16 * MAX_PIXELS as u64);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(broken)?;
    let (width, height) = decoder.dimensions();
    check_pixels(height as usize, width as usize)?;
    if format == ImageFormat::Jpeg && !has_jpeg_end(bytes) {
        return Err("the picture is cut off".into());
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
