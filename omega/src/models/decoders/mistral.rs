//! Mistral.

use omega::models::sizes::Sizes;
use omega::models::{AnyDecoder, Config, DecoderFamily, DecoderSettings};
use omega::{Over, Result};

use super::checkpoint::{window, windows, with_windows};
use crate::models::rotary_config::{rotary, with_rotary};

/// The Mistral that a `config.json` sizes.
pub type AnyMistral = AnyDecoder<Mistral>;

/// Llama with a sliding window.
#[derive(Debug)]
pub struct Mistral;

impl DecoderFamily for Mistral {
    const MODEL_TYPE: &str = "mistral";
    const CLASS: &str = "MistralForCausalLM";

    fn defaults() -> DecoderSettings {
        DecoderSettings::default()
    }

    fn fixed<S: Sizes>(sizes: Config) -> Config {
        sizes.size_or::<S::HeadWidth, Over<S::Width, S::Heads>>("head_dim")
    }

    fn read(config: &Config, depth: usize, settings: &mut DecoderSettings) -> Result<()> {
        settings.windows = windows(config, depth, window(config)?, |_| true)?;
        settings.rotary = rotary(config)?;
        Ok(())
    }

    fn write(settings: &DecoderSettings) -> Config {
        let config = with_windows(with_rotary(Config::new(), settings.rotary), &settings.windows);
        // transformers takes a file with `layer_types` for a Ministral, so only one that needs them has them.
        let is_uniform = settings.windows.iter().all(|&window| window == settings.windows[0]);
        if is_uniform { config.with("layer_types", ()) } else { config }
    }
}
