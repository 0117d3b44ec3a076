//! TIFF files with a palette, which the decoder refuses.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, RgbImage};
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use super::decode::broken;
use super::planes::check_pixels;

const BLACK_IS_ZERO: u8 = 1;
const PALETTE: u8 = 3;

pub(super) struct PaletteTiff {
    /// Of a copy that says it is grey, so that its levels are the indices.
    decoder: Decoder<Cursor<Vec<u8>>>,
    /// The width and the height, as stored.
    pub size: (u32, u32),
    pub orientation: Orientation,
}

impl PaletteTiff {
    /// `None` for any other file.
    pub fn read(bytes: &[u8]) -> Result<Option<Self>, String> {
        let Some(at) = photometric_byte(bytes).filter(|&at| bytes.get(at) == Some(&PALETTE)) else {
            return Ok(None);
        };
        let mut grey = bytes.to_vec();
        grey[at] = BLACK_IS_ZERO;
        let mut decoder = Decoder::new(Cursor::new(grey)).map_err(broken)?;
        let size = decoder.dimensions().map_err(broken)?;
        check_pixels(size.1 as usize, size.0 as usize)?;
        let orientation = decoder.get_tag_unsigned(Tag::Orientation).ok().and_then(Orientation::from_exif);
        let mut limits = Limits::default();
        limits.intermediate_buffer_size = limits.decoding_buffer_size;
        let (decoder, orientation) =
            (decoder.with_limits(limits), orientation.unwrap_or(Orientation::NoTransforms));
        Ok(Some(Self { decoder, size, orientation }))
    }

    /// Each pixel's index as its grey level, upright.
    pub fn indices(mut self) -> Result<DynamicImage, String> {
        let ((width, height), colour) = (self.size, self.decoder.colortype().map_err(broken)?);
        let (tiff::ColorType::Gray(bits @ (1 | 2 | 4 | 8)), DecodingResult::U8(packed)) =
            (colour, self.decoder.read_image().map_err(broken)?)
        else {
            return Err(broken("a palette's indices must have 1, 2, 4 or 8 bits, and no alpha"));
        };
        let (bits, columns) = (usize::from(bits), width as usize);
        let rows = packed.chunks_exact((columns * bits).div_ceil(8));
        let indices = rows.flat_map(|row| (0..columns).map(move |x| index_at(row, x, bits))).collect();
        let mut image =
            DynamicImage::from(GrayImage::from_vec(width, height, indices).ok_or(broken("it is cut off"))?);
        image.apply_orientation(self.orientation);
        Ok(image)
    }

    /// The colours, upright.
    pub fn colours(mut self) -> Result<DynamicImage, String> {
        // All the reds, then the greens and the blues.
        let palette = self.decoder.get_tag_u16_vec(Tag::ColorMap).map_err(broken)?;
        let (count, indices) = (palette.len() / 3, self.indices()?.into_luma8());
        if indices.iter().any(|&index| usize::from(index) >= count) {
            return Err(broken("its palette is too short"));
        }
        let colour = |x, y| {
            [0, 1, 2].map(|channel| (palette[channel * count + usize::from(indices[(x, y)][0])] >> 8) as u8)
        };
        Ok(RgbImage::from_fn(indices.width(), indices.height(), |x, y| colour(x, y).into()).into())
    }
}

/// The value of pixel `x` in a row that packs each into so many `bits`, the highest first.
pub(super) fn index_at(row: &[u8], x: usize, bits: usize) -> u8 {
    row[x * bits / 8] << (x * bits % 8) >> (8 - bits)
}

/// Where the low byte of the first image's photometric interpretation is.
fn photometric_byte(bytes: &[u8]) -> Option<usize> {
    let is_big_endian = bytes.starts_with(b"MM");
    let number = |at: usize, len: usize| {
        let (field, push) =
            (bytes.get(at..)?.get(..len)?, |value: usize, &byte: &u8| value << 8 | usize::from(byte));
        Some(if is_big_endian { field.iter().fold(0, push) } else { field.iter().rev().fold(0, push) })
    };
    // The bytes of an offset and of a directory's count, in TIFF and in BigTIFF.
    let (wide, count_len) = match number(2, 2).filter(|_| is_big_endian || bytes.starts_with(b"II"))? {
        42 => (4, 2),
        43 => (8, 8),
        _ => return None,
    };
    let directory = number(wide, wide)?;
    let entries =
        (0..number(directory, count_len)?).map(|entry| directory + count_len + entry * (4 + 2 * wide));
    let tag = usize::from(Tag::PhotometricInterpretation.to_u16());
    let entry =
        entries.take_while(|&entry| entry < bytes.len()).find(|&entry| number(entry, 2) == Some(tag))?;
    Some(entry + 4 + wide + usize::from(is_big_endian))
}
