//! The `vocab.txt` of BERT's older checkpoints, which have no `tokenizer.json`.

use serde_json::{Map, Value, json};

const SPECIAL: [&str; 5] = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"];

/// The `tokenizer.json` of BERT's tokenizer with a token on each of these lines.
pub(in crate::data::text) fn json_of(lines: &str) -> Result<String, String> {
    let vocab: Map<String, Value> = lines
        .trim_end()
        .lines()
        .map(str::trim_end)
        .zip(0..)
        .map(|(token, id)| (token.into(), id.into()))
        .collect();
    let id =
        |token: &str| vocab.get(token).ok_or_else(|| format!("not BERT's vocabulary: no line is {token}"));
    let mut added = Vec::new();
    for token in SPECIAL {
        added.push(json!({
            "id": id(token)?, "content": token, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }));
    }
    let file = json!({
        "version": "1.0",
        "added_tokens": added,
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true, "handle_chinese_chars": true, "strip_accents": null, "lowercase": true,
        },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "sep": ["[SEP]", id("[SEP]")?], "cls": ["[CLS]", id("[CLS]")?] },
        "decoder": { "type": "WordPiece", "prefix": "##", "cleanup": true },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": vocab,
        },
    });
    Ok(file.to_string())
}
