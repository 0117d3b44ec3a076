//! An image whose pixels are classes.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, ImageFormat};

use crate::data::image::Mask;
use crate::data::image::decode::{broken, upright};
use crate::data::image::palette_tiff::{PaletteTiff, index_at};
use crate::data::image::planes::check_pixels;
use crate::{Error, Result};

pub(super) fn read(path: &Path) -> Result<Mask> {
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let mask = match image::guess_format(&bytes) {
        Ok(ImageFormat::Jpeg) => Err("JPEG changes a mask's values; save it as PNG".into()),
        Ok(ImageFormat::Png) => {
            from_indices(&bytes).transpose().unwrap_or_else(|| upright(&bytes).and_then(levels_of))
        }
        _ => match PaletteTiff::read(&bytes) {
            Ok(Some(tiff)) => tiff.indices().and_then(levels_of),
            other => other.and_then(|_| upright(&bytes).and_then(levels_of)),
        },
    };
    mask.map_err(|problem| Error::format(path, problem))
}

/// The numbers that a PNG stores, if it has a palette or packs several pixels into a byte.
fn from_indices(bytes: &[u8]) -> Result<Option<Mask>, String> {
    let mut reader = png::Decoder::new(Cursor::new(bytes)).read_info().map_err(broken)?;
    let (colours, depth) = reader.output_color_type();
    let (bits, width) = (depth as usize, reader.info().width as usize);
    if colours != png::ColorType::Indexed && bits >= 8 {
        return Ok(None);
    }
    check_pixels(reader.info().height as usize, width)?;
    let mut packed = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut packed).map_err(broken)?;
    let pixels =
        packed.chunks(frame.line_size).flat_map(|row| (0..width).map(move |x| index_at(row, x, bits).into()));
    Ok(Some(Mask::of_pixels(&pixels.collect::<Vec<_>>(), width)))
}

/// The grey levels of a image, which may be stored as three equal colours.
fn levels_of(image: DynamicImage) -> Result<Mask, String> {
    let width = image.width() as usize;
    let values: Vec<u16> = match image {
        DynamicImage::ImageRgb32F(_) | DynamicImage::ImageRgba32F(_) => {
            return Err("a mask must hold whole numbers, but this holds floats".into());
        }
        _ if image.color().bytes_per_pixel() > image.color().channel_count() => image.into_rgb16().into_raw(),
        _ => image.into_rgb8().iter().map(|&value| value.into()).collect(),
    };
    let (pixels, _) = values.as_chunks::<3>();
    if let Some(colour) = pixels.iter().find(|[red, green, blue]| red != green || red != blue) {
        return Err(format!(
            "a pixel has the colour {colour:?}; save the mask in grey or as a PNG with a palette, with each pixel's \
             class as its value"
        ));
    }
    Ok(Mask::of_pixels(&pixels.iter().map(|pixel| pixel[0]).collect::<Vec<_>>(), width))
}
