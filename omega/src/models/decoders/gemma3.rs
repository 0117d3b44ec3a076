//! Gemma 3's text model.

use omega::Result;
use omega::models::sizes::Sizes;
use omega::models::{AnyDecoder, Config, DecoderFamily, DecoderSettings};
use omega::nn::Activation;
use omega::ops::{Rotary, RotaryScaling};
use omega::prelude::*;
use serde_json::json;

use super::checkpoint::{FULL, SLIDING, window, windows, with_windows};
use crate::models::rotary_config::{parameters, positive, rotary_in, whole, with_rotary};

/// The Gemma 3 that a `config.json` sizes.
pub type AnyGemma3 = AnyDecoder<Gemma3>;

/// Norms on both sides of each layer, GeGLU, and sliding layers with rotary positions of their own between full ones.
#[derive(Debug)]
pub struct Gemma3;

impl DecoderFamily for Gemma3 {
    const MODEL_TYPE: &str = "gemma3_text";
    const CLASS: &str = "Gemma3ForCausalLM";
    const ACTIVATION_KEY: &str = "hidden_activation";

    fn defaults() -> DecoderSettings {
        DecoderSettings {
            tied: true,
            scaled_embeddings: true,
            zero_centered_norms: true,
            output_norms: true,
            qk_norm: true,
            attention_scale: Some(1.0 / 16.0),
            activation: Activation::GeluTanh,
            rotary: Rotary::new().base(1e6),
            sliding_rotary: Some(Rotary::new()),
            ..DecoderSettings::default()
        }
    }

    fn fixed<S: Sizes>(sizes: Config) -> Config {
        sizes
            .size_or::<S::HeadWidth, dim![256]>("head_dim")
            .assumed("use_bidirectional_attention", false)
            .assumed("final_logit_softcapping", ())
            .assumed("attn_logit_softcapping", ())
    }

    fn read(config: &Config, depth: usize, settings: &mut DecoderSettings) -> Result<()> {
        settings.qkv_bias = config.get("attention_bias")?.unwrap_or(false);
        settings.out_bias = settings.qkv_bias;
        let scalar = whole(config, "query_pre_attn_scalar", Some(256))? as f64;
        settings.attention_scale = Some(scalar.sqrt().recip() as f32);
        let period = whole(config, "sliding_window_pattern", Some(6))?;
        settings.windows =
            windows(config, depth, window(config)?, |layer| !(layer + 1).is_multiple_of(period))?;

        let kinds = config.get::<serde_json::Map<_, _>>("rope_parameters")?.unwrap_or_default();
        if kinds.keys().any(|kind| kind != FULL && kind != SLIDING) {
            return Err(config.refuse("rope_parameters", format!("an object with {FULL:?} and {SLIDING:?}")));
        }
        let [full, sliding] = [FULL, SLIDING].map(|kind| format!("rope_parameters.{kind}"));
        let base = positive(config, "rope_theta", Some(1e6))?;
        settings.rotary = match config.get::<serde_json::Value>("rope_scaling")? {
            Some(_) => rotary_in(
                config,
                "rope_scaling",
                positive(config, &format!("{full}.rope_theta"), Some(base))?,
            )?,
            None => rotary_in(config, &full, base)?,
        };
        let local_base = positive(config, "rope_local_base_freq", Some(1e4))?;
        settings.sliding_rotary = Some(rotary_in(config, &sliding, local_base)?);
        Ok(())
    }

    fn write(settings: &DecoderSettings) -> Config {
        let sliding = settings.sliding_rotary.unwrap_or(settings.rotary);
        let scalar = settings.attention_scale.map(|scale| f64::from(scale).powi(-2).round() as u64);
        let first_full = settings.windows.iter().position(Option::is_none).unwrap_or(settings.windows.len());
        let config = with_windows(with_rotary(Config::new(), settings.rotary), &settings.windows)
            // transformers needs one even if no layer slides.
            .with("sliding_window", settings.windows.iter().flatten().next().unwrap_or(&4096))
            .with("sliding_window_pattern", first_full + 1)
            .with("attention_bias", settings.qkv_bias)
            .with("query_pre_attn_scalar", scalar)
            .with("rope_local_base_freq", sliding.settings().0);
        if sliding.settings().2 == RotaryScaling::None {
            return config;
        }
        // Only the newer form can scale the sliding layers' positions.
        let both = json!({ FULL: parameters(settings.rotary), SLIDING: parameters(sliding) });
        config.with("rope_scaling", ()).with("rope_parameters", both)
    }
}
