//! Checkpoints in timm's form: their settings, and the preprocessing that their weights were tested with.

use super::Vit;
use super::mobilenet::{Layout, MobileNetV3Of};
use super::resnet::{Depth, ResNetOf};
use crate::Result;
use crate::data::image::{MAX_PIXELS, Transform};
use crate::models::{Architecture, Config, Names, Pretrained};
use crate::prelude::*;

impl<D: Depth, const CLASSES: usize, const CHANNELS: usize> Architecture
    for ResNetOf<D, Const<CLASSES>, CHANNELS>
{
    fn fixed() -> Config {
        named(D::NAME, CLASSES)
    }
}

impl<L: Layout, const CLASSES: usize, const CHANNELS: usize> Architecture
    for MobileNetV3Of<L, Const<CLASSES>, CHANNELS>
{
    fn fixed() -> Config {
        named(L::NAME, CLASSES)
    }
}

impl<
    const CLASSES: usize,
    const CHANNELS: usize,
    const SIZE: usize,
    const PATCH: usize,
    const D: usize,
    const HEADS: usize,
    const DEPTH: usize,
> Architecture for Vit<CLASSES, CHANNELS, SIZE, PATCH, D, HEADS, DEPTH>
{
    /// Only the name tells the number of heads, so sizes that timm has no word for are spelt out in it.
    fn fixed() -> Config {
        let size = match (D, HEADS, DEPTH) {
            (192, 3, 12) => "tiny".into(),
            (384, 6, 12) => "small".into(),
            (768, 12, 12) => "base".into(),
            (1024, 16, 24) => "large".into(),
            _ => format!("width{D}_heads{HEADS}_depth{DEPTH}"),
        };
        named(&format!("vit_{size}_patch{PATCH}_{SIZE}"), CLASSES)
    }

    fn names() -> Names {
        Names::new()
            .rename("tokens.", "")
            .rename("self_attn.in_proj_", "attn.qkv.")
            .rename("self_attn.out_proj", "attn.proj")
            .rename("linear", "mlp.fc")
    }
}

fn named(architecture: &str, classes: usize) -> Config {
    Config::new().required("architecture", architecture).required("num_classes", classes)
}

impl Pretrained {
    /// What turns a picture into the input of a timm model: a resize, a crop of the middle, and normalisation.
    pub fn image_transform(&self) -> Result<Transform> {
        let config = self.config();
        let key = |name: &str| format!("pretrained_cfg.{name}");
        let refuse = |name: &str, possible: &str| Err(config.refuse(&key(name), possible));

        let side = match config.get::<[usize; 3]>(&key("input_size"))? {
            Some([_, height, width]) if height == width && (1..=MAX_PIXELS.isqrt()).contains(&width) => width,
            _ => return refuse("input_size", "[channels, side, side]"),
        };
        let kept_share = config.get::<f64>(&key("crop_pct"))?.unwrap_or(0.875);
        let shorter_side = (side as f64 / kept_share) as usize;
        if !(1..=MAX_PIXELS.isqrt()).contains(&shorter_side) {
            return refuse("crop_pct", "the share of the side that is kept");
        }
        if config.get::<String>(&key("crop_mode"))?.is_some_and(|mode| mode != "center") {
            return refuse("crop_mode", "\"center\"");
        }
        let resizer = match config.get::<String>(&key("interpolation"))?.as_deref() {
            None | Some("bicubic") => Transform::new().bicubic(),
            Some("bilinear") => Transform::new(),
            Some(_) => return refuse("interpolation", "\"bicubic\" or \"bilinear\""),
        };
        let Some(means) = config.get::<Vec<f32>>(&key("mean"))?.filter(|means| !means.is_empty()) else {
            return refuse("mean", "a number for each channel");
        };
        let deviations = config.get::<Vec<f32>>(&key("std"))?.unwrap_or_default();
        if deviations.len() != means.len() || deviations.iter().any(|&deviation| deviation <= 0.0) {
            return refuse("std", "a positive number for each mean");
        }
        Ok(resizer.resize_shorter(shorter_side).center_crop(side, side).normalize(&means, &deviations))
    }
}
