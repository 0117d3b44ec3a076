//! A checkpoint's `generation_config.json`.

use serde_json::{Value, json};

use super::{Config, GENERATION_CONFIG, Pretrained};
use crate::Result;
use crate::models::Generation;

/// What [`Pretrained::generation`] follows and a bare [`Generation`] would miss, each with its value for "off".
const PENALTIES: [(&str, f64); 6] = [
    ("repetition_penalty", 1.0),
    ("no_repeat_ngram_size", 0.0),
    ("min_new_tokens", 0.0),
    ("suppress_tokens", 0.0),
    ("bad_words_ids", 0.0),
    ("stop_strings", 0.0),
];

/// What would change the scores or the end of any generation, and omega lacks. NaN stands for no such value.
const LACKING: [(&str, f64); 12] = [
    ("min_length", 0.0),
    ("begin_suppress_tokens", 0.0),
    ("sequence_bias", 0.0),
    ("forced_bos_token_id", f64::NAN),
    ("forced_eos_token_id", f64::NAN),
    ("force_words_ids", 0.0),
    ("exponential_decay_length_penalty", 0.0),
    ("encoder_repetition_penalty", 1.0),
    ("encoder_no_repeat_ngram_size", 0.0),
    ("guidance_scale", 1.0),
    ("token_healing", 0.0),
    ("watermarking_config", 0.0),
];

const OTHER_SEARCHES: [(&str, f64); 3] =
    [("num_beam_groups", 1.0), ("penalty_alpha", 0.0), ("dola_layers", 0.0)];
const OTHER_SAMPLERS: [(&str, f64); 4] =
    [("typical_p", 1.0), ("epsilon_cutoff", 0.0), ("eta_cutoff", 0.0), ("top_h", f64::NAN)];

/// Each beam has a cache, so a file may not ask for any number.
const MOST_BEAMS: usize = 256;

impl Pretrained {
    /// Up to `max_tokens`, chosen as the checkpoint's settings make transformers choose them: greedily unless
    /// `do_sample` is set, with its penalties and its stop tokens. A setting that omega lacks is an error.
    pub fn generation(&self, max_tokens: usize) -> Result<Generation> {
        let config = self.generation_config()?;
        let lacks = "omega cannot generate so";
        refuse_any(&config, &[&LACKING[..], &OTHER_SEARCHES].concat(), lacks)?;
        let single =
            config.get::<Vec<u32>>("suppress_tokens")?.unwrap_or_default().into_iter().map(|id| vec![id]);
        let stop = self.end_tokens()?;
        let mut words = config.get::<Vec<Vec<u32>>>("bad_words_ids")?.unwrap_or_default();
        words.retain(|word| !stop.iter().any(|&id| *word == [id]));
        let mut settings = Generation::new(max_tokens)
            .repetition_penalty(config.get("repetition_penalty")?.unwrap_or(1.0))
            .no_repeat_ngram(config.get("no_repeat_ngram_size")?.unwrap_or(0))
            .min_tokens(config.get("min_new_tokens")?.unwrap_or(0))
            .ban(single.chain(words))
            .stop(stop);
        let one = config.get::<String>("stop_strings").map(|one| one.map(|one| vec![one]));
        if let Some(strings) = one.or_else(|_| config.get("stop_strings"))?.filter(|all| !all.is_empty()) {
            settings = settings.stop_strings(&self.tokenizer()?, strings);
        }
        if let Some(count) = config.get("num_beams")?.filter(|&count| count > 1) {
            refuse_any(&config, &[("do_sample", 0.0)], "omega's beam search samples nothing")?;
            if count > MOST_BEAMS {
                return Err(config.refuse("num_beams", format_args!("at most {MOST_BEAMS}")));
            }
            settings = settings
                .beams(count)
                .length_penalty(config.get("length_penalty")?.unwrap_or(1.0))
                .early_stopping(config.get("early_stopping")?.unwrap_or(false));
        }
        if config.get("do_sample")? != Some(true) {
            return Ok(settings.greedy());
        }
        refuse_any(&config, &OTHER_SAMPLERS, lacks)?;
        Ok(settings
            .temperature(config.get("temperature")?.unwrap_or(1.0))
            .top_k(Some(config.get("top_k")?.unwrap_or(50)).filter(|&count| count > 0).unwrap_or(usize::MAX))
            .top_p(config.get("top_p")?.unwrap_or(1.0))
            .min_p(config.get("min_p")?.unwrap_or(0.0)))
    }

    /// The tokens with which the model ends a text, for a [`Generation`] of your own.
    ///
    /// It is an error if the checkpoint also sets a penalty, which that would miss: use [`generation`](Self::generation).
    pub fn stop_tokens(&self) -> Result<Vec<u32>> {
        let config = self.generation_config()?;
        refuse_any(
            &config,
            &PENALTIES,
            "its stop tokens alone miss that; start from `files.generation(max_tokens)`",
        )?;
        refuse_any(&config, &LACKING, "omega cannot generate so")?;
        self.end_tokens()
    }

    /// `generation_config.json`, or else `config.json`, where older checkpoints have these settings.
    pub fn generation_config(&self) -> Result<Config> {
        self.file(GENERATION_CONFIG)?.map_or_else(|| Ok(self.config.clone()), |path| Config::read(&path))
    }

    /// `eos_token_id` alone, whatever else the checkpoint says about generation.
    pub fn end_tokens(&self) -> Result<Vec<u32>> {
        const KEY: &str = "eos_token_id";
        for config in [&self.generation_config()?, &self.config] {
            let one = config.get::<u32>(KEY).map(|id| id.map(|id| vec![id]));
            if let Some(ids) = one.or_else(|_| config.get(KEY))? {
                return Ok(ids);
            }
        }
        Ok(Vec::new())
    }
}

fn refuse_any(config: &Config, settings: &[(&str, f64)], why: &str) -> Result<()> {
    for &(key, off) in settings {
        let is_on = |value: &Value| {
            value.as_f64() != Some(off) && ![json!(false), json!([]), json!({})].contains(value)
        };
        if let Some(value) = config.get(key)?.filter(is_on) {
            return Err(config.error(format!("`{key}` is {value}, and {why}")));
        }
    }
    Ok(())
}
