//! From GGUF's metadata to the settings of a `config.json`.

use std::f64::consts::TAU;

use serde_json::{Map, Value, json};

use super::header::Header;
use super::vocabulary;
use crate::io::source::Entry;
use crate::models::Config;
use crate::{DType, Result};

/// GGUF and transformers have the same names for these. Mistral's files say `llama`.
const FAMILIES: [&str; 3] = ["llama", "qwen2", "qwen3"];

const SIZES: [(&str, &str); 5] = [
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("block_count", "num_hidden_layers"),
    ("attention.head_count", "num_attention_heads"),
];

/// Far more than any model has, and small enough for their products not to overflow.
const LARGEST_SIZE: u32 = 1 << 24;

/// The settings under an architecture's name.
pub(super) struct Family<'a> {
    header: &'a Header,
    name: &'a str,
    head_width: u32,
}

impl<'a> Family<'a> {
    pub fn of(header: &'a Header) -> Result<Self> {
        if header.whole("split.count")? > Some(1) {
            return Err(
                header.error("this is one part of a split file; join them with `llama-gguf-split --merge`")
            );
        }
        let name =
            header.text("general.architecture")?.ok_or_else(|| header.lacks("general.architecture"))?;
        if !FAMILIES.contains(&name) {
            return Err(header.error(&format!(
                "its architecture is `{name:.64}`, but omega reads {FAMILIES:?} from GGUF"
            )));
        }
        let family = Self { header, name, head_width: 0 };
        let usual = family.size("embedding_length", None)? / family.size("attention.head_count", None)?;
        Ok(Self { head_width: family.size("attention.key_length", Some(usual))?, ..family })
    }

    fn key(&self, key: &str) -> String {
        format!("{}.{key}", self.name)
    }

    fn size(&self, key: &str, default: Option<u32>) -> Result<u32> {
        let key = self.key(key);
        match self.header.whole(&key)?.or(default).ok_or_else(|| self.header.lacks(&key))? {
            size @ 1..=LARGEST_SIZE => Ok(size),
            size => Err(self.header.error(&format!("`{key}` is {size}, and not from 1 to {LARGEST_SIZE}"))),
        }
    }

    fn number(&self, key: &str) -> Result<Option<f64>> {
        self.header.number(&self.key(key))
    }

    /// Refuses a setting that would change the result, unless it is absent or `wanted`.
    fn assume(&self, key: &str, wanted: f64) -> Result<()> {
        match self.number(key)?.filter(|&found| found != wanted) {
            Some(found) => Err(self
                .header
                .error(&format!("`{}` is {found}, but omega can only follow {wanted}", self.key(key)))),
            None => Ok(()),
        }
    }

    /// The width of a head, if the tensor's rows are interleaved within each.
    pub fn interleaved_width(&self, tensor: &str) -> Option<usize> {
        let is_rotated = tensor.contains(".attn_q.") || tensor.contains(".attn_k.");
        (self.name == "llama" && is_rotated).then_some(self.head_width as usize)
    }

    /// It takes out of `entries` what turns out to be a setting.
    pub fn config(&self, entries: &mut Vec<Entry>) -> Result<Config> {
        self.assume("rope.dimension_count", self.head_width.into())?;
        self.assume("attention.value_length", self.head_width.into())?;
        self.assume("expert_count", 0.0)?;
        self.assume("attention.causal", 1.0)?;
        let base = self.number("rope.freq_base")?.unwrap_or(10_000.0);
        let scaling = match entries.iter().position(|entry| entry.names[0] == "rope_freqs.weight") {
            Some(at) if self.scaling()?.is_null() => self.llama3_scaling(&entries.remove(at), base)?,
            _ => self.scaling()?,
        };
        let find = |name: &str| entries.iter().find(|entry| entry.names[0] == name);
        let embedding =
            find("model.embed_tokens.weight").ok_or_else(|| self.header.lacks("token_embd.weight"))?;
        let (heads, epsilon) = (self.size("attention.head_count", None)?, "attention.layer_norm_rms_epsilon");
        let mut config = Map::from_iter(
            [
                ("model_type", json!(self.name)),
                ("vocab_size", json!(embedding.dims()[0])),
                ("num_key_value_heads", json!(self.size("attention.head_count_kv", Some(heads))?)),
                ("head_dim", json!(self.head_width)),
                (
                    "rms_norm_eps",
                    json!(self.number(epsilon)?.ok_or_else(|| self.header.lacks(&self.key(epsilon)))?),
                ),
                ("rope_theta", json!(base)),
                ("rope_scaling", scaling),
                ("tie_word_embeddings", json!(find("lm_head.weight").is_none())),
                ("attention_bias", json!(find("model.layers.0.self_attn.o_proj.bias").is_some())),
                ("mlp_bias", json!(find("model.layers.0.mlp.up_proj.bias").is_some())),
                ("bos_token_id", json!(self.header.whole("tokenizer.ggml.bos_token_id")?)),
                ("eos_token_id", json!(vocabulary::end_tokens(self.header)?)),
            ]
            .map(|(key, value)| (key.into(), value)),
        );
        for (own, key) in SIZES {
            config.insert(key.into(), self.size(own, None)?.into());
        }
        Ok(Config::of(&self.header.path, config))
    }

    fn scaling(&self) -> Result<Value> {
        self.assume("rope.scaling.attn_factor", 1.0)?;
        self.assume("rope.scaling.yarn_attn_factor", 1.0)?;
        self.assume("rope.scaling.yarn_log_multiplier", 0.0)?;
        let factor = self.number("rope.scaling.factor")?.or(self.number("rope.scale_linear")?);
        Ok(
            match (self.header.text(&self.key("rope.scaling.type"))?, factor.filter(|&factor| factor != 0.0))
            {
                (Some("none"), _) | (None | Some("linear"), None) => Value::Null,
                (None | Some("linear"), factor) => json!({ "rope_type": "linear", "factor": factor }),
                (Some(kind), factor) => json!({
                    "rope_type": format!("{kind:.64}"),
                    "factor": factor,
                    "original_max_position_embeddings": self.number("rope.scaling.original_context_length")?,
                    "beta_fast": self.number("rope.scaling.yarn_beta_fast")?,
                    "beta_slow": self.number("rope.scaling.yarn_beta_slow")?,
                }),
            },
        )
    }

    /// A file has Llama 3's scaling only as a divisor for each frequency. The last one is the factor.
    fn llama3_scaling(&self, divisors: &Entry, base: f64) -> Result<Value> {
        let (context, low, high, count) = (8192.0, 1.0, 4.0, self.head_width as usize / 2);
        let refuse =
            || self.header.error("`rope_freqs.weight` is not Llama 3's scaling, and omega follows no other");
        if divisors.dims() != [count] {
            return Err(refuse());
        }
        let divisors = divisors.read()?.cast(DType::F64).to_vec::<f64>();
        let factor = divisors[count - 1];
        let fits = |(at, divisor): (usize, &f64)| {
            let turns = context / TAU / base.powf(at as f64 / count as f64);
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            (divisor * (kept + (1.0 - kept) / factor) - 1.0).abs() < 1e-4
        };
        if !divisors.iter().enumerate().all(fits) {
            return Err(refuse());
        }
        Ok(json!({
            "rope_type": "llama3", "factor": factor, "original_max_position_embeddings": context as usize,
            "low_freq_factor": low, "high_freq_factor": high,
        }))
    }
}
