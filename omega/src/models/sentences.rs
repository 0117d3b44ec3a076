//! A vector for each text, as sentence-transformers makes it.

use std::collections::BTreeMap;

use omega::data::text::{Mask, Tokenizer};
use omega::models::{Config, Pretrained};
use omega::prelude::*;
use omega::{Error, Result};
use serde_json::Value;

/// Each pooling, with its older and its newer name in a pooling module's settings.
const POOLINGS: [(Pooling, &str, &str); 6] = [
    (Pooling::First, "cls_token", "cls"),
    (Pooling::Max, "max_tokens", "max"),
    (Pooling::Mean, "mean_tokens", "mean"),
    (Pooling::MeanSqrtLen, "mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    (Pooling::WeightedMean, "weightedmean_tokens", "weightedmean"),
    (Pooling::Last, "lasttoken", "lasttoken"),
];

/// How the features of a text's tokens become one vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// Those of the first token, `[CLS]`.
    First,
    /// The largest value of each.
    Max,
    /// Their mean.
    Mean,
    /// Their sum, over the square root of the count of tokens.
    MeanSqrtLen,
    /// Their mean, in which the `n`th token weighs `n`.
    WeightedMean,
    /// Those of the last token.
    Last,
}

impl Pooling {
    /// A vector for each row, from the positions at which `real` is true.
    pub fn of<D: Dim>(self, features: &Tensor<(Batch, Seq, D)>, real: &Mask) -> Tensor<(Batch, D)> {
        let present = real.cast::<f32>();
        let (places, count) =
            (present.cumsum(Seq) * &present, present.sum_keep(Seq).clamp(1.0, f32::INFINITY));
        let weights = match self {
            Self::Max => return (features + ((present - 1.0) * 1e9).unsqueeze(Last)).max(At::<1>),
            Self::First => places.eq(1.0).cast::<f32>(),
            Self::Last => (places - count).eq(0.0).cast::<f32>(),
            Self::Mean => present / count,
            Self::MeanSqrtLen => present / count.sqrt(),
            Self::WeightedMean => &places / places.sum_keep(Seq).clamp(1.0, f32::INFINITY),
        };
        (features * weights.unsqueeze(Last)).sum(At::<1>)
    }
}

/// What a sentence-transformers checkpoint does before and after its encoder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SentencePipeline {
    /// What comes before each text.
    pub prompt: String,
    /// Whether texts are put in lower case.
    pub lowercase: bool,
    /// The most tokens of a text that are read, unless the tokenizer says.
    pub max_len: Option<usize>,
    /// How features become a vector.
    pub pooling: Pooling,
    /// Whether vectors are scaled to length 1.
    pub normalize: bool,
}

impl SentencePipeline {
    /// The checkpoint's, or else a plain mean. A module or a setting that omega lacks is an error.
    pub fn of(files: &Pretrained) -> Result<Self> {
        Self::read(files, None)
    }

    /// [`of`](Self::of) with one of the checkpoint's named prompts, such as `query`, in place of its default.
    pub fn with_prompt_name(files: &Pretrained, name: &str) -> Result<Self> {
        Self::read(files, Some(name.into()))
    }

    fn read(files: &Pretrained, prompt_name: Option<String>) -> Result<Self> {
        let (folder, normalize) = modules(files)?;
        let (encoder, whole) = (
            files.other_config("sentence_bert_config.json")?,
            files.other_config("config_sentence_transformers.json")?,
        );
        let pooler = files.other_config(&format!("{folder}/config.json"))?;
        let prompts = whole.get::<BTreeMap<String, Option<String>>>("prompts")?.unwrap_or_default();
        if let Some(name) = prompt_name.as_ref().filter(|&name| !prompts.contains_key(name)) {
            let known = Vec::from_iter(prompts.keys());
            return Err(Error::Invalid(format!("the model has no prompt named {name:?}; it has {known:?}")));
        }
        let prompt = match prompt_name.or(whole.get("default_prompt_name")?) {
            Some(name) => prompts.get(&name).cloned().flatten().unwrap_or_default(),
            None => String::new(),
        };
        if !prompt.is_empty() && pooler.get("include_prompt")? == Some(false) {
            return Err(pooler.refuse("include_prompt", true));
        }
        if whole.get::<usize>("truncate_dim")?.is_some() {
            return Err(whole.refuse("truncate_dim", "null"));
        }
        let (lowercase, max_len) =
            (encoder.get("do_lower_case")? == Some(true), encoder.get("max_seq_length")?);
        Ok(Self { prompt, lowercase, max_len, pooling: pooling(&pooler)?, normalize })
    }

    /// The checkpoint's tokenizer, set to add its special tokens and to cut where this pipeline does.
    pub fn tokenizer(&self, files: &Pretrained) -> Result<Tokenizer> {
        let (tokenizer, settings) = (files.tokenizer()?, files.other_config("tokenizer_config.json")?);
        let stated = self.max_len.or(settings.get::<f64>("model_max_length")?.map(|len| len as usize));
        Ok(tokenizer
            .with_special_tokens()
            .with_max_len(stated.unwrap_or(usize::MAX).min(tokenizer.context())))
    }

    /// `text` as the tokenizer is to get it.
    pub fn text(&self, text: &str) -> String {
        let whole = format!("{}{text}", self.prompt);
        if self.lowercase { whole.trim().to_lowercase() } else { whole.trim().into() }
    }

    /// A vector for each row of an encoder's features.
    pub fn vectors<D: Dim>(&self, features: &Tensor<(Batch, Seq, D)>, real: &Mask) -> Tensor<(Batch, D)> {
        let pooled = self.pooling.of(features, real);
        if self.normalize { &pooled / pooled.norm_keep(At::<1>).clamp(1e-12, f32::INFINITY) } else { pooled }
    }
}

/// The pooling module's folder, and whether a normalisation follows it.
fn modules(files: &Pretrained) -> Result<(String, bool)> {
    const USUAL: &str = "1_Pooling";
    let Some(path) = files.file("modules.json")? else { return Ok((USUAL.into(), false)) };
    let refuse = |problem| Error::Format { path: path.clone(), problem };
    let modules: Vec<Value> = serde_json::from_str(&omega::io::read_text(&path)?)
        .map_err(|error| refuse(format!("not a list of modules: {error}")))?;
    let kinds: Vec<_> =
        modules.iter().filter_map(|module| module["type"].as_str()?.rsplit('.').next()).collect();
    match kinds[..] {
        ["Transformer", "Pooling"] | ["Transformer", "Pooling", "Normalize"] => {
            let folder = modules[1]["path"].as_str().unwrap_or(USUAL);
            match files.file(&format!("{folder}/config.json"))? {
                Some(_) => Ok((folder.into(), kinds.len() == 3)),
                None => Err(refuse(format!("the pooling's {folder}/config.json is missing"))),
            }
        }
        _ => Err(refuse(format!("cannot follow the modules {kinds:?}"))),
    }
}

fn pooling(config: &Config) -> Result<Pooling> {
    let named = config.get::<Value>("pooling_mode")?;
    let mut chosen = Vec::new();
    for (pooling, flag, name) in POOLINGS {
        let key = format!("pooling_mode_{flag}");
        let is_on = match &named {
            Some(named) => named == name || *named == serde_json::json!([name]),
            None => config.get(&key)? == Some(true),
        };
        chosen.extend(is_on.then_some((pooling, key)));
    }
    match &chosen[..] {
        [] if named.is_none() => Ok(Pooling::Mean),
        [] => Err(config.refuse("pooling_mode", format!("one of {:?}", POOLINGS.map(|(.., name)| name)))),
        [(pooling, _)] => Ok(*pooling),
        [_, (_, second), ..] => Err(config.refuse(second, "false, beside another pooling,")),
    }
}
