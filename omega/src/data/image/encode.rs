//! Writing image files.

use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, GrayImage, ImageFormat, RgbImage};

use super::decode::FORMATS;
use super::planes::{Image, Planes};
use crate::io::write_file;
use crate::{Element, Error, Result, Shape, Tensor};

/// Writes a `[channels, height, width]` image, grey or red, green and blue. It needs the feature `image`.
///
/// The tensor holds bytes, or floats that are kept between 0 and 1. The name's ending chooses among PNG, JPEG, WebP,
/// GIF, TIFF and BMP.
pub fn write_image(path: impl AsRef<Path>, image: &Tensor<impl Shape, impl Element>) -> Result<()> {
    let path = path.as_ref();
    let encoded = Image::single(image.as_dyn()).and_then(|image| encode(&image.into_bytes(), path));
    write_file(path, encoded.map_err(|problem| Error::format(path, problem))?)
}

fn encode(planes: &Planes<u8>, path: &Path) -> Result<Vec<u8>, String> {
    let format = ImageFormat::from_path(path).ok().filter(|format| FORMATS.contains(format));
    let format = format.ok_or("the name must end in .png, .jpg, .webp, .gif, .tiff or .bmp")?;
    let (width, height) = (planes.width as u32, planes.height as u32);
    let at = |channel: usize, x: u32, y: u32| {
        planes.values[channel * planes.area() + y as usize * planes.width + x as usize]
    };
    let image: DynamicImage = match planes.channels() {
        // GIF's encoder takes only colours.
        1 if format == ImageFormat::Gif => {
            RgbImage::from_fn(width, height, |x, y| [at(0, x, y); 3].into()).into()
        }
        1 => GrayImage::from_fn(width, height, |x, y| [at(0, x, y)].into()).into(),
        3 => {
            RgbImage::from_fn(width, height, |x, y| [0, 1, 2].map(|channel| at(channel, x, y)).into()).into()
        }
        other => return Err(format!("an image file holds 1 or 3 channels, but there are {other}")),
    };
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format).map_err(|error| format!("the image cannot be written: {error}"))?;
    Ok(bytes.into_inner())
}
