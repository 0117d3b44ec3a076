//! How Hugging Face's transformers describes and stores GPT-2, Llama and BERT.

use omega::models::{Architecture, Bert, Config, Gpt2Of, LlamaOf, Names, Pretrained, Unused};
use omega::nn::{Activate, Activation};
use omega::ops::{Rotary, RotaryScaling};
use omega::prelude::*;
use omega::{Const, Result};

/// The first name of each is the one that is saved.
const ACTIVATIONS: [(&str, Activation); 7] = [
    ("gelu", Activation::Gelu),
    ("gelu_new", Activation::GeluTanh),
    ("gelu_pytorch_tanh", Activation::GeluTanh),
    ("gelu_fast", Activation::GeluTanh),
    ("relu", Activation::Relu),
    ("silu", Activation::Silu),
    ("swish", Activation::Silu),
];

fn activation(config: &Config, key: &str, default: Activation) -> Result<Activation> {
    let Some(wanted) = config.get::<String>(key)? else { return Ok(default) };
    let known = ACTIVATIONS.iter().find(|(name, _)| *name == wanted).map(|&(_, function)| function);
    known.ok_or_else(|| config.refuse(key, format!("one of {:?}", ACTIVATIONS.map(|(name, _)| name))))
}

fn activation_name(layer: &Activate) -> Option<&'static str> {
    ACTIVATIONS.iter().find(|(_, function)| *function == layer.function).map(|&(name, _)| name)
}

/// A rate of dropout, or an epsilon.
fn fraction(config: &Config, key: &str, default: f32) -> Result<f32> {
    let value = config.get(key)?.unwrap_or(default);
    if (0.0..=1.0).contains(&value) { Ok(value) } else { Err(config.refuse(key, "from 0 to 1")) }
}

/// What holds for every family. A named axis has whatever size the weights turn out to have.
fn common<Vocab: Dim>(is_causal: bool) -> Config {
    let config = Config::new()
        .assumed("is_causal", is_causal)
        .assumed("is_encoder_decoder", false)
        .assumed("quantization_config", ())
        .assumed("transformers_weights", "model.safetensors");
    Vocab::SIZE.fixed().into_iter().fold(config, |config, size| config.required("vocab_size", size))
}

/// transformers' cache forgets what lies outside a window, in any family.
fn refuse_windows(config: &Config, context: usize) -> Result<()> {
    for key in ["sliding_window", "attention_chunk_size"] {
        if config.get::<usize>(key)?.is_some_and(|window| window < context) {
            return Err(config.refuse(key, format!("at least {context}")));
        }
    }
    Ok(())
}

impl<Vocab: Dim, const CONTEXT: usize, const D: usize, const HEADS: usize, const DEPTH: usize> Architecture
    for Gpt2Of<Vocab, CONTEXT, D, HEADS, DEPTH>
{
    fn fixed() -> Config {
        common::<Vocab>(true)
            .required("model_type", "gpt2")
            .required("n_positions", CONTEXT)
            .required("n_embd", D)
            .required("n_head", HEADS)
            .required("n_layer", DEPTH)
            // Other names for those four, which win in transformers.
            .assumed("max_position_embeddings", CONTEXT)
            .assumed("hidden_size", D)
            .assumed("num_attention_heads", HEADS)
            .assumed("num_hidden_layers", DEPTH)
            .with("n_inner", 4 * D)
            .with("scale_attn_weights", true)
            .with("scale_attn_by_inverse_layer_idx", false)
            .with("add_cross_attention", false)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let config = files.config();
        refuse_windows(config, CONTEXT)?;
        Ok(Self::options()
            .tied(config.get("tie_word_embeddings")?.unwrap_or(true))
            .activation(activation(config, "activation_function", Activation::GeluTanh)?)
            .eps(fraction(config, "layer_norm_epsilon", 1e-5)?)
            .dropout(fraction(config, "resid_pdrop", 0.1)?)
            .attention_dropout(fraction(config, "attn_pdrop", 0.1)?)
            .embedding_dropout(fraction(config, "embd_pdrop", 0.1)?))
    }

    fn settings(&self) -> Config {
        let (body, block, head) = (&self.transformer, &self.transformer.h[0], self.lm_head.weight.as_dyn());
        Config::new()
            .with("architectures", ["GPT2LMHeadModel"])
            .with("vocab_size", head.dims()[0])
            .with("tie_word_embeddings", head.is_tied_to(body.wte.weight.as_dyn()))
            .with("activation_function", activation_name(&block.mlp.act))
            .with("layer_norm_epsilon", body.ln_f.eps)
            .with("resid_pdrop", block.drop.p)
            .with("attn_pdrop", block.attn.dropout)
            .with("embd_pdrop", body.drop.p)
    }

    fn names() -> Names {
        Names::new()
            .optional_prefix("transformer.")
            .rename("in_proj_", "c_attn.")
            .rename("out_proj", "c_proj")
            .transposed(".c_")
            .derived(".attn.bias")
            .derived(".attn.masked_bias")
    }
}

/// Newer files have all of it in `rope_parameters`. Older ones have `rope_theta` and `rope_scaling`.
fn rotary(config: &Config) -> Result<Rotary> {
    const ORIGINAL: &str = "original_max_position_embeddings";
    let group = match config.get::<serde_json::Value>("rope_scaling")? {
        Some(_) => "rope_scaling",
        None => "rope_parameters",
    };
    let inside = |name: &str| format!("{group}.{name}");
    let positive = |key: &str, default: Option<f64>| {
        let value = config.get(key)?.or(default).filter(|&value| value > 0.0);
        value.ok_or_else(|| config.refuse(key, "a number above 0"))
    };
    if config.get::<f64>(&inside("partial_rotary_factor"))?.is_some_and(|share| share != 1.0) {
        return Err(config.refuse(&inside("partial_rotary_factor"), 1));
    }
    let kind =
        inside(if config.get::<String>(&inside("rope_type"))?.is_some() { "rope_type" } else { "type" });
    let scaling = match config.get::<String>(&kind)?.as_deref() {
        None | Some("default") => RotaryScaling::None,
        Some("linear") => RotaryScaling::Linear(positive(&inside("factor"), None)?),
        Some("llama3") => RotaryScaling::Llama3 {
            factor: positive(&inside("factor"), None)?,
            context: match config.get::<f64>(ORIGINAL)? {
                Some(_) => positive(ORIGINAL, None)? as usize,
                None => positive(&inside(ORIGINAL), None)? as usize,
            },
            low: positive(&inside("low_freq_factor"), None)?,
            high: positive(&inside("high_freq_factor"), None)?,
        },
        Some(_) => return Err(config.refuse(&kind, r#""default", "linear" or "llama3""#)),
    };
    let base = positive(&inside("rope_theta"), Some(positive("rope_theta", Some(10_000.0))?))?;
    Ok(Rotary::new().base(base).scaling(scaling))
}

/// In the older form, which every release of transformers reads.
fn with_rotary(config: Config, rotary: Rotary) -> Config {
    let (base, interleaved, scaling) = rotary.settings();
    assert!(!interleaved, "save: transformers' Llama has no interleaved rotary positions");
    let scaling = match scaling {
        RotaryScaling::None => serde_json::Value::Null,
        RotaryScaling::Linear(factor) => serde_json::json!({ "rope_type": "linear", "factor": factor }),
        RotaryScaling::Llama3 { factor, context, low, high } => serde_json::json!({
            "rope_type": "llama3", "factor": factor, "original_max_position_embeddings": context,
            "low_freq_factor": low, "high_freq_factor": high,
        }),
    };
    config
        .with("rope_theta", base)
        .with("rope_scaling", scaling)
        .with("rope_parameters", ())
        .with("original_max_position_embeddings", ())
}

impl<
    Vocab: Dim,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const KEY_HEADS: usize,
    const DEPTH: usize,
> Architecture for LlamaOf<Vocab, CONTEXT, D, HIDDEN, HEADS, KEY_HEADS, DEPTH>
{
    fn fixed() -> Config {
        common::<Vocab>(true)
            .required("model_type", "llama")
            .required("max_position_embeddings", CONTEXT)
            .required("hidden_size", D)
            .required("intermediate_size", HIDDEN)
            .required("num_attention_heads", HEADS)
            .required("num_hidden_layers", DEPTH)
            .with("num_key_value_heads", KEY_HEADS)
            .with("head_dim", D / HEADS)
            .with("hidden_act", "silu")
            .with("partial_rotary_factor", 1.0)
            .with("rope_interleaved", false)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let config = files.config();
        refuse_windows(config, CONTEXT)?;
        Ok(Self::options()
            .tied(config.get("tie_word_embeddings")?.unwrap_or(false))
            .rotary(rotary(config)?)
            .eps(fraction(config, "rms_norm_eps", 1e-6)?)
            .attention_bias(config.get("attention_bias")?.unwrap_or(false))
            .mlp_bias(config.get("mlp_bias")?.unwrap_or(false))
            .attention_dropout(fraction(config, "attention_dropout", 0.0)?))
    }

    fn settings(&self) -> Config {
        let (body, layer, head) = (&self.model, &self.model.layers[0], self.lm_head.weight.as_dyn());
        with_rotary(Config::new(), layer.self_attn.rotary.unwrap_or_default())
            .with("architectures", ["LlamaForCausalLM"])
            .with("vocab_size", head.dims()[0])
            .with("tie_word_embeddings", head.is_tied_to(body.embed_tokens.weight.as_dyn()))
            .with("rms_norm_eps", body.norm.eps)
            .with("attention_bias", layer.self_attn.in_proj_bias.is_some())
            .with("mlp_bias", layer.mlp.up_proj.bias.is_some())
            .with("attention_dropout", layer.self_attn.dropout)
    }

    fn names() -> Names {
        Names::new()
            .optional_prefix("model.")
            .split("in_proj_", &[("q_proj.", HEADS), ("k_proj.", KEY_HEADS), ("v_proj.", KEY_HEADS)])
            .rename("out_proj", "o_proj")
            .derived(".rotary_emb.inv_freq")
    }
}

impl<
    const VOCAB: usize,
    const CONTEXT: usize,
    const D: usize,
    const HIDDEN: usize,
    const HEADS: usize,
    const DEPTH: usize,
> Architecture for Bert<VOCAB, CONTEXT, D, HIDDEN, HEADS, DEPTH>
{
    fn fixed() -> Config {
        common::<Const<VOCAB>>(false)
            .required("model_type", "bert")
            .required("max_position_embeddings", CONTEXT)
            .required("hidden_size", D)
            .required("intermediate_size", HIDDEN)
            .required("num_attention_heads", HEADS)
            .required("num_hidden_layers", DEPTH)
            .with("type_vocab_size", 2)
            .with("position_embedding_type", "absolute")
            .with("is_decoder", false)
            .with("add_cross_attention", false)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let config = files.config();
        Ok(Self::options()
            .activation(activation(config, "hidden_act", Activation::Gelu)?)
            .eps(fraction(config, "layer_norm_eps", 1e-12)?)
            .dropout(fraction(config, "hidden_dropout_prob", 0.1)?)
            .attention_dropout(fraction(config, "attention_probs_dropout_prob", 0.1)?)
            .pooler(files.weight_names()?.iter().any(|name| name.ends_with("pooler.dense.weight"))))
    }

    fn settings(&self) -> Config {
        Config::new()
            .with("architectures", ["BertModel"])
            .with("hidden_act", activation_name(&self.layers[0].act))
            .with("layer_norm_eps", self.input_norm.eps)
            .with("hidden_dropout_prob", self.drop.p)
            .with("attention_probs_dropout_prob", self.layers[0].attention.dropout)
    }

    fn unused(&self) -> Option<&Unused> {
        Some(&self.heads)
    }

    fn keep_unused(&mut self, unused: Unused) {
        self.heads = unused;
    }

    fn names() -> Names {
        Names::new()
            .optional_prefix("bert.")
            .rename("words.", "embeddings.word_embeddings.")
            .rename("positions.", "embeddings.position_embeddings.")
            .rename("segments.", "embeddings.token_type_embeddings.")
            .rename("input_norm.", "embeddings.LayerNorm.")
            .rename("layers.", "encoder.layer.")
            .split("in_proj_", &[("self.query.", 1), ("self.key.", 1), ("self.value.", 1)])
            .rename("out_proj.", "output.dense.")
            .rename("attention_norm.", "attention.output.LayerNorm.")
            .rename(".up.", ".intermediate.dense.")
            .rename(".down.", ".output.dense.")
            .rename("output_norm.", "output.LayerNorm.")
            .rename("pooler.", "pooler.dense.")
            .formerly("LayerNorm.weight", "LayerNorm.gamma")
            .formerly("LayerNorm.bias", "LayerNorm.beta")
            .derived("embeddings.position_ids")
            // The heads of tasks.
            .ignore("cls.")
            .ignore("classifier.")
            .ignore("qa_outputs.")
    }
}
