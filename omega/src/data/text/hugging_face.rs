//! Hugging Face's `tokenizer.json`.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;
use tokenizers::{Encoding, ModelWrapper, PostProcessor, TruncationDirection};

use super::Tokenizer;
use super::tokenizer::{Encoded, Model, Roles};
use super::vocabulary::share_room;
use crate::io::read_text;

struct HuggingFace {
    inner: tokenizers::Tokenizer,
    len: usize,
    special: HashSet<u32>,
    stated_max_len: Option<usize>,
}

pub(super) fn tokenizer(json: String, path: Option<&Path>) -> Result<Tokenizer, String> {
    let mut inner: tokenizers::Tokenizer =
        json.parse().map_err(|error| format!("not a tokenizer: {error}"))?;
    let stated_max_len = inner.get_truncation().map(|cut| cut.max_length);
    let stated_pad = inner.get_padding().map(|padding| padding.pad_id);
    inner.with_padding(None).with_truncation(None).map_err(|error| error.to_string())?;
    // Dropout would give a text other ids each time.
    if let ModelWrapper::BPE(model) = inner.get_model()
        && model.dropout.is_some()
    {
        let mut model = model.clone();
        model.dropout = None;
        inner.with_model(model);
    }
    let added = inner.get_added_tokens_decoder();
    let special = added.iter().filter(|(_, token)| token.special).map(|(&id, _)| id).collect();
    // Ids may have gaps.
    let len = inner.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1);
    let model = HuggingFace { inner, len, special, stated_max_len };

    let config = path.map_or(Ok(Value::Null), config_beside)?;
    let role = |keys: &[&str], usual: &[&str]| {
        let named = keys.iter().filter_map(|&key| config[key].as_str().or(config[key]["content"].as_str()));
        let usual = usual.iter().filter_map(|name| model.id(name)).filter(|&id| model.is_special(id));
        named.filter_map(|name| model.id(name)).chain(usual).next()
    };
    let roles = Roles {
        pad: stated_pad.or(role(&["pad_token"], &["[PAD]", "<pad>"])),
        unknown: role(&["unk_token"], &["[UNK]", "<unk>"]),
        start: role(&["bos_token", "cls_token"], &["[CLS]", "<s>", "<bos>", "<|begin_of_text|>"]),
        end: role(
            &["eos_token", "sep_token"],
            &["[SEP]", "</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"],
        ),
    };
    Ok(Tokenizer::new(Box::new(model), roles, json))
}

fn config_beside(tokenizer: &Path) -> Result<Value, String> {
    let path = tokenizer.with_file_name("tokenizer_config.json");
    if !path.exists() {
        return Ok(Value::Null);
    }
    let text = read_text(&path).map_err(|error| error.to_string())?;
    serde_json::from_str(&text).map_err(|error| format!("{}: {error}", path.display()))
}

fn cut(mut encoding: Encoding, len: usize, segment: u32) -> Encoding {
    encoding.truncate(len, 0, TruncationDirection::Right);
    encoding.take_overflowing();
    encoding.set_type_ids(vec![segment; encoding.len()]);
    encoding
}

impl Model for HuggingFace {
    fn len(&self) -> usize {
        self.len
    }

    fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    fn token(&self, id: u32) -> Option<String> {
        self.inner.id_to_token(id)
    }

    fn is_special(&self, id: u32) -> bool {
        self.special.contains(&id)
    }

    fn added_count(&self, is_pair: bool) -> usize {
        self.inner.get_post_processor().map_or(0, |processor| processor.added_tokens(is_pair))
    }

    fn encode(
        &self,
        first: &str,
        second: Option<&str>,
        framed: bool,
        room: usize,
    ) -> Result<Encoded, String> {
        let plain = |text| self.inner.encode_fast(text, false).map_err(|error| error.to_string());
        let (first, second) = (plain(first)?, second.map(plain).transpose()?);
        let (first_len, second_len) = share_room(first.len(), second.as_ref().map_or(0, Encoding::len), room);
        let (first, second) = (cut(first, first_len, 0), second.map(|second| cut(second, second_len, 1)));
        let whole = self.inner.post_process(first, second, framed).map_err(|error| error.to_string())?;
        Ok(Encoded { ids: whole.get_ids().into(), segments: whole.get_type_ids().into() })
    }

    fn decode(&self, ids: &[u32], shows_special: bool) -> Result<String, String> {
        self.inner.decode(ids, !shows_special).map_err(|error| error.to_string())
    }

    fn stated_max_len(&self) -> Option<usize> {
        self.stated_max_len
    }
}
