//! From GGUF's vocabulary to a `tokenizer.json` and its settings.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::header::Header;
use crate::Result;
use crate::sort::DynSort;

const MOST_TOKENS: usize = 1 << 19;
const MOST_TOKEN_BYTES: usize = 1024;
const MOST_MERGES: usize = 1 << 20;
/// Of all the tokens that are found before a text is split. The automaton that finds them grows with this.
const MOST_ADDED_BYTES: usize = 1 << 18;

/// The types of token.
const UNKNOWN: f64 = 2.0;
const CONTROL: f64 = 3.0;
const USER_DEFINED: f64 = 4.0;

/// Llama 3's words. Qwen's have one digit.
const WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const SPLITTERS: [&str; 4] = ["gpt-2", "llama-bpe", "qwen2", "smollm"];

fn key(name: &str) -> String {
    format!("tokenizer.ggml.{name}")
}

fn tokens(header: &Header) -> Result<Vec<&str>> {
    let tokens = header.texts(&key("tokens"), MOST_TOKENS)?;
    match tokens.iter().position(|token| token.len() > MOST_TOKEN_BYTES) {
        Some(id) => Err(header.error(&format!("token {id} is over the limit of {MOST_TOKEN_BYTES} bytes"))),
        None => Ok(tokens),
    }
}

/// The id and the text of the token with a role, such as `bos`.
fn role<'a>(header: &Header, tokens: &[&'a str], name: &str) -> Result<Option<(u32, &'a str)>> {
    let key = key(&format!("{name}_token_id"));
    match header.whole(&key)? {
        Some(id) if id as usize >= tokens.len() => {
            Err(header.error(&format!("`{key}` is {id}, but there are {} tokens", tokens.len())))
        }
        id => Ok(id.map(|id| (id, tokens[id as usize]))),
    }
}

/// A file often names only one of its end tokens, so the usual ends of a turn count too.
pub(super) fn end_tokens(header: &Header) -> Result<Vec<u32>> {
    let (tokens, mut ids) = (tokens(header)?, Vec::new());
    for name in ["eos", "eot", "eom"] {
        ids.extend(role(header, &tokens, name)?.map(|(id, _)| id));
    }
    for text in ["<|im_end|>", "<|eot_id|>"] {
        let id = tokens.iter().position(|token| *token == text).map(|id| id as u32);
        ids.extend(id.filter(|id| !ids.contains(id)));
    }
    Ok(ids)
}

pub(super) fn tokenizer_config(header: &Header) -> Result<Map<String, Value>> {
    let (tokens, mut config) = (tokens(header)?, Map::new());
    config.insert("tokenizer_class".into(), "PreTrainedTokenizerFast".into());
    for (name, setting) in
        [("bos", "bos_token"), ("eos", "eos_token"), ("unknown", "unk_token"), ("padding", "pad_token")]
    {
        config.extend(role(header, &tokens, name)?.map(|(_, text)| (setting.into(), text.into())));
    }
    config.extend(header.text("tokenizer.chat_template")?.map(|text| ("chat_template".into(), text.into())));
    Ok(config)
}

pub(super) fn tokenizer_json(header: &Header) -> Result<String> {
    let (tokens, mut ids) = (tokens(header)?, HashMap::new());
    for (id, &token) in tokens.iter().enumerate() {
        ids.entry(token).or_insert(id);
    }
    let kind = header.text(&key("model"))?.ok_or_else(|| header.lacks(&key("model")))?;
    let (mut file, merges, starts) = match kind {
        "gpt2" => byte_level(header, &ids)?,
        "llama" => sentence_piece(header, &tokens, &ids)?,
        _ => {
            return Err(
                header.error(&format!("its tokenizer is `{kind:.64}`, but omega reads `gpt2` and `llama`"))
            );
        }
    };
    let types = header.numbers(&key("token_type"), tokens.len())?;
    let added = tokens.iter().zip(types).filter(|(_, kind)| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
    let added: Vec<_> = added.filter(|(token, _)| !token.is_empty()).collect();
    if added.iter().map(|(token, _)| token.len()).sum::<usize>() > MOST_ADDED_BYTES {
        return Err(
            header.error(&format!("its special tokens are over the limit of {MOST_ADDED_BYTES} bytes"))
        );
    }
    file["added_tokens"] = Value::from_iter(added.iter().map(|&(token, kind)| {
        json!({
            "id": ids[token], "content": token, "special": kind != USER_DEFINED,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    }));
    file["version"] = "1.0".into();
    file["post_processor"] = frame(header, &tokens, starts)?;
    file["model"]["type"] = "BPE".into();
    file["model"]["vocab"] = Value::from_iter(ids);
    file["model"]["merges"] = json!(merges);
    Ok(file.to_string())
}

/// What is particular to a kind of tokenizer: most of its file, its merges, and whether a text usually starts with `bos`.
type Kind<'a> = (Value, Vec<(&'a str, &'a str)>, bool);

fn byte_level<'a>(header: &'a Header, ids: &HashMap<&str, usize>) -> Result<Kind<'a>> {
    let bytes = |splits| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": splits });
    let split = |words: &str| json!({ "type": "Split", "pattern": { "Regex": words }, "behavior": "Isolated", "invert": false });
    let splitter = header.text(&key("pre"))?.ok_or_else(|| header.lacks(&key("pre")))?;
    let steps = match splitter {
        "gpt-2" => json!([bytes(true)]),
        "llama-bpe" => json!([split(WORDS), bytes(false)]),
        "qwen2" => json!([split(&WORDS.replace("{1,3}", "")), bytes(false)]),
        "smollm" => json!([{ "type": "Digits", "individual_digits": true }, bytes(true)]),
        _ => {
            return Err(
                header.error(&format!("`{}` is `{splitter:.64}`, but omega knows {SPLITTERS:?}", key("pre")))
            );
        }
    };
    let pair = |(at, merge): (usize, &'a str)| {
        let is_known = |&(left, right): &(&str, &str)| {
            [left, right, &[left, right].concat()].iter().all(|part| ids.contains_key(part))
        };
        merge
            .split_once(' ')
            .filter(is_known)
            .ok_or_else(|| header.error(&format!("merge {at} does not join two tokens into a third")))
    };
    let merges = header
        .texts(&key("merges"), MOST_MERGES)?
        .into_iter()
        .enumerate()
        .map(pair)
        .collect::<Result<_>>()?;
    let file = json!({
        "normalizer": (splitter == "qwen2").then(|| json!({ "type": "NFC" })),
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": steps },
        "decoder": bytes(true),
        "model": { "ignore_merges": splitter == "llama-bpe" },
    });
    Ok((file, merges, splitter == "llama-bpe"))
}

/// It joins the two neighbours that make the token with the best score, so every cut of a token is a merge.
fn sentence_piece<'a>(header: &Header, tokens: &[&'a str], ids: &HashMap<&str, usize>) -> Result<Kind<'a>> {
    let mut ranked: Vec<_> =
        header.numbers(&key("scores"), tokens.len())?.into_iter().zip(tokens).enumerate().collect();
    if ranked.len() < tokens.len() {
        return Err(header.error(&format!("`{}` lacks some tokens' scores", key("scores"))));
    }
    // Each cut hashes its token.
    if tokens.iter().map(|token| token.len().pow(2)).sum::<usize>() > 1 << 28 {
        return Err(header.error("its tokens are too long to find their merges"));
    }
    ranked.dyn_sort_by(|(a, (one, _)), (b, (other, _))| other.total_cmp(one).then(a.cmp(b)));
    let cuts = ranked
        .iter()
        .flat_map(|(_, (_, token))| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)));
    let merges: Vec<_> = cuts
        .filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right))
        .take(MOST_MERGES + 1)
        .collect();
    if merges.len() > MOST_MERGES {
        return Err(header.error(&format!("its tokens make more than {MOST_MERGES} merges")));
    }
    let replace = |from, to| json!({ "type": "Replace", "pattern": { "String": from }, "content": to });
    let mut normalizers = vec![replace(" ", "▁")];
    let mut decoders = vec![replace("▁", " "), json!({ "type": "ByteFallback" }), json!({ "type": "Fuse" })];
    if header.whole(&key("add_space_prefix"))? != Some(0) {
        normalizers.push(json!({ "type": "Prepend", "prepend": "▁" }));
        decoders.push(json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 }));
    }
    let unknown = role(header, tokens, "unknown")?
        .map(|(_, text)| text)
        .or(ids.contains_key("<unk>").then_some("<unk>"));
    let file = json!({
        "normalizer": { "type": "Sequence", "normalizers": normalizers },
        "decoder": { "type": "Sequence", "decoders": decoders },
        "model": { "byte_fallback": true, "fuse_unk": true, "unk_token": unknown },
    });
    Ok((file, merges, true))
}

/// What puts the special tokens around a text.
fn frame(header: &Header, tokens: &[&str], usually_starts: bool) -> Result<Value> {
    let (mut around, mut special) = ([None, None], Map::new());
    for (piece, (name, usual)) in around.iter_mut().zip([("bos", usually_starts), ("eos", false)]) {
        let is_added = header.whole(&key(&format!("add_{name}_token")))?.map_or(usual, |flag| flag != 0);
        if let Some((id, text)) = role(header, tokens, name)?.filter(|_| is_added) {
            special.insert(text.into(), json!({ "id": text, "ids": [id], "tokens": [text] }));
            *piece = Some(json!({ "SpecialToken": { "id": text, "type_id": 0 } }));
        }
    }
    let framed =
        |id| [around[0].clone(), Some(json!({ "Sequence": { "id": id, "type_id": 0 } })), around[1].clone()];
    let [first, second] = ["A", "B"].map(|id| Vec::from_iter(framed(id).into_iter().flatten()));
    let pair = [&first[..], &second].concat();
    Ok(json!({ "type": "TemplateProcessing", "single": first, "pair": pair, "special_tokens": special }))
}
