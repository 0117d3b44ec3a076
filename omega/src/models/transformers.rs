//! How Hugging Face's transformers describes and stores GPT-2, Llama and BERT.

use omega::models::sizes::{Sizes, SizesOf};
use omega::models::{
    Architecture, BertWith, Config, Gpt2With, LanguageModel, LlamaWith, Names, Pretrained, Unused,
};
use omega::nn::{Activate, Activation, PerHead};
use omega::prelude::*;
use omega::{Over, Result};

use super::rotary_config::{rotary, with_rotary};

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

pub(super) fn activation(config: &Config, key: &str, default: Activation) -> Result<Activation> {
    let Some(wanted) = config.get::<String>(key)? else { return Ok(default) };
    let known = ACTIVATIONS.iter().find(|(name, _)| *name == wanted).map(|&(_, function)| function);
    known.ok_or_else(|| config.refuse(key, format!("one of {:?}", ACTIVATIONS.map(|(name, _)| name))))
}

fn activation_name(layer: &Activate) -> Option<&'static str> {
    name_of(layer.function)
}

pub(super) fn name_of(activation: Activation) -> Option<&'static str> {
    ACTIVATIONS.iter().find(|(_, function)| *function == activation).map(|&(name, _)| name)
}

/// A rate of dropout, or an epsilon.
pub(super) fn fraction(config: &Config, key: &str, default: f32) -> Result<f32> {
    let value = config.get(key)?.unwrap_or(default);
    if (0.0..=1.0).contains(&value) { Ok(value) } else { Err(config.refuse(key, "from 0 to 1")) }
}

/// What holds for every family.
pub(super) fn common<Vocab: Dim>(model_type: &str, is_causal: bool) -> Config {
    Config::new()
        .required("model_type", model_type)
        .size::<Vocab>("vocab_size")
        .assumed("is_causal", is_causal)
        .assumed("is_encoder_decoder", false)
        .assumed("quantization_config", ())
        .assumed("transformers_weights", "model.safetensors")
}

/// [`common`] with the sizes, under the names that most families give them.
pub(super) fn with_usual_sizes<Context: Dim, S: Sizes>(common: Config) -> Config {
    common
        .size::<Context>("max_position_embeddings")
        .size::<S::Width>("hidden_size")
        .size::<S::Hidden>("intermediate_size")
        .size::<S::Heads>("num_attention_heads")
        .size::<S::Depth>("num_hidden_layers")
}

/// transformers' cache forgets what lies outside a window, in any family.
fn refuse_windows(config: &Config, context_key: &str) -> Result<()> {
    let context = config.get(context_key)?.unwrap_or(usize::MAX);
    for key in ["sliding_window", "attention_chunk_size"] {
        if config.get::<usize>(key)?.is_some_and(|window| window < context) {
            return Err(config.refuse(key, format!("at least {context}")));
        }
    }
    Ok(())
}

/// Blocks cost memory before their weights are looked for, so a depth that the files cannot hold is refused first.
pub(super) fn refuse_excess_depth(files: &Pretrained, key: &str) -> Result<()> {
    let tensors = files.weight_names()?.len();
    match files.config().get::<usize>(key)? {
        Some(depth) if depth > tensors => {
            Err(files.config().refuse(key, format!("less than the number of tensors, {tensors},")))
        }
        _ => Ok(()),
    }
}

impl<Vocab: Dim, Context: Dim, Width: Dim, Hidden: Dim, Heads: Dim, Depth: Dim> Architecture
    for Gpt2With<Vocab, Context, SizesOf<Width, Hidden, Heads, Depth>>
{
    fn fixed() -> Config {
        common::<Vocab>("gpt2", true)
            .size::<Context>("n_positions")
            .size::<Width>("n_embd")
            .size::<Heads>("n_head")
            .size::<Depth>("n_layer")
            // Other names for those four, which win in transformers.
            .size_or::<Context, Context>("max_position_embeddings")
            .size_or::<Width, Width>("hidden_size")
            .size_or::<Heads, Heads>("num_attention_heads")
            .size_or::<Depth, Depth>("num_hidden_layers")
            .size_or::<Hidden, dim![4 * Width]>("n_inner")
            .with("scale_attn_weights", true)
            .with("scale_attn_by_inverse_layer_idx", false)
            .with("add_cross_attention", false)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let config = files.config();
        refuse_windows(config, "n_positions")?;
        refuse_excess_depth(files, "n_layer")?;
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
            .with("n_positions", self.context())
            .with("n_embd", head.dims()[1])
            .with("n_inner", block.mlp.c_fc.weight.as_dyn().dims()[0])
            .with("n_head", block.attn.heads())
            .with("n_layer", body.h.len())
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

impl<Vocab: Dim, Context: Dim, S: Sizes> Architecture for LlamaWith<Vocab, Context, S> {
    fn fixed() -> Config {
        with_usual_sizes::<Context, S>(common::<Vocab>("llama", true))
            .size_or::<S::KeyHeads, S::Heads>("num_key_value_heads")
            .size_or::<S::HeadWidth, Over<S::Width, S::Heads>>("head_dim")
            .with("hidden_act", "silu")
            .with("partial_rotary_factor", 1.0)
            .with("rope_interleaved", false)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let config = files.config();
        refuse_windows(config, "max_position_embeddings")?;
        refuse_excess_depth(files, "num_hidden_layers")?;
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
        let positions = layer.self_attn.rotary.unwrap_or_default();
        let config = with_rotary(Config::new(), positions)
            .with("architectures", ["LlamaForCausalLM"])
            .with("max_position_embeddings", self.context)
            .with("hidden_size", head.dims()[1])
            .with("intermediate_size", layer.mlp.up_proj.weight.as_dyn().dims()[0])
            .with("num_attention_heads", layer.self_attn.heads())
            .with("num_key_value_heads", layer.self_attn.key_heads())
            .with("head_dim", layer.self_attn.head_width())
            .with("num_hidden_layers", body.layers.len())
            .with("vocab_size", head.dims()[0])
            .with("tie_word_embeddings", head.is_tied_to(body.embed_tokens.weight.as_dyn()))
            .with("rms_norm_eps", body.norm.eps)
            .with("attention_bias", layer.self_attn.in_proj_bias.is_some())
            .with("mlp_bias", layer.mlp.up_proj.bias.is_some())
            .with("attention_dropout", layer.self_attn.dropout);
        let is_described = rotary(&config).is_ok_and(|again| again == positions);
        assert!(is_described, "save: the `config.json` of llama cannot describe {positions:?}");
        config
    }

    fn own_names(&self) -> Names {
        llama_names(&self.model.layers[0].self_attn)
    }
}

pub(super) fn llama_names<Width: Dim, Heads: Dim, KeyHeads: Dim, HeadWidth: PerHead<Heads>>(
    attention: &MultiheadAttentionWith<Width, Heads, KeyHeads, HeadWidth>,
) -> Names {
    let (heads, key_heads) = (attention.heads(), attention.key_heads());
    Names::new()
        .optional_prefix("model.")
        .split("in_proj_", &[("q_proj.", heads), ("k_proj.", key_heads), ("v_proj.", key_heads)])
        .rename("out_proj", "o_proj")
        .derived(".rotary_emb.inv_freq")
}

impl<Vocab: Dim, Context: Dim, Width: Dim, Hidden: Dim, Heads: Dim, Depth: Dim, Segments: Dim> Architecture
    for BertWith<Vocab, Context, SizesOf<Width, Hidden, Heads, Depth>, Segments>
{
    fn fixed() -> Config {
        with_usual_sizes::<Context, SizesOf<Width, Hidden, Heads, Depth>>(common::<Vocab>("bert", false))
            .size_or::<Segments, dim![2]>("type_vocab_size")
            .with("position_embedding_type", "absolute")
            .with("is_decoder", false)
            .with("add_cross_attention", false)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let config = files.config();
        refuse_excess_depth(files, "num_hidden_layers")?;
        Ok(Self::options()
            .activation(activation(config, "hidden_act", Activation::Gelu)?)
            .eps(fraction(config, "layer_norm_eps", 1e-12)?)
            .dropout(fraction(config, "hidden_dropout_prob", 0.1)?)
            .attention_dropout(fraction(config, "attention_probs_dropout_prob", 0.1)?)
            .pooler(files.weight_names()?.iter().any(|name| name.ends_with("pooler.dense.weight"))))
    }

    fn settings(&self) -> Config {
        let (words, layer) = (self.words.weight.as_dyn().dims(), &self.layers[0]);
        Config::new()
            .with("architectures", ["BertModel"])
            .with("vocab_size", words[0])
            .with("max_position_embeddings", self.positions.weight.as_dyn().dims()[0])
            .with("type_vocab_size", self.segments.weight.as_dyn().dims()[0])
            .with("hidden_size", words[1])
            .with("intermediate_size", layer.up.weight.as_dyn().dims()[0])
            .with("num_attention_heads", layer.attention.heads())
            .with("num_hidden_layers", self.layers.len())
            .with("hidden_act", activation_name(&layer.act))
            .with("layer_norm_eps", self.input_norm.eps)
            .with("hidden_dropout_prob", self.drop.p)
            .with("attention_probs_dropout_prob", layer.attention.dropout)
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
