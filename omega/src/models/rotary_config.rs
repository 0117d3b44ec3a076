//! Rotary positions as a `config.json` describes them.

use omega::Result;
use omega::models::Config;
use omega::ops::{Rotary, RotaryScaling};
use serde_json::{Value, json};

const ORIGINAL: &str = "original_max_position_embeddings";
const KINDS: &str = r#""default", "linear", "dynamic", "llama3" or "yarn""#;

pub(super) fn positive(config: &Config, key: &str, default: Option<f64>) -> Result<f64> {
    let value = config.get(key)?.or(default).filter(|&value| value > 0.0);
    value.ok_or_else(|| config.refuse(key, "a number above 0"))
}

pub(super) fn whole(config: &Config, key: &str, default: Option<usize>) -> Result<usize> {
    let value = positive(config, key, default.map(|default| default as f64))?;
    let whole = value as u32;
    if f64::from(whole) == value { Ok(whole as usize) } else { Err(config.refuse(key, "a whole number")) }
}

/// Newer files have all of it in `rope_parameters`. Older ones have `rope_theta` and `rope_scaling`.
pub(super) fn rotary(config: &Config) -> Result<Rotary> {
    let is_older =
        config.get::<serde_json::Map<_, _>>("rope_scaling")?.is_some_and(|group| !group.is_empty());
    let group = if is_older { "rope_scaling" } else { "rope_parameters" };
    rotary_in(config, group, positive(config, "rope_theta", Some(10_000.0))?)
}

/// What the object `group` describes. `base` serves unless it has its own.
pub(super) fn rotary_in(config: &Config, group: &str, base: f64) -> Result<Rotary> {
    let inside = |name: &str| format!("{group}.{name}");
    let number = |name: &str, default: Option<f64>| positive(config, &inside(name), default);
    let entries = config.get::<serde_json::Map<_, _>>(group)?.unwrap_or_default();
    if entries.values().any(Value::is_object) {
        return Err(config.refuse(group, "the same for every layer"));
    }
    if config.get::<f64>(&inside("partial_rotary_factor"))?.is_some_and(|share| share != 1.0) {
        return Err(config.refuse(&inside("partial_rotary_factor"), 1));
    }
    let context = || whole(config, "max_position_embeddings", None);
    let original = || match config.get::<f64>(ORIGINAL)? {
        Some(_) => whole(config, ORIGINAL, None),
        None => whole(config, &inside(ORIGINAL), Some(context()?)),
    };
    let has = |name: &str| entries.get(name).is_some_and(|value| !value.is_null());
    let kind = inside(if has("type") && !has("rope_type") { "type" } else { "rope_type" });
    let scaling = match config.get::<String>(&kind)?.as_deref() {
        None if has("factor") => return Err(config.refuse(&kind, KINDS)),
        None | Some("default") => RotaryScaling::None,
        Some("linear") => RotaryScaling::Linear(number("factor", None)?),
        Some("dynamic") => RotaryScaling::Dynamic { factor: number("factor", None)?, context: context()? },
        Some("llama3") => RotaryScaling::Llama3 {
            factor: number("factor", None)?,
            context: original()?,
            low: number("low_freq_factor", None)?,
            high: number("high_freq_factor", None)?,
        },
        Some("yarn") => {
            let factor = number("factor", Some(context()? as f64 / original()? as f64))?;
            let gain = |weight: f64| 1.0 + 0.1 * weight * factor.max(1.0).ln();
            let weight =
                |name| Ok::<_, omega::Error>(config.get(&inside(name))?.filter(|&weight| weight != 0.0));
            let usual = match (weight("mscale")?, weight("mscale_all_dim")?) {
                (Some(own), Some(all)) => gain(own) / gain(all),
                _ => gain(1.0),
            };
            RotaryScaling::Yarn {
                factor,
                context: original()?,
                low: number("beta_slow", Some(1.0))?,
                high: number("beta_fast", Some(32.0))?,
                truncate: config.get(&inside("truncate"))?.unwrap_or(true),
                attention_factor: number("attention_factor", Some(usual))?,
            }
        }
        Some(_) => return Err(config.refuse(&kind, KINDS)),
    };
    Ok(Rotary::new().base(number("rope_theta", Some(base))?).scaling(scaling))
}

/// In the newer form, as `rope_parameters`.
pub(super) fn parameters(rotary: Rotary) -> Value {
    let (base, interleaved, scaling) = rotary.settings();
    assert!(!interleaved, "save: transformers has no interleaved rotary positions in this family");
    let mut group = match scaling {
        RotaryScaling::None => json!({ "rope_type": "default" }),
        RotaryScaling::Linear(factor) => json!({ "rope_type": "linear", "factor": factor }),
        RotaryScaling::Dynamic { factor, .. } => json!({ "rope_type": "dynamic", "factor": factor }),
        RotaryScaling::Llama3 { factor, context, low, high } => json!({
            "rope_type": "llama3", "factor": factor, ORIGINAL: context,
            "low_freq_factor": low, "high_freq_factor": high,
        }),
        RotaryScaling::Yarn { factor, context, low, high, truncate, attention_factor } => json!({
            "rope_type": "yarn", "factor": factor, ORIGINAL: context, "beta_slow": low, "beta_fast": high,
            "truncate": truncate, "attention_factor": attention_factor,
        }),
    };
    group["rope_theta"] = base.into();
    group
}

/// In the older form, which every release of transformers reads.
pub(super) fn with_rotary(config: Config, rotary: Rotary) -> Config {
    let mut group = parameters(rotary);
    let base = group.as_object_mut().and_then(|entries| entries.remove("rope_theta"));
    config
        .with("rope_theta", base)
        .with("rope_scaling", (group["rope_type"] != "default").then_some(&group))
        .with("rope_parameters", ())
        .with(ORIGINAL, ())
}
