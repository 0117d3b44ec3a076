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
        named(D::NAME, CLASSES, CHANNELS, "avg").assumed("model_args.output_stride", 32)
    }
}

impl<L: Layout, const CLASSES: usize, const CHANNELS: usize> Architecture
    for MobileNetV3Of<L, Const<CLASSES>, CHANNELS>
{
    fn fixed() -> Config {
        named(L::NAME, CLASSES, CHANNELS, "avg")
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
        named(&format!("vit_{size}_patch{PATCH}_{SIZE}"), CLASSES, CHANNELS, "token")
            .assumed("model_args.img_size", SIZE)
            .assumed("model_args.patch_size", PATCH)
            .assumed("model_args.embed_dim", D)
            .assumed("model_args.num_heads", HEADS)
            .assumed("model_args.depth", DEPTH)
            .assumed("model_args.mlp_ratio", 4)
            .assumed("model_args.qkv_bias", true)
            .assumed("model_args.class_token", true)
    }

    fn names() -> Names {
        Names::new()
            .rename("tokens.", "")
            .rename("self_attn.in_proj_", "attn.qkv.")
            .rename("self_attn.out_proj", "attn.proj")
            .rename("linear", "mlp.fc")
    }
}

/// timm passes `model_args` to the model's constructor, so any that is not known to change nothing is refused.
fn named(architecture: &str, classes: usize, channels: usize, pooling: &str) -> Config {
    Config::new()
        .required("architecture", architecture)
        .required("num_classes", classes)
        .assumed("global_pool", pooling)
        .closed("model_args")
        .assumed("model_args.num_classes", classes)
        .assumed("model_args.in_chans", channels)
        .assumed("model_args.global_pool", pooling)
        .assumed("model_args.drop_rate", 0)
        .assumed("model_args.drop_path_rate", 0)
}

impl Pretrained {
    /// What turns an image into the input of a timm model: a resize, a crop of the middle, and normalisation. With the
    /// feature `classifiers`, it follows transformers' `preprocessor_config.json` too.
    pub fn image_transform(&self) -> Result<Transform> {
        let config = self.config();
        #[cfg(feature = "classifiers")]
        if !super::auto::is_timm(config) && config.get::<serde_json::Value>("pretrained_cfg")?.is_none() {
            return super::auto::image_transform(self);
        }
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
