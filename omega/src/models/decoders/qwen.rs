//! Qwen2, which Qwen2.5 also is, and Qwen3.

use omega::models::sizes::Sizes;
use omega::models::{AnyDecoder, Config, DecoderFamily, DecoderSettings};
use omega::prelude::*;
use omega::{Over, Result};

use super::checkpoint::{window, windows, with_windows};
use crate::models::rotary_config::{rotary, with_rotary};

/// The Qwen2 that a `config.json` sizes.
pub type AnyQwen2 = AnyDecoder<Qwen2>;
/// The Qwen3 that a `config.json` sizes.
pub type AnyQwen3 = AnyDecoder<Qwen3>;

/// Llama with a bias on queries, keys and values. Its later layers may have a sliding window.
#[derive(Debug)]
pub struct Qwen2;

impl DecoderFamily for Qwen2 {
    const MODEL_TYPE: &str = "qwen2";
    const CLASS: &str = "Qwen2ForCausalLM";

    fn defaults() -> DecoderSettings {
        DecoderSettings { qkv_bias: true, ..DecoderSettings::default() }
    }

    fn fixed<S: Sizes>(sizes: Config) -> Config {
        sizes.size_or::<S::HeadWidth, Over<S::Width, S::Heads>>("head_dim")
    }

    fn read(config: &Config, depth: usize, settings: &mut DecoderSettings) -> Result<()> {
        let window = if config.get("use_sliding_window")? == Some(true) { window(config)? } else { None };
        let full_layers = config.get("max_window_layers")?.unwrap_or(28);
        settings.windows = windows(config, depth, window, |layer| layer >= full_layers)?;
        settings.rotary = rotary(config)?;
        Ok(())
    }

    fn write(settings: &DecoderSettings) -> Config {
        let full_layers = settings.windows.iter().take_while(|window| window.is_none()).count();
        with_windows(with_rotary(Config::new(), settings.rotary), &settings.windows)
            .with("use_sliding_window", full_layers < settings.windows.len())
            .with("max_window_layers", full_layers)
    }
}

/// [`Qwen2`] with a norm on each head's queries and keys, in place of the bias.
#[derive(Debug)]
pub struct Qwen3;

impl DecoderFamily for Qwen3 {
    const MODEL_TYPE: &str = "qwen3";
    const CLASS: &str = "Qwen3ForCausalLM";

    fn defaults() -> DecoderSettings {
        DecoderSettings { qk_norm: true, ..DecoderSettings::default() }
    }

    fn fixed<S: Sizes>(sizes: Config) -> Config {
        sizes.size_or::<S::HeadWidth, dim![128]>("head_dim")
    }

    fn read(config: &Config, depth: usize, settings: &mut DecoderSettings) -> Result<()> {
        settings.qkv_bias = config.get("attention_bias")?.unwrap_or(false);
        settings.out_bias = settings.qkv_bias;
        Qwen2::read(config, depth, settings)
    }

    fn write(settings: &DecoderSettings) -> Config {
        Qwen2::write(settings).with("attention_bias", settings.qkv_bias)
    }
}
