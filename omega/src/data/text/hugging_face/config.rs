//! What transformers adds to a `tokenizer.json` from the files beside it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokenizers::{
    AddedToken, ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer, TruncationDirection,
};

use crate::data::text::tokenizer::Roles;
use crate::io::read_text;

/// transformers writes a huge `model_max_length` for none.
const LONGEST_STATED: u64 = 1 << 30;

/// The settings that a `tokenizer.json` has no place for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Conventions {
    pub roles: Roles,
    pub stated_max_len: Option<usize>,
    pub truncates_left: bool,
    pub splits_special_tokens: bool,
    pub cleans_up_spaces: bool,
}

/// `tokenizer_config.json`, with what the older files add to it.
#[derive(Default)]
pub(super) struct Config(pub Value);

impl Config {
    pub fn beside(tokenizer: &Path) -> Result<Self, String> {
        let read = |name| -> Result<Map<String, Value>, String> {
            let path = tokenizer.with_file_name(name);
            if !path.exists() {
                return Ok(Map::new());
            }
            let text = read_text(&path).map_err(|error| error.to_string())?;
            serde_json::from_str(&text).map_err(|error| format!("{}: {error}", path.display()))
        };
        let mut config = read("tokenizer_config.json")?;
        if !config.contains_key("added_tokens_decoder") {
            config.extend(read("special_tokens_map.json")?);
            config.insert("added_tokens.json".into(), read("added_tokens.json")?.into());
        }
        Ok(Self(config.into()))
    }

    /// Changes what a `tokenizer.json` does have a place for, and tells whether anything differed.
    pub fn apply(&self, inner: &mut Tokenizer) -> tokenizers::Result<bool> {
        if self.0["fix_mistral_regex"] == true {
            return Err("`fix_mistral_regex` cannot be followed".into());
        }
        Ok(self.set_normalizer(inner)? | self.set_prefix_space(inner)? | self.add_tokens(inner)?)
    }

    pub fn conventions(&self, inner: &Tokenizer) -> Conventions {
        let (config, cut) = (&self.0, inner.get_truncation());
        let named = |keys: &[&str]| keys.iter().find_map(|&key| inner.token_to_id(content(&config[key])?));
        let usual = |names: &[&str]| {
            let is_special = |name: &&&str| inner.get_added_vocabulary().is_special_token(name);
            names.iter().filter(is_special).find_map(|name| inner.token_to_id(name))
        };
        let stated_pad = inner.get_padding().map(|padding| padding.pad_id);
        let model_max_len = config["model_max_length"].as_u64().filter(|&len| len < LONGEST_STATED);
        Conventions {
            roles: Roles {
                pad: named(&["pad_token"]).or(stated_pad).or(usual(&["[PAD]", "<pad>"])),
                unknown: named(&["unk_token"]).or(usual(&["[UNK]", "<unk>"])),
                start: named(&["bos_token", "cls_token"]).or(usual(&[
                    "[CLS]",
                    "<s>",
                    "<bos>",
                    "<|begin_of_text|>",
                ])),
                end: named(&["eos_token", "sep_token"]).or(usual(&[
                    "[SEP]",
                    "</s>",
                    "<eos>",
                    "<|end_of_text|>",
                    "<|endoftext|>",
                ])),
            },
            stated_max_len: cut.map(|cut| cut.max_length).or(model_max_len.map(|len| len as usize)),
            truncates_left: match config["truncation_side"].as_str() {
                Some(side) => side == "left",
                None => cut.is_some_and(|cut| cut.direction == TruncationDirection::Left),
            },
            splits_special_tokens: config["split_special_tokens"] == true,
            // As in transformers, which holds that the clean-up corrupts a BPE's text.
            cleans_up_spaces: config["clean_up_tokenization_spaces"] == true
                && !matches!(inner.get_model(), ModelWrapper::BPE(_)),
        }
    }

    fn set_normalizer(&self, inner: &mut Tokenizer) -> tokenizers::Result<bool> {
        let Some(NormalizerWrapper::BertNormalizer(old)) = inner.get_normalizer() else { return Ok(false) };
        let (config, mut new) = (&self.0, *old);
        new.lowercase = config["do_lower_case"].as_bool().unwrap_or(old.lowercase);
        new.strip_accents = config.get("strip_accents").map_or(old.strip_accents, Value::as_bool);
        new.handle_chinese_chars =
            config["tokenize_chinese_chars"].as_bool().unwrap_or(old.handle_chinese_chars);
        let differs = json!(new) != json!(old);
        if differs {
            inner.with_normalizer(Some(new))?;
        }
        Ok(differs)
    }

    fn set_prefix_space(&self, inner: &mut Tokenizer) -> tokenizers::Result<bool> {
        let Some(wanted) = self.0["add_prefix_space"].as_bool() else { return Ok(false) };
        let mut own = json!(inner.get_pre_tokenizer());
        match own["type"].as_str() {
            Some("ByteLevel") if own["add_prefix_space"] != wanted => own["add_prefix_space"] = wanted.into(),
            Some("Metaspace") if (own["prepend_scheme"] != "never") != wanted => {
                own["prepend_scheme"] = if wanted { "always" } else { "never" }.into();
            }
            _ if !wanted && json!(inner.get_normalizer()).to_string().contains(r#""Prepend""#) => {
                return Err(
                    "`add_prefix_space` is false, but the normalizer of tokenizer.json adds one".into()
                );
            }
            _ => return Ok(false),
        }
        inner.with_pre_tokenizer(Some(serde_json::from_str::<PreTokenizerWrapper>(&own.to_string())?));
        Ok(true)
    }

    fn add_tokens(&self, inner: &mut Tokenizer) -> tokenizers::Result<bool> {
        let (before, config) = (inner.get_added_tokens_decoder(), &self.0);
        let entries = |key: &str| config[key].as_object().into_iter().flatten();
        let mut numbered = BTreeMap::new();
        for (id, token) in entries("added_tokens_decoder") {
            numbered.insert(
                id.parse::<u32>()?,
                added_token(token, false).ok_or("an added token has no content")?,
            );
        }
        for (token, id) in entries("added_tokens.json") {
            let id = u32::deserialize(id)?;
            numbered.insert(
                id,
                before
                    .get(&id)
                    .filter(|own| own.content == *token)
                    .cloned()
                    .unwrap_or(AddedToken::from(token, false)),
            );
        }
        for (id, token) in numbered.into_iter().filter(|(id, token)| before.get(id) != Some(token)) {
            inner.add_tokens([token.clone()])?;
            if inner.token_to_id(&token.content) != Some(id) {
                return Err(format!("the added token {:?} cannot have the id {id}", token.content).into());
            }
        }

        let roles =
            ["bos", "eos", "unk", "sep", "pad", "cls", "mask"].map(|role| &config[format!("{role}_token")]);
        let others = ["additional_special_tokens", "extra_special_tokens"].into_iter().flat_map(|key| {
            config[key].as_array().into_iter().flatten().chain(entries(key).map(|(_, token)| token))
        });
        for token in roles.into_iter().chain(others).filter_map(|token| added_token(token, true)) {
            if !inner.get_added_vocabulary().is_special_token(&token.content) {
                inner.add_special_tokens([token])?;
            }
        }
        Ok(inner.get_added_tokens_decoder() != before)
    }
}

/// A token is a string, or an object with its `content`.
fn content(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str()).filter(|content| !content.is_empty())
}

fn added_token(token: &Value, is_special: bool) -> Option<AddedToken> {
    let is_special = is_special || token["special"] == true;
    let plain = AddedToken::from(content(token)?, is_special)
        .normalized(token["normalized"].as_bool().unwrap_or(!is_special))
        .single_word(token["single_word"] == true);
    Some(plain.lstrip(token["lstrip"] == true).rstrip(token["rstrip"] == true))
}
