//! A folder of pictures with a mask for each.

use std::collections::BTreeSet;
use std::fs;
use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, ImageFormat};

use super::layout::{Entry, Layout};
use crate::data::image::decode::{broken, measure, upright};
use crate::data::image::mask::UNLABELLED;
use crate::data::image::picture::check_pixels;
use crate::data::image::transform::in_parallel;
use crate::data::image::{Annotation, Mask, MaskedImages};
use crate::{Error, Result};

const WHITE: u16 = 255;
/// Without a list, a larger value is more likely a shade of grey than a class.
const MOST_UNLISTED: u16 = 64;

impl MaskedImages {
    /// Lists the pictures under `root`, and reads and checks their masks. It needs the feature `image`.
    ///
    /// A picture's mask has its name, in a parallel folder such as `masks` to its `images`; or its name and `_mask`.
    /// A pixel's grey level or palette index is its class. 255 marks pixels to ignore, unless that many classes are
    /// listed, or the masks hold only 0 and 255, which are then two classes. Pictures without a mask are skipped.
    pub fn from_folder(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        let mut layout = Layout::read(root, "Segmentation", Entry::is_mask)?;
        let mut files = Vec::new();
        for (file, picture) in
            layout.take_labels(Entry::is_mask)?.into_iter().zip(std::mem::take(&mut layout.pictures))
        {
            if file.is_some() { &mut layout.pictures } else { &mut layout.rest }.push(picture);
            files.extend(file);
        }
        if files.is_empty() {
            return Err(Error::format(
                root,
                "no picture has a mask of its name in `masks`, or one of its name and `_mask` beside it",
            ));
        }
        let masks = in_parallel(files.len(), usize::MAX, &|row| read(&files[row]))?;
        let values: BTreeSet<_> = masks.iter().flat_map(Mask::classes).collect();
        let listed = layout.names.as_ref().map(|names| names.list.len());
        let white = match listed {
            None | Some(1 | 2) if values.iter().all(|value| [0, WHITE].contains(value)) => 1,
            Some(count) if count > WHITE.into() => WHITE,
            _ => UNLABELLED,
        };
        let number = |value| if value == WHITE { white } else { value };
        let (classes, origin) = match layout.names.take() {
            Some(names) => (names.list, format!("{} lists them", names.path.display())),
            None => {
                let last =
                    values.into_iter().map(number).filter(|&class| class < MOST_UNLISTED).max().unwrap_or(0);
                let origin =
                    format!("a pixel's value is its class; list more than {MOST_UNLISTED} in a classes.txt");
                ((0..=last).map(|class| class.to_string()).collect(), origin)
            }
        };
        let labels = in_parallel(files.len(), usize::MAX, &|row| {
            let (mask, size) = (masks[row].renumbered(&number), measure(&layout.pictures[row].path)?);
            let hint = if mask.size() == [size.0, size.1] { format!(" ({origin})") } else { String::new() };
            mask.checked(size, classes.len()).map_err(|problem| Error::format(&files[row], problem + &hint))
        })?;
        Ok(layout.into_images(labels, classes))
    }
}

fn read(path: &Path) -> Result<Mask> {
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let mask = match image::guess_format(&bytes) {
        Ok(ImageFormat::Jpeg) => Err("JPEG changes a mask's values; save it as PNG".into()),
        Ok(ImageFormat::Png) => from_indices(&bytes).transpose().unwrap_or_else(|| from_levels(&bytes)),
        _ => from_levels(&bytes),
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
    let index = |row: &[u8], bit: usize| u16::from(row[bit / 8] << (bit % 8) >> (8 - bits));
    let pixels = packed.chunks(frame.line_size).flat_map(|row| (0..width).map(move |x| index(row, x * bits)));
    Ok(Some(Mask::of_pixels(&pixels.collect::<Vec<_>>(), width)))
}

/// The grey levels of a picture, which may be stored as three equal colours.
fn from_levels(bytes: &[u8]) -> Result<Mask, String> {
    let picture = upright(bytes)?;
    let width = picture.width() as usize;
    let values: Vec<u16> = match picture {
        DynamicImage::ImageRgb32F(_) | DynamicImage::ImageRgba32F(_) => {
            return Err("a mask must hold whole numbers, but this holds floats".into());
        }
        _ if picture.color().bytes_per_pixel() > picture.color().channel_count() => {
            picture.into_rgb16().into_raw()
        }
        _ => picture.into_rgb8().iter().map(|&value| value.into()).collect(),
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
