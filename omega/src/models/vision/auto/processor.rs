//! The preprocessing in transformers' `preprocessor_config.json`.

use omega::Result;
use omega::data::image::{MAX_PIXELS, Transform};
use omega::models::{Config, Pretrained};
use serde_json::Value;

/// From this side on, ConvNeXt's processor resizes to a square and crops nothing.
const UNCROPPED: usize = 384;

pub(in crate::models::vision) fn image_transform(files: &Pretrained) -> Result<Transform> {
    const FILE: &str = "preprocessor_config.json";
    if files.file(FILE)?.is_none() {
        return Err(files.config().refuse("pretrained_cfg", format!("needed where there is no {FILE}")));
    }
    let config = files.other_config(FILE)?;
    let key = if config.get::<String>("image_processor_type")?.is_some() {
        "image_processor_type"
    } else {
        "feature_extractor_type"
    };
    let crops = match (config.get::<String>(key)?, files.config().get::<String>("model_type")?.as_deref()) {
        (Some(class), _) if class.starts_with("ConvNext") => true,
        (Some(class), _) if class.starts_with("ViTImageProcessor") || class == "ViTFeatureExtractor" => false,
        (None, Some("resnet")) => true,
        (None, Some("vit")) => false,
        _ => return Err(config.refuse(key, r#""ConvNextImageProcessor" or "ViTImageProcessor""#)),
    };
    if config.get("do_center_crop")? == Some(true) {
        return Err(config.refuse("do_center_crop", false));
    }
    // These are Pillow's numbers for its filters.
    let mut transform = match config.get("resample")?.unwrap_or(if crops { 3 } else { 2 }) {
        2 => Transform::new(),
        3 => Transform::new().bicubic(),
        _ => return Err(config.refuse("resample", "2 or 3")),
    };
    if config.get("do_resize")? != Some(false) {
        transform = match crops {
            true => cropped(transform, &config)?,
            false => transform.resize(side(&config, "height", 224)?, side(&config, "width", 224)?),
        };
    }
    normalized(transform, &config)
}

/// Older files have one number as their `size`.
fn side(config: &Config, name: &str, default: usize) -> Result<usize> {
    let side = match config.get::<Value>("size")? {
        None => Some(default),
        Some(Value::Object(_)) => config.get(&format!("size.{name}"))?,
        Some(_) => config.get("size")?,
    };
    side.filter(|side| (1..=MAX_PIXELS.isqrt()).contains(side))
        .ok_or_else(|| config.refuse("size", format!("a number of pixels, or has one as `{name}`,")))
}

fn cropped(transform: Transform, config: &Config) -> Result<Transform> {
    let side = side(config, "shortest_edge", UNCROPPED)?;
    if side >= UNCROPPED {
        return Ok(transform.resize(side, side));
    }
    let shorter = (side as f64 / config.get::<f64>("crop_pct")?.unwrap_or(0.875)) as usize;
    if !(side..=MAX_PIXELS.isqrt()).contains(&shorter) {
        return Err(config.refuse("crop_pct", "the share of the side that is kept"));
    }
    Ok(transform.resize_shorter(shorter).center_crop_floor(side, side))
}

fn normalized(transform: Transform, config: &Config) -> Result<Transform> {
    let factor = match config.get("do_rescale")? {
        Some(false) => 1.0,
        _ => config.get::<f64>("rescale_factor")?.unwrap_or(1.0 / 255.0),
    };
    if factor <= 0.0 {
        return Err(config.refuse("rescale_factor", "above 0"));
    }
    let is_on = config.get("do_normalize")? != Some(false);
    // A transform has divided by 255 already, so any other factor goes into the means and the deviations.
    let read = |key, neutral: f64| -> Result<Vec<f32>> {
        let values = match config.get::<Value>(key)? {
            _ if !is_on => vec![neutral],
            Some(Value::Array(_)) => config.get(key)?.unwrap_or_default(),
            _ => vec![config.get(key)?.unwrap_or(0.5)],
        };
        Ok(values.into_iter().map(|value| (value / (255.0 * factor)) as f32).collect())
    };
    let (means, deviations) = (read("image_mean", 0.0)?, read("image_std", 1.0)?);
    if means.is_empty()
        || deviations.len() != means.len()
        || deviations.iter().any(|&deviation| deviation <= 0.0)
    {
        return Err(config.refuse("image_std", "a positive number for each mean"));
    }
    Ok(transform.normalize(&means, &deviations))
}
