//! How transformers describes and stores a decoder, in what all the families share.

use omega::Result;
use omega::models::sizes::Sizes;
use omega::models::{Architecture, Config, DecoderSettings, DecoderWith, Names, Pretrained};
use omega::prelude::*;

use crate::models::transformers::{
    activation, common, fraction, llama_names, name_of, refuse_excess_depth, with_usual_sizes,
};

/// The two kinds of layer, as `layer_types` names them.
pub(super) const FULL: &str = "full_attention";
pub(super) const SLIDING: &str = "sliding_attention";

/// A family of [`DecoderWith`]: how its `config.json` gives the settings.
pub trait DecoderFamily: 'static {
    /// Its `model_type`.
    const MODEL_TYPE: &str;
    /// Its class in transformers.
    const CLASS: &str;
    /// The key of the feed-forward layer's function.
    const ACTIVATION_KEY: &str = "hidden_act";

    /// The settings that a file does not change.
    fn defaults() -> DecoderSettings;

    /// Adds the head width to the other sizes, and anything else for [`Architecture::fixed`].
    fn fixed<S: Sizes>(sizes: Config) -> Config;

    /// Follows the keys that are the family's own, such as those of rotary positions and windows.
    fn read(config: &Config, depth: usize, settings: &mut DecoderSettings) -> Result<()>;

    /// Gives those keys for saving. There is a window, or `None`, for each layer.
    fn write(settings: &DecoderSettings) -> Config;
}

fn read<F: DecoderFamily>(config: &Config) -> Result<DecoderSettings> {
    let mut settings = F::defaults();
    settings.tied = config.get("tie_word_embeddings")?.unwrap_or(settings.tied);
    settings.eps = fraction(config, "rms_norm_eps", settings.eps)?;
    settings.attention_dropout = fraction(config, "attention_dropout", settings.attention_dropout)?;
    settings.activation = activation(config, F::ACTIVATION_KEY, settings.activation)?;
    F::read(config, config.get("num_hidden_layers")?.unwrap_or(0), &mut settings)?;
    Ok(settings)
}

/// `sliding_window`, which may be null to say that there is none.
pub(super) fn window(config: &Config) -> Result<Option<usize>> {
    match config.get("sliding_window")? {
        Some(0) => Err(config.refuse("sliding_window", "above 0")),
        None if !config.has("sliding_window") => Ok(Some(4096)),
        given => Ok(given),
    }
}

/// Each layer's window, by `layer_types`. Older files have none, and `slides` then says which layers have one.
pub(super) fn windows(
    config: &Config,
    depth: usize,
    window: Option<usize>,
    slides: impl Fn(usize) -> bool,
) -> Result<Vec<Option<usize>>> {
    let Some(kinds) = config.get::<Vec<String>>("layer_types")? else {
        return Ok((0..depth).map(|layer| window.filter(|_| slides(layer))).collect());
    };
    let of_kind = |kind: &String| match kind.as_str() {
        FULL => Some(None),
        SLIDING => window.map(Some),
        _ => None,
    };
    let windows = kinds.iter().map(of_kind).collect::<Option<Vec<_>>>();
    windows.filter(|windows| windows.len() == depth).ok_or_else(|| {
        let possible = format!("{FULL:?}, or {SLIDING:?} with a window in use, for each of {depth} layers");
        config.refuse("layer_types", possible)
    })
}

pub(super) fn with_windows(config: Config, windows: &[Option<usize>]) -> Config {
    let kinds: Vec<_> = windows.iter().map(|window| if window.is_some() { SLIDING } else { FULL }).collect();
    config.with("layer_types", kinds).required("sliding_window", windows.iter().flatten().next())
}

impl<F: DecoderFamily, Vocab: Dim, Context: Dim, S: Sizes> DecoderWith<F, Vocab, Context, S> {
    /// The settings that it was built with, and what has been changed in its layers since.
    fn current_settings(&self) -> DecoderSettings {
        let (body, mut settings) = (&self.model, self.model.built_with.clone());
        settings.tied = self.lm_head.weight.as_dyn().is_tied_to(body.embed_tokens.weight.as_dyn());
        settings.eps = body.norm.eps;
        settings.windows = body.layers.iter().map(|layer| layer.self_attn.sliding_window).collect();
        for layer in &body.layers {
            let attention = &layer.self_attn;
            let own = attention.sliding_window.and(settings.sliding_rotary.as_mut());
            *own.unwrap_or(&mut settings.rotary) = attention.rotary.unwrap_or_default();
            (settings.attention_scale, settings.attention_dropout) = (attention.scale, attention.dropout);
            settings.activation = layer.mlp.activation;
        }
        settings
    }
}

impl<F: DecoderFamily, Vocab: Dim, Context: Dim, S: Sizes> Architecture
    for DecoderWith<F, Vocab, Context, S>
{
    fn fixed() -> Config {
        F::fixed::<S>(
            with_usual_sizes::<Context, S>(common::<Vocab>(F::MODEL_TYPE, true))
                .size_or::<S::KeyHeads, S::Heads>("num_key_value_heads")
                .assumed("partial_rotary_factor", 1.0)
                .assumed("attention_chunk_size", ())
                .closed("per_layer_config"),
        )
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        refuse_excess_depth(files, "num_hidden_layers")?;
        Ok(Self::options().settings(read::<F>(files.config())?))
    }

    fn settings(&self) -> Config {
        let (settings, layer, head) =
            (self.current_settings(), &self.model.layers[0], self.lm_head.weight.as_dyn().dims());
        let config = F::write(&settings)
            .with("architectures", [F::CLASS])
            .with("max_position_embeddings", self.context)
            .with("vocab_size", head[0])
            .with("hidden_size", head[1])
            .with("intermediate_size", layer.mlp.up_proj.weight.as_dyn().dims()[0])
            .with("num_attention_heads", layer.self_attn.heads())
            .with("num_key_value_heads", layer.self_attn.key_heads())
            .with("head_dim", layer.self_attn.head_width())
            .with("num_hidden_layers", self.model.layers.len())
            .with("tie_word_embeddings", settings.tied)
            .with("rms_norm_eps", settings.eps)
            .with("attention_dropout", settings.attention_dropout)
            .with(F::ACTIVATION_KEY, name_of(settings.activation));
        // Otherwise the files would load as another model than this one.
        assert!(
            read::<F>(&config).is_ok_and(|again| again == settings),
            "save: the `config.json` of {} cannot describe {settings:?}",
            F::MODEL_TYPE
        );
        config
    }

    fn own_names(&self) -> Names {
        let names = llama_names(&self.model.layers[0].self_attn).rename("attention_norm", "input_layernorm");
        match self.model.built_with.output_norms {
            true => names
                .rename("attention_output_norm", "post_attention_layernorm")
                .rename("mlp_norm", "pre_feedforward_layernorm")
                .rename("mlp_output_norm", "post_feedforward_layernorm"),
            false => names.rename("mlp_norm", "post_attention_layernorm"),
        }
    }
}
